"""Shortlist a few lags among very many, by cross-covariances that the FFT gives all at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from corrkit.interfaces.component import Array
from corrkit.stats.series import Series
from corrkit.stats.sketches import sketch_of

_COMPONENTS = 4
_WORK = 1 << 26  # pairs of columns times frames


@dataclass(frozen=True)
class Shortlist:
    """A quick score at every lag at which two sides overlap enough."""

    lags: Array
    scores: Array
    """Those of the best pair of cells, less their median over the lags."""

    @classmethod
    def of(cls, x: Series, y: Series, lags: Array) -> Shortlist:
        """Score some lags by squared cross-covariances, in a time near T log T however many."""
        size = len(x) + len(y)
        widths = [min(_COMPONENTS, side.reader.template.shape[-1]) + 1 for side in (x, y)]
        pairs = max(1, _WORK // (size * widths[0] * widths[1]))
        fewer = min(x.cells, y.cells, int(pairs**0.5))
        counts = (fewer, pairs // fewer) if x.cells < y.cells else (pairs // fewer, fewer)
        a, b = (sketch_of(s, _COMPONENTS, n) for s, n in zip((x, y), counts, strict=True))
        best = a.scores(b, lags + x.first - y.first) ** 2
        return cls(lags, best - np.median(best))

    def candidates(self, count: int, apart: int, hopeless: float) -> list[int]:
        """The best lags, more than `apart` from each other, down to `hopeless` of the first."""
        scores, chosen = self.scores.copy(), list[int]()
        while not chosen or (len(chosen) < count and scores.max() > hopeless * self.scores.max()):
            chosen.append(int(self.lags[scores.argmax()]))
            scores[abs(self.lags - chosen[-1]) <= apart] = -np.inf
        return chosen
