"""Follow the lag: each window votes, and old votes fade."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr

from corrkit.cells import Pairing, with_distinct_cells
from corrkit.chance.pooling import pooled
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure
from corrkit.scorer import Scorer

_KEPT = 0.9  # of the votes, from one window to the next


@dataclass
class Poll:
    """The votes for each lag from `lowest` on."""

    lowest: int
    votes: Array

    @property
    def lag(self) -> int:
        """The leading one, and of equals the nearest to none."""
        tied = self.lowest + np.flatnonzero(self.votes == self.votes.max())
        return int(tied[np.abs(tied).argmin()])

    def count(
        self,
        measures: list[CorrespondenceMeasure],
        x: xr.DataArray,
        y: xr.DataArray,
        neighbours: float,
    ) -> None:
        """Give each lag the score of its best cell, for a window of x and y at all the lags."""
        x, y = with_distinct_cells(x, y)
        cells = Pairing.of(x, y)
        scorer = Scorer(cells, measures * (len(cells.groups) // len(measures)))
        table = scorer.scan(x, y, len(x), np.array([0]), len(self.votes), 1)[0]
        if (whole := np.isfinite(table).all(axis=0)).any():
            level = pooled(np.where(whole, table, 0), cells.shape, neighbours)
            self.votes = _KEPT * self.votes + level[:, whole].max(axis=1)
