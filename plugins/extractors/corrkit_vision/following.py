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
def _lost_activity(motion: Array, covered: Array) -> tuple[float, float]:
    """How many blocks deform with no cell on them or beside them, and how many deform at all."""
    lost = total = np.float32(0)
    for row in range(motion.shape[0]):
        for column in range(motion.shape[1]):
            block = motion[row, column]
            deforms = (block[0] - block[2]) ** 2 + (block[1] - block[3]) ** 2
            active = min(deforms, np.float32(_FULL)) / np.float32(_FULL)
            total += active
            lost += np.float32(0) if covered[row, column] else active
    return float(lost), float(total)


@jit
def _follow(
    motion: Array, anchors: Array, start: Array, tally: Array, size: int, soonest: int, decay: float
) -> tuple[Array, Array]:
    """Each cell's motion and its place in blocks (2, time, y, x). Further `anchors` are marked.

    `start` (the places) and `tally` (age, lost and total activity) are carried on to the end.
    """
    count, rows, columns, _ = motion.shape
    values = np.zeros((count, rows, columns, 2), np.float32)
    places = np.empty((2, count + 1, rows, columns), np.float32)
    covered, one = np.empty((rows + 1, columns + 1), np.bool_), np.float32(1)
    places[:, 0], (age, lost, total) = start, tally
    for t in range(count):
        anchors[t] |= age >= soonest and lost > _MOST_LOST * total + _QUIET * rows * columns / (
            1 - decay
        )
        if anchors[t]:
            age = lost = total = 0.0
            for row in range(rows):
                places[0, t, row], places[1, t, row] = np.arange(columns), row
        covered[:], frame = False, motion[t]
        for row in range(rows):
            for column in range(columns):
                x, y = places[0, t, row, column], places[1, t, row, column]
                near_x, near_y = min(max(x, 0), columns - one), min(max(y, 0), rows - one)
                left, top = np.uint32(near_x), np.uint32(near_y)
                right, bottom = min(left + 1, columns - 1), min(top + 1, rows - 1)
                across, down = np.float32(near_x - left), np.float32(near_y - top)
                inside = max(abs(x - near_x), abs(y - near_y)) < 1
                for k in range(4):
                    upper = frame[top, left, k] + across * (
                        frame[top, right, k] - frame[top, left, k]
                    )
                    lower = frame[bottom, left, k] + across * (
                        frame[bottom, right, k] - frame[bottom, left, k]
                    )
                    value = upper + down * (lower - upper)
                    if k >= 2:  # a cell outside goes with the picture's edge, and so can return
                        places[k - 2, t + 1, row, column] = (
                            y if k == 3 else x
                        ) + value / np.float32(size)
                    elif inside:
                        values[t, row, column, k] = value
                if inside:
                    covered[top, left] = covered[top, left + 1] = True
                    covered[top + 1, left] = covered[top + 1, left + 1] = True
        now_lost, now_total = _lost_activity(frame, covered)
        age, lost, total = age + 1, decay * lost + now_lost, decay * total + now_total
    start[:], tally[:] = places[:, count], (age, lost, total)
    return values, places[:, :count]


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
        return 3 * max(2, frames(self.span, step)) // 2 + 2, 0

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        return self.resume(block, step, {})

    def resume(self, block: xr.DataArray, step: float, memory: dict[str, Any]) -> xr.DataArray:
        if (
            block.dims[1:-1] != ("y", "x")
            or block.shape[-1] != 4
            or "block_pixels" not in block.coords
        ):
            raise InputError("follow must come straight after the step motion, with follow = true")
        # Anchors lie at multiples of the span, so that they do not depend on where a block begins.
        span, ticks = max(2, frames(self.span, step)), np.floor(block["time"].data / step + 0.25)
        if not memory:
            memory |= {"rows": 0, "places": np.zeros((2, *block.shape[1:3])), "tally": np.zeros(3)}
        rows = memory["rows"] + np.arange(len(block))
        anchors = (ticks % span == 0) & (rows >= span // 2) | (rows == 0)
        memory["rows"] += len(block)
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
