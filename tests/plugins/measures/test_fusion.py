"""Alternating diffusion, and the matching of shuffled samples."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from corrkit import InputError, UsageError
from corrkit_trace import alternating_diffusion, match


def kernel(values):
    return np.exp(-cdist(values, values, "sqeuclidean") / 2)


def test_distances_are_those_between_rows_of_the_diffusion(rng):
    x, y = rng.normal(size=(2, 15, 2))
    a, b = (k / k.sum(axis=1, keepdims=True) for k in (kernel(x), kernel(y)))
    found = alternating_diffusion(x, y, 14, steps=1, bandwidth=2)
    np.testing.assert_allclose(pdist(found), pdist(a @ b), atol=1e-8)


def test_the_shared_source_comes_first_though_each_side_has_a_larger_one(rng):
    shared, own_x, own_y = rng.uniform(size=(3, 400))
    found = alternating_diffusion(np.c_[shared, 2 * own_x], np.c_[2 * own_y, shared**2])
    likeness = np.abs(np.corrcoef([found[:, 0], shared, own_x, own_y])[0, 1:])
    assert likeness[0] > 0.9
    assert likeness[1:].max() < 0.2


def test_missing_frames_are_left_out_and_times_kept(rng):
    x, y = rng.normal(size=(2, 30, 2))
    x[4, 0] = np.nan
    stream = xr.DataArray(x, {"time": np.arange(30) / 10}, ("time", "feature"))
    found = alternating_diffusion(stream, y)
    np.testing.assert_array_equal(found["time"], stream["time"])
    assert np.isnan(found[4]).all()
    without = alternating_diffusion(np.delete(x, 4, axis=0), np.delete(y, 4, axis=0))
    np.testing.assert_allclose(found.dropna("time"), without)


def test_constant_streams_share_nothing():
    np.testing.assert_allclose(alternating_diffusion(np.ones(9), np.zeros(9)), 0, atol=1e-12)


@given(st.integers(0, 2**32 - 1))
def test_match_maximises_equation_3(seed):
    x, y = np.random.default_rng(seed).normal(size=(2, 7, 2))
    product = kernel(x)[:, [0, 1]] @ kernel(y)[:, [6, 5]].T
    best = max(product[range(7), (6, 5, *rest)].sum() for rest in itertools.permutations(range(5)))
    order = match(x, y, [(0, 6), (1, 5)], bandwidth=2)
    assert sorted(order) == list(range(7))
    assert product[range(7), order].sum() == pytest.approx(best)


def test_match_undoes_a_shuffle_across_a_change_of_coordinates(rng):
    x, shuffle = rng.normal(size=(200, 3)), rng.permutation(200)
    y = 7 * (x @ np.linalg.qr(rng.normal(size=(5, 3)))[0].T)[shuffle] + 1
    order = match(x, y, np.c_[shuffle[:10], np.arange(10)])
    np.testing.assert_array_equal(shuffle[order], np.arange(200))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda v: match(v, v, []), UsageError, "at least one pair"),
        (lambda v: match(v, v, [(0, 9)]), UsageError, "from 0 to 5"),
        (lambda v: match(v, v, [(0, 1), (2, 1)]), UsageError, "twice"),
        (lambda v: match(v, v[1:], [(0, 0)]), InputError, "6 frames"),
        (lambda v: match(v, v * np.nan, [(0, 0)]), InputError, "missing"),
        (lambda v: alternating_diffusion(v, v, 0), UsageError, "dimensions"),
        (lambda v: alternating_diffusion(v, v, 6), InputError, "too few"),
        (lambda v: alternating_diffusion(v, v, bandwidth=-1), UsageError, "bandwidth"),
        (lambda v: alternating_diffusion(np.ones(4001), np.ones(4001)), InputError, "4000"),
    ],
)
def test_bad_calls_name_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call(np.arange(6.0))


def test_registering_the_plugin_imports_nothing_heavy():
    code = (
        "import sys, pluggy, corrkit_trace;"
        "pluggy.PluginManager('corrkit').register(corrkit_trace);"
        "sys.exit('numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
