"""Large inputs slide through shared distances, and must equal each window scored alone."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import corrkit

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
