"""Run an extractor over samples that come piece by piece."""

from __future__ import annotations

import numpy as np
import xarray as xr

from corrkit.clock import Clock
from corrkit.errors import UsageError
from corrkit.interfaces.component import Array
from corrkit.interfaces.extractor import FeatureExtractor
from corrkit.streams import as_stream, like

_SLACK = 1e-3  # of a sample step, so that rounding never drops a sample at a context's edge


class Backlog:
    """Timed rows that come in at one end and leave at the other, at a constant cost for each.

    A row is never overwritten, so a block stays valid however long it is kept.
    """

    def __init__(self, first: xr.DataArray) -> None:
        """Begin with the rows of `first`, which are not copied, and with its labels."""
        coords = {name: c.variable for name, c in first.coords.items() if "time" not in c.dims}
        blank = np.broadcast_to(np.zeros((), first.dtype), first.shape[1:])
        self.frame = xr.DataArray(blank, coords, first.dims[1:])
        self._values, self._times = first.to_numpy(), np.asarray(first["time"], float)
        self._start, self._stop = 0, len(first)

    @property
    def times(self) -> Array:
        """Of the rows that are held."""
        return self._times[self._start : self._stop]

    def append(self, values: Array, times: Array) -> None:
        """Copy in further rows."""
        if not len(times):
            return
        held, dtype = slice(self._start, self._stop), np.result_type(self._values, values)
        if self._stop + len(times) > len(self._times) or dtype != self._values.dtype:
            old = self._values[held], self._times[held]
            self._start, self._stop = 0, len(old[1])
            room = 2 * self._stop + len(times)
            self._values, self._times = np.empty((room, *self.frame.shape), dtype), np.empty(room)
            self._values[: self._stop], self._times[: self._stop] = old
        new = slice(self._stop, self._stop + len(times))
        self._values[new], self._times[new], self._stop = values, times, new.stop

    def drop_before(self, time: float) -> None:
        """Let go of the earlier rows."""
        self._start += int(np.searchsorted(self.times, time))

    def block(self, start: float = -np.inf, stop: float = np.inf) -> xr.DataArray:
        """The rows with ``start <= time < stop``."""
        rows = slice(*(self._start + np.searchsorted(self.times, (start, stop))))
        return like(self.frame, self._values[rows], self._times[rows])


class Feed:
    """Push samples in, and get each frame of `clock` as soon as its context has arrived.

    Archives and live use both go through it. `backlog` and `clock` are its whole state.
    """

    def __init__(self, extractor: FeatureExtractor, clock: Clock, sample_rate: float) -> None:
        self.extractor, self.clock, self.sample_rate = extractor, clock, sample_rate
        self.before, self.after = extractor.context(clock.step, 1 / sample_rate)
        self.slack = _SLACK / sample_rate
        self.backlog: Backlog | None = None

    @property
    def wanted(self) -> tuple[float, float]:
        """The range of samples that the frames still to come need."""
        return self._context_of(self.clock)

    @property
    def held(self) -> xr.DataArray | None:
        """The samples that are still needed; None before the first push."""
        return None if self.backlog is None else self.backlog.block()

    def push(self, samples: xr.DataArray, last: bool = False) -> xr.DataArray | None:
        """Take the next samples, and return the frames that they complete, if any."""
        times = samples["time"].to_numpy()
        if self.backlog is None or not len(self.backlog.times):
            self.backlog = Backlog(samples)
        else:
            self.backlog.append(samples.to_numpy(), times)
        if last:
            return self.take(len(self.clock))
        return self.take(self.complete(times[-1])) if len(times) else None

    def complete(self, time: float) -> int:
        """How many more frames can be made once all samples up to `time` are in."""
        return len(self.clock.between(self.clock.start, time - self.after + self.slack))

    def take(self, count: int) -> xr.DataArray | None:
        """Make the next frames from the backlog as it stands."""
        assert self.backlog is not None
        ready, self.clock = self.clock[:count], self.clock[count:]
        samples = self.backlog.block(*self._context_of(ready)) if ready else None
        self.backlog.drop_before(self.wanted[0])
        if samples is None:
            return None
        samples.attrs["rate"] = self.sample_rate
        frames = self.extractor.extract(samples, ready)
        if len(frames) != len(ready):
            name = type(self.extractor).__name__
            raise UsageError(f"{name}.extract gave {len(frames)} frames for {len(ready)} ticks")
        return as_stream(frames).assign_coords(time=ready.times)

    def _context_of(self, ticks: Clock) -> tuple[float, float]:
        return ticks.start - self.before - self.slack, ticks.stop + self.after + self.slack
