import itertools

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from tests import formulas

TOLERANCE = {np.float32: 1e-5, np.float64: 1e-10}
BANDWIDTH = (5.0, 9.0)


def streams(rng, dtype, frames=60, cells=3):
    return rng.normal(size=(frames, 3)).astype(dtype), rng.normal(size=(frames, cells, 5)).astype(
        dtype
    )


def tracked(measure, x, y, window):
    tracker = measure.tracker(window)
    return np.array([tracker.update(a, b) for a, b in zip(x, y, strict=True)])


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("bandwidth", [BANDWIDTH, ("maxmin", "maxmin"), (5.0, "maxmin")])
@pytest.mark.parametrize("cells", [1, 19, 101])
def test_batch_and_tracker_equal_equation_6(rng, dtype, bandwidth, cells):
    x, y = streams(rng, dtype, 40, cells)
    trace = corrkit.measure("trace", bandwidth=bandwidth)
    expected = formulas.sliding_trace(x, y, bandwidth, 12)
    scores = corrkit.correspond(x, y, trace, window=12)
    assert scores.dtype == dtype
    np.testing.assert_allclose(scores, expected, rtol=TOLERANCE[dtype])
    live = tracked(trace, x, y, 12)
    assert np.isnan(live[:11]).all()
    np.testing.assert_allclose(live[11:], expected, rtol=TOLERANCE[dtype])


@given(st.integers(2, 30), st.integers(1, 70), st.integers(1, 3), st.booleans())
def test_any_chunking_and_either_order_give_equation_6(window, chunk, cell_chunk, swap):
    x, y = streams(np.random.default_rng(window), np.float64)
    lazy = da.from_array(x, (chunk, 2)), da.from_array(y, (71 - chunk, cell_chunk, 5))
    order = slice(None, None, -1 if swap else 1)
    scores = corrkit.correspond(
        *lazy[order], corrkit.measure("trace", bandwidth=BANDWIDTH[order]), window
    )
    assert scores.chunks is not None
    np.testing.assert_allclose(scores, formulas.sliding_trace(x, y, BANDWIDTH, window), rtol=1e-10)


def test_the_recording_rule_is_the_mean_squared_distance(rng):
    x, y = streams(rng, np.float64, cells=2)
    scores = corrkit.correspond(x, y, corrkit.measure("trace", bandwidth="recording"), 10)
    for cell in range(2):
        epsilons = [((v[:, None] - v[None]) ** 2).sum(axis=-1).mean() for v in (x, y[:, cell])]
        expected = formulas.sliding_trace(x, y[:, [cell]], epsilons, 10)
        np.testing.assert_allclose(scores[:, [cell]], expected, rtol=1e-10)


@pytest.mark.parametrize("bandwidth", [BANDWIDTH, ("maxmin", "maxmin")])
def test_the_corrected_form_subtracts_the_mean_over_all_reorderings(rng, bandwidth):
    x, y = streams(rng, np.float64, frames=6, cells=1)
    orders = itertools.permutations(range(6))
    chance = np.mean([formulas.trace(x, y[list(order), 0], bandwidth) for order in orders])
    score = corrkit.correspond(
        x, y, corrkit.measure("trace", bandwidth=bandwidth, corrected=True), 6
    )
    assert score.item() == pytest.approx(formulas.trace(x, y[:, 0], bandwidth) - chance, abs=1e-12)


@pytest.mark.parametrize("bandwidth", [3.0, "maxmin", "median", "recording"])
def test_still_cells_score_one_and_nan_spoils_only_its_windows(rng, bandwidth):
    x, y = streams(rng, np.float32)
    y[:, 0], y[30, 1, 2] = 7.0, np.nan
    scores = corrkit.correspond(x, y, corrkit.measure("trace", bandwidth=bandwidth), 10).to_numpy()
    np.testing.assert_allclose(scores[:, 0], 1, rtol=1e-5)
    assert np.flatnonzero(np.isnan(scores[:, 1])).tolist() == list(range(21, 31))
    assert np.isfinite(scores[:, 2]).all()


def test_repeated_frames_give_the_limit_of_a_vanishing_bandwidth(rng):
    x, y = (np.repeat(side, 2, axis=0) for side in streams(rng, np.float32, 5, 1))
    assert corrkit.correspond(x, y, "trace", 10).item() == pytest.approx(5)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_a_million_updates_with_flat_stretches_and_gaps_do_not_drift(rng, dtype):
    x, y = streams(rng, dtype, 1_000_000, 1)
    for start in range(1000, len(x), 10_000):
        x[start : start + 300], y[start + 150 : start + 500] = 3, 1e3
        y[start + 2000 : start + 2010] = np.nan
    trace = corrkit.measure("trace", bandwidth=BANDWIDTH)
    scores = corrkit.correspond(x, y, trace, 25).to_numpy()
    # One running state takes every frame, as a tracker's does, with gaps filled as it fills them.
    state = trace.updater(x[:1], y[0], 25)
    updated = state.scores(x[:, None], np.nan_to_num(y))[24:]
    assert np.isnan(scores).sum() == 100 * 34
    for start in (991_140, 991_290, 991_490, 993_010, len(x) - 25):
        expected = formulas.trace(x[start : start + 25], y[start : start + 25, 0], BANDWIDTH)
        np.testing.assert_allclose([scores[start], updated[start]], expected, rtol=TOLERANCE[dtype])
