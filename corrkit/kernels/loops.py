"""The compiled loops under every kernel measure.

The last axis of each array holds *lanes*: independent problems (cells, or windows), laid side
by side so that the innermost loop runs on the processor's vector units.
"""

import itertools
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from corrkit.compilation import jit
from corrkit.interfaces.component import Array

SideState = tuple[Array, Array, Array, Array, Array, Array, Array]
"""Recent frames, affinities by pair of slots, sharpness, row sums of the kernel and of its
square, and the affinities of the arriving and of the leaving frames."""

RUN = 4
"""Frames whose distances are computed together."""
_WIDTH, _ROWS = 16, 5
_LOG2_E = np.float32(1.4426950408889634)
_LN2 = np.float32(0.6931471805599453)
_UNDERFLOW = np.float32(40.0)  # products of two affinities must stay clear of slow denormals
_TAYLOR = tuple(np.float32(1 / math.factorial(k)) for k in range(6, -1, -1))


@jit
def _decay32(z: np.float32) -> np.float32:
    """exp(-z) to 3e-7. The library's exp is not vectorised; this polynomial is."""
    power = -min(z, _UNDERFLOW) * _LOG2_E
    whole = np.floor(power + np.float32(0.5))
    r = (power - whole) * _LN2
    a, b, c, d, e, f, g = _TAYLOR
    series = (((((a * r + b) * r + c) * r + d) * r + e) * r + f) * r + g
    scale = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return series * scale if z < _UNDERFLOW else np.float32(0)


@jit
def to_affinity(squared: Array, sharpness: Array, gaussian: bool) -> None:
    """Turn squared distances (rows, lanes) into exp(-d² * sharpness), or into -d, in place."""
    rows, lanes = squared.shape
    for m in range(rows):
        if not gaussian:
            for c in range(lanes):
                squared[m, c] = -np.sqrt(squared[m, c])
        elif squared.itemsize == 4:
            for c in range(lanes):
                squared[m, c] = _decay32(np.float32(squared[m, c] * sharpness[c]))
        else:
            for c in range(lanes):
                squared[m, c] = math.exp(-squared[m, c] * sharpness[c])


def _distance_tile(run: int) -> Any:
    """A kernel for what `_distances` computes, on `run` frames, `_ROWS` rows and `_WIDTH` lanes.

    It is spelled out in vectors because the compiler will not keep sums in registers across the
    features, and the loop is bound by its loads.
    """

    def define(
        _: Any, frames: Any, n: Any, first: Any, lane: Any, out: Any, row: Any, count: Any
    ) -> Any:
        def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
            frames_at, n_at, first_at, lane_at, out_at, row_at, count_at = arguments
            vector = ir.VectorType(context.get_data_type(frames.dtype), _WIDTH)
            source = context.make_array(frames)(context, code, frames_at)
            target = context.make_array(out)(context, code, out_at)

            def place(kind: Any, array: Any, start: Any, offset: int, *more: Any) -> Any:
                index = [code.add(start, start.type(offset)), *more, lane_at]
                pointer = cgutils.get_item_pointer(context, code, kind, array, index)
                return code.bitcast(pointer, vector.as_pointer())

            pairs = itertools.product(range(run), range(_ROWS))
            sums = {pair: cgutils.alloca_once_value(code, vector(None)) for pair in pairs}
            with cgutils.for_range(code, code.extract_value(source.shape, 1)) as feature:
                new, old = (
                    [
                        code.load(place(frames, source, at, k, feature.index), align=4)
                        for k in range(size)
                    ]
                    for at, size in ((n_at, run), (first_at, _ROWS + run - 1))
                )
                for (i, j), total in sums.items():
                    gap = code.fsub(old[i + j], new[i])
                    square = code.fmul(gap, gap, flags=["contract"])
                    code.store(code.fadd(code.load(total), square, flags=["contract"]), total)
            for (i, j), total in sums.items():
                start = code.add(row_at, code.mul(count_at, count_at.type(i)))
                code.store(code.load(total), place(out, target, start, j), align=4)
            return context.get_dummy_value()

        whole = types.intp
        return types.void(frames, whole, whole, whole, out, whole, whole), generate

    return intrinsic(define)


_tile_of_one, _tile_of_two = _distance_tile(1), _distance_tile(2)


@jit
def _distances(frames: Array, n: int, run: int, first: int, count: int, out: Array) -> None:
    """Squared distances within frames (time, feature, lanes), for a `run` of frames from n on.

    Row ``i * count + j`` of `out` is from frame ``n + i`` to frame ``first + i + j``. A run
    reads each older frame from memory once, not once for each of its own.
    """
    _, features, lanes = frames.shape
    if lanes >= _WIDTH and count >= _ROWS:
        for start in range(0, count, _ROWS):
            # The last tiles overlap the ones before, and so stay inside the arrays.
            j = min(start, count - _ROWS)
            for c in range(0, lanes, _WIDTH):
                lane = min(c, lanes - _WIDTH)
                for i in range(0, run, 2):
                    at, row = first + i + j, i * count + j
                    if i + 1 < run:
                        _tile_of_two(frames, n + i, at, lane, out, row, count)
                    else:
                        _tile_of_one(frames, n + i, at, lane, out, row, count)
        return
    for i in range(run):
        for j in range(count):
            for c in range(lanes):
                total = out.dtype.type(0)
                for f in range(features):
                    total += (frames[first + i + j, f, c] - frames[n + i, f, c]) ** 2
                out[i * count + j, c] = total


@jit
def pair_distances(frames: Array) -> Array:
    """Squared distances (pairs, lanes) of frames (N, feature, lanes), in `tril_indices` order."""
    size = len(frames)
    out = np.empty((size * (size - 1) // 2, frames.shape[2]), frames.dtype)
    for n in range(1, size):
        _distances(frames, n, 1, 0, n, out[n * (n - 1) // 2 :])
    return out


@jit
def largest_nearest(pairs: Array, size: int) -> Array:
    """The largest distance from a frame to its nearest other frame, for each lane."""
    lanes = pairs.shape[1]
    nearest = np.full((size, lanes), np.inf, pairs.dtype)
    largest = np.zeros(lanes, pairs.dtype)
    for n in range(1, size):
        for m in range(n):
            p = n * (n - 1) // 2 + m
            for c in range(lanes):
                nearest[n, c] = min(nearest[n, c], pairs[p, c])
            for c in range(lanes):
                nearest[m, c] = min(nearest[m, c], pairs[p, c])
    for n in range(size):
        for c in range(lanes):
            largest[c] = max(largest[c], nearest[n, c])
    return largest


@jit
def row_sums(pairs: Array, size: int) -> Array:
    """Sum each row of kernel matrices, without their diagonals.

    Parameters
    ----------
    pairs : ndarray
        ``(pairs, lanes)``, as in `Kernels`.
    size : int
        The frames in a window.

    Returns
    -------
    ndarray
        ``(frames, lanes)``.
    """
    lanes = pairs.shape[1]
    sums = np.zeros((size, lanes), pairs.dtype)
    for n in range(1, size):
        for m in range(n):
            p = n * (n - 1) // 2 + m
            for c in range(lanes):
                sums[n, c] += pairs[p, c]
            for c in range(lanes):
                sums[m, c] += pairs[p, c]
    return sums


@jit
def subtract_margins(pairs: Array, margins: Array) -> None:
    """Subtract from each pair, in place, the margins of both its frames.

    Parameters
    ----------
    pairs : ndarray
        ``(pairs, lanes)``, as in `Kernels`.
    margins : ndarray
        ``(frames, lanes)``.
    """
    for n in range(1, len(margins)):
        for m in range(n):
            p = n * (n - 1) // 2 + m
            for c in range(pairs.shape[1]):
                pairs[p, c] -= margins[n, c] + margins[m, c]


@jit
def _transpose(frame: Array, out: Array) -> None:
    """Copy the first cells of a frame (cells, feature) to `out` (feature, lanes)."""
    features, lanes = out.shape
    # Four cells at a time write to each row's cache line together.
    for quad in range(lanes // 4):
        c = np.uint64(4 * quad)
        for f in range(features):
            for k in range(np.uint64(4)):
                out[f, c + k] = frame[c + k, f]
    for cell in range(lanes // 4 * 4, lanes):
        for f in range(features):
            out[f, cell] = frame[cell, f]


@jit
def _keep_latest(history: Array, count: int) -> None:
    """Move the last `count` frames to the front."""
    latest, front = history[len(history) - count :].ravel(), history.ravel()
    for k in range(len(latest)):
        front[k] = latest[k]


@jit
def _admit(
    frames: Array, cell: int, held: int, count: int, side: SideState, gaussian: bool
) -> None:
    """Append a run of frames (time, cells, feature), from `cell` on, to the `held` ones.

    Leaves, for each, its affinities to its window (oldest first) and those of the frame that
    it displaces. Frame t lives in slot t % N, so the one takes the other's place in `pairs`.
    """
    history, pairs, sharpness, rows, _, new, old = side
    run, cells, _ = frames.shape
    size, lanes = rows.shape
    for i in range(run):
        _transpose(frames[i, cell if cells > 1 else 0 :], history[held + i])
    _distances(history, held, run, held - size + 1, size, new)
    to_affinity(new[: run * size], sharpness, gaussian)
    for i in range(run):
        slot = m = (count + i) % size
        for j in range(i * size, (i + 1) * size):
            m = m + 1 if m + 1 < size else 0
            high, low = max(m, slot), min(m, slot)
            p = high * (high + 1) // 2 + low
            for c in range(lanes):
                old[j, c] = pairs[p, c]
                pairs[p, c] = new[j, c]


@jit
def _exchange(
    sums: Array, slot: int, first: int, a: Array, b: Array, old_a: Array, old_b: Array
) -> None:
    """Update the row sums of the product of two kernels (Eq. 9); `a` may have a single lane.

    The new frame's row is summed afresh, so no sum is older than a window and none drifts.
    """
    size, lanes = sums.shape
    for c in range(lanes):
        sums[slot, c] = np.float64(a[first + size - 1, 0]) * b[first + size - 1, 0]
    m = slot
    for j in range(first, first + size - 1):
        m = m + 1 if m + 1 < size else 0
        if a.shape[1] == 1:
            arriving, leaving = np.float64(a[j, 0]), np.float64(old_a[j, 0])
            for c in range(lanes):
                product = arriving * b[j, c]
                sums[m, c] += product - leaving * old_b[j, c]
                sums[slot, c] += product
        else:
            for c in range(lanes):
                product = np.float64(a[j, c]) * b[j, c]
                sums[m, c] += product - np.float64(old_a[j, c]) * old_b[j, c]
                sums[slot, c] += product


@jit
def _normalised_totals(rows_a: Array, rows_b: Array, cross: Array, like: Array, out: Array) -> None:
    """Eq. 6 and the two kernels' own traces, dividing in the precision of `like`."""
    size, lanes = cross.shape
    real, shared = like.dtype.type, rows_a.shape[1] == 1
    for m in range(size):
        first = rows_a[m, 0]
        for c in range(lanes):
            a = first if shared else rows_a[m, c]
            inverse = np.float64(real(1) / real(a * rows_b[m, c]))
            out[0, c] += cross[m, c] * inverse
            if len(out) > 1:
                out[1, c] += rows_b[m, c] * inverse
                out[2, c] += a * inverse


@jit
def _plain_totals(rows_a: Array, rows_b: Array, cross: Array, out: Array) -> None:
    size, lanes = cross.shape
    shared = rows_a.shape[1] == 1
    for m in range(size):
        first = rows_a[m, 0]
        for c in range(lanes):
            out[0, c] += cross[m, c]
            out[2, c] += rows_b[m, c]
            out[3, c] += (first if shared else rows_a[m, c]) * rows_b[m, c]
    for c in range(lanes):
        out[1, c] = out[1, 0] if shared and c else rows_a[:, c].sum()


@jit
def _add_products(a: Array, b: Array, out: Array) -> None:
    """Add the sum over rows of a * b to `out` (lanes,); either may have a single lane."""
    one_a, one_b = a.shape[1] == 1, b.shape[1] == 1
    for m in range(len(a)):
        for c in range(len(out)):
            out[c] += (a[m, 0] if one_a else a[m, c]) * (b[m, 0] if one_b else b[m, c])


@jit
def _rebuild(frames: Array, last: int, band: Array, rule: Array, maxmin: bool, out: Array) -> None:
    """The kernel's pairs for the window that ends at `last`, from a ring of distances.

    Each row of `band` holds one frame's distances to those before it. `rule` is the sharpness or,
    with `maxmin`, the scale.
    """
    size, pairs = len(band), out.reshape(-1)
    _distances(frames, last, 1, last - size + 1, size - 1, band[last % size])
    for n in range(1, size):
        row = band[(last + 1 + n) % size, size - 1 - n :].ravel()
        target = pairs[n * (n - 1) // 2 * out.shape[1] :]
        for k in range(len(row)):
            target[k] = row[k]
    if maxmin:
        epsilon = np.maximum(rule * largest_nearest(out, size), np.finfo(out.dtype).tiny)
        rule = (1 / epsilon).astype(out.dtype)
    to_affinity(out, rule, True)


@jit
def _product_rows(a: Array, b: Array, out: Array) -> None:
    """The row sums (frames, lanes) of the product of two kernels' pairs; `a` may have one lane."""
    out[:] = 1
    for n in range(1, len(out)):
        own = out[n]
        for m in range(n):
            first, second, other = a[n * (n - 1) // 2 + m], b[n * (n - 1) // 2 + m], out[m]
            for c in range(len(own)):
                product = (first[0] if len(first) == 1 else first[c]) * second[c]
                own[c] += product
                other[c] += product


@jit
def rebuilt_totals(
    a_frames: Array,
    b_frames: Array,
    rules: tuple[Array, Array],
    maxmin: tuple[bool, bool],
    size: int,
    totals: Array,
) -> None:
    """What `advance` gives, under bandwidths that move. Windows share their distances.

    Frames are (time, feature, lanes), and side a may have one lane.
    """
    real, pairs, wide = b_frames.dtype, size * (size - 1) // 2, (len(rules[0]), len(rules[1]))
    a, b = np.empty((pairs, wide[0]), real), np.empty((pairs, wide[1]), real)
    band_a = np.empty((size, size - 1, wide[0]), real)
    band_b = np.empty((size, size - 1, wide[1]), real)
    for n in range(1, size - 1):
        _distances(a_frames, n, 1, 0, n, band_a[n, size - 1 - n :])
        _distances(b_frames, n, 1, 0, n, band_b[n, size - 1 - n :])
    cross, ones = np.empty((size, wide[1]), real), np.ones((size, 1))
    for t in range(len(totals)):
        _rebuild(a_frames, t + size - 1, band_a, rules[0], maxmin[0], a)
        _rebuild(b_frames, t + size - 1, band_b, rules[1], maxmin[1], b)
        rows_a = row_sums(a, size).astype(np.float64) + 1
        rows_b = row_sums(b, size).astype(np.float64) + 1
        _product_rows(a, b, cross)
        out = totals[t]
        if len(out) <= 3:
            _normalised_totals(rows_a, rows_b, cross, b, out)
            continue
        _plain_totals(rows_a, rows_b, cross, out)
        if len(out) == 8:
            for kind in range(2):
                kernel, rows = b if kind else a, rows_b if kind else rows_a
                squares = np.empty(rows.shape, real)
                _product_rows(kernel, kernel, squares)
                _add_products(ones, squares, out[4 + kind])
                _add_products(rows, rows, out[6 + kind])


@jit
def advance(
    a_frames: Array,
    b_frames: Array,
    cell: int,
    count: int,
    a_state: SideState,
    b_state: SideState,
    cross: Array,
    gaussian: bool,
    totals: Array,
) -> None:
    """Algorithm 1 of Dov et al. for frames (time, cells, feature); side a may have one cell.

    The lanes begin at `cell`, and `count` frames came before. Adds to totals (time, kinds, lanes);
    the number of kinds says which `corrkit.kernels.Sums` they are.
    """
    history_a, _, _, rows_a, squares_a, a, old_a = a_state
    history_b, _, _, rows_b, squares_b, b, old_b = b_state
    size, kinds = len(cross), totals.shape[1]
    unit, ones = np.ones((len(a), 1), a.dtype), np.ones((size, 1))
    room = len(history_a) - size + 1
    t = 0
    while t < len(a_frames):
        used = (count + t) % room
        if used == 0:
            _keep_latest(history_a, size - 1)
            _keep_latest(history_b, size - 1)
        run = min(RUN, len(a_frames) - t, room - used)
        _admit(a_frames[t : t + run], cell, size - 1 + used, count + t, a_state, gaussian)
        _admit(b_frames[t : t + run], cell, size - 1 + used, count + t, b_state, gaussian)
        for first in range(0, run * size, size):
            slot, out = (count + t) % size, totals[t]
            t += 1
            _exchange(rows_a, slot, first, unit, a, unit, old_a)
            _exchange(rows_b, slot, first, unit, b, unit, old_b)
            _exchange(cross, slot, first, a, b, old_a, old_b)
            if kinds <= 3:
                _normalised_totals(rows_a, rows_b, cross, b, out)
                continue
            _plain_totals(rows_a, rows_b, cross, out)
            if kinds == 8:
                _exchange(squares_a, slot, first, a, a, old_a, old_a)
                _exchange(squares_b, slot, first, b, b, old_b, old_b)
                _add_products(ones, squares_a, out[4])
                _add_products(ones, squares_b, out[5])
                _add_products(rows_a, rows_a, out[6])
                _add_products(rows_b, rows_b, out[7])
