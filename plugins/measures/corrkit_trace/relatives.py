"""The norms of the kernel product that Dov et al. set beside its trace, in section III-A."""

import numpy as np

from corrkit import Array, Side
from corrkit.kernels import KernelMeasure, Kernels, SpectralMeasure
from corrkit_trace.trace import RowByRow, row_normalized


class Ncca(SpectralMeasure, KernelMeasure):
    """The sum of the singular values of the kernel product: nonparametric CCA (Michaeli et al.)."""

    name = "ncca"

    def factor(self, windows: Array, side: Side) -> Array:
        count, size, cells, _ = windows.shape
        matrices = np.moveaxis(row_normalized(self.kernels(windows, side)), -1, 0)
        return matrices.astype(np.float64, order="C").reshape(count, cells, size, size)

    def terms(self, values: Array) -> Array:
        return values


class NccaSquared(RowByRow):
    """The sum of the squared singular values of the kernel product."""

    name = "ncca_squared"

    def embed(self, kernels: Kernels) -> Array:
        # |A Bᵀ|² is the inner product of AᵀA and BᵀB, so no decomposition is needed.
        matrices = np.ascontiguousarray(np.moveaxis(row_normalized(kernels), -1, 0))
        vectors: Array = (matrices.mT @ matrices).reshape(len(matrices), -1).T
        return vectors
