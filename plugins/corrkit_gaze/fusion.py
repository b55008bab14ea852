"""Bring maps onto one grid, and fuse them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr

from corrkit import Array, Clock

_CELLS = 64  # along the longer side of the result
_STILL = 0.01  # under the sum, so that the gates still speak when nothing moves or sounds
_SOURCE_REACH = 0.25  # of the longer side: the square in which a source's size is measured


def stretched(values: Array) -> Array:
    """Each row from 0 to 1. What is missing, and a row that does not vary, become 0."""
    rows = values.reshape(len(values), -1)
    low, high = (ends.reduce(rows, axis=1, keepdims=True) for ends in (np.fmin, np.fmax))
    varies = high - low > 1e-5 * np.abs(high)  # less is rounding
    scaled = np.divide(rows - low, high - low, out=np.zeros_like(rows), where=varies)
    return np.asarray(np.nan_to_num(scaled).reshape(values.shape))


def weighed_by_size(maps: Array, power: float) -> Array:
    """Multiply each source by a power of its area: the mass around it over the peak around it."""
    from scipy.ndimage import maximum_filter, uniform_filter

    side = int(_SOURCE_REACH * max(maps.shape[1:])) | 1
    mass, peak = (
        f(maps, (1, side, side), mode="constant") for f in (uniform_filter, maximum_filter)
    )
    area = np.divide(mass.clip(0), peak, out=np.zeros_like(maps), where=peak > 0)
    return stretched(maps * area**power)


def blank_map(height: int, width: int) -> xr.DataArray:
    """One frame (y, x) of the result for a picture of this shape."""
    shape = [max(2, round(_CELLS * side / max(height, width))) for side in (height, width)]
    centres = {dim: (np.arange(size) + 0.5) / size for dim, size in zip("yx", shape, strict=True)}
    return xr.DataArray(np.zeros(shape, np.float32), centres, ("y", "x"))


def _blurring(source: Array, target: Array, sigma: float) -> Array:
    """The matrix that blurs from one line of centres to another, by half a cell at least."""
    spacing = (source[-1] - source[0]) / (len(source) - 1) if len(source) > 1 else 1.0
    squares = (np.subtract.outer(target, source) / max(sigma, spacing / 2)) ** 2
    weights = np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)
    weights[weights < 1e-6] = 0  # denormal numbers are slow
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


@dataclass(frozen=True)
class Layer:
    """A lazy map on its own grid, whose times may begin late and end early."""

    values: xr.Variable
    late: int
    down: Array
    across: Array
    weight: float

    @classmethod
    def of(
        cls, maps: xr.DataArray, clock: Clock, frame: xr.DataArray, blur: float, weight: float
    ) -> Layer:
        """Prepare a map (time, y, x) for the grid of `frame`; `blur` is of the longer side."""
        down, across = (
            _blurring(maps[d].to_numpy(), frame[d].to_numpy(), blur * _CELLS / frame.sizes[d])
            for d in "yx"
        )
        late = round((float(maps["time"][0]) - clock.start) / clock.step)
        return cls(maps.variable, late, down, across, weight)

    def read(self, rows: slice) -> Array:
        """Rows of the job's clock on the result's grid, with nothing missing or negative."""
        own = (np.arange(rows.start, rows.stop) - self.late).clip(0, len(self.values) - 1)
        maps = np.fmax(self.values[own[0] : own[-1] + 1].to_numpy(), 0, dtype=np.float32)
        return np.asarray((self.down @ maps @ self.across.T)[own - own[0]])


@dataclass(frozen=True)
class Fusion:
    """((sound + cues) × gates × centre) ** power, from 0 to 1 in each frame."""

    frame: xr.DataArray
    sound: Layer | None
    trust: Array
    size_power: float
    cues: list[Layer]
    gates: list[Layer]
    centre: float
    power: float

    def __call__(self, rows: slice) -> Array:
        total = np.full((rows.stop - rows.start, *self.frame.shape), _STILL, np.float32)
        if self.sound:
            heard = stretched(self.sound.read(rows))
            heard = weighed_by_size(heard, self.size_power) if self.size_power else heard
            total += self.sound.weight * self.trust[rows, None, None] * heard
        for cue in self.cues:
            total += cue.weight * stretched(cue.read(rows))
        for gate in self.gates:
            total *= 1 - gate.weight * (1 - gate.read(rows).clip(0, 1))
        if self.centre:
            y, x = (self.frame[dim].to_numpy() - 0.5 for dim in "yx")
            total *= np.exp(-0.5 * np.add.outer(y**2, x**2) / self.centre**2)
        return np.asarray(stretched(total) ** self.power)
