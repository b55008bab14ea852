"""Put two streams or arrays on one time axis, and a measure's window on it."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import InputError, UsageError
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure
from corrkit.interfaces.modality import ArraySignal
from corrkit.streams.arrays import as_stream, in_seconds
from corrkit.streams.blocks import times_of
from corrkit.streams.cells import Pairing, with_distinct_cells
from corrkit.streams.extraction import extracted
from corrkit.streams.readers import Reader, reader_of
from corrkit.streams.resampling import Resample
from corrkit.timebase.clock import GAP, Clock, Extent, common_clock
from corrkit.timebase.dates import Epoch, to_labels
from corrkit.timebase.durations import Length, frames

_NEGLIGIBLE = 0.1


def align(
    x: Any, y: Any, rate: float | None = None, even: bool = True
) -> tuple[xr.DataArray, xr.DataArray]:
    """Put two streams on the same times.

    Streams with different times meet on the slower one's clock, over the time that both cover.
    The faster is low-passed first. Plain arrays meet row by row.

    Parameters
    ----------
    x, y : DataArray, pandas object or array
        Shaped ``(time, *cells, feature)``.
    rate : float, optional
        Frames per second of the result. For plain arrays, their own rate.
    even : bool
        If false, equal times are kept however they are spaced, unless they have a gap.

    Returns
    -------
    x, y : DataArray
        Dated if the inputs are. Each is dask-backed if it was before.
    """
    a, b, epoch = _aligned(x, y, rate, even)
    if epoch is None:
        return a, b
    dates = epoch.dates(times_of(a))
    return a.assign_coords(time=dates), b.assign_coords(time=dates)


def _aligned(
    x: Any, y: Any, rate: float | None, even: bool
) -> tuple[xr.DataArray, xr.DataArray, Epoch | None]:
    """As `align`, with the times in seconds from the epoch."""
    if rate is not None and not (isinstance(rate, numbers.Real) and 0 < float(rate) < np.inf):
        raise UsageError(f"the rate must be a positive number of frames a second, not {rate!r}")
    a, b = as_stream(x, "x"), as_stream(y, "y")
    timed = [v for v in (a, b) if "time" in v.coords]
    if len(timed) < 2:
        if len(a) != len(b):
            raise InputError(f"x has {len(a)} frames and y has {len(b)}, with no times to align by")
        if not timed and rate is None:
            return a, b, None
        times = timed[0].indexes["time"] if timed else np.arange(len(a)) / (rate or 1)
        a, b = a.assign_coords(time=times), b.assign_coords(time=times)
    epoch = Epoch.of(a.indexes["time"], b.indexes["time"])
    a, b = in_seconds(a, epoch), in_seconds(b, epoch)
    if np.array_equal(times := times_of(a), times_of(b)):
        own, steps = Clock.fit(times), np.diff(times)
        usable = own is not None or (not even and steps.max() <= GAP * np.median(steps))
        if usable and (rate is None or (own is not None and abs(own.rate / rate - 1) < 1e-6)):
            return a, b, epoch
    if rate is None and (shared := _shared_frames(a, b)):
        return *shared, epoch
    clock = common_clock(ArraySignal(a), ArraySignal(b), rate)
    return _on_clock(a, clock), _on_clock(b, clock), epoch


def _shared_frames(x: xr.DataArray, y: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray] | None:
    """Where two streams overlap, if they have the same, about even, times there: months, say."""
    a, b = times_of(x), times_of(y)
    span = max(a[0], b[0]), np.nextafter(min(a[-1], b[-1]), np.inf)
    here, there = (slice(*np.searchsorted(times, span)) for times in (a, b))
    if len(a[here]) > 1 and np.array_equal(a[here], b[there]) and Clock.fit(a[here]) is not None:
        return x[here], y[there]
    return None


def _on_clock(stream: xr.DataArray, clock: Clock) -> xr.DataArray:
    times = times_of(stream)
    first = int(np.searchsorted(times, clock.start - clock.step / 2))
    own = times[first : first + len(clock)]
    if len(own) == len(clock) and np.abs(own - clock.times).max() < 1e-4 * clock.step:
        return stream[first : first + len(clock)].assign_coords(time=clock.times)
    resampled = extracted(ArraySignal(stream), Resample(), clock)
    result = resampled.load() if stream.chunks is None else resampled.to_stream()
    return result.assign_attrs(stream.attrs)


def widened_clock(overlap: Clock, own: Extent, reach: int) -> Clock:
    """The ticks of one side that a search of `reach` frames either way can match with the other.

    They are just the overlap's if they would add too little to it to matter.
    """
    margin = reach * overlap.step
    wider = overlap.between(
        max(own.start, overlap.start - margin), min(own.stop, overlap.stop + margin)
    )
    return wider if min(reach, len(wider) - len(overlap)) > _NEGLIGIBLE * len(overlap) else overlap


def widened_streams(
    x: Any, y: Any, pair: Pair, reach: int
) -> tuple[xr.DataArray, xr.DataArray] | None:
    """The streams that made a pair, each on its `widened_clock`; None if that adds nothing."""
    given = as_stream(x, "x"), as_stream(y, "y")
    if not reach or not all("time" in stream.coords for stream in given):
        return None
    timed = [in_seconds(stream, pair.clock.epoch) for stream in given]
    overlap = replace(pair.clock, epoch=None)
    clocks = [widened_clock(overlap, ArraySignal(stream), reach) for stream in timed]
    if clocks == [overlap, overlap]:
        return None
    return _on_clock(timed[0], clocks[0]), _on_clock(timed[1], clocks[1])


def window_frames(window: Length, step: float | None, measure: CorrespondenceMeasure) -> int:
    """A window in frames, checked against what the measure can take."""
    size = frames(window, step)
    if not (least := measure.shortest_window) <= size <= (most := measure.longest_window):
        allowed = f"at least {least}" if size < least else f"at most {most}"
        raise UsageError(f"the window must hold {allowed} frames, and {window!r} holds {size}")
    return size


@dataclass(frozen=True)
class Pair:
    """Two streams on one time axis, with their cells paired."""

    streams: tuple[xr.DataArray, xr.DataArray]
    x: Reader
    y: Reader
    times: Array
    """In seconds from the clock's epoch; row numbers for plain arrays."""
    step: float | None
    """Seconds per frame; None for plain arrays."""
    cells: Pairing

    @classmethod
    def of(cls, x: Any, y: Any, rate: float | None = None, even: bool = True) -> Pair:
        """Align two streams or arrays, and pair their cells."""
        a, b, epoch = _aligned(x, y, rate, even)
        timed = "time" in a.coords
        times = times_of(a) if timed else np.arange(len(a), dtype=float)
        step = float(times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else 1.0
        clock = Clock(float(times[0]), step, len(times), epoch=epoch)
        return cls._of(*with_distinct_cells(a, b), clock, times, step if timed else None)

    @classmethod
    def _of(
        cls, x: xr.DataArray, y: xr.DataArray, clock: Clock, times: Array, step: float | None
    ) -> Pair:
        return cls((x, y), reader_of(x, clock), reader_of(y, clock), times, step, Pairing.of(x, y))

    def __len__(self) -> int:
        return len(self.times)

    @property
    def clock(self) -> Clock:
        """The ticks of both readers."""
        return self.x.clock

    @property
    def lazy(self) -> bool:
        """Whether either side is dask-backed."""
        return any(stream.chunks is not None for stream in self.streams)

    @property
    def row_bytes(self) -> int:
        """The memory that one frame of both sides takes."""
        return self.x.row_bytes + self.y.row_bytes

    def labels(self, seconds: Array) -> Array:
        """Times as the inputs had them: dates, if they were dated."""
        return to_labels(seconds, self.clock.epoch)

    def part(self, cells: dict[Any, slice]) -> Pair:
        """The same pair with only some of its cells."""
        x, y = (side.isel(cells, missing_dims="ignore") for side in self.streams)
        return self._of(x, y, self.clock, self.times, self.step)

    def lagged(self, lag: int) -> Pair:
        """The pair with y moved `lag` frames earlier, on those times of x that have a partner."""
        if not lag:
            return self
        self.require(abs(lag) + 1)
        here, there = (slice(max(0, shift), len(self) + min(0, shift)) for shift in (-lag, lag))
        clock = self.clock[here]
        x, y = self.x.window(here.start, clock), self.y.window(there.start, clock)
        streams = self.streams[0][here], self.streams[1][there]
        return replace(self, streams=streams, x=x, y=y, times=self.times[here])

    def require(self, count: int) -> None:
        """Refuse a pair with fewer frames than `count`."""
        if len(self) < count:
            have, need = (
                f"{n * self.step:.2f} s" if self.step else f"{n} frames" for n in (len(self), count)
            )
            raise InputError(f"the recording is too short: {have}, and at least {need} are needed")
