"""The time of each row: from a column of numbers or dates, or from a rate."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from corrkit import GAP, Array, InputError
from corrkit_table.columns import Column, Sheet, find, listed

Unit = Literal["s", "ms", "us", "ns", "min", "h", "days"]

_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600, "days": 86_400}
_SPELLINGS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec millis millisecond milliseconds",
    "us": "us μs usec micros microsecond microseconds",
    "ns": "ns nsec nanos nanosecond nanoseconds",
    "min": "min mins minute minutes",
    "h": "h hr hour hours",
    "days": "day days",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_TIME_WORDS = {"t", "time", "times", "timestamp", "timestamps", "datetime", "date", "elapsed"}
_OTHER_WORDS = {"stamp", "unix", "epoch", "utc", "posix", "in", "since", "start", "relative"}
_SELF_EVIDENT = {"seconds", "sec", "secs", "ms", "millis", "milliseconds", "micros", "microseconds"}
_COUNTERS = {"", "index", "frame", "sample", "row", "unnamed: 0"}
_EPOCH = 6e8, 4e9  # seconds since 1970 that a recording's date may have
_SERIAL = 30_000, 60_000  # the same in a spreadsheet's days, which reach 1970 at:
_SERIAL_1970 = 25_569
_SHUFFLE = 10  # usual steps by which a row may come late


@dataclass(frozen=True)
class Timeline:
    """Increasing times in seconds, and the row that each belongs to, unless that is its own."""

    times: Array
    rows: Array | None = None
    zoned: bool | None = None


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", re.sub(r"^(timestamp|time)(?=[a-z]{1,2}$)", r"\1 ", name)))


def names_a_time(column: Column) -> bool:
    """Whether a column is headed like ``Time [s]``, ``timestamp_ms`` or ``seconds``."""
    return any(
        words & (_TIME_WORDS | _SELF_EVIDENT) and words <= {*_TIME_WORDS, *_OTHER_WORDS, *_UNITS}
        for words in map(_words, column.names)
    )


def counts_rows(column: Column) -> bool:
    """Whether a column is headed like a row number."""
    headings = column.names[:-1]
    return bool(_COUNTERS & {*(name for name in headings if not name.isdecimal())})


def time_columns(sheet: Sheet, given: str | None) -> list[Column]:
    """The column of times; or one of dates and one of times of day; or none."""
    if given is not None:
        chosen = [column for some in find(sheet.columns, given).values() for column in some]
    else:
        chosen = [c for c in sheet.columns if c.kind in ("date", "clock")]
        named = [c for c in sheet.columns if c.kind == "number" and names_a_time(c)]
        if len(named) > 1:  # beside "time", a "T" is a temperature
            named = [c for c in named if "t" not in c.names] or named
        chosen = chosen or named or [c for c in sheet.columns if names_a_time(c) and c.problem]
    if len(chosen) > 1 and sorted(column.kind for column in chosen) != ["clock", "date"]:
        raise InputError(f"any of {listed(chosen)} may be the time; choose one with --time")
    return [column.checked() for column in chosen]


def counted(sheet: Sheet, rate: float) -> Timeline:
    """Rows at a stated rate. Where a column numbers them, the numbers that it skips are gaps."""
    numbers = np.arange(sheet.count, dtype=float)
    for column in filter(counts_rows, sheet.columns):
        steps = np.diff(own := sheet.whole(column))
        if (steps >= 1).all() and np.median(steps) == 1:
            numbers = own - own[0]
    return Timeline(numbers / rate)


def stamped(sheet: Sheet, columns: list[Column], unit: Unit | None, zone: str | None) -> Timeline:
    """Rows at the times that their columns give. A row with no time is left out."""
    column = min(columns, key=lambda each: each.kind != "date")
    stamps = np.sum([sheet.whole(each) for each in columns], axis=0)
    rows = np.flatnonzero(np.isfinite(stamps))
    if len(rows) < 2 or not np.ptp(stamps := stamps[rows]):
        raise InputError(f"the time in the column {column.label!r} never changes; pass --rate")
    zoned = column.zoned
    if column.kind == "clock":
        stamps = np.unwrap(stamps, period=86_400)
    if stamps[0] > stamps[-1] and (np.diff(stamps) <= 0).all():
        stamps, rows = stamps[::-1], rows[::-1]
    if column.kind == "number":
        stamps, zoned = _in_seconds(stamps, column, unit)
    if zone and zoned is False:
        stamps, zoned = _from_zone(stamps, zone), True
    steps = np.diff(stamps)
    if (back := np.flatnonzero(steps < -_SHUFFLE * np.median(np.abs(steps[steps != 0])))).size:
        raise InputError(
            f"the time in the column {column.label!r} jumps back by {-steps[back[0]]:g} s at row "
            f"{rows[back[0] + 1] + 1} of the data; give each recording a file of its own"
            + (", or pass --timezone if the clocks changed" if zoned is False else "")
        )
    if (steps < 0).any():
        order = np.argsort(stamps, kind="stable")
        stamps, rows = stamps[order], rows[order]
    if not np.diff(stamps).all():
        if sheet.interleaved:
            raise InputError(
                f"each time has a row for each {sheet.interleaved!r}; give each a column instead"
            )
        stamps = _spread(stamps, rounded=column.kind == "number")
    in_place = len(rows) == sheet.count and (np.diff(rows) == 1).all()
    return Timeline(stamps, None if in_place else rows, zoned)


def _in_seconds(stamps: Array, column: Column, unit: str | None) -> tuple[Array, bool | None]:
    """Also says whether they are dates with a zone (since 1970), or without (a spreadsheet's)."""
    first, step = stamps[0], np.ptp(stamps) / (len(stamps) - 1)
    words = sorted(word for name in column.names for word in _words(name))
    named = [_UNITS[word] for word in words if word in _UNITS]
    since_1970 = [u for u in ("s", "ms", "us", "ns") if _EPOCH[0] < first * _SECONDS[u] < _EPOCH[1]]
    # A counter of microseconds can be as large as a date in seconds, but its steps are larger.
    dated = [u for u in since_1970 if step * _SECONDS[u] < 100]
    serial = _SERIAL[0] < first < _SERIAL[1]
    if (unit := unit or next(iter(named + dated), None)) is None:
        if serial or np.median(np.diff(stamps)) > 1.001:
            raise InputError(
                f"the column {column.label!r} ({stamps[0]:.12g}, {stamps[1]:.12g}, ...) does not "
                f"name its unit; pass --time-unit with one of {', '.join(_SECONDS)}"
            )
        unit = "s"
    if unit == "days" and serial:
        return ((stamps - _SERIAL_1970) * 86_400).round(4), False
    return stamps * _SECONDS[unit], (unit in since_1970) or None


def _from_zone(stamps: Array, zone: str) -> Array:
    local = pd.DatetimeIndex((stamps * 1e6).round().astype("datetime64[us]"))
    try:
        known = local.tz_localize(zone, ambiguous="infer")
    except ValueError as error:
        raise InputError(f"its dates do not fit the time zone {zone}: {error}") from None
    return np.asarray(known.tz_convert(None).to_numpy().astype(np.int64) / 1e6)


def _spread(stamps: Array, rounded: bool) -> Array:
    """Part the rows that share a time because it was written with too few digits."""
    distinct, firsts, counts = np.unique(stamps, return_index=True, return_counts=True)
    steps, rows = np.diff(distinct), np.arange(len(stamps))
    if rounded:
        slope, offset = np.polyfit(rows, stamps - stamps[0], 1)
        if (
            np.abs(stamps[0] + offset + slope * rows - stamps).max()
            < 0.6 * steps.max()
            < (1.2 * np.quantile(steps, 0.9))
        ):
            return np.asarray(stamps[0] + max(offset, 0) + slope * rows)
    # A clock shows a time from that moment on, and the recording may begin or end within it.
    usual = np.median(steps)
    lasting = np.append(np.where(steps > 1.5 * usual, usual, steps), usual)
    shares, places = counts.astype(float), rows - np.repeat(firsts, counts)
    shares[[0, -1]] = np.maximum(shares[[0, -1]], np.median(counts))
    late = np.where(rows < counts[0], shares[0] - counts[0], 0)
    return np.asarray(stamps + (places + late) * np.repeat(lasting / shares, counts))


def usual_rate(times: Array) -> float:
    """Samples a second between the gaps, and low enough that uneven steps are not gaps."""
    steps = np.diff(times)
    long = np.quantile(steps, 0.98, method="lower")
    typical = max(np.median(steps), long / 3)
    within = steps[steps < 1.6 * typical]
    even = len(within) > 0.9 * len(steps) and within.min() > 0.4 * typical
    step = within.mean() if even else max(steps[steps < GAP * typical].mean(), long / 3)
    return float(f"{1 / step:.9g}")
