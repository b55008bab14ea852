"""Bring samples of any rate, even or not, onto a clock."""

from __future__ import annotations

import math

import numpy as np
import xarray as xr

from corrkit.interfaces.component import Array
from corrkit.interfaces.extractor import FeatureExtractor
from corrkit.timebase.clock import GAP, Clock

_REACH = 5  # steps on each side of the low-pass filter
_CUTOFF = 0.4  # cycles a step, so that the filter has closed by the clock's Nyquist frequency
_SAME_RATE = 1.02
_CROWD = 3  # samples within one usual step


class Resample(FeatureExtractor):
    """The samples themselves on the clock, low-passed first if they are faster. Gaps stay NaN."""

    name = "resample"

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        reach = (GAP + 1) * sample_step + (_REACH * step if step > _SAME_RATE * sample_step else 0)
        return reach, reach

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        if "feature" not in block.dims:
            block = block.expand_dims("feature", axis=-1)
        times, sample_step = block["time"].to_numpy(), 1 / block.attrs["rate"]
        dtype = np.result_type(block.dtype, np.float32)
        values = block.to_numpy().reshape(len(times), math.prod(block.shape[1:])).astype(dtype)
        times, values = _thinned(times, values, clock.origin, sample_step)
        if clock.step <= _SAME_RATE * sample_step:
            frames = _interpolate(times, values, clock.times, sample_step)
        else:
            frames = _decimate(times, values, clock, sample_step)
        coords = {name: c for name, c in block.coords.items() if c.dims and "time" not in c.dims}
        shaped = frames.reshape(len(clock), *block.shape[1:]).astype(dtype)
        return xr.DataArray(shaped, {"time": clock.times, **coords}, block.dims)


def _thinned(times: Array, values: Array, origin: float, sample_step: float) -> tuple[Array, Array]:
    """Average bursts of samples, of which interpolation would pick one and alias the rest."""
    if not (times[_CROWD - 1 :] - times[: 1 - _CROWD] < sample_step).any():
        return times, values
    slots = np.floor((times - origin) / sample_step + 0.5)
    _, firsts, counts = np.unique(slots, return_index=True, return_counts=True)
    starts = np.union1d(firsts, np.flatnonzero(np.repeat(counts < _CROWD, counts)))
    sizes = np.diff(starts, append=len(times))
    later = np.add.reduceat(times - np.repeat(times[starts], sizes), starts) / sizes
    return times[starts] + later, np.add.reduceat(values, starts, dtype=float) / sizes[:, None]


def _interpolate(times: Array, values: Array, ticks: Array, sample_step: float) -> Array:
    """Straight lines between neighbouring samples; a tick on a sample takes that one alone."""
    from corrkit.streams.filtering import interpolated

    times, ticks = (np.require(v, float, ["C", "W"]) for v in (times, ticks))
    values = np.require(values, requirements=["C", "W"])
    return interpolated(times, values, ticks, 1e-4 * sample_step, GAP * sample_step)


def _decimate(times: Array, values: Array, clock: Clock, sample_step: float) -> Array:
    """A windowed sinc over a finer even grid, weighted anew where some of the grid is missing."""
    from corrkit.streams.filtering import low_passed

    ratio = clock.step / sample_step
    # A grid that misses the samples is made finer, lest interpolation's images fold back.
    factor = round(ratio) if abs(ratio - round(ratio)) < 1e-6 else math.ceil(2 * ratio - 1e-6)
    offsets = np.arange(-_REACH * factor, _REACH * factor + 1) / factor
    taps = np.sinc(2 * _CUTOFF * offsets) * np.cos(np.pi * offsets / (2 * _REACH)) ** 2
    first, last = clock.first - _REACH, clock.first + len(clock) - 1 + _REACH
    grid = clock.origin + np.arange(first * factor, last * factor + 1) * (clock.step / factor)
    fine = _interpolate(times, values, grid, sample_step)
    return low_passed(np.ascontiguousarray(fine.T), taps, factor)
