"""Which cell of x meets which cell of y."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import InputError
from corrkit.interfaces.component import Array

Index = slice | Array


def with_distinct_cells(x: xr.DataArray, y: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Rename a cell dim that the two have in name only, so that every pair is scored.

    Other channels under the same dim name become ``channel_x`` and ``channel_y``.
    """
    for dim in set(x.dims[1:-1]) & set(y.dims[1:-1]):
        labelled = dim in x.coords and dim in y.coords
        if x.sizes[dim] == y.sizes[dim] and (
            not labelled or x[dim].variable.equals(y[dim].variable)
        ):
            continue
        if labelled and not (x.indexes[dim].is_unique and y.indexes[dim].is_unique):
            raise InputError(f"the labels of {dim!r} repeat, so its cells cannot be matched")
        if labelled and x.sizes[dim] == y.sizes[dim] and set(x[dim].values) == set(y[dim].values):
            y = y.sel({dim: x[dim].values})
        elif not labelled and 1 in (x.sizes[dim], y.sizes[dim]):
            x, y = (v.squeeze(dim, drop=True) if v.sizes[dim] == 1 else v for v in (x, y))
        else:
            x, y = x.rename({dim: f"{dim}_x"}), y.rename({dim: f"{dim}_y"})
    return x, y


@dataclass(frozen=True)
class Group:
    """Pairs that a measure takes in one call: their places in the result, in x and in y."""

    out: Index
    x: Index
    y: Index


@dataclass(frozen=True)
class Pairing:
    """The cells of two streams, broadcast by name and flattened."""

    dims: tuple[Any, ...]
    shape: tuple[int, ...]
    coords: dict[Any, xr.Variable]
    groups: list[Group]

    @classmethod
    def of(cls, x: xr.DataArray, y: xr.DataArray) -> Pairing:
        """Pair the cells of two streams that have been through `with_distinct_cells`."""
        sizes = {dim: v.sizes[dim] for v in (x, y) for dim in v.dims[1:-1]}
        coords = {
            name: coord.variable
            for v in (x, y)
            for name, coord in v.coords.items()
            if coord.dims and set(coord.dims) <= set(sizes)
        }
        counts = [math.prod(v.shape[1:-1]) for v in (x, y)]
        everything = slice(None)
        if min(counts) == 1 or x.dims == y.dims:
            groups = [Group(everything, everything, everything)]
        else:
            a, b = (
                xr.Variable(v.dims[1:-1], np.arange(count).reshape(v.shape[1:-1]))
                .set_dims(sizes)
                .values.ravel()
                for v, count in zip((x, y), counts, strict=True)
            )
            # One cell against many, so that the one's kernel is made once.
            few = a if counts[0] < counts[1] else b
            places = (np.flatnonzero(few == cell) for cell in range(min(counts)))
            groups = [Group(at, _once(a[at]), _once(b[at])) for at in places]
        return cls(tuple(sizes), tuple(sizes.values()), coords, groups)

    @property
    def size(self) -> int:
        """The number of pairs."""
        return math.prod(self.shape)

    def label(self, values: Any, **leading: Array) -> xr.DataArray:
        """Name the axes of values (*leading, cells), flattened or not."""
        shaped = values.reshape((*values.shape[: len(leading)], *self.shape))
        return xr.DataArray(shaped, {**leading, **self.coords}, (*leading, *self.dims))


def _once(cells: Array) -> Array:
    return cells[:1] if (cells == cells[0]).all() else cells
