"""`corrkit align` and `place`, on recordings whose true clocks are known."""

import json
from pathlib import Path

import numpy as np
import opentimelineio as otio
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.io import wavfile

import corrkit
from corrkit_align import place
from corrkit_align.clocks import Segment, TimeMap
from corrkit_demo.scene import Scene

RATE = 8000


def babble(seed, seconds):
    """Noise whose bands swell and fade as syllables do."""
    rng, count = np.random.default_rng(seed), round(seconds * RATE)
    spectrum, sound = np.fft.rfft(rng.normal(size=count)), np.zeros(count)
    for band in np.array_split(np.arange(len(spectrum)), 6):
        own = np.zeros_like(spectrum)
        own[band] = spectrum[band]
        swell = np.exp(rng.normal(size=round(seconds * 10) + 2))
        sound += np.fft.irfft(own, count) * np.interp(
            np.arange(count) * 10 / RATE, range(len(swell)), swell
        )
    return sound / 30


@pytest.fixture(scope="module")
def event():
    return babble(0, 100)


def cut(sound, start, stop):
    return sound[round(start * RATE) : round(stop * RATE)]


def heard(sound, seed=1):
    noise = np.random.default_rng([seed, 1]).normal(scale=sound.std() / 2, size=len(sound))
    return xr.DataArray(sound + noise, {"time": np.arange(len(sound)) / RATE})


def wav(path, sound):
    wavfile.write(path, RATE, np.asarray(sound, np.float32))
    return path


def wiggle(seed, rows, columns=3):
    return ndimage.gaussian_filter1d(np.random.default_rng(seed).normal(size=(rows, columns)), 2, 0)


def table(values, rate=50, start=0.0):
    times = pd.Index(start + np.arange(len(values)) / rate, name="time")
    return pd.DataFrame(values, times, list("abc")[: values.shape[1]])


@pytest.mark.parametrize(
    ("reference", "other"),
    [((0, 60), (41.123, 47.123)), ((41.123, 47.123), (0, 60)), ((20, 60), (0.511, 26))],
    ids=["an excerpt", "the whole around an excerpt", "a short overlap"],
)
def test_sound_is_placed_to_the_sample(event, reference, other):
    (found,) = place(heard(cut(event, *reference)), heard(-cut(event, *other), 2))
    assert found.reliable
    assert found.start_s == pytest.approx(other[0] - reference[0], abs=0.5 / RATE)
    assert (found.drift_ppm, len(found.segments)) == (0, 1)


@pytest.mark.parametrize("ppm", [50, -900])
def test_drift_is_measured(event, ppm):
    places = 3 * RATE + np.arange(90 * RATE) / (1 + ppm * 1e-6)
    (found,) = place(heard(event), heard(ndimage.map_coordinates(event, [places]), 2))
    assert found.drift_ppm == pytest.approx(ppm, abs=2)
    assert found.to_reference([0, 80]) == pytest.approx([3, 3 + 80 / (1 + ppm * 1e-6)], abs=2e-4)


@pytest.mark.parametrize("pause", [11.3, 0.06])
@pytest.mark.parametrize("paused", ["other", "reference"])
def test_a_pause_begins_a_segment(event, pause, paused):
    broken = heard(np.r_[cut(event, 5, 40), cut(event, 40 + pause, 95)], 2)
    (found,) = place(*(heard(event), broken)[:: 1 if paused == "other" else -1])
    own, true = np.array([[1, 33, 37, 70], [6, 38, 42 + pause, 75 + pause]])
    own, true = (own, true) if paused == "other" else (true, own)
    assert found.to_reference(own) == pytest.approx(true, abs=2e-4)
    first, second = found.segments
    edges = [35, 35] if paused == "other" else [40, 40 + pause]
    assert [first["end"], second["start"]] == pytest.approx(edges, abs=0.5)


def test_no_place_and_two_places_are_said(event):
    part = cut(event, 10, 18)
    absent, twice = place(
        heard(np.r_[cut(event, 0, 40), part]), heard(babble(1, 8), 3), heard(part, 2)
    )
    assert (absent.reliable, absent.start_s) == (False, None)
    assert "nowhere" in absent.sentence
    assert not twice.reliable
    assert sorted([twice.start_s, twice.rival_start_s]) == pytest.approx([10, 40], abs=0.04)
    with pytest.raises(corrkit.InputError, match="two places"):
        twice.stream()


def test_a_shared_jingle_places_nothing(event):
    other = np.r_[babble(1, 30), cut(event, 30, 41), babble(2, 30)]
    (found,) = place(heard(event), heard(other, 2))
    assert not found.reliable
    assert "fits in only" in found.sentence


def test_a_loop_that_disagrees_is_doubted(event):
    shared = babble(1, 20)
    one = np.r_[cut(event, 0, 20), shared]
    two = np.r_[babble(2, 2), shared, babble(3, 3), cut(event, 45, 65)]  # at 20 s, not 18
    reference = np.r_[cut(event, 0, 20), babble(4, 25), cut(event, 45, 65)]
    for found in place(heard(reference), heard(one, 2), heard(two, 3)):
        assert not found.reliable
        assert found.loops[0]["disagreement_s"] == pytest.approx(2, abs=0.01)


def test_many_files_share_one_timeline(event, cli, tmp_path):
    spans = {"far": (55, 80), "near": (25, 65), "inside": (20, 38)}
    (folder := tmp_path / "takes").mkdir()
    reference = wav(folder / "reference.wav", heard(cut(event, 0, 40)))
    for seed, (name, span) in enumerate(spans.items(), 2):
        wav(folder / f"{name}.wav", heard(cut(event, *span), seed))
    (folder / "broken.wav").write_text("no sound")
    outcome = cli("align", reference, folder, "--out", tmp_path / "out", "--json")
    lines = {Path(line["input"]).stem: line for line in outcome.lines}
    assert outcome.status == 1
    assert "broken.wav" in lines.pop("broken")["error"]
    starts = {name: span[0] for name, span in spans.items()}
    assert {name: round(line["start_s"], 3) for name, line in lines.items()} == starts
    assert lines["far"]["through"] == "near.wav"
    assert lines["inside"]["loops"][0]["disagreement_s"] < 0.001

    timeline = otio.adapters.read_from_file(f"{lines['far']['output']}/timeline.otio")
    clips = {Path(c.name).stem: c.range_in_parent() for c in timeline.find_clips()}
    seen = {name: round(span.start_time.to_seconds(), 3) for name, span in clips.items()}
    assert seen == starts | {"reference": 0}
    assert clips["far"].duration.to_seconds() == pytest.approx(25)

    wav(folder / "far.wav", heard(cut(event, 50, 80), 9))  # the same process must see the change
    again = cli("align", reference, folder, "--out", tmp_path / "out", "--json").lines
    assert [round(line["start_s"]) for line in again if "far" in line["input"][-8:]] == [50]


def test_a_missing_reference_is_named(event, cli, tmp_path):
    other = wav(tmp_path / "other.wav", cut(event, 0, 5))
    outcome = cli("align", tmp_path / "gone.wav", other, "--out", tmp_path / "out")
    assert outcome.status == 1
    assert "the reference gone.wav" in outcome.err


def test_a_table_is_written_on_the_references_clock(cli, tmp_path):
    motion = wiggle(0, 4000)
    turned = motion[1234:3000] @ np.linalg.qr(wiggle(1, 3))[0]
    table(motion).to_csv(tmp_path / "a.csv")
    table(turned, start=500).to_csv(tmp_path / "b.csv")
    files = tmp_path / "a.csv", tmp_path / "b.csv"
    (line,) = cli("align", *files, "--write", "--out", tmp_path / "out", "--json").lines
    assert line["start_s"] == pytest.approx(24.68, abs=0.002)
    written = pd.read_csv(Path(line["output"], line["written"]), index_col="time")
    assert written.to_numpy() == pytest.approx(turned)
    assert written.index.to_numpy() == pytest.approx(np.arange(1234, 3000) / 50, abs=0.002)


def test_the_option_that_a_refusal_names_is_taken(cli, tmp_path):
    motion, files = wiggle(0, 4000), (tmp_path / "a.csv", tmp_path / "b.csv")
    damaged = table(motion[1234:3000]).astype(object)
    damaged.iloc[900, 0] = "ERR"
    table(motion).to_csv(files[0])
    damaged.to_csv(files[1])
    command = "align", *files, "--out", tmp_path / "out", "--json"
    assert "pass --lenient" in cli(*command).lines[0]["error"]
    assert cli(*command, "--lenient").lines[0]["start_s"] == pytest.approx(24.68, abs=0.002)


def test_streams_come_back_on_one_clock():
    motion = wiggle(0, 3000, 1)
    (found,) = place(table(motion), table(motion[700:2000] * -3))
    stream = found.stream(clock=corrkit.Clock(0.0, 0.02, 3000)).to_numpy().ravel()
    assert stream[710:1990] == pytest.approx(-3 * motion[710:1990, 0], abs=0.02)
    assert np.isnan(stream[:690]).all()


def test_a_steady_rhythm_alone_places_nothing():
    beat = np.sin(np.arange(3000)[:, None] / 8) ** 5
    (found,) = place(table(beat + 0.1 * wiggle(0, 3000)), table(beat + 0.1 * wiggle(1, 3000)))
    assert not found.reliable


def test_subtitles_for_another_frame_rate_are_mended(rng, cli, tmp_path):
    cues = np.cumsum(rng.uniform(0.5, 3, 120)).reshape(-1, 2)
    times = np.arange(round(cues.max() + 2) * RATE) / RATE
    speech = np.resize(babble(1, 37), len(times)) * (np.searchsorted(cues.ravel(), times) % 2)
    wrong = (cues + 7.5) * 23.976 / 25
    stamps = [[f"00:{t // 60:02.0f}:{t % 60:06.3f}".replace(".", ",") for t in c] for c in wrong]
    text = "".join(f"{n}\n{a} --> {b}\nLíne {n}\n\n" for n, (a, b) in enumerate(stamps, 1))
    (subtitles := tmp_path / "film.srt").write_text(text, "utf-8")
    sound = wav(tmp_path / "film.wav", heard(speech))
    (line,) = cli("align", sound, subtitles, "--write", "--out", tmp_path / "out", "--json").lines
    mended = corrkit.modality("events").open(f"{line['output']}/aligned.srt").events
    assert mended["time"].to_numpy() == pytest.approx(cues[:, 0], abs=0.1)
    assert mended["text"][-1] == "Líne 60"


def test_a_video_gets_the_recorders_sound(scene, video, cli, tmp_path):
    voice = scene.sound()
    rate = round(1 / float(voice.time[1]))
    around = np.random.default_rng(0).normal(scale=0.02, size=(2, 9 * rate + 123))
    whole = np.r_[around[0], voice.to_numpy().ravel(), around[1]].astype(np.float32)
    wavfile.write(recorder := tmp_path / "recorder.wav", rate, whole)
    for files in (video, recorder), (recorder, video):
        (line,) = cli("align", *files, "--write", "--out", tmp_path / "out", "--json").lines
        assert abs(line["start_s"]) == pytest.approx(9 + 123 / rate, abs=1e-4)
        copy = corrkit.modality("audio").open(str(Path(line["output"], line["written"])))
        assert copy.stop == pytest.approx(scene.seconds, abs=0.1)
        sound = copy.read(0, 7).to_numpy()[:, 0]
        assert np.corrcoef(sound, voice[: len(sound), 0])[0, 1] > 0.95


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    scene = Scene(seconds=18, width=240, height=136)
    return scene.save(tmp_path_factory.mktemp("talk") / "talk.mp4"), scene.sound()[:, 0]


def test_lips_are_placed_by_a_voice(talk):
    video, voice = talk
    others = [Scene(20, seed=seed).sound()[:, 0] for seed in (1, 2)]
    step = float(voice.time[1])
    whole = np.r_[others[0], voice, others[1]]
    sounds = [xr.DataArray(v, {"time": np.arange(len(v)) * step}) for v in (whole, others[0].data)]
    own, foreign = place(video, *sounds, pairings=["align-lips"])
    assert own.reliable
    assert own.start_s == pytest.approx(-20, abs=0.06)
    assert not foreign.reliable


@pytest.mark.parametrize("pairing", ["align-parts", "align-sound-sensor"])
def test_a_sensor_is_placed_by_what_it_is_fixed_to(talk, pairing):
    video, voice = talk
    step = round(0.02 / float(voice.time[1]))
    jaw = ndimage.gaussian_filter1d(voice.to_numpy() ** 2, step)[::step, None] ** 0.5
    (found,) = place(video, table(jaw[100:]), pairings=[pairing])
    assert found.reliable
    assert found.start_s == pytest.approx(2, abs=0.06)


@pytest.mark.parametrize("pairing", ["align-views", "align-cameras"])
def test_two_pictures_are_placed(talk, pairing, tmp_path):
    frames = corrkit.modality("video").open(str(talk[0])).read(3, 16)[:, :, ::-1]
    mirrored = frames.assign_coords(time=frames.time - frames.time[0])
    corrkit.modality("video").save(other := tmp_path / "other.mp4", [mirrored])
    (found,) = place(talk[0], other, pairings=[pairing])
    assert found.reliable
    assert found.start_s == pytest.approx(3, abs=0.04)


@pytest.mark.parametrize("kind", ["events", "sensor", "sound"])
def test_events_are_placed_by_what_follows_them(rng, tmp_path, kind):
    onsets = np.cumsum(rng.uniform(0.4, 1.6, 100))
    for name, times in ("all", onsets), ("some", onsets[30:] - 21.5):
        pd.DataFrame({"onset": times, "duration": 0.2}).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    times = np.arange(round(onsets[-1] + 1) * RATE) / RATE
    during = np.searchsorted(np.ravel([onsets, onsets + 0.2], "F"), times) % 2
    reference = {
        "events": tmp_path / "all.csv",
        "sensor": table((during[::160] + rng.normal(0, 0.3, len(times) // 160))[:, None]),
        "sound": heard(during * rng.normal(size=len(times))),
    }
    (found,) = place(reference[kind], tmp_path / "some.csv")
    assert found.reliable
    assert found.start_s == pytest.approx(21.5, abs=0.06)


def test_a_camera_is_placed_by_its_gyroscope(rng, tmp_path):
    ground = ndimage.gaussian_filter(rng.normal(size=(300, 400)), 3) * 500 + 128
    path = 8 * wiggle(1, 250, 2)
    frames = [ndimage.shift(ground, at, order=1)[90:210, 120:280] for at in path[:200]]
    pictures = xr.DataArray(
        np.clip(frames, 0, 255).astype(np.uint8),
        {"time": np.arange(200) / 25},
        ("time", "row", "column"),
    )
    corrkit.modality("video").save(video := tmp_path / "shaky.mp4", [pictures])
    (found,) = place(video, table(np.gradient(path, axis=0)[40:], 25))
    assert (found.pairing, found.reliable) == ("align-camera", True)
    assert found.start_s == pytest.approx(1.6, abs=0.02)


def test_a_pairing_of_ones_own_is_used(cli, tmp_path):
    motion = wiggle(0, 2000, 1)
    table(motion).to_csv(tmp_path / "a.csv")
    table(motion[500:1500]).to_csv(tmp_path / "b.csv")
    recipe = 'extends = "align"\nhead = { name = "pairing", x = "table", y = "table" }'
    (tmp_path / "mine.toml").write_text(recipe)
    call = "align", tmp_path / "a.csv", tmp_path / "b.csv", "--out", tmp_path / "out", "--json"
    (line,) = cli(*call, "--pairing", tmp_path / "mine.toml").lines
    assert (line["pairing"], round(line["start_s"], 2)) == ("mine", 10)
    assert "no pairing compares" in json.dumps(cli(*call, "--pairing", "align-lips").lines)


offsets = st.floats(-100, 100)
speeds = st.floats(0.9, 1.1)


@given(offsets, offsets, st.floats(0, 9), speeds, speeds, st.floats(1, 19))
def test_time_maps_compose_and_invert(first, second, pause, one, two, time):
    inner = TimeMap((Segment(0, 20, first),), one)
    outer = TimeMap((Segment(-200, 3.21, second), Segment(3.21, 200, second + pause)), two)
    assert inner.then(outer)(time) == pytest.approx(outer(inner(time)))
    assert outer.inverse()(outer(time)) == pytest.approx(time)


def test_a_silent_camera_cuts_with_the_others_though_its_lips_are_off(talk, tmp_path):
    video, voice = corrkit.modality("video"), talk[1]
    late = voice.copy(data=np.roll(voice.to_numpy(), round(0.16 / float(voice.time[1]))))
    frames = video.open(str(talk[0])).read(0, 18)
    video.save(
        tmp_path / "a.mp4", [frames], corrkit.ArraySignal(late.expand_dims(channel=1, axis=1))
    )
    frames = frames.sel(time=slice(2.99, None))[:, :, ::-1]
    video.save(tmp_path / "b.mp4", [frames.assign_coords(time=frames.time - frames.time[0])])
    (alone,) = place(late, tmp_path / "b.mp4")
    assert alone.start_s == pytest.approx(3.16, abs=0.06)
    assert "may be a few frames off" in alone.sentence
    _, silent = place(late, tmp_path / "a.mp4", tmp_path / "b.mp4")
    assert (silent.reliable, silent.through) == (True, "a.mp4")
    assert silent.start_s == pytest.approx(3, abs=0.02)


def test_a_note_in_a_folder_is_passed_over_but_not_a_faulty_log(cli, tmp_path):
    (day := tmp_path / "day").mkdir()
    table(motion := wiggle(0, 2000, 1)).to_csv(day / "a.csv")
    table(motion[500:1500]).to_csv(day / "b.txt")
    table(motion).to_csv(day / "no times.txt", index=False)
    (day / "Notes.TXT").write_text("Take 1 was good.\nWe stopped at 12:30 for lunch.\n")
    outcome = cli("align", day / "a.csv", day, "--out", tmp_path / "out", "--json")
    failed = {Path(line["input"]).name: "error" in line for line in outcome.lines}
    assert failed == {"b.txt": False, "no times.txt": True}
    assert "Notes.TXT is passed over" in outcome.err
