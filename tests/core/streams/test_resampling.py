import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit import ArraySignal, Clock


def resampled(times, values, clock, rate=None):
    signal = ArraySignal(xr.DataArray(values, {"time": times}), rate)
    return corrkit.extract(signal, clock=clock)[:, 0]


@given(st.floats(30, 1000), st.floats(0.01, 0.2))
def test_a_slow_tone_keeps_its_size_and_time(rate, cycles):
    times, clock = np.arange(12 * rate) / rate, Clock(1.0, 0.1, 100)
    frames = resampled(times, np.sin(20 * np.pi * cycles * times), clock)
    np.testing.assert_allclose(frames, np.sin(20 * np.pi * cycles * clock.times), atol=0.025)


@given(st.floats(30, 1000), st.floats(0, 1))
def test_a_tone_that_the_clock_cannot_hold_does_not_alias(rate, share):
    times, hertz = np.arange(12 * rate) / rate, 6 + share * (rate / 2 - 6)
    frames = resampled(times, np.sin(2 * np.pi * hertz * times), Clock(1.0, 0.1, 100))
    assert np.abs(frames).max() < 0.02


def test_a_stretch_faster_than_the_usual_rate_does_not_alias():
    times = np.concatenate([np.arange(100) / 10, 10 + np.arange(1000) / 200])
    values = np.where(times < 10, 0, np.cos(2 * np.pi * 40 * times))
    assert np.abs(resampled(times, values, Clock(0.0, 0.1, 148), 10)).max() < 0.15


@pytest.mark.parametrize("step", [0.004, 0.01, 0.1])
@pytest.mark.parametrize("as_nan", [False, True])
def test_a_gap_stays_a_gap_and_does_not_spread(step, as_nan):
    times, clock = np.arange(1000) / 100, Clock(0.0, step, int(9 / step))
    lost = (times > 4) & (times < 5)
    samples = (times, np.where(lost, np.nan, 7)) if as_nan else (times[~lost], np.full(901, 7))
    frames, depth = resampled(*samples, clock).to_numpy(), 0.5 - np.abs(clock.times - 4.5)
    assert np.isnan(frames[depth > step / 2]).all()
    np.testing.assert_allclose(frames[depth < -step], 7)


def test_uneven_samples_are_placed_by_their_times(rng):
    times, clock = np.cumsum(rng.uniform(0.004, 0.016, 1000)), Clock(1.0, 0.05, 150)
    np.testing.assert_allclose(resampled(times, 3 * times, clock), 3 * clock.times, atol=1e-9)


@given(st.integers(0, 99), st.sampled_from([0.003, 0.01, 0.017, 0.08]), st.integers(1, 49))
def test_frames_do_not_depend_on_the_cut(seed, step, cut):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.choice([0.001, 0.01, 0.034, 0.1], 600, p=[0.5, 0.4, 0.08, 0.02]))
    values = np.where(rng.random(600) < 0.02, np.nan, rng.normal(size=600))
    frames = resampled(times, values, Clock(0.2, step, 50), 100)
    parts = np.concatenate([frames[:cut], frames[cut:]])
    np.testing.assert_allclose(parts, frames.to_numpy(), atol=1e-12)
