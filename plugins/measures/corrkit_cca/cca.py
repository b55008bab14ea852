"""The largest canonical correlations, of the features themselves and of their kernels."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from corrkit import Array, Side
from corrkit.kernels import KernelMeasure, SpectralMeasure
from corrkit_cca.canonical import LinearMeasure, kernel_correlations, whitened_kernels


class _Largest(SpectralMeasure):
    shortest_window: ClassVar[int] = 3

    components: int = Field(
        default=1, ge=1, le=64, description="How many of the largest correlations to add up."
    )

    def terms(self, values: Array) -> Array:
        return np.where(np.arange(values.shape[-1]) < self.components, np.minimum(values, 1), 0)


class Cca(_Largest, LinearMeasure):
    """The largest correlation between weighted sums of each side's features, with a ridge."""

    name = "cca"

    def against(self, ones: Array, windows: Array, side: Side) -> Array:
        values = self.correlations(ones, windows, self.components)
        return super().against(ones, windows, side) if values is None else values.sum(axis=-1)


class Kcca(_Largest, KernelMeasure):
    """The largest correlation between smooth functions of the two sides: regularised kernel CCA."""

    name = "kcca"

    regularization: float = Field(
        default=0.1,
        ge=1e-6,
        description="Times the frames, the ridge added to each centred kernel.",
    )

    def factor(self, windows: Array, side: Side) -> Array:
        count, size, cells, _ = windows.shape
        whitened = whitened_kernels(self.kernels(self._precise(windows), side), self._ridge(size))
        return whitened.reshape(count, cells, -1, size)

    def against(self, ones: Array, windows: Array, side: Side) -> Array:
        count, size, cells, _ = windows.shape
        kernels = self.kernels(self._precise(windows), side)
        values, _ = kernel_correlations(ones, kernels, self._ridge(size), self.components)
        scores: Array = values.sum(axis=1)
        return scores.reshape(-1, count, cells)

    def _ridge(self, size: int) -> float:
        return self.regularization * size

    def _precise(self, windows: Array) -> Array:
        """A small ridge would not hide the rounding of float32."""
        return windows.astype(np.float64, copy=False) if self.regularization < 1e-3 else windows
