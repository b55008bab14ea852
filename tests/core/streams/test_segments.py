"""Segments and moving cells travel with their stream."""

import itertools

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit.live import Live
from corrkit.testing.assertions import small_blocks
from tests.core.scoring.test_correspond import Pearson, stream

STEPS = "difference", corrkit.extractor("smooth", span=2)


class Walkers(corrkit.FeatureExtractor):
    """Two cells that walk apart, with a cut every two seconds."""

    name = "walkers"

    def context(self, step, sample_step):
        return corrkit.Resample().context(step, sample_step)

    def extract(self, block, clock):
        frames = corrkit.Resample().extract(block, clock)
        return frames.assign_coords(
            place=(("time", "cell"), np.outer(clock.times, [1, -1])),
            segment_start=("time", np.rint(clock.times * 25) % 50 == 0),
        )


@given(st.sets(st.integers(2, 58), max_size=4), st.integers(200, 3000))
def test_each_segment_is_filtered_as_if_it_were_alone(cuts, block_bytes):
    x = stream(np.random.default_rng(0).normal(size=(120, 2)))
    edges = list(itertools.pairwise([0, *sorted(2 * cut for cut in cuts), 120]))
    marked = corrkit.segmented(x, [(a / 25 - 1e-6, b / 25 - 1e-6) for a, b in edges])
    with small_blocks(block_bytes):
        found = corrkit.extract(marked, *STEPS)
        assert corrkit.segments_of(found) == list(itertools.starmap(slice, edges))
    alone = np.concatenate([corrkit.extract(x[a:b], *STEPS) for a, b in edges])
    np.testing.assert_allclose(found, alone, atol=1e-9)


def test_resampling_does_not_blur_a_step_between_segments():
    fast = corrkit.segmented(stream(np.repeat([0.0, 1.0], 500)[:, None], 100), [(0, 5), (5, 10)])
    slow = corrkit.extract(fast, clock=corrkit.Clock(0.02, 0.1, 99))
    assert corrkit.segments_of(slow) == [slice(0, 50), slice(50, 99)]
    np.testing.assert_allclose(slow[:, 0], np.arange(99) >= 50, atol=1e-9)


def test_no_window_reaches_into_another_segment_or_the_time_between(rng):
    x, y = rng.normal(size=(2, 100))
    trials = corrkit.segmented(x, [(0, 40), (40, 70), (80, 100)])
    scores, plain = (corrkit.correspond(v, y, Pearson(), 10) for v in (trials, x))
    whole = np.r_[0:31, 40:61, 80:91]
    assert np.flatnonzero(scores.notnull()).tolist() == whole.tolist()
    np.testing.assert_allclose(scores[whole], plain[whole])
    shares = corrkit.frame_scores(trials, y, Pearson(), 20)
    np.testing.assert_allclose(
        shares[40:70], corrkit.frame_scores(x[40:70], y[40:70], Pearson(), 20)
    )


def test_levels_that_change_together_between_trials_are_no_evidence(rng):
    spans = list(itertools.pairwise(np.cumsum([0, *rng.integers(25, 45, 30)])))
    level = np.concatenate([np.full(b - a, 3 * rng.normal()) for a, b in spans])
    x, y = level + rng.normal(size=(2, len(level)))
    assert corrkit.significance(x, y, window=60).found
    x, y, follower = (corrkit.segmented(v, spans) for v in (x, y, np.roll(x - level, 2) + y))
    assert not corrkit.significance(x, y, window=60).found
    evidence = corrkit.significance(x, follower, window=60, max_lag=4)
    assert (evidence.found, evidence.lag_frames) == (True, 2)


def test_overlapping_segments_are_refused():
    with pytest.raises(corrkit.InputError, match="overlaps"):
        corrkit.segmented(np.zeros(10), [(0, 5), (4, 9)])


def test_a_moving_coordinate_travels_through_steps_scores_and_live_runs(rng):
    x, y = stream(rng.normal(size=(200, 2, 1)), cell=[0, 1]), stream(rng.normal(size=(200, 1)))
    with small_blocks(2000):
        walking = corrkit.extract(x, Walkers(), *STEPS)
        results = [
            walking,
            corrkit.extract(walking * 2, clock=corrkit.clock_of(walking)[5:]),
            corrkit.frame_scores(walking, y, Pearson(), 11, lag=-3),
            corrkit.correspond(y, walking, Pearson(), 11),
        ]
    live = Live({"x": {"steps": [Walkers(), *STEPS]}, "measure": Pearson(), "window": 11}, (25, 25))
    rows = [live.push(x[at : at + 7], y[at : at + 7]) for at in range(0, 200, 7)]
    results.append(xr.concat([some for some in (*rows, live.finish()) if len(some)], "time"))
    for result in results:
        np.testing.assert_allclose(result["place"], np.outer(result["time"], [1, -1]), atol=1e-9)
    xr.testing.assert_allclose(results[-1], results[-2].compute())
    assert results[-1].isnull().sum() == 2 * 3 * 10


def test_joined_cells_lie_at_the_mean_of_their_moving_places(rng):
    places = rng.normal(size=(9, 4))
    x = stream(rng.normal(size=(9, 4, 1)), cell=range(4)).assign_coords(
        at=(("time", "cell"), places)
    )
    joined = corrkit.extract(x, corrkit.extractor("cells", size=2))
    np.testing.assert_allclose(joined["at"], places.reshape(9, 2, 2).mean(axis=2))
