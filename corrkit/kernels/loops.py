"""The compiled loops under every kernel measure.

The last axis of each array holds *lanes*: independent problems (cells, or windows), laid side
by side so that the innermost loop runs on the processor's vector units.
"""

from typing import Any

import numpy as np

from corrkit.compilation import inner_jit, jit
from corrkit.interfaces.component import Array
from corrkit.kernels.vectors import (
    WIDTH,
    decay,
    element,
    like,
    load,
    prefetch,
    replaced,
    store,
    transpose,
)

VECTORS_CHECKSUM = 1106061199

SideState = tuple[Array, Array, Array, Array, Array, Array, Array]
"""Recent frames, affinities by pair of slots, sharpness, row sums of the kernel and of its
square, and the affinities of the arriving and of the leaving frames."""

RUN = 4
"""Frames whose distances are computed together."""
_ROWS = 4


@inner_jit
def to_affinity(squared: Array, sharpness: Array, gaussian: bool) -> None:
    """Turn squared distances (rows, lanes) into exp(-d² * sharpness), or into -d, in place."""
    rows, lanes = squared.shape
    if not gaussian:
        for m in range(rows):
            for c in range(lanes):
                squared[m, c] = -np.sqrt(squared[m, c])
        return
    whole = lanes - lanes % WIDTH
    for m in range(rows):
        for c in range(0, whole, WIDTH):
            store(squared, (m, c), decay(load(squared, (m, c)) * load(sharpness, (c,))))
    for c in range(whole, lanes):  # the last lanes, with vectors along the rows
        for first in range(0, rows, WIDTH):
            some, column = min(WIDTH, rows - first), like(squared, 0)
            for k in range(some):
                column = replaced(column, k, squared[first + k, c])
            column = decay(column * sharpness[c])
            for k in range(some):
                squared[first + k, c] = element(column, k)


@inner_jit
def _add_squares(sums: Any, new: Any, old: Any) -> Any:
    a, b, c, d = old[0] - new, old[1] - new, old[2] - new, old[3] - new
    return sums[0] + a * a, sums[1] + b * b, sums[2] + c * c, sums[3] + d * d


@inner_jit
def _four(frames: Array, n: int, f: int, lane: int) -> Any:
    a, b = load(frames, (n, f, lane)), load(frames, (n + 1, f, lane))
    return a, b, load(frames, (n + 2, f, lane)), load(frames, (n + 3, f, lane))


@inner_jit
def _store_four(out: Array, row: int, lane: int, sums: Any) -> None:
    store(out, (row, lane), sums[0])
    store(out, (row + 1, lane), sums[1])
    store(out, (row + 2, lane), sums[2])
    store(out, (row + 3, lane), sums[3])


@inner_jit
def _tile(frames: Array, n: int, first: int, lane: int, out: Array, row: int, count: int) -> None:
    """What `_distances` computes, for a whole run, four rows and one vector of lanes."""
    zero = like(out, 0)
    a = b = c = d = zero, zero, zero, zero
    for f in range(frames.shape[1]):
        new = _four(frames, n, f, lane)
        old = _four(frames, first, f, lane) + _four(frames, first + 3, f, lane)[1:]
        a, b = _add_squares(a, new[0], old[:4]), _add_squares(b, new[1], old[1:5])
        c, d = _add_squares(c, new[2], old[2:6]), _add_squares(d, new[3], old[3:])
    _store_four(out, row, lane, a)
    _store_four(out, row + count, lane, b)
    _store_four(out, row + 2 * count, lane, c)
    _store_four(out, row + 3 * count, lane, d)


@inner_jit
def _strip(frames: Array, n: int, first: int, lane: int, out: Array, row: int) -> None:
    """The same for a single frame."""
    zero = like(out, 0)
    sums = zero, zero, zero, zero
    for f in range(frames.shape[1]):
        sums = _add_squares(sums, load(frames, (n, f, lane)), _four(frames, first, f, lane))
    _store_four(out, row, lane, sums)


@inner_jit
def _distances(
    frames: Array,
    n: int,
    run: int,
    first: int,
    count: int,
    out: Array,
    coming: tuple[Array, int, int] | None,
) -> None:
    """Squared distances within frames (time, feature, lanes), for a `run` of frames from n on.

    Row ``i * count + j`` of `out` is from frame ``n + i`` to frame ``first + i + j``. A run
    reads each older frame from memory once, not once for each of its own. Meanwhile the
    next run is fetched: `coming` has its frames (time, cells, feature), first row and first cell.
    """
    _, features, lanes = frames.shape
    if lanes >= WIDTH and count >= _ROWS:
        for c in range(0, lanes, WIDTH):
            for start in range(0, count, _ROWS):
                # The last tiles overlap the ones before, and so stay inside the arrays.
                j, lane = min(start, count - _ROWS), min(c, lanes - WIDTH)
                if coming is not None and start < RUN * _ROWS:
                    source, t, cell = coming
                    for k in range(0, WIDTH * features, 64 // out.itemsize):
                        prefetch(source, (t + start // _ROWS, cell + lane, k))
                if run == RUN:
                    _tile(frames, n, first + j, lane, out, j, count)
                    continue
                for i in range(run):
                    _strip(frames, n + i, first + i + j, lane, out, i * count + j)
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
        _distances(frames, n, 1, 0, n, out[n * (n - 1) // 2 :], None)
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


@inner_jit
def _transpose(frame: Array, out: Array) -> None:
    """Copy the first cells of a frame (cells, feature) to `out` (feature, lanes)."""
    features, lanes = out.shape
    if features >= WIDTH and lanes >= WIDTH:
        for start in range(0, lanes, WIDTH):
            for f in range(0, features, WIDTH):
                # The last squares overlap the ones before, and so stay inside the arrays.
                lane, row = min(start, lanes - WIDTH), min(f, features - WIDTH)
                transpose(frame, (lane, row), out, (row, lane))
        return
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


@inner_jit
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
    _distances(history, held, run, held - size + 1, size, new, (frames, run, cell))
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


@inner_jit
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


@inner_jit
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


@inner_jit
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


@inner_jit
def _add_products(a: Array, b: Array, out: Array) -> None:
    """Add the sum over rows of a * b to `out` (lanes,); either may have a single lane."""
    one_a, one_b = a.shape[1] == 1, b.shape[1] == 1
    for m in range(len(a)):
        for c in range(len(out)):
            out[c] += (a[m, 0] if one_a else a[m, c]) * (b[m, 0] if one_b else b[m, c])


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
