"""Filters along time. They use the neighbours that exist, so ends and gaps do not spread."""

from __future__ import annotations

import numpy as np
import xarray as xr
from pydantic import Field

from corrkit import Array, Length, StreamStep, frames, jit


def floats(block: xr.DataArray) -> Array:
    """A block's values as floats, in float32 if they fit."""
    return np.ascontiguousarray(block.to_numpy(), np.result_type(block.dtype, np.float32))


@jit
def _moving_mean(values: Array, weights: Array, balanced: bool) -> Array:
    count, width = values.shape
    reach, zero = len(weights) // 2, values.dtype.type(0)
    means, mass = np.zeros_like(values), np.empty(width, values.dtype)
    for t in range(count):
        mass[:] = 0
        for u in range(max(0, t - reach), min(count, t + reach + 1)):
            weight, partner = weights[u - t + reach], 2 * t - u if balanced else u
            if not 0 <= partner < count:
                continue
            for i in range(width):
                known = np.isfinite(values[u, i]) & np.isfinite(values[partner, i])
                means[t, i] += weight * values[u, i] if known else zero
                mass[i] += weight if known else zero
        for i in range(width):
            means[t, i] = means[t, i] / mass[i] if np.isfinite(values[t, i]) else np.nan
    return means


def moving_mean(values: Array, weights: Array, balanced: bool = False) -> Array:
    """The weighted mean of each row's known neighbours in (time, ...); NaN where it is missing.

    If `balanced`, a neighbour counts only with its opposite, so that a trend has no jolt at an end.
    """
    rows = np.require(values.reshape(len(values), -1), requirements=["C", "W"])
    return _moving_mean(rows, weights.astype(values.dtype), balanced).reshape(values.shape)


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
        mean = moving_mean(values, np.ones(2 * self.margin(step)[0] + 1), balanced=True)
        return block.copy(deep=False, data=np.subtract(values, mean, out=mean))


class Smooth(StreamStep):
    """A Gaussian blur over time and, if asked, over neighbouring cells."""

    name = "smooth"

    span: Length = Field(default="0.2s", description="The standard deviation in time.")
    neighbours: float = Field(default=0.0, ge=0, description="The same across cells.")

    def margin(self, step: float) -> tuple[int, int]:
        reach = 3 * frames(self.span, step)
        return reach, reach

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values = moving_mean(floats(block), bell(frames(self.span, step)))
        for axis in range(1, values.ndim - 1) if self.neighbours else ():
            values = moving_mean(values.swapaxes(0, axis), bell(self.neighbours)).swapaxes(0, axis)
        return block.copy(deep=False, data=values)


def bell(sigma: float) -> Array:
    """Gaussian weights out to three standard deviations."""
    reach = int(np.ceil(3 * sigma))
    return np.exp(-0.5 * (np.arange(-reach, reach + 1) / (sigma or 1)) ** 2)
