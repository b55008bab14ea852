"""One column of times in seconds: in what unit it counts, and from what origin."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from corrkit import Array, InputError
from corrkit_table import headings
from corrkit_table.columns import Column, Sheet, Stated
from corrkit_table.counters import counts
from corrkit_table.headings import SECONDS
from corrkit_table.parsing.preamble import EPOCH, stated_in
from corrkit_table.timeline import resolution
from corrkit_table.zones import in_utc, zone_in

_SERIAL = 30_000, 60_000  # the same in a spreadsheet's days, which reach 1970 at:
_SERIAL_1970 = 25_569
DAY = 86_400
SAME_RATE = 0.02
_PACKED = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_CALENDAR = "year", "month", "day", "hour", "minute", "second"
ELAPSED, TIME_OF_DAY, LOCAL_DATE, UTC = range(4)  # how well a clock places a recording


class NoClockError(InputError):
    """A column that seemed to be a clock cannot serve, though a rate could."""


@dataclass(frozen=True)
class Choices:
    """What the user says of a file's clock."""

    time: str | None = None
    unit: str | None = None
    rate: float | None = None
    zone: str | None = None


@dataclass(frozen=True, eq=False)
class Stamps:
    """One clock of a file, in seconds."""

    columns: list[Column]
    seconds: Array
    origin: int
    sure: int = 2
    """1 if its unit was guessed at, and 0 if its heading may also be a reading's."""

    @property
    def name(self) -> str:
        """For messages."""
        labels = " and ".join(repr(column.label) for column in self.columns)
        return f"the column{'s' * (len(self.columns) > 1)} {labels}"

    @property
    def zoned(self) -> bool | None:
        """As in `Timeline`."""
        return None if self.origin < LOCAL_DATE else self.origin == UTC


def differ(rate: float, other: float) -> bool:
    """Whether two rates are further apart than two clocks would make them."""
    return abs(rate / other - 1) > SAME_RATE


def stated_start(stated: Stated, choices: Choices) -> tuple[float, int]:
    """The start that a file states, in seconds since 1970, and its origin."""
    if stated.start is None:
        raise InputError(f"its start {stated.problem}")
    if stated.zoned or not (stated.zone or choices.zone):
        return stated.start, UTC if stated.zoned else LOCAL_DATE
    return float(in_utc(np.array([stated.start]), stated.zone, choices.zone)[0]), UTC


def calendar_columns(sheet: Sheet) -> dict[str, Column]:
    """A column each of years, months, days and so on, if there are such."""
    named = {name: c for c in sheet.columns if c.kind == "number" for name in c.names}
    if "hour" in named:
        named |= {name: named[name[:3]] for name in ("minute", "second") if name[:3] in named}
    found = {name: named[name] for name in _CALENDAR if name in named}
    return found if {"year", "month"} <= set(found) else {}


def from_calendar(sheet: Sheet) -> Stamps | None:
    """The dates that those columns spell."""
    if not (named := calendar_columns(sheet)):
        return None
    parts = {name: sheet.whole(column.checked()) for name, column in named.items()}
    dates = pd.to_datetime(pd.DataFrame({"day": 1} | parts), errors="coerce")
    if dates.isna().all():
        return None
    seconds = (dates - pd.Timestamp(0).as_unit("s")).dt.total_seconds().to_numpy()
    return Stamps([named[name] for name in parts], seconds, LOCAL_DATE)


def with_fraction(sheet: Sheet, clock: Stamps) -> Stamps:
    """Whole seconds, with the column next to them if that holds their ms, us or ns."""
    after = sheet.columns.index(clock.columns[-1]) + 1
    for column in sheet.columns[after : after + 1]:
        unit = headings.unit_of(column)[0]
        if unit and SECONDS[unit] < 1 and not (clock.seconds % 1 > 0).any():
            fraction = sheet.whole(column) * SECONDS[unit]
            both = clock.seconds + fraction
            within = ((fraction >= 0) & (fraction < 1)).all() and np.ptp(fraction) > 0.4
            if within and np.mean(np.diff(both) > 0) > 0.95 > np.mean(np.diff(clock.seconds) > 0):
                return replace(clock, columns=[*clock.columns, column], seconds=both)
    return clock


def in_its_zone(clock: Stamps, stated: Stated, choices: Choices) -> Stamps:
    """Local dates in UTC, if their heading, their file or the user names their zone."""
    texts = (text for c in clock.columns for text in (c.label, f"({c.unit})", *c.aliases))
    named = next(filter(None, map(zone_in, texts)), stated.zone)
    if clock.origin != LOCAL_DATE or not (named or choices.zone):
        return clock
    return replace(clock, seconds=in_utc(clock.seconds, named, choices.zone), origin=UTC)


def stamps_in(sheet: Sheet, column: Column, choices: Choices, events: bool = False) -> Stamps:
    """One column in seconds. The steps between `events` say nothing of their unit."""
    if column.kind == "text" and not column.problem:
        example = next(iter(column.labels), "")[:40]
        raise NoClockError(
            f"the column {column.label!r} holds {example!r}, which is no known form of a time; "
            "pass --rate, or --time with another column"
        )
    values = sheet.whole(column.checked())
    if not np.isfinite(values).any():
        raise NoClockError(f"the column {column.label!r} holds no times; pass --rate")
    if column.kind == "date":
        return Stamps([column], values, UTC if column.zoned else LOCAL_DATE)
    if column.kind == "number":
        return _from_numbers(values, column, sheet.stated, choices, events)
    if column.unit == "elapsed":
        return Stamps([column], values, ELAPSED)
    if column.unit == "?:??":
        dated = any(other.kind == "date" for other in sheet.columns)
        if (unit := choices.unit or ("min" if dated else None)) not in ("s", "min"):
            raise InputError(
                f"the column {column.label!r} may hold hours and minutes, or minutes and seconds; "
                "pass --time-unit min or --time-unit s, for its last two digits"
            )
        values = values * SECONDS[unit]
        hourly = unit == "s"
    else:
        hourly = column.unit == "mm:ss"
    if hourly:
        return Stamps([column], _unwrapped(values, 3600, 0.05), ELAPSED)
    return Stamps([column], _unwrapped(values, DAY), TIME_OF_DAY)


def _unwrapped(values: Array, period: float, slack: float = 0.5) -> Array:
    """Go on counting where a clock wraps: where it moves by all of its range but `slack`."""
    known = np.flatnonzero(np.isfinite(values))
    steps = np.diff(values[known])
    if np.nanmax(values) >= period or not (wraps := abs(steps) > (1 - slack) * period).any():
        return values
    values = values.copy()
    values[known[1:]] -= period * np.cumsum(wraps * np.sign(steps))
    return values


def _from_numbers(
    values: Array, column: Column, stated: Stated, choices: Choices, events: bool
) -> Stamps:
    some = values[np.isfinite(values)][:20_000]
    middle, apart = float(np.median(some)), len(some) // 20 + 1
    moves = abs(some[apart:] - some[:-apart])
    step = float(np.median(moves if np.median(np.append(moves, 0)) else np.ptp(some))) / apart
    unit, unknown = headings.unit_of(column)
    if not (unit or unknown) and stated.unit:
        unit, unknown = headings.unit_of(Column(0, "", unit=stated.unit))
    unit, sure = unit or choices.unit, 2 * bool(choices.time or headings.names_a_time(column))
    if not unit and (packed := _unpacked(values, some, column)):
        return packed

    since_1970 = [u for u in ("s", "ms", "us", "ns") if EPOCH[0] < middle * SECONDS[u] < EPOCH[1]]
    if not (unit or unknown):
        # A counter of microseconds can be as large as a date in seconds, but its steps are larger.
        slowest = np.inf if events or resolution(some) >= 60 else 100
        unit = next((u for u in since_1970 if step * SECONDS[u] < slowest), None)
    if not unit and (rate := stated.rate or choices.rate) and step:
        unit = next((u for u in SECONDS if not differ(step * SECONDS[u] * rate, 1)), None)
        if not unit and stated.rate and counts(some) and not (some % 1).any():
            raise NoClockError(f"the column {column.label!r} counts in no known unit; pass --rate")
    serial = _SERIAL[0] < middle < _SERIAL[1]
    if not unit:
        odd_ending = not choices.time and not events and headings.has_unknown_ending(column)
        slow = not (some % 1).any() if events else np.median(abs(np.diff(some))) > 1.001
        if unknown or odd_ending or serial or slow:
            said = f"is in {unknown!r}, which is no known unit" if unknown else "names no unit"
            raise NoClockError(
                f"the column {column.label!r} ({', '.join(f'{v:.12g}' for v in some[:2])}, ...) "
                f"{said}; pass --time-unit with one of {', '.join(SECONDS)}"
            )
        unit, sure = "s", sure // 2

    said = f"{column.unit} {column.label}"
    if (
        " since " in said
        and (zero := stated_in([f"start {said.partition(' since ')[2]}"])).day is not None
    ):
        start = zero.day if zero.start is None else zero.start
        origin = UTC if zero.zoned else LOCAL_DATE
        return Stamps([column], start + values * SECONDS[unit], origin)
    if unit == "days" and serial:
        return Stamps([column], ((values - _SERIAL_1970) * DAY).round(4), LOCAL_DATE, sure)
    if unit in since_1970:
        return Stamps([column], values * SECONDS[unit], UTC, sure)
    if SECONDS[unit] < 1:  # a device's register overflows
        register = 256.0 ** max(2, np.ceil(np.log2(np.nanmax(values)) / 8))
        values = _unwrapped(values, register, 0.02)
    return Stamps([column], values * SECONDS[unit], ELAPSED, sure)


def _unpacked(values: Array, some: Array, column: Column) -> Stamps | None:
    """Dates written as 20240314100000, and times of day as 100000.5."""
    digits = len(f"{abs(some[0]):.0f}")
    if digits in _PACKED and 19 <= some[0] / 10 ** (digits - 2) < 21 and np.isfinite(values).all():
        with contextlib.suppress(ValueError, OverflowError):
            if digits == 14 or not (some % 1).any():
                text = pd.Series(values.astype(np.int64)).astype(str)
                dates = pd.to_datetime(text, format=_PACKED[digits])
                seconds = (dates - pd.Timestamp(0)).dt.total_seconds().to_numpy() + values % 1
                return Stamps([column], seconds, LOCAL_DATE)
    minutes = np.diff(some // 100) > 0
    sexagesimal = (some % 100 < 60).all() and (some % 10_000 < 6000).all() and some.min() >= 0
    if sexagesimal and some.max() < 240_000 and 0 < minutes.mean() < 0.2:
        seconds = values // 10_000 * 3600 + values // 100 % 100 * 60 + values % 100
        steps = np.diff(seconds[np.isfinite(values)][: len(some)])
        if steps[minutes].max() <= 1.5 * steps[~minutes].max():
            return Stamps([column], _unwrapped(seconds, DAY), TIME_OF_DAY)
    return None


def placed(sheet: Sheet, clock: Stamps, choices: Choices) -> Stamps:
    """A lone clock in its time zone, and from the start that its file states."""
    return from_start(in_its_zone(clock, sheet.stated, choices), sheet.stated, choices)


def from_start(clock: Stamps, stated: Stated, choices: Choices) -> Stamps:
    """A clock with no date, from the start that its file states."""
    if clock.origin >= LOCAL_DATE or not (stated.day or stated.problem or stated.time_of_day):
        return clock
    known = clock.seconds[np.isfinite(clock.seconds)]
    first, span = known[0], known[-1] - known[0]
    if clock.origin == TIME_OF_DAY and first > 1:
        if stated.time_of_day:
            return clock
        start = None if stated.day is None else stated.day + first
        if start and stated.start:  # it may have begun after midnight
            start += DAY * round((stated.start - start) / DAY)
            if stated.zoned:
                return clock
        begins, origin = stated_start(replace(stated, start=start), choices)
        return replace(clock, seconds=clock.seconds - first + begins, origin=origin)
    # A clock that begins far from 0 counts from the device's start, and not from the file's.
    if abs(first) > max(1, span):
        return clock
    if stated.start is None and not stated.problem:
        return replace(clock, seconds=clock.seconds + stated.time_of_day)
    begins, origin = stated_start(stated, choices)
    return replace(clock, seconds=clock.seconds + begins, origin=origin)
