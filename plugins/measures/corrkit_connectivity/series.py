"""The base of measures that prepare each side's windows alone, and then compare them."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from corrkit import Array, CorrespondenceMeasure, Side, batches


def series_of(values: Array) -> Array:
    """(..., feature) as one number for each frame: the mean of the features."""
    return values[..., 0] if values.shape[-1] == 1 else values.mean(axis=-1, dtype=float)


def some_cells(series: Array, cells: slice) -> Array:
    """Some cells of (time, cells), or the only one, as the compiled loops take them."""
    return np.require(series[:, cells] if series.shape[1] > 1 else series, float, ["C", "W"])


class SeriesMeasure(CorrespondenceMeasure):
    """Scores two series of numbers. A side with several features counts as their mean."""

    longest_window: ClassVar[float] = math.inf

    @abstractmethod
    def prepare(self, series: Array, window: int, side: Side) -> Array:
        """What `compare` needs of each window of float64 (time, cells): (windows, cells, ...)."""

    @abstractmethod
    def compare(self, x: Array, y: Array) -> Array:
        """Score prepared windows, whose first two axes broadcast: (windows, cells)."""

    def prepared_size(self, window: int) -> int:
        """About how many numbers a prepared window holds."""
        return window

    def score(self, x: Array, y: Array) -> float:
        return float(self.score_batch(x[None, :, None], y[None, :, None])[0, 0])

    def score_batch(self, x: Array, y: Array) -> Array:
        def prepared(values: Array, side: Side) -> Array:
            count, frames, cells = values.shape[:3]
            columns = np.moveaxis(series_of(values), 0, 1).reshape(frames, -1)
            each = self.prepare(some_cells(columns, slice(None)), frames, side)
            return each.reshape(count, cells, *each.shape[2:])

        return self.compare(prepared(x, 0), prepared(y, 1))

    def slide(self, x: Array, y: Array, window: int) -> Array:
        a, b, size = series_of(x), series_of(y), self.prepared_size(window)
        scores = np.empty((len(a) - window + 1, max(a.shape[1], b.shape[1])), x.dtype)
        for cells in batches(scores.shape[1], size * min(len(scores), 4 * window)):
            for some in batches(len(scores), size * (cells.stop - cells.start)):
                rows = slice(some.start, some.stop + window - 1)
                scores[some, cells] = self.compare(
                    self.prepare(some_cells(a[rows], cells), window, 0),
                    self.prepare(some_cells(b[rows], cells), window, 1),
                )
        return scores

    def scan(
        self, x: Array, y: Array, window: int, starts: Array, shifts: int, moving: Side
    ) -> Array:
        sides, size = (series_of(x), series_of(y)), self.prepared_size(window)
        moved, still = sides[moving], sides[1 - moving]
        scores = np.empty((len(starts), shifts, max(x.shape[1], y.shape[1])), x.dtype)
        hop = int(np.diff(starts).max(initial=1))
        for run in batches(len(starts), size * hop):
            first, end = int(starts[run].min()), int(starts[run].max()) + shifts
            each = size * (end - first if moved.shape[1] > 1 else 1)
            for cells in batches(scores.shape[2], max(each, shifts)):
                if moved.shape[1] > 1 or not cells.start:
                    rows = some_cells(moved[first : end + window - 1], cells)
                    shifted = self.prepare(rows, window, moving)
                for index, start in enumerate(starts[run].tolist(), run.start):
                    rows = some_cells(still[start : start + window], cells)
                    one = self.prepare(rows, window, 0 if moving else 1)
                    many = shifted[start - first : start - first + shifts]
                    scores[index, :, cells] = self.compare(
                        *((one, many) if moving else (many, one))
                    )
        return scores
