"""One side of a live recipe: from the samples held to the frames of any recent ticks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from corrkit.clock import Clock
from corrkit.features import split_chain
from corrkit.feed import Backlog, Feed
from corrkit.interfaces.component import Array
from corrkit.interfaces.extractor import StreamStep
from corrkit.live.inlets import Inlet
from corrkit.recipes.model import Chain


class Side:
    """A chain over an inlet. Frames go by the numbers of their ticks."""

    def __init__(self, chain: Chain, inlet: Inlet, clock: Clock) -> None:
        first, self.steps = split_chain(chain.steps)
        self.clock, self.inlet = clock, inlet
        self.feed = Feed(first, clock, inlet.rate)
        self.feed.backlog = inlet.samples
        self.frames: Backlog | None = None
        """What the first extractor has made, and the steps still need."""
        self._inputs: dict[int, tuple[int, int, Backlog]] = {}
        """For so many steps, the latest range of ticks that they made, and its frames."""
        margins = [step.margin(clock.step) for step in self.steps]
        self.before, self.after = (sum(margin[end] for margin in margins) for end in (0, 1))

    @property
    def made(self) -> int:
        """The tick that the first extractor makes next."""
        return self.feed.clock.first

    @property
    def complete(self) -> int:
        """The first tick whose samples have not all come."""
        return self.made + self.feed.complete(self.inlet.horizon)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a frame, as the first extractor makes it."""
        assert self.frames is not None
        return self.frames.frame.shape

    def extract(self, stop: int, end: int) -> None:
        """Run the first extractor as far as the ticks before `stop` need, but not past `end`."""
        stop = min(stop + self.after, end)
        if (new := self.feed.take(max(0, stop - self.made))) is None:
            return
        if self.frames is None:
            self.frames = Backlog(new)
        else:
            self.frames.append(new.to_numpy(), new["time"].to_numpy())

    def read(self, start: int, stop: int, steps: Sequence[StreamStep]) -> xr.DataArray:
        """What steps make of those of some ticks that were extracted; beyond, the signal ends."""
        assert self.frames is not None
        if not steps:
            return self.frames.block(self._edge(start), self._edge(stop))
        *earlier, step = steps
        before, after = step.margin(self.clock.step)
        if not before and not after:
            return step.transform(self.read(start, stop, earlier), self.clock.step)
        first = max(start - before, self.made - len(self.frames.times))
        block = self._remembered(first, min(stop + after, self.made), earlier)
        return step.transform(block, self.clock.step)[max(0, start - first) : stop - first]

    def _remembered(self, start: int, stop: int, steps: Sequence[StreamStep]) -> xr.DataArray:
        """As `read`. Each margin overlaps the last, and only the new ticks are computed."""
        if not steps:
            return self.read(start, stop, steps)
        first, end, known = self._inputs.get(len(steps), (0, 0, None))
        if known is None or not first <= start < end:
            whole = self.read(start, stop, steps).assign_coords(time=self._times(start, stop))
            known, end = Backlog(whole), stop
        elif end < stop:
            new = self.read(end, stop, steps)
            known.append(new.to_numpy(), self._times(end, stop))
        known.drop_before(self._edge(start))
        self._inputs[len(steps)] = start, max(end, stop), known
        return known.block(stop=self._edge(stop))

    def calibrated(self, start: int, stop: int) -> list[StreamStep]:
        """The steps, each calibrated on what those before it make of some ticks."""
        ready: list[StreamStep] = []
        for step in self.steps:
            sample = self.read(start, stop, ready) if step.needs_calibration else None
            ready.append(step if sample is None else step.with_state(step.calibrate(sample)))
        return ready

    def varies(self, start: int, stop: int) -> bool:
        """Whether the first extractor's frames differ at all over some ticks."""
        values = self.read(start, stop, ()).to_numpy()
        return bool((np.fmax.reduce(values) > np.fmin.reduce(values)).any())

    def forget(self, tick: int) -> None:
        """Keep what the ticks from this one on need, and pass over any that come before those."""
        needed = tick - self.before
        if self.frames is not None:
            self.frames.drop_before(self._edge(needed))
        if needed > self.made:
            self.go_to(needed)

    def go_to(self, tick: int) -> None:
        """Let the first extractor carry on from a tick."""
        self.feed.clock = replace(self.clock, first=tick)

    def _times(self, start: int, stop: int) -> Array:
        return replace(self.clock, first=start, size=stop - start).times

    def _edge(self, tick: int) -> float:
        return self.clock.origin + (tick - 0.5) * self.clock.step
