"""`localize` on footage that moves, is cut, or has several sounds."""

import json
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from scipy.io import wavfile

import corrkit
from corrkit_demo.scene import RATE, Scene
from corrkit_localize.outputs import turns_to_cut
from corrkit_localize.tracks import Source, Track
from tests.plugins.heads.test_localize import inside

SMALL = {"width": 256, "height": 144}
WALKER = Scene(seconds=8, width=320, height=180, walks=True)
MIME_BOX = 0.12, 0.4, 0.48, 0.85


def save(path, scene, change):
    pieces = (change(piece) for piece in scene.pictures())
    corrkit.modality("video").save(path, pieces, corrkit.ArraySignal(scene.sound()))
    return path


def answer(cli, *arguments):
    (line,) = cli("localize", *arguments, "--json").lines
    assert "error" not in line, line
    return line


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk")
    video = WALKER.save(folder / "a walk.mp4")
    results = corrkit.run("localize", video, folder, settings={"head.clips": True})
    return video, results.iloc[0], Path(results["output"][0])


def test_the_map_and_the_track_stay_on_a_walking_source(walk):
    _, result, folder = walk
    assert inside(result["peak"], WALKER.source_box_at(result["peak_time"]))
    track = pd.read_csv(folder / "tracks.csv").query("source == 1")
    centres = (track[["x0", "y0"]].to_numpy() + track[["x1", "y1"]].to_numpy()) / 2
    assert all(map(inside, centres, map(WALKER.source_box_at, track["time"])))
    assert np.ptp(centres, axis=0).min() > 0.2
    maps = xr.open_zarr(folder / "result.zarr", consolidated=False)["score"][::10].load()
    hits = [inside(corrkit.peak_of(m), WALKER.source_box_at(float(m["time"]))) for m in maps]
    assert np.mean(hits) > 0.95


def test_turns_are_written_as_rttm(walk):
    _, result, folder = walk
    rows = [line.split() for line in (folder / "turns.rttm").read_text().splitlines()]
    assert {(len(row), *row[:3], row[7]) for row in rows} == {
        (10, "SPEAKER", "a_walk", "1", "source_1")
    }
    spans = [[float(row[3]), float(row[3]) + float(row[4])] for row in rows]
    np.testing.assert_allclose(spans, result["sources"][0]["active"], atol=1e-3)


def test_a_clip_holds_the_source_still_and_its_own_sound(walk, tmp_path):
    _, result, folder = walk
    clip = folder / result["clips"][0]
    with av.open(str(clip)) as container:
        picture = container.streams.video[0]
        assert picture.width == picture.height < WALKER.width / 1.5
    again = corrkit.run("localize", clip, tmp_path).iloc[0]
    assert again["found"]
    assert abs(again["lag_ms"]) <= 40
    # At times the crop meets the picture's edge, and cannot keep the source in its middle.
    x0, y0, x1, y1 = pd.read_csv(f"{again['output']}/tracks.csv")[["x0", "y0", "x1", "y1"]].median()
    assert inside(((x0 + x1) / 2, (y0 + y1) / 2), (0.3, 0.35, 0.7, 0.85))


def test_the_users_own_boxes_are_scored_in_their_order(cli, walk, tmp_path):
    times = np.arange(0, 8, 0.2).round(1)
    rows = [(t, "=mime", *MIME_BOX) for t in times]
    rows += [(t, "007", *WALKER.source_box_at(t)) for t in times]
    boxes = pd.DataFrame(rows, columns=["Time", "ID", "x0", "y0", "x1", "y1"]).sample(
        frac=1, random_state=0
    )
    boxes.to_csv(tmp_path / "boxes.csv", sep=";", decimal=",", index=False)
    line = answer(cli, walk[0], "--regions", tmp_path / "boxes.csv", "--out", tmp_path)
    scored = pd.read_csv(Path(line["output"], "regions.csv"), dtype={"id": str})
    assert scored["time"].tolist() == boxes["Time"].tolist()
    by_id = scored.pivot_table(index="time", columns="id", values=["score", "active"])
    assert (by_id["score", "007"] > by_id["score", "'=mime"]).all()
    assert by_id["active", "007"].mean() > 0.7
    assert not by_id["active", "'=mime"].any()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,a,100,50,200,150", "not pixels"),
        ("1,a,0.6,0.6,0.2,0.2", "not its size"),
        ("1000,a,0.1,0.1,0.2,0.2", "no box lies within"),
    ],
)
def test_boxes_in_other_units_are_refused(cli, walk, tmp_path, row, cause):
    (tmp_path / "boxes.csv").write_text(f"time,id,x0,y0,x1,y1\n{row}\n")
    outcome = cli("localize", walk[0], "--regions", tmp_path / "boxes.csv", "--out", tmp_path)
    assert outcome.status == 1
    assert "boxes.csv" in outcome.err
    assert cause in outcome.err


def test_each_shot_has_its_own_source_and_panel(cli, tmp_path):
    def cut(piece):
        return piece if piece["time"][0] < 5 else piece.copy(data=255 - piece.data[:, ::-1, ::-1])

    line = answer(cli, save(tmp_path / "cut.mp4", Scene(**SMALL), cut), "--out", tmp_path)
    first, second = sorted(line["sources"], key=lambda source: source["shot"])
    assert (first["shot"], second["shot"]) == (0, 1)
    assert inside((0.76, 0.5), first["box"])
    assert inside((0.24, 0.5), second["box"])
    assert first["active"][-1][1] <= 5.05
    assert second["active"][0][0] >= 4.95
    assert Image.open(Path(line["output"], "heatmap.png")).size == (2 * 256, 144)


def test_a_shot_with_an_offset_of_its_own_is_as_strong_a_source(cli, tmp_path):
    scene = Scene(**SMALL)

    def cut(piece):
        late = np.stack([scene.picture(time - 0.16) for time in piece["time"].to_numpy()])
        return piece if piece["time"][0] < 5 else piece.copy(data=255 - late[:, ::-1, ::-1])

    line = answer(cli, save(tmp_path / "cut.mp4", scene, cut), "--out", tmp_path)
    strengths = {source["shot"]: max(source["strengths"]) for source in line["sources"][::-1]}
    assert min(strengths[0], strengths[1]) > max(strengths.values()) / 2


def test_a_level_meter_and_a_letterbox_do_not_hide_the_face(cli, tmp_path):
    scene = Scene(**SMALL)
    level = np.abs(scene.sound().to_numpy()).reshape(250, -1).max(axis=1)

    def decorated(piece):
        frames = np.pad(piece.data, ((0, 0), (48, 48), (0, 0), (0, 0)))
        for frame, time in zip(frames, piece["time"].to_numpy(), strict=True):
            frame[236 - round(90 * level[round(time * 25)]) :, 20:44] = 255
        return xr.DataArray(frames, {"time": piece["time"]}, piece.dims)

    line = answer(cli, save(tmp_path / "meter.mp4", scene, decorated), "--out", tmp_path)
    assert any(inside((0.76, 0.5), source["box"]) for source in line["sources"]), json.dumps(line)


def test_each_microphone_is_matched_with_its_face_despite_bleed(cli, tmp_path):
    scene = Scene(seconds=14, **SMALL)
    talker, mime = (wave for _, wave in scene._voices)
    wavfile.write(tmp_path / "two.wav", RATE, np.stack([mime + talker / 4, talker + mime / 4], 1))
    given = scene.save(tmp_path / "two.mp4"), "--audio", tmp_path / "two.wav", "--out", tmp_path
    line = answer(cli, *given)
    sides = {(source["channel"], source["box"][0] > 0.55) for source in line["sources"]}
    assert sides == {(0, False), (1, True)}
    assert "channel 1 goes with the right" in line["answer"]
    assert inside(answer(cli, *given, "--channel", "0")["peak"], MIME_BOX)


def test_the_track_that_matches_is_found_and_named(cli, video, scene, tmp_path):
    voices = Scene(seconds=8, seed=3).sound(), scene.sound()
    with av.open(str(video)) as source, av.open(str(tmp_path / "tracks.mkv"), "w") as copy:
        picture = copy.add_stream_from_template(source.streams.video[0])
        tracks = [copy.add_stream("pcm_f32le", RATE, layout="mono") for _ in voices]
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = picture
                copy.mux(packet)
        for track, voice in zip(tracks, voices, strict=True):
            frame = av.AudioFrame.from_ndarray(voice.to_numpy().T.copy(), "flt", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            copy.mux(track.encode(frame))
    line = answer(cli, tmp_path / "tracks.mkv", "--out", tmp_path)
    assert (line["found"], line["track"]) == (True, 1)
    assert inside(line["peak"], scene.source_box)
    assert not answer(cli, tmp_path / "tracks.mkv", "--track", "0", "--out", tmp_path)["found"]


def test_a_turn_that_a_stronger_clip_shows_is_not_cut_again():
    def source(x, y, start, end, channel=None):
        times = np.arange(250) / 25
        active = (start <= times) & (times < end)
        place = times, np.tile([x, y], (250, 1)), np.array([-0.1, -0.1, 0.1, 0.1])
        track = Track(*place, active, active, active, 1.0 * active, 9.0, 1.0)
        return Source(0, {"track": 0, "channel": channel}, 0.04, [track])

    mouth, brow, neighbour = source(0.3, 0.6, 0, 6), source(0.25, 0.4, 2, 5), source(0.8, 0.6, 2, 5)
    later, own_microphone = source(0.25, 0.4, 5, 9), source(0.25, 0.4, 2, 5, channel=1)
    turns = turns_to_cut([mouth, brow, neighbour, later, own_microphone], np.array([640, 360]))
    assert [number for number, *_ in turns] == [1, 3, 4, 5]
