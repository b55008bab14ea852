"""Estimate the lag as windows arrive."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr

from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure
from corrkit.scoring.scorer import Scorer
from corrkit.stats.peaks import best_lag
from corrkit.stats.scan import best_cell_scores, centred
from corrkit.stats.search import Search
from corrkit.streams.cells import Pairing, with_distinct_cells

_DECAY = 0.9  # of the earlier votes, with each new window


@dataclass
class LagEstimator:
    """A decaying sum of the windows' votes for each lag from `lowest` on."""

    lowest: int
    votes: Array

    @property
    def lag(self) -> int:
        """The leading lag, in frames."""
        return self.lowest + best_lag(self.votes)

    def add(
        self,
        measures: list[CorrespondenceMeasure],
        x: xr.DataArray,
        y: xr.DataArray,
        search: Search,
    ) -> None:
        """Add the votes of one window of x, given y from the lowest lag to the highest."""
        x, y = with_distinct_cells(x, y)
        cells = Pairing.of(x, y)
        scorer = Scorer(cells, measures * (len(cells.groups) // len(measures)))
        # The shifts beyond the lags wrap round, and show each cell's spread by chance.
        looped = np.concatenate([y.to_numpy(), y.to_numpy()[: len(x) - 1]])
        table = scorer.scan(x.to_numpy(), looped, len(x), np.array([0]), len(y), 1)
        if np.isfinite(table[0, : len(self.votes)]).all(axis=0).any():
            scores = best_cell_scores(*centred(table), scorer, search)
            self.votes = _DECAY * self.votes + scores[0, : len(self.votes)]
