"""Distances, bandwidth rules and kernel matrices of batches of windows."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from corrkit.compilation import aligned
from corrkit.interfaces.component import Array
from corrkit.kernels import loops

WindowRule = Literal["maxmin", "median"]


_made: ContextVar[dict[object, tuple[Array, Kernels]] | None] = ContextVar("made", default=None)


@contextlib.contextmanager
def sharing_kernels() -> Iterator[None]:
    """Within this block, equal requests for the kernels of one array are computed once.

    All of them are held until the block ends, and the arrays must not change meanwhile.
    """
    token = _made.set({} if _made.get() is None else _made.get())
    try:
        yield
    finally:
        _made.reset(token)


def sharpness_of(bandwidth: Array | float, dtype: np.dtype[Any]) -> Array:
    """1 / epsilon. A bandwidth of zero gives the limit, where only equal frames are alike."""
    return np.atleast_1d(1 / np.maximum(bandwidth, np.finfo(dtype).tiny)).astype(dtype)


def mean_squared_distance(sample: Array) -> Array:
    """Each cell's mean squared distance between frames.

    Parameters
    ----------
    sample : ndarray
        ``(time, cells, feature)``. Frames with NaN are left out.

    Returns
    -------
    ndarray
        ``(cells,)``.
    """
    known = np.asarray(np.isfinite(sample).all(axis=-1, keepdims=True))
    count = np.maximum(known.sum(axis=0), 1)
    values = sample if known.all() else np.where(known, sample, 0)
    mean = values.sum(axis=0, dtype=np.float64) / count
    deviations = values - mean.astype(values.dtype)
    squares = np.einsum("tcf,tcf->tc", deviations, deviations) * known[..., 0]
    distance: Array = 2 * squares.sum(axis=0, dtype=np.float64) / count[:, 0]
    return distance


@functools.lru_cache(maxsize=16)
def _pair_of_entry(size: int) -> Array:
    index = np.zeros((size, size), np.intp)
    index[np.tril_indices(size, -1)] = np.arange(size * (size - 1) // 2)
    return index + index.T


@dataclass(frozen=True)
class Kernels:
    """The symmetric kernel matrices of a batch of windows, with each pair of frames held once.

    Parameters
    ----------
    pairs : ndarray
        ``(pairs, lanes)``, in the order of ``np.tril_indices(size, -1)``. Lanes run over
        windows and, faster, over cells.
    size : int
        The frames in a window.
    diagonal : float
        The value of every entry on the diagonal.
    """

    pairs: Array
    size: int
    diagonal: float

    @classmethod
    def of(
        cls, windows: Array, bandwidth: Array | WindowRule | None, scale: float = 1.0
    ) -> Kernels:
        """Gaussian kernels of windows (windows, frames, cells, feature).

        `bandwidth` is an epsilon for each cell, or a rule applied to each window; `scale`
        multiplies it. With None the kernel is minus the distance.
        """
        if (made := _made.get()) is None:
            return cls._computed(windows, bandwidth, scale)
        rule = bandwidth.tobytes() if isinstance(bandwidth, np.ndarray) else bandwidth
        key = windows.ctypes.data, windows.shape, windows.strides, rule, scale
        if key not in made:  # holding the windows keeps their address from being used again
            made[key] = windows, cls._computed(windows, bandwidth, scale)
        return replace(made[key][1], pairs=made[key][1].pairs.copy())

    @classmethod
    def _computed(
        cls, windows: Array, bandwidth: Array | WindowRule | None, scale: float
    ) -> Kernels:
        count, size, cells, features = windows.shape
        lanes = aligned(
            (size, features, count, cells), windows.dtype, windows.transpose(1, 3, 0, 2)
        )
        pairs = loops.pair_distances(lanes.reshape(size, features, -1))
        if bandwidth is None:
            epsilon = np.ones(count * cells)
        elif not isinstance(bandwidth, str):
            epsilon = np.broadcast_to(bandwidth, (count, cells)).ravel()
        elif bandwidth == "maxmin":
            epsilon = loops.largest_nearest(pairs, size)
        else:
            epsilon = np.median(pairs, axis=0)
        sharpness = sharpness_of(scale * epsilon, pairs.dtype)
        loops.to_affinity(pairs, sharpness, bandwidth is not None)
        return cls(pairs, size, float(bandwidth is not None))

    def row_sums(self) -> Array:
        """The sum of each row, the diagonal included: (frames, lanes)."""
        return loops.row_sums(self.pairs, self.size) + self.diagonal

    def square(self) -> Array:
        """The whole matrices: (frames, frames, lanes)."""
        matrices: Array = self.pairs[_pair_of_entry(self.size)]
        matrices[np.diag_indices(self.size)] = self.diagonal
        return matrices
