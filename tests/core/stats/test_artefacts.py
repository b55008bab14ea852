import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit.stats.flags import runs_of
from corrkit.stats.mending import mended
from corrkit.stats.nearby import Nearby, Question
from corrkit.stats.search import Search
from corrkit.stats.series import Series
from corrkit.streams.alignment import Pair
from corrkit.streams.arrays import as_stream, reader_for
from tests.benchmarks.shared_artefacts import ARTEFACTS, hearts, pair, smooth

BLATANT = [
    "held unevenly",
    "zero padding",
    "drop-out codes",
    "many drop-outs",
    "bumps",
    "bursts of noise",
    "clipped",
    "steps",
    "resets",
    "sawtooth",
    "held and smoothed",
    "noisy drop-outs",
    "zeros between",
]
"""Each of these passes for a relation in most pairs, unless it is taken out."""


def search(x, y, **more):
    return corrkit.significance(x, y, window=50, max_lag=10, surrogates=199, **more)


@pytest.mark.parametrize("kind", BLATANT)
def test_what_a_logger_does_to_both_sides_is_no_evidence(rng, kind):
    assert sum(search(*pair(rng, kind)).found for _ in range(8)) <= 2


@pytest.mark.parametrize("kind", ["zero padding", "drop-out codes", "steps", "step in gain"])
def test_a_relation_is_found_beneath_the_artefacts(rng, kind):
    evidence = search(*pair(rng, kind, gain=-1))
    assert (evidence.found, evidence.lag_frames, evidence.sign) == (True, 5, -1)
    assert evidence.moments


@pytest.mark.parametrize("kind", ["held with noise", "zeros between", "noisy drop-outs", "looped"])
def test_a_relation_is_found_in_what_a_schedule_leaves(rng, kind):
    x, seed = smooth(rng), rng.integers(1 << 32)
    sides = x, np.roll(x, 10) + 0.5 * smooth(rng)
    evidence = search(*(ARTEFACTS[kind](side, np.random.default_rng(seed)) for side in sides))
    assert evidence.found
    assert evidence.lag == pytest.approx(10, abs=1)


def test_a_filters_edge_transients_are_never_taken_for_lagged_events(rng):
    for _ in range(40):
        assert corrkit.shared_artefacts(*pair(rng, "moving average")).spoilt[[0, 5, -5, -1]].all()


def test_a_scan_without_a_moment_takes_no_block_from_the_first(rng):
    x, y = rng.normal(size=(2, 1500))
    y[np.cumsum(100 + 6 * np.arange(10))] = np.nan  # unequal stretches are blocks of their own
    sides = [Series.of(reader_for(as_stream(v))) for v in (y, x)]
    names = []

    def checkpoint(name, call):
        names.append(name)
        return call

    hsic, settings = corrkit.measure("hsic", bandwidth=2), Search()
    question = Question(Pair.of(y, x), hsic, 50, settings, checkpoint, 1, 3, 3)
    Nearby.of(question, *sides, 0)
    Nearby.of(question, sides[0].without(1400, 1450), sides[1], 0)
    assert len(set(names)) == len(names) > 16


def test_a_copied_stretch_counts_once(rng):
    x, y = (np.r_[v[:300], v[100:200], v[300:]] for v in rng.normal(size=(2, 500)))
    assert corrkit.shared_artefacts(x, y).spans[0].tolist() == [300, 400]
    wave = np.tile(np.sin(np.arange(50) * np.pi / 25), 10)
    assert not corrkit.shared_artefacts(wave, np.roll(wave, 7)).spoilt.any()


def test_bursts_that_one_source_sets_off_in_both_are_evidence(rng):
    effort = 0.1 + np.convolve(rng.random(2000) < 0.02, np.hanning(25), "same")
    x, y = effort * rng.normal(size=(2, 2000))
    assert search(x, y).found
    assert corrkit.shared_artefacts(x, y).updates is None


def test_running_totals_go_on_across_their_resets(rng):
    totals = np.cumsum(rng.normal(1, 0.5, (2, 600)), axis=1)
    sides = (Series.of(reader_for(as_stream(v - v[np.arange(600) // 200 * 200]))) for v in totals)
    for side, total in zip(mended(*sides)[0], totals, strict=True):
        moves = np.diff(side.blanked.load().to_numpy().ravel())
        known = np.isfinite(moves)
        assert np.corrcoef(moves[known], np.diff(total)[known])[0, 1] > 0.99
        assert np.abs(np.diff(side.blanked.load().dropna("time"), axis=0)).max() < 2.5


def test_gaps_do_not_make_a_steady_rhythm_a_relation(rng):
    hum = np.where(np.arange(1000) % 83 < 25, np.nan, 2 * np.sin(np.arange(1000) / 1.16))
    tests = (
        corrkit.significance(*hum + rng.normal(size=(2, 1000)), window=48, max_lag=64)
        for _ in range(5)
    )
    assert sum(test.found for test in tests) <= 1


def test_hearts_in_step_are_judged_against_their_next_beats():
    for seed in (54, 180):  # hearts that keep in step by chance
        x, y = hearts(np.random.default_rng(seed))
        wide = corrkit.significance(x, y, max_lag=60).by_lag
        assert wide.sel(lag=slice(-10, 10)).max() < wide.max()
        assert not corrkit.significance(x, y, max_lag=10).found


def test_held_values_are_searched_at_the_pace_of_their_updates(rng):
    x = rng.normal(size=300)
    y = np.roll(x, 2) + rng.normal(size=300)
    evidence = corrkit.significance(np.repeat(x, 10), np.repeat(y, 10), max_lag="1s", rate=50)
    assert (evidence.found, evidence.lag_frames) == (True, 20)
    assert evidence.lag == pytest.approx(0.4, abs=0.05)


def test_held_values_that_were_smoothed_both_ways_are_known_by_their_steps(rng):
    x, y = pair(rng, "held and low-passed")
    updates = corrkit.shared_artefacts(x, y).updates
    assert len(updates) >= 20
    assert (updates % 25 == 0).all()
    assert corrkit.shared_artefacts(x, np.abs(x)).updates is None


@pytest.mark.parametrize(("frames", "late"), [(1000, 0), (1000, 4), (300, 4)])
def test_one_shared_moment_is_no_evidence_and_its_time_is_given(rng, frames, late):
    x, y = rng.normal(size=(2, frames))
    x[220:230] += 12 * np.hanning(10)
    y[220 + late : 230 + late] += 12 * np.hanning(10)
    evidence = search(x, y, rate=50)
    assert not evidence.found
    assert evidence.moments == (pytest.approx(4.5, abs=0.15),)
    assert "one moment, at 4." in evidence.remark


def test_a_few_events_that_arrive_with_a_lag_are_evidence(rng):
    events = np.convolve(np.isin(np.arange(600), [70, 190, 330, 410, 540]), np.hanning(15), "same")
    x, y = 10 * np.stack([events, np.roll(events, 3)]) + rng.normal(size=(2, 600))
    evidence = search(x, y)
    assert (evidence.found, evidence.lag_frames) == (True, 3)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_switch_that_both_sides_record_is_evidence(rng, noise):
    switch = np.cumsum(rng.random(1000) < 0.05) % 2
    evidence = search(*(switch + noise * rng.normal(size=(2, 1000))))
    assert (evidence.found, evidence.lag_frames) == (True, 0)


@pytest.mark.parametrize("level", [0, 0.1, 1e9 + 0.1])
def test_two_constants_are_not_related(level):
    assert not search(np.full(500, level), np.full(500, 7.3)).found


def test_clean_signals_lose_no_frames(rng):
    x = smooth(rng)
    assert not corrkit.shared_artefacts(x, x + smooth(rng)).spoilt.any()


@given(st.lists(st.booleans(), max_size=30))
def test_runs_hold_the_true_flags_and_no_others(flags):
    runs = runs_of(np.array(flags, bool))
    assert [row for run in runs for row in range(*run)] == np.flatnonzero(flags).tolist()
