import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import corrkit
from corrkit import Clock, extractor
from corrkit.testing import check_extractor


def timed(values, rate=100):
    dims = ("time", "channel", "feature")[: np.ndim(values)]
    return xr.DataArray(values, {"time": np.arange(len(values)) / rate}, dims)


def through(values, *steps, rate=100, clock=None):
    return corrkit.extract(timed(values, rate), *steps, clock=clock).to_numpy().squeeze()


@pytest.mark.parametrize(
    "step",
    [
        extractor("envelope"),
        extractor("bandpower", span="0.5s"),
        extractor("rhythm", span="1s", slowest_hz=2, fastest_hz=10),
        extractor("aspects"),
        extractor("delays", count=4, spacing=2),
    ],
    ids=lambda step: step.name,
)
def test_contract(step, rng):
    check_extractor(step, corrkit.ArraySignal(timed(rng.normal(size=(800, 2, 2)))))


def test_envelope_follows_the_amplitude_whatever_the_offset():
    times, clock = np.arange(5000) / 1000, Clock(0.5, 0.02, 200)
    values = 1e6 + (2 + np.sin(3 * times)) * np.sin(2 * np.pi * 170 * times)
    envelope = through(values, "envelope", rate=1000, clock=clock)
    np.testing.assert_allclose(envelope, (2 + np.sin(3 * clock.times)) / 2**0.5, rtol=0.01)


def test_band_power_is_scipys_spectrum_summed(rng):
    values, step = rng.normal(size=400), extractor("bandpower", bands=[(4, 8), (8, 30)])
    hertz, density = signal.periodogram(values[150:251], 100, np.hanning(101))
    expected = [density[(hertz >= a) & (hertz < b)].sum() * hertz[1] for a, b in step.bands]
    np.testing.assert_allclose(through(values, step, clock=Clock(2.0, 0.1, 2))[0], expected)


def test_a_band_beyond_the_rate_is_refused(rng):
    with pytest.raises(corrkit.InputError, match="from 60 to 70 Hz is empty"):
        through(rng.normal(size=400), extractor("bandpower", bands=[(60, 70)]))


@given(st.floats(0.7, 2.8))
def test_rhythm_reads_the_rate_of_sharp_beats_under_wander(hertz):
    times = np.arange(1500) / 250
    values = np.exp(40 * (np.cos(2 * np.pi * hertz * times) - 1)) + np.sin(0.8 * times)
    found = through(values, "rhythm", rate=250, clock=Clock(2.5, 0.5, 3))
    np.testing.assert_allclose(found, hertz, rtol=0.02)


@given(st.floats(0, 0.1), st.floats(1e2, 1e30))
def test_glitches_do_not_ruin_robust_scaling(share, size):
    rng = np.random.default_rng(0)
    clean, glitch = rng.normal(size=2000), rng.random(2000) < share
    scaled = through(np.where(glitch, 100 * size, 50 + 9 * clean), "robust")
    assert np.abs(scaled).max() <= 4
    assert 0.65 < scaled[~glitch].std() < 1.05
    assert np.corrcoef(scaled[~glitch], clean[~glitch])[0, 1] > 0.99


def test_robust_keeps_rare_events_and_zeroes_a_constant():
    scaled = through(np.stack([np.arange(200) % 50 == 0, np.full(200, 0.1)], axis=1), "robust")
    assert scaled[50, 0] > 0.9
    assert not scaled[1:50, 0].any()
    assert not scaled[:, 1].any()


def test_detrending_does_not_fade_a_signal_towards_its_ends(rng):
    sizes = np.std([through(rng.normal(size=80), "detrend") for _ in range(30)], axis=0).ravel()
    assert sizes[1:6].mean() == pytest.approx(sizes[20:60].mean(), rel=0.2)


def test_whitening_flattens_the_spectrum_with_no_delay(rng):
    shocks = rng.normal(size=8000)
    coloured = signal.filtfilt([1], [1, -0.6], shocks) + np.arange(8000)
    white = through(coloured - np.arange(8000), "whiten")
    assert np.corrcoef(white, shocks)[0, 1] > 0.97
    assert white.std() == pytest.approx(1, abs=0.1)
    assert np.abs(through(np.arange(99.0), "detrend")).max() < 1e-9


def test_a_smooth_signal_loses_its_ends_rather_than_jolting():
    flat = through(np.arange(200.0) ** 2, extractor("detrend", reach=3))
    np.testing.assert_allclose(flat[3:-3], -4)
    assert np.isnan(flat[[0, 2, -3, -1]]).all()


def test_delays_are_centred():
    embedded = through(np.arange(9.0), extractor("delays", count=3, spacing=2))
    assert embedded[4].tolist() == [2, 4, 6]
    np.testing.assert_array_equal(embedded[0], [np.nan, 0, 2])


def test_the_level_loses_glitches_and_the_envelope_keeps_them():
    values = np.sin(np.arange(1000) / 50)
    spiked = np.where(np.arange(1000) == 500, 1e9, values)
    level, envelope = through(spiked, "aspects", clock=Clock(1.0, 0.1, 80)).T
    np.testing.assert_allclose(level, values[100:900:10], atol=0.02)
    assert envelope.argmax() == 40


def test_rhythm_keeps_the_breathing_in_a_heart_rate():
    times, clock = np.arange(10_000) / 250, Clock(4.0, 0.25, 128)
    breath = np.sin(2 * np.pi * 0.25 * times)
    beats = np.interp(np.arange(1, 43), np.cumsum(1.1 + 0.08 * breath) / 250, times)
    since = times[:, None] - beats
    ecg = np.exp(-((since / 0.015) ** 2)) + 0.3 * np.exp(-(((since - 0.3) / 0.05) ** 2))
    found = np.ravel(through(ecg.sum(axis=1), "rhythm", rate=250, clock=clock))
    true = np.interp(clock.times, times, breath)
    assert np.corrcoef(found, true)[0, 1] > 0.95
    assert np.polyfit(true, found, 1)[0] == pytest.approx(0.08, rel=0.25)


@given(seed=st.integers(0, 1000), missing=st.sampled_from([0, 0.3]))
def test_robust_learns_each_columns_own_median_and_bulk(seed, missing):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(2, (40 + seed % 2, 5))
    values[rng.random(values.shape) < missing] = np.nan
    values[:, 2], values[:, 3], values[:, 4] = 0, 7.7, np.nan
    values[:3, 2] = 1, -2, 9  # it rests, but for three events
    state, free = extractor("robust").calibrate(timed(values)), values[:, :2]
    centre = np.nanmedian(free, axis=0)
    bulk = np.nanquantile(abs(free - centre), 0.8, axis=0) / 1.2816
    np.testing.assert_allclose(state["centre"], [*centre, 0, 7.7, 0], atol=1e-12)
    np.testing.assert_allclose(state["spread"], [*bulk, 2, np.inf, np.inf])


@pytest.mark.parametrize("step", ["detrend", "whiten"])
def test_a_missing_frame_does_not_spread_through_a_filter(step, rng):
    values = rng.normal(size=1500)
    values[700] = np.nan
    assert np.flatnonzero(np.isnan(through(values, step))).tolist() == [700]
