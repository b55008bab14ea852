"""One scene in many ordinary forms: each gives the same place and the same offset."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import corrkit
from tests.media_forms import RATE, SCENE, delayed, resized, write


def turned(quarters, mirrored=False):
    def change(image, _):
        return np.rot90(image[:, ::-1] if mirrored else image, -quarters)

    def prepare(stream):
        stream.set_display_rotation(90 * quarters, hflip=mirrored)

    return {"change": change, "prepare": prepare}


def anamorphic(stream):
    stream.codec_context.sample_aspect_ratio = Fraction(4, 3)


def interlaced(stream):
    stream.codec_context.options |= {"flags": "+ildct+ilme"}


def muted(wave):
    wave[2 * RATE : 4 * RATE] = 0
    return wave


def with_cuts(image, time):
    return image[::-1, ::-1] if 2 < time < 2.6 else image


def panning(image, time):
    return np.roll(image, round(4 * np.sin(2 * time)), axis=1)


FORMS = {
    "dropped_frames.mp4": {
        "shown": lambda t: t[(np.arange(len(t)) % 5 != 2) & (abs(t - 4) > 0.15)]
    },
    "ntsc.mp4": {"fps": 30000 / 1001},
    "doubled_frames.mp4": {"fps": 50, "drawn_at": lambda time: int(time * 25 + 1e-6) / 25},
    "sound_starts_late.mp4": {"heard": lambda time: time > 0.6},
    "picture_starts_late.mp4": {"shown": lambda times: times[20:]},
    "lost_packets.mkv": {"heard": lambda time: not 3 < time < 3.5},
    "edit_list.mp4": {"zero": -0.7},
    "large_start_time.ts": {"zero": 50_000.0},
    "no_duration.webm": {"codec": "libvpx", "sound_codec": "libopus", "options": {"live": "1"}},
    "old.avi": {"codec": "mpeg4", "sound_codec": "pcm_s16le"},
    "old.wmv": {"codec": "mpeg4", "sound_codec": "wmav2", "rate": 44_100},
    "rotated_90.mp4": turned(1),
    "rotated_180.mp4": turned(2),
    "rotated_270.mp4": turned(3),
    "mirrored.mp4": turned(0, mirrored=True),
    "ten_bit.mp4": {"pixels": "yuv420p10le"},
    "anamorphic.mp4": {"change": resized(192, 144), "prepare": anamorphic},
    "odd_size.webm": {"change": resized(257, 145), "codec": "libvpx", "sound_codec": "libopus"},
    "letterbox.mp4": {"change": lambda image, _: np.pad(image, ((8, 8), (0, 0), (0, 0)))},
    "interlaced.ts": {"prepare": interlaced, "sound_codec": "ac3", "rate": 48_000},
    "cuts.mp4": {"change": with_cuts},
    "moving_camera.mp4": {"change": panning},
    "centre_only.mp4": {"layout": "5.1", "gains": (0, 0, 1, 0, 0, 0)},
    "antiphase.mp4": {"layout": "stereo", "gains": (1, -1)},
    "pcm_stereo.mov": {"layout": "stereo", "gains": (1, 1), "sound_codec": "pcm_s16le"},
    "8khz.mp4": {"rate": 8000},
    "96khz.mov": {"rate": 96_000, "sound_codec": "pcm_s24le"},
    "digital_silence.mp4": {"edit": muted},
    "cover_art.mp4": {"cover": True},
    "Übung 動画 [take 2]: 100%.MP4": {},
}


def assert_right(path, tmp_path, offset=0.0):
    job = corrkit.Job(
        corrkit.load_recipe("localize", {"search.surrogates": 199}), str(path), tmp_path
    )
    evidence = job.evidence()
    best = evidence.z.sel(lag=evidence.lag, method="nearest")
    peak = best[best.argmax(...)]
    x0, y0, x1, y1 = SCENE.source_box
    assert evidence.found
    assert x0 - 0.03 < peak["x"] < x1 + 0.03
    assert y0 - 0.05 < peak["y"] < y1 + 0.05
    assert evidence.lag == pytest.approx(offset, abs=0.035)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_answer(name, tmp_path):
    assert_right(write(tmp_path / name, **FORMS[name]), tmp_path)


@pytest.mark.parametrize("offset", [0.2, -0.13])
def test_a_true_offset_is_told_from_an_apparent_one(offset, tmp_path):
    assert_right(write(tmp_path / "late.mp4", edit=delayed(offset)), tmp_path, offset)


def test_tags_in_latin_1(tmp_path):
    path = write(tmp_path / "tagged.mp4", tags={"title": "cafe"})
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert_right(path, tmp_path)


def test_a_change_of_resolution(tmp_path):
    halves = [
        write(tmp_path / "a.ts", shown=lambda t: t[t < 3], heard=lambda t: t < 3, zero=10.0),
        write(
            tmp_path / "b.ts",
            shown=lambda t: t[t >= 3],
            heard=lambda t: t >= 3,
            zero=10.0,
            change=resized(384, 216),
        ),
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(half.read_bytes() for half in halves))
    assert_right(tmp_path / "joined.ts", tmp_path)


def test_timestamps_out_of_order(tmp_path):
    with (
        av.open(str(write(tmp_path / "good.mp4"))) as good,
        av.open(str(tmp_path / "bad.mp4"), "w") as bad,
    ):
        copies = [bad.add_stream_from_template(stream) for stream in good.streams]
        packets = [packet for packet in good.demux() if packet.size]
        pictures = [packet for packet in packets if packet.stream.type == "video"]
        for packet, stamp in zip(pictures, sorted(p.pts for p in pictures), strict=True):
            packet.pts = packet.dts = stamp
        for packet in packets:
            packet.stream = copies[packet.stream.index]
            bad.mux(packet)
    assert_right(tmp_path / "bad.mp4", tmp_path)


def test_a_folder_of_frames_in_the_stavis_layout(tmp_path):
    frames, sound = tmp_path / "video_frames/SET/clip", tmp_path / "video_audio/SET/clip"
    for folder in (frames, sound, tmp_path / "fold_lists"):
        folder.mkdir(parents=True)
    for number in range(120):
        Image.fromarray(SCENE.picture(number / 20)).save(frames / f"img_{number + 1:05}.jpg")
    corrkit.modality("audio").save(sound / "clip.wav", [SCENE.sound()])
    with pytest.raises(corrkit.InputError, match="no frame rate"):
        corrkit.modality("video").open(str(frames))
    (tmp_path / "fold_lists/SET_list_test_1_fps.txt").write_text("other 9 25\nclip 120 20\n")
    assert_right(frames, tmp_path)


def cut_short(path, **form):
    path.write_bytes(write(path, **form).read_bytes()[: path.stat().st_size // 2])


BROKEN = {
    "missing.mp4": (lambda path: None, "no such file"),
    "empty.mp4": (lambda path: path.write_bytes(b""), "the file is empty"),
    "text.mp4": (lambda path: path.write_text("notes\n" * 99), "not a media file"),
    "folder": (lambda path: path.mkdir(), "holds no recordings"),
    "no_index.mp4": (cut_short, "truncated"),
    "half.mp4": (lambda path: cut_short(path, options={"movflags": "faststart"}), "truncated"),
    "mute.mp4": (lambda path: write(path, sound_codec=None), "no audio stream"),
    "sound.m4a": (lambda path: write(path, codec=None), "no video stream"),
    "song.mp3": (
        lambda path: write(path, codec=None, sound_codec="libmp3lame", cover=True),
        "no video stream",
    ),
    "silent.mp4": (lambda path: write(path, gains=(0,)), "the audio is silent"),
    "brief.mp4": (lambda path: write(path, shown=lambda times: times[:15]), "too short"),
    "still.mp4": (lambda path: write(path, shown=lambda times: times[:1]), "too short"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_file_that_cannot_be_analysed_gets_one_line_with_the_cause(name, tmp_path, cli):
    make, cause = BROKEN[name]
    make(tmp_path / name)
    for command in ("localize", "sync"):
        outcome = cli(command, tmp_path / name, "--out", tmp_path / "out")
        assert outcome.status == 1
        (line,) = outcome.err.splitlines()
        assert name in line
        assert cause in line
