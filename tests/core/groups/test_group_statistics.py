import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import corrkit
from corrkit.groups import estimates, nulls
from corrkit.groups.scans import Scale
from corrkit.groups.tables import Block, Trial

SEARCH = corrkit.Search(surrogates=199)
SCALE = Scale(rate=10.0, reach=3)


@pytest.fixture(scope="module")
def recipe():
    return corrkit.load_recipe("compare")


def trial_of(recipe, pairs):
    """From scores (x, y, shifts, cells), whose diagonal holds the true pairs."""
    pairs, rows = pairs.astype(np.float32), list(range(len(pairs)))
    near = pairs[:, :, SCALE.half - SCALE.reach : SCALE.half + SCALE.reach + 1]
    cells, true = xr.DataArray(np.zeros(pairs.shape[-1]), dims="cell"), pairs[rows, rows]
    return Trial(recipe, SCALE, cells, true, true.max(axis=-1), [Block(rows, near, near.max(-1))])


def noise(rng, rows=6):
    return rng.normal(size=(rows, rows, 2 * SCALE.half + 1, 2))


@pytest.mark.parametrize("null", [nulls.against_shifts, nulls.against_pseudo_pairs])
def test_p_values_are_uniform_without_a_relation(recipe, rng, null):
    trials = (trial_of(recipe, noise(rng)) for _ in range(200))
    p_values = np.array([nulls.GroupTest([null(each, SEARCH)]).p_value for each in trials])
    assert (p_values <= 0.05).sum() <= stats.binom.ppf(0.99, 200, 0.05)
    assert 0.4 < p_values.mean() < 0.7


def test_rows_that_share_their_accidents_do_not_beat_shifts(recipe, rng):
    fired = 0
    for _ in range(200):
        pairs = (noise(rng) + noise(rng, rows=1)) ** 2
        test = nulls.GroupTest([nulls.against_shifts(trial_of(recipe, pairs), SEARCH)])
        fired += test.p_value <= 0.05
    assert fired <= stats.binom.ppf(0.99, 200, 0.05)
    alike = (0.1 * noise(rng) + noise(rng, rows=1)) ** 2
    alike[:, :, SCALE.half] += 100
    assert nulls.GroupTest([nulls.against_shifts(trial_of(recipe, alike), SEARCH)]).p_value <= 0.01


def test_the_pseudo_pairs_are_the_permutations_of_the_rows(recipe, rng):
    pairs = noise(rng, rows=4)
    pairs[:, :, SCALE.half] *= 4
    trial = trial_of(recipe, pairs)
    excess = nulls.against_pseudo_pairs(trial, SEARCH)
    near = pairs[:, :, trial.lags]
    sums = np.array([near[range(4), order].sum(0) for order in itertools.permutations(range(4))])
    residuals = near - near.mean(0) - near.mean(1, keepdims=True) + near.mean((0, 1))
    among_pairs = np.median(np.abs(residuals), axis=(0, 1))
    spread = np.maximum(among_pairs, np.median(trial.far.std(axis=1), axis=0))
    expected = ((sums - sums.mean(axis=0)) / spread).max(axis=(1, 2))
    assert excess.heights[0, 0] == pytest.approx(expected[0], abs=1e-4)
    assert np.abs(excess.heights[0][:, None] - expected).min(axis=1).max() < 1e-4
    true, others = near[range(4), range(4)].mean(axis=0), near[~np.eye(4, dtype=bool)].mean(axis=0)
    assert excess.effect.mean(axis=0) == pytest.approx(true - others, abs=1e-5)


def test_rows_that_each_have_their_own_lag_are_found(recipe, rng):
    pairs = noise(rng)
    pairs[range(6), range(6), SCALE.half - 3 + np.arange(6), np.arange(6) % 2] += 5
    for null in nulls.against_shifts, nulls.against_pseudo_pairs:
        test = nulls.GroupTest([null(trial_of(recipe, pairs), SEARCH)])
        assert test.p_value <= 0.02 < test.p_values[0]


def test_a_strong_effect_keeps_its_shape_among_few_rows(recipe, rng):
    pairs = noise(rng, rows=4)
    pairs[range(4), range(4), SCALE.half - 1 : SCALE.half + 2, 0] += [60, 100, 60]
    z = nulls.against_pseudo_pairs(trial_of(recipe, pairs), SEARCH).z.mean(axis=0)
    assert z[2:5, 0] == pytest.approx([60, 100, 60], rel=0.1)


def test_choosing_the_peak_does_not_inflate_the_effect(recipe, rng):
    excesses = [nulls.against_shifts(trial_of(recipe, noise(rng)), SEARCH) for _ in range(100)]
    assert np.mean([each.effect.mean(axis=0).max() for each in excesses]) > 0.5
    held_out = [estimates.held_out_effects(each, np.arange(6)) for each in excesses]
    assert abs(np.mean(held_out)) < 0.15


@given(st.integers(0, 1000), st.integers(3, 30), st.floats(-4, 4))
def test_an_effects_intervals_agree_with_the_t_test(seed, count, mean):
    effects = np.random.default_rng(seed).normal(mean, size=count)
    found, test = estimates.effect_size(effects), stats.ttest_1samp(effects, 0)
    assert found["effect_interval"] == pytest.approx(list(test.confidence_interval()), rel=1e-3)
    low, high = found["cohens_d_interval"]
    assert low < effects.mean() / effects.std(ddof=1) < high
    assert (low * high > 0) == (test.pvalue < 0.05)


def test_a_contrast_pairs_by_id_and_not_by_order(rng):
    first = pd.Series(10 * rng.normal(size=6), list("abcdef"))
    second = (first + 1 + 0.1 * rng.normal(size=6))[::-1]
    paired = estimates.contrast(first, second[1:])
    assert (paired["paired"], paired["ids"]) == (True, 5)
    assert paired["difference_interval"] == pytest.approx([1, 1], abs=0.3)
    apart = estimates.contrast(first, second.set_axis(list("uvwxyz")))
    assert not apart["paired"]
    assert apart["p_value"] > 0.5
