"""The Hilbert-Schmidt independence criterion."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from corrkit import Array
from corrkit.kernels import InnerProductMeasure, Kernels, Sums, row_sums, subtract_margins

_FLAT = 1e-12  # a kernel that varies less than this share of its mean square has only rounding


class Hsic(InnerProductMeasure):
    """tr(KHLH) / N² for the kernels K and L of the two sides, also unbiased or normalised."""

    name = "hsic"
    shortest_window: ClassVar[int] = 4

    unbiased: bool = Field(
        default=False, description="Leave out each frame's likeness to itself: chance is then 0."
    )
    normalized: bool = Field(
        default=False,
        description="Divide by each side's criterion with itself (centred kernel alignment): "
        "1 is then a perfect match.",
    )

    def embed(self, kernels: Kernels) -> Array:
        if not self.normalized:
            return self._centred(kernels)
        size = kernels.size
        squares = 2 * _squared_lengths(kernels.pairs) + size * kernels.diagonal
        vectors = self._centred(kernels)
        vectors *= _inverse_root(_squared_lengths(vectors), squares / size**2)
        return vectors

    def _centred(self, kernels: Kernels) -> Array:
        size, pairs = kernels.size, kernels.pairs
        rows = kernels.row_sums()
        if self.unbiased:
            rows -= kernels.diagonal
            subtract_margins(pairs, (rows - rows.sum(axis=0) / (2 * size - 2)) / (size - 2))
            pairs *= (2 / (size * (size - 3))) ** 0.5
            return pairs
        margins = (rows - rows.mean(axis=0) / 2) / size
        subtract_margins(pairs, margins)
        return np.concatenate([pairs * 2**0.5, kernels.diagonal - 2 * margins]) / size

    def pair_weight(self, size: int) -> float | None:
        if self.normalized:
            return None
        # Centring is a projection, so it is enough to centre one side.
        return math.sqrt(2 / (size * (size - 3 if self.unbiased else size)))

    def by_frame(self, terms: Array, size: int) -> Array:
        shares = row_sums(terms, size) / 2
        return shares if self.unbiased else shares + terms[-size:]

    @property
    def sums(self) -> Sums:
        return Sums.WITH_SQUARES if self.normalized else Sums.PLAIN

    def from_sums(self, totals: Array, size: int) -> Array:
        cross, a, b, rows, *own = totals
        score = self._criterion(cross, a, b, rows, size)
        if not self.normalized:
            return score
        for total, squares, squared_rows in zip((a, b), own[:2], own[2:], strict=True):
            variance = self._criterion(squares, total, total, squared_rows, size)
            # Once a side falls still, its sums hold only rounding, which no real kernel explains.
            real = (squares <= total**2) & (total**2 <= 2 * size**2 * squares)
            score *= _inverse_root(variance * real, np.abs(squares) / size**2)
        return score.clip(-1, 1)

    def _criterion(self, cross: Array, a: Array, b: Array, rows: Array, n: int) -> Array:
        if self.unbiased and self.gaussian:  # leave out the diagonal of ones
            cross, rows, a, b = cross - n, rows - a - b + n, a - n, b - n
        # (cross - 2 rows / n + a b / n²) / n², with smaller counts if unbiased. In place, because
        # fresh arrays would cost a tenth of the whole update.
        score: Array = a * b
        score *= 0.5 / (n - 1 if self.unbiased else n)
        score -= rows
        score *= 2 / (n - 2 if self.unbiased else n)
        score += cross
        score *= 1 / (n * (n - 3 if self.unbiased else n))
        return score


def _squared_lengths(vectors: Array) -> Array:
    squares: Array = np.einsum("kc,kc->c", vectors, vectors, dtype=np.float64)
    return squares


def _inverse_root(variance: Array, mean_square: Array) -> Array:
    return np.where(variance > _FLAT * mean_square, variance, np.inf) ** -0.5
