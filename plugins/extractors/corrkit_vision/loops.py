"""The compiled loops of block flow. Motion is (2, rows, columns) of right and down, in pixels."""

from __future__ import annotations

import numpy as np

from corrkit import Array, jit

_BLUR_GAIN = 16


@jit
def halved(image: Array) -> Array:
    """The mean of each square of four pixels."""
    out = np.empty((image.shape[0] // 2, image.shape[1] // 2), np.uint8)
    for row in range(out.shape[0]):
        upper, lower, target = image[2 * row], image[2 * row + 1], out[row]
        for i in range(len(target)):
            left, right = np.uint64(2 * i), np.uint64(2 * i + 1)
            total = np.uint16(upper[left] + upper[right] + lower[left] + lower[right] + 2)
            target[i] = total >> 2
    return out


@jit
def blurred(image: Array) -> Array:
    """A 3 × 3 binomial blur, `_BLUR_GAIN` times too bright, with a border of one pixel."""
    height, width = image.shape
    out, line = np.empty((height + 2, width + 2), np.int16), np.empty(width + 2, np.int16)
    middle, right = line[1:], line[2:]
    for row in range(height):
        above, own, below = image[max(row - 1, 0)], image[row], image[min(row + 1, height - 1)]
        for i in range(width):
            middle[i] = np.int16(above[i] + 2 * own[i] + below[i])
        line[0], line[-1] = line[1], line[-2]
        target = out[row + 1, 1:]
        for i in range(width):
            target[i] = np.int16(line[i] + 2 * middle[i] + right[i])
        out[row + 1, 0], out[row + 1, -1] = target[0], target[width - 1]
    out[0], out[-1] = out[1], out[-2]
    return out


@jit
def _moved_back(image: Array, top: int, shifts: Array, size: int, out: Array) -> None:
    """Take the blocks of one row, with a line more on either side, from whole pixels away."""
    height, width = image.shape
    first = 0
    for end in range(1, shifts.shape[1] + 1):
        last = end == shifts.shape[1]
        if last or shifts[0, end] != shifts[0, first] or shifts[1, end] != shifts[1, first]:
            right, down = int(shifts[0, first]), int(shifts[1, first])
            start, stop = first * size + (first > 0), end * size + 1 + last
            inside = start + right >= 0 and stop + right <= width
            for y in range(size + 2):
                source, target = image[min(max(top + y + down, 0), height - 1)], out[y, start:]
                if inside:
                    source = source[start + right :]
                    for x in range(stop - start):
                        target[x] = source[x]
                else:
                    for x in range(stop - start):
                        target[x] = source[min(max(start + x + right, 0), width - 1)]
            first = end


@jit
def _cross(image: Array, line: int) -> tuple[Array, Array, Array, Array, Array]:
    """The pixels above, left of, on, right of and below those of a line."""
    return image[line - 1, 1:], image[line], image[line, 1:], image[line, 2:], image[line + 1, 1:]


@jit
def equations(before: Array, after: Array, shifts: Array, size: int) -> Array:
    """Each block's mean products of gradients (xx, xy, yy, xt, yt), with `after` moved back."""
    _, rows, columns = shifts.shape
    out, sums = np.empty((5, rows, columns), np.float32), np.empty((5, columns * size), np.float32)
    xx, xy, yy, xt, yt = sums[0], sums[1], sums[2], sums[3], sums[4]
    moved = np.empty((size + 2, after.shape[1]), after.dtype)
    # Gradients below are 4 times too large, and the change is scaled to match.
    scale = np.float32(1 / (4 * _BLUR_GAIN * size) ** 2)
    for row in range(rows):
        earlier, later = before[row * size :], after[row * size :]
        if shifts[0, row].any() or shifts[1, row].any():
            _moved_back(after, row * size, shifts[:, row], size, moved)
            later = moved
        sums[:] = 0
        for line in range(1, size + 1):
            a_up, a_left, a, a_right, a_down = _cross(earlier, line)
            b_up, b_left, b, b_right, b_down = _cross(later, line)
            for i in range(columns * size):
                dx = np.float32(np.int16(a_right[i] - a_left[i] + b_right[i] - b_left[i]))
                dy = np.float32(np.int16(a_down[i] - a_up[i] + b_down[i] - b_up[i]))
                dt = np.float32(np.int16(4 * (b[i] - a[i])))
                xx[i] += dx * dx
                xy[i] += dx * dy
                yy[i] += dy * dy
                xt[i] += dx * dt
                yt[i] += dy * dt
        for column in range(columns):
            p = q = r = u = v = np.float32(0)
            for i in range(np.uint64(column * size), np.uint64((column + 1) * size)):
                p, r, q, u, v = p + xx[i], r + xy[i], q + yy[i], u + xt[i], v + yt[i]
            for kind, total in enumerate((p, r, q, u, v)):
                out[kind, row, column] = total * scale
    return out


@jit
def solved(sums: Array, shifts: Array, guess: Array, damping: float) -> Array:
    """One Lucas-Kanade step, damped towards a guess, from the `equations` at these shifts."""
    motion = np.empty_like(guess)
    xx, xy, yy, xt, yt = (
        sums[0].ravel(),
        sums[1].ravel(),
        sums[2].ravel(),
        sums[3].ravel(),
        sums[4].ravel(),
    )
    for axis in range(2):
        own, other = guess[axis].ravel(), guess[1 - axis].ravel()
        own_shift, other_shift = shifts[axis].ravel(), shifts[1 - axis].ravel()
        out = motion[axis].ravel()
        for i in range(len(out)):
            x, y = own[i] - own_shift[i], other[i] - other_shift[i]
            u, v = xt[i] + xx[i] * x + xy[i] * y, yt[i] + xy[i] * x + yy[i] * y
            p, q = xx[i] + np.float32(damping), yy[i] + np.float32(damping)
            out[i] = own[i] + (xy[i] * v - q * u) / (p * q - xy[i] * xy[i])
        xx, yy, xt, yt = yy, xx, yt, xt
    return motion


@jit
def _filter(values: Array, stride: int, median: bool, out: Array) -> None:
    """The median, or a Gaussian mean, of every five values that lie `stride` apart."""
    a, b, c = values, values[stride:], values[2 * stride :]
    d, e = values[3 * stride :], values[4 * stride :]
    if median:
        for i in range(len(out)):
            low = max(min(a[i], b[i]), min(d[i], e[i]))
            high = min(max(a[i], b[i]), max(d[i], e[i]))
            out[i] = max(min(low, high), min(max(low, high), c[i]))
    else:
        for i in range(len(out)):
            near, far = b[i] + d[i], a[i] + e[i]
            out[i] = np.float32(0.375) * c[i] + np.float32(0.25) * near + np.float32(0.0625) * far


@jit
def _smoothed(planes: Array, robust: bool) -> Array:
    """A blur over five blocks each way; if `robust`, of the median over as many."""
    count, rows, columns = planes.shape
    out, wide = np.empty_like(planes), columns + 8
    a, b = np.zeros((rows + 8, wide), np.float32), np.zeros((rows + 8, wide), np.float32)
    first = 0 if robust else 2  # each pass moves the grid by two blocks, towards the corner
    for plane in range(count):
        for row in range(rows + 8):
            source, target = planes[plane, min(max(row - 4, 0), rows - 1)], a[row]
            for i in range(4):
                target[i], target[wide - 1 - i] = source[0], source[columns - 1]
            for i in range(columns):
                target[4 + i] = source[i]
        for median in range(robust, -1, -1):
            _filter(a.ravel(), 1, median > 0, b.ravel()[:-4])
            _filter(b.ravel(), wide, median > 0, a.ravel()[: -4 * wide])
        for row in range(rows):
            source, target = a[first + row, first:], out[plane, row]
            for i in range(columns):
                target[i] = source[i]
    return out


@jit
def surroundings(motion: Array) -> Array:
    """How the surroundings of each block move: a median, set by a face and not by its mouth."""
    return _smoothed(motion, True)


@jit
def _pooled(sums: Array, shifts: Array, guess: Array, damping: float) -> Array:
    """A step that neighbouring blocks take together, so that a plain one moves with an edge."""
    left = sums.copy()
    for axis in range(2):
        change, along, across = left[3 + axis].ravel(), sums[2 * axis].ravel(), sums[1].ravel()
        own, own_shift = guess[axis].ravel(), shifts[axis].ravel()
        other, other_shift = guess[1 - axis].ravel(), shifts[1 - axis].ravel()
        for i in range(len(change)):
            change[i] += along[i] * (own[i] - own_shift[i]) + across[i] * (
                other[i] - other_shift[i]
            )
    return solved(_smoothed(left, False), guess, guess, damping)


@jit
def resampled(motion: Array, rows: int, columns: int, ratio: float, gain: float) -> Array:
    """Interpolate to a grid whose blocks are `ratio` times as large, and multiply by `gain`."""
    out = np.empty((2, rows, columns), np.float32)
    wide = np.empty((motion.shape[1] + 1, columns), np.float32)
    for axis in range(2):
        for column in range(columns):
            x = min(max((column + 0.5) * ratio - 0.5, 0), motion.shape[2] - 1)
            left, right = int(x), min(int(x) + 1, motion.shape[2] - 1)
            first, second = np.float32(gain * (left + 1 - x)), np.float32(gain * (x - left))
            for row in range(motion.shape[1]):
                line = motion[axis, row]
                wide[row, column] = first * line[left] + second * line[right]
        wide[-1] = 0
        for row in range(rows):
            y = min(max((row + 0.5) * ratio - 0.5, 0), motion.shape[1] - 1)
            upper, lower, share = wide[int(y)], wide[int(y) + 1], np.float32(y - int(y))
            for column in range(columns):
                out[axis, row, column] = upper[column] + share * (lower[column] - upper[column])
    return out


@jit
def refined(
    before: Array, after: Array, guess: Array, size: int, damping: float
) -> tuple[Array, Array, Array, Array]:
    """How the surroundings move after two steps and after one; and the equations and shifts."""
    shifts = np.rint(guess)
    sums = equations(before, after, shifts, size)
    guess = surroundings(solved(sums, shifts, _pooled(sums, shifts, guess, damping), damping))
    return surroundings(solved(sums, shifts, guess, damping)), guess, sums, shifts


@jit
def camera_of(motion: Array, sums: Array, damping: float) -> Array:
    """The median motion of the blocks that show any. A plain one only repeats a guess."""
    camera = np.zeros(2, np.float32)
    for axis in range(2):
        some = motion[axis, ::3, ::3].flatten()[sums[2 * axis, ::3, ::3].flatten() > damping]
        camera[axis] = np.median(some) if len(some) else 0
    return camera


@jit
def where_changed(
    guess: Array, camera: Array, before: Array, after: Array, size: float, little: float
) -> Array:
    """The guess in blocks whose pixels change by more than a `little`; elsewhere the camera's."""
    _, rows, columns = guess.shape
    out, sums = np.empty_like(guess), np.empty(before.shape[1], np.float32)
    edges = np.minimum(np.arange(columns + 1) * size, before.shape[1]).astype(np.uint32)
    for row in range(rows):
        sums[:] = 0
        lines = range(int(row * size), min(int((row + 1) * size), len(before)))
        for line in lines:
            a, b = before[line], after[line]
            for i in range(len(sums)):
                sums[i] += abs(np.float32(a[i]) - np.float32(b[i]))
        for column in range(columns):
            total = np.float32(0)
            for i in range(edges[column], edges[column + 1]):
                total += sums[i]
            least = np.float32(little * max(1, len(lines) * (edges[column + 1] - edges[column])))
            share = total * total / (total * total + least * least)
            for axis in range(2):
                own = guess[axis, row, column]
                out[axis, row, column] = camera[axis] + share * (own - camera[axis])
    return out
