import errno
from pathlib import Path

import av
import numpy as np
import pytest

import corrkit
from corrkit_demo.scene import RATE, Scene
from corrkit_media.video import Video
from tests.media_forms import delayed, write


def payloads(path):
    with av.open(str(path)) as container:
        packets = [
            (packet.stream.type, bytes(packet)) for packet in container.demux() if packet.size
        ]
    return sorted(packets)


@pytest.mark.parametrize(
    ("name", "offset", "form", "words"),
    [
        ("late.mp4", 0.41, {}, "The sound is 4"),
        ("early.mkv", -0.33, {}, "The picture is 3"),
        ("old.wmv", 0.25, {"codec": "mpeg4", "sound_codec": "wmav2"}, "The sound is 2"),
        ("old.avi", 0.25, {"codec": "mpeg4", "sound_codec": "pcm_s16le"}, "The sound is 2"),
    ],
)
def test_an_offset_is_measured_and_fixed_without_encoding(cli, tmp_path, name, offset, form, words):
    path = write(tmp_path / name, edit=delayed(offset), **form)
    (before,) = cli("sync", path, "--fix", "--out", tmp_path / "out", "--json").lines
    assert before["reliable"]
    assert before["offset_ms"] == pytest.approx(1000 * offset, abs=25)
    assert before["answer"].startswith(words)
    (fixed,) = Path(before["output"]).glob("fixed.*")
    assert payloads(fixed) == payloads(path)
    (after,) = cli("sync", fixed, "--out", tmp_path / "out", "--json").lines
    assert after["offset_ms"] == pytest.approx(0, abs=25)


def test_a_fixed_copy_stays_upright(cli, tmp_path):
    turned = {"prepare": lambda stream: stream.set_display_rotation(90)}
    path = write(tmp_path / "phone.mp4", edit=delayed(0.3), **turned)
    (answer,) = cli("sync", path, "--fix", "--out", tmp_path, "--json").lines
    fixed = corrkit.modality("video").open(f"{answer['output']}/fixed.mp4")
    assert fixed.read(0, 0.5).shape[1:] == (256, 144)


def test_a_copy_that_fails_costs_neither_the_offset_nor_the_next_try(cli, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    call = "sync", write(tmp_path / "late.mp4", edit=delayed(0.3)), "--fix", "--out", tmp_path / "o"
    write_copy, stale = Video.write_copy, lambda *given: write_copy(*given[:3], [])
    for broken, cause in (full, "no space left"), (stale, "did not measure as in sync"):
        monkeypatch.setattr(Video, "write_copy", broken)
        outcome = cli(*call, "--json")
        (answer,) = outcome.lines
        assert outcome.status == 1
        assert (answer["offset_ms"], answer["fixed"]) == (pytest.approx(300, abs=25), None)
        assert cause in answer["fix_error"]
        assert not list(Path(answer["output"]).glob("fixed.*"))
    monkeypatch.setattr(Video, "write_copy", write_copy)
    assert cli(*call, "--json").lines[0]["fixed"] == "fixed.mp4"


def test_an_unreliable_offset_is_not_fixed(cli, tmp_path):
    path = write(tmp_path / "foreign.mp4", edit=lambda wave: wave[::-1])
    (answer,) = cli("sync", path, "--fix", "--out", tmp_path, "--json").lines
    assert not answer["reliable"]
    assert not list(Path(answer["output"]).glob("fixed.*"))


def test_drift_is_measured_and_fixed(cli, tmp_path):
    scene = Scene(seconds=60, width=160, height=90)
    sound = scene.sound()
    slow = np.interp(sound["time"] / 1.006 - 0.1, sound["time"], sound[:, 0])
    signal = corrkit.ArraySignal(sound.copy(data=slow[:, None]), RATE)
    corrkit.modality("video").save(tmp_path / "drift.mp4", scene.pictures(), signal)
    (before,) = cli("sync", tmp_path / "drift.mp4", "--fix", "--out", tmp_path, "--json").lines
    assert before["drift_ms_per_min"] == pytest.approx(360, abs=40)
    assert before["offset_ms"] == pytest.approx(280, abs=25)
    (after,) = cli("sync", f"{before['output']}/fixed.mp4", "--out", tmp_path, "--json").lines
    assert (after["drift_ms_per_min"], after["offset_ms"]) == (0, pytest.approx(0, abs=20))
