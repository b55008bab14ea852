"""Canonical correlations, linear and with kernels: whitening, and one side against many."""

from __future__ import annotations

import functools
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from corrkit import Array, Side
from corrkit.kernels import Kernels, SpectralMeasure, aligned
from corrkit_cca import algebra
from corrkit_cca.algebra import WIDTH

_SMALL_RIDGE = 0.01  # below it, float32 is too coarse
_SMALL_PIVOT = 1e-6
_MOST_FEATURES = 96


@functools.lru_cache(maxsize=16)
def _starts(count: int, rank: int) -> Array:
    """Fixed directions with no pattern, from which to look for eigenvectors."""
    return np.random.default_rng(0).normal(size=(min(count, rank), rank))


def _joined(tiles: Array, lanes: int) -> Array:
    """(tiles, ..., WIDTH) as (..., lanes)."""
    return np.moveaxis(tiles, 0, -2).reshape(*tiles.shape[1:-1], len(tiles) * WIDTH)[..., :lanes]


class LinearMeasure(SpectralMeasure):
    """A sum over the linear canonical correlations of two windows."""

    longest_window: ClassVar[float] = 10_000

    regularization: Annotated[float, Field(ge=0)] | Literal["auto"] = Field(
        default="auto",
        description="The ridge added to each side's correlation matrix; 'auto' is "
        "(features - 1) / frames. With 0, any two windows with few frames match perfectly.",
    )

    def ridge(self, windows: Array) -> float:
        """The regularization of windows (windows, frames, cells, feature)."""
        _, size, _, features = windows.shape
        return (features - 1) / size if self.regularization == "auto" else self.regularization

    def score(self, x: Array, y: Array) -> float:
        a, b = self.factor(x[None, :, None], 0), self.factor(y[None, :, None], 1)
        return float(self.compare(a, b)[0, 0])

    def factor(self, windows: Array, side: Side) -> Array:
        data = windows.transpose(0, 2, 3, 1).astype(np.float64)
        data = data - data[..., :1]  # a constant feature is then exactly zero
        data -= data.mean(axis=-1, keepdims=True)
        lengths = np.linalg.norm(data, axis=-1, keepdims=True)
        data /= np.where(lengths > 0, lengths, 1)
        features, size = data.shape[2:]
        if (ridge := self.ridge(windows)) >= _SMALL_PIVOT and features <= _MOST_FEATURES:
            lower = np.linalg.cholesky(data @ data.mT + ridge * np.eye(features))
            return np.linalg.solve(lower, data)
        _, values, rows = np.linalg.svd(data, full_matrices=False)
        real = values > np.finfo(np.result_type(windows, np.float32)).eps * max(features, size)
        gains = np.divide(values, np.sqrt(values**2 + ridge), np.zeros_like(values), where=real)
        whitened: Array = rows * gains[..., None]
        return whitened

    def correlations(self, ones: Array, windows: Array, count: int) -> Array | None:
        """The largest correlations of factors with windows: (ones, windows, cells, count).

        None where the compiled route does not apply.
        """
        squares = self._compiled(ones, windows, count)
        return None if squares is None else np.sqrt(squares.clip(0, 1))

    def information(self, ones: Array, windows: Array) -> Array | None:
        """The sum of -log(1 - ρ²) / 2 over all correlations: (ones, windows, cells), or None."""
        roots = self._compiled(ones, windows, 0)
        return None if roots is None else np.log(roots).sum(axis=-1)

    def _compiled(self, ones: Array, windows: Array, count: int) -> Array | None:
        _, size, cells, features = windows.shape
        if features > _MOST_FEATURES:
            return None
        ridge, lanes, rank = self.ridge(windows), len(windows) * cells, ones.shape[1]
        dtype = windows.dtype if ridge >= _SMALL_RIDGE else np.dtype(np.float64)
        ones, starts = np.ascontiguousarray(ones, dtype), _starts(count, rank)
        frames = windows.swapaxes(0, 1).reshape(size, lanes, features)
        tile = aligned((features, size, WIDTH), dtype)
        out = np.empty((-(-lanes // WIDTH), len(ones), len(starts) or rank, WIDTH), dtype)
        for index, values in enumerate(out):
            if (index + 1) * WIDTH > lanes:
                tile[:] = 0
            algebra.gather(frames, index * WIDTH, tile)
            pivot = algebra.linear_tile(tile.reshape(-1, WIDTH), ridge, ones, starts, values)
            if pivot < _SMALL_PIVOT:  # features that depend on one another need the SVD
                return None
        return _joined(out, lanes).mT.reshape(len(ones), len(windows), cells, -1)


def whitened_kernels(kernels: Kernels, ridge: float) -> Array:
    """Factors W (lanes, rank, frames) with WᵀW = G (G + ridge I)⁻¹, for the centred kernels G."""
    matrices = np.moveaxis(kernels.square(), -1, 0).astype(np.float64)
    matrices -= matrices.mean(axis=1, keepdims=True)
    matrices -= matrices.mean(axis=2, keepdims=True)
    values, vectors = np.linalg.eigh(matrices)
    values = np.where(values > 1e-14 * kernels.size, values, 0)
    whitened: Array = (vectors * np.sqrt(values / (values + ridge))[:, None]).mT
    return whitened


def kernel_correlations(
    ones: Array, kernels: Kernels, ridge: float, count: int, project: bool = False
) -> tuple[Array, Array]:
    """The largest correlations (ones, count, lanes) of `whitened_kernels` with Gaussian kernels.

    With `project`, also multiples of both sides' projections: (2, ones, count, frames, lanes).
    """
    pairs, lanes = kernels.pairs, kernels.pairs.shape[1]
    ones, starts = np.ascontiguousarray(ones, pairs.dtype), _starts(count, ones.shape[1])
    tile = aligned((len(pairs), WIDTH), pairs.dtype, 1)
    shape = len(ones), len(starts)
    squares = np.empty((-(-lanes // WIDTH), *shape, WIDTH), pairs.dtype)
    variates = np.empty((len(squares), 2, *shape, kernels.size * project, WIDTH), pairs.dtype)
    for index, out in enumerate(squares):
        some = pairs[:, index * WIDTH : (index + 1) * WIDTH]
        tile[:, : some.shape[1]] = some
        algebra.kernel_tile(tile, ridge, ones, starts, out, variates[index])
    return np.sqrt(_joined(squares, lanes).clip(0, 1)), _joined(variates, lanes)
