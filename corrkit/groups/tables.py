"""One trial's scores for all rows, on the cells that the rows have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from corrkit.groups.scans import Scale, Scanned, Scores
from corrkit.interfaces.component import Array
from corrkit.recipes.model import Recipe


@dataclass(frozen=True)
class Block:
    """The searched lags of some rows, with each X against each Y."""

    rows: list[int]
    scores: Array
    """(x, y, lags, cells)."""
    best: Array
    """(x, y, lags): of whichever cell is best."""


@dataclass(frozen=True)
class Trial:
    """All rows at one time scale, with one way to prepare their signals."""

    recipe: Recipe
    scale: Scale
    cells: xr.DataArray | None
    """Labels the cells. None if the rows share none: each row's best cell then stands for all."""
    scores: Array
    """(rows, shifts, cells)."""
    best: Array
    """(rows, shifts): of whichever cell is best."""
    blocks: list[Block]
    """Empty without pseudo-pairs."""

    @classmethod
    def of(cls, scale: Scale, blocks: Sequence[list[int]], scans: Sequence[Scanned]) -> Trial:
        """Put the blocks' scans together, with the rows in the study's order."""
        order = np.argsort(np.concatenate(blocks))
        rows = [row for scan in scans for row in scan.rows]
        pairs = [pair for scan in scans for line in scan.pairs for pair in line]
        cells = _common_cells([each.cells for each in (*rows, *pairs)])
        crossed = [
            Block(
                own,
                np.stack([_stacked(line, cells) for line in scan.pairs]),
                np.array([[pair.best for pair in line] for line in scan.pairs]),
            )
            for own, scan in zip(blocks, scans, strict=True)
            if scan.pairs
        ]
        best = np.array([row.best for row in rows])
        return cls(
            scans[0].recipe, scale, cells, _stacked(rows, cells)[order], best[order], crossed
        )

    @property
    def signed(self) -> bool:
        """Whether a score far below chance is evidence too."""
        return self.recipe.measure.signed and self.cells is not None

    @property
    def lags(self) -> slice:
        """The shifts that are searched."""
        return slice(self.scale.half - self.scale.reach, self.scale.half + self.scale.reach + 1)

    @property
    def lag_times(self) -> Array:
        """Their seconds."""
        reach, middle = self.scale.reach, self.scale.middle + self.recipe.measure.lookback
        return (middle + np.arange(-reach, reach + 1)) / self.scale.rate

    @property
    def far(self) -> Array:
        """(rows, shifts, cells): the scores at the other shifts, which are chance."""
        return np.delete(self.scores, self.lags, axis=1)

    def label(self, values: Array, **leading: Any) -> xr.DataArray:
        """Name the axes of values (*leading, cells)."""
        cells = xr.DataArray(0) if self.cells is None else self.cells
        shaped = values.reshape((*values.shape[:-1], *cells.shape))
        return xr.DataArray(shaped, {**leading, **cells.coords}, (*leading, *cells.dims))


def _common_cells(tables: Sequence[xr.DataArray | None]) -> xr.DataArray | None:
    """The cells that all tables have, if those are most. A lone channel may have any name."""
    known = [table for table in tables if table is not None]
    if len(known) < len(tables) or len({table.dims for table in known}) > 1:
        return None
    cells = known[0].isel(shift=0, drop=True)
    for dim in cells.dims:
        sizes = {table.sizes[dim] for table in known}
        if sizes == {1}:
            continue
        labels = [table.get_index(dim) for table in known]
        shared = np.logical_and.reduce([labels[0].isin(each) for each in labels])
        if 2 * shared.sum() <= min(sizes) or (dim not in cells.coords and len(sizes) > 1):
            return None
        cells = cells.isel({dim: shared})
    return cells


def _stacked(pairs: Sequence[Scores], cells: xr.DataArray | None) -> Array:
    """(pairs, shifts, cells), with NaN where a cell has no whole window."""
    tables = []
    for pair in pairs:
        if cells is None or (table := pair.cells) is None:
            tables.append(pair.best[:, None])
            continue
        for dim in cells.dims:
            if table.sizes[dim] > 1 and not table.get_index(dim).equals(cells.get_index(dim)):
                table = table.sel({dim: cells[dim]})
        tables.append(table.to_numpy().reshape(len(table), -1))
    return np.array(tables, np.float32)
