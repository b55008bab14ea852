"""Slide and track under a bandwidth that moves with the window.

Its kernels must be made anew for each frame, but its distances need not. For a single cell one
compiled call also costs far less than the several NumPy calls of a batch.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from corrkit.compilation import aligned, jit
from corrkit.interfaces.component import Array
from corrkit.kernels import loops
from corrkit.kernels.matrices import WindowRule, sharpness_of
from corrkit.kernels.sliding import Sums

SHORT_WINDOW = 100
"""Frames, beyond which the batch form is as quick."""

_FIXED, _MAXMIN, _MEDIAN = range(3)


def rebuilt_totals(
    sides: tuple[Array, Array],
    window: int,
    epsilons: list[tuple[Array | WindowRule | None, float]],
    sums: Sums,
) -> Array:
    """Totals (kinds, windows, cells) of frames (time, cells, feature), under all but 'median'."""
    frames, rules = [], []
    for values, (given, scale) in zip(sides, epsilons, strict=True):
        lanes = values.transpose(0, 2, 1)
        rule = sharpness_of(scale * given, lanes.dtype) if isinstance(given, np.ndarray) else scale
        frames.append(aligned(lanes.shape, lanes.dtype, lanes))
        rules.append(aligned(lanes.shape[2:], lanes.dtype, rule))
    # The loop wants a side with a single cell first.
    a, b = (1, 0) if len(rules[0]) > len(rules[1]) else (0, 1)
    maxmin = isinstance(epsilons[a][0], str), isinstance(epsilons[b][0], str)
    totals = np.zeros((len(frames[0]) - window + 1, len(sums.value), len(rules[b])))
    loops.rebuilt_totals(frames[a], frames[b], (rules[a], rules[b]), maxmin, window, totals)
    return totals.swapaxes(0, 1)[list(sums.value) if a else slice(None)]


@jit
def _admit(frame: Array, slot: int, frames: Array, squared: Array) -> None:
    """Put a frame in its slot, with its squared distances to the others."""
    for f in range(len(frame)):
        frames[slot, f] = frame[f]
    for m in range(len(frames)):
        total = 0.0
        for f in range(len(frame)):
            total += (frames[m, f] - frames[slot, f]) ** 2
        squared[m, slot] = squared[slot, m] = total


@jit
def _sharpness(squared: Array, rule: float, scale: float) -> float:
    size, epsilon = len(squared), 1.0
    if rule == _MAXMIN:
        epsilon = 0.0
        for n in range(size):
            nearest = math.inf
            for m in range(size):
                nearest = nearest if m == n else min(nearest, squared[n, m])
            epsilon = max(epsilon, nearest)
    elif rule == _MEDIAN:
        pairs = np.empty(size * (size - 1) // 2)
        for n in range(size):
            for m in range(n):
                pairs[n * (n - 1) // 2 + m] = squared[n, m]
        epsilon = float(np.median(pairs))
    return 1 / max(scale * epsilon, np.finfo(squared.dtype).tiny)


@jit
def _advance(
    x: Array, y: Array, slot: int, xs: Array, ys: Array, squared: Array, rules: Array, kinds: int
) -> Array:
    """The totals of a `Sums` with so many `kinds`, after one more frame (1, feature) a side."""
    _admit(x[0], slot, xs, squared[0])
    _admit(y[0], slot, ys, squared[1])
    p = _sharpness(squared[0], rules[0, 0], rules[0, 1])
    q = _sharpness(squared[1], rules[1, 0], rules[1, 1])
    rows = np.ones((len(xs), 5))
    for n in range(len(xs)):
        for m in range(n):
            a, b = math.exp(-squared[0, n, m] * p), math.exp(-squared[1, n, m] * q)
            for kind, term in enumerate((a * b, a, b, a * a, b * b)):
                rows[n, kind] += term
                rows[m, kind] += term
    totals = np.zeros(8)
    for n in range(len(xs)):
        both, a, b, aa, bb = rows[n]
        if kinds <= 3:
            terms = both / (a * b), 1 / a, 1 / b, 0.0, 0.0, 0.0, 0.0, 0.0
        else:
            terms = both, a, b, a * b, aa, bb, a * a, b * b
        for kind, term in enumerate(terms):
            totals[kind] += term
    return totals[:kinds]


class RebuiltSums:
    """The running state for one cell on each side. `epsilons` are bandwidths with their scales."""

    def __init__(
        self,
        first_frames: tuple[Array, Array],
        window: int,
        epsilons: list[tuple[Array | WindowRule | None, float]],
        sums: Sums,
        finish: Callable[[Array, int], Array],
    ) -> None:
        rules = [
            (_FIXED, scale * given.item())
            if isinstance(given, np.ndarray)
            else (_MAXMIN if given == "maxmin" else _MEDIAN, scale)
            for given, scale in epsilons
        ]
        xs, ys = (np.zeros((window, frame.shape[1])) for frame in first_frames)
        self._state = xs, ys, np.zeros((2, window, window)), np.array(rules, float), len(sums.value)
        self._window, self._finish, self._count = window, finish, 0

    def advance(self, x: Array, y: Array) -> Array:
        """Take one frame (1, feature) of each side; score the latest window."""
        totals = _advance(x, y, self._count % self._window, *self._state)
        self._count += 1
        return np.array([self._finish(totals, self._window)])
