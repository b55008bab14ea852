"""A lag that changes steadily, and the frames of a stream that lie along it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from corrkit.interfaces.component import Array
from corrkit.stats.surrogates import reshuffled_rows

_NULL_FRAMES = 300


@dataclass(frozen=True)
class Line:
    """A lag that changes steadily.

    Parameters
    ----------
    offset : float
        The seconds by which y is late at time 0.
    drift : float
        How many more each second.
    """

    offset: float = 0.0
    drift: float = 0.0

    def at(self, time: float) -> float:
        """The lag at a time."""
        return self.offset + self.drift * time


@dataclass(frozen=True)
class Shiftable:
    """A stream with no cells, held whole, to be read at any lag and speed."""

    values: Array
    """(time, feature), all finite."""
    start: float
    step: float

    def along(self, times: Array, line: Line, reach: int = 0) -> Array:
        """The frames that a line puts with some times, and `reach` more either way.

        Where there are none, the mean of the rest stands in, so that the end is no event.
        """
        rows = self._rows(times, line, reach)
        there, below = (rows >= 0) & (rows <= len(self.values) - 1), np.floor(rows).astype(int)
        first, second = (self.values.take(at, axis=0, mode="clip") for at in (below, below + 1))
        frames: Array = first + (rows - below).astype(np.float32)[:, None] * (second - first)
        frames[~there] = frames[there].mean(axis=0) if there.any() else 0
        return frames

    def unrelated(self, times: Array, line: Line, reach: int, seed: int) -> Array:
        """The frames around those, backwards: as lively and as rhythmic, but a match at no lag.

        They run in a loop, so that each meets each of the times at some shift. A short stream goes
        round again as `reshuffled_rows` cuts it up.
        """
        size = min(max(_NULL_FRAMES, len(times) + 2 * reach), len(self.values))
        first = np.clip(self._rows(times, line, 0).mean() - size / 2, 0, len(self.values) - size)
        lap = int(first) + np.arange(size)[::-1]
        if more := (_NULL_FRAMES - 1) // size * size:
            lap = np.append(lap, lap[reshuffled_rows(size, more, seed, forwards=True)])
        return np.asarray(self.values[np.resize(lap, len(lap) + len(times) - 1)])

    def around(self, times: Array, line: Line, reach: int) -> Shiftable:
        """All that `along` and `unrelated` read for some times, or for any part of them."""
        rows, margin = self._rows(times, line, reach), _NULL_FRAMES + 2 * reach + len(times)
        first = int(np.clip(rows[0] - margin, 0, max(0, len(self.values) - 2 * margin)))
        end = max(int(rows[-1]), 0) + 2 * margin
        return Shiftable(self.values[first:end], self.start + first * self.step, self.step)

    def _rows(self, times: Array, line: Line, reach: int) -> Array:
        shown = times[0] + self.step * np.arange(-reach, len(times) + reach)
        met = shown * (1 + line.drift) + line.offset
        return np.asarray((met - self.start) / self.step).round(3)
