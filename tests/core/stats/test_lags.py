import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

import corrkit
from tests.core.scoring.test_correspond import Pearson


def timed(values, start=0.0):
    return xr.DataArray(values, {"time": start + np.arange(len(values)) / 25})


@settings(max_examples=4, deadline=None)
@given(st.integers(-700, 700), st.booleans())
def test_any_lag_that_was_asked_for_is_found_however_the_recordings_overlap(lag, swap):
    rng = np.random.default_rng(0)
    source = rng.normal(size=4000)
    take = timed(source[1500:2300] ** 2 + rng.normal(size=800))
    recorder = timed(source[1500 - lag :][:1400])
    evidence = corrkit.significance(*(take, recorder)[:: -1 if swap else 1], max_lag="30s")
    assert (evidence.found, evidence.lag_frames) == (True, -lag if swap else lag)
    assert evidence.searched == pytest.approx((-30, 30))


def test_the_shortlist_finds_an_excerpt_for_any_measure(rng):
    whole = rng.normal(size=20_000)
    excerpt = whole[15_000:15_400] + rng.normal(size=400)
    evidence = corrkit.significance(timed(excerpt), timed(whole), Pearson(), max_lag="1h")
    assert (evidence.found, evidence.lag_frames, evidence.rival) == (True, 15_000, None)
    assert float(evidence.shortlist.idxmax()) == pytest.approx(600)
    assert float(evidence.by_time["time"].max()) < 16


def test_an_excerpt_that_occurs_twice_has_a_rival(rng):
    whole = rng.normal(size=3000)
    whole[2000:2400] = whole[500:900]
    evidence = corrkit.significance(timed(whole[500:900]), timed(whole), max_lag="100s")
    assert sorted([evidence.lag, evidence.rival]) == pytest.approx([20, 80], abs=0.02)


def test_a_lag_beyond_the_search_does_not_wrap_round_into_it(rng):
    x = rng.normal(size=200)
    assert not corrkit.significance(x, np.roll(x, 60), max_lag=40).found
    y = np.concatenate([rng.normal(size=150), x[:50]])
    evidence = corrkit.significance(x, y, max_lag=60)  # where 150 would wrap to -50
    assert not evidence.found


def test_a_long_search_is_corrected_for_its_length(rng):
    tests = [corrkit.significance(*rng.normal(size=(2, 500)), max_lag=400) for _ in range(10)]
    assert sum(evidence.p_value <= 0.1 for evidence in tests if evidence.p_value) <= 2


def test_no_lag_is_further_than_was_asked(rng):
    x = gaussian_filter1d(rng.normal(size=1000), 3)
    assert corrkit.significance(x, np.roll(x, 4), max_lag="0.26s", rate=10).lag <= 0.26 + 1e-9


@pytest.mark.parametrize(("shape", "sign"), [(np.tanh, 1), (np.negative, -1), (np.abs, 0)])
def test_the_sign_tells_a_rise_from_a_fall(rng, shape, sign):
    x = rng.normal(size=800)
    evidence = corrkit.significance(x, shape(np.roll(x, 2)) + rng.normal(0, 0.3, 800), max_lag=5)
    assert (evidence.found, evidence.sign, evidence.rival) == (True, sign, None)


def test_an_echo_is_a_rival(rng):
    x = rng.normal(size=1500)
    evidence = corrkit.significance(x, 0.95 * np.roll(x, 8) - np.roll(x, 2), max_lag=12)
    assert sorted([evidence.lag, evidence.rival]) == pytest.approx([2, 8], abs=0.2)


def test_the_error_bar_holds_the_true_lag_and_is_not_much_wider(rng):
    misses, bars = [], []
    for _ in range(40):
        x, noise = gaussian_filter1d(rng.normal(size=(2, 6100)), 30)
        y = x[:6000:10] + noise[:6000:10]
        evidence = corrkit.significance(x[33::10][:600], y, max_lag=15, surrogates=99)
        if evidence.found:
            misses.append(abs(evidence.lag - 3.3))
            bars.append(evidence.lag_error)
    assert len(bars) > 30
    assert np.mean(np.greater(misses, bars)) <= 0.1
    assert np.median(bars) < 2 * np.quantile(misses, 0.95)


def test_a_plain_relation_gets_a_p_value_far_below_one_in_the_surrogates(rng):
    x = rng.normal(size=1000)
    assert corrkit.significance(x, x + rng.normal(size=1000), surrogates=199).p_value < 1e-6


def test_a_job_searches_the_part_that_only_one_side_recorded(rng, tmp_path):
    source = rng.normal(size=1400)
    recording = corrkit.Recording("pair", {"x": timed(source[500:1250]), "y": timed(source)})
    recipe = corrkit.load_recipe("compare", {"search.max_lag": "30s"})
    evidence = corrkit.Job(recipe, recording, tmp_path).evidence()
    assert (evidence.found, evidence.lag_frames) == (True, 500)
