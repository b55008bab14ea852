"""The gaze commands, from files to figures."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from scipy.io import savemat

import corrkit
from corrkit.testing import check_head
from corrkit_demo.scene import Scene
from corrkit_gaze.commands import TABLE

MOUTH = 0.76, 0.5
SMALL = Scene(seconds=2, width=160, height=90)


def write_fixations(file, place):
    file.write_text(f"start,end,x,y\n0,8,{place[0]},{place[1]}\n")
    return file


def result_of(line):
    return xr.open_zarr(Path(line["output"], "result.zarr"), consolidated=False).load()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two copies of a clip, whose viewers look at different places."""
    data = tmp_path_factory.mktemp("clips")
    shutil.copy(SMALL.save(data / "a.mp4"), data / "b.mp4")
    write_fixations(data / "a.fixations.csv", MOUTH)
    write_fixations(data / "b.fixations.csv", (0.05, 0.05))
    return data


@pytest.fixture(scope="module")
def stavis(tmp_path_factory):
    root = tmp_path_factory.mktemp("stavis")
    names = "video_frames/S/clip", "video_audio/S/clip", "annotations/S/clip/maps", "fold_lists"
    frames, sound, maps, lists = (root / name for name in names)
    for place in (frames, sound, maps, lists):
        place.mkdir(parents=True)
    (lists / "S_list_test_1_fps.txt").write_text("clip 30 25\n")
    corrkit.modality("audio").save(sound / "clip.wav", [SMALL.sound()])
    for number in range(1, 31):
        Image.fromarray(SMALL.picture((number - 1) / 25)).save(frames / f"img_{number:05}.jpg")
        fixated, density = np.zeros((2, 90, 160), np.uint8)
        fixated[45, 80], density[:10, :10] = number in (3, 4), 255
        savemat(maps.parent / f"fixMap_{number:05}.mat", {"eyeMap": fixated})
        Image.fromarray(density).save(maps / f"eyeMap_{number:05}.jpg")
    return root


def test_the_sound_draws_gaze_to_the_talker_and_a_wrong_one_does_not(cli, video, tmp_path):
    fixations = write_fixations(tmp_path / "f.csv", MOUTH)
    call = "gaze", video, "--out", tmp_path / "out", "--json", "--fixations", fixations
    own, wrong, deaf = (
        cli(*call, *more).lines[0]
        for more in ([], ["--set", "y.modality=reversed"], ["--recipe", "gaze-visual"])
    )
    assert own["found"]
    assert own["sound_weight"] > 0.7 > 0.3 > wrong["sound_weight"]
    assert own["nss_low"] < own["nss"] < own["nss_high"]
    assert own["nss"] > 5
    heard, misheard, unheard = (
        result_of(line)["saliency"].sel(x=slice(0, 0.5)).sum() for line in (own, wrong, deaf)
    )
    assert heard < 0.5 * min(misheard, unheard)  # the mime, at the left, fades
    saliency = result_of(own)["saliency"]
    assert saliency.dims == ("time", "y", "x")
    np.testing.assert_allclose(saliency.max(("y", "x")), 1)

    write_fixations(fixations, (0.05, 0.05))
    assert cli(*call, "--recipe", "gaze-visual").lines[0]["nss"] < 0


def test_the_sound_counts_only_while_its_source_is_visible(cli, tmp_path):
    scene = Scene(seconds=16, width=160, height=90)
    sound = scene.sound().copy()
    sound[len(sound) // 2 :] = Scene(seconds=8, seed=5).sound().to_numpy()
    film = tmp_path / "half.mp4"
    corrkit.modality("video").save(film, scene.pictures(), corrkit.ArraySignal(sound))
    weight = result_of(cli("gaze", film, "--out", tmp_path / "out", "--json").lines[0])[
        "sound_weight"
    ]
    assert weight.sel(time=slice(0, 6)).mean() > 0.7 > 0.4 > weight.sel(time=slice(11, 16)).mean()


@pytest.mark.parametrize("recipe", ["gaze", "gaze-dov2018"])
def test_contract(recipe, folder):
    check_head(recipe, folder / "a.mp4")


def test_the_overlay_shows_the_fixations(cli, folder, tmp_path):
    call = "gaze", folder / "b.mp4", "--out", tmp_path, "--json", "--recipe", "gaze-centre"
    line = cli(*call, "--overlay", "--fixations", folder).lines[0]
    overlay = str(Path(line["output"], "overlay.mp4"))
    frames = corrkit.modality("video", color=True).open(overlay).read(0, 9).to_numpy()
    assert len(frames) == 50
    assert frames[:, :10, :14, 1].max(axis=(1, 2)).min() > frames[:, :10, -14:, 1].max() + 40
    assert corrkit.modality("audio").open(overlay).stop > 1.9


def test_only_a_visual_recipe_takes_a_film_without_sound(cli, tmp_path):
    corrkit.modality("video").save(film := tmp_path / "mute.mp4", SMALL.pictures())
    call = "gaze", film, "--out", tmp_path / "out"
    assert "gaze-visual needs no sound" in cli(*call).err
    assert "from the picture alone" in cli(*call, "--recipe", "gaze-visual").out


def test_wrong_calls_name_their_cause(cli, folder, tmp_path):
    call = "gaze", folder / "a.mp4", "--out", tmp_path / "out"
    assert cli(*call, folder / "b.mp4", "--fixations", folder / "a.fixations.csv").status == 2
    assert cli("gaze", folder, *call[2:], "--fixations", folder / "a.fixations.csv").status == 2
    assert "outlives 250" in cli(*call, "--recipe", "gaze-dov2018", "--set", "window=12s").err
    assert "neither a.fixations.csv" in cli(*call, "--fixations", tmp_path).err
    assert "no such file" in cli(*call, "--fixations", tmp_path / "absent.csv").err
    assert "no stream 'motoin'" in cli(*call, "--set", "head.cues.motoin=1").err
    assert cli("gaze-table", tmp_path, "--out", tmp_path).status == 2
    assert cli("gaze-window", folder, "--out", tmp_path, "--frames", 1).status == 2


def test_stavis_frames_meet_their_own_annotations(cli, stavis, tmp_path):
    call = "gaze", stavis / "video_frames/S/clip", "--out", tmp_path, "--json"
    line = cli(*call, "--fixations", stavis, "--recipe", "gaze-centre").lines[0]
    frames = pd.read_csv(Path(line["output"], "metrics.csv"))
    assert frames["time"].tolist() == pytest.approx([0.1, 0.14])
    assert line["nss"] > 2
    assert line["cc"] < 0  # the data set's own density, which lies in a corner


def test_cues_follow_the_rate_that_x_is_given(cli, stavis, tmp_path):
    frames = shutil.copytree(stavis / "video_frames/S/clip", tmp_path / "frames")
    call = "gaze", frames, "--out", tmp_path / "out", "--json", "--recipe", "gaze-visual"
    line = cli(*call, "--set", "x.modality.rate=10").lines[0]
    assert np.diff(result_of(line)["time"]) == pytest.approx(0.1)


def test_every_row_of_the_table_runs_and_differs(cli, stavis, tmp_path):
    assert cli("gaze-table", stavis, "--out", tmp_path, "--no-control").status == 0
    table = pd.read_csv(tmp_path / "table.csv").set_index("recipe")
    assert table.index.tolist() == TABLE
    assert table["nss"].drop("gaze").nunique() == len(TABLE) - 1


def test_the_table_takes_negatives_from_other_clips_and_outlives_a_bad_one(cli, folder, tmp_path):
    data = shutil.copytree(folder, tmp_path / "data")
    (data / "c.mp4").write_text("not a video")
    write_fixations(data / "c.csv", MOUTH)
    outcome = cli("gaze-table", data, "--out", tmp_path, "--recipe", "gaze-centre")
    assert outcome.status == 1
    assert "c.mp4" in outcome.err
    assert pd.read_csv(tmp_path / "clips.csv")["sauc"].tolist() == [1, 0]
    assert "| `gaze-centre` | own | 0.500 (0.00 to 1.00) |" in outcome.out


def test_the_window_figure_and_files_that_are_not_ours(cli, stavis, tmp_path):
    call = "gaze-window", stavis, "--out", tmp_path, "--frames", 5, "--frames", 20
    (mine := tmp_path / "window.csv").write_text("mine")
    assert (cli(*call).status, mine.read_text()) == (2, "mine")
    mine.unlink()
    assert cli(*call).status == cli(*call).status == 0
    curve = pd.read_csv(mine)
    assert curve["window"].tolist() == [5, 5, 20, 20]
    assert curve["sound"].tolist() == ["own", "reversed"] * 2
    assert curve["nss"].nunique() == 4
    assert Image.open(tmp_path / "window.png").size == (900, 600)
