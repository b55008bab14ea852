import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit import Sketch, outstanding_peaks


def direct(x, y, lag):
    """The rows that meet at a lag, by the definition."""
    rows = np.arange(max(0, -lag), min(x.shape[-1], y.shape[-1] - lag))
    return x[..., rows], y[..., rows + lag]


@given(st.integers(3, 40), st.integers(3, 40), st.data())
def test_alike_scores_are_the_self_normalised_sums(n, m, data):
    rng = np.random.default_rng(n * m)
    x, y = rng.normal(size=(1, 2, n)), rng.normal(size=(1, 2, m))
    low = data.draw(st.integers(1 - n, m - 1))
    lags = np.arange(low, data.draw(st.integers(low + 1, m)))
    floor = 0.02 * (x**2).sum() * (y**2).sum() / max(n, m)
    expected = [
        (a * b).sum() / np.sqrt(((a**2).sum(1) @ (b**2).sum(1).T + floor).item() / 2)
        for a, b in (direct(x, y, lag) for lag in lags)
    ]
    assert Sketch(x, "alike").scores(Sketch(y, "alike"), lags) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("relation", ["alike", "linear", "kernel"])
def test_a_lag_is_found_beyond_the_first_block_and_either_way(rng, relation):
    long = Sketch(rng.normal(size=(1, 1, 80_000)).astype(np.float32), relation)
    short, lags = long[70_000:70_300], np.arange(-100, 79_900)
    scores = short.scores(long, lags)
    assert lags[scores.argmax()] == 70_000
    near = np.arange(-70_500, -69_500)
    assert near[long.scores(short, near).argmax()] == -70_000


@pytest.mark.parametrize("cells_in_the_long_one", [False, True])
def test_a_kernel_finds_a_relation_with_no_covariance(rng, cells_in_the_long_one):
    cells = rng.normal(size=(3000, 5, 1))
    cosine = np.cos(2 * cells[:, 3])
    sides = (cosine[1000:1500], cells) if cells_in_the_long_one else (cells[1000:1500], cosine)
    short, long = (Sketch.of(corrkit.align(v, v)[0], "kernel", whitening=0) for v in sides)
    lags = np.arange(-300, 2800)
    peaks, p_values = outstanding_peaks(short.scores(long, lags))
    assert (lags[peaks[0]], int((p_values < 0.001).sum())) == (1000, 1)


@pytest.mark.parametrize("size", [300, 5000])
def test_chance_peaks_keep_the_level(rng, size):
    p_values = np.array([outstanding_peaks(rng.normal(size=size))[1][0] for _ in range(400)])
    assert (p_values <= 0.05).mean() <= 0.05
    assert (p_values <= 0.9).mean() > 0.2


def test_a_rhythm_has_no_outstanding_peak(rng):
    curve = 20 * np.sin(np.arange(3000) / 5) ** 9 + rng.normal(size=3000)
    assert outstanding_peaks(curve, 3)[1][0] > 0.05
