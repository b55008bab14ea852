"""What tells who speaks besides the correspondence itself: how places move, and the voice."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

import corrkit
from corrkit import Array, Job
from corrkit_localize.passages import Passage
from corrkit_localize.turns import Voice

_QUICK = 0.08  # seconds: a blur this wide keeps the head's movements and loses the syllables
_LIPS = 0.7  # blocks over which the stretching is measured
_STILL = 1e-4  # squared pixels a block and frame


@dataclass(frozen=True)
class Cues:
    """Reads the cues for the passages of one job, with the sound moved by its lag."""

    job: Job
    lag: float

    @cached_property
    def _power(self) -> xr.DataArray | None:
        first = self.job.recipe.y.steps[:1]
        if not first or first[0].describe()["name"] not in ("mel", "periodogram"):
            return None
        return self.job.stream(self.job.recipe.y.model_copy(update={"steps": first}))

    @cached_property
    def _usual_power(self) -> float:
        assert self._power is not None
        return float(corrkit.sample_of(self._power).sum("feature").quantile(0.8)) or 1e-12

    @cached_property
    def _motion(self) -> xr.DataArray | None:
        chain = self.job.recipe.x
        if "follow" not in (names := [step.describe()["name"] for step in chain.steps]):
            return None
        steps = chain.steps[: names.index("follow") + 1]
        return self.job.stream(chain.model_copy(update={"steps": steps}))

    def voice(self, passage: Passage) -> Voice:
        """The sound of a passage; without spectra, one that is always as loud and alike."""
        if self._power is None:
            return Voice.of(np.ones((len(passage), 1)), passage.step, 1.0)
        power = _during(self._power, passage.times + self.lag)
        return Voice.of(power.to_numpy(), passage.step, self._usual_power)

    def stretching(self, passage: Passage) -> xr.DataArray | None:
        """(time, y, x): the power with which each cell opens and closes at a syllable's pace."""
        if self._motion is None:
            return None
        motion = _during(self._motion, passage.times)
        down = np.nan_to_num(motion.to_numpy()[..., 1])
        down -= corrkit.blur(down, [_QUICK / passage.step], average=True)
        power = gaussian_filter(down, _LIPS, order=(1, 0), axes=(1, 2)) ** 2
        rows, columns = (_means(motion[d].to_numpy(), passage.scores[d].to_numpy()) for d in "yx")
        return passage.scores.copy(data=rows @ power @ columns.T)


def _during(stream: xr.DataArray, times: Array) -> xr.DataArray:
    rows = stream.indexes["time"].get_indexer(times, method="nearest")
    return next(corrkit.in_blocks(stream, [slice(rows[0], rows[-1] + 1)]))[rows - rows[0]]


def _means(blocks: Array, cells: Array) -> Array:
    """The matrix that averages the blocks of each cell; the first of each begins at the edge."""
    inside = np.abs(np.subtract.outer(cells, blocks)) < cells[0]
    return np.asarray(inside / inside.sum(axis=1, keepdims=True).clip(1), np.float32)


def activity(stretching: Array, step: float) -> Array:
    """The logarithm of the recent power of some places' stretching (time, places)."""
    return np.asarray(np.log(corrkit.blur(stretching, [_QUICK / step], average=True) + _STILL))
