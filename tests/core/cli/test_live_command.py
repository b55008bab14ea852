import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time

import av
import numpy as np
import pytest
import xarray as xr

import corrkit
from corrkit.live import Calibration, Live

QUICK = "--set", "window=2s", "--every", "0.4s"


def remuxed(video, form, kinds=("video", "audio"), keep=lambda packet: True, **options):
    data = io.BytesIO()
    with av.open(str(video)) as source, av.open(data, "w", form, options) as target:
        streams = {s: target.add_stream_from_template(s) for s in source.streams if s.type in kinds}
        for packet in source.demux(list(streams)):
            if packet.size and keep(packet):
                packet.stream = streams[packet.stream]
                target.mux(packet)
    return data.getvalue()


@contextlib.contextmanager
def writing(path, data, pause=0.0):
    """Append to a file or a FIFO bit by bit, in the background."""

    def write():
        with path.open("ab", buffering=0) as file:
            for part in np.array_split(np.frombuffer(data, np.uint8), 8):
                time.sleep(pause)
                file.write(part.tobytes())

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    yield path
    writer.join()


def assert_finds_the_talker(outcome, scene):
    assert outcome.status == 0, outcome.err
    x0, y0, x1, y1 = scene.source_box
    x, y = np.array([line["peak"] for line in outcome.lines]).T
    assert ((x0 - 0.05 < x) & (x < x1 + 0.05) & (y0 - 0.1 < y) & (y < y1 + 0.1)).mean() > 0.8
    assert np.diff([line["time"] for line in outcome.lines]) == pytest.approx(0.4, abs=2e-3)
    assert outcome.lines[-1]["until"] > 7


@pytest.mark.parametrize("name", ["localize", "dov2018"])
def test_pushed_pictures_and_sound_score_as_the_file_does(video, tmp_path, name):
    job = corrkit.Job(recipe := corrkit.load_recipe(name), str(video), tmp_path)
    x, y = (job.open(chain) for chain in (recipe.x, recipe.y))
    pictures, sound = x.read(0, np.inf), y.read(0, np.inf)
    live = Live(recipe, (x.rate, y.rate), calibration=Calibration.of(recipe, video))
    halves = zip(*(np.array_split(v.data, 13) for v in (pictures, sound)), strict=True)
    rows = [*(live.push(a, b) for a, b in halves), live.finish()]
    expected = corrkit.correspond(job.x, job.y, recipe.measure, recipe.window)
    found = xr.concat([some for some in rows if len(some)], "time")
    xr.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3 * float(expected.max()))


def test_lines_equal_batch_scores_also_where_packets_are_lost(cli, video, tmp_path):
    def kept(packet):
        return packet.stream.type == "video" or not 3 < packet.pts * packet.time_base < 3.7

    (file := tmp_path / "lossy.mkv").write_bytes(remuxed(video, "matroska", keep=kept))
    pooling = "--set", "search.neighbours=0", "--lag-ms", 0, "--wait", "0s"
    lines = cli("live", file, *QUICK, *pooling, "--calibration", file).lines
    recipe = corrkit.load_recipe("localize", {"window": "2s"})
    job = corrkit.Job(recipe, str(file), tmp_path)
    best = corrkit.correspond(job.x, job.y, recipe.measure, recipe.window).max(("y", "x"))
    expected = best.sel(time=[line["time"] for line in lines], method="nearest", tolerance=1e-3)
    assert len(lines) == 15
    assert [line["score"] for line in lines] == pytest.approx(expected.data, rel=1e-3)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_picture_and_sound_from_two_pipes(cli, video, scene, tmp_path):
    picture, sound = tmp_path / "picture", tmp_path / "sound"
    os.mkfifo(picture), os.mkfifo(sound)
    with (
        writing(picture, remuxed(video, "mpegts", ["video"])),
        writing(sound, remuxed(video, "nut", ["audio"])),
    ):
        assert_finds_the_talker(cli("live", picture, "--audio", sound, *QUICK), scene)


def test_a_growing_file_is_followed_and_its_state_saved(cli, video, scene, tmp_path):
    (file := tmp_path / "growing.mp4").touch()
    data = remuxed(video, "mp4", movflags="empty_moov+delay_moov", frag_duration="500000")
    with writing(file, data, pause=0.05):
        outcome = cli("live", file, *QUICK, "--wait", "1s", "--save", tmp_path / "state")
    assert_finds_the_talker(outcome, scene)
    again = cli("live", file, *QUICK, "--wait", "0s", "--calibration", tmp_path / "state")
    assert again.lines == outcome.lines


def test_a_device_stops_at_a_closed_pipe_and_at_ctrl_c(tmp_path):
    graph = "testsrc=size=96x64:rate=10:d=900[out0];anoisesrc=sample_rate=8000:d=900[out1]"
    command = [sys.executable, "-m", "corrkit", "live", graph, "--format", "lavfi", *QUICK]
    for ending in ("close", "interrupt"):
        state = tmp_path / ending
        with subprocess.Popen(
            [*command, "--save", state], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as child:
            assert json.loads(child.stdout.readline())["score"] is not None
            child.stdout.close() if ending == "close" else child.send_signal(signal.SIGINT)
            rest, errors = child.communicate(timeout=60)
        assert (child.returncode, errors.count(b"\n")) == (0, 1), errors
        assert Live.restore(state).calibration
        assert (rest or b"").count(b"\n") < 1000


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["missing.mkv"], 1, "missing.mkv: no such file"),
        (["notes.txt"], 1, "not a media stream"),
        (["mute.mkv"], 1, "no sound"),
        (["talk.mp4", "--set", "window=9s"], 1, "ended before"),
        (["talk.mp4", "--format", "webcam"], 2, "no input format"),
        (["talk.mp4", "--every", "often"], 2, "not a duration"),
        (["talk.mp4", "--option", "framerate"], 2, "KEY=VALUE"),
        (["talk.mp4", "--save", "notes.txt"], 2, "exists"),
        (["talk.mp4", "--calibration", "missing.mp4"], 1, "missing.mp4: no such file"),
    ],
)
def test_wrong_input_is_named(cli, video, tmp_path, monkeypatch, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("Nothing to see.")
    (tmp_path / "mute.mkv").write_bytes(remuxed(video, "matroska", ["video"]))
    (tmp_path / "talk.mp4").write_bytes(video.read_bytes())
    outcome = cli("live", *arguments, "--wait", "0s")
    assert (outcome.status, outcome.out) == (status, "")
    assert cause in outcome.err


def test_any_modality_follows_a_growing_file(cli, rng, tmp_path):
    x = rng.normal(size=(400, 2))
    rows = np.c_[np.arange(400) / 20, x, np.roll(x[:, 1], 3)].round(4)
    text = "time,a,b,force\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    (recipe := tmp_path / "log.toml").write_text(
        'measure = "hsic"\nwindow = "2s"\nhead = "compare"\nsearch.max_lag = 5\n'
        'x = { modality = { name = "table", columns = ["a", "b"] }, steps = ["standardize"] }\n'
        'y = { modality = { name = "table", columns = ["force"] }, steps = ["standardize"] }\n'
    )
    (file := tmp_path / "log.csv").touch()
    with writing(file, text.encode(), pause=0.08):
        grown = cli("live", file, "--recipe", recipe, "--every", "1s", "--wait", "0.6s")
    assert grown.status == 0, grown.err
    assert {(line["cell"]["channel_x"], line["lag_ms"]) for line in grown.lines} == {("b", 150)}
    assert grown.lines[-1]["until"] > 18.5
