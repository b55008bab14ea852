"""One side of a live recipe: from the samples held to the frames of any recent ticks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from corrkit.clock import Clock
from corrkit.features import split_chain
from corrkit.feed import Backlog, Feed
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
        """What steps make of some ticks. Where no margin was extracted, the signal ends."""
        assert self.frames is not None
        margins = [step.margin(self.clock.step) for step in steps]
        before, after = (sum(margin[end] for margin in margins) for end in (0, 1))
        first = max(start - before, self.made - len(self.frames.times))
        block = self.frames.block(self._edge(first), self._edge(stop + after))
        for step, margin in zip(steps, margins, strict=True):
            block = step.transform(block, self.clock.step)
            if any(margin):  # so that later steps work on no more than they must
                before, after = before - margin[0], after - margin[1]
                spare = max(0, start - before - first)
                block, first = block[spare : stop + after - first], first + spare
        return block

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

    def _edge(self, tick: int) -> float:
        return self.clock.origin + (tick - 0.5) * self.clock.step
