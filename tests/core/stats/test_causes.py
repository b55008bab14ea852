"""Signed and directed nulls, confounds, and direction."""

import dask.array
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import corrkit
from corrkit.stats.surrogates import reshuffled_rows
from corrkit.testing.assertions import small_blocks


def smooth(seed, count, rows=1000, memory=0.8):
    noise = np.random.default_rng(seed).normal(size=(count, rows))
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)


@pytest.mark.parametrize("name", ["pearson", "spearman"])
def test_a_signed_measure_is_tested_on_both_sides(name):
    x, noise, other = smooth(0, 3)
    y = np.stack([np.roll(x, 4) + noise, other], axis=1)[..., None]
    up, down = (corrkit.significance(x, sign * y, name, max_lag=10) for sign in (1, -1))
    assert (up.found, up.lag_frames, up.sign, down.sign) == (True, 4, 1, -1)
    assert down.significant.values.tolist() == [True, False]
    assert down.p_value == pytest.approx(up.p_value)
    assert down.score.sel(lag=4)[0] == pytest.approx(-0.7, abs=0.1)


@pytest.mark.parametrize("name", ["granger", "transfer_entropy"])
def test_a_directed_measure_finds_one_way_only(name):
    x, noise = smooth(1, 2)
    y, measure = np.roll(x, 9) + noise, corrkit.measure(name, order=2)
    forth, back = (corrkit.significance(*v, measure, max_lag=15) for v in ((x, y), (y, x)))
    assert forth.found
    assert abs(forth.lag - 9) <= 1.5
    assert not back.found
    assert back.by_lag["lag"].min() > 0


def test_a_directed_measures_surrogates_run_forwards():
    assert (np.diff(reshuffled_rows(100, 1000, 0, forwards=True)) == 1).mean() > 0.9


def test_imaginary_coherence_passes_over_instant_mixing():
    source, a, b = smooth(2, 3)
    measure = corrkit.measure("imaginary_coherence", band=(2, 10))
    mixed, late = (
        corrkit.significance(source + a, np.roll(source, by) + b, measure, rate=100, max_lag=10)
        for by in (0, 3)
    )
    assert (mixed.found, late.found) == (False, True)


CONFOUNDED = {
    "curved": lambda z, a, b: (np.roll(z, 2) + a, np.roll(z, 7) ** 2 + np.roll(z, 7) + b),
    "far": lambda z, a, b: (2 * np.roll(z, 90) + a, 2 * np.roll(z, 94) + b),
    "in size": lambda z, a, b: (np.exp(z) * np.diff(a, prepend=0), np.exp(z) * b),
}


@pytest.mark.parametrize("kind", CONFOUNDED)
def test_a_shared_cause_is_taken_out(kind):
    z, a, b = smooth(3, 3)
    x, y = CONFOUNDED[kind](z, a, b)
    assert corrkit.significance(x, y, max_lag=10).found
    assert not corrkit.significance(x, y, max_lag=10, given=z).found


@pytest.mark.parametrize("name", [None, "pearson", "granger"])
def test_a_true_link_outlasts_the_confound(name):
    z, a, b = smooth(4, 3)
    x, y = CONFOUNDED["curved"](z, a, b + 0.6 * np.roll(a, 3))
    evidence = corrkit.significance(x, y, name, max_lag=10, given=z)
    assert evidence.found
    assert abs(evidence.lag - 3) < 2


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(-30, 30), st.floats(1e-6, 1e6), st.booleans())
def test_residuals_recover_the_rest_at_any_lag_and_scale(lag, unit, glitch):
    z, own = smooth(5, 2)
    x = unit * (50 + own + 2 * np.roll(z, lag) + np.roll(z, lag) ** 2)
    z[500] = -9999 if glitch else z[500]
    left = corrkit.residuals(x, z / unit).to_numpy().ravel()
    assert np.corrcoef(left[40:-40], own[40:-40])[0, 1] > 0.97


def test_residuals_of_a_lazy_field_by_a_slower_signal():
    z, times = smooth(6, 1, 200)[0], np.arange(797) / 4
    own = smooth(7, 70, 797).T
    field = own + np.interp(times - 2, np.arange(200), z)[:, None] * np.linspace(1, 3, 70)
    slow = xr.DataArray(z, {"time": np.arange(200.0)})
    held = xr.DataArray(field, {"time": times}, ("time", "cell"))
    with small_blocks(100_000):
        lazy = corrkit.residuals(held.copy(data=dask.array.from_array(field, 100)), slow)
        assert lazy.data.numblocks[0] > 1
        xr.testing.assert_allclose(lazy.compute(), corrkit.residuals(held, slow))
    assert np.corrcoef(lazy[20:-20].to_numpy().ravel(), own[20:-20].ravel())[0, 1] > 0.95


def test_a_given_signal_that_cannot_be_used_is_refused():
    x, y = smooth(8, 2, 200)
    with pytest.raises(corrkit.InputError, match="given has 50 frames and x has 200"):
        corrkit.significance(x, y, given=x[:50])
    with pytest.raises(corrkit.InputError, match="only missing values"):
        corrkit.significance(x, y, given=x * np.nan)


@pytest.mark.parametrize(
    ("forth", "back", "leads"), [(1, 0, "x"), (0, 1, "y"), (1, 1, "both"), (0, 0, None)]
)
def test_direction_of_curved_influences(forth, back, leads):
    x, y = np.random.default_rng(0).normal(size=(2, 1000))
    for t in range(5, 1000):
        x[t] += 0.5 * x[t - 1] + 0.7 * back * np.cos(y[t - 2])
        y[t] += 0.5 * y[t - 1] + 0.7 * forth * np.cos(x[t - 5])
    result = corrkit.direction(x, y)
    assert result.leads == leads
    assert leads != "both" or result.lags == (5, 2)


@pytest.mark.parametrize(("late", "leads"), [(0, None), (5, "x"), (-70, "y")])
def test_noise_on_a_shared_source_gives_no_false_leader(late, leads):
    source, noise = smooth(9, 1, memory=0.95)[0], 0.5 * smooth(10, 2, memory=0)
    x, y = source + noise[0], np.roll(source, late) + noise[1]
    assert corrkit.direction(x, y, max_lag=90).leads == leads


def test_a_leader_by_a_common_cause_goes_with_it():
    z, a, b = smooth(11, 3)
    x, y = CONFOUNDED["curved"](z, a, b)
    assert (corrkit.direction(x, y).leads, corrkit.direction(x, y, given=z).leads) == ("x", None)
