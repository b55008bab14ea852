"""All pairs of one set, fields, and arrays in memory."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

import corrkit
from corrkit_compare import many
from corrkit_compare.correlations import Columns, Correlations

TIMES = pd.Index(np.arange(400) / 10, name="time")


def smooth(rng, *shape):
    return lfilter([0.6], [1, -0.8], rng.normal(size=shape), axis=0)


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(0, 4), st.integers(0, 6))
def test_the_strongest_lag_is_that_of_numpys_correlate(seed, count, others, reach):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, count))
    y = rng.normal(size=(60, others)) if others else x
    a = Columns.of(x)
    found = Correlations.of(a, Columns.of(y) if others else a, reach)
    for i, j in np.ndindex(found.r.shape):
        sums = np.correlate(stats.zscore(y[:, j]), stats.zscore(x[:, i]), "full")
        lag = np.abs(sums[59 - reach : 60 + reach]).argmax() - reach
        assert found.lag[i, j] == lag
        assert found.r[i, j] == pytest.approx(sums[59 + lag] / (60 - abs(lag)), abs=1e-5)


@pytest.mark.parametrize("kind", ["smooth", "hum", "bursts", "gaps", "spikes"])
def test_unrelated_series_have_no_smaller_p_values_than_chance(rng, kind):
    values, rows = smooth(rng, 600, 300), np.arange(600)[:, None]
    values = {
        "smooth": values,
        "hum": values + np.sin(rows),
        "bursts": values * np.where(rows // 100 == 2, 6, 1),
        "gaps": np.where(rows // 100 % 3, np.nan, values),
        "spikes": (rng.random(values.shape) < 0.01) + 0.01 * values,
    }[kind]
    p_values = Correlations.of(Columns.of(values[:, ::2]), Columns.of(values[:, 1::2]), 0).p_value
    assert (p_values < 0.001).mean() < 0.002
    assert p_values.min() > 0.01 / p_values.size


@pytest.mark.parametrize("count", [4, 256])
def test_all_pairs_of_one_table_are_listed_once_without_the_diagonal(rng, count):
    table = pd.DataFrame(smooth(rng, 400, count), TIMES).add_prefix("E")
    table["E3"] -= np.roll(table["E1"], 3)
    result = corrkit.compare(table, max_lag="0.5s")
    assert len(result.pairs) == result.pair_count == count * (count - 1) // 2
    (found,) = result.pairs.query("p_value <= 0.05").itertuples()
    assert (found.x, found.y, found.lag_ms) == ("E1", "E3", 300)
    assert (result.sign, result.lag_ambiguous, result.pairs_found) == (-1, False, 1)
    lags = result.data["pair_lag_ms"]
    assert lags.sel(channel_x="E3", channel_y="E1") == pytest.approx(-300)
    assert np.isnan(np.diag(lags)).all()


def test_three_files_are_one_set_of_channels(cli, tmp_path, rng):
    source, files = smooth(rng, 1000), [tmp_path / name / "take.csv" for name in "abc"]
    tables = (
        {"time": np.arange(450) / 10, "v": source[:900:2]},
        {"time": 3 + np.arange(800) / 20, "v": smooth(rng, 800), "w": source[52:852]},
        {"time": np.arange(400) / 10, "v": smooth(rng, 400)},
    )
    for file, columns in zip(files, tables, strict=True):
        file.parent.mkdir()
        pd.DataFrame(columns).to_csv(file, index=False)
    (line,) = cli("compare", *files, "--out", tmp_path / "out", "--json", "--workers", 1).lines
    pairs = corrkit.Result.open(line["output"]).pairs
    (found,) = pairs.query("p_value <= 0.05").itertuples()
    assert (len(pairs), found.x, found.y, found.lag_ms) == (6, "a/take", "b/take.w", 400)


@pytest.mark.parametrize("field_first", [True, False])
def test_a_field_against_an_index_is_a_map(cli, tmp_path, rng, monkeypatch, field_first):
    monkeypatch.setattr(many, "_TILE_CELLS", 16)
    days, index = pd.date_range("2001-01-01", periods=300, name="time"), smooth(rng, 300)
    coords = {"time": days, "lat": [30.5, 10.5, -9.5, -29.5], "lon": 10.0 * np.arange(9)}
    field = xr.DataArray(smooth(rng, 300, 4, 9), coords, name="sst")
    field[:, 2, 7] += np.roll(index, 3)
    field[:, 0, 0] = np.nan
    field.to_zarr(store := tmp_path / "sst.zarr", consolidated=False)
    pd.Series(index, days, name="nino").to_csv(table := tmp_path / "index.csv")
    files = (store, table) if field_first else (table, store)
    files += ("--set=head.searched_pairs=10",)
    (line,) = cli("compare", *files, "--out", tmp_path / "out", "--json", "--workers", 1).lines
    assert "at lat -9.5, lon 70" in line["answer"]
    assert f" days {'early' if field_first else 'late'}" in line["answer"]
    data = corrkit.Result.open(line["output"]).data
    expected = xr.corr(field, xr.DataArray(index, {"time": days}).shift(time=3), "time")
    xr.testing.assert_allclose(data["correlation"], expected, atol=1e-5)
    assert np.argwhere(data["pair_p_value"].squeeze().to_numpy() <= 0.05).tolist() == [[2, 7]]


def test_tables_in_memory_give_the_commands_answer(cli, tmp_path, rng, monkeypatch):
    source, name = smooth(rng, 400), "<b>$echo"
    x = pd.DataFrame({"time": TIMES, "cause": source, "idle": smooth(rng, 400), "note": "text"})
    y = pd.DataFrame({name: np.roll(source, 4) + smooth(rng, 400)}, TIMES)
    x.to_csv(tmp_path / "x.csv", index=False)
    y.to_csv(tmp_path / "y.csv")
    monkeypatch.chdir(tmp_path)
    (line,) = cli("compare", "x.csv", "y.csv", "--x-columns=c*", "--out=out", "--json").lines
    before, chosen = sorted(tmp_path.iterdir()), {"head.x.columns": "c*"}
    result = corrkit.compare(x, y, settings=chosen)
    assert sorted(tmp_path.iterdir()) == before
    assert (repr(result), result.p_value) == (line["answer"], line["p_value"])
    assert result["best_pair"] == ["cause", name]
    assert "<b>" not in result._repr_html_()
    assert result.plot().axes[0].images
    assert pickle.loads(pickle.dumps(result)).data["score"].notnull().any()
    later = xr.DataArray(y[name].to_numpy(), {"time": TIMES + 1000})
    started = chosen | {"head.align": "start"}
    table = corrkit.run("compare", {"x": "x.csv", "y": later}, "out", settings=started)
    assert table["lag_ms"][0] == pytest.approx(line["lag_ms"], abs=1)


def test_arrays_with_no_times_count_in_rows_or_are_refused(rng):
    x = smooth(rng, 200)
    assert "a row counts as 1 s" in corrkit.compare(x, np.roll(x, 2), max_lag=4).answer
    with pytest.raises(corrkit.InputError, match="needs a rate"):
        corrkit.compare(x, x**2, max_lag="1s")
    with pytest.raises(corrkit.InputError, match="no times to align by"):
        corrkit.compare(x, x[1:])
    with pytest.raises(corrkit.InputError, match="to_datetime"):
        corrkit.compare(pd.DataFrame({"time": "01/02/2024", "a": x}), x)
