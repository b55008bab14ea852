"""CCA on several kernels, scored by distance: Zhang et al. (2016), as Dov et al. describe it."""

from dataclasses import replace

import numpy as np
from pydantic import Field, PositiveFloat

from corrkit import Array, Side, batches
from corrkit.kernels import Kernels, singular_triples
from corrkit_cca.canonical import kernel_correlations
from corrkit_cca.cca import Kcca

_FAINTEST = 3e-3  # a weaker correlation is rounding, and its direction arbitrary


class Mkcca(Kcca):
    """How near each frame's two sides lie in the space found by CCA on a mean of kernels.

    It is 1 where they coincide, and 0 when either side is constant.
    """

    name = "mkcca"

    components: int = Field(default=2, ge=1, le=64, description="Dimensions of the shared space.")
    widths: tuple[PositiveFloat, ...] = Field(
        default=(0.25, 1.0, 4.0),
        min_length=1,
        description="One kernel for each of these multiples of the bandwidth.",
    )

    def kernels(self, windows: Array, side: Side) -> Kernels:
        epsilon, scale = self.epsilon(side)
        each = [Kernels.of(windows, epsilon, scale * width) for width in self.widths]
        return replace(each[0], pairs=np.mean([kernels.pairs for kernels in each], axis=0))

    def shares(self, a: Array, b: Array) -> Array:
        values, u, v = singular_triples(a, b)
        kept = slice(self.components)
        return self._nearness(values[..., kept], u[..., kept, :], v[..., kept, :])

    def compare(self, a: Array, b: Array) -> Array:
        scores: Array = self.shares(a, b).sum(axis=-1)
        return scores

    def against(self, ones: Array, windows: Array, side: Side) -> Array:
        count, size, cells, _ = windows.shape
        kernels, ridge = self.kernels(self._precise(windows), side), self._ridge(size)
        scores = []
        for some in batches(len(ones), self.components * size * count * cells):
            found = kernel_correlations(ones[some], kernels, ridge, self.components, project=True)
            values, (u, v) = (np.moveaxis(part, -1, lane) for lane, part in enumerate(found, 1))
            scores.append(self._nearness(values, u, v).sum(axis=-1))
        return np.concatenate(scores).reshape(-1, count, cells)

    def _nearness(self, values: Array, u: Array, v: Array) -> Array:
        """Each frame's share (..., frames), from correlations (..., k) and projections."""
        real = values[..., None] > _FAINTEST
        u, v = (
            p / np.where(real, np.sqrt((p * p).mean(axis=-1, keepdims=True)), 1) for p in (u, v)
        )
        # A dimension that is not there counts as one in which the sides are unrelated.
        absent = self.components - values.shape[-1]
        squares = np.where(real, (u - v) ** 2, 2).sum(axis=-2) + 2 * absent
        shares: Array = (1 - np.sqrt(squares / (2 * self.components))) / u.shape[-1]
        return shares
