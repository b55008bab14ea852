"""Clocks: evenly spaced times, in seconds as a player shows them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from corrkit.errors import InputError
from corrkit.timebase.dates import Epoch, to_labels

GAP = 3.5
"""Samples more than this many usual steps apart have a gap between them."""
MOST_FRAMES = 100_000_000
_SLACK = 1e-4  # of a step: what rounding may do to a time that lies on a tick
_JITTER = 0.25  # of a step: how far timestamps may stray and still count as even


class Extent(Protocol):
    """Anything with the times of its first and last samples, and its samples per second."""

    @property
    def start(self) -> float: ...
    @property
    def stop(self) -> float: ...
    @property
    def rate(self) -> float: ...


@dataclass(frozen=True)
class Clock:
    """Evenly spaced times, called ticks: ``origin + k * step`` for whole numbers k.

    Slices keep the origin, so a tick has the same time however a recording is cut.

    Parameters
    ----------
    origin, step : float
        In seconds.
    size : int
        The number of ticks.
    first : int
        The k of the first tick.
    epoch : Epoch, optional
        The date of second 0. `clock_of` sets it for a dated stream.

    Examples
    --------
    >>> Clock(origin=1.0, step=0.5, size=6)[2:4].times
    array([2. , 2.5])
    """

    origin: float
    step: float
    size: int
    first: int = 0
    epoch: Epoch | None = None

    @classmethod
    def fit(cls, times: NDArray[np.float64]) -> Clock | None:
        """The clock whose ticks are `times`, or None if they are not evenly spaced."""
        step = float(times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else 1.0
        clock = cls(float(times[0]), step, len(times))
        return clock if np.abs(clock.times - times).max() < _JITTER * step else None

    @property
    def times(self) -> NDArray[np.float64]:
        """The time of each tick."""
        if self.size > MOST_FRAMES:
            most = f"{self.size:,} frames, and the most is {MOST_FRAMES:,}"
            raise InputError(f"the recording spans {most}; lower the rate")
        return self.origin + np.arange(self.first, self.first + self.size) * self.step

    @property
    def labels(self) -> NDArray[Any]:
        """The same as dates, if the clock has an epoch."""
        return to_labels(self.times, self.epoch)

    @property
    def start(self) -> float:
        """The time of the first tick."""
        return self.origin + self.first * self.step

    @property
    def stop(self) -> float:
        """The time of the last tick."""
        return self.origin + (self.first + self.size - 1) * self.step

    @property
    def rate(self) -> float:
        """Ticks per second."""
        return 1 / self.step

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, rows: slice) -> Clock:
        start, stop, _ = rows.indices(self.size)
        return replace(self, first=self.first + start, size=max(0, stop - start))

    def between(self, start: float, stop: float) -> Clock:
        """All ticks from `start` to `stop` inclusive, also those outside this clock's own range."""
        first = math.ceil((start - self.origin) / self.step - _SLACK)
        last = math.floor((stop - self.origin) / self.step + _SLACK)
        return replace(self, first=first, size=max(0, last + 1 - first))

    def rows(self, part: Extent) -> slice:
        """The rows of this clock that lie within another's times."""
        inside = self.between(part.start, part.stop)
        start = inside.first - self.first
        return slice(max(0, start), max(0, min(self.size, start + inside.size)))


def window_centres(times: NDArray[np.float64], window: int) -> NDArray[np.float64]:
    """The label of each full window: midway between its first and last frames."""
    return (times[: len(times) - window + 1] + times[window - 1 :]) / 2


def common_clock(
    x: Extent,
    y: Extent,
    rate: float | None = None,
    max_rate: float | None = None,
    phases: tuple[float, float] = (0.0, 0.0),
) -> Clock:
    """The clock on which two signals meet, over the time that both cover.

    It follows the slower signal's samples, moved by that side's phase (a fraction of a step).
    Above `max_rate` it takes every second, third, ... sample; `rate` overrides both.
    """
    slower, phase = (x, phases[0]) if x.rate <= y.rate else (y, phases[1])
    if rate is None:
        rate = slower.rate / (math.ceil(slower.rate / max_rate - _SLACK) if max_rate else 1)
    clock = Clock(slower.start + phase / rate, 1 / rate, 0)
    if not (shared := clock.between(max(x.start, y.start), min(x.stop, y.stop))):
        if min(x.stop - x.start, y.stop - y.start) < clock.step:
            raise InputError("the recording is too short: it holds a single frame")
        raise InputError(
            f"the two signals do not overlap in time: one runs from {x.start:.2f} to "
            f"{x.stop:.2f} s, the other from {y.start:.2f} to {y.stop:.2f} s"
        )
    return shared
