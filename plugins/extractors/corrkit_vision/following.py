"""Cells that follow the picture."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
import xarray as xr
from pydantic import Field

from corrkit import Array, InputError, Length, StreamStep, frames, jit

_SOONEST = 2.0  # seconds between two anchors
_MEMORY = 0.5  # seconds over which lost activity adds up
_MOST_LOST = 0.5  # of the activity may lie where no cell is, before the cells are laid anew
_FULL = 0.25  # squared pixels of deformation at which a block counts as fully active
_QUIET = 0.002  # of the blocks: less activity than this is no reason to lay the cells anew


@jit
def _lost_activity(frame: Array, covered: Array) -> tuple[float, float]:
    """How many blocks deform with no cell on them or beside them, and how many deform at all."""
    lost = total = np.float32(0)
    for i in range(len(frame) // 4):
        across, down = frame[4 * i] - frame[4 * i + 2], frame[4 * i + 1] - frame[4 * i + 3]
        active = min(across * across + down * down, np.float32(_FULL))
        total += active
        lost += np.float32(0) if covered[i] else active
    return float(lost) / _FULL, float(total) / _FULL


@jit
def _between(frame: Array, at: Any, right: Any, below: Any, across: float, down: float) -> float:
    upper = frame[at] + across * (frame[at + right] - frame[at])
    lower = frame[at + below] + across * (frame[at + below + right] - frame[at + below])
    return float(upper + down * (lower - upper))


@jit
def _sample(frame: Array, columns: int, xs: Array, ys: Array, covered: Array, out: Array) -> None:
    """Interpolate a flat frame of four features at each cell's place, and mark the blocks there.

    A cell outside has no motion of its own. It goes with the picture's edge, and so can return.
    """
    rows, one, zero = len(xs) // columns, np.float32(1), np.float32(0)
    last_x, last_y = np.float32(columns - 1), np.float32(rows - 1)
    wide, high = np.uint64(columns > 1), np.uint64(columns * (rows > 1))
    corners, across, down = np.empty(len(xs), np.uint32), np.empty_like(xs), np.empty_like(xs)
    inside = np.empty(len(xs), np.uint8)
    for i in range(len(xs)):
        x, y = min(max(xs[i], zero), last_x), min(max(ys[i], zero), last_y)
        left = np.floor(min(x, max(last_x - one, zero)))
        top = np.floor(min(y, max(last_y - one, zero)))
        corners[i], across[i], down[i] = (
            np.int32(top * np.float32(columns) + left),
            x - left,
            y - top,
        )
        inside[i] = max(abs(xs[i] - x), abs(ys[i] - y)) < one
    covered[:] = 0
    four = np.uint64(4)
    for i in range(len(xs)):
        corner, a, d = np.uint64(corners[i]), across[i], down[i]
        for k in range(four):
            out[k, i] = _between(frame, four * corner + k, four * wide, four * high, a, d)
        if inside[i]:
            covered[corner] = covered[corner + wide] = 1
            covered[corner + high] = covered[corner + high + wide] = 1
        else:
            out[0, i] = out[1, i] = zero


@jit
def _follow(
    motion: Array, anchors: Array, start: Array, tally: Array, size: int, soonest: int, decay: float
) -> tuple[Array, Array]:
    """Each cell's motion and its place in blocks (2, time, y, x). Further `anchors` are marked.

    `start` (the places) and `tally` (age, lost and total activity) are carried on to the end.
    """
    count, rows, columns, _ = motion.shape
    cells, (age, lost, total) = rows * columns, tally
    values, places = (
        np.empty((count, 2 * cells), np.float32),
        np.empty((2, count, cells), np.float32),
    )
    xs, ys = start[0].ravel(), start[1].ravel()
    covered, found = np.empty(cells, np.uint8), np.empty((4, cells), np.float32)
    for t in range(count):
        anchors[t] |= age >= soonest and lost > _MOST_LOST * total + _QUIET * cells / (1 - decay)
        if anchors[t]:
            age = lost = total = 0.0
            for i in range(cells):
                ys[i], xs[i] = divmod(i, columns)
        _sample(motion[t].ravel(), columns, xs, ys, covered, found)
        for axis, now in enumerate((xs, ys)):
            kept, carried = places[axis, t], found[2 + axis]
            for i in range(cells):
                kept[i] = now[i]
                now[i] += carried[i] / np.float32(size)
        own, right, down = values[t], found[0], found[1]
        for i in range(cells):
            own[2 * i], own[2 * i + 1] = right[i], down[i]
        now_lost, now_total = _lost_activity(motion[t].ravel(), covered)
        age, lost, total = age + 1, decay * lost + now_lost, decay * total + now_total
    tally[:] = age, lost, total
    return values.reshape(count, rows, columns, 2), places.reshape(2, count, rows, columns)


def _as_float32(values: Array) -> Array:
    """With zero for what is missing. OpenCV widens half floats many times as fast as NumPy."""
    flat = np.ascontiguousarray(values).reshape(len(values), -1)
    wide = cv2.multiply(flat, 1.0, dtype=cv2.CV_32F)
    return np.asarray(cv2.patchNaNs(wide, 0).reshape(values.shape))


class Follow(StreamStep):
    """Let each cell follow what it lies on, and give the motion there. It comes after `motion`.

    The cells lie on the grid at each anchor, and are carried along from there. An anchor comes at
    each cut, after every `span`, and sooner if most of the action is where no cell is. The
    coordinates ``place_x``, ``place_y`` and ``anchor`` say where each cell is, and when it is laid.
    """

    name = "follow"

    span: Length = Field(default="12s", description="Between two anchors, in a long shot.")

    def margin(self, step: float) -> tuple[int, int]:
        return max(2, frames(self.span, step)), 0

    def margin_at(self, time: float, step: float) -> int:
        return int(self._since_anchor(np.array(time), step))

    def _since_anchor(self, times: Array, step: float) -> Array:
        # Anchors lie at multiples of the span, so that they do not depend on where a block begins.
        return np.asarray(np.floor(times / step + 0.25) % self.margin(step)[0])

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        return self.resume(block, step, {})

    def resume(self, block: xr.DataArray, step: float, memory: dict[str, Any]) -> xr.DataArray:
        if (
            block.dims[1:-1] != ("y", "x")
            or block.shape[-1] != 4
            or "block_pixels" not in block.coords
        ):
            raise InputError("follow must come straight after the step motion, with follow = true")
        anchors = self._since_anchor(block["time"].data, step) == 0
        if not memory:
            anchors[:1] = True
            memory |= {"places": np.zeros((2, *block.shape[1:3]), np.float32), "tally": np.zeros(3)}
        motion = _as_float32(block.to_numpy())
        values, places = _follow(
            motion,
            anchors,
            memory["places"],
            memory["tally"],
            int(block["block_pixels"]),
            round(_SOONEST / step),
            np.exp(-step / _MEMORY),
        )
        coords: dict[str, tuple[tuple[str, ...], Array]] = {"anchor": (("time",), anchors)}
        for dim, along in zip("xy", places, strict=True):
            along += np.float32(0.5)
            along *= np.float32(2 * block[dim].data[0])  # the first block begins at the edge
            coords[f"place_{dim}"] = ("time", "y", "x"), along
        return xr.DataArray(values, {dim: block[dim].variable for dim in "yx"} | coords, block.dims)
