"""The bases of measures that reduce each side's window to a matrix, and then compare the two."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure, Side, batches, windows_of
from corrkit.kernels.measures import cells_of

_TILE = 32  # windows, which a measure may solve side by side

_MANY = 4  # cells from which it pays to take them together


class FactoredMeasure(CorrespondenceMeasure):
    """A measure whose costly part, the `factor`, concerns one side alone.

    A side with a single cell is factored once for all cells of the other, and a search over
    shifts factors windows rather than pairs of them.
    """

    longest_window: ClassVar[float] = 1000
    """Dozens of factors are held at once, and those of kernels are N × N."""

    @abstractmethod
    def factor(self, windows: Array, side: Side) -> Array:
        """Reduce windows (windows, frames, cells, feature) to (windows, cells, rows, frames)."""

    @abstractmethod
    def compare(self, a: Array, b: Array) -> Array:
        """Score factors (..., rows, frames) that broadcast. Their order must not matter."""

    def against(self, ones: Array, windows: Array, side: Side) -> Array:
        """Score factors (ones, rows, frames) against all of `side`'s: (ones, windows, cells)."""
        many = self.factor(windows, side)
        return np.stack([self.compare(one, many) for one in ones])

    def score_batch(self, x: Array, y: Array) -> Array:
        sides, cells = (x, y), max(x.shape[2], y.shape[2])
        one: Side = 0 if x.shape[2] == 1 else 1
        scores = np.empty((len(x), cells), x.dtype)
        if sides[one].shape[2] == 1 and cells >= _MANY:
            for w, factor in enumerate(self.factor(sides[one], one)):
                scores[w] = self._against_cells(factor, sides[1 - one][w], 0 if one else 1)[0]
            return scores
        for some in batches(cells, len(x) * x.shape[1] ** 2):
            part, a, b = self.for_cells(some), cells_of(x, some), cells_of(y, some)
            scores[:, some] = part.compare(part.factor(a, 0), part.factor(b, 1))
        return scores

    def scan(
        self, x: Array, y: Array, window: int, starts: Array, shifts: int, moving: Side
    ) -> Array:
        other: Side = 0 if moving else 1
        moved, still = (windows_of((x, y)[side], window) for side in (moving, other))
        cells = max(x.shape[1], y.shape[1])
        scores = np.empty((len(starts), shifts, cells), x.dtype)
        if moved.shape[2] > 1 or cells < _MANY:
            for cell in range(cells):
                only = slice(cell, cell + 1)
                part, a, b = self.for_cells(only), cells_of(still, only), cells_of(moved, only)
                for row, start in enumerate(starts):
                    one, met = part.factor(a[start][None], other)[0], b[start : start + shifts]
                    for some in _tiles(shifts, window):
                        scores[row, some, only] = part.against(one, met[some], moving)[0]
            return scores
        values_each = self.factor(moved[:1], moving).size
        for some in batches(int(starts[-1]) + shifts, values_each // 2):
            ones = self.factor(moved[some], moving)[:, 0]
            for row, start in enumerate(starts):
                lags = np.arange(some.start, some.stop) - start
                if (met := (lags >= 0) & (lags < shifts)).any():
                    scores[row, lags[met]] = self._against_cells(ones[met], still[start], other)
        return scores

    def _against_cells(self, ones: Array, window: Array, side: Side) -> Array:
        parts = [
            self.for_cells(some).against(ones, window[None, :, some], side)[:, 0]
            for some in _tiles(window.shape[1], len(window))
        ]
        return np.concatenate(parts, axis=1)


def _tiles(count: int, window: int) -> list[slice]:
    """Runs of whole vectors of windows, few enough for the cache."""
    runs = batches(-(-count // _TILE), _TILE * window * window)
    return [slice(run.start * _TILE, run.stop * _TILE) for run in runs]


def singular_triples(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Decompose the product of two factors.

    Parameters
    ----------
    a, b : ndarray
        ``(..., rows, frames)``.

    Returns
    -------
    values : ndarray
        ``(..., k)``: the singular values of a bᵀ.
    u, v : ndarray
        ``(..., k, frames)``: each side's projections.
    """
    left, values, right = np.linalg.svd(a @ b.mT, full_matrices=False)
    return values, left.mT @ a, right @ b


class SpectralMeasure(FactoredMeasure):
    """A sum over the singular values of a bᵀ, for the factors a and b of the two sides."""

    @abstractmethod
    def terms(self, values: Array) -> Array:
        """What each singular value (..., largest first) adds to the score; 0 for a value of 0."""

    def compare(self, a: Array, b: Array) -> Array:
        scores: Array = self.terms(np.linalg.svdvals(a @ b.mT)).sum(axis=-1)
        return scores

    def contributions(self, x: Array, y: Array) -> Array:
        shares = []
        for some in batches(max(x.shape[1], y.shape[1]), len(x) ** 2):
            part, a, b = self.for_cells(some), cells_of(x, some), cells_of(y, some)
            shares.append(part.shares(part.factor(a[None], 0)[0], part.factor(b[None], 1)[0]).T)
        return np.concatenate(shares, axis=1)

    def shares(self, a: Array, b: Array) -> Array:
        """Share out `compare` among the frames: (..., frames)."""
        values, u, v = singular_triples(a, b)  # each value is the sum of u v over the frames
        weights = np.divide(self.terms(values), values, np.zeros_like(values), where=values > 0)
        shares: Array = np.einsum("...k,...kn,...kn->...n", weights, u, v)
        return shares
