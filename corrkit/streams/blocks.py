"""Blocks of a stream: the frames of some rows, with the coordinates that change over time.

A moving coordinate has the dim ``time`` and perhaps others, such as a cell's position in the
picture. The boolean one called ``segment_start`` marks the first frame of each segment.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from corrkit.interfaces.component import Array

VALUES = "__values__"
SEGMENT_START = "segment_start"

Columns = dict[str, Any]
"""A block without its labels: its frames under `VALUES`, and each moving coordinate by name."""


def moving_coords(block: xr.DataArray) -> dict[str, xr.Variable]:
    """The coordinates that change over time, other than ``time``, with time as their first dim."""
    return {
        str(name): coord if coord.dims[0] == "time" else coord.transpose("time", ...)
        for name, coord in block.coords.variables.items()
        if name != "time" and "time" in coord.dims
    }


def columns_of(block: xr.DataArray) -> Columns:
    """The arrays of a block in memory."""
    return {VALUES: block.to_numpy(), **{k: v.to_numpy() for k, v in moving_coords(block).items()}}


def template_of(stream: xr.DataArray) -> xr.DataArray:
    """A block of no rows with the dims, dtype and coordinates of a stream, which is not read."""
    fixed = {k: v.compute() for k, v in stream.coords.variables.items() if "time" not in v.dims}
    moving = {
        name: xr.Variable(coord.dims, np.empty((0, *coord.shape[1:]), coord.dtype), coord.attrs)
        for name, coord in moving_coords(stream).items()
    }
    values = np.empty((0, *stream.shape[1:]), stream.dtype)
    return xr.DataArray(values, {"time": np.empty(0), **fixed, **moving}, stream.dims)


def labelled(template: xr.DataArray, columns: Mapping[str, Any], times: Array) -> xr.DataArray:
    """The block of these columns at these times, with the labels of `template`."""
    coords = {
        name: (coord.dims, columns[str(name)], coord.attrs) if "time" in coord.dims else coord
        for name, coord in template.coords.variables.items()
        if name != "time"
    }
    block = xr.DataArray(columns[VALUES], {"time": times, **coords}, template.dims)
    block.name = None  # xarray takes a dask array's
    return block


def zeros_like(template: xr.DataArray, times: Array) -> xr.DataArray:
    """A block of zeros, on which a step can show the shape of its output at no cost."""
    columns = {
        name: np.zeros((len(times), *empty.shape[1:]), empty.dtype)
        for name, empty in columns_of(template).items()
    }
    return labelled(template, columns, times)


def joined(pieces: Sequence[Any]) -> Array:
    """Consecutive pieces as one array in memory, with no copy if there is only one."""
    return np.asarray(pieces[0]) if len(pieces) == 1 else np.concatenate(pieces)


def concatenated(blocks: Sequence[xr.DataArray]) -> xr.DataArray:
    """Blocks with the same labels, one after another."""
    if len(blocks) == 1:
        return blocks[0]
    parts = list(map(columns_of, blocks))
    columns = {name: joined([part[name] for part in parts]) for name in parts[0]}
    return labelled(blocks[0], columns, joined([times_of(block) for block in blocks]))


def times_of(block: xr.DataArray) -> Array:
    """The values of the coordinate ``time``."""
    return np.asarray(block.coords.variables["time"].values)


def row_bytes(stream: xr.DataArray) -> int:
    """The size of one frame with its moving coordinates."""
    arrays: list[Any] = [stream, *moving_coords(stream).values()]
    return sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays)


def segment_starts(block: xr.DataArray) -> Array:
    """For each row, whether a segment begins there."""
    marks = block.coords.variables.get(SEGMENT_START)
    return np.zeros(len(block), bool) if marks is None else np.asarray(marks.values, bool)


def segment_rows(starts: Array) -> list[slice]:
    """The rows of each segment, from the marks of their first rows."""
    edges = [0, *(np.flatnonzero(starts[1:]) + 1).tolist(), len(starts)]
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


def with_moving_coords(
    output: xr.DataArray, source: xr.DataArray, rows: Any = slice(None)
) -> xr.DataArray:
    """Give `output` those moving coordinates of `source` that it lacks and whose cells it kept."""
    kept = {
        name: coord[rows]
        for name, coord in moving_coords(source).items()
        if name not in output.coords
        and all(output.sizes.get(dim) == coord.sizes[dim] for dim in coord.dims[1:])
    }
    return output.assign_coords(kept) if kept else output
