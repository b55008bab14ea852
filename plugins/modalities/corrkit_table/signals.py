"""Chosen columns, of one or several parts, as a signal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from corrkit import GAP, Array, InputError, Signal
from corrkit_table.columns import Column
from corrkit_table.parts import Part
from corrkit_table.timeline import Timeline, check_span, usual_rate

_PIECE_ROWS, _PIECE_VALUES = 1 << 18, 1 << 22


class Explained:
    """How a file was understood, as ``corrkit inspect`` shows it."""

    zoned: bool | None = None
    clock_source: str = ""
    notes: tuple[str, ...] = ()
    passed_over: dict[str, str]
    columns: list[str]

    def explain(self, parts: list[Part], passed_over: dict[str, str]) -> None:
        """Take over what some parts say."""
        lines = [part.timeline for part in parts]
        if len({line.zoned is None for line in lines}) > 1:
            raise InputError(
                "only some of its columns have dates; choose among them with --x-columns or "
                "--y-columns, or in inspect with --columns"
            )
        self.zoned, self.passed_over = lines[0].zoned, passed_over
        self.clock_source = "; ".join(dict.fromkeys(line.source for line in lines))
        notes = [note for part in parts for note in (*part.sheet.notes, *part.timeline.notes)]
        notes += [line.dropped for line in lines if line.dropped]
        if len(rates := dict.fromkeys(f"{line.rate:.4g}" for line in lines)) > 1:
            notes.append(f"Its channels have {', '.join(rates)} Hz, and are read at the fastest.")
        self.notes = tuple(dict.fromkeys(notes))


class ColumnSignal(Signal, Explained):
    """Samples (time, channel), with a last dim ``feature`` if any cell has several columns.

    Smaller cells are padded with zeros, which change no distance. Slower columns are interpolated.
    """

    def __init__(
        self,
        reopen: tuple[Callable[[str], Signal], tuple[str]],
        cells: dict[str, list[Column]],
        homes: dict[Column, Part],
        passed_over: dict[str, str],
    ) -> None:
        self._reopen, self._cells = reopen, cells
        chosen = [column for cell in cells.values() for column in cell]
        self.columns = [column.label for column in chosen]
        slots: dict[Part, list[int]] = {}
        for slot, column in enumerate(chosen):
            slots.setdefault(homes[column], []).append(slot)
        self._readers = [_Reader(p, [chosen[at] for at in own], own) for p, own in slots.items()]
        self.explain(list(slots), passed_over)
        self.other_files = tuple(dict.fromkeys(f for part in slots for f in part.sheet.files))
        self.timeline = _shared([part.timeline for part in slots])
        self.start, self.stop = float(self.timeline.start), self.timeline.stop
        self.rate = self._readers[0].rate if len(slots) == 1 else self.timeline.rate

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen

    def read(self, start: float, stop: float) -> xr.DataArray:
        return self._rows(self.timeline.index(start), self.timeline.index(max(start, stop)))

    def pieces(self, start: float, stop: float) -> Iterator[xr.DataArray]:
        first, last = self.timeline.index(start), self.timeline.index(max(start, stop))
        size = min(_PIECE_ROWS, _PIECE_VALUES // len(self.columns) + 1)
        for row in range(first, max(last, first + 1), size):
            yield self._rows(row, min(row + size, last))

    def _rows(self, first: int, last: int) -> xr.DataArray:
        times = self.timeline.times(first, last)
        values = np.empty((len(times), len(self.columns)))
        for reader in self._readers if len(times) else ():
            own = reader.part.timeline is self.timeline
            values[:, reader.slots] = (
                reader.rows(first, last) if own else reader.at(times, self.rate)
            )
        coords, sizes = (
            {"time": times, "channel": [*self._cells]},
            [*map(len, self._cells.values())],
        )
        if max(sizes) == 1:
            return xr.DataArray(values, coords, ("time", "channel"))
        shaped = np.zeros((len(times), len(sizes), max(sizes)))
        shaped[:, np.arange(max(sizes)) < np.array(sizes)[:, None]] = values
        return xr.DataArray(shaped, coords, ("time", "channel", "feature"))


def _shared(timelines: list[Timeline]) -> Timeline:
    """The times at which several parts are read."""
    fastest = max(timelines, key=lambda line: line.rate)
    if len(timelines) == 1:
        return fastest
    start, stop = min(line.start for line in timelines), max(line.stop for line in timelines)
    count, rate = sum(line.count for line in timelines), fastest.rate
    check_span(stop - start, rate, count, "its channels lie far apart in time, or differ in rate")
    if all(line.stamps is not None for line in timelines):
        every = np.unique(np.concatenate([line.times(0, line.count) for line in timelines]))
        if np.diff(every).min() * rate > 0.6:  # they were taken together
            return Timeline(len(every), usual_rate(every), every[0], every)
    before, after = (int(v * rate + 1e-6) for v in (fastest.start - start, stop - fastest.start))
    if fastest.stamps is None and not before and after < fastest.count:
        return fastest
    return Timeline(before + after + 1, rate, fastest.start - before / rate)


class _Reader:
    """Some columns of one part, and the `slots` that they fill."""

    def __init__(self, part: Part, columns: list[Column], slots: list[int]) -> None:
        self.part, self.columns, self.slots = part, columns, slots
        self.strides, self.rate = [1] * len(columns), part.timeline.rate
        if not part.sheet.regular:
            # Sensors of several rates share a table by leaving most of their rows empty.
            known = np.isfinite(part.values(0, part.sheet.look, columns))
            self.strides = [_stride(np.flatnonzero(column)) for column in known.T]
            if min(self.strides) > 1:
                densest = known[:, np.argmin(self.strides)]
                self.rate = usual_rate(part.timeline.times(0, len(known))[densest])

    def rows(self, first: int, last: int) -> Array:
        margin = 4 * max(self.strides) * (max(self.strides) > 1)
        low = max(0, first - margin)
        values = self.part.values(low, last + margin, self.columns)
        for series, stride in zip(values.T, self.strides, strict=True):
            if stride > 1:
                _join_up(self.part.timeline.times(low, last + margin), series, stride)
        return values[first - low : last - low]

    def at(self, times: Array, rate: float) -> Array:
        """Straight lines between the samples, but not across gaps. A slow one lasts its step."""
        line = self.part.timeline
        first, last = max(0, line.index(times[0]) - 1), line.index(times[-1]) + 1
        own, step = line.times(first, last), 1 / line.rate
        values = np.stack([np.interp(times, own, v) for v in self.rows(first, last).T], axis=1)
        before = np.searchsorted(own, times + 1e-3 * step, side="right") - 1
        bridged = np.append(np.diff(own) <= GAP * step, False)[before]
        values[(before < 0) | ~(bridged | (times - own[before] < step - 0.75 / rate))] = np.nan
        return values


def _stride(known: Array) -> int:
    """The usual rows between a column's values. Scattered drop-outs must leave it at 1."""
    return int(np.quantile(np.diff(known), 0.6)) if len(known) > 2 else 1


def _join_up(times: Array, series: Array, stride: int) -> None:
    """Draw straight lines between a sparse column's values, but not across its gaps."""
    if (known := np.flatnonzero(np.isfinite(series))).size > 1:
        rows = np.arange(known[0], known[-1])
        rows = rows[np.repeat(np.diff(known) <= GAP * stride, np.diff(known))]
        series[rows] = np.interp(times[rows], times[known], series[known])
