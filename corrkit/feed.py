"""Run an extractor over samples that come piece by piece."""

from __future__ import annotations

import numpy as np
import xarray as xr

from corrkit.clock import Clock
from corrkit.errors import UsageError
from corrkit.interfaces.extractor import FeatureExtractor
from corrkit.streams import as_stream, like

_SLACK = 1e-3  # of a sample step, so that rounding never drops a sample at a context's edge


class Feed:
    """Push samples in, and get each frame of `clock` as soon as its context has arrived.

    Archives and live use both go through it. `held` and `clock` are its whole state.
    """

    def __init__(self, extractor: FeatureExtractor, clock: Clock, sample_rate: float) -> None:
        self.extractor, self.clock, self.sample_rate = extractor, clock, sample_rate
        context = extractor.context(clock.step, 1 / sample_rate)
        self.before, self.after = context
        self.slack = _SLACK / sample_rate
        self.held: xr.DataArray | None = None

    @property
    def wanted(self) -> tuple[float, float]:
        """The range of samples that the frames still to come need."""
        return (
            self.clock.start - self.before - self.slack,
            self.clock.stop + self.after + self.slack,
        )

    def push(self, samples: xr.DataArray, last: bool = False) -> xr.DataArray | None:
        """Take the next samples, and return the frames that they complete, if any."""
        if self.held is not None and len(self.held):
            times = np.concatenate([self.held["time"].to_numpy(), samples["time"].to_numpy()])
            samples = like(self.held[0], np.concatenate([self.held.data, samples.data]), times)
        times = samples["time"].to_numpy()
        latest = times[-1] - self.after + self.slack if len(times) else self.clock.start - 1
        count = len(self.clock) if last else len(self.clock.between(self.clock.start, latest))
        ready, self.clock = self.clock[:count], self.clock[count:]
        self.held = samples[np.searchsorted(times, self.wanted[0]) :]
        if not ready:
            return None
        frames = self.extractor.extract(samples.assign_attrs(rate=self.sample_rate), ready)
        if len(frames) != len(ready):
            name = type(self.extractor).__name__
            raise UsageError(f"{name}.extract gave {len(frames)} frames for {len(ready)} ticks")
        return as_stream(frames).assign_coords(time=ready.times)
