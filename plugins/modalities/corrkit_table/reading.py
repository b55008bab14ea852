"""What tables and arrays share: choose columns, find their times, and read them as a signal."""

from __future__ import annotations

import functools
import itertools
import zoneinfo
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat, field_validator

from corrkit import GAP, Array, InputError, Modality, Signal, locate
from corrkit_table import timing
from corrkit_table.columns import Column, Sheet, cells_of, listed

_LOOK_ROWS, _LOOK_VALUES = 20_000, 1 << 22
_SAME_RATE = 0.02


@dataclass(eq=False)
class ColumnSignal(Signal):
    """Samples (time, channel), with a last dim ``feature`` if any cell has several columns.

    Smaller cells are padded with zeros, which change no distance.
    """

    opener: Columnar
    source: str
    sheet: Sheet
    timeline: timing.Timeline
    cells: dict[str, list[Column]]

    def __post_init__(self) -> None:
        times = self.timeline.times
        self.start, self.stop = float(times[0]), float(times[-1])
        self.zoned = self.timeline.zoned
        self.columns = [column.label for cell in self.cells.values() for column in cell]
        self.places = [column.place for cell in self.cells.values() for column in cell]
        # Sensors of several rates share a table by leaving most of their rows empty.
        known = np.isfinite(self._rows(0, _look(self.sheet)))
        self.strides = [_stride(np.flatnonzero(column)) for column in known.T]
        if min(self.strides) > 1:
            times = times[: len(known)][known[:, np.argmin(self.strides)]]
        self.rate = timing.usual_rate(times)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.opener.open, (self.source,)

    def _rows(self, first: int, last: int) -> Array:
        if self.timeline.rows is None:
            return self.sheet.values(slice(first, last), self.places)
        rows = self.timeline.rows[first:last]
        low, high = (rows.min(), rows.max() + 1) if rows.size else (0, 0)
        return np.asarray(self.sheet.values(slice(low, high), self.places)[rows - low])

    def read(self, start: float, stop: float) -> xr.DataArray:
        first, last = np.searchsorted(self.timeline.times, [start, max(start, stop)]).tolist()
        margin = 4 * max(self.strides)
        low = max(0, first - margin)
        values, times = self._rows(low, last + margin), self.timeline.times[low : last + margin]
        for series, stride in zip(values.T, self.strides, strict=True):
            if stride > 1:
                _join_up(times, series, stride)
        inside, sizes = slice(first - low, last - low), np.array([*map(len, self.cells.values())])
        shaped = np.zeros((last - first, len(sizes), sizes.max()))
        shaped[:, np.arange(sizes.max()) < sizes[:, None]] = values[inside]
        coords = {"time": times[inside], "channel": list(self.cells)}
        samples = xr.DataArray(shaped, coords, ("time", "channel", "feature"))
        return samples if sizes.max() > 1 else samples[..., 0]


def _stride(known: Array) -> int:
    """The usual rows between a column's values. Scattered drop-outs must leave it at 1."""
    return int(np.quantile(np.diff(known), 0.6)) if len(known) > 2 else 1


def _join_up(times: Array, series: Array, stride: int) -> None:
    """Draw straight lines between a sparse column's values, but not across its gaps."""
    if (known := np.flatnonzero(np.isfinite(series))).size > 1:
        rows = np.arange(known[0], known[-1])
        rows = rows[np.repeat(np.diff(known) <= GAP * stride, np.diff(known))]
        series[rows] = np.interp(times[rows], times[known], series[known])


class Columnar(Modality):
    """A file of named series. Dates become seconds since 1970, so any two files meet rightly."""

    columns: tuple[str, ...] = Field(
        default=(),
        description="Names, positions from 1, or wildcards; NAME=a+b makes one cell of several. "
        "By default, every column of readings.",
    )
    time: str | None = Field(
        default=None, description="The column of times, or 'none'; by default, told by its heading."
    )
    time_unit: timing.Unit | None = Field(default=None, description="If the heading gives none.")
    rate: PositiveFloat | None = Field(default=None, description="Rows a second, if untimed.")
    timezone: str | None = Field(
        default=None, description="Of dates that name none, such as 'Europe/Oslo' or 'UTC'."
    )

    @field_validator("columns", "time", mode="before")
    @classmethod
    def _as_names(cls, given: Any, info: Any) -> Any:
        if info.field_name == "time":
            return str(given) if isinstance(given, int) else given
        return [str(name) for name in (given if isinstance(given, list | tuple) else [given])]

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone is not None and zone not in zoneinfo.available_timezones():
            raise ValueError(f"unknown time zone {zone!r}; write one like 'Europe/Oslo' or 'UTC'")
        return zone

    @abstractmethod
    def sheet(self, source: str) -> Sheet:
        """The file's columns. It may not depend on the fields of `Columnar`."""

    def open(self, source: str) -> ColumnSignal:
        filesystem, path = locate(source)
        if not filesystem.exists(path):
            raise InputError("no such file")
        if filesystem.isdir(path):  # nothing cheap tells whether a store has changed
            return self._signal(source, self.sheet(source))
        return _signal(self.model_dump_json(), type(self), source, str(filesystem.info(path)))

    def _signal(self, source: str, sheet: Sheet) -> ColumnSignal:
        if sheet.count < 2:
            raise InputError("it has fewer than two rows of numbers")
        timeline, stamps = self._timeline(sheet)
        readings = [column for column in sheet.columns if column not in stamps]
        if self.columns:
            cells = cells_of(readings, self.columns)
        else:
            cells = {}
            for column in _readings(sheet, readings):
                name = column.group if sheet.grouped and column.group else column.label
                cells.setdefault(name, []).append(column)
        if not cells:
            raise InputError(f"none of its columns holds numbers that change: {listed(readings)}")
        cells = {name: [column.checked() for column in cell] for name, cell in cells.items()}
        return ColumnSignal(self, source, sheet, timeline, cells)

    def _timeline(self, sheet: Sheet) -> tuple[timing.Timeline, list[Column]]:
        if self.time != "none":
            try:
                if stamps := timing.time_columns(sheet, self.time):
                    timeline = timing.stamped(sheet, stamps, self.time_unit, self.timezone)
            except InputError:
                if self.time or not self.rate:
                    raise
            else:
                if stamps:
                    seen = timing.usual_rate(timeline.times)
                    if self.rate and abs(seen / self.rate - 1) > _SAME_RATE:
                        raise InputError(
                            f"its times give {seen:.4g} rows a second, not {self.rate:g}; leave "
                            "out its rate (--x-rate and --y-rate set one side's), or pass "
                            "--time none to ignore its times"
                        )
                    return timeline, stamps
        if not self.rate:
            raise InputError(
                "its times are unknown: pass --rate HZ (--x-rate or --y-rate for one side), or "
                f"--time COLUMN with one of {listed(sheet.columns)}"
            )
        return timing.counted(sheet, self.rate), []


def _readings(sheet: Sheet, columns: list[Column]) -> list[Column]:
    """The columns that are not text, times, row numbers, a setting or a steady count."""
    waiting = [
        column
        for column in columns
        if column.kind == "number"
        and not timing.counts_rows(column)
        and not (timing.names_a_time(column) and "t" not in column.names)
    ]
    found, size = list[Column](), _look(sheet)
    for first in range(0, sheet.count, size):
        if not waiting:
            break
        block = sheet.values(slice(first, first + size), [column.place for column in waiting])
        changing = [*map(_changes, block.T)]
        found += itertools.compress(waiting, changing)
        waiting = [column for column, done in zip(waiting, changing, strict=True) if not done]
    return sorted(found, key=lambda column: column.place)


def _changes(series: Array) -> bool:
    steps = np.diff(series[np.isfinite(series)])
    if len(steps) < 2 or not steps.any():
        return False
    usual = np.median(steps)
    return not usual or np.isclose(steps, usual, rtol=1e-4, atol=0).mean() < 0.99


def _look(sheet: Sheet) -> int:
    """The number of rows by which columns are judged."""
    return min(_LOOK_ROWS, _LOOK_VALUES // len(sheet.columns))


@functools.lru_cache(maxsize=4)
def _signal(settings: str, opener: type[Columnar], source: str, version: str) -> ColumnSignal:
    """A worker gets a signal by its name, and opens it once for all its blocks."""
    modality = opener.model_validate_json(settings)
    parsing = modality.model_dump_json(exclude=set(Columnar.model_fields))
    return modality._signal(source, _sheet(parsing, opener, source, version))


@functools.lru_cache(maxsize=2)
def _sheet(settings: str, opener: type[Columnar], source: str, version: str) -> Sheet:
    return opener.model_validate_json(settings).sheet(source)
