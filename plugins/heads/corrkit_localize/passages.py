"""A passage: a part of one shot that is short enough to hold in memory."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array

_LONGEST = 60.0  # seconds
_MOST_VALUES = 1 << 22
_SHORTEST = 8  # frames
_CHANCE = 0.45  # the spread by chance of a busy cell's mean over a recording, on the scale of z
_LOWEST = 0.03  # of the cells that move: their means lie about 1.4 such spreads below 0


def passages_of(scores: xr.DataArray) -> list[tuple[int, slice]]:
    """The shot and the rows of each passage. Long shots are cut evenly."""
    most = min(_LONGEST / corrkit.clock_of(scores).step, _MOST_VALUES / scores[0].size)
    return [
        (shot, slice(*ends))
        for shot, rows in enumerate(corrkit.segments_of(scores))
        for count in [math.ceil((rows.stop - rows.start) / most)]
        for ends in itertools.pairwise(
            np.linspace(rows.start, rows.stop, count + 1).astype(int).tolist()
        )
        if ends[1] - ends[0] >= _SHORTEST
    ]


@dataclass(frozen=True)
class Passage:
    """Frame scores (time, y, x) on the scale of ``Evidence.z``, in the cells' own order."""

    scores: xr.DataArray
    recording_frames: int

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def times(self) -> Array:
        """The time of each frame."""
        return self.scores["time"].to_numpy()

    @cached_property
    def step(self) -> float:
        """Seconds per frame."""
        return float(self.times[1] - self.times[0])

    @cached_property
    def grid(self) -> Array:
        """(cells, 2): the x and y at which each cell is laid."""
        return np.stack(np.meshgrid(self.scores["x"], self.scores["y"]), axis=-1).reshape(-1, 2)

    @cached_property
    def pitch(self) -> Array:
        """The distance between neighbouring cells, across and down."""
        lines = (self.scores[dim].to_numpy() for dim in "xy")
        return np.array(
            [np.ptp(line) / (len(line) - 1) if len(line) > 1 else 1.0 for line in lines]
        )

    @cached_property
    def places(self) -> Array:
        """(time, cells, 2): where each cell is."""
        if "place_x" not in self.scores.coords:
            return np.broadcast_to(self.grid, (len(self), *self.grid.shape))
        both = [self.scores[f"place_{dim}"].to_numpy() for dim in "xy"]
        return np.stack(both, axis=-1).reshape(len(self), -1, 2)

    @cached_property
    def spans(self) -> list[slice]:
        """The rows from each anchor to the next, in which a cell stays on one thing."""
        marks: Array | list[bool] = (
            self.scores["anchor"].to_numpy()[1:] if "anchor" in self.scores.coords else []
        )
        edges = [0, *(np.flatnonzero(marks) + 1).tolist(), len(self)]
        return list(itertools.starmap(slice, itertools.pairwise(edges)))

    def along(self, paths: Array) -> Array:
        """The scores along paths (time, paths), as ``cell_paths`` gives them."""
        return np.take_along_axis(self.scores.to_numpy().reshape(len(self), -1), paths, axis=1)

    @cached_property
    def chance(self) -> float:
        """The spread by chance of a busy cell's sum over n frames, divided by the root of n."""
        sums = self.scores.to_numpy().sum(axis=0) / math.sqrt(len(self))
        own = -np.quantile(sums[sums != 0], _LOWEST) / 1.4 if sums.any() else 0.0
        return max(_CHANCE * math.sqrt(self.recording_frames), float(own))
