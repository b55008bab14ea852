"""The picture in pieces that fit in memory, and the sound as it is heard along a line."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array, CorrespondenceMeasure, InputError, Job, Search
from corrkit_sync.cues import has_cues, picture_cues, sound_cues

SPEEDS = 1.0, 25 / 24, 24 / 25, 25.025 / 24, 24 / 25.025
"""A sound's length over its picture's, where 25 frames a second met 24 or 23.976."""

_WINDOWS = 3  # in a piece
_SHORTEST = 8  # frames
_UNHEARD = 1.0  # seconds: for less picture beyond the sound, the features of localize will do
_NULL_FRAMES = 300
_NULL_PARTS = 5


@dataclass(frozen=True)
class Line:
    """An offset that changes steadily: `offset` seconds at time 0, and `drift` more each second."""

    offset: float = 0.0
    drift: float = 0.0

    def at(self, time: float) -> float:
        """The offset at a time."""
        return self.offset + self.drift * time


@dataclass(frozen=True)
class Piece:
    """Some frames of one shot, in which each cell stays on one thing."""

    block: xr.DataArray
    step: float

    @cached_property
    def times(self) -> Array:
        """The time of each frame."""
        return np.asarray(self.block["time"])

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the cells."""
        return self.block.shape[1:-1]

    @cached_property
    def values(self) -> Array:
        """(time, cells, feature), with 0 for what is missing."""
        return _known(self.block.to_numpy().reshape(len(self.block), -1, self.block.shape[-1]))

    @cached_property
    def cues(self) -> Array:
        """(cue, time, cells)."""
        return picture_cues(self.values, self.step)

    def places(self, row: int) -> Array:
        """(cells, 2): the x and y of each cell in one frame; NaN if the cells have no places."""
        frame = self.block[row, ..., 0]
        names = ("place_x", "place_y") if "place_x" in frame.coords else ("x", "y")
        if not set(names) <= set(frame.coords):
            return np.full((frame.size, 2), np.nan)
        return np.column_stack([frame[n].broadcast_like(frame).to_numpy().ravel() for n in names])


@dataclass(frozen=True)
class Sides:
    """A picture and one sound track."""

    picture: xr.DataArray
    sound: Array
    """(time, feature), followed by the cues if there are any."""
    sound_start: float
    features: int
    step: float
    window: int
    measure: CorrespondenceMeasure
    search: Search

    @classmethod
    def of(cls, job: Job, reach: float) -> Sides:
        """A job's streams, also where they meet only at an offset of `reach` or another speed."""
        recipe = job.recipe
        reach += (max(SPEEDS) - 1) * job.clock.stop
        wide = job.changed(search=recipe.search.model_copy(update={"max_lag": f"{reach:.3f}s"}))
        picture, clock = job.open(recipe.x), job.clock
        beyond = max(clock.start - picture.start, picture.stop - clock.stop) > _UNHEARD
        return cls.of_streams(wide.searched("x") if beyond else job.x, wide.searched("y"), recipe)

    @classmethod
    def of_streams(cls, x: xr.DataArray, y: xr.DataArray, recipe: corrkit.Recipe) -> Sides:
        """Two streams on the same ticks."""
        if y.ndim != 2:
            raise InputError("sync needs a sound with no cells as its y")
        step = corrkit.clock_of(x).step
        sound = _known(np.concatenate([block.to_numpy() for block in corrkit.in_blocks(y)]))
        sound = np.hstack([sound, sound_cues(sound, step)]) if has_cues(recipe) else sound
        window = max(corrkit.frames(recipe.window, step), _SHORTEST, recipe.measure.shortest_window)
        measure = recipe.measure.for_rate(1 / step).for_window(window)
        return cls(x, sound, float(y["time"][0]), y.shape[1], step, window, measure, recipe.search)

    @cached_property
    def edges(self) -> Array:
        """(frames + 1,): when each frame of the picture begins, and when the last ends."""
        times = self.picture["time"].to_numpy()
        return np.asarray(np.append(times, times[-1] + self.step) - self.step / 2)

    @cached_property
    def shots(self) -> list[slice]:
        """The rows of each shot."""
        return corrkit.segments_of(self.picture)

    @cached_property
    def spans(self) -> list[slice]:
        """The rows of each piece. Long shots are cut evenly, and the briefest left out."""
        least = max(_SHORTEST, self.measure.shortest_window)
        return [
            slice(*ends)
            for rows in self.shots
            if (length := rows.stop - rows.start) >= least
            for count in [max(1, -(-round(length / self.window) // _WINDOWS))]
            for ends in itertools.pairwise(
                np.linspace(rows.start, rows.stop, count + 1).astype(int).tolist()
            )
        ]

    def pieces(self, spans: Sequence[slice]) -> Iterator[Piece]:
        """Read some spans of the picture."""
        for block in corrkit.in_blocks(self.picture, spans):
            yield Piece(corrkit.across_anchors(block, len(block) // 2), self.step)

    def measure_for(self, x: Array, y: Array) -> CorrespondenceMeasure:
        """The measure, calibrated on these frames (time, cells, feature) if it needs to be."""
        measure = self.measure
        return measure.with_state(measure.calibrate(x, y)) if measure.needs_calibration else measure

    def heard(self, times: Array, line: Line, reach: int = 0) -> Array:
        """The sound that a line puts with some frames, and `reach` more either way.

        Where there is none, the mean of the rest stands in, so that its end is no event.
        """
        rows, there = self._rows(times, line, reach), self.has_sound(times, line, reach)
        below = np.floor(rows).astype(int)
        first, second = (self.sound.take(at, axis=0, mode="clip") for at in (below, below + 1))
        sound: Array = first + (rows - below).astype(np.float32)[:, None] * (second - first)
        sound[~there] = sound[there].mean(axis=0) if there.any() else 0
        return sound

    def has_sound(self, times: Array, line: Line, reach: int) -> Array:
        """For each frame of `heard`, whether the sound reaches it."""
        rows = self._rows(times, line, reach)
        return np.asarray((rows >= 0) & (rows <= len(self.sound) - 1))

    def unrelated(self, times: Array, line: Line, reach: int) -> Array:
        """The sound around some frames, backwards: as lively and as rhythmic, but never a match.

        It runs in a loop, so that each of its moments meets each of the frames at some shift. A
        short sound goes round several times, in parts whose order changes.
        """
        wanted = max(_NULL_FRAMES, len(times) + 2 * reach)
        size, middle = min(wanted, len(self.sound)), self._rows(times, line, 0).mean()
        first = int(np.clip(middle - size / 2, 0, len(self.sound) - size))
        lap, rng = np.arange(first, first + size)[::-1], np.random.default_rng(self.search.seed)
        laps = [lap]
        while len(laps) * size < _NULL_FRAMES:
            parts = np.array_split(np.roll(lap, rng.integers(size)), _NULL_PARTS)
            laps.append(np.concatenate([parts[k] for k in rng.permutation(_NULL_PARTS)]))
        loop = np.concatenate(laps)
        return np.asarray(self.sound[np.resize(loop, len(loop) + len(times) - 1)])

    def _rows(self, times: Array, line: Line, reach: int) -> Array:
        shown = times[0] + self.step * np.arange(-reach, len(times) + reach)
        heard = shown * (1 + line.drift) + line.offset
        return np.asarray((heard - self.sound_start) / self.step).round(3)


def _known(values: Array) -> Array:
    return np.asarray(np.where(np.isfinite(values), values, 0), np.float32)
