"""Filters along time. They use the neighbours that exist, so ends and gaps do not spread."""

from __future__ import annotations

import numpy as np
import xarray as xr
from pydantic import Field

from corrkit import Array, Length, StreamStep, blur, blur_reach, frames, jit


def floats(block: xr.DataArray) -> Array:
    """A block's values as floats, in float32 if they fit."""
    return np.ascontiguousarray(block.to_numpy(), np.result_type(block.dtype, np.float32))


@jit
def _less_moving_mean(values: Array, reach: int) -> Array:
    """A neighbour counts only with its opposite, so that a trend has no jolt at an end or a gap."""
    count, width = values.shape
    zero, two = values.dtype.type(0), values.dtype.type(2)
    out, mass = values.copy(), np.empty(width, values.dtype)
    for t in range(count):
        mass[:] = 1
        for k in range(1, min(reach, t, count - 1 - t) + 1):
            for i in range(width):
                known = np.isfinite(values[t - k, i]) & np.isfinite(values[t + k, i])
                out[t, i] += values[t - k, i] + values[t + k, i] if known else zero
                mass[i] += two if known else zero
        for i in range(width):
            out[t, i] = values[t, i] - out[t, i] / mass[i]
    return out


class Difference(StreamStep):
    """The change per frame: the central difference, or a one-sided one at an end or a gap."""

    name = "difference"

    keep: bool = Field(default=False, description="Append it to the features, not replace them.")
    weight: float = Field(default=1.0, description="Multiplies the difference.")

    def margin(self, step: float) -> tuple[int, int]:
        return 1, 1

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values = floats(block)
        steps = np.full((len(values) + 1, *values.shape[1:]), np.nan, values.dtype)
        steps[1:-1] = np.diff(values, axis=0)
        back, ahead = steps[:-1], steps[1:]
        central = np.where(
            np.isnan(back), ahead, np.where(np.isnan(ahead), back, (back + ahead) / 2)
        )
        if not self.keep:
            return block.copy(data=self.weight * central)
        both = np.concatenate([values, self.weight * central], axis=-1)
        coords = {name: c for name, c in block.coords.items() if "feature" not in c.dims}
        return xr.DataArray(both, coords, block.dims)


class Highpass(StreamStep):
    """What is left when a centred moving average is taken away."""

    name = "highpass"

    span: Length = Field(default="0.6s", description="Of the average; made odd, and at least 3.")

    def margin(self, step: float) -> tuple[int, int]:
        reach = max(1, frames(self.span, step) // 2)
        return reach, reach

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values = floats(block)
        rows = np.require(values.reshape(len(values), -1), requirements=["C", "W"])
        quick = _less_moving_mean(rows, self.margin(step)[0])
        return block.copy(deep=False, data=quick.reshape(values.shape))


class Smooth(StreamStep):
    """A Gaussian blur over time and, if asked, over neighbouring cells."""

    name = "smooth"

    span: Length = Field(default="0.2s", description="The standard deviation in time.")
    neighbours: float = Field(default=0.0, ge=0, description="The same across cells.")

    def margin(self, step: float) -> tuple[int, int]:
        reach = blur_reach(frames(self.span, step))
        return reach, reach

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        sigmas = frames(self.span, step), *[self.neighbours] * (block.ndim - 2)
        return block.copy(deep=False, data=blur(floats(block), sigmas, average=True))
