from dataclasses import replace

import av
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import corrkit
from corrkit_enhance.blocks import masked_blocks, transform
from corrkit_enhance.grouping import Grouping, draw_labels
from corrkit_enhance.methods import fisher_filter
from corrkit_enhance.pitch import two_pitches
from corrkit_enhance.voices import _trust

RATE = 16_000
AUDIO = corrkit.modality("audio")
LEFT, RIGHT = "0,0,0.55,1", "0.55,0,1,1"


def sound(values, rate=RATE, start=0):
    times = start + np.arange(len(values)) / rate
    return xr.DataArray(values.reshape(len(values), -1), {"time": times}, ("time", "channel"))


def written(line):
    return AUDIO.open(f"{line['output']}/enhanced.wav").read(-np.inf, np.inf).to_numpy()


def snr(clean, heard):
    shared = np.corrcoef(clean, heard)[0, 1] ** 2
    return 10 * np.log10(shared / (1 - shared))


@pytest.fixture(scope="module")
def voices(scene):
    """Those of the right face and of the left."""
    return [wave for _, wave in scene._voices]


@pytest.fixture
def enhance(cli, video, tmp_path):
    def call(values, *options, rate=RATE, reference=None):
        AUDIO.save(tmp_path / "in.wav", [sound(values, rate)])
        if reference is not None:
            AUDIO.save(tmp_path / "clean.wav", [sound(reference)])
            options += ("--reference", tmp_path / "clean.wav")
        given = "--audio", tmp_path / "in.wav", "--out", tmp_path / "out", "--json"
        return cli("enhance", video, *given, *options).lines[0]

    return call


@pytest.mark.parametrize(("region", "who"), [(RIGHT, 0), (LEFT, 1)])
def test_each_face_gets_its_own_voice(enhance, voices, region, who):
    clean, mixed = voices[who], sum(voices)
    line = enhance(mixed, "--region", region, reference=clean)
    gain = snr(clean, written(line)[:, 0]) - snr(clean, mixed)
    ours, theirs = (signal.welch(v, nperseg=1024)[1] for v in (clean, mixed - clean))
    spectra = signal.stft(mixed, nperseg=1024)[2] * (ours / (ours + theirs))[:, None]
    wiener = snr(clean, signal.istft(spectra)[1][: len(clean)]) - snr(clean, mixed)
    assert gain > wiener + 1
    assert line["gain_db"] == pytest.approx(gain, abs=0.1)
    assert line["wiener_gain_db"] == pytest.approx(wiener, abs=0.15)


def test_rate_and_channels_do_not_matter(enhance, voices):
    mixed = signal.resample_poly(sum(voices), 441, 320)
    stereo = np.column_stack([mixed, -mixed])
    line = enhance(stereo, "--region", RIGHT, rate=22_050)
    result, clean = written(line), signal.resample_poly(voices[0], 441, 320)
    assert result.shape == (len(mixed), 2)
    assert snr(clean, result[:, 1]) > snr(clean, mixed) + 2
    assert line["enhanced"] == [[0, 8]]


def test_each_block_is_judged_on_its_own(enhance, voices):
    half = len(voices[0]) // 2
    line = enhance(
        np.concatenate([sum(voices)[:half], voices[1][half:]]),
        *("--region", RIGHT, "--set", "head.block_seconds=4"),
    )
    assert line["enhanced"] == [[0, 4]]
    np.testing.assert_array_equal(written(line)[-3 * RATE :, 0], voices[1][-3 * RATE :])


def test_with_no_evidence_the_sound_is_left_alone(enhance, voices):
    line = enhance(sum(voices), "--region", "0.9,0.9,1,1")
    assert not line["found"]
    assert "unchanged" in line["answer"]
    np.testing.assert_array_equal(written(line)[:, 0], sum(voices))


def test_a_listed_source_that_speaks_alone_keeps_its_voice(enhance, voices):
    line = enhance(voices[0], "--source", "1", "--video")
    assert line["found"]
    assert line["region"][0] > 0.55
    assert (line["enhanced"], "too clear" in line["answer"]) == ([], True)
    np.testing.assert_array_equal(written(line)[:, 0], voices[0])
    assert AUDIO.open(f"{line['output']}/enhanced.mp4").stop == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize(("region", "who"), [(RIGHT, 0), (LEFT, 1)])
def test_a_voice_10_db_above_another_is_not_harmed(enhance, voices, region, who):
    voice, other = voices[who], voices[1 - who]
    mixed = voice + other * voice.std() / other.std() / 10**0.5
    line = enhance(mixed, "--region", region)
    assert line["found"]
    assert snr(voice, written(line)[:, 0]) > snr(voice, mixed) - 0.5


def test_a_face_that_barely_passes_changes_little():
    grouping = Grouping(np.zeros((1, 2)), 3.3, (0, 0), -1, 1)
    assert _trust(grouping, least_odds=3) == pytest.approx(1 - 3 / 3.3)
    assert _trust(replace(grouping, second=np.log(100)), 3) == pytest.approx(1 - 3 / 33)


def test_another_speakers_turn_is_turned_down(enhance, voices):
    first = np.arange(len(voices[0])) < len(voices[0]) // 2
    voice, mixed = voices[0] * first, np.where(first, *voices)
    assert snr(voice, written(enhance(mixed, "--region", RIGHT))[:, 0]) > snr(voice, mixed) + 6


def test_loud_steady_noise_is_reduced(enhance, voices, rng):
    mixed = voices[0] + rng.normal(0, voices[0].std(), len(voices[0]))
    heard = written(enhance(mixed, "--region", RIGHT))[:, 0]
    assert snr(voices[0], heard) > snr(voices[0], mixed) + 3


def test_the_video_keeps_its_picture_and_subtitles(cli, video, voices, tmp_path):
    with av.open(str(video)) as source, av.open(str(film := tmp_path / "film.mkv"), "w") as out:
        picture = out.add_stream_from_template(source.streams.video[0], True)
        speech, text = out.add_stream("flac", RATE, layout="mono"), out.add_mux_stream("subrip")
        frame = av.AudioFrame.from_ndarray(sum(voices)[None, RATE:] / 4, "flt", "mono")
        frame.rate, frame.pts = RATE, RATE  # the sound begins a second after the picture
        line, frames = av.Packet(b"Hello"), [p for p in source.demux(video=0) if p.size]
        line.stream, line.pts, line.duration = text, 500, 500
        for packet in frames:
            packet.stream = picture
        out.mux([line, *frames, *speech.encode(frame), *speech.encode(None)])
    (line,) = cli("enhance", film, "--region", RIGHT, "--video", "--out", tmp_path, "--json").lines
    assert (line["video"], line["enhanced"]) == ("enhanced.mkv", [[1, 8]])
    with av.open(str(film)) as before, av.open(copy := f"{line['output']}/enhanced.mkv") as after:
        kept = [[(bytes(p), p.pts) for p in file.demux(0, 2)] for file in (before, after)]
    assert kept[0] == kept[1]
    heard = AUDIO.open(copy).read(0, 9)
    assert float(heard["time"][0]) == 1
    np.testing.assert_allclose(heard, written(line), atol=1e-4)


def test_the_papers_filter_removes_noise_in_another_band(enhance, voices, rng):
    noise = signal.lfilter(*signal.butter(4, 0.25, "high"), rng.normal(size=len(voices[0])))
    mixed = voices[0] + noise * voices[0].std() / noise.std()
    line = enhance(mixed, "--region", RIGHT, "--recipe", "fisher2000", reference=voices[0])
    assert 6 < line["gain_db"] < line["wiener_gain_db"]


def test_eq_4():
    np.testing.assert_allclose(fisher_filter(np.array([1, -3, 2]), 0.9), [0.05, 0.95, 0.5])


@pytest.mark.parametrize("region", ["0,0,1", "100,20,300,200", "0.5,0,0.2,1", "left", "nan,0,1,1"])
def test_a_wrong_region_is_a_wrong_call(cli, video, tmp_path, region):
    outcome = cli("enhance", video, "--region", region, "--out", tmp_path)
    assert outcome.status == 2
    assert "region: give" in outcome.err


@settings(max_examples=8)
@given(st.integers(5000, 50_000), st.sampled_from([4000, 4410]), st.floats(0, 2))
def test_blocks_join_into_the_whole(count, rate, start):
    values = np.random.default_rng(count).normal(size=(count, 2)).astype(np.float32)
    source = corrkit.ArraySignal(sound(values, rate, start), rate)
    pieces = masked_blocks(source, 3, lambda block, span: np.full_like(block.power, 0.5))
    before, after = (np.concatenate(side) for side in zip(*pieces, strict=True))
    np.testing.assert_array_equal(before, values)
    np.testing.assert_allclose(after, values / 2, atol=1e-5)


@pytest.mark.parametrize("pitches", [(110, 175), (0, 240), (190, 300)])
def test_it_follows_two_pitches(pitches):
    phases = 2 * np.pi * np.outer(pitches, np.arange(RATE // 2) / RATE)
    wave = sum(np.sin(k * phases + k * k).sum(axis=0) / k for k in range(1, 15))
    fourier = transform(RATE)
    tracks = two_pitches(np.abs(fourier.stft(wave - wave.mean())).T, fourier.delta_f)
    np.testing.assert_allclose(np.median(np.sort(tracks), axis=0), pitches, rtol=0.015)


def test_labels_are_drawn_from_the_exact_posterior(rng):
    odds, keep, alike = rng.uniform(0.3, 3, (3, 2)), rng.random((3, 2)), rng.uniform(0.3, 2, 3)
    keep[0] = 0
    every = np.array(list(np.ndindex((2,) * 6))).reshape(-1, 3, 2)
    moves = keep * (every == np.roll(every, 1, axis=1)) + (1 - keep) * np.where(every, 0.3, 0.7)
    weights = (moves * odds**every).prod(axis=(1, 2))
    weights *= (alike ** (every[..., 0] == every[..., 1])).prod(axis=1)
    draws = 20_000
    labels = draw_labels(
        np.tile(odds, (draws, 1, 1)), keep, np.full(draws, 0.3), alike, rng.random((draws, 3))
    )
    np.testing.assert_allclose(labels.mean(axis=0), np.average(every, 0, weights), atol=0.015)
