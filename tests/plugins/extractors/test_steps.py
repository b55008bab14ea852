import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit import extractor


def through(values, *steps, dims=None):
    dims = dims or ("time", *"yx"[: values.ndim - 2], "feature")
    coords = {"time": np.arange(len(values)) / 25} | {
        d: np.arange(n) + 0.5 for d, n in zip(dims[1:-1], values.shape[1:], strict=False)
    }
    return corrkit.extract(xr.DataArray(values, coords, dims), *steps).compute()


@given(st.integers(1, 6), st.sets(st.integers(0, 39), max_size=5))
def test_highpass_takes_away_the_mean_of_the_known_pairs_of_neighbours(reach, gaps):
    values = np.random.default_rng(reach).normal(size=(40, 2))
    values[list(gaps)] = np.nan
    padded = np.pad(values, ((reach, reach), (0, 0)), constant_values=np.nan)
    spans = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1, axis=0)
    mean = np.ma.masked_invalid((spans + spans[..., ::-1]) / 2).mean(axis=-1).filled(np.nan)
    result = through(values, extractor("highpass", span=2 * reach + 1))
    np.testing.assert_allclose(result, values - mean, atol=1e-12)


def test_highpass_leaves_nothing_of_a_trend_even_at_the_ends():
    np.testing.assert_allclose(through(np.arange(40.0)[:, None], "highpass"), 0, atol=1e-12)


def test_difference_is_numpys_gradient(rng):
    values = rng.normal(size=(20, 2))
    both = through(values, extractor("difference", keep=True, weight=2))
    np.testing.assert_allclose(both, np.hstack([values, 2 * np.gradient(values, axis=0)]))


def test_standardize_gives_unit_variance_and_keeps_constants_at_zero(rng):
    values = rng.normal(5, [3, 0, 0.01], size=(200, 3))
    result = through(values, "standardize")
    np.testing.assert_allclose(result.mean("time"), 0, atol=1e-9)
    np.testing.assert_allclose(result.std("time"), [1, 0, 1], atol=1e-9)


def test_a_floor_keeps_the_noise_of_still_cells_small(rng):
    values = rng.normal(size=(200, 10, 4)) * np.array([1] * 9 + [0.01])[:, None]
    energy = (through(values, extractor("standardize", per="cell", floor=1)) ** 2).sum("feature")
    assert energy[:, :9].mean() == pytest.approx(0.5, abs=0.05)
    assert energy[:, 9].mean() < 1e-3


def test_decibels_do_not_depend_on_the_recordings_level(rng):
    power = rng.exponential(size=(50, 3))
    power[:5] = 0
    np.testing.assert_allclose(through(power, "decibels"), through(1e-6 * power, "decibels"))
    np.testing.assert_allclose(through(power, "decibels")[:5], -30)


def test_autogain_levels_loud_and_quiet_stretches_and_gates_noise(rng):
    sizes = np.repeat([100.0, 3.0, 0.01], 100)[:, None]
    result = through(rng.normal(size=(300, 8)) * sizes, extractor("autogain", gate=0.01))
    energy = (result**2).sum("feature")
    np.testing.assert_allclose([energy[30:70].mean(), energy[130:170].mean()], 1, atol=0.1)
    assert not energy[240:].any()


def test_cells_join_blocks_and_sit_at_their_centres(rng):
    values = rng.normal(size=(3, 5, 6, 2)).astype(np.float32)
    cells = through(values, extractor("cells", size=3, stride=2))
    np.testing.assert_array_equal(cells[:, 1, 1], values[:, 2:5, 2:5].reshape(3, -1))
    assert (cells["y"].values.tolist(), cells["x"].values.tolist()) == ([1.5, 3.5], [1.5, 3.5])


@pytest.mark.parametrize("features", [6, 200])
def test_demean_removes_each_components_mean(rng, features):
    values = rng.normal(size=(4, features))
    result = through(values, extractor("demean", components=2))
    for first in (0, 1):
        part = values[:, first::2]
        np.testing.assert_allclose(result[:, first::2], part - part.mean(axis=1, keepdims=True))
