"""What `compare` looks at in a sensor's channel when nothing is known about it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field

import corrkit
from corrkit import Array, Clock, FeatureExtractor, Resample, jit

_REACH = 3  # samples on each side that judge a sample
_SPAN = 2  # ticks on each side that make most of a frame
_MISSED = 0.26  # of their samples: one tick's worth may be missing
_WILD = 8.0  # median deviations


@jit
def _middle(values: Array, count: int) -> float:
    """The median of the first few values, which it sorts."""
    for i in range(1, count):
        while i and values[i - 1] > values[i]:
            values[i - 1], values[i] = values[i], values[i - 1]
            i -= 1
    return float(values[(count - 1) // 2] + values[count // 2]) / 2


@jit
def _of_seven(a: float, b: float, c: float, d: float, e: float, f: float, g: float) -> float:
    """Their median, with no branches."""
    a, f, b, g = min(a, f), max(a, f), min(b, g), max(b, g)
    a, d, c, e = min(a, d), max(a, d), min(c, e), max(c, e)
    b, d, f = max(a, b), min(d, f), max(d, f)
    c, g = min(c, g), max(c, g)
    c, d, g = min(c, d), min(max(c, d), g), max(max(c, d), g)
    e = min(e, f)
    b, e = min(b, e), max(b, e)
    return min(max(b, d), e)


@jit
def _calm(times: Array, series: Array, within: float) -> Array:
    """The samples that have all their neighbours, and are not wild: a quick pass for most."""
    calm = np.zeros(len(series), np.bool_)
    for i in range(len(series) - 2 * _REACH):
        a, b, c, own = series[i], series[i + 1], series[i + 2], series[i + 3]
        e, f, g = series[i + 4], series[i + 5], series[i + 6]
        m = _of_seven(a, b, c, own, e, f, g)
        off = abs(own - m)
        usual = _of_seven(
            abs(a - m), abs(b - m), abs(c - m), off, abs(e - m), abs(f - m), abs(g - m)
        )
        near = max(times[i + 6] - times[i + 3], times[i + 3] - times[i]) < within
        known = abs(a + b + c + own + e + f + g) < np.inf  # isfinite of a sum is optimised away
        calm[i + 3] = near & known & (off <= _WILD * usual)
    return calm


@jit
def _mended(times: Array, values: Array, within: float) -> Array:
    """Hampel's filter: a wild sample, or a lone missing one, becomes its neighbours' median."""
    out, near = values.copy(), np.empty(2 * _REACH + 1)
    for column in range(values.shape[1]):
        for place in np.flatnonzero(~_calm(times, values[:, column].copy(), within)):
            row = int(place)
            count = 0
            for other in range(max(0, row - _REACH), min(len(values), row + _REACH + 1)):
                if np.isfinite(values[other, column]) and abs(times[other] - times[row]) < within:
                    near[count] = values[other, column]
                    count += 1
            if count > _REACH:
                median = _middle(near, count)
                for i in range(count):
                    near[i] = abs(near[i] - median)
                if not abs(values[row, column] - median) <= _WILD * _middle(near, count):
                    out[row, column] = median
    return out


def _bridged(times: Array, values: Array, spans: Array) -> Array:
    inside = np.searchsorted(spans.ravel(), times, "right") % 2 == 1
    for column in () if inside.all() else values.T:
        column[inside] = np.interp(times[inside], times[~inside], column[~inside])
    return values


class Aspects(FeatureExtractor):
    """Each channel's level, without its glitches, and its envelope, along a cell dim ``aspect``.

    A force shows in the level. An EMG, a vibration or a train of spikes shows in the envelope.
    """

    name = "aspects"

    envelope: bool = Field(default=True, description="False leaves the level alone.")
    skip: tuple[tuple[float, float], ...] = Field(
        default=(), description="Spans of seconds, in order, whose samples count as missing."
    )
    steps: tuple[float, ...] = Field(
        default=(), description="Times, in order, at which the level or the gain steps."
    )

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        level = Resample().context(step, sample_step)[0] + (_REACH + 1) * sample_step
        reach = max(level, corrkit.extractor("envelope").context(step, sample_step)[0])
        reach += 0 if self.envelope else _SPAN * step  # to the far end of a bridge
        return reach, reach

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        flat = block.to_numpy().reshape(len(block), math.prod(block.shape[1:]))
        times, values = (np.require(v, float, ["C", "W"]) for v in (block["time"].data, flat))
        if self.skip:
            skipped = np.searchsorted(np.ravel(self.skip), times, "right") % 2 == 1
            values = np.where(skipped[:, None], np.nan, values)
            if not self.envelope:
                values = _bridged(times, values, self._brief(clock))
            block = block.copy(deep=False, data=values.reshape(block.shape))
        mended = _mended(times, values, (_REACH + 0.5) / block.attrs["rate"])
        level = Resample().extract(block.copy(deep=False, data=mended.reshape(block.shape)), clock)
        aspects = {"level": level}
        if self.envelope:
            aspects["envelope"] = corrkit.extractor("envelope").extract(block, clock)
        both = np.stack([each.to_numpy() for each in aspects.values()], axis=-2)
        both[self._spoilt(clock)] = np.nan
        coords: dict[Any, Any] = {k: v for k, v in level.coords.items() if "feature" not in v.dims}
        coords["aspect"] = list(aspects)
        if self.steps:  # no later filter may cross one
            passed = np.searchsorted(self.steps, clock.times - [[clock.step], [0]])
            coords["segment_start"] = "time", passed[1] > passed[0]
        return xr.DataArray(both, coords, (*level.dims[:-1], "aspect", "feature"))

    def _brief(self, clock: Clock) -> Array:
        """The skipped spans that a straight line bridges, since they lie between two updates."""
        spans = np.reshape(self.skip, (-1, 2))
        brief = spans[:, 1] - spans[:, 0] < _SPAN * clock.step
        return np.asarray(spans[brief & (not self.envelope)])

    def _spoilt(self, clock: Clock) -> Array:
        """The ticks whose filters span a step, or miss many of their samples."""
        ends = clock.times + _SPAN * clock.step * np.array([[-1], [1]])
        before, after = np.searchsorted(self.steps, ends)
        if not self.skip:
            return np.asarray(after > before)
        lengths = np.diff(self.skip, axis=1)[:, 0]
        lengths[np.isin(np.ravel(self.skip)[::2], self._brief(clock)[:, 0])] = 0
        lost = np.repeat(np.cumsum(lengths), 2)
        missed = np.diff(np.interp(ends, np.ravel(self.skip), np.r_[0, lost[:-1]]), axis=0)[0]
        return np.asarray((after > before) | (missed > _MISSED * 2 * _SPAN * clock.step))
