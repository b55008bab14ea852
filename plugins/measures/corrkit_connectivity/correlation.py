"""Pearson's and Spearman's correlations."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from corrkit import Array, Side, batches, jit, windows_of
from corrkit_connectivity.ranks import sliding_ranks, sliding_spearman
from corrkit_connectivity.series import SeriesMeasure, series_of, some_cells

_TILE = 64  # cells whose sums stay in cache together


def _unit(vectors: Array) -> Array:
    lengths = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    vectors /= np.where(lengths > 0, lengths, np.inf)
    return vectors


class _Correlation(SeriesMeasure):
    """The inner product of two unit vectors. It is 0 if a side does not vary."""

    signed: ClassVar[bool] = True
    shortest_window: ClassVar[int] = 3

    def compare(self, x: Array, y: Array) -> Array:
        for one, other in (x, y), (y, x):
            if one.shape[1] == 1 == len(other):
                return np.asarray(one[:, 0] @ other[0].T).clip(-1, 1)
        return np.asarray(np.vecdot(x, y)).clip(-1, 1)

    def contributions(self, x: Array, y: Array) -> Array:
        a, b = (self.prepare(some_cells(series_of(v), slice(None)), len(v), 0) for v in (x, y))
        return np.asarray((a[0] * b[0]).T, x.dtype)


@jit
def _add(sums: Array, before: Array, x: Array, y: Array, x0: Array, y0: Array) -> None:
    for cell in range(len(x)):
        a, b = x[cell] - x0[cell], y[cell] - y0[cell]
        sums[cell] = before[cell] + a
        sums[_TILE + cell] = before[_TILE + cell] + b
        sums[2 * _TILE + cell] = before[2 * _TILE + cell] + a * a
        sums[3 * _TILE + cell] = before[3 * _TILE + cell] + b * b
        sums[4 * _TILE + cell] = before[4 * _TILE + cell] + a * b


@jit
def _sliding_pearson(x: Array, y: Array, window: int) -> Array:
    """Of series (time, at most _TILE cells).

    Each run of windows shares one frame, and sums outwards from it. So nothing is ever subtracted,
    and neither an offset nor a spike that has left the window costs any precision.
    """
    scores = np.empty((len(x) - window + 1, x.shape[1]))
    earlier, later = np.zeros((window, 5 * _TILE)), np.zeros((2, 5 * _TILE))
    for first in range(0, len(scores), window):
        shared = first + window - 1
        x0, y0 = x[shared], y[shared]
        for k in range(window - 2, -1, -1):
            _add(earlier[k], earlier[k + 1], x[first + k], y[first + k], x0, y0)
        later[:] = 0
        for k in range(min(window, len(scores) - first)):
            head, tail, row = earlier[k], later[k % 2], scores[first + k]
            _add(tail, later[1 - k % 2], x[shared + k], y[shared + k], x0, y0)
            for cell in range(len(row)):
                a, b = head[cell] + tail[cell], head[_TILE + cell] + tail[_TILE + cell]
                aa = head[2 * _TILE + cell] + tail[2 * _TILE + cell] - a * a / window
                bb = head[3 * _TILE + cell] + tail[3 * _TILE + cell] - b * b / window
                ab = head[4 * _TILE + cell] + tail[4 * _TILE + cell] - a * b / window
                score = min(1.0, max(-1.0, ab / np.sqrt(aa * bb)))
                row[cell] = score if aa * bb > 0 else 0.0
    return scores


@jit
def _moments(x: Array, y: Array) -> Array:
    """Of series (time, cells), of which y may have one cell; see `Pearson.summary`."""
    cells = x.shape[1]
    moments, other = np.zeros((6, cells)), np.empty(cells)
    count, x0, y0 = moments[0], moments[1], moments[2]
    aa, bb, ab = moments[3], moments[4], moments[5]
    a, b = np.zeros(cells), np.zeros(cells)
    for time in range(len(x)):
        row = x[time]
        if y.shape[1] == 1:
            other[:] = y[time, 0]
        else:
            for cell in range(cells):
                other[cell] = y[time, cell]
        for cell in range(cells):
            if abs(row[cell]) < np.inf and abs(other[cell]) < np.inf:
                if not count[cell]:
                    x0[cell], y0[cell] = row[cell], other[cell]
                u, v = row[cell] - x0[cell], other[cell] - y0[cell]
                count[cell] += 1
                a[cell] += u
                b[cell] += v
                aa[cell] += u * u
                bb[cell] += v * v
                ab[cell] += u * v
    for cell in range(cells):
        u, v = a[cell] / max(1, count[cell]), b[cell] / max(1, count[cell])
        x0[cell] += u
        y0[cell] += v
        aa[cell] -= u * a[cell]
        bb[cell] -= v * b[cell]
        ab[cell] -= u * b[cell]
    return moments


class Pearson(_Correlation):
    """Pearson's correlation, from -1 to 1. Several features count as their mean."""

    name = "pearson"

    def prepare(self, series: Array, window: int, side: Side) -> Array:
        windows = np.moveaxis(windows_of(series, window), 1, -1)
        centred = np.subtract(windows, windows[..., :1], order="C")
        centred -= centred.mean(axis=-1, keepdims=True)
        return _unit(centred)

    def slide(self, x: Array, y: Array, window: int) -> Array:
        if len(x) < window + 4:
            return super().slide(x, y, window)
        a, b = np.broadcast_arrays(series_of(x), series_of(y))
        scores = np.empty((len(a) - window + 1, a.shape[1]), x.dtype)
        rows_each = window * max(1, 1024 // window)
        for first in range(0, len(scores), rows_each):
            rows = slice(first, first + rows_each + window - 1)
            for cells in (slice(at, at + _TILE) for at in range(0, a.shape[1], _TILE)):
                u, v = (np.array(each[rows, cells], float, order="C") for each in (a, b))
                scores[first : first + rows_each, cells] = _sliding_pearson(u, v, window)
        return scores

    def summary(self, x: Array, y: Array) -> Array:
        """The count, both means, and the sums of both squares and the product about those."""
        a, b = series_of(x), series_of(y)
        if a.shape[1] < b.shape[1]:
            return _moments(b, a)[[0, 2, 1, 4, 3, 5]]
        return _moments(a, b)

    def merged(self, first: Array, second: Array) -> Array:
        count = first[0] + second[0]
        share, apart = second[0] / count.clip(1), second[1:3] - first[1:3]
        between = apart[[0, 1, 0]] * apart[[0, 1, 1]] * (first[0] * share)
        return np.vstack([count, first[1:3] + share * apart, first[3:] + second[3:] + between])

    def from_summary(self, summary: Array) -> Array:
        aa, bb, ab = summary[3:]
        return np.asarray(ab / np.sqrt(np.where(aa * bb > 0, aa * bb, np.inf))).clip(-1, 1)


class Spearman(_Correlation):
    """The correlation of ranks, from -1 to 1. Several features count as their mean."""

    name = "spearman"

    def prepare(self, series: Array, window: int, side: Side) -> Array:
        return _unit(sliding_ranks(series, window).astype(float))

    def slide(self, x: Array, y: Array, window: int) -> Array:
        a, b = series_of(x), series_of(y)
        scores = np.empty((len(a) - window + 1, max(a.shape[1], b.shape[1])), x.dtype)
        for cells in batches(scores.shape[1], 8 * len(a)):
            u, v = (np.ascontiguousarray(some_cells(each, cells).T) for each in (a, b))
            scores[:, cells] = sliding_spearman(u, v, window).T
        return scores
