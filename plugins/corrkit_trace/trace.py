"""The trace of the kernel product: Eq. 6 of Dov, Talmon and Cohen (2018)."""

import numpy as np
from pydantic import Field

from corrkit import Array
from corrkit.kernels import InnerProductMeasure, Kernels, Sums


class Trace(InnerProductMeasure):
    """tr(A Bᵀ) for the row-normalised kernels A and B of the two sides (Dov et al., Eq. 6).

    It lies between 0 and N, and is 1 when either side is constant.
    """

    name = "trace"

    corrected: bool = Field(
        default=False,
        description="Subtract the mean over all reorderings of one side, so that chance is 0.",
    )

    def embed(self, kernels: Kernels) -> Array:
        size = kernels.size
        matrices = kernels.square()
        matrices /= kernels.row_sums()[:, None]
        if self.corrected:
            # What reordering keeps is the mean on the diagonal and the mean off it.
            diagonal = np.einsum("nnc->nc", matrices)
            total = diagonal.sum(axis=0)
            off_diagonal = (size - total) / (size * (size - 1))
            matrices -= off_diagonal
            diagonal += off_diagonal - total / size
        return matrices.reshape(size * size, -1)

    def by_frame(self, terms: Array, size: int) -> Array:
        shares: Array = terms.reshape(size, size, -1).sum(axis=1)
        return shares

    @property
    def sums(self) -> Sums:
        return Sums.WITH_TRACES if self.corrected else Sums.NORMALISED

    def from_sums(self, totals: Array, size: int) -> Array:
        trace: Array = totals[0]
        if not self.corrected:
            return trace
        a, b = totals[1:]
        chance: Array = a * b / size + (size - a) * (size - b) / (size * (size - 1))
        return trace - chance
