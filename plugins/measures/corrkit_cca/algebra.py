"""Compiled linear algebra for canonical correlations: one side against `WIDTH` others at once.

Each array here is (items, WIDTH), and an argument such as ``a, i`` means the items of `a` from
`i` on. A symmetric matrix holds its lower triangle, row after row.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba.extending import register_jitable

from corrkit import Array, jit
from corrkit.kernels.vectors import if_below, makers, root, store

VECTORS_CHECKSUM = 1106061199

WIDTH = 32
"""Twice the usual, since each step here waits for the last."""

load, like = makers(WIDTH)

ALMOST_ONE = 1 - 1e-12
"""Multiplies squared correlations, so that a perfect one carries finite information."""

_STEPS_PER_CHECK = 4

Function = TypeVar("Function", bound=Callable[..., Any])

# These loops are so short that counting references to their arrays would cost more than they do.
_inner = cast("Callable[[Function], Function]", register_jitable(_nrt=False, error_model="numpy"))


@_inner
def at(a: Array, item: int) -> Any:
    return load(a, (item, 0))


@_inner
def put(a: Array, item: int, vector: Any) -> None:
    store(a, (item, 0), vector)


@_inner
def zero(a: Array) -> Any:
    return like(a, 0.0)


@_inner
def if_positive(test: Any, then: Any, otherwise: Any) -> Any:
    return if_below(test * -1.0, 0.0, then, otherwise)


@jit
def _blank(items: int, model: Array) -> Array:
    """Zero vectors that start on a cache line."""
    memory = np.zeros((items + 1) * WIDTH, model.dtype)
    skip = -np.intp(memory.ctypes.data) % 64 // model.itemsize
    return memory[skip : skip + items * WIDTH].reshape(items, WIDTH)


@_inner
def _row(n: int) -> int:
    return n * (n + 1) >> 1


@_inner
def _dot(a: Array, i: int, b: Array, j: int, count: int) -> Any:
    even = odd = zero(a)  # two sums, so that neither waits for the other
    for k in range(0, count - 1, 2):
        even += at(a, i + k) * at(b, j + k)
        odd += at(a, i + k + 1) * at(b, j + k + 1)
    if count & 1:
        even += at(a, i + count - 1) * at(b, j + count - 1)
    return even + odd


@_inner
def _add(a: Array, i: int, times: Any, b: Array, j: int, count: int) -> None:
    for k in range(count):
        put(a, i + k, at(a, i + k) + times * at(b, j + k))


@_inner
def _normalise(a: Array, i: int, count: int, least: Any) -> Any:
    """Scale to length one, or to zero if no longer than `least`; return the length kept."""
    length = root(_dot(a, i, a, i, count))
    scale = if_positive(length - least, like(a, 1.0) / length, 0.0)
    for k in range(i, i + count):
        put(a, k, at(a, k) * scale)
    return if_positive(scale, length, 0.0)


@_inner
def _multiply(shared: Array, a: Array, i: int, out: Array, j: int, stride: int) -> None:
    """Multiply by a plain matrix that all lanes share, four rows at a time."""
    last, columns = len(shared) - 1, shared.shape[1]
    for r0 in range(0, last + 1, 4):
        r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
        s0 = s1 = s2 = s3 = zero(a)
        for k in range(columns):
            item = at(a, i + k)
            s0 += item * shared[np.uintp(r0), k]
            s1 += item * shared[np.uintp(r1), k]
            s2 += item * shared[np.uintp(r2), k]
            s3 += item * shared[np.uintp(r3), k]
        put(out, j + r0 * stride, s0)
        put(out, j + r1 * stride, s1)
        put(out, j + r2 * stride, s2)
        put(out, j + r3 * stride, s3)


@_inner
def _gram(a: Array, rows: int, columns: int, out: Array) -> None:
    for n in range(rows):
        for m in range(n + 1):
            put(out, _row(n) + m, _dot(a, n * columns, a, m * columns, columns))


@_inner
def _divide(factor: Array, size: int, a: Array, i: int) -> None:
    """Solve L z = a in place, for a factor from `_cholesky`."""
    for n in range(size):
        row = _row(n)
        put(a, i + n, (at(a, i + n) - _dot(factor, row, a, i, n)) * at(factor, row + n))


@_inner
def _cholesky(matrix: Array, size: int) -> None:
    """Overwrite a positive matrix with its factor L, whose diagonal is kept inverted."""
    for n in range(size):
        row = _row(n)
        _divide(matrix, n, matrix, row)
        pivot = at(matrix, row + n) - _dot(matrix, row, matrix, row, n)
        put(matrix, row + n, like(matrix, 1.0) / root(if_positive(pivot - 1e-12, pivot, 1e-12)))


@_inner
def _smooth(factor: Array, size: int, a: Array, out: Array) -> None:
    """Set `out` to a - (L Lᵀ)⁻¹ a."""
    for n in range(size):
        put(out, n, at(a, n))
    _divide(factor, size, out, 0)
    for n in range(size - 1, -1, -1):
        solved = at(out, n) * at(factor, _row(n) + n)
        _add(out, 0, solved * -1.0, factor, _row(n), n)
        put(out, n, at(a, n) - solved)


@_inner
def _top_of_tridiagonal(main: Array, beside: Array, size: int, pivots: Array, out: Array) -> Any:
    """The largest eigenvalue, by bisection. Inverse iteration leaves its vector in `out`."""
    precision = np.finfo(main.dtype)
    low = high = zero(main)
    for k in range(size):
        high += if_positive(at(main, k), at(main, k), 0.0) + at(beside, k)
    for _ in range(precision.nmant + 6):
        middle = (low + high) * 0.5
        pivot = least = middle - at(main, 0)
        for k in range(1, size):
            pivot = middle - at(main, k) - at(beside, k - 1) * at(beside, k - 1) / pivot
            least = if_positive(least, pivot, least)
        low, high = if_positive(least, low, middle), if_positive(least, middle, high)

    unit = if_positive(high - 1e-30, like(main, 1.0) / high, 1.0)
    above, link = like(main, 1 + 8 * precision.eps), zero(main)
    for k in range(size):
        pivot = above - at(main, k) * unit - link
        put(pivots, k, like(main, 1.0) / if_positive(pivot - precision.eps, pivot, precision.eps))
        link = (at(beside, k) * unit) * (at(beside, k) * unit) * at(pivots, k)
        put(out, k, zero(main) + 1.0)
    for _ in range(3):
        for k in range(size - 1):
            put(out, k + 1, at(out, k + 1) + at(out, k) * at(pivots, k) * at(beside, k) * unit)
        after = zero(main)
        for k in range(size - 1, -1, -1):
            after = (at(out, k) + after * at(beside, k) * unit) * at(pivots, k)
            put(out, k, after)
        _normalise(out, 0, size, zero(main))
    return low


@_inner
def _remove(basis: Array, size: int, target: int, first: int) -> None:
    """Make one row of a basis orthogonal to the rows from `first` up to it."""
    for k in range(first, target):
        along = _dot(basis, target * size, basis, k * size, size)
        _add(basis, target * size, along * -1.0, basis, k * size, size)


@jit
def _lanczos(
    matrix: Array, one: Array, turned: Array, starts: Array, basis: Array, work: Array, out: Array
) -> None:
    """The largest eigenvalues, one for each start; their vectors become the first rows of `basis`.

    They are those of `matrix` itself if `one` is empty. Otherwise `matrix` is a factor for
    `_smooth`, which goes between `one` and its transpose `turned`.
    """
    count, size = starts.shape
    main, beside, pivots, weights = work[0], work[1], work[2], work[3]
    before, after, excess = work[4], work[5], work[6]
    rounding = np.finfo(out.dtype).eps
    tolerance = rounding ** (2 / 3)
    for found in range(count):
        for k in range(size):
            put(basis, found * size + k, zero(out) + starts[found, k])
        _remove(basis, size, found, 0)
        _normalise(basis, found * size, size, zero(out))
        scale, steps = zero(out), 0
        for row in range(found, size):
            here, ahead = row * size, (row + 1) * size
            if len(one):
                _multiply(turned, basis, here, before, 0, 1)
                _smooth(matrix, len(turned), before, after)
                _multiply(one, after, 0, basis, ahead, 1)
            else:
                for n in range(size):
                    put(basis, ahead + n, _dot(matrix, _row(n), basis, here, n + 1))
                    _add(basis, ahead, at(basis, here + n), matrix, _row(n), n)
            put(main, steps, _dot(basis, here, basis, ahead, size))
            scale += at(main, steps)
            _remove(basis, size, row + 1, max(0, row - 1))
            _remove(basis, size, row + 1, 0)  # what rounding has let back in
            put(beside, steps, _normalise(basis, ahead, size, scale * rounding * 4 + 1e-18))
            steps += 1
            if row == size - 1 or (steps % _STEPS_PER_CHECK == 0 and steps > _STEPS_PER_CHECK):
                top = _top_of_tridiagonal(main, beside, steps, pivots, weights)
                put(out, found, top)
                put(excess, 0, at(beside, steps - 1) * at(weights, steps - 1) - top * tolerance)
                if excess[0].max() <= rounding:
                    break
        for k in range(size):
            total = zero(out)
            for step in range(steps):
                total += at(weights, step) * at(basis, (found + step) * size + k)
            put(basis, found * size + k, total)


@jit
def gather(frames: Array, first: int, out: Array) -> None:
    """Copy (frames, lanes, feature), from the `first` lane on, to (feature, frames, WIDTH)."""
    size, lanes, features = frames.shape
    for n in range(size):
        some = frames[n, first:]
        for f in range(features):
            for lane in range(min(WIDTH, lanes - first)):
                out[f, n, lane] = some[lane, f]


@jit
def linear_tile(data: Array, ridge: float, ones: Array, starts: Array, out: Array) -> float:
    """Set whitened `ones` (ones, rank, frames) against a tile from `gather`, which is overwritten.

    `out` (ones, values, WIDTH) gets a squared correlation for each start or, with no starts,
    numbers whose product is that of all the 1 / sqrt(1 - ρ²). Returns the smallest pivot.
    """
    _, rank, size = ones.shape
    features = len(data) // size
    for f in range(features):
        total, origin = zero(data), at(data, f * size)  # a constant must become exactly zero
        for n in range(f * size, (f + 1) * size):
            total += at(data, n) - origin
        mean = total / size
        for n in range(f * size, (f + 1) * size):
            put(data, n, at(data, n) - origin - mean)
        _normalise(data, f * size, size, zero(data))
    factor = _blank(_row(features), data)
    _gram(data, features, size, factor)
    for f in range(features):
        put(factor, _row(f) + f, zero(data) + (1 + ridge))
    _cholesky(factor, features)

    cross, overlap = _blank(rank * features, data), _blank(_row(rank), data)
    basis, work = _blank((rank + 1) * rank, data), _blank(7 * rank, data).reshape(7, rank, WIDTH)
    nothing = ones[0, :0]
    for p in range(len(ones)):
        for f in range(features):
            _multiply(ones[p], data, f * size, cross, f, features)
        for k in range(rank):
            _divide(factor, features, cross, k * features)
        _gram(cross, rank, features, overlap)
        if len(starts):
            _lanczos(overlap, nothing, nothing, starts, basis, work, out[p])
            continue
        for k in range(_row(rank)):
            put(overlap, k, at(overlap, k) * -ALMOST_ONE)
        for k in range(rank):
            put(overlap, _row(k) + k, at(overlap, _row(k) + k) + 1.0)
        _cholesky(overlap, rank)
        for k in range(rank):
            put(out[p], k, at(overlap, _row(k) + k))
    largest = 0.0
    for f in range(features):
        largest = max(largest, factor[_row(f) + f].max())
    return 1 / largest**2


@jit
def kernel_tile(
    pairs: Array, ridge: float, ones: Array, starts: Array, out: Array, variates: Array
) -> None:
    """Set whitened `ones` (ones, rank, frames) against a tile of Gaussian `Kernels.pairs`.

    `out` (ones, starts, WIDTH) gets squared correlations, and `variates` (2, ones, starts, frames,
    WIDTH), unless it is empty, multiples of both sides' projections.
    """
    _, rank, size = ones.shape
    margins, factor = _blank(size, pairs), _blank(_row(size), pairs)
    total = zero(pairs)
    for n in range(1, size):
        for m in range(n):
            gap = at(pairs, _row(n - 1) + m) - 1.0  # exactly zero for a constant window
            put(factor, _row(n) + m, gap)
            put(margins, n, at(margins, n) + gap)
            put(margins, m, at(margins, m) + gap)
    for n in range(size):
        total += at(margins, n)
    for n in range(size):
        put(margins, n, (at(margins, n) - total / (2 * size)) / size)
        for m in range(n + 1):
            centred = at(factor, _row(n) + m) - at(margins, n) - at(margins, m)
            put(factor, _row(n) + m, centred * (1 / ridge) + (1.0 if m == n else 0.0))
    _cholesky(factor, size)

    basis, work = _blank((rank + 1) * rank, pairs), _blank(7 * size, pairs).reshape(7, size, WIDTH)
    for p in range(len(ones)):
        turned = ones[p].T.copy()
        _lanczos(factor, ones[p], turned, starts, basis, work, out[p])
        for k in range(len(starts) if variates.size else 0):
            _multiply(turned, basis, k * rank, variates[0, p, k], 0, 1)
            _smooth(factor, size, variates[0, p, k], variates[1, p, k])
