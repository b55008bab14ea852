import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import corrkit
from corrkit.execution import scheduling
from corrkit.scoring.scorer import Scorer


class Pearson(corrkit.CorrespondenceMeasure):
    """A measure with nothing but its one-window function."""

    def score(self, x, y):
        return np.corrcoef(x[:, 0], y[:, 0])[0, 1] if x.std() and y.std() else 0.0


def stream(values, rate=25.0, start=0.0, **cells):
    times = start + np.arange(len(values)) / rate
    return xr.DataArray(values, {"time": times, **cells}, ("time", *cells, "feature"))


def test_a_plain_measure_slides_as_pandas_does(rng):
    x, y = rng.normal(size=(2, 50))
    expected = pd.Series(x).rolling(10, center=True).corr(pd.Series(y)).dropna()
    scores = corrkit.correspond(x, y, Pearson(), "0.4s", rate=25)
    np.testing.assert_allclose(scores, expected)
    np.testing.assert_allclose(scores["time"], (np.arange(41) + 4.5) / 25)


def test_sound_against_a_grid_keeps_the_grid(rng):
    grid = stream(rng.normal(size=(30, 2, 3, 4)), y=[0.25, 0.75], x=[0.1, 0.5, 0.9])
    sound = stream(rng.normal(size=(30, 5)))
    scores = corrkit.correspond(sound, grid, "trace", 10)
    assert scores.dims == ("time", "y", "x")
    alone = corrkit.correspond(sound, grid.sel(y=0.75, x=0.5), "trace", 10)
    np.testing.assert_allclose(scores.sel(y=0.75, x=0.5), alone)


def test_two_sensor_arrays_give_every_pair(rng):
    x = stream(rng.normal(size=(30, 3, 1)), channel=["a", "b", "c"])
    y = stream(rng.normal(size=(30, 2, 1)), channel=["p", "q"])
    scores = corrkit.correspond(x, y, Pearson(), 30)
    assert scores.dims == ("time", "channel_x", "channel_y")
    np.testing.assert_allclose(scores[0], np.corrcoef(x[..., 0].T, y[..., 0].T)[:3, 3:])


def test_equal_channels_meet_their_namesakes_in_any_order(rng):
    x = stream(rng.normal(size=(30, 3, 1)), channel=["a", "b", "c"])
    np.testing.assert_allclose(corrkit.correspond(x, x[:, ::-1], Pearson(), 30), np.ones((1, 3)))


def test_streams_of_other_rates_meet_by_their_times():
    def wave(rate, start):
        times = start + np.arange(20 * rate) / rate
        return stream(np.sin(2 * np.pi * 0.9 * times)[:, None], rate, start)

    scores = corrkit.correspond(wave(200, 0.0), wave(20, 5.013), Pearson(), "2s")
    assert scores.min() > 0.999
    assert scores["time"][0] == pytest.approx(5.013 + 39 / 40)


def test_lazy_inputs_are_not_computed_until_asked(rng, tmp_path):
    x, y = rng.normal(size=(90, 2)), rng.normal(size=(90, 4, 3))
    stream(x).chunk(time=7).to_dataset(name="x").to_zarr(tmp_path / "x", consolidated=False)
    stored = zarr.create_array(tmp_path / "y", data=y, chunks=(4, 2, 3))
    trace = corrkit.measure("trace", bandwidth="recording")

    def refuse(*_, **__):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        opened = xr.open_zarr(tmp_path / "x", consolidated=False)["x"]
        scores = corrkit.correspond(opened, stored, trace, 25)
    np.testing.assert_allclose(scores, corrkit.correspond(x, y, trace, 25), rtol=1e-12)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("bandwidth", [4.0, "recording"])
def test_cutting_time_and_cells_into_blocks_changes_nothing(rng, monkeypatch, lazy, bandwidth):
    x, y = stream(rng.normal(size=(300, 2))), rng.normal(size=(300, 11, 7, 2))
    trace = corrkit.measure("trace", bandwidth=bandwidth)
    whole = corrkit.correspond(x, y, trace, 20)
    shapes, slide = [], Scorer.slide
    monkeypatch.setattr(
        Scorer, "slide", lambda s, a, b, n: shapes.append(b.shape) or slide(s, a, b, n)
    )
    monkeypatch.setattr(scheduling, "BLOCK_BYTES", 3000)
    cut = corrkit.correspond(x.chunk(time=33) if lazy else x, y, trace, 20)
    xr.testing.assert_allclose(cut.compute(), whole, rtol=1e-12)
    rows, down, across, _ = np.max(shapes, axis=0)
    assert (rows < 100, down < 11, across < 7) == (True, True, True)


def test_cells_of_zeros_score_as_they_would_alone(rng):
    x, y = rng.normal(size=(30, 2)), rng.normal(size=(30, 6, 2))
    y[:, [0, 2, 3]] = 0
    y[0, 5] = 0
    together = corrkit.correspond(x, y, "trace", 10)
    for cell in range(6):
        np.testing.assert_allclose(
            together[:, cell], corrkit.correspond(x, y[:, cell], "trace", 10)
        )


def test_frame_scores_show_when_the_two_agree(rng):
    x, y = rng.normal(size=(2, 600, 1))
    y[203:303] = x[200:300]
    scores = corrkit.frame_scores(stream(x), stream(y), "hsic", 60, lag=3)
    assert scores[205:295].mean() > 10 * abs(scores[350:].mean())
    np.testing.assert_array_equal(scores[170:260], scores.compute()[170:260])


@pytest.mark.parametrize(
    ("x", "y", "window", "cause"),
    [
        (np.ones(10), np.ones(11), 5, "10 frames and y has 11"),
        (np.ones(10), np.ones(10), 25, "too short"),
        (np.ones(10), np.ones(10), "2s", "needs a frame rate"),
        (np.ones(10), np.ones(10), 1, "at least 2 frames"),
        (np.ones((0, 2)), np.ones((0, 2)), 5, "empty"),
        (np.array(["a"] * 10), np.ones(10), 5, "real numbers"),
    ],
)
def test_wrong_calls_name_their_cause(x, y, window, cause):
    with pytest.raises(corrkit.CorrkitError, match=cause):
        corrkit.correspond(x, y, "trace", window)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_pandas_index_of_dates_is_the_time(rng, zone):
    dates = pd.date_range("2024-05-01", periods=100, freq="40ms", tz=zone)
    series = pd.Series(rng.normal(size=100), dates)
    scores = corrkit.correspond(series, series[30:].to_frame().convert_dtypes(), Pearson(), "1s")
    np.testing.assert_allclose(scores, np.ones(46))
    np.testing.assert_array_equal(
        scores["time"], (dates.tz_convert(None) if zone else dates)[42:88]
    )


def test_a_gap_that_both_sides_share_stays_a_gap(rng):
    gapped = stream(rng.normal(size=(100, 1))).drop_isel(time=range(40, 60))
    assert corrkit.correspond(gapped, gapped, Pearson(), 10).notnull().sum() == 2 * 31


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("unit", [1e-22, 1e20])
def test_a_signals_unit_does_not_matter(rng, dtype, unit):
    x, y = rng.normal(size=(2, 60)).astype(dtype)
    np.testing.assert_allclose(corrkit.correspond(x * unit, y), corrkit.correspond(x, y), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("time", np.arange(300) / 25),
        ("t", np.arange(300)),
        ("when", pd.date_range("2024-01-01", periods=300, freq="s")),
    ],
)
def test_a_column_of_times_is_the_clock_and_no_feature(rng, name, times):
    x, y = (pd.DataFrame({name: times, "v": rng.normal(size=300)}) for _ in range(2))
    scores = corrkit.correspond(x, y, "pearson", 100)
    assert scores.values == pytest.approx(x["v"].rolling(100).corr(y["v"]).dropna().to_numpy())
    indexed = (table.set_index(name)["v"] for table in (x, y))
    assert scores.identical(corrkit.correspond(*indexed, "pearson", 100))


@pytest.mark.parametrize("index", [None, pd.date_range("2024-01-01", periods=50)])
def test_a_temperature_called_t_is_a_reading(rng, index):
    weather = pd.DataFrame(rng.normal(size=(50, 2)), index, ["T", "rain"])
    assert np.array_equal(corrkit.align(weather, weather)[0], weather)
