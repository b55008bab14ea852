"""A copy differs from its original only in the timing of the sound that was to be moved."""

import http.server
import io
import resource
import struct
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import signal

import corrkit
from corrkit import SoundEdit, Stretch
from corrkit.testing import check_modality
from tests.media_forms import RATE, write

VIDEO = corrkit.modality("video", size=32)
NOISE = signal.lfilter(*signal.butter(4, 0.3), np.random.default_rng(0).normal(0, 0.2, 6 * RATE))


def noisy(path, **form):
    return write(path, edit=lambda _: NOISE, **form)


def packet_of(stream, data, start, length):
    packet = av.Packet(data)
    packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 1000), True
    packet.pts, packet.dts, packet.duration = start, start, length
    return packet


def furnished(path):
    """HDR in HEVC with wide pixels, two sounds, subtitles, chapters, tags and what else fits."""

    def hdr(stream):
        stream.codec_context.options = {"preset": "ultrafast", "x265-params": "log-level=0:pools=1"}
        stream.codec_context.color_trc, stream.codec_context.color_primaries = 16, 9

    form = {"codec": "libx265", "pixels": "yuv420p10le", "prepare": hdr}
    plain = noisy(path.with_name("plain.mp4"), **form)
    matroska = path.suffix == ".mkv"
    options = {} if matroska else {"movflags": "use_metadata_tags"}
    with av.open(str(plain)) as source, av.open(str(path), "w", container_options=options) as out:
        video, *sounds = (out.add_stream_from_template(source.streams[i], True) for i in (0, 1, 1))
        if not matroska:
            video.codec_context.codec_tag = "hvc1"
            video.codec_context.sample_aspect_ratio = Fraction(4, 3)
            video.metadata["timecode"], video.codec_context.framerate = "01:00:00:00", 25
        sounds[1].metadata.update(language="deu", title="Zweite")
        out.metadata.update({"title": "Übung", "ARCHIVE_ID": "A-17"})
        chapter = {"id": 1, "start": 0, "end": 6000, "time_base": Fraction(1, 1000)}
        out.set_chapters([chapter | {"metadata": {"title": "One"}}])
        text = out.add_mux_stream("subrip" if matroska else "mov_text")
        if matroska:
            Image.new("RGB", (16, 16), "red").save(cover := io.BytesIO(), "jpeg")
            out.add_attachment("font.ttf", "font/ttf", b"glyphs")
            out.add_attachment("cover.jpg", "image/jpeg", cover.getvalue())
        out.mux(packet_of(text, b"Hi" if matroska else b"\0\2Hi", 1000, 500))
        for packet in (packet for packet in source.demux() if packet.size):
            for stream in [video] if packet.stream.type == "video" else sounds:
                packet.stream = stream
                out.mux(packet)
    return path


def described(path):
    """All but the first sound's times, which count from the picture's."""
    with av.open(str(path)) as file:
        zero = file.streams[0].start_time * file.streams[0].time_base
        streams = []
        for stream in file.streams:
            made = "handler_name" if stream.type == "data" else "DURATION"  # by the muxer
            tags = {k: v for k, v in stream.metadata.items() if k != made}
            codec = [
                getattr(stream.codec_context, k, 0) for k in ("codec_tag", "color_trc", "pix_fmt")
            ]
            more = [getattr(stream, key, 0) for key in ("data", "sample_aspect_ratio")]
            streams.append([stream.type, stream.disposition, tags, codec, more, []])
        for packet in (p for p in file.demux() if p.size > 2 and p.stream.type != "data"):
            timed = packet.stream_index != 1 and packet.pts is not None
            time = round(float(packet.pts * packet.time_base - zero), 3) if timed else None
            streams[packet.stream_index][-1].append((bytes(packet), time))
        chapters = [(c["metadata"], c["start"] * c["time_base"] - zero) for c in file.chapters()]
        tags = {k: v for k, v in file.metadata.items() if "brand" not in k and "version" not in k}
        return streams, chapters, tags


def lateness(path, time, track=0, channel=0):
    """How late the sound is at a time of the picture, by its likeness to `NOISE`."""
    start = VIDEO.open(str(path)).start + time
    heard = corrkit.modality("audio", track=track).open(str(path)).read(start - 0.01, start + 0.3)
    part = np.interp(start + np.arange(RATE // 4) / RATE, heard["time"], heard[:, channel])
    return time - signal.correlate(NOISE, part, "valid").argmax() / RATE


def copied(path, *edits, **edit):
    return VIDEO.write_copy(str(path), path.with_name("copy"), edits or [SoundEdit(**edit)])


@pytest.fixture(scope="module", params=["mp4", "mkv"])
def rich(request, tmp_path_factory):
    return furnished(tmp_path_factory.mktemp("rich") / f"rich.{request.param}")


@pytest.mark.parametrize("offset", [0.4, -0.3])
def test_only_the_timestamps_of_one_sound_change(rich, offset, tmp_path):
    copy = VIDEO.write_copy(str(rich), tmp_path / "copy", [SoundEdit([Stretch(offset=offset)], 0)])
    assert (copy.path.suffix, copy.encoded, copy.left_out) == (rich.suffix, (), ())
    assert described(copy.path) == described(rich)
    assert lateness(copy.path, 2) - lateness(rich, 2) == pytest.approx(-offset, abs=0.001)
    delay = VIDEO.open(str(copy.path)).start - VIDEO.open(str(rich)).start
    assert copy.delay == pytest.approx(delay, abs=0.001)
    assert list(tmp_path.iterdir()) == [copy.path]


def test_each_track_is_mended_stretch_by_stretch(rich, tmp_path):
    edits = [
        SoundEdit([Stretch(2, 4, 0.25), Stretch(4, offset=-0.1)], track=0),
        SoundEdit([Stretch(offset=0.1, drift=0.001)], track=1),
    ]
    copy = VIDEO.write_copy(str(rich), tmp_path / "copy", edits)
    moved = [[lateness(copy.path, t, n) - lateness(rich, t, n) for t in (1, 3, 5)] for n in (0, 1)]
    np.testing.assert_allclose(moved, [[0, -0.25, 0.1], [-0.101, -0.103, -0.105]], atol=0.001)
    assert (copy.encoded, copy.left_out) == (("aac", "aac"), ())
    (after, *rest), (before, *others) = described(copy.path), described(rich)
    assert ([after[0], *after[3:]], rest) == ([before[0], *before[3:]], others)


def test_what_passes_keeps_its_samples_in_a_lossless_codec(tmp_path):
    path = noisy(tmp_path / "a.mov", sound_codec="pcm_s24le", layout="stereo", gains=(1, 1))
    assert VIDEO.write_copy(str(path), tmp_path / "b.mp4", []).path.suffix == ".mov"
    copy = copied(path, stretches=[Stretch(3, offset=0.5, channel=1)])
    before, after = (corrkit.modality("audio").open(str(p)).read(0, 9) for p in (path, copy.path))
    np.testing.assert_array_equal(after[:, 0], before[:, 0])
    np.testing.assert_array_equal(after[: 3 * RATE], before[: 3 * RATE])
    np.testing.assert_array_equal(after[4 * RATE : 5 * RATE, 1], before[72_000:88_000, 1])


@pytest.mark.parametrize(
    ("name", "suffix", "form"),
    [
        ("a.wmv", ".wmv", {"codec": "wmv2", "sound_codec": "wmav2", "rate": 44_100}),
        ("a.avi", ".mkv", {"codec": "mpeg4", "sound_codec": "pcm_s16le"}),
        ("a.ts", ".ts", {"zero": 5000.0, "sound_codec": "ac3", "rate": 48_000}),
    ],
)
def test_other_containers(name, suffix, form, tmp_path):
    def ticks(stream):
        stream.codec_context.time_base = Fraction(1, 25)

    path = noisy(tmp_path / name, prepare=ticks, **form)
    copy = copied(path, stretches=[Stretch(offset=0.2)])
    assert copy.path.suffix == suffix
    assert lateness(copy.path, 2) - lateness(path, 2) == pytest.approx(-0.2, abs=0.002)
    np.testing.assert_array_equal(*(VIDEO.open(str(p)).read(0, 9) for p in (path, copy.path)))


def test_a_data_track_is_kept(tmp_path):
    plain = noisy(tmp_path / "plain.ts", zero=1.0)
    with av.open(str(plain)) as source, av.open(str(path := tmp_path / "drone.ts"), "w") as out:
        copies = [out.add_stream_from_template(stream, True) for stream in source.streams]
        out.mux(packet_of(out.add_data_stream("klv"), b"height 120 m", 2000, 0))
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = copies[packet.stream_index]
            out.mux(packet)
    with av.open(str(copied(path, stretches=[Stretch(offset=0.2)]).path)) as copy:
        (packet,) = (packet for packet in copy.demux(data=0) if packet.size)
        assert (bytes(packet), packet.pts - copy.streams[0].start_time) == (b"height 120 m", 90_000)


@pytest.mark.parametrize("stretch", [Stretch(offset=-0.4), Stretch(offset=0.4, drift=0.01)])
def test_frames_that_an_edit_list_hides_stay_hidden(stretch, tmp_path):
    data = bytearray(noisy(path := tmp_path / "trimmed.mp4", zero=-0.72).read_bytes())
    struct.pack_into(">I", data, data.index(b"elst") + 12, 3130)  # milliseconds that are shown
    path.write_bytes(data)
    before, after = (
        VIDEO.open(str(p)).read(-9, 9) for p in (path, copied(path, stretches=[stretch]).path)
    )
    assert len(before) < 80
    np.testing.assert_array_equal(after, before)


def test_matroska_keeps_a_pixel_aspect_that_only_its_header_gives(tmp_path):
    path = noisy(tmp_path / "wide.mp4")
    with av.open(str(path)) as source, av.open(str(wide := tmp_path / "wide.mov"), "w") as out:
        copies = [out.add_stream_from_template(stream, True) for stream in source.streams]
        copies[0].codec_context.sample_aspect_ratio = Fraction(3, 2)
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = copies[packet.stream_index]
            out.mux(packet)
    first = VIDEO.write_copy(str(wide), tmp_path / "wide.mkv", []).path
    second = copied(first, stretches=[Stretch(offset=0.2)]).path
    assert (second.suffix, VIDEO.open(str(second)).full_size) == (".mkv", (384, 144))
    assert "title" not in described(second)[0][0][2]


def test_a_recorders_sound_is_laid_under_a_mute_picture(tmp_path):
    recorder = write(
        tmp_path / "r.wav", codec=None, sound_codec="pcm_s16le", edit=lambda _: np.tile(NOISE, 2)
    )
    mute = write(tmp_path / "mute.mkv", sound_codec=None)
    copy = copied(mute, stretches=[Stretch(offset=6)], source=str(recorder))
    assert (copy.delay, lateness(copy.path, 2)) == pytest.approx((0, 0), abs=0.001)


def test_a_full_disk_is_named_and_leaves_nothing_behind(tmp_path):
    path, limits = noisy(tmp_path / "a.mp4"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size - 5000, limits[1]))
    try:
        with pytest.raises(corrkit.InputError, match="cannot be written: file too large"):
            copied(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]


def test_a_playlist_fetches_nothing(video, tmp_path):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/a.ts"
        lines = "#EXTM3U", "#EXT-X-TARGETDURATION:6", "#EXTINF:6,", address, "#EXT-X-ENDLIST"
        (playlist := tmp_path / "list.m3u8").write_text("\n".join(lines))
        for source, edit in (playlist, SoundEdit()), (video, SoundEdit(source=str(playlist))):
            with pytest.raises(corrkit.InputError):
                VIDEO.write_copy(str(source), tmp_path / "copy", [edit])
        server.shutdown()
    assert not asked


@pytest.fixture(scope="module")
def tone(tmp_path_factory):
    times = np.arange(6 * 4000) / 4000
    samples = xr.DataArray(np.sin(700 * times)[:, None], {"time": times}, ("time", "channel"))
    corrkit.modality("audio").save(path := tmp_path_factory.mktemp("tone") / "a.wav", [samples])
    return str(path)


@given(st.floats(1, 2), st.integers(-1000, 1000), st.floats(-0.04, 0.04), st.floats(0, 5))
def test_a_retimed_sound_follows_its_formula(tone, start, samples, drift, cut):
    stretch = Stretch(start, 4, samples / 4000, drift)
    opened = corrkit.modality("retimed", modality="audio", stretches=[stretch]).open(tone)
    heard = xr.concat([opened.read(-1, cut), opened.read(cut, 9)], "time")[:, 0]
    times = heard["time"].to_numpy()
    inside = (times >= start - 1e-9) & (times < 4)
    meant = np.sin(700 * (times + inside * stretch.offset_at(times)))
    sure = ~inside | ((times > start + 0.3) & (times < 3.55))
    np.testing.assert_array_equal(times, np.arange(24_000) / 4000)
    np.testing.assert_allclose(heard[sure], meant[sure], atol=1e-4)


def test_no_sound_is_played_twice(tone):
    early = corrkit.modality("retimed", modality="audio", stretches=[{"start": 3, "offset": -0.5}])
    assert not early.open(tone).read(3, 3.5).any()
    check_modality(early, tone)
    with pytest.raises(corrkit.UsageError, match="overlap"):
        corrkit.modality("retimed", modality="audio", stretches=[Stretch(1, 3), Stretch(2)])
