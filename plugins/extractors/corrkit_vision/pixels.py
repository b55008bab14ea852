"""Raw pixels, and the grid of blocks that every picture feature lies on."""

from __future__ import annotations

import numpy as np
import xarray as xr
from pydantic import Field

from corrkit import Array, Clock, FeatureExtractor, InputError


def longest_hold(step: float, sample_step: float) -> float:
    """The seconds across which two frames still count as neighbours."""
    return max(0.4, 2 * step, 2 * sample_step)


def grid_of(block: xr.DataArray, size: int) -> tuple[int, int]:
    """The rows and columns of whole blocks of `size` pixels in a block of frames."""
    if block.dims[1:3] != ("row", "column"):
        raise InputError(f"expected pictures, but the samples have the dims {block.dims}")
    height, width = block.shape[1:3]
    if min(height, width) < size:
        raise InputError(
            f"the picture, {width} x {height}, is smaller than a block of {size} pixels"
        )
    return height // size, width // size


def on_grid(values: Array, block: xr.DataArray, size: int) -> xr.DataArray:
    """Label values (time, y, x, feature) with the blocks' centres, as fractions of the picture."""
    centres = {
        dim: (np.arange(count) + 0.5) * size / pixels
        for dim, count, pixels in zip("yx", values.shape[1:], block.shape[1:], strict=False)
    }
    return xr.DataArray(values, centres, ("time", "y", "x", "feature"))


class Pixels(FeatureExtractor):
    """The frame nearest to each tick as (time, y, x, feature), from 0 to 255."""

    name = "pixels"

    block: int = Field(default=1, ge=1, description="Average squares of this many pixels a side.")

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        return longest_hold(step, sample_step), sample_step / 2

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        (rows, columns), size = grid_of(block, self.block), self.block
        before, after = self.context(clock.step, 1 / block.attrs["rate"])
        times = np.concatenate([[-np.inf], block["time"].to_numpy()])
        shown = np.searchsorted(times, clock.times + 0.999 * after) - 1
        known = clock.times - times[shown] <= before
        images = block.to_numpy()[shown[known] - 1, : rows * size, : columns * size]
        colors = 3 if block.ndim == 4 else 1
        values = np.full((len(clock), rows, columns, colors), np.nan, np.float32)
        squares = images.reshape(len(images), rows, size, columns, size, colors)
        values[known] = squares.sum(axis=2, dtype=np.float32).sum(axis=3) / size**2
        return on_grid(values, block, size)
