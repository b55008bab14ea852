import json
import re
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import corrkit
from corrkit_demo.scene import Scene
from tests import formulas


def inside(point, box):
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]


def test_the_source_is_found_and_everything_is_written(cli, video, scene, tmp_path):
    outcome = cli("localize", video, "--out", tmp_path, "--json", "--overlay")
    (answer,) = outcome.lines
    assert (outcome.status, answer["input"], answer["found"]) == (0, str(video), True)
    assert inside(answer["peak"], scene.source_box)
    (source,) = answer["sources"]
    assert inside(answer["peak"], source["box"])

    folder = Path(answer["output"])
    assert json.loads((folder / "summary.json").read_text())["peak"] == answer["peak"]
    assert (
        pd.read_csv(folder / "sources.csv")[["start", "end"]].to_numpy().tolist()
        == source["active"]
    )
    result = xr.open_zarr(folder / "result.zarr", consolidated=False)
    assert result["score"].dims == ("time", "y", "x")
    assert result.attrs["corrkit_format"] == 1
    assert corrkit.load_recipe(json.loads(result.attrs["recipe"])).head.overlay
    assert Image.open(folder / "heatmap.png").size == (scene.width, scene.height)
    with av.open(str(folder / "overlay.mp4")) as overlay:
        assert [stream.type for stream in overlay.streams] == ["video", "audio"]
        assert overlay.streams.video[0].frames == scene.seconds * scene.fps


def test_a_foreign_sound_has_no_visible_source(cli, video, scene, tmp_path):
    corrkit.modality("audio").save(tmp_path / "other.wav", [scene.sound().roll(time=50_000)])
    outcome = cli("localize", video, "--audio", tmp_path / "other.wav", "--out", tmp_path / "out")
    assert outcome.status == 0
    assert "No visible source goes with the sound" in outcome.out


def test_a_missing_sound_file_is_named(cli, video, tmp_path):
    outcome = cli("localize", video, "--audio", tmp_path / "gone.wav", "--out", tmp_path)
    assert "gone.wav: no such file" in outcome.err


def test_turns_of_talk_give_two_sources_with_their_times(tmp_path):
    scene = Scene(seconds=16, width=256, height=144)
    pieces = (p if p["time"][0] < 8 else p[:, :, ::-1] for p in scene.pictures())
    corrkit.modality("video").save(
        tmp_path / "turns.mp4", pieces, corrkit.ArraySignal(scene.sound())
    )
    (sources,) = corrkit.run("localize", tmp_path / "turns.mp4", tmp_path / "out")["sources"]
    left, right = sorted(sources, key=lambda source: source["box"][0])
    assert inside((0.76, 0.5), right["box"])
    assert inside((0.24, 0.5), left["box"])
    np.testing.assert_allclose([right["active"][0][0], right["active"][-1][1]], [0, 8], atol=1)
    np.testing.assert_allclose([left["active"][0][0], left["active"][-1][1]], [8, 16], atol=1)


def test_the_papers_recipe_maps_equation_6(video, tmp_path):
    (folder,) = corrkit.run("dov2018", video, tmp_path)["output"]
    scores = xr.open_zarr(f"{folder}/result.zarr", consolidated=False)["score"]
    job = corrkit.Job(corrkit.load_recipe("dov2018"), str(video), tmp_path)
    assert (job.x.shape[1:], job.y.shape[1:]) == ((4, 8, 32), (13,))
    expected = formulas.trace(job.x[40:65, 2, 6], job.y[40:65], ("maxmin", "maxmin"))
    assert float(scores[40, 2, 6]) == pytest.approx(expected, rel=1e-5)


def test_the_demo_finds_its_source_and_says_where_the_picture_is(cli, tmp_path):
    outcome = cli("demo", "--out", tmp_path)
    (picture,) = tmp_path.glob("*/heatmap.png")
    assert outcome.status == 0
    found, true = np.array(re.findall(r"x (0\.\d+), y (0\.\d+)", outcome.out), float)
    np.testing.assert_allclose(found, true, atol=0.06)
    assert "sources in all" not in outcome.out
    assert str(picture) in outcome.out
