"""The measures of two series, against their peers."""

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import corrkit
from corrkit.testing.assertions import small_blocks


def scores(x, y, measure, window, **options):
    return corrkit.correspond(x, y, measure, window, **options).to_numpy()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(3, 30), st.sampled_from([0, 3]))
def test_correlations_equal_scipys(seed, window, digits):
    rng = np.random.default_rng(seed)
    x, y = (3 * rng.normal(size=(2, 70))).round(digits)  # whole numbers tie
    views = [np.lib.stride_tricks.sliding_window_view(v, window) for v in (x, y)]
    varies = np.all([np.ptp(v, axis=1) > 0 for v in views], axis=0)
    for name, peer in ("pearson", stats.pearsonr), ("spearman", stats.spearmanr):
        expected = [peer(a, b).statistic for a, b in zip(*(v[varies] for v in views), strict=True)]
        found = scores(x, y, name, window)
        np.testing.assert_allclose(found[varies], expected, atol=1e-9)
        assert not found[~varies].any()


def test_pearson_keeps_its_precision_after_a_spike_and_under_an_offset():
    x, y = np.random.default_rng(0).normal(size=(2, 300))
    expected = pd.Series(x).rolling(20).corr(pd.Series(y))[70:]
    x[50] = 1e12
    np.testing.assert_allclose(scores(x + 1e7, y, "pearson", 20)[51:], expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("swapped", [False, True])
def test_a_whole_record_map_equals_xarrays(swapped):
    rng = np.random.default_rng(0)
    index = xr.DataArray(rng.normal(size=400), {"time": np.arange(400.0)})
    values = 280 + rng.normal(size=(400, 5, 6)) - index.data[:, None, None]
    values[:150, 0, 0] = values[:, 1, 1] = np.nan
    coords = {"time": index["time"], "lat": np.arange(5) * 10, "lon": np.arange(6) * 10}
    field = xr.DataArray(dask.array.from_array(values, (50, 3, 3)), coords)
    sides = (index, field) if swapped else (field, index)
    expected = xr.corr(field, index, "time").compute()
    with small_blocks(10_000):
        xr.testing.assert_allclose(corrkit.correspond(*sides, "pearson", None), expected, 1e-9)
        one_window = corrkit.correspond(*sides, "pearson", 400)
    expected[0, 0] = np.nan
    xr.testing.assert_allclose(one_window.isel(time=0, drop=True).compute(), expected, 1e-9)
