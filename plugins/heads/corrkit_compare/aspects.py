"""What `compare` looks at in a sensor's channel when nothing is known about it."""

from __future__ import annotations

import math

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array, Clock, FeatureExtractor, Resample, jit

_REACH = 3  # samples on each side that judge a sample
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
def _mended(times: Array, values: Array, within: float) -> Array:
    """Hampel's filter: a wild sample, or a lone missing one, becomes its neighbours' median."""
    out, near = values.copy(), np.empty(2 * _REACH + 1)
    for row in range(len(values)):
        for column in range(values.shape[1]):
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


class Aspects(FeatureExtractor):
    """Each channel's level, without its glitches, and its envelope, along a cell dim ``aspect``.

    A force shows in the level. An EMG, a vibration or a train of spikes shows in the envelope.
    """

    name = "aspects"

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        level = Resample().context(step, sample_step)[0] + (_REACH + 1) * sample_step
        reach = max(level, corrkit.extractor("envelope").context(step, sample_step)[0])
        return reach, reach

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        flat = block.to_numpy().reshape(len(block), math.prod(block.shape[1:]))
        times, values = (np.require(v, float, ["C", "W"]) for v in (block["time"].data, flat))
        mended = _mended(times, values, (_REACH + 0.5) / block.attrs["rate"])
        level = Resample().extract(block.copy(deep=False, data=mended.reshape(block.shape)), clock)
        envelope = corrkit.extractor("envelope").extract(block, clock)
        both = np.stack([level.to_numpy(), envelope.to_numpy()], axis=-2)
        coords = {**envelope.coords, "aspect": ["level", "envelope"]}
        return xr.DataArray(both, coords, (*level.dims[:-1], "aspect", "feature"))
