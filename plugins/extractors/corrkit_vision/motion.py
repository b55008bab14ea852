"""The motion of each block of a picture."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import ClassVar, Literal

import cv2
import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

from corrkit import Array, Clock, FeatureExtractor, InputError, jit
from corrkit_vision.pixels import grid_of, longest_hold, on_grid

_BINOMIAL = np.array([1, 2, 1], np.float32)
_BLUR_GAIN = 16
_REPEATS = 2  # the most in a row
_REPEAT_CHANGE = 0.05  # of the squared change around it
_CUT_LIKENESS = 0.6  # frames that correlate less than this, seen coarsely, lie across a cut
_CUT_CHANGE = 12.0  # and differ by more grey levels than this


@jit
def _lucas_kanade(before: Array, after: Array, size: int, damping: float, out: Array) -> None:
    """One damped step in each block, from blurred frames with a border of one pixel."""
    rows, columns, _ = out.shape
    width = columns * size
    xx, xy, yy = (
        np.empty(width, np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
    )
    xt, yt = np.empty(width, np.float32), np.empty(width, np.float32)
    # Gradients below are 4 times too large, and the change is scaled to match.
    ridge = damping * (4 * _BLUR_GAIN * size) ** 2
    for row in range(rows):
        for sums in (xx, xy, yy, xt, yt):
            sums[:] = 0
        for line in range(row * size + 1, (row + 1) * size + 1):
            a_up, a_left, a, a_right, a_down = _cross(before, line)
            b_up, b_left, b, b_right, b_down = _cross(after, line)
            for i in range(width):
                dx = np.float32(np.int16(a_right[i] - a_left[i] + b_right[i] - b_left[i]))
                dy = np.float32(np.int16(a_down[i] - a_up[i] + b_down[i] - b_up[i]))
                dt = np.float32(np.int16(4 * (b[i] - a[i])))
                xx[i] += dx * dx
                xy[i] += dx * dy
                yy[i] += dy * dy
                xt[i] += dx * dt
                yt[i] += dy * dt
        for column in range(columns):
            p = q = ridge
            r = u = v = 0.0
            for i in range(np.uint64(column * size), np.uint64((column + 1) * size)):
                p, q, r, u, v = p + xx[i], q + yy[i], r + xy[i], u + xt[i], v + yt[i]
            inverse = 1 / (p * q - r * r)
            out[row, column, 0] = (r * v - q * u) * inverse
            out[row, column, 1] = (r * u - p * v) * inverse


@jit
def _cross(image: Array, line: int) -> tuple[Array, Array, Array, Array, Array]:
    """The pixels above, left of, on, right of and below those of a line."""
    return image[line - 1, 1:], image[line], image[line, 1:], image[line, 2:], image[line + 1, 1:]


def _across_a_cut(before: Array, after: Array) -> bool:
    a, b = (np.ascontiguousarray(image[4::16, 4::16]) for image in (before, after))
    if not a.size or cv2.norm(a, b, cv2.NORM_L1) < _CUT_CHANGE * a.size:
        return False
    return not (a.std() and b.std() and np.corrcoef(a.ravel(), b.ravel())[0, 1] > _CUT_LIKENESS)


def _fresh_frames(images: Array, times: Array, sample_step: float) -> Array:
    """The frames that do not merely repeat the one before, as after a change of frame rate.

    A repeat changes far less than frames just before it and just after it both do.
    """
    change = np.array(
        [0.0, *(cv2.norm(a, b, cv2.NORM_L2SQR) for a, b in itertools.pairwise(images))]
    )
    change[1:] *= np.diff(times) < 1.5 * sample_step
    before, after = np.zeros((2, len(change)))
    for k in range(1, min(_REPEATS + 1, len(times))):
        near = times[k:] - times[:-k] < (_REPEATS + 0.5) * sample_step
        before[k:] = np.maximum(before[k:], change[:-k] * near)
        after[:-k] = np.maximum(after[:-k], change[k:] * near)
    follows = np.diff(times, prepend=-np.inf) < 1.5 * sample_step
    return np.flatnonzero(~(follows & (change < _REPEAT_CHANGE * np.minimum(before, after))))


class Motion(FeatureExtractor):
    """How far each block moves during a tick, in pixels: (time, y, x, feature) of right and down.

    Motion between two frames is spread over the time between them, so dropped frames, repeated
    ones and changing rates do no harm. Across a cut there is none.
    """

    name = "motion"
    phase: ClassVar[float] = 0.5

    block: int = Field(default=10, ge=1, description="A block's side, in pixels.")
    method: Literal["lucas-kanade", "dis", "farneback"] = Field(
        default="lucas-kanade", description="One step for each block, or OpenCV's dense flow."
    )
    damping: PositiveFloat = Field(
        default=10.0,
        description="The squared gradient below which Lucas-Kanade sees little motion.",
    )

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        reach = step / 2 + longest_hold(step, sample_step) + (_REPEATS + 1.5) * sample_step
        return reach, reach

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        if block.ndim != 3:
            raise InputError(
                f"motion takes grey pictures, but the samples have the dims {block.dims}"
            )
        grid = grid_of(block, self.block)
        images, sample_step = block.to_numpy(), 1 / block.attrs["rate"]
        hold, edges = longest_hold(clock.step, sample_step), clock.times - clock.step / 2
        fresh = _fresh_frames(images, block["time"].to_numpy(), sample_step)
        times, pictures = block["time"].to_numpy()[fresh], [images[index] for index in fresh]
        between = self._between(pictures, grid)
        motion = np.zeros((len(clock), *grid, 2), np.float32)
        begins, ends = times[:-1, None], times[1:, None]
        overlap = np.minimum(ends, edges + clock.step) - np.maximum(begins, edges)
        shares = (overlap / (ends - begins)).round(4).clip(0) * (ends - begins <= hold)
        for pair in np.flatnonzero(shares.any(axis=1)):
            if not _across_a_cut(pictures[pair], pictures[pair + 1]):
                moved = between(int(pair))
                for tick in np.flatnonzero(shares[pair]):
                    motion[tick] += np.float32(shares[pair, tick]) * moved
        return on_grid(motion, block, self.block)

    def _between(self, images: list[Array], grid: tuple[int, int]) -> Callable[[int], Array]:
        """A function from a frame's index to the block motion between it and the next."""
        rows, columns = grid
        blurred: dict[int, Array] = {}

        def lucas_kanade(index: int) -> Array:
            before = blurred.pop(index) if index in blurred else _blurred(images[index])
            after = blurred[index + 1] = _blurred(images[index + 1])
            out = np.empty((rows, columns, 2), np.float32)
            _lucas_kanade(before, after, self.block, self.damping, out)
            return out

        def dense(index: int) -> Array:
            before, after = images[index], images[index + 1]
            flow: Array = np.zeros((*before.shape, 2), np.float32)
            if self.method == "dis":
                flow = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_ULTRAFAST).calc(
                    before, after, flow
                )
            else:
                flow = cv2.calcOpticalFlowFarneback(before, after, flow, 0.5, 3, 15, 3, 5, 1.2, 0)
            whole = flow[: rows * self.block, : columns * self.block]
            return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)

        return lucas_kanade if self.method == "lucas-kanade" else dense


def _blurred(image: Array) -> Array:
    bordered = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    return cv2.sepFilter2D(bordered, cv2.CV_16S, _BINOMIAL, _BINOMIAL)
