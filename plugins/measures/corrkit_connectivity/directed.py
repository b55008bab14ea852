"""Granger causality and transfer entropy: what x's past adds to y's own in foretelling y."""

from __future__ import annotations

import functools
from typing import ClassVar, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from corrkit import Array, Side, jit
from corrkit_connectivity.ranks import sliding_ranks
from corrkit_connectivity.series import SeriesMeasure

_NEGLIGIBLE = 1e-12  # of a column's variance: what is left of it is rounding


@jit
def _orthonormal(columns: Array, order: int, count: int) -> Array:
    """Gram-Schmidt on the first `count` of each run of `order` + 1 rows (rows, cells, frames).

    Gives (windows, cells, count, frames). A row that the earlier ones explain becomes 0.
    """
    size = columns.shape[2]
    bases = np.empty((len(columns) - order, columns.shape[1], count, size))
    for window in range(len(bases)):
        for cell in range(bases.shape[1]):
            basis = bases[window, cell]
            for k in range(count):
                row, given = basis[k], columns[window + k, cell]
                origin, total, before = given[0], 0.0, 0.0
                for i in range(size):
                    row[i] = given[i] - origin
                    total += row[i]
                for i in range(size):
                    row[i] -= total / size
                    before += row[i] * row[i]
                for j in range(k):
                    other, along = basis[j], 0.0
                    for i in range(size):
                        along += row[i] * other[i]
                    for i in range(size):
                        row[i] -= along * other[i]
                left = 0.0
                for i in range(size):
                    left += row[i] * row[i]
                gain = 1 / np.sqrt(left) if left > _NEGLIGIBLE * before else 0.0
                for i in range(size):
                    row[i] *= gain
    return bases


@jit
def _log_variance_ratio(x: Array, y: Array) -> Array:
    """From the bases of x's past, and of y's past and then its present: (windows, cells)."""
    order, size = x.shape[2], x.shape[3]
    scores = np.empty((max(len(x), len(y)), max(x.shape[1], y.shape[1])))
    inner, factor = np.empty((order, order + 1)), np.empty((order + 1, order))
    for window in range(len(scores)):
        for cell in range(scores.shape[1]):
            a, b = x[window % len(x), cell % x.shape[1]], y[window % len(y), cell % y.shape[1]]
            for j in range(order):
                for k in range(order + 1):
                    one, other, total = a[j], b[k], 0.0
                    for i in range(size):
                        total += one[i] * other[i]
                    inner[j, k] = total
            # Cholesky's factor of what y's past leaves of x's; y's present is its last row.
            unexplained = 1.0
            for j in range(order):
                gain = 0.0
                for row in range(j, order + 1):
                    value = inner[j, order] if row == order else 1.0 * (row == j)
                    for k in range(order if row < order else 0):
                        value -= inner[j, k] * inner[row, k]
                    for k in range(j):
                        value -= factor[j, k] * factor[row, k]
                    if row == j and value > _NEGLIGIBLE:
                        gain = 1 / np.sqrt(value)
                    factor[row, j] = value * gain
                unexplained -= factor[order, j] ** 2
            scores[window, cell] = -np.log(max(unexplained, _NEGLIGIBLE))
    return scores


@jit
def _farthest(rows: Array, at: int, distances: Array) -> None:
    """Each frame's distance from one of them, by the maximum norm over some rows."""
    distances[:] = 0
    for k in range(len(rows)):
        row = rows[k]
        for i in range(len(distances)):
            distances[i] = max(distances[i], abs(row[i] - row[at]))


@jit
def _neighbour_information(x: Array, y: Array, neighbours: int, digamma: Array) -> Array:
    """The conditional mutual information, in nats, of ranks shaped as `_orthonormal` gives."""
    order, size = x.shape[2], x.shape[3]
    scores = np.zeros((max(len(x), len(y)), max(x.shape[1], y.shape[1])))
    distances, nearest = np.empty((4, size), np.int32), np.empty(neighbours + 1, np.int32)
    past, source, target, joint = distances[0], distances[1], distances[2], distances[3]
    for window in range(len(scores)):
        for cell in range(scores.shape[1]):
            a, b = x[window % len(x), cell % x.shape[1]], y[window % len(y), cell % y.shape[1]]
            for at in range(size):
                _farthest(b[:order], at, past)
                _farthest(a, at, source)
                _farthest(b[order:], at, target)
                for i in range(size):
                    source[i], target[i] = max(source[i], past[i]), max(target[i], past[i])
                    joint[i] = max(source[i], target[i])
                nearest[:] = 2 * size
                for i in range(size):
                    if joint[i] < nearest[neighbours]:
                        place = neighbours
                        while place and nearest[place - 1] > joint[i]:
                            nearest[place] = nearest[place - 1]
                            place -= 1
                        nearest[place] = joint[i]
                # Ranks tie, so all that lie at the radius count, in the joint space as well.
                radius, n_joint, n_past, n_source, n_target = nearest[neighbours], -1, -1, -1, -1
                for i in range(size):
                    n_joint += joint[i] <= radius
                    n_past += past[i] <= radius
                    n_source += source[i] <= radius
                    n_target += target[i] <= radius
                term = digamma[n_joint] + digamma[n_past] - digamma[n_source] - digamma[n_target]
                scores[window, cell] += term / size
    return scores


@functools.lru_cache(8)
def _normal_scores(size: int) -> Array:
    """The Gaussian quantile of each of `sliding_ranks`, from the lowest."""
    from scipy.special import ndtri

    return np.asarray(ndtri(np.arange(2, 2 * size + 1) / (2 * size + 2)))


class _Directed(SeriesMeasure):
    directed: ClassVar[bool] = True

    order: int = Field(default=4, ge=1, le=100, description="Past frames of each side.")

    @property
    def shortest_window(self) -> int:  # type: ignore[override]
        return 4 * self.order + 4

    @property
    def needs_rate(self) -> bool:
        return True

    @property
    def lookback(self) -> int:
        return (self.order + 1) // 2

    def prepared_size(self, window: int) -> int:
        return 4 * window * (self.order + 1)


class Granger(_Directed):
    """Granger causality from x to y: the log of y's error variance without x's past, over with."""

    name = "granger"

    def prepare(self, series: Array, window: int, side: Side) -> Array:
        columns = sliding_window_view(series, window - self.order, axis=0)
        return _orthonormal(np.array(columns, order="C"), self.order, self.order + side)

    def compare(self, x: Array, y: Array) -> Array:
        return _log_variance_ratio(x, y)


class TransferEntropy(_Directed):
    """The bits that x's past tells about y, beyond y's own past. Only ranks count."""

    name = "transfer_entropy"

    estimator: Literal["copula", "neighbours"] = Field(
        default="copula",
        description="'copula' is Gaussian, for monotonic influences. 'neighbours' sees any, and "
        "its time grows as the square of the window.",
    )
    neighbours: int = Field(default=6, ge=1, description="For the estimator of that name.")

    @property
    def shortest_window(self) -> int:  # type: ignore[override]
        return max(super().shortest_window, self.order + self.neighbours + 1)

    @property
    def longest_window(self) -> float:  # type: ignore[override]
        return np.inf if self.estimator == "copula" else 10_000

    def prepare(self, series: Array, window: int, side: Side) -> Array:
        size = window - self.order
        ranks = sliding_ranks(series, size)
        if self.estimator == "copula":
            normal = _normal_scores(size)[ranks + (size - 1)]
            return _orthonormal(normal, self.order, self.order + side)
        runs = sliding_window_view(ranks, self.order + 1, axis=0)[..., : self.order + side]
        return np.array(runs.swapaxes(2, 3), order="C")

    def compare(self, x: Array, y: Array) -> Array:
        from scipy.special import digamma

        size, order = x.shape[3], self.order
        if self.estimator == "neighbours":
            nats = _neighbour_information(x, y, self.neighbours, digamma(np.arange(size)))
        else:  # less the mean that so few frames give by chance
            bias = digamma((size - order - 1) / 2) - digamma((size - 2 * order - 1) / 2)
            nats = (_log_variance_ratio(x, y) - bias) / 2
        return np.asarray(nats / np.log(2))
