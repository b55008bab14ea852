"""Slide and track under a bandwidth that moves with the window.

The rule 'maxmin' gives one distance of the window, which mostly stays the same from one frame to
the next. Until it changes, the O(N) update is exact; when it does, that cell's kernel is rebuilt
from its distances. Cells change at different times, so vectors run along the window and not over
cells. Frame t lives in slot t % N. A matrix is held as blocks (blocks, rows, WIDTH) of one
vector's columns. The padding of the last block, like the diagonal, is at an infinite distance.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from corrkit.compilation import aligned, inner_jit, jit
from corrkit.interfaces.component import Array
from corrkit.kernels.matrices import WindowRule
from corrkit.kernels.sliding import RunningSums, Sums
from corrkit.kernels.vectors import (
    WIDTH,
    below,
    decay,
    greatest,
    if_below,
    least,
    like,
    load,
    lowest_bit,
    maximum,
    minimum,
    replaced,
    store,
    total,
)

VECTORS_CHECKSUM = 1106061199

Epsilon = tuple[Array | WindowRule | None, float]
"""A bandwidth and its scale."""

Side = tuple[Array, Array, Array, Array, Array, Array, Array, Array, Array, Array]
"""By cell: the frames; their squared distances; each frame's smallest, or `_UNKNOWN`, and its
smallest to a later frame; the rule's epsilon; its scale; the sharpness; whether that has just
changed; the kernel; the row that the latest frame displaced from it; and the row sums of the
kernel and of its square."""

_UNKNOWN = -1.0
_CACHED_VALUES = 1 << 17


def cells_for(window: int) -> int:
    """The cells that slide together: more share the other side's work, but need more cache."""
    return min(64, max(4, _CACHED_VALUES // window**2))


@inner_jit
def _admit(frames: Array, t: int, cell: int, slot: int, side: Side) -> None:
    """Put frame t of (time, cells, feature), from `cell` on, in its slot, with its distances."""
    history, squared, nearest = side[:3]
    cells, blocks = squared.shape[:2]
    first, features = cell if frames.shape[1] > 1 else 0, frames.shape[2]
    for c in range(cells):
        frame, closest = frames[t, first + c], like(squared, math.inf)
        for j in range(blocks):
            even, odd = load(history, (c, j, features, 0)), like(squared, 0)
            for f in range(features // 2):
                gap = load(history, (c, j, 2 * f, 0)) - frame[np.uint64(2 * f)]
                even += gap * gap
                gap = load(history, (c, j, 2 * f + 1, 0)) - frame[np.uint64(2 * f + 1)]
                odd += gap * gap
            if features % 2:
                gap = load(history, (c, j, features - 1, 0)) - frame[features - 1]
                even += gap * gap
            new = replaced(even + odd, slot - j * WIDTH, math.inf)
            near, old = load(nearest, (0, c, j * WIDTH)), load(squared, (c, j, slot, 0))
            store(nearest, (0, c, j * WIDTH), if_below(near, old, minimum(near, new), _UNKNOWN))
            store(nearest, (1, c, j * WIDTH), minimum(load(nearest, (1, c, j * WIDTH)), new))
            store(squared, (c, j, slot, 0), new)
            closest = minimum(closest, new)
        nearest[0, c, slot], nearest[1, c, slot] = least(closest), math.inf
        for f in range(features):
            history[c, slot // WIDTH, f, slot % WIDTH] = frame[np.uint64(f)]
        _mirror(squared, c, slot)


@inner_jit
def _take_maxmin(side: Side) -> None:
    """A frame whose nearest one has left is searched again only if it might be the loneliest."""
    _, squared, nearest, epsilon = side[:4]
    cells, blocks = squared.shape[:2]
    for c in range(cells):
        known = like(squared, 0)
        for j in range(blocks):
            known = maximum(known, load(nearest, (0, c, j * WIDTH)))
        largest = greatest(known)
        for j in range(blocks):
            near, at_most = load(nearest, (0, c, j * WIDTH)), load(nearest, (1, c, j * WIDTH))
            doubtful = below(near, 0) & below(like(squared, largest), at_most)
            while doubtful:
                m, smallest = j * WIDTH + lowest_bit(doubtful), like(squared, math.inf)
                for k in range(blocks):
                    smallest = minimum(smallest, load(squared, (c, k, m, 0)))
                nearest[0, c, m] = least(smallest)
                largest = max(largest, nearest[0, c, m])
                doubtful &= doubtful - 1
        epsilon[c] = largest


@inner_jit
def _mirror(matrices: Array, c: int, slot: int) -> None:
    """Copy a row to its column."""
    size, column = matrices.shape[2], matrices[c, slot // WIDTH, :, slot % WIDTH]
    for j in range(size // WIDTH):
        row = matrices[c, j, slot]
        for k in range(WIDTH):
            column[np.uint64(j * WIDTH + k)] = row[k]
    for m in range(size - size % WIDTH, size):
        column[np.uint64(m)] = matrices[c, size // WIDTH, slot, np.uint64(m % WIDTH)]


@inner_jit
def _renew_kernel(slot: int, side: Side) -> None:
    """Make the slot's row of each kernel, or all rows if its bandwidth has changed."""
    _, squared, _, epsilon, scale, sharpness, changed, kernel, displaced, _ = side
    cells, blocks, size, _ = squared.shape
    real, tiny = squared.dtype.type, np.finfo(squared.dtype).tiny
    for c in range(cells):
        sharp = real(1 / max(scale[c] * epsilon[c], tiny))
        changed[c], sharpness[c] = sharp != sharpness[c], sharp
        if changed[c]:
            for j in range(blocks):
                for m in range(size):
                    store(kernel, (c, j, m, 0), decay(load(squared, (c, j, m, 0)) * sharp))
        else:
            for j in range(blocks):
                store(displaced, (c, j * WIDTH), load(kernel, (c, j, slot, 0)))
                store(kernel, (c, j, slot, 0), decay(load(squared, (c, j, slot, 0)) * sharp))
            _mirror(kernel, c, slot)


@inner_jit
def _renew_sums(slot: int, a: Side | None, b: Side, sums: Array, kind: int) -> None:
    """Keep the row sums (kinds, cells, slots) of b's kernel, times a's, without the diagonal.

    The new frame's row is summed afresh, so no sum is older than a window and none drifts.
    """
    changed, kernel, displaced = b[6:9]
    cells, blocks, size, _ = kernel.shape
    for c in range(cells):
        anew, own = changed[c], like(sums, 0)
        if a is not None:
            i = c if len(a[6]) > 1 else 0
            anew |= a[6][i]
        for j in range(blocks):
            if anew:
                column = like(sums, 0)
                for m in range(size):
                    entries = load(kernel, (c, j, m, 0))
                    if a is not None:
                        entries *= load(a[7], (i, j, m, 0))
                    column += entries
            else:
                new, old = load(kernel, (c, j, slot, 0)), load(displaced, (c, j * WIDTH))
                if a is not None:
                    new, old = new * load(a[7], (i, j, slot, 0)), old * load(a[8], (i, j * WIDTH))
                column = load(sums, (kind, c, j * WIDTH)) + new - old
                own += new
            store(sums, (kind, c, j * WIDTH), column)
        if not anew:
            sums[kind, c, slot] = total(own)


@inner_jit
def _add_up(a: Side, b: Side, cross: Array, diagonal: Array, t: int, totals: Array) -> None:
    """Write row t of the totals. `diagonal` is 1 in the slots, and 0 in the padding."""
    sums_a, sums_b, kernel, kinds = a[9], b[9], b[7], totals.shape[1]
    cells, blocks = kernel.shape[:2]
    for c in range(cells):
        i = c if sums_a.shape[1] > 1 else 0
        for part in range(0, kinds, 4):
            first = second = third = fourth = like(cross, 0)
            for j in range(blocks):
                ones = load(diagonal, (j * WIDTH,))
                p, q = load(sums_a, (0, i, j * WIDTH)), load(sums_b, (0, c, j * WIDTH))
                both = load(cross, (0, c, j * WIDTH)) + ones
                if kinds <= 3:
                    p, q = p + 1, q + 1
                    inverse = like(cross, like(kernel, ones) / (p * q))
                    terms = both * inverse, q * inverse, p * inverse, ones
                elif part:
                    p, q = p + ones, q + ones
                    squares = (
                        load(sums_a, (1, i, j * WIDTH)) + ones,
                        load(sums_b, (1, c, j * WIDTH)) + ones,
                    )
                    terms = squares[0], squares[1], p * p, q * q
                else:
                    terms = both, p + ones, q + ones, (p + ones) * (q + ones)
                first, second = first + terms[0], second + terms[1]
                third, fourth = third + terms[2], fourth + terms[3]
            totals[t, part, c] = total(first)
            if kinds > 1:
                totals[t, part + 1, c], totals[t, part + 2, c] = total(second), total(third)
            if kinds > 3:
                totals[t, part + 3, c] = total(fourth)


@jit
def _take_medians(side: Side, wanted: bool) -> None:
    squared, epsilon = side[1], side[3]
    cells, _, size, _ = squared.shape
    pairs = np.empty(size * (size - 1) // 2)
    for c in range(cells if wanted else 0):
        for n in range(size):
            for m in range(n):
                pairs[n * (n - 1) // 2 + m] = squared[c, m // WIDTH, n, m % WIDTH]
        epsilon[c] = np.median(pairs)


@jit
def _advance(
    a_frames: Array,
    b_frames: Array,
    cell: int,
    count: int,
    a: Side,
    b: Side,
    cross: Array,
    diagonal: Array,
    maxmin: tuple[bool, bool],
    median: tuple[bool, bool] | None,
    totals: Array,
) -> None:
    """As `loops.advance`. `median` is None if no side has that rule, which is slow to compile."""
    size = b[1].shape[2]
    for t in range(len(a_frames)):
        slot = (count + t) % size
        _admit(a_frames, t, cell, slot, a)
        _admit(b_frames, t, cell, slot, b)
        if count + t < size - 1:
            continue
        if maxmin[0]:
            _take_maxmin(a)
        if maxmin[1]:
            _take_maxmin(b)
        if median is not None:
            _take_medians(a, median[0])
            _take_medians(b, median[1])
        _renew_kernel(slot, a)
        _renew_kernel(slot, b)
        _renew_sums(slot, None, a, a[9], 0)
        _renew_sums(slot, None, b, b[9], 0)
        if totals.shape[1] == 8:
            _renew_sums(slot, a, a, a[9], 1)
            _renew_sums(slot, b, b, b[9], 1)
        _renew_sums(slot, a, b, cross, 0)
        _add_up(a, b, cross, diagonal, t, totals)


def _empty_side(frame: Array, window: int, slots: int, epsilon: Epsilon) -> Side:
    """The state after a window of zeros. Its sharpness is unknown, so its kernel will be made."""
    (cells, features), real, (given, scale) = frame.shape, frame.dtype, epsilon
    padding = np.where(np.arange(slots) < window, 0, np.inf)
    # A last row of the history starts each squared distance: at infinity in the padding.
    history = aligned((cells, slots // WIDTH, features + 1, WIDTH), real)
    history[:, :, -1] = padding.reshape(-1, WIDTH)
    squared = aligned((cells, slots // WIDTH, window, WIDTH), real, history[:, :, -1:])
    every = np.arange(window)
    squared[:, every // WIDTH, every, every % WIDTH] = np.inf
    return (
        history,
        squared,
        aligned((2, cells, slots), real, -padding),
        np.full(cells, given if isinstance(given, np.ndarray) else 0, float),
        np.full(cells, scale, float),
        np.full(cells, np.nan, real),
        np.zeros(cells, bool),
        aligned(squared.shape, real),
        aligned((cells, slots), real),
        aligned((2, cells, slots), np.float64),
    )


class RebuiltSums(RunningSums):
    """The running state for some cells, whose bandwidths move."""

    def __init__(
        self,
        first_frames: tuple[Array, Array],
        window: int,
        epsilons: tuple[Epsilon, Epsilon],
        sums: Sums,
        finish: Callable[[Array, int], Array],
    ) -> None:
        super().__init__(first_frames, window, sums, finish)
        slots = window + -window % WIDTH
        rules = [rule if isinstance(rule := epsilons[k][0], str) else None for k in self._sides]
        self._state = (
            *(_empty_side(first_frames[k], window, slots, epsilons[k]) for k in self._sides),
            aligned((1, self._shape[1], slots), np.float64),
            aligned((slots,), np.float64, np.arange(slots) < window),
            tuple(rule == "maxmin" for rule in rules),
            tuple(rule == "median" for rule in rules) if "median" in rules else None,
        )
        self._loop = _advance
