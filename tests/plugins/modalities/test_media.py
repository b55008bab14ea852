import librosa
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

import corrkit
from corrkit import Clock, extractor
from corrkit_demo.scene import Scene
from tests.media_forms import RATE, SCENE, write


@pytest.fixture(scope="module", params=["mp4", "mkv", "ts"])
def clip(request, tmp_path_factory):
    return str(write(tmp_path_factory.mktemp("clip") / f"clip.{request.param}", fps=30000 / 1001))


@pytest.fixture(scope="module")
def whole(clip):
    signals = [corrkit.modality(name).open(clip) for name in ("video", "audio")]
    return [(opened, opened.read(-np.inf, np.inf)) for opened in signals]


@given(st.floats(-1, 7), st.floats(0, 1))
def test_any_range_reads_as_that_part_of_the_whole(whole, start, length):
    for opened, samples in whole:
        inside = (samples["time"] >= start - 1e-10) & (samples["time"] < start + length - 1e-10)
        xr.testing.assert_equal(opened.read(start - 1e-10, start + length - 1e-10), samples[inside])


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_long_sound_keeps_its_place_across_the_segments_it_is_decoded_in(suffix, tmp_path):
    wave = Scene(seconds=25).sound().to_numpy()[:, 0]
    path = write(tmp_path / f"long.{suffix}", codec=None, edit=lambda _: wave, rate=44_100)
    heard = corrkit.modality("audio").open(str(path)).read(-np.inf, np.inf)[:, 0]
    lags = []
    for start in (1, 11, 21):
        part = np.interp(start + np.arange(RATE) / RATE, heard["time"], heard)
        match = signal.correlate(wave[(start - 1) * RATE : (start + 2) * RATE], part, "valid")
        lags.append(match.argmax())
    assert len(set(lags)) == 1


def test_mfccs_are_librosas():
    sound = SCENE.sound()
    clock = Clock(512 / RATE, 640 / RATE, 100)
    ours = corrkit.extract(sound, "mfcc", clock=clock)
    power = librosa.feature.melspectrogram(
        y=sound.data[:, 0], sr=RATE, n_fft=1024, hop_length=640, n_mels=40, center=False
    )
    theirs = librosa.feature.mfcc(S=librosa.power_to_db(power, top_db=None), n_mfcc=13)
    np.testing.assert_allclose(ours, theirs.T[:100], atol=2e-3)


def test_periodograms_are_scipys():
    sound = SCENE.sound()
    ours = corrkit.extract(sound, extractor("periodogram", window_ms=8), clock=Clock(0.1, 0.1, 3))
    for row, centre in enumerate((1600, 3200, 4800)):
        part = sound.data[centre - 64 : centre + 64, 0]
        _, theirs = signal.periodogram(part, 1, np.hamming(128), 1024, False, return_onesided=False)
        np.testing.assert_allclose(ours[row], theirs[:513], rtol=1e-3, atol=1e-8)


def gliding(times, shown_at=None):
    """A texture that moves 12.5 pixels a second to the right, and 7.5 up."""
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(80, 120)), 2.5)
    texture = 128 + 45 * texture / texture.std()
    places = times if shown_at is None else shown_at
    frames = [ndimage.shift(texture, (-7.5 * t, 12.5 * t), mode="grid-wrap") for t in places]
    pictures = np.clip(frames, 0, 255).round().astype(np.uint8)
    return xr.DataArray(pictures, {"time": times}, ("time", "row", "column"))


@pytest.mark.parametrize("method", ["lucas-kanade", "dis", "farneback"])
def test_motion_is_in_pixels_a_tick_even_where_frames_are_dropped(method):
    frames = gliding(np.delete(np.arange(12) / 25, 5))
    motion = corrkit.extract(frames, extractor("motion", method=method, damping=0.1)).compute()
    assert motion.dims == ("time", "y", "x", "feature")
    np.testing.assert_allclose(motion["time"], (np.arange(11) + 0.5) / 25)
    np.testing.assert_allclose(motion.median(["y", "x"]), [[0.5, -0.3]] * 11, atol=0.08)


def test_motion_is_spread_over_repeated_frames_and_absent_across_a_cut():
    times = np.arange(16) / 25
    frames = gliding(times, np.delete(times, [3, 7]).repeat([1, 1, 2, 1, 1, 2] + [1] * 8))
    frames[12:] = 255 - frames[12:]
    rightward = corrkit.extract(frames, extractor("motion", damping=0.1))[..., 0].median(["y", "x"])
    np.testing.assert_allclose(rightward, [0.5] * 11 + [0] + [0.5] * 3, atol=0.08)


def test_pixels_are_block_means_of_the_nearest_frame():
    frames = gliding(np.arange(5) / 25)
    pixels = corrkit.extract(frames, extractor("pixels", block=20), clock=Clock(0.05, 0.05, 2))
    np.testing.assert_allclose(
        pixels[..., 0], frames[[1, 2]].coarsen(row=20, column=20).mean(), rtol=1e-5
    )


def test_one_channel_of_one_track_is_read_from_a_file_and_live(tmp_path):
    path = str(write(tmp_path / "two.mkv", sound_codec="flac", layout="stereo", gains=(1, 0.25)))
    both, right = (corrkit.modality("audio", channel=channel) for channel in (None, 1))
    opened = right.open(path)
    assert (opened.track, opened.tracks, opened.channels) == (0, 1, 2)
    np.testing.assert_array_equal(opened.read(0, 2), both.open(path).read(0, 2)[:, 1:])
    piece = next(right.stream(corrkit.LiveSource(path)))
    np.testing.assert_array_equal(piece, opened.read(0, 2)[: len(piece)])
    assert piece.attrs == {"rate": RATE, "track": 0, "tracks": 1, "channels": 2}
    with pytest.raises(corrkit.InputError, match="no audio channel 2: it has 2"):
        corrkit.modality("audio", channel=2).open(path)


def test_a_shrunk_video_tells_its_full_size(clip):
    small = corrkit.modality("video", size=64)
    assert small.open(clip).full_size == (256, 144)
    assert next(small.stream(corrkit.LiveSource(clip))).attrs["full_size"] == (256, 144)


def test_a_clip_begins_at_0_with_the_sound_that_its_frames_span(tmp_path):
    frames = xr.concat(list(SCENE.pictures()), "time").sel(time=slice(1.99, 3.49))
    path, wave = tmp_path / "clip.mp4", SCENE.sound()
    corrkit.modality("video").save(path, [frames], corrkit.ArraySignal(wave), clip=True)
    picture, sound = (corrkit.modality(name).open(str(path)) for name in ("video", "audio"))
    assert (picture.start, picture.stop, sound.stop) == pytest.approx((0, 1.48, 1.52), abs=0.025)
    heard = sound.read(0, 1.5)[:, 0]
    meant = np.interp(heard["time"] + 2, wave["time"], wave[:, 0])
    assert np.corrcoef(heard, meant)[0, 1] > 0.95
