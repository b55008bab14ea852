"""Damaged and joined files read as a player plays them, and frames as a viewer shows them."""

import ntpath
import struct

import av
import numpy as np
import pytest
import xarray as xr
from PIL import Image

import corrkit
from corrkit_media import frames
from tests.media_forms import RATE, SCENE, write

VIDEO, AUDIO = corrkit.modality("video", size=64), corrkit.modality("audio")


def whole(modality, path):
    return modality.open(str(path)).read(-np.inf, np.inf)


def live(modality, path):
    return xr.concat(list(modality.stream(corrkit.LiveSource(str(path), wait=0))), "time")


def likeness(sound, start, original, original_start=0.0, seconds=2):
    times = np.arange(0.5, seconds, 1 / RATE)
    pair = (
        np.interp(times + t, s["time"], s[:, 0])
        for s, t in ((sound, start), (original, original_start))
    )
    return np.corrcoef(*pair)[0, 1]


@pytest.mark.parametrize("codec", ["ac3", "eac3", "aac", "mp2", "libopus"])
def test_damaged_packets_spoil_only_their_own_moment(codec, tmp_path, rng):
    good = write(tmp_path / "good.mka", codec=None, sound_codec=codec, rate=48_000)
    with av.open(str(good)) as source, av.open(str(tmp_path / "bad.mka"), "w") as out:
        stream = out.add_stream_from_template(source.streams[0])
        for number, packet in enumerate(p for p in source.demux() if p.size):
            if 1 < packet.pts * packet.time_base < 2 and number % 2:
                kept = number % 8
                packet.update(bytes(packet)[:kept] + rng.bytes(packet.size - kept))
            packet.stream = stream
            out.mux(packet)
    for read in (whole, live):
        assert likeness(read(AUDIO, tmp_path / "bad.mka"), 3, read(AUDIO, good), 3) > 0.99


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wav", "adpcm_ima_wav"), ("b.wav", "adpcm_ms"), ("c.wav", "pcm_s16le"), ("d.ac3", "ac3")],
)
def test_a_late_part_is_in_its_place_whatever_the_byte_rate(name, codec, tmp_path):
    form = {"sound_codec": codec, "rate": 44_100, "edit": lambda wave: np.tile(wave, 8)}
    path = write(tmp_path / name, codec=None, **form)
    if path.suffix == ".wav":
        data = bytearray(path.read_bytes())
        struct.pack_into("<I", data, 28, 16_000)
        path.write_bytes(data)
    sound = whole(AUDIO, path)
    assert len(sound) / 44_100 == pytest.approx(48, abs=0.1)
    assert likeness(sound, 42, sound, 6) > 0.95


@pytest.mark.parametrize(
    ("suffix", "zeros"),
    [("ts", (10, 10, 10, 10)), ("ts", (50_000, 2, 9000, 8990)), ("mkv", (0, 0))],
)
def test_parts_whose_timestamps_restart_play_one_after_another(suffix, zeros, tmp_path):
    parts = {zero: write(tmp_path / f"{zero}.{suffix}", zero=zero) for zero in set(zeros)}
    (path := tmp_path / f"joined.{suffix}").write_bytes(
        b"".join(parts[z].read_bytes() for z in zeros)
    )
    one_picture, one_sound = (whole(kind, parts[zeros[0]]) for kind in (VIDEO, AUDIO))
    for read in (whole, live):
        picture, sound = read(VIDEO, path), read(AUDIO, path)
        np.testing.assert_array_equal(picture, np.tile(one_picture, (len(zeros), 1, 1)))
        assert float(picture["time"][-1]) == pytest.approx(6 * len(zeros), abs=0.3)
        for start in picture["time"][::150].to_numpy() - float(one_picture["time"][0]):
            moves = np.arange(-24, 25) / RATE  # Matroska rounds to milliseconds
            assert max(likeness(sound, start + move, one_sound, seconds=1) for move in moves) > 0.95
    opened = VIDEO.open(str(path))
    assert opened.rate == 25
    xr.testing.assert_equal(
        opened.read(8.01, 19.01), whole(VIDEO, path).sel(time=slice(8.01, 19.01))
    )


@pytest.mark.parametrize("bit", [0x01, 0x40])
def test_one_damaged_timestamp_moves_nothing(bit, tmp_path):
    good = write(tmp_path / "good.ts", zero=10.0)
    data = bytearray(good.read_bytes())
    heads = [at for at in range(len(data) - 4) if data[at : at + 4] == b"\0\0\1\xc0"]
    data[heads[len(heads) // 3] + 10] ^= bit  # by 47 s, or by 50 minutes
    (bad := tmp_path / "bad.ts").write_bytes(data)
    for read in (whole, live):
        xr.testing.assert_allclose(read(AUDIO, bad), read(AUDIO, good))


def folder_of(path, suffix, stored, **options):
    for number in range(3):
        Image.fromarray(stored).save(path / f"{number}.{suffix}", **options)
    return corrkit.modality("video", rate=25).open(str(path))


@pytest.mark.parametrize(
    ("suffix", "kind", "white"),
    [
        ("png", np.uint16, 65_535),
        ("tif", ">u2", 65_535),
        ("tif", np.uint16, 4095),
        ("tif", np.float32, 1),
    ],
)
def test_deep_frames_keep_their_grey_levels(suffix, kind, white, tmp_path):
    shown = SCENE.picture(0)[..., 1]
    opened = folder_of(tmp_path, suffix, (shown / 255 * white).astype(kind))
    np.testing.assert_array_equal(opened.read(0, 1)[1], shown)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_frames_are_turned_as_their_exif_tag_says(suffix, tmp_path):
    shown, exif = SCENE.picture(0)[..., 1], Image.Exif()
    exif[0x0112] = 6
    opened = folder_of(tmp_path, suffix, np.rot90(shown), exif=exif)
    assert opened.full_size == (256, 144)
    assert np.abs(opened.read(0, 1)[1].astype(int) - shown).mean() < 4


def test_a_windows_path_is_split_into_its_data_set(monkeypatch):
    monkeypatch.setattr(frames, "os", ntpath)
    assert frames._data_set(r"C:\data\video_frames\SET\clip") == ("C:/data", "SET", "clip")
