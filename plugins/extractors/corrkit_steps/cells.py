"""Steps that work across a stream's cells and within each."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from corrkit import InputError, StreamStep
from corrkit_steps.filters import floats

_FEW_FEATURES = 64


def _mean_of_runs(coord: xr.Variable, stride: int, dim: Any, size: int) -> xr.Variable:
    along = np.moveaxis(coord.to_numpy(), axis := coord.dims.index(dim), 0)
    total = sum(along[k : len(along) - size + k + 1 : stride] for k in range(size))
    return xr.Variable(coord.dims, np.moveaxis(np.divide(total, size), 0, axis))


class Cells(StreamStep):
    """Join neighbouring cells, such as a grid's blocks, into larger ones with all features."""

    name = "cells"

    size: int = Field(default=4, ge=1, description="Cells joined along each cell dim.")
    stride: int | None = Field(default=None, ge=1, description="Less than the size, to overlap.")

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        dims, stride = block.dims[1:-1], self.stride or self.size
        sizes = [min(self.size, block.sizes[dim]) for dim in dims]
        values = np.ascontiguousarray(block.to_numpy())
        # As one opaque item a cell's features are copied whole, which is several times quicker.
        items = values.view(f"V{values.shape[-1] * values.itemsize}")[..., 0]
        spans = sliding_window_view(items, sizes, axis=tuple(range(1, len(dims) + 1)))
        chosen = spans[(slice(None), *[slice(None, None, stride)] * len(dims))].copy()
        joined = chosen.reshape(*chosen.shape[: len(dims) + 1], -1).view(values.dtype)
        coords = {}
        for name, coord in block.coords.variables.items():  # a place is the mean of those joined
            inner = [
                (dim, size) for dim, size in zip(dims, sizes, strict=True) if dim in coord.dims
            ]
            if "feature" not in coord.dims and (not inner or coord.dtype.kind in "iuf"):
                coords[name] = functools.reduce(
                    lambda c, run: _mean_of_runs(c, stride, *run), inner, coord
                )
        return xr.DataArray(joined, coords, block.dims)


class Demean(StreamStep):
    """Take each cell's mean from its features. Of motion, that leaves how the cell deforms."""

    name = "demean"

    components: int = Field(
        default=1,
        ge=1,
        description="Features that alternate, each with its own mean: 2 for motion.",
    )

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values, count = floats(block), block.shape[-1]
        if count % self.components:
            raise InputError(
                f"demean cannot split {count} features into {self.components} components"
            )
        if count > _FEW_FEATURES:
            grouped = values.reshape(-1, count // self.components, self.components)
            centred = grouped - grouped.mean(axis=1, keepdims=True)
        else:  # NumPy is slow along so short an axis, and quick at a matrix product
            alike = np.equal.outer(*[np.arange(count) % self.components] * 2)
            centring = np.eye(count) - alike * self.components / count
            centred = values.reshape(-1, count) @ centring.astype(values.dtype)
        return block.copy(deep=False, data=centred.reshape(values.shape))
