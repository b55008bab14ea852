"""The timeline of `sync`, on a minute of talk whose sound is edited in the ways that go wrong."""

import functools
from pathlib import Path

import av
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.io import wavfile

import corrkit
from corrkit_demo.scene import RATE, Scene
from corrkit_sync.cues import OPENING, OpeningAndJolts
from corrkit_sync.fixing import stretches_to_mend
from corrkit_sync.matches import Match
from corrkit_sync.stretches import find_matches
from corrkit_sync.survey import Survey
from corrkit_sync.verdict import Tolerance, Track

SCENE = Scene(seconds=48, width=160, height=90)
TIMES = np.arange(48 * RATE) / RATE


@functools.cache
def voices():
    """The talker's voice, that of the other face, and a stranger's."""
    stranger = Scene(seconds=48, seed=5).sound().to_numpy()[:, 0]
    return SCENE._voices[0][1], SCENE._voices[1][1], stranger


def late(seconds, voice=0):
    return np.interp(TIMES - seconds, TIMES, voices()[voice], 0, 0).astype(np.float32)


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return SCENE.save(tmp_path_factory.mktemp("talk") / "talk.mp4")


@pytest.fixture
def check(talk, cli, tmp_path):
    """Run sync on the picture with some sound; its features are extracted only once."""

    def run(sound, *options):
        wavfile.write(path := tmp_path / "sound.wav", RATE, sound)
        options = options or ("--set", "head.previews=0")
        outcome = cli(
            "sync", talk, "--audio", path, "--out", tmp_path, "--json", "--check", *options
        )
        (answer,) = outcome.lines
        assert outcome.status == (3 if answer["verdict"] == "fail" else 0)
        return answer

    return run


def timeline(answer):
    return [(s["start"], s["end"], s["offset_ms"], s["verdict"]) for s in answer["segments"]]


def stretch(start, end, offset_ms, verdict):
    ends = (pytest.approx(time, abs=2) for time in (start, end))
    return (*ends, pytest.approx(offset_ms, abs=25), verdict)


def test_what_is_in_sync_passes_and_is_left_alone(talk, cli, tmp_path):
    (answer,) = cli("sync", talk, "--fix", "--out", tmp_path, "--json").lines
    assert timeline(answer) == [stretch(0, 48, 0, "pass")]
    assert (answer["verdict"], answer["reliable"], answer["verified"]) == ("pass", True, 1)
    assert abs(answer["offset_ms"]) <= answer["offset_error_ms"] < 25
    assert (answer["drift_ms_per_min"], answer["fixed"]) == (0, None)
    x0, y0, x1, y1 = SCENE.source_box
    assert answer["place"] == pytest.approx([(x0 + x1) / 2, (y0 + y1) / 2], abs=0.2)


def test_a_late_third_is_placed_shown_and_mended_alone(check):
    sound = np.where(TIMES < 30, late(0), late(0.5))
    answer = check(sound, "--fix")
    assert timeline(answer) == [stretch(0, 30, 0, "pass"), stretch(30, 48, 500, "fail")]
    assert (answer["verdict"], answer["reliable"]) == ("fail", False)
    assert answer["worst_offset_ms"] == pytest.approx(500, abs=25)
    assert "source" not in answer["answer"]
    folder = Path(answer["output"])
    assert {path.name for path in folder.glob("fault*")} == {"fault-1.mp4", "fault-1-mended.mp4"}
    mended = corrkit.modality("audio").open(str(folder / answer["fixed"]))
    for start in (5, 38):
        heard = mended.read(start, start + 4)
        envelopes = (
            np.convolve(np.abs(wave), np.ones(400), "valid")
            for wave in (heard[:, 0], np.interp(heard["time"], TIMES, late(0)))
        )
        assert np.corrcoef(*envelopes)[0, 1] > 0.9


def test_a_dubbed_part_fails_and_a_silent_part_is_only_unchecked(check):
    answer = check(np.where(TIMES < 18, late(0), late(0, voice=2)))
    assert timeline(answer) == [stretch(0, 18, 0, "pass")]
    assert [(s["start"], s["end"]) for s in answer["mismatched"]] == [stretch(18, 48, 0, 0)[:2]]
    assert (answer["verdict"], answer["reliable"]) == ("fail", False)
    answer = check(late(0) * (TIMES < 18))
    assert [(s["start"], s["end"]) for s in answer["unchecked"]] == [stretch(18, 48, 0, 0)[:2]]
    assert (answer["verdict"], answer["mismatched"]) == ("unknown", [])


def test_ten_seconds_at_fault_never_pass(check):
    during = (TIMES > 21) & (TIMES < 31)
    answer = check(np.where(during, late(0.5), late(0)))
    spans = [(0, 21, 0, "pass"), (21, 31, 500, "fail"), (31, 48, 0, "pass")]
    assert timeline(answer) == [stretch(*span) for span in spans]
    answer = check(np.where(during, late(0, voice=2), late(0)))
    assert timeline(answer) == [stretch(*span) for span in spans[::2]]
    assert answer["verified"] > 0.75
    assert answer["verdict"] != "pass"


def test_a_whole_dub_is_unknown(check):
    answer = check(late(0, voice=2))
    assert (answer["verdict"], answer["segments"], answer["reliable"]) == ("unknown", [], False)
    assert "dubbed" in answer["answer"]


@pytest.mark.parametrize("turn", [6, None], ids=["by turns", "at once"])
def test_a_late_guest_is_reported_apart_from_the_host(check, turn):
    hosts = (TIMES // turn % 2 == 0) if turn else 0.5
    answer = check((hosts * late(0) + (1 - hosts) * late(0.4, voice=1)).astype(np.float32))
    found = {(round(s["offset_ms"], -2), s["place"][0] > 0.55) for s in answer["segments"]}
    assert (answer["verdict"], found) == ("fail", {(0, True), (400, False)})
    for time in np.arange(1.0, 48, 2):
        verdicts = {verdict for start, end, _, verdict in timeline(answer) if start < time < end}
        assert verdicts >= ({["pass", "fail"][int(time // turn % 2)]} if turn else {"pass", "fail"})


def test_a_far_offset_is_found_unaided_unless_that_is_turned_off(check):
    assert check(late(-11.3))["offset_ms"] == pytest.approx(-11_300, abs=25)
    assert not check(late(-11.3), "--widen", "0")["segments"]


def test_a_speed_error_is_named(check):
    answer = check(late(TIMES / 25))  # slower by 25 to 24
    assert answer["reliable"]
    assert answer["drift_ms_per_min"] == pytest.approx(60_000 / 24, abs=40)
    assert "made for 24 frames a second" in answer["answer"]


def test_the_tolerance_decides_and_a_borderline_offset_is_unknown(check):
    assert check(late(0.125))["verdict"] == "unknown"
    assert check(late(0.3), "--late-ms", "400")["verdict"] == "pass"


def test_a_late_second_track_fails_and_only_it_is_mended(video, cli, tmp_path):
    path = tmp_path / "two.mkv"
    with av.open(str(video)) as source, av.open(str(path), "w") as out:
        copies = [out.add_stream_from_template(source.streams[k]) for k in (0, 1, 1)]
        for copy, index, delay in zip(copies, (0, 1, 1), (0, 0, 0.5), strict=True):
            with av.open(str(video)) as again:
                for packet in filter(lambda each: each.size, again.demux(again.streams[index])):
                    ticks = round(delay / packet.time_base)
                    packet.pts, packet.dts, packet.stream = (
                        packet.pts + ticks,
                        packet.dts + ticks,
                        copy,
                    )
                    out.mux(packet)
    (before,) = cli("sync", path, "--fix", "--out", tmp_path, "--json").lines
    assert [(t["track"], t["verdict"]) for t in before["tracks"]] == [(0, "pass"), (1, "fail")]
    assert (before["verdict"], before["reliable"]) == ("fail", False)
    with xr.open_zarr(f"{before['output']}/result.zarr", consolidated=False) as result:
        assert float(result["by_lag"].idxmax()) == pytest.approx(0, abs=0.04)
    (after,) = cli("sync", f"{before['output']}/fixed.mkv", "--out", tmp_path, "--json").lines
    assert after["verdict"] == "pass"
    assert after["tracks"][0]["offset_ms"] == pytest.approx(before["offset_ms"], abs=3)


def test_a_thing_that_is_as_loud_as_it_is_fast_is_not_read_as_early(cli, tmp_path, rng):
    sound, count = SCENE.sound()[: 8 * RATE], 8 * 25
    level = ndimage.uniform_filter1d(np.abs(sound.to_numpy()[:, 0]), RATE // 50)
    travel = (60 * np.cumsum(level / level.max()) / RATE)[:: RATE // 25]
    ground = 128 + 300 * ndimage.gaussian_filter(rng.normal(size=(120, 160)), 2, mode="wrap")
    frames = np.repeat(ground[None], count, axis=0)
    for frame, moved in zip(frames, travel, strict=True):
        frame[30:80, 50:100] = ndimage.shift(ground[:, :50], (moved, 0), mode="grid-wrap")[:50]
    pictures = xr.DataArray(
        frames.clip(0, 255).astype(np.uint8),
        {"time": np.arange(count) / 25},
        ("time", "row", "column"),
    )
    corrkit.modality("video").save(tmp_path / "bow.mp4", [pictures], corrkit.ArraySignal(sound))
    (answer,) = cli("sync", tmp_path / "bow.mp4", "--out", tmp_path, "--json").lines
    assert answer["reliable"]
    assert abs(answer["offset_ms"]) <= answer["offset_error_ms"]


def track_of(matches, guess):
    found = Survey((0, 20), matches, [], [], guess, None, 1.0, False, None)
    return Track(None, 0, found, Tolerance(0.045, 0.125, 0.75, 0.003))


def match_of(offset, error=0.02, **doubts):
    return Match(0, 20, corrkit.Line(offset), error, 1e-9, 20.0, 5.0, 10.0, None, **doubts)


@pytest.mark.parametrize(("other", "verdict"), [(0.22, "fail"), (-0.2, "fail"), (0.1, "unknown")])
def test_of_two_offsets_that_fit_alike_both_must_fail(other, verdict):
    assert track_of([], match_of(0.34, doubt="two fit", rival=other - 0.34)).verdict == verdict


@pytest.mark.parametrize(("offset", "mended"), [(0.07, 0), (0.13, 1)])
def test_a_sound_that_may_be_exactly_in_time_is_not_moved(offset, mended):
    match = match_of(offset, error=0.1)
    assert len(stretches_to_mend(track_of([match], match))) == mended


def test_a_throat_is_not_taken_for_a_mouth():
    opening = np.zeros((8, 3))
    opening[2, 1], opening[4, 1] = 3, -4  # half a syllable off, both signs are reversed
    right, slipped = OpeningAndJolts().pooled(OPENING, np.stack([opening, -opening])).max((1, 2))
    assert (right, slipped) == (7, 4)


def table_of(offsets, rng, height=9.0):
    """Windows of 4 s, each a shot, with a peak at its offset over chance."""
    count, lags = len(offsets), np.arange(-28, 29) / 25
    peaks = height * np.exp(-0.5 * ((lags - np.array(offsets)[:, None]) / 0.04) ** 2)
    surprise, each = np.maximum(peaks, rng.exponential(size=peaks.shape)), np.arange(count)
    ends = np.column_stack([each, each + 1])
    return corrkit.LagTable(
        *(corrkit.Line(), lags, 4.0 * ends, each, each, ends),
        activity=np.eye(count),
        surprise=surprise,
        places=np.zeros((*peaks.shape, 2)),
        z=rng.normal(size=(count, 1, len(lags), count)),
        z_cells=np.tile(each, (count, 1)),
        **dict.fromkeys(("z_places", "frames", "scales")),
    )


def matches_in(table):
    return find_matches(table, np.ones(len(table.windows), bool), 0.05, 57)


@settings(max_examples=15)
@given(st.integers(3, 17), st.floats(-0.4, 0.4), st.sampled_from([-0.55, -0.3, 0.3, 0.55]))
def test_a_jump_is_found_wherever_it_is(at, first, jump):
    table = table_of([first] * at + [first + jump] * (20 - at), np.random.default_rng(at))
    left, right = matches_in(table)
    assert (left.start, left.end, right.start, right.end) == (0, 4 * at, 4 * at, 80)
    assert (left.offset, right.offset) == pytest.approx((first, first + jump), abs=0.02)


def test_shots_that_differ_a_little_are_one_offset_and_chance_is_none(rng):
    found = [matches_in(table_of(rng.uniform(0, 0.12, 20), rng)) for _ in range(50)]
    assert sum(len(matches) != 1 or matches[0].line.drift != 0 for matches in found) <= 1
    assert sum(abs(matches[0].offset - 0.06) > matches[0].error for matches in found) <= 5
    chance = [matches_in(table_of([0] * 20, rng, height=0)) for _ in range(50)]
    assert sum(map(bool, chance)) <= 4
