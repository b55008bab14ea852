"""One side of a search: its rows, which of them may be used, and where its segments begin."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array
from corrkit.streams.blocks import joined, segment_rows, segment_starts
from corrkit.streams.readers import Computed, InMemory, Reader, reader_of

_PROBES = 8
_NEAR = 64  # rows: those wanted are read in one piece unless they lie further apart


@dataclass(frozen=True)
class Series:
    """A stream over its own whole length, which need not be the other side's."""

    reader: Reader
    first: int
    """Where its first row lies on the axis that both sides share."""
    times: Array
    usable: Array
    """For each row, whether any cell is known there and nothing has ruled it out."""
    marks: Array
    """For each row, whether a segment begins there."""
    probes: Array
    """(rows, few): some of its values, spread over cells and features."""

    @classmethod
    def of(cls, reader: Reader, first: int = 0, times: Array | None = None) -> Series:
        """Go once through a stream; `times` replace those of its clock."""
        if reader.is_small and not isinstance(reader, InMemory):
            reader = reader_of(reader.load(), reader.clock)
        calls = [Call(_survey, reader.call(rows)) for rows in reader.blocks]
        usable, marks, probes = map(joined, zip(*scheduling.gather(calls), strict=True))
        return cls(
            reader, first, reader.clock.times if times is None else times, usable, marks, probes
        )

    def __len__(self) -> int:
        return len(self.usable)

    @property
    def cells(self) -> int:
        """The number of cells."""
        return math.prod(self.reader.template.shape[1:-1])

    def earlier(self, lag: int) -> Series:
        """The same, moved `lag` frames earlier."""
        return replace(self, first=self.first - lag)

    def without(self, start: int, stop: int) -> Series:
        """The same, with the frames from `start` to `stop` of the shared axis ruled out."""
        usable = self.usable.copy()
        usable[max(0, start - self.first) : max(0, stop - self.first)] = False
        return replace(self, usable=usable)

    def overlap(self, other: Series) -> tuple[slice, slice]:
        """The rows of this side and of the other that lie at the same frames."""
        start = max(self.first, other.first)
        stop = max(start, min(self.first + len(self), other.first + len(other)))
        here, there = (slice(start - side.first, stop - side.first) for side in (self, other))
        return here, there

    @property
    def blanked(self) -> Reader:
        """The reader, with NaN in the rows that may not be used."""
        if self.usable.all():
            return self.reader
        edges = np.flatnonzero(np.diff(~self.usable, prepend=False))
        return Computed(self.reader.template, self.reader.clock, _blanked, (self.reader, edges))

    def seen_from(self, other: Series, flags: Array) -> Array:
        """Flags of this side's rows, at the other side's rows; false where this one has none."""
        seen, (here, there) = np.zeros(len(other), bool), self.overlap(other)
        seen[there] = flags[here]
        return seen

    @functools.cached_property
    def segments(self) -> Array:
        """(segments, 2): the first row and the end of each."""
        return np.array([(rows.start, rows.stop) for rows in segment_rows(self.marks)])

    @functools.cached_property
    def _usable_rows(self) -> Array:
        return np.flatnonzero(self.usable)

    def rows_in(self, segment: int) -> Array:
        """The usable rows of a segment."""
        return self._usable_rows[slice(*np.searchsorted(self._usable_rows, self.segments[segment]))]

    def mirrored(self, segment: int, wanted: Array) -> Array:
        """Some rows, with stand-ins where the segment has none to use.

        Beyond an end, and in a gap, the segment runs backwards from its nearest usable row. That
        is as smooth as the signal itself, and unlike a wrap-round it matches at no lag.
        """
        known = self.rows_in(segment)
        after = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        before = (after - 1).clip(0)
        nearest = np.where(abs(known[before] - wanted) < abs(known[after] - wanted), before, after)
        last = max(1, len(known) - 1)
        places = last - abs((nearest + known[nearest] - wanted) % (2 * last) - last)
        return np.asarray(known[places.clip(max=len(known) - 1)])

    def take(self, rows: Array) -> Call[Array]:
        """The task that reads any rows, in any order."""
        distinct = np.unique(rows)
        runs = np.split(distinct, np.flatnonzero(np.diff(distinct) > _NEAR) + 1)
        spans = [slice(int(run[0]), int(run[-1]) + 1) for run in runs]
        places = np.searchsorted(np.r_[tuple(spans)], rows)
        return Call(_taken, places, *map(self.reader.call, spans))


def _blanked(reader: Reader, edges: Array, rows: slice) -> xr.DataArray:
    block = reader.read(rows)
    values = block.to_numpy().astype(np.result_type(block.dtype, np.float32))
    values[np.searchsorted(edges, np.arange(rows.start, rows.stop), "right") % 2 == 1] = np.nan
    return block.copy(deep=False, data=values)


def _taken(places: Array, *blocks: Any) -> Array:
    return joined(blocks)[places]


def _survey(block: xr.DataArray) -> tuple[Array, Array, Array]:
    values = block.to_numpy().reshape(len(block), -1, block.shape[-1])
    flat = values.reshape(len(block), -1)
    probes = flat[:, np.linspace(0, flat.shape[1] - 1, min(_PROBES, flat.shape[1])).astype(int)]
    usable = np.asarray(np.isfinite(values[:, 0]).all(axis=1))
    usable[~usable] = np.isfinite(values[~usable]).all(axis=2).any(axis=1)
    return usable, segment_starts(block), probes.astype(np.result_type(probes, np.float32))
