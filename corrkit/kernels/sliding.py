"""Sums over a sliding window of two kernels, in O(N) a frame."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum

import numpy as np

from corrkit.compilation import aligned
from corrkit.interfaces.component import Array
from corrkit.kernels import loops

LANES = 80
"""Cells handled together: whole vectors, few enough for the cache, and no power of two, which
would send every row to the same few cache sets."""


def lanes_for(window: int) -> int:
    """The cells that slide together: more share the other side's work, but need more cache."""
    return 144 if window <= 128 else LANES if window <= 200 else 48


class Sums(Enum):
    """The totals that a measure needs of kernels K (of x) and L (of y), with row sums k and l.

    NORMALISED: the sum over frames of rowsum(K∘L) / (k l).
    WITH_TRACES: that, then the sums of 1 / k and of 1 / l.
    PLAIN: the sums of K∘L, of K, of L and of k l.
    WITH_SQUARES: those four, then the sums of K², of L², of k² and of l².

    Each value is the order of the totals when x and y change places.
    """

    NORMALISED = (0,)
    WITH_TRACES = (0, 2, 1)
    PLAIN = (0, 2, 1, 3)
    WITH_SQUARES = (0, 2, 1, 3, 5, 4, 7, 6)


def _empty_side(frame: Array, window: int, sharpness: Array, diagonal: float) -> loops.SideState:
    """The state after a window of zeros, which needs no special start."""
    cells, features = frame.shape
    return (
        aligned((2 * window + 8 * loops.RUN, features, cells), frame.dtype),
        aligned((window * (window + 1) // 2, cells), frame.dtype, diagonal),
        aligned((cells,), frame.dtype, sharpness),
        aligned((window, cells), np.float64, window * diagonal),
        aligned((window, cells), np.float64, window * diagonal),
        aligned((loops.RUN * window, cells), frame.dtype),
        aligned((loops.RUN * window, cells), frame.dtype),
    )


class RunningSums:
    """The running state for some cells. A subclass gives the compiled loop, and its arguments."""

    _loop: Callable[..., None]
    _state: tuple[object, ...]

    def __init__(
        self,
        first_frames: tuple[Array, Array],
        window: int,
        sums: Sums,
        finish: Callable[[Array, int], Array],
    ) -> None:
        # The loops want a side with a single cell first.
        self._swapped = len(first_frames[0]) > len(first_frames[1])
        self._sides = (1, 0) if self._swapped else (0, 1)
        self._order = list(sums.value) if self._swapped else slice(None)
        self._shape = len(sums.value), max(map(len, first_frames))
        self._window, self._finish, self._count = window, finish, 0

    def scores(self, x: Array, y: Array, first_cell: int = 0) -> Array:
        """Take frames (time, cells, feature), ours from `first_cell` on; score after each."""
        return self._finish(self._totals(x, y, first_cell), self._window)

    def _totals(self, x: Array, y: Array, first_cell: int) -> Array:
        a, b = (y, x) if self._swapped else (x, y)
        totals = np.zeros((len(x), *self._shape))
        self._loop(
            a if a.flags.carray else a.copy(),
            b if b.flags.carray else b.copy(),
            first_cell,
            self._count,
            *self._state,
            totals,
        )
        self._count += len(x)
        return totals.swapaxes(0, 1)[self._order]

    def advance(self, x: Array, y: Array) -> Array:
        """Take one frame (cells, feature) of each side; score the latest window."""
        totals = self._totals(x[None], y[None], 0)[:, 0]
        if totals.shape[1] == 1:  # arithmetic on numbers is ten times as quick as on arrays
            return np.array([self._finish(totals[:, 0], self._window)])
        return self._finish(totals, self._window)


class SlidingSums(RunningSums):
    """The running state for some cells, whose bandwidths stay fixed."""

    def __init__(
        self,
        first_frames: tuple[Array, Array],
        window: int,
        sharpness: tuple[Array, Array],
        gaussian: bool,
        sums: Sums,
        finish: Callable[[Array, int], Array],
    ) -> None:
        super().__init__(first_frames, window, sums, finish)
        self._state = (
            *(_empty_side(first_frames[k], window, sharpness[k], gaussian) for k in self._sides),
            aligned((window, self._shape[1]), np.float64, window * gaussian),
            gaussian,
        )
        self._loop = loops.advance
