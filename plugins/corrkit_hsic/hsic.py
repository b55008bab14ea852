"""The Hilbert-Schmidt independence criterion."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from corrkit import Array
from corrkit.kernels import InnerProductMeasure, Kernels, Sums, row_sums, subtract_margins


class Hsic(InnerProductMeasure):
    """tr(KHLH) / N² for the kernels K and L of the two sides, or its unbiased form."""

    name = "hsic"
    shortest_window: ClassVar[int] = 4

    unbiased: bool = Field(
        default=False, description="Leave out each frame's likeness to itself: chance is then 0."
    )

    def embed(self, kernels: Kernels) -> Array:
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

    def by_frame(self, terms: Array, size: int) -> Array:
        shares = row_sums(terms, size) / 2
        return shares if self.unbiased else shares + terms[-size:]

    @property
    def sums(self) -> Sums:
        return Sums.PLAIN

    def from_sums(self, totals: Array, size: int) -> Array:
        cross, a, b, rows = totals
        n = size
        if not self.unbiased:
            biased: Array = (cross - 2 * rows / n + a * b / n**2) / n**2
            return biased
        cross, rows, a, b = cross - n, rows - a - b + n, a - n, b - n
        score: Array = (cross - 2 * rows / (n - 2) + a * b / ((n - 1) * (n - 2))) / (n * (n - 3))
        return score
