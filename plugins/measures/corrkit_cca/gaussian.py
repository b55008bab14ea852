"""The mutual information of Gaussian signals: the baseline of Hershey and Movellan."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from corrkit import Array, Side
from corrkit_cca.algebra import ALMOST_ONE
from corrkit_cca.canonical import LinearMeasure


def normal_scores(windows: Array) -> Array:
    """Replace each feature by the normal quantiles of its ranks in the window; ties share one."""
    from scipy import special, stats  # slow to import, and only the rank form needs them

    size = windows.shape[1]
    quantiles = special.ndtri(np.arange(2 * size + 1) / (2 * size + 2)).astype(windows.dtype)
    scores: Array = quantiles[(2 * stats.rankdata(windows, axis=1)).astype(np.intp)]
    return scores


class GaussianMi(LinearMeasure):
    """The mutual information of the two sides in nats, were they jointly Gaussian."""

    name = "gaussian_mi"
    shortest_window: ClassVar[int] = 3

    rank: bool = Field(
        default=False,
        description="Use only the order of each feature's values (a Gaussian copula), so that "
        "outliers and monotone distortions do not matter.",
    )

    def terms(self, values: Array) -> Array:
        nats: Array = -0.5 * np.log1p(-ALMOST_ONE * np.minimum(values, 1) ** 2)
        return nats

    def factor(self, windows: Array, side: Side) -> Array:
        return super().factor(self._gaussian(windows), side)

    def against(self, ones: Array, windows: Array, side: Side) -> Array:
        nats = self.information(ones, self._gaussian(windows))
        return super().against(ones, windows, side) if nats is None else nats

    def _gaussian(self, windows: Array) -> Array:
        return (
            normal_scores(windows.astype(np.result_type(windows, "f4"))) if self.rank else windows
        )
