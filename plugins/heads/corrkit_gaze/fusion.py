"""Bring maps onto one grid, and fuse them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import xarray as xr

from corrkit import Array, blur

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


def _resized(values: Array, down: Array, across: Array, sigmas: list[float]) -> Array:
    fine = np.asarray(down @ np.fmax(values, 0, dtype=np.float32) @ across.T)
    return blur(fine, [0, *sigmas], average=True)


def _interpolation(source: Array, target: Array) -> Array:
    """The matrix from one line of centres to another: each is a mean of the nearest."""
    spacing = max(np.ptp(line) / max(1, len(line) - 1) for line in (source, target))
    apart = np.abs(np.subtract.outer(target.clip(source[0], source[-1]), source))
    weights = (1 - apart / spacing).clip(0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def on_grid(maps: xr.DataArray, times: Array, frame: xr.DataArray, sigma: float) -> xr.DataArray:
    """A map (time, y, x) at these times on the grid of `frame`, with nothing missing or negative.

    `sigma` blurs it, by this fraction of the longer side.
    """
    down, across = (_interpolation(maps[d].to_numpy(), frame[d].to_numpy()) for d in "yx")
    resized: xr.DataArray = xr.apply_ufunc(
        _resized,
        maps.reset_coords(drop=True),
        input_core_dims=[["y", "x"]],
        output_core_dims=[["y", "x"]],
        exclude_dims={"y", "x"},
        kwargs={"down": down, "across": across, "sigmas": [sigma * _CELLS] * 2},
        dask="parallelized",
        output_dtypes=[np.float32],
        dask_gufunc_kwargs={"output_sizes": dict(frame.sizes)},
    )
    return resized.assign_coords(frame.coords).reindex(time=times, method="nearest")


def each_frame(
    function: Callable[..., Array], maps: xr.DataArray, *arguments: float
) -> xr.DataArray:
    """Apply a function of whole frames (time, y, x) to a map, lazily if the map is lazy."""
    result: xr.DataArray = xr.apply_ufunc(
        function, maps, *arguments, dask="parallelized", output_dtypes=[maps.dtype]
    )
    return result


def fused(
    terms: list[xr.DataArray], gates: list[xr.DataArray], blank: xr.DataArray, centre: float
) -> xr.DataArray:
    """The sum of the terms, times the gates and a centre bias, from 0 to 1 in each frame."""
    total = sum(terms, blank + np.float32(_STILL))
    for gate in gates:
        total = total * gate
    if centre:
        squared = (blank["y"] - 0.5) ** 2 + (blank["x"] - 0.5) ** 2
        total = total * np.exp(-0.5 * squared / centre**2).astype(np.float32)
    return each_frame(stretched, total)
