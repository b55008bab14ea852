"""Put two streams or arrays on one time axis, and a measure's window on it."""

from __future__ import annotations

import functools
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from corrkit import engine
from corrkit.cells import Pairing, with_distinct_cells
from corrkit.clock import GAP, Clock, Span, common_clock, frames
from corrkit.errors import InputError, UsageError
from corrkit.features import extracted
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure
from corrkit.interfaces.modality import ArraySignal
from corrkit.resampling import Resample
from corrkit.scorer import Scorer
from corrkit.streams import as_stream, block_rows, first_date, frame_bytes, in_seconds, sample_rows

LONGEST_WINDOW = 10_000
"""Frames. Kernel measures hold half the square of this for each cell."""


def _in_seconds(x: xr.DataArray, y: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Dates become seconds from the earlier start."""
    dates = [date for date in map(first_date, (x, y)) if date is not None]
    if len(dates) == 1:
        raise InputError("one stream's times are dates and the other's are not")
    zero = min(dates, default=None)
    return in_seconds(x, zero), in_seconds(y, zero)


def align(
    x: Any, y: Any, rate: float | None = None, even: bool = True
) -> tuple[xr.DataArray, xr.DataArray]:
    """Two streams or arrays as streams with the same times, lazily.

    Streams with different times meet on the slower one's clock, where both are known, or at
    `rate` frames a second if that is given. Arrays meet row by row, and `rate` is theirs. With
    `even` false, equal times are kept however they are spaced, unless they have a gap.
    """
    if rate is not None and not (isinstance(rate, numbers.Real) and 0 < float(rate) < np.inf):
        raise UsageError(f"the rate must be a positive number of frames a second, not {rate!r}")
    a, b = as_stream(x, "x"), as_stream(y, "y")
    timed = [v for v in (a, b) if "time" in v.coords]
    if len(timed) < 2:
        if len(a) != len(b):
            raise InputError(f"x has {len(a)} frames and y has {len(b)}, with no times to align by")
        if not timed and rate is None:
            return a, b
        times = timed[0].indexes["time"] if timed else np.arange(len(a)) / (rate or 1)
        a, b = a.assign_coords(time=times), b.assign_coords(time=times)
    a, b = _in_seconds(a, b)
    times = a["time"].to_numpy().astype(float)
    if np.array_equal(times, b["time"]):
        own, steps = Clock.fit(times), np.diff(times)
        usable = own is not None or (not even and steps.max() <= GAP * np.median(steps))
        if usable and (rate is None or (own is not None and abs(own.rate / rate - 1) < 1e-6)):
            return a, b
    clock = common_clock(ArraySignal(a), ArraySignal(b), rate)
    return _on_clock(a, clock), _on_clock(b, clock)


def _on_clock(stream: xr.DataArray, clock: Clock) -> xr.DataArray:
    times = stream["time"].to_numpy()
    first = int(np.searchsorted(times, clock.start - clock.step / 2))
    own = times[first : first + len(clock)]
    if len(own) == len(clock) and np.abs(own - clock.times).max() < 1e-4 * clock.step:
        return stream[first : first + len(clock)].assign_coords(time=clock.times)
    resampled = extracted(ArraySignal(stream), Resample(), clock).assign_attrs(stream.attrs)
    if stream.chunks is None:
        return resampled
    return resampled.chunk(time=tuple(rows.stop - rows.start for rows in block_rows(resampled)))


def window_frames(window: Span, step: float | None, measure: CorrespondenceMeasure) -> int:
    """A window in frames, checked against what the measure can take."""
    size = frames(window, step)
    if not measure.shortest_window <= size <= LONGEST_WINDOW:
        raise UsageError(
            f"the window must hold from {measure.shortest_window} to {LONGEST_WINDOW} frames, "
            f"and {window!r} holds {size}"
        )
    return size


@dataclass(frozen=True)
class Pair:
    """Two streams on one time axis, ready to be scored."""

    x: xr.DataArray
    y: xr.DataArray
    times: Array
    step: float | None
    """Seconds per frame; None for plain arrays, whose times are row numbers."""
    cells: Pairing

    @classmethod
    def of(cls, x: Any, y: Any, rate: float | None, even: bool = True) -> Pair:
        """Align two streams or arrays, and pair their cells."""
        a, b = with_distinct_cells(*align(x, y, rate, even))
        if "time" not in a.coords:
            return cls(a, b, np.arange(len(a), dtype=float), None, Pairing.of(a, b))
        times = a["time"].to_numpy().astype(float)
        step = float(times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else 1.0
        return cls(a, b, times, step, Pairing.of(a, b))

    def __len__(self) -> int:
        return len(self.times)

    @property
    def clock(self) -> Clock:
        """The ticks of an evenly spaced pair."""
        return Clock(float(self.times[0]), self.step or 1.0, len(self))

    @property
    def frame_bytes(self) -> int:
        """The size of one frame of both sides."""
        return frame_bytes(self.x) + frame_bytes(self.y)

    def part(self, cells: dict[Any, slice]) -> Pair:
        """The same pair with only some of its cells."""
        x, y = (side.isel(cells, missing_dims="ignore") for side in (self.x, self.y))
        return Pair(x, y, self.times, self.step, Pairing.of(x, y))

    def require(self, count: int) -> None:
        """Refuse a pair with fewer frames than `count`."""
        if len(self) < count:
            have, need = (
                f"{n * self.step:.2f} s" if self.step else f"{n} frames" for n in (len(self), count)
            )
            raise InputError(f"the recording is too short: {have}, and at least {need} are needed")

    def calibration(self, measure: CorrespondenceMeasure, window: int) -> engine.Task[Scorer]:
        """The task that makes the measure ready for this pair."""
        measure = measure.for_window(window)
        fitting = (1, self.cells.size) if len(self.cells.groups) == 1 else (1,)
        if measure.state and max(map(len, measure.state.values())) not in fitting:
            raise UsageError("the measure was calibrated on other cells than these")
        rows = sample_rows(len(self), self.frame_bytes) if measure.needs_calibration else []
        x, y = ([v.variable[some] for some in rows] for v in (self.x, self.y))
        return functools.partial(Scorer.calibrated, measure, self.cells, x, y)

    def scorer(self, measure: CorrespondenceMeasure, window: int) -> Scorer:
        """The measure, made ready now."""
        return next(engine.gather([self.calibration(measure, window)]))
