"""Cells that move over a picture.

Such cells still form a grid ``(y, x)``. The coordinates ``place_x`` and ``place_y`` say where each
is, in fractions of the picture, and ``anchor`` marks the frames at which all lie on the grid anew.
"""

from __future__ import annotations

import itertools

import numpy as np
import xarray as xr

from corrkit.compilation import jit
from corrkit.errors import InputError
from corrkit.interfaces.component import Array
from corrkit.streams.arrays import reader_for
from corrkit.streams.blocks import columns_of, labelled, times_of
from corrkit.streams.readers import Computed, Reader

ANCHOR = "anchor"
_PLACES = "place_y", "place_x"
_SPARSE = 0.5  # of a cell's weight: where less lands, the value fades


@jit
def _resampled(values: Array, down: Array, across: Array, spread: bool) -> Array:
    """Move values (time, y, x) between the grid and the cells, by bilinear weights.

    With `spread` the values are the cells', and each grid point gets the mean of those near it.
    Otherwise they are the grid's, and each cell gets the value at its place.
    """
    count, rows, columns = values.shape
    result, one = np.zeros_like(values), np.float32(1)
    # The grid has a border, so that every place on it or beside it has four corners.
    wide = columns + 2
    grid = np.zeros((rows + 2) * wide, values.dtype)
    weights = grid.copy()
    inner = grid.reshape(-1, wide)[1:-1, 1:-1], weights.reshape(-1, wide)[1:-1, 1:-1]
    for t in range(count):
        given, out = values[t].ravel(), result[t].ravel()
        ys, xs = down[t % len(down)].ravel(), across[t % len(down)].ravel()
        if spread:
            grid[:] = weights[:] = 0
        else:
            inner[0][:] = values[t]
        for cell in range(len(out)):
            y, x = ys[cell] + one, xs[cell] + one
            if 0 < y < rows + 1 and 0 < x < columns + 1:
                top, left = np.uint32(y), np.uint32(x)
                below, right = y - np.float32(top), x - np.float32(left)
                for offset, weight in (
                    (0, (one - below) * (one - right)),
                    (1, (one - below) * right),
                    (wide, below * (one - right)),
                    (wide + 1, below * right),
                ):
                    at = np.uint64(top * wide + left + offset)
                    if spread:
                        grid[at] += weight * given[cell]
                        weights[at] += weight
                    else:
                        out[cell] += weight * grid[at]
        for row in range(rows if spread else 0):
            for column in range(columns):
                result[t, row, column] = inner[0][row, column] / max(inner[1][row, column], _SPARSE)
    return result


def _indices(cells: xr.DataArray) -> list[Array]:
    """The row and the column of the grid at which each cell is."""
    indices = []
    for name, dim in zip(_PLACES, "yx", strict=True):
        grid = cells[dim].to_numpy()
        pitch = (grid[-1] - grid[0]) / (len(grid) - 1) if len(grid) > 1 else 1.0
        indices.append(((cells[name].to_numpy() - grid[0]) / pitch).astype(np.float32))
    return indices


def between_grid_and_cells(values: Array, cells: xr.DataArray, to_grid: bool) -> Array:
    """Move values (time, y, x) to or from the places that `cells` has, in each frame or in one."""
    indices = [axis.reshape(-1, *values.shape[1:]) for axis in _indices(cells)]
    known = np.isfinite(values)
    moved = _resampled(
        np.ascontiguousarray(np.where(known, values, 0)), indices[0], indices[1], to_grid
    )
    return np.where(known.any(axis=(1, 2), keepdims=True), moved, np.nan)


def _picture_rows(template: xr.DataArray, source: Reader, rows: slice) -> xr.DataArray:
    block = source.read(rows)
    block = block.copy(deep=False, data=between_grid_and_cells(block.to_numpy(), block, True))
    return labelled(template, columns_of(block), times_of(block))


def on_picture(maps: xr.DataArray) -> xr.DataArray:
    """Carry a map from cells that move back to the picture's own grid.

    Parameters
    ----------
    maps : DataArray
        ``(time, y, x)`` or one frame ``(y, x)``, with the coordinates ``place_x`` and ``place_y``.
        Without them the cells do not move, and the map is returned as it is.

    Returns
    -------
    DataArray
        Each point holds the mean of the cells near it just then, and 0 if there are none. It is
        dask-backed if it runs over time.
    """
    if not set(_PLACES) <= set(maps.coords):
        return maps
    if maps.dims not in (("time", "y", "x"), ("y", "x")):
        raise InputError(f"a map has the dims (time, y, x) or (y, x), not {maps.dims}")
    moving = [*_PLACES, ANCHOR]
    if maps.ndim == 2:
        values = between_grid_and_cells(maps.to_numpy()[None], maps, True)[0]
        return maps.copy(data=values).drop_vars(moving, errors="ignore")
    source = reader_for(maps)
    template = source.template.drop_vars(moving, errors="ignore")
    reader = Computed(template, source.clock, _picture_rows, (template, source))
    return reader.to_stream(maps.get_index("time").to_numpy())


def cell_paths(block: xr.DataArray, row: int) -> Array:
    """Trace the things that the cells lie on at one frame, across the anchors of a block.

    Parameters
    ----------
    block : DataArray
        ``(time, y, x, ...)``, in memory.
    row : int
        The frame whose cells are traced.

    Returns
    -------
    ndarray
        ``(time, cells)``: the flat index of the cell that lies on each thing. At an anchor, the
        nearest cell takes over.
    """
    from scipy.spatial import KDTree

    paths = np.empty((len(block), block.shape[1] * block.shape[2]), np.int32)
    paths[:] = np.arange(paths.shape[1])
    if ANCHOR not in block.coords:
        return paths

    def nearest(source: int, target: int) -> Array:
        there, here = (
            np.column_stack([axis.ravel() for axis in _indices(block[frame])])
            for frame in (source, target)
        )
        return np.asarray(KDTree(here).query(there[paths[source]])[1])

    anchors = np.flatnonzero(block[ANCHOR].to_numpy()[1:]) + 1
    for first, end in itertools.pairwise([*anchors[anchors > row], len(block)]):
        paths[first:end] = nearest(first - 1, first)
    for end, first in itertools.pairwise([*anchors[anchors <= row][::-1], 0]):
        paths[first:end] = nearest(end, end - 1)
    return paths


def across_anchors(block: xr.DataArray, row: int) -> xr.DataArray:
    """Reorder a block's cells, so that each stays on one thing from the first frame to the last.

    Parameters
    ----------
    block : DataArray
        ``(time, y, x, ...)``, in memory. If its cells do not move, it is returned as it is.
    row : int
        The frame at which the cells keep their order.

    Returns
    -------
    DataArray
        With the values, ``place_x`` and ``place_y`` along `cell_paths`.
    """
    if ANCHOR not in block.coords:
        return block
    paths, frames = cell_paths(block, row), np.arange(len(block))[:, None]

    def traced(array: xr.DataArray) -> xr.DataArray:
        flat = array.to_numpy().reshape(*paths.shape, -1)
        return array.copy(data=flat[frames, paths].reshape(array.shape))

    places = {name: traced(block[name]).variable for name in _PLACES}
    return traced(block).drop_vars(ANCHOR).assign_coords(places)


def relaid(values: Array, cells: xr.DataArray, backwards: bool = False) -> Array:
    """Carry values (time, y, x) across an anchor. `cells` is the last frame before it."""
    if not set(_PLACES) <= set(cells.coords):
        return values
    return between_grid_and_cells(values, cells, to_grid=not backwards)
