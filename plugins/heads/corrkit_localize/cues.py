"""What tells who speaks besides the correspondence itself: how places move, and the voice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import corrkit
from corrkit import Array, Job
from corrkit_localize.passages import Passage
from corrkit_localize.turns import Voice

_QUICK = 0.08  # seconds: a blur this wide keeps the head's movements and loses the syllables
_LIPS = 0.7  # blocks over which the stretching is measured
_STILL = 1e-4  # squared pixels a block and frame


@dataclass(frozen=True)
class Cues:
    """Reads a passage's cues from blocks of the streams that `of` gives."""

    lag: float
    usual_power: float | None
    """None if the recipe makes no spectra."""
    follows: bool

    @classmethod
    def of(cls, job: Job, lag: float) -> tuple[Cues, list[tuple[xr.DataArray, float]]]:
        """The reader, and the streams that it needs, each with the seconds by which it is late."""
        x, y, streams, usual = job.recipe.x, job.recipe.y, [], None
        if y.steps and y.steps[0].name in ("mel", "periodogram"):
            streams.append((power := job.stream(y.model_copy(update={"steps": y.steps[:1]})), lag))
            usual = float(corrkit.sample_of(power).sum("feature").quantile(0.8)) or 1e-12
        if follows := "follow" in (names := [step.name for step in x.steps]):
            steps = x.steps[: names.index("follow") + 1]
            streams.append((job.stream(x.model_copy(update={"steps": steps})), 0.0))
        return cls(lag, usual, follows), streams

    def voice(self, passage: Passage, blocks: Sequence[xr.DataArray]) -> Voice:
        """The sound of a passage; without spectra, one that is always as loud and alike."""
        if self.usual_power is None:
            return Voice.of(np.ones((len(passage), 1)), passage.step, 1.0)
        power = blocks[0].to_numpy()[nearest_rows(blocks[0], passage.times + self.lag)]
        return Voice.of(power, passage.step, self.usual_power)

    def stretching(self, passage: Passage, blocks: Sequence[xr.DataArray]) -> xr.DataArray | None:
        """(time, y, x): the power with which each cell opens and closes at a syllable's pace."""
        if not self.follows:
            return None
        motion = blocks[-1]
        down = motion.to_numpy()[nearest_rows(motion, passage.times), ..., 1]
        down = np.nan_to_num(down, copy=False)
        down -= corrkit.blur(down, [_QUICK / passage.step], average=True)
        slope, mean = (  # as matrices, which are several times as quick
            gaussian_filter1d(np.eye(down.shape[axis], dtype=down.dtype), _LIPS, 0, order)
            for axis, order in ((1, 1), (2, 0))
        )
        power = (slope @ down @ mean.T) ** 2
        rows, columns = (_means(motion[d].to_numpy(), passage.scores[d].to_numpy()) for d in "yx")
        return passage.scores.copy(data=rows @ power @ columns.T)


def nearest_rows(stream: xr.DataArray, times: Array) -> Array:
    """The row of a stream that is nearest to each time."""
    return np.asarray(stream.indexes["time"].get_indexer(times, method="nearest"))


def _means(blocks: Array, cells: Array) -> Array:
    """The matrix that averages the blocks of each cell; the first of each begins at the edge."""
    inside = np.abs(np.subtract.outer(cells, blocks)) < cells[0]
    return np.asarray(inside / inside.sum(axis=1, keepdims=True).clip(1), np.float32)


def activity(stretching: Array, step: float) -> Array:
    """The logarithm of the recent power of some places' stretching (time, places)."""
    return np.asarray(np.log(corrkit.blur(stretching, [_QUICK / step], average=True) + _STILL))
