"""Run an extractor over samples that come piece by piece, from a file or live."""

from __future__ import annotations

import numpy as np
import xarray as xr

from corrkit.errors import UsageError
from corrkit.interfaces.component import Array
from corrkit.interfaces.extractor import FeatureExtractor
from corrkit.streams.arrays import as_stream
from corrkit.streams.blocks import (
    SEGMENT_START,
    VALUES,
    Columns,
    columns_of,
    concatenated,
    labelled,
    moving_coords,
    segment_rows,
    segment_starts,
    template_of,
    times_of,
    with_moving_coords,
    zeros_like,
)
from corrkit.timebase.clock import Clock

_SLACK = 1e-3  # of a sample step, so that rounding never drops a sample at a context's edge


class RowBuffer:
    """A queue of timed rows, with a constant cost for each row added or dropped.

    A row is never overwritten, so a block stays valid however long it is kept.
    """

    def __init__(self, first: xr.DataArray) -> None:
        """Begin with the rows of `first`, which are not copied, and with its labels."""
        self.template = template_of(first)
        self._columns = columns_of(first) | {"time": times_of(first).astype(float, copy=False)}
        self._start, self._stop = 0, len(first)

    @property
    def times(self) -> Array:
        """The times of the rows in the buffer."""
        return np.asarray(self._columns["time"][self._start : self._stop])

    def append(self, columns: Columns, times: Array) -> None:
        """Copy in further rows."""
        if not len(times):
            return
        new, held = columns | {"time": times}, self._columns[VALUES]
        dtype = np.result_type(held, new[VALUES])
        if self._stop + len(times) > len(held) or dtype != held.dtype:
            kept, count = slice(self._start, self._stop), self._stop - self._start
            for name, old in self._columns.items():
                shape = count + max(count, len(times)), *old.shape[1:]
                self._columns[name] = np.empty(shape, np.result_type(old, new[name]))
                self._columns[name][:count] = old[kept]
            self._start, self._stop = 0, count
        for name, column in self._columns.items():
            column[self._stop : self._stop + len(times)] = new[name]
        self._stop += len(times)

    def drop_before(self, time: float) -> None:
        """Drop the rows before a time."""
        self._start += int(np.searchsorted(self.times, time))

    def block(self, start: float = -np.inf, stop: float = np.inf) -> xr.DataArray:
        """The rows with ``start <= time < stop``."""
        rows = slice(*(self._start + np.searchsorted(self.times, (start, stop))))
        columns = {name: column[rows] for name, column in self._columns.items()}
        return labelled(self.template, columns, columns["time"])


class OnlineExtractor:
    """Push samples in, and get each frame of `clock` as soon as its context has arrived.

    `buffer` and `clock` are its whole state.
    """

    def __init__(self, extractor: FeatureExtractor, clock: Clock, sample_rate: float) -> None:
        self.extractor, self.clock, self.sample_rate = extractor, clock, sample_rate
        self.before, self.after = extractor.context(clock.step, 1 / sample_rate)
        self.slack = _SLACK / sample_rate
        self.buffer: RowBuffer | None = None

    @property
    def wanted(self) -> tuple[float, float]:
        """The range of samples that the frames still to come need."""
        return self._context_of(self.clock)

    def push(self, samples: xr.DataArray) -> xr.DataArray | None:
        """Take the next samples, and return the frames that they complete, if any."""
        times = times_of(samples)
        if self.buffer is None or not len(self.buffer.times):
            self.buffer = RowBuffer(samples)
        else:
            self.buffer.append(columns_of(samples), times)
        return self.take(self.complete(times[-1])) if len(times) else None

    def finish(self) -> xr.DataArray | None:
        """The frames that remain, now that there are no more samples."""
        return self.take(len(self.clock))

    def complete(self, time: float) -> int:
        """How many more frames can be made once all samples up to `time` are in."""
        return len(self.clock.between(self.clock.start, time - self.after + self.slack))

    def take(self, count: int) -> xr.DataArray | None:
        """Make the next frames from the buffer as it stands."""
        assert self.buffer is not None, "Signal.pieces must yield at least one piece"
        ready, self.clock = self.clock[:count], self.clock[count:]
        samples = self.buffer.block(*self._context_of(ready)) if ready else None
        self.buffer.drop_before(self.wanted[0])
        if samples is None:
            return None
        if SEGMENT_START not in samples.coords:
            return self._extract(samples, ready)
        # Each tick belongs to the segment of the last sample before it, and sees no other.
        times, starts = times_of(samples), segment_starts(samples)
        edges = np.searchsorted(ready.times, times[starts] - self.slack)
        marks = np.zeros(len(ready) + 1, bool)
        marks[edges[times[starts] - self.slack > ready.start - ready.step]] = True
        bounds = [0, *np.flatnonzero(starts), len(samples)]
        pieces = []
        for ticks in segment_rows(marks[:-1]):
            segment = np.searchsorted(edges, ticks.start, "right")
            pieces.append(
                self._extract(samples[bounds[segment] : bounds[segment + 1]], ready[ticks])
            )
        return concatenated(pieces).assign_coords({SEGMENT_START: ("time", marks[:-1])})

    def _extract(self, samples: xr.DataArray, ticks: Clock) -> xr.DataArray:
        samples.attrs["rate"] = self.sample_rate
        frames = self.extractor.extract(samples, ticks)
        if len(frames) != len(ticks):
            name = type(self.extractor).__name__
            raise UsageError(f"{name}.extract gave {len(frames)} frames for {len(ticks)} ticks")
        frames = as_stream(frames).assign_coords(time=ticks.times)
        if not moving_coords(samples):
            return frames
        source = samples if len(samples) else zeros_like(samples, ticks.times[:1])
        nearest = source.indexes["time"].get_indexer(ticks.times, method="nearest")
        return with_moving_coords(frames, source, nearest)

    def _context_of(self, ticks: Clock) -> tuple[float, float]:
        # A step more if there are segments, to see whether one began since the tick before.
        marked = self.buffer is None or SEGMENT_START in self.buffer.template.coords
        before = max(self.before, ticks.step * marked)
        return ticks.start - before - self.slack, ticks.stop + self.after + self.slack
