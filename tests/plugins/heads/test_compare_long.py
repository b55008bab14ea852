"""The quick forms that long recordings take, against plain ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corrkit
from corrkit_compare import aspects, recording
from tests import formulas


@settings(max_examples=20)
@given(seed=st.integers(0, 1000), hole=st.sampled_from([np.nan, np.inf]))
def test_glitches_are_mended_as_hampel_does(seed, hole):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy((1000, 2)).round(seed % 3)
    values[rng.random(values.shape) < 0.02] = hole
    known = np.pad(np.where(np.isfinite(values), values, np.nan), ((3, 3), (0, 0)), "empty")
    known[:3] = known[-3:] = np.nan
    near = np.lib.stride_tricks.sliding_window_view(known, 7, axis=0)
    median = np.nanmedian(near, axis=-1)
    calm = abs(values - median) <= 8 * np.nanmedian(abs(near - median[..., None]), axis=-1)
    wanted = np.where(calm | (np.isfinite(near).sum(axis=-1) < 4), values, median)
    np.testing.assert_array_equal(aspects._mended(np.arange(1000.0), values, 3.5), wanted)


@pytest.mark.parametrize(("cells", "shifts"), [(1, 5), (3, 64), (4, 70)])
def test_a_scan_along_the_band_equals_the_formula(rng, cells, shifts):
    x, y, starts = rng.normal(size=(120, 1, 3)), rng.normal(size=(40, cells, 2)), np.array([0, 17])
    scores = corrkit.measure("hsic", bandwidth=(5, 3)).scan(x, y, 12, starts, shifts, 0)
    for row, shift, cell in np.ndindex(scores.shape):
        a, b = x[starts[row] + shift :][:12, 0], y[starts[row] :][:12, cell]
        assert scores[row, shift, cell] == pytest.approx(formulas.hsic(a, b, (5, 3)), rel=1e-10)


def test_artefacts_are_found_in_every_stretch_of_a_long_log(rng, monkeypatch):
    monkeypatch.setattr(recording, "_AT_ONCE", 500)
    x, y = rng.normal(size=(2, 1500))
    for start in (200, 490, 1300):
        x[start : start + 20] = y[start : start + 20] = -999
    answer = corrkit.compare(*(pd.Series(v, np.arange(1500) / 10) for v in (x, y)))
    assert not answer["found"]
    np.testing.assert_allclose(answer["ignored_s"], [21, 49.5, 50.5, 131], atol=0.2)


def test_long_noise_has_next_to_no_changes_of_gain(rng):
    assert len(corrkit.shared_artefacts(*rng.normal(size=(2, 500_000))).spans) <= 2
