"""Large inputs slide through shared distances, and must equal each window scored alone."""

import inspect
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corrkit
from corrkit.kernels import bands, loops, rebuilding, vectors
from corrkit_cca import algebra
from tests import formulas

MEASURES = [
    ("trace", {}),
    ("trace", {"corrected": True}),
    ("hsic", {}),
    ("hsic", {"unbiased": True}),
    ("hsic", {"normalized": True}),
]


@settings(max_examples=30)
@given(
    options=st.sampled_from(MEASURES),
    bandwidth=st.sampled_from(["maxmin", ("maxmin", 3.0), ("recording", "maxmin")]),
    cells=st.sampled_from([(1, 1), (3, 3), (1, 70), (70, 1), (55, 55)]),
    window=st.integers(5, 20),
)
def test_large_inputs_equal_single_windows(options, bandwidth, cells, window):
    rng, frames = np.random.default_rng(window), 21_000 // max(cells)
    x, y = (rng.normal(size=(frames, count, 2)).astype(np.float32) for count in cells)
    x[50:90] = 1
    measure = corrkit.measure(options[0], **options[1], bandwidth=bandwidth)
    measure = measure.with_state(measure.calibrate(x, y))
    scores = measure.slide(x, y, window)
    for start in 0, 45, 60, frames // 2, frames - window:
        alone = measure.score_batch(*(side[None, start : start + window] for side in (x, y)))
        np.testing.assert_allclose(scores[start], alone[0], rtol=1e-4, atol=2e-6)


SERIES = {
    "noise": lambda rng, shape: rng.normal(size=shape),
    "walk": lambda rng, shape: rng.normal(size=shape).cumsum(axis=0),
    "ties": lambda rng, shape: rng.integers(0, 3, shape),
    "spikes": lambda rng, shape: 1e4 * rng.normal(size=shape) * (rng.random(shape) < 0.02),
}


@settings(max_examples=40)
@given(
    name=st.sampled_from(["trace", "hsic"]),
    kinds=st.tuples(*[st.sampled_from([*SERIES])] * 2),
    dtype=st.sampled_from([np.float32, np.float64]),
    features=st.integers(1, 5),
    window=st.sampled_from([4, 15, 16, 17, 32, 33, 50]),
)
def test_every_window_equals_the_formula(name, kinds, dtype, features, window):
    rng = np.random.default_rng(window)
    x = SERIES[kinds[0]](rng, (3 * window, features)).astype(dtype)
    y = SERIES[kinds[1]](rng, (3 * window, 2, features)).astype(dtype)
    tracker, formula = corrkit.measure(name).tracker(window), getattr(formulas, name)
    scores = [*map(tracker.update, x, y)][window - 1 :]
    spans = [slice(start, start + window) for start in range(len(scores))]
    wanted = [[formula(x[s], y[s, c], ("maxmin", "maxmin")) for c in (0, 1)] for s in spans]
    error = 1e-5 if dtype is np.float32 else 1e-11
    np.testing.assert_allclose(scores, wanted, rtol=error, atol=error / 100)


@pytest.mark.parametrize(("dtype", "reach", "error"), [("f4", 39.9, 4e-7), ("f8", 349, 2e-14)])
def test_affinities_equal_the_exponential(dtype, reach, error):
    squared = np.linspace(0, reach, 37 * 300, dtype=dtype).reshape(-1, 37)
    wanted = np.exp(-squared.astype(float))
    squared[-1], wanted[-1] = np.inf, 0
    loops.to_affinity(squared, np.ones(37, dtype), True)
    np.testing.assert_allclose(squared, wanted, rtol=error)
    assert squared[0, 0] == 1


def test_an_edit_of_the_vectors_renews_the_compiled_loops():
    checksum = zlib.crc32(inspect.getsource(vectors).encode())
    assert {module.VECTORS_CHECKSUM for module in (bands, loops, rebuilding, algebra)} == {checksum}
