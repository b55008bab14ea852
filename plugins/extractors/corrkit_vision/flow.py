"""The motion of each block between two grey frames."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np

from corrkit import Array, jit

_BINOMIAL = np.array([1, 2, 1], np.float32)
_BLUR_GAIN = 16
_UNCHANGED = 0.5  # grey levels from one frame to the next
_COARSER = 4  # the picture is shrunk by this much for the coarse flow
_SMALLEST = 16  # pixels: OpenCV's DIS takes no smaller picture
_SURROUNDINGS = 5  # blocks: a face fills most of such a square, and its mouth does not


class Frame:
    """A picture, with the forms that two pairs of frames both need."""

    def __init__(self, image: Array) -> None:
        self.image = image

    @cached_property
    def blurred(self) -> Array:
        """Lightly blurred, with a border of one pixel."""
        bordered = cv2.copyMakeBorder(self.image, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        return cv2.sepFilter2D(bordered, cv2.CV_16S, _BINOMIAL, _BINOMIAL)

    @cached_property
    def small(self) -> Array:
        """Shrunk for the coarse flow."""
        rows, columns = (max(1, size // _COARSER) for size in self.image.shape)
        small = np.ascontiguousarray(self.image[: rows * _COARSER, : columns * _COARSER])
        for halves in 2, 1:  # OpenCV halves much faster than it quarters
            small = cv2.resize(
                small, (halves * columns, halves * rows), interpolation=cv2.INTER_AREA
            )
        return small


@jit
def _cross(image: Array, line: int) -> tuple[Array, Array, Array, Array, Array]:
    """The pixels above, left of, on, right of and below those of a line."""
    return image[line - 1, 1:], image[line], image[line, 1:], image[line, 2:], image[line + 1, 1:]


@jit
def _equations(before: Array, after: Array, size: int) -> Array:
    """Each block's mean products of gradients: xx, xy, yy, xt and yt."""
    rows, columns = (before.shape[0] - 2) // size, (before.shape[1] - 2) // size
    out, sums = np.empty((5, rows, columns), np.float32), np.empty((5, columns * size), np.float32)
    xx, xy, yy, xt, yt = sums[0], sums[1], sums[2], sums[3], sums[4]
    # Gradients below are 4 times too large, and the change is scaled to match.
    scale = np.float32(1 / (4 * _BLUR_GAIN * size) ** 2)
    for row in range(rows):
        sums[:] = 0
        for line in range(row * size + 1, (row + 1) * size + 1):
            a_up, a_left, a, a_right, a_down = _cross(before, line)
            b_up, b_left, b, b_right, b_down = _cross(after, line)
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
def _solved(equations: Array, shifts: Array, guess: Array, damping: float) -> Array:
    """Motion (2, rows, columns) by one Lucas-Kanade step, damped towards a guess.

    The equations were taken with the later frame moved back by `shifts`.
    """
    motion = np.empty_like(guess)
    for row in range(guess.shape[1]):
        xx, xy, yy = equations[0, row], equations[1, row], equations[2, row]
        for i in range(guess.shape[2]):
            x, y = guess[0, row, i] - shifts[0, row, i], guess[1, row, i] - shifts[1, row, i]
            u = equations[3, row, i] + xx[i] * x + xy[i] * y
            v = equations[4, row, i] + xy[i] * x + yy[i] * y
            p, q = xx[i] + np.float32(damping), yy[i] + np.float32(damping)
            inverse = np.float32(1) / (p * q - xy[i] * xy[i])
            motion[0, row, i] = guess[0, row, i] + (xy[i] * v - q * u) * inverse
            motion[1, row, i] = guess[1, row, i] + (xy[i] * u - p * v) * inverse
    return motion


@jit
def _moved_back(image: Array, shifts: Array, size: int) -> Array:
    """A bordered picture in which each block is taken from a whole number of pixels away."""
    moved, (height, width) = image.copy(), image.shape
    for row in range(shifts.shape[1]):
        for column in range(shifts.shape[2]):
            right, down = int(shifts[0, row, column]), int(shifts[1, row, column])
            for y in range(row * size + 1, (row + 1) * size + 1 if right or down else 0):
                source, target = image[min(max(y + down, 0), height - 1)], moved[y]
                for x in range(column * size + 1, (column + 1) * size + 1):
                    target[np.uint64(x)] = source[np.uint64(min(max(x + right, 0), width - 1))]
    return moved


def surroundings(motion: Array) -> Array:
    """How the surroundings of each block move: a median of motion (2, rows, columns), blurred."""
    return np.stack(
        [cv2.GaussianBlur(cv2.medianBlur(part, _SURROUNDINGS), (5, 5), 1) for part in motion]
    )


def _in_blocks(flow: Array, grid: tuple[int, int], size: float) -> Array:
    whole = flow[: round(grid[0] * size), : round(grid[1] * size)]
    blocks = cv2.resize(whole, grid[::-1], interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(np.moveaxis(np.atleast_3d(blocks), -1, 0))


class BlockFlow:
    """Gives motion as (2, rows, columns) of right and down, in pixels."""

    def __init__(self, grid: tuple[int, int], size: int, damping: float) -> None:
        self._grid, self._size, self._damping = grid, size, damping
        self._still = np.zeros((2, *grid), np.float32)
        self._coarse = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_ULTRAFAST)

    def lucas_kanade(self, before: Frame, after: Frame) -> Array:
        """One step in each block, which holds for motion of up to a pixel or two."""
        equations = _equations(before.blurred, after.blurred, self._size)
        return _solved(equations, self._still, self._still, self._damping)

    def compensated(self, before: Frame, after: Frame) -> Array:
        """The same step, taken after a coarse flow, so that it holds for fast motion too.

        It is damped towards the motion of the surroundings. Damping towards rest would slow each
        block by another amount, and a face that only moves would seem to deform. The surroundings'
        motion comes as two more planes; it carries plain parts of a thing along with the rest.
        """
        guess = surroundings(
            _COARSER * _in_blocks(self.coarse(before, after), self._grid, self._size / _COARSER)
        )
        shifts = np.rint(guess)
        moved = _moved_back(after.blurred, shifts, self._size) if shifts.any() else after.blurred
        equations = _equations(before.blurred, moved, self._size)
        guess = surroundings(_solved(equations, shifts, guess, self._damping))
        around = surroundings(_solved(equations, shifts, guess, self._damping))
        # Plain ground beside a moving thing does not change, and must not be given its motion.
        change = cv2.absdiff(before.small, after.small).astype(np.float32)[..., None]
        change = _in_blocks(change, self._grid, self._size / _COARSER) ** 2
        camera = np.median(guess[:, ::3, ::3], axis=(1, 2), keepdims=True)
        guess = camera + (guess - camera) * (change / (change + np.float32(_UNCHANGED**2)))
        return np.concatenate([_solved(equations, shifts, guess, self._damping), around])

    def coarse(self, before: Frame, after: Frame) -> Array:
        """Dense flow (rows, columns, 2) between the small pictures, in their own pixels."""
        if min(before.small.shape) < _SMALLEST:
            return np.zeros((*before.small.shape, 2), np.float32)
        self._coarse.setFinestScale(int(min(before.small.shape) >= 2 * _SMALLEST))
        none: Array = None  # type: ignore[assignment]  # an array would be taken as a first guess
        return self._coarse.calc(before.small, after.small, none)

    def dis(self, before: Frame, after: Frame) -> Array:
        """OpenCV's dense inverse search, averaged over each block."""
        flow: Array = np.zeros((*before.image.shape, 2), np.float32)
        method = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_ULTRAFAST)
        return _in_blocks(method.calc(before.image, after.image, flow), self._grid, self._size)

    def farneback(self, before: Frame, after: Frame) -> Array:
        """Farnebäck's dense flow, averaged over each block."""
        flow: Array = np.zeros((*before.image.shape, 2), np.float32)
        flow = cv2.calcOpticalFlowFarneback(
            before.image, after.image, flow, 0.5, 3, 15, 3, 5, 1.2, 0
        )
        return _in_blocks(flow, self._grid, self._size)
