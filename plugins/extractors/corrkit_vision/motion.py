"""The motion of each block of a picture."""

from __future__ import annotations

import itertools
from typing import ClassVar, Literal

import cv2
import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

from corrkit import Array, Clock, FeatureExtractor, InputError
from corrkit_vision import cuts
from corrkit_vision.flow import BlockFlow, Frame
from corrkit_vision.loops import surroundings
from corrkit_vision.pixels import grid_of, longest_hold, on_grid

_FINEST = 1 / 256  # pixels; at 1/64, distant talkers who hardly move their lips were lost
_REPEATS = 2  # the most in a row
_REPEAT_CHANGE = 0.05  # of the squared change around it


def _fresh_frames(images: Array, times: Array, sample_step: float) -> Array:
    """The frames that do not merely repeat the one before, as after a change of frame rate.

    A repeat changes far less than frames just before it and just after it both do.
    """
    change = np.array(
        [0.0, *(cv2.norm(a, b, cv2.NORM_L2SQR) for a, b in itertools.pairwise(images[:, ::3]))]
    )
    change[1:] *= np.diff(times) < 1.5 * sample_step
    before, after = np.zeros((2, len(change)))
    for k in range(1, min(_REPEATS + 1, len(times))):
        near = times[k:] - times[:-k] < (_REPEATS + 0.5) * sample_step
        before[k:] = np.maximum(before[k:], change[:-k] * near)
        after[:-k] = np.maximum(after[:-k], change[k:] * near)
    follows = np.diff(times, prepend=-np.inf) < 1.5 * sample_step
    return np.flatnonzero(~(follows & (change < _REPEAT_CHANGE * np.minimum(before, after))))


def _compact(motion: Array) -> Array:
    """Planes (time, 4, y, x) as half floats (time, y, x, 4), rounded so that they compress."""
    steps = np.rint(motion * np.float32(1 / _FINEST)).reshape(len(motion), 4, -1)
    merged = cv2.merge(list(np.moveaxis(steps, 1, 0))).reshape(len(motion), -1)
    # Adding zero turns -0 into 0.
    halves = cv2.addWeighted(merged, _FINEST, merged, 0.0, 0.0, dtype=cv2.CV_16F)
    return np.asarray(halves.reshape(len(motion), *motion.shape[2:], 4))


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
    follow: bool = Field(
        default=False,
        description="Prepare for the step follow: measure fast motion too, add that of each "
        "block's surroundings as two more features, and begin a segment at each cut or dissolve.",
    )

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        reach = max(longest_hold(step, sample_step), (2 * cuts.REACH + sample_step) * self.follow)
        reach += step / 2 + (_REPEATS + 1.5) * sample_step
        return reach, reach

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        if block.ndim != 3:
            raise InputError(
                f"motion takes grey pictures, but the samples have the dims {block.dims}"
            )
        grid = grid_of(block, self.block)
        images, sample_step = block.to_numpy(), 1 / block.attrs["rate"]
        fresh = _fresh_frames(images, block["time"].to_numpy(), sample_step)
        times, frames = block["time"].to_numpy()[fresh], [Frame(images[index]) for index in fresh]
        thumbnails = np.array([cuts.thumbnail(frame.image) for frame in frames])
        flow = BlockFlow(grid, self.block, self.damping)
        starts = cuts.shot_starts(frames, thumbnails, times, flow) if self.follow and frames else []

        hold, edges = longest_hold(clock.step, sample_step), clock.times - clock.step / 2
        begins, ends = times[:-1, None], times[1:, None]
        overlap = np.minimum(ends, edges + clock.step) - np.maximum(begins, edges)
        shares = (overlap / (ends - begins)).round(4).clip(0) * (ends - begins <= hold)
        motion = np.zeros((len(clock), 4 if self.follow else 2, *grid), np.float32)
        for pair in np.flatnonzero(shares.any(axis=1)).tolist():
            linked = not cuts.unlike(*thumbnails[pair : pair + 2]) or (
                self.follow and cuts.moves(frames[pair], frames[pair + 1], flow)
            )
            if linked and pair + 1 not in starts:
                moved = self._between(flow, frames[pair], frames[pair + 1])
                for tick in np.flatnonzero(shares[pair]):
                    motion[tick] += np.float32(shares[pair, tick]) * moved
            frames[pair] = Frame(frames[pair].image)  # frees its other forms
        if not self.follow:
            return on_grid(np.ascontiguousarray(np.moveaxis(motion, 1, -1)), block, self.block)
        # A shot begins with the first tick that is not before its first frame.
        first_ticks = np.ceil((times[starts] - clock.start) / clock.step - 1e-3)
        marks = np.isin(np.arange(len(clock)), first_ticks)
        return on_grid(_compact(motion), block, self.block).assign_coords(
            segment_start=("time", marks), block_pixels=self.block
        )

    def _between(self, flow: BlockFlow, before: Frame, after: Frame) -> Array:
        if self.follow and self.method == "lucas-kanade":
            return flow.compensated(before, after)
        methods = {"lucas-kanade": flow.lucas_kanade, "dis": flow.dis, "farneback": flow.farneback}
        motion = methods[self.method](before, after)
        return np.concatenate([motion, surroundings(motion)]) if self.follow else motion
