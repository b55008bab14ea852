import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import corrkit
from corrkit.testing import check_modality
from tests.benchmarks.shared_artefacts import pair


@pytest.fixture
def compare(cli, tmp_path):
    def call(*arguments):
        quick = "--workers", 1, "--set", "search.surrogates=399"
        return cli("compare", *arguments, "--out", tmp_path / "out", "--json", *quick).lines[0]

    return call


@pytest.fixture
def save(tmp_path):
    def saved(name, **columns):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return saved


def wander(rng, count, sigma=2):
    values = gaussian_filter1d(rng.normal(size=count), sigma)
    return values / values.std()


def test_the_related_pair_and_its_lag_are_found_and_recorded(compare, save, rng):
    source, times = wander(rng, 407), np.arange(400) / 10
    noise = {name: wander(rng, 400) for name in ("idle", "other")}
    x = save("x.csv", time=times, **{"=cause": source[7:]}, idle=noise["idle"])
    y = save(
        "y.csv", time=times, other=noise["other"], echo=0.1 * noise["idle"][::-1] - source[:-7]
    )
    line = compare(x, y)
    assert line["found"]
    assert not line["lag_ambiguous"]
    assert line["lag_ms"] == pytest.approx(700, abs=30)
    assert abs(line["lag_ms"] - 700) <= line["lag_error_ms"] < 50
    assert (line["best_pair"], line["sign"]) == (["=cause", "echo"], -1)
    assert 0.7 < line["score"] <= 1
    folder = Path(line["output"])
    result = xr.open_zarr(folder / "result.zarr", consolidated=False)
    assert result["score"].dims == ("time", "channel_x", "channel_y")
    assert (result["pair_p_value"] <= 0.05).values.tolist() == [[False, True], [False, False]]
    assert pd.read_csv(folder / "pairs.csv")["x"][0] == "'=cause"
    assert (folder / "compare.png").stat().st_size

    recorded = json.loads(result.attrs["recipe"])
    again = corrkit.run(recorded, x, folder.parent, workers=1).iloc[0]
    assert (again["score"], again["lag_ms"], again["trials"]) == (line["score"], line["lag_ms"], 1)


def test_dated_files_of_different_rates_meet_and_the_lag_is_finer_than_a_frame(compare, save, rng):
    source, start = wander(rng, 12_000, 30), pd.Timestamp("2024-03-14 12:00", tz="UTC")
    dates = pd.date_range(start, periods=12_000, freq="ms")
    x = save("x.csv", when=dates[::40].tz_convert("Asia/Tokyo"), a=source[::40])
    y = save("y.csv", when=dates[2000:], b=source[2000 - 93 : -93])
    line = compare(x, y)
    assert line["lag_ms"] == pytest.approx(93, abs=3)
    assert "from 2024-03-14 12:00:02" in line["answer"]

    local = save("local.csv", when=dates[::40].tz_localize(None), a=source[::40])
    assert "--timezone" in compare(local, y)["error"]
    undated = save("undated.csv", time=np.arange(300) / 25, a=source[::40])
    assert "--align start" in compare(undated, y)["error"]
    assert compare(undated, x, "--align", "start")["lag_ms"] == pytest.approx(0, abs=2)


def test_an_envelope_goes_with_a_glitchy_force_in_one_file(compare, save, rng):
    effort = np.exp(0.7 * wander(rng, 4000, 25))
    force = np.where(rng.random(4000) < 0.08, 1e8, effort)
    both = save("both.csv", emg=effort * rng.normal(size=4000), force=force)
    line = compare(both, both, "--rate", 200, "--y-columns", "force", "--set", "rate=20")
    assert "the envelope of emg with force" in line["answer"]


def test_a_shared_rhythm_leaves_the_lag_ambiguous_and_proves_nothing(compare, save, rng):
    times = np.arange(400) / 20
    a, b = (np.sin(2 * np.pi * (times - late)) + rng.normal(0, 0.2, 400) for late in (0, 0.3))
    both = save("both.csv", time=times, a=a, b=b)
    line = compare(both, both)
    assert not line["found"]
    assert "ambiguous" in line["answer"]
    assert line["period_ms"] == pytest.approx(1000, abs=20)
    assert line["lag_ms"] == pytest.approx(300, abs=25)


@pytest.mark.parametrize("shared", [True, False])
def test_heartbeats_are_related_only_if_they_are_the_same_beats(compare, save, rng, shared):
    times = np.arange(1500) / 25
    beats, others = np.cumsum(rng.normal(0.8, 0.02, (2, 90)), axis=1)
    ecg, pulse = (
        np.exp(-(((times[:, None] - at) / width) ** 2)).sum(axis=1) + rng.normal(0, 0.02, 1500)
        for at, width in ((beats, 0.05), ((beats if shared else others) + 0.2, 0.15))
    )
    both = save("both.csv", time=times, ecg=ecg, pulse=pulse)
    line = compare(both, both)
    assert line["found"] == shared
    if shared:
        assert line["lag_ambiguous"]
        assert line["lag_ms"] == pytest.approx(200, abs=40)


@pytest.mark.parametrize("kind", ["held unevenly", "drop-out codes"])
def test_what_the_logger_did_to_both_is_no_relation(compare, save, rng, kind):
    x, y = pair(rng, kind)
    both = save("both.csv", time=np.arange(1000) / 50, x=x, y=y)
    line = compare(both, both)
    assert not line["found"]
    assert ("disturbed together" in line["answer"]) == bool(line["ignored_s"]) == (x.min() < -99)


def test_the_lag_is_searched_as_far_as_was_asked_and_no_further(compare, save, rng):
    source, times = wander(rng, 900), np.arange(900) / 10
    x, y = save("x.csv", time=times[:300], a=source[450:750]), save("y.csv", time=times, b=source)
    far = compare(x, y, "--max-lag", "60s")
    assert (far["found"], far["max_lag_ms"]) == (True, 60_000)
    assert far["lag_ms"] == pytest.approx(45_000, abs=20)
    assert far["score"] > 0.8
    near = compare(y, save("z.csv", time=times + 0.4, c=source), "--max-lag", "0.25s")
    assert near["lag_ms"] == near["max_lag_ms"] == 250
    assert "furthest tried" in near["answer"]


def test_a_wandering_hum_pulls_neither_the_lag_nor_its_error_bar(rng):
    source, phase = wander(rng, 3013, 6), np.cumsum(50 + 0.3 * wander(rng, 3000, 200)) / 500
    x, y = np.stack([source[13:], source[:-13]]) + 0.3 * rng.normal(size=(2, 3000))
    x, y = x + np.sin(2 * np.pi * phase), y + np.sin(2 * np.pi * phase)
    result = corrkit.compare(x, y, rate=500, max_lag="0.1s")
    assert abs(result.lag_ms - 26) < min(2, result.lag_error_ms)
    evidence = corrkit.significance(x, y, rate=500, max_lag="0.1s")
    assert abs(evidence.lag - 0.026) < evidence.lag_error < 0.015


def test_a_rival_lag_is_the_same_pairs(compare, save, rng):
    a, b, noise = rng.normal(size=(3, 230))
    times = np.arange(200) / 10
    x = save("x.csv", time=times, a=a[30:], b=b[30:])
    line = compare(x, save("y.csv", time=times, c=a[25:-5], d=b[10:-20] + 0.1 * noise[30:]))
    assert (line["pairs_found"], line["rival_lag_ms"], line["lag_ambiguous"]) == (2, None, False)
    line = compare(x, save("echo.csv", time=times, c=a[25:-5] + a[10:-20], d=noise[30:]))
    assert sorted([line["lag_ms"], line["rival_lag_ms"]]) == pytest.approx([500, 2000], abs=30)


def test_an_inverse_match_of_two_rhythms_has_the_upright_one_as_its_rival(compare, save, rng):
    wave = np.sin(np.cumsum(2 * np.pi / 20 * (1 + 0.1 * wander(rng, 1203))))
    wave *= 1 + 0.3 * rng.normal(size=1203)
    line = compare(save("a.csv", time=np.arange(1200) / 20, x=wave[3:], y=-wave[:-3]))
    assert (line["sign"], line["lag_ms"]) == (-1, pytest.approx(150, abs=15))
    assert abs(line["rival_lag_ms"] - 150) == pytest.approx(500, abs=40)


def test_dates_before_1979_are_given_as_dates(compare, save, rng):
    days = pd.date_range("1961-03-01", periods=60)
    x = save("x.csv", date=days, a=rng.normal(size=60))
    error = compare(x, save("y.csv", date=days + pd.Timedelta(days=4018), b=wander(rng, 60)))[
        "error"
    ]
    assert "from 1961-03-01 00:00:00" in error
    assert "from 1972-03-01 00:00:00" in error


def test_no_head_lets_dates_of_two_calendars_meet(save, rng, tmp_path):
    days = xr.date_range("2001-01-01", periods=90, calendar="noleap")
    xr.Dataset({"a": ("time", rng.normal(size=90))}, {"time": days}).to_netcdf(tmp_path / "m.nc")
    table = save("y.csv", date=pd.date_range("2001-01-01", periods=90), b=rng.normal(size=90))
    recipe = corrkit.load_recipe({"measure": "hsic", "head": "localize", "y.source": str(table)})
    with pytest.raises(corrkit.InputError, match="calendars, noleap and standard"):
        corrkit.Job(recipe, tmp_path / "m.nc", tmp_path).evidence()


def test_no_channel_is_its_own_partner(compare, save, rng):
    a, b = rng.normal(size=(2, 300))
    both = save("both.csv", time=np.arange(300) / 10, a=a, b=b)
    line = compare(both, both, "--x-columns", "a,b", "--y-columns", "a,b")
    assert not line["found"]
    assert sorted(line["best_pair"]) == ["a", "b"]
    assert "same column" in compare(both, both, "--x-columns", "a", "--y-columns", "a")["error"]


def test_two_videos_with_still_parts_get_a_score(compare, video, tmp_path):
    line = compare(video, shutil.copy(video, tmp_path / "copy.mp4"))
    assert line["found"]
    assert 0.5 < line["score"] <= 1


def test_two_trends_are_not_related(compare, save):
    times = np.arange(300) / 10
    both = save("both.csv", time=times, a=times**2, b=np.exp(times / 9))
    assert not compare(both, both)["found"]


def test_a_video_goes_with_a_sensor_and_with_its_own_sound(compare, save, scene, video):
    loudness = scene.sound().to_numpy().reshape(-1, 320).std(axis=1)
    sensor = save("sensor.csv", time=np.arange(len(loudness)) / 50 + 0.21, loudness=loudness)
    line = compare(sensor, video, "--max-lag", "0.5s")
    assert line["found"]
    assert line["lag_ms"] == pytest.approx(-200, abs=60)
    assert float(line["best_pair"][1].split()[3].rstrip(",")) > 0.6
    assert compare(video, video)["found"]


def test_bad_calls_name_their_cause(compare, save, video):
    both = save("both.csv", time=np.arange(99) / 9, a=np.ones(99), b=np.arange(99) ** 2 % 7)
    assert "nothing changes" in compare(both, both, "--x-columns", "a")["error"]
    assert "no column is left" in compare(both, both)["error"]
    assert "has no columns" in compare(both, video, "--y-columns", "a")["error"]
    assert "missing.csv: no such file" in compare(both, "missing.csv")["error"]


def test_a_restarted_signal_keeps_the_contract(save, rng):
    path = save("x.csv", time=1.7e9 + np.arange(50) / 7, a=rng.normal(size=50))
    check_modality(corrkit.modality("restarted", modality="table"), path)


@pytest.mark.parametrize("levels", [(3.3, 7.1), (1e-7, 101325.3)])
def test_constants_beside_other_columns_are_related_to_nothing(levels, rng):
    x, y = (
        pd.DataFrame({name: level, f"noise {name}": rng.normal(size=3000)}, np.arange(3000) / 100)
        for name, level in zip("ab", levels, strict=True)
    )
    assert not corrkit.compare(x, y)["found"]
    for step in "envelope", "bandpower":
        signal = corrkit.ArraySignal(x["a"].rename_axis("time").to_xarray())
        ticks = corrkit.Clock(1, 1 / 30, 500)
        assert corrkit.extract(signal, corrkit.extractor(step), clock=ticks).max() == 0
