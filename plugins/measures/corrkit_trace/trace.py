"""The trace of the kernel product: Eq. 6 of Dov, Talmon and Cohen (2018)."""

import numpy as np
from pydantic import Field

from corrkit import Array
from corrkit.kernels import InnerProductMeasure, KernelMeasure, Kernels, Sums


def row_normalized(kernels: Kernels) -> Array:
    """The matrices (frames, frames, lanes) of Eq. 2, whose rows add up to 1."""
    matrices = kernels.square()
    matrices /= kernels.row_sums()[:, None]
    return matrices


class RowByRow(InnerProductMeasure):
    """An inner product of two whole matrices, in which each frame's share is its row's."""

    def by_frame(self, terms: Array, size: int) -> Array:
        shares: Array = terms.reshape(size, size, -1).sum(axis=1)
        return shares


class TraceSettings(KernelMeasure):
    """The parameters of the trace, for the measures that are built on it."""

    normalized: bool = Field(
        default=True, description="Divide each kernel's rows by their sums; if not, it is tr(KL)."
    )
    corrected: bool = Field(
        default=False,
        description="Subtract the mean over all reorderings of one side, so that chance is 0.",
    )

    def matrices(self, kernels: Kernels) -> Array:
        """The matrices (frames, frames, lanes) whose inner product is the trace."""
        size = kernels.size
        matrices = row_normalized(kernels) if self.normalized else kernels.square()
        if self.corrected:
            # What reordering keeps is the mean on the diagonal and the mean off it.
            diagonal = np.einsum("nnc->nc", matrices)
            total = diagonal.sum(axis=0)
            whole = size if self.normalized else kernels.row_sums().sum(axis=0)
            off_diagonal = (whole - total) / (size * (size - 1))
            matrices -= off_diagonal
            diagonal += off_diagonal - total / size
        return matrices


class Trace(TraceSettings, RowByRow):
    """tr(A Bᵀ) for the row-normalised kernels A and B of the two sides (Dov et al., Eq. 6).

    It lies between 0 and N, and is 1 when either side is constant.
    """

    name = "trace"

    def embed(self, kernels: Kernels) -> Array:
        return self.matrices(kernels).reshape(kernels.size**2, -1)

    @property
    def sums(self) -> Sums:
        if not self.normalized:
            return Sums.PLAIN
        return Sums.WITH_TRACES if self.corrected else Sums.NORMALISED

    def from_sums(self, totals: Array, size: int) -> Array:
        trace: Array = totals[0]
        if not self.corrected:
            return trace
        # Each matrix has a trace and a total; N is the total if normalised, and else the trace.
        a, b = totals[1:3]
        on_diagonal = a * b / size if self.normalized else size
        chance: Array = on_diagonal + (size - a) * (size - b) / (size * (size - 1))
        return trace - chance
