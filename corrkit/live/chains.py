"""One side of a live recipe: from the samples held to the frames of any recent ticks."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr

from corrkit.interfaces.extractor import StreamStep
from corrkit.live.buffers import InputBuffer
from corrkit.recipes.model import Chain
from corrkit.streams.blocks import columns_of, times_of
from corrkit.streams.online import OnlineExtractor, RowBuffer
from corrkit.streams.readers import Reader, widened
from corrkit.streams.steps import apply_step, run_steps, split_chain, transformed
from corrkit.timebase.clock import Clock


def _edge(clock: Clock, row: int) -> float:
    """The time between a row and the one before it."""
    return clock.origin + (clock.first + row - 0.5) * clock.step


@dataclass(frozen=True, eq=False)
class _Extracted(Reader):
    """The frames that a live chain's first extractor has made, and that it still holds."""

    chain: LiveChain

    @property
    def held(self) -> slice:
        assert self.chain.frames is not None
        stop = self.chain.made - self.clock.first
        return slice(stop - len(self.chain.frames.times), stop)

    def read(self, rows: slice) -> xr.DataArray:
        assert self.chain.frames is not None
        return self.chain.frames.block(_edge(self.clock, rows.start), _edge(self.clock, rows.stop))


@dataclass(frozen=True, eq=False)
class _Remembered(Reader):
    """Keeps the rows last read: a step's margins overlap from push to push."""

    source: Reader
    kept: list[tuple[slice, RowBuffer]] = field(default_factory=list)

    @property
    def held(self) -> slice:
        return self.source.held

    def read(self, rows: slice) -> xr.DataArray:
        known, buffer = self.kept[0] if self.kept else (slice(0, 0), None)
        if buffer is None or not known.start <= rows.start < known.stop:
            known, buffer = rows, RowBuffer(self.source.read(rows))
        elif known.stop < rows.stop:
            new = self.source.read(slice(known.stop, rows.stop))
            buffer.append(columns_of(new), times_of(new))
        buffer.drop_before(_edge(self.clock, rows.start))
        self.kept[:] = [(slice(rows.start, max(known.stop, rows.stop)), buffer)]
        return buffer.block(stop=_edge(self.clock, rows.stop))


@dataclass(frozen=True, eq=False)
class _Resumed(Reader):
    """The output of a step that can carry on from the rows last read."""

    source: Reader
    step: StreamStep
    kept: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The step's memory, under the row that comes next."""

    @property
    def held(self) -> slice:
        return self.source.held

    def read(self, rows: slice) -> xr.DataArray:
        reach = self.source.clip(widened(rows, *self.step.margin(self.clock.step)))
        start = rows.start if rows.start in self.kept else reach.start
        memory = self.kept.get(start, {})
        self.kept.clear()
        block = self.source.read(slice(start, rows.stop))
        output = apply_step(self.step, block, self.clock.step, memory)
        self.kept[rows.stop] = memory
        return output[rows.start - start :]


def _remembering(source: Reader, step: StreamStep) -> Reader:
    if any(step.margin(source.clock.step)) and not isinstance(source, _Extracted):
        source = _Remembered(source.template, source.clock, source)
    output = transformed(source, step)
    if type(step).resume is StreamStep.resume:
        return output
    return _Resumed(output.template, output.clock, source, step)


class LiveChain:
    """A chain over an input buffer. Frames go by the numbers of their ticks."""

    def __init__(self, chain: Chain, buffer: InputBuffer, clock: Clock) -> None:
        first, self.steps = split_chain(chain.steps)
        self.clock, self.buffer, self._chain = clock, buffer, chain
        self.extractor = OnlineExtractor(first, clock, buffer.rate)
        self.extractor.buffer = buffer.samples
        self.frames: RowBuffer | None = None
        """What the first extractor has made, and the steps still need."""
        self._output: Reader | None = None
        margins = [step.margin(clock.step) for step in self.steps]
        self.before, self.after = (sum(margin[end] for margin in margins) for end in (0, 1))

    @property
    def made(self) -> int:
        """The tick that the first extractor makes next."""
        return self.extractor.clock.first

    @property
    def complete(self) -> int:
        """The first tick whose samples have not all come."""
        return self.made + self.extractor.complete(self.buffer.horizon)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a frame, as the first extractor makes it."""
        assert self.frames is not None
        return self.frames.template.shape[1:]

    def extract(self, stop: int, end: int) -> None:
        """Run the first extractor as far as the ticks before `stop` need, but not past `end`."""
        stop = min(stop + self.after, end)
        if (new := self.extractor.take(max(0, stop - self.made))) is None:
            return
        if self.frames is None:
            self.frames = RowBuffer(new)
        else:
            self.frames.append(columns_of(new), times_of(new))

    def prepare(self, steps: list[StreamStep], start: int = 0, stop: int = 0) -> None:
        """Use these steps. Those that need a calibration take it from the ticks given."""
        self._output, self.steps = run_steps(
            self._extracted(), steps, lambda source: self._read(source, start, stop), _remembering
        )

    def read(self, start: int, stop: int) -> xr.DataArray:
        """The chain's frames for some ticks. Beyond those extracted, the signal counts as ended."""
        assert self._output is not None
        return self._chain.renamed(self._read(self._output, start, stop))

    def varies(self, start: int, stop: int) -> bool:
        """Whether the first extractor's frames differ at all over some ticks."""
        values = self._read(self._extracted(), start, stop).to_numpy()
        return bool((np.fmax.reduce(values) > np.fmin.reduce(values)).any())

    def forget(self, tick: int) -> None:
        """Keep what the ticks from this one on need, and pass over any that come before those."""
        needed = tick - self.before
        if self.frames is not None:
            self.frames.drop_before(_edge(self.clock, needed - self.clock.first))
        if needed > self.made:
            self.go_to(needed)

    def go_to(self, tick: int) -> None:
        """Let the first extractor carry on from a tick."""
        self.extractor.clock = replace(self.clock, first=tick)

    def _extracted(self) -> Reader:
        assert self.frames is not None
        return _Extracted(self.frames.template, self.clock, self)

    def _read(self, reader: Reader, start: int, stop: int) -> xr.DataArray:
        return reader.read(reader.clip(slice(start - self.clock.first, stop - self.clock.first)))
