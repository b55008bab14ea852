import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import corrkit
from corrkit.testing import check_modality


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
    assert line["best_pair"] == ["=cause", "echo"]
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
