"""The measures of two series, against their peers."""

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal, special, stats
from scipy.spatial.distance import cdist

import corrkit
from corrkit.testing import check_measure
from corrkit.testing.assertions import small_blocks


def scores(x, y, measure, window, **options):
    return corrkit.correspond(x, y, measure, window, **options).to_numpy()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(3, 30), st.sampled_from([0, 3]))
def test_correlations_equal_scipys(seed, window, digits):
    rng = np.random.default_rng(seed)
    x, y = (3 * rng.normal(size=(2, 70))).round(digits)  # whole numbers tie
    views = [sliding_window_view(v, window) for v in (x, y)]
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


@pytest.fixture(scope="module")
def coupled():
    """x drives y two frames later."""
    x, y = signal.lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(2, 300)))
    return x, y + 0.7 * np.roll(x, 2)


@pytest.mark.parametrize(("segment", "band"), [(32, (10, 20)), (25, (0.1, 49.9)), (64, (1, 45))])
def test_coherence_equals_scipys(coupled, segment, band):
    views = [sliding_window_view(v, 200) for v in coupled]
    hertz, expected = signal.coherence(*views, fs=100, nperseg=segment)
    inside = (band[0] <= hertz) & (hertz <= band[1])
    measure = corrkit.measure("coherence", band=band, segment=f"{segment * 10}ms")
    found = scores(*coupled, measure, "2s", rate=100)
    np.testing.assert_allclose(found, expected[:, inside].mean(axis=1), atol=1e-9)


def test_coherence_keeps_a_frequency_axis(coupled):
    hertz, expected = signal.coherence(*coupled, fs=100, nperseg=20)
    measure = corrkit.measure("coherence", segment=20, by_frequency=True)
    found = corrkit.correspond(*coupled, measure, None, rate=100)
    xr.testing.assert_allclose(found, xr.DataArray(expected, {"frequency": hertz})[1:-1], 1e-9)


@pytest.mark.parametrize(
    ("name", "theirs", "options"),
    [
        ("coherence", "coh", {"squared": False}),
        ("imaginary_coherence", "imcoh", {}),
        ("plv", "plv", {}),
    ],
)
def test_spectral_measures_equal_mnes(coupled, name, theirs, options):
    from mne_connectivity import spectral_connectivity_epochs

    epochs = sliding_window_view(np.stack(coupled), 50, axis=1)[:, ::25].swapaxes(0, 1)
    expected = spectral_connectivity_epochs(
        epochs, method=theirs, indices=([0], [1]), sfreq=100, mode="fourier", fmin=10, fmax=20,
        faverage=True, verbose=False,
    )  # fmt: skip
    measure = corrkit.measure(name, band=(10, 20), segment=50, symmetric=True, **options)
    found = scores(*coupled, measure, None, rate=100)
    np.testing.assert_allclose(found, expected.get_data().item(), atol=1e-9)


def test_frequencies_that_cannot_be_had_are_refused(coupled):
    with pytest.raises(corrkit.UsageError, match="need a frame rate"):
        scores(*coupled, corrkit.measure("plv", band=(8, 12)), 100)
    with pytest.raises(corrkit.InputError, match="60 to 70 Hz is empty"):
        scores(*coupled, corrkit.measure("plv", band=(60, 70)), 100, rate=100)
    with pytest.raises(corrkit.InputError, match="two thirds of the window"):
        scores(*coupled, corrkit.measure("plv", segment=100), 100)


def test_a_saved_tracker_keeps_its_rate(coupled, tmp_path):
    measure = corrkit.measure("sum", of=[{"name": "plv", "band": (8, 30)}], normalize="none")
    tracker, frames = measure.tracker(40, rate=100), np.stack(coupled, axis=1)[:50, :, None]
    for frame in frames[:-1]:
        tracker.update(*frame)
    tracker.save(tmp_path / "state.npz")
    found = corrkit.Tracker.restore(tmp_path / "state.npz").update(*frames[-1])
    assert found == pytest.approx(scores(*coupled, measure.of[0], 40, rate=100)[10])


@pytest.mark.parametrize("order", [1, 3])
def test_granger_equals_statsmodels(coupled, order):
    from statsmodels.tsa.stattools import grangercausalitytests

    found = scores(*coupled, corrkit.measure("granger", order=order), 100)
    for start in 0, 77, 200:
        table = np.stack(coupled[::-1], axis=1)[start : start + 100]
        ratio = grangercausalitytests(table, [order])[order][0]["lrtest"][0]
        assert found[start] == pytest.approx(ratio / (100 - order), abs=1e-9)


def lagged(x, y, order):
    """x's past, y's present and y's past, as rows."""
    a, b = (sliding_window_view(v, len(v) - order) for v in (x, y))
    return a[:-1], b[-1:], b[:-1]


def test_copula_transfer_entropy_equals_frites(coupled):
    from frites.core import gccmi_1d_ccc

    found = scores(*coupled, corrkit.measure("transfer_entropy", order=3), 100)
    for start in 0, 77, 200:
        expected = gccmi_1d_ccc(*lagged(*(v[start : start + 100] for v in coupled), 3))
        assert found[start] == pytest.approx(expected, abs=1e-9)


def test_transfer_entropy_by_neighbours_equals_its_formula():
    def formula(x, y):
        rows = lagged(x.mean(axis=1), y.mean(axis=1), 2)
        a, b, c = (cdist(*2 * [stats.rankdata(v, axis=1).T], "chebyshev") for v in rows)
        spaces = np.max([a, b, c], axis=0), c, np.maximum(a, c), np.maximum(b, c)
        radius = np.sort(spaces[0], axis=1)[:, [3]]
        terms = [special.digamma((each <= radius).sum(axis=1) - 1).mean() for each in spaces]
        return np.dot(terms, [1, 1, -1, -1]) / np.log(2)

    measure = corrkit.measure("transfer_entropy", order=2, estimator="neighbours", neighbours=3)
    check_measure(measure, window=24, formula=formula)


def test_only_neighbours_see_an_influence_that_is_not_monotonic():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    y = np.abs(np.roll(x, 1)) + 0.3 * noise
    copula = corrkit.measure("transfer_entropy", order=1)
    near = corrkit.measure("transfer_entropy", order=1, estimator="neighbours")
    assert scores(x, y, near, None) > 0.7
    assert max(abs(scores(x, y, copula, None)), abs(scores(y, x, near, None))) < 0.08
