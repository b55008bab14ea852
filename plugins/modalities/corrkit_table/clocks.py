"""Which column is the clock, and in what unit and from what origin it counts."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from corrkit import Array, InputError
from corrkit_table import headings
from corrkit_table.columns import Column, Sheet, Stated, find, listed
from corrkit_table.counters import counters_of, counts, row_numbers
from corrkit_table.headings import SECONDS
from corrkit_table.parsing.preamble import EPOCH, stated_in
from corrkit_table.timeline import Timeline, offset_of, resolution, timeline_of
from corrkit_table.zones import in_utc, zone_in

_SERIAL = 30_000, 60_000  # the same in a spreadsheet's days, which reach 1970 at:
_SERIAL_1970 = 25_569
_DAY = 86_400
_SAME_RATE = 0.02
_PACKED = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_CALENDAR = "year", "month", "day", "hour", "minute", "second"
_ELAPSED, _TIME_OF_DAY, _LOCAL_DATE, _UTC = range(4)  # how well a clock places a recording


class _NoClockError(InputError):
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
        return None if self.origin < _LOCAL_DATE else self.origin == _UTC


def rises(series: Array) -> bool:
    """Whether a series goes one way, but for jitter, restarts and a few wild values."""
    series = series[np.isfinite(series)]
    for apart in (1, len(series) // 4 + 1):
        moves = np.sign(series[apart:] - series[:-apart])
        if moves.any() and abs(moves.sum()) > 0.9 * abs(moves).sum():
            return True
    return False


def time_columns(sheet: Sheet, given: str | None = None) -> list[Column]:
    """The columns that may be a clock."""
    if given == "none" or sheet.regular:
        return []
    if sheet.clock:
        return [sheet.clock]
    if given is not None:
        return [column for some in find(sheet.columns, given).values() for column in some]
    hinted = [c for c in sheet.columns if c.kind == "number" and headings.hints_at_a_time(c)]
    rising = {column for column, series in sheet.first_rows(hinted).items() if rises(series)}
    rising |= {*_calendar_columns(sheet).values()}
    return [
        column
        for column in sheet.columns
        if column.kind in ("date", "clock") or column in rising or headings.names_a_time(column)
    ]


def timed(sheet: Sheet, choices: Choices) -> tuple[Timeline, dict[Column, str]]:
    """A sheet's timeline, and the columns that tell time, each with what it is."""
    stated = sheet.stated
    if choices.time == "none":
        stated = Stated(rate=stated.rate)
    candidates = time_columns(sheet, choices.time)
    counters = [] if sheet.regular else counters_of(sheet)
    roles = dict.fromkeys(counters, "a counter") | dict.fromkeys(candidates, "another clock")
    notes: tuple[str, ...] = ()
    try:
        if candidates:
            stamps, clocks = _best_clock(sheet, candidates, choices)
            roles |= {column: "another clock" for clock in clocks for column in clock.columns}
            roles |= dict.fromkeys(stamps.columns, "the clock")
            return _stamped(sheet, stamps, roles, choices), roles
    except InputError as error:
        by_rate = choices.rate or (stated.rate and isinstance(error, _NoClockError))
        if choices.time or not by_rate or isinstance(error, _OtherRateError):
            raise
        notes = (f"Its own times are not used, since {str(error).partition(';')[0]}.",)
    timeline = _counted(sheet, counters, stated, choices)
    return replace(timeline, notes=(*notes, *timeline.notes)), roles


class _OtherRateError(InputError):
    def __init__(self, what: str, seen: float, given: float) -> None:
        super().__init__(
            f"{what} {seen:.4g} rows a second, not {given:g}; leave out its rate (--x-rate and "
            "--y-rate set one side's), or pass --time none to ignore its times"
        )


def _differ(rate: float, other: float) -> bool:
    return abs(rate / other - 1) > _SAME_RATE


def _counted(sheet: Sheet, counters: list[Column], stated: Stated, choices: Choices) -> Timeline:
    """Rows at a known rate. The numbers that a counter skips are gaps."""
    if not (rate := choices.rate or stated.rate):
        raise InputError(
            "its times are unknown: pass --rate HZ (--x-rate or --y-rate for one side), or "
            f"--time COLUMN with one of {listed(sheet.columns)}"
        )
    if stated.rate and choices.time != "none" and _differ(stated.rate, rate):
        raise _OtherRateError("it states", stated.rate, rate)
    source = f"the rate that {'was given' if choices.rate else 'the file states'}"
    start, zoned = stated.zero, None
    if stated.start is not None or stated.problem:
        start, origin = _stated_start(stated, choices)
        source, zoned = f"{source}, from the start that the file states", origin == _UTC
    if (numbered := row_numbers(sheet, counters)) is None:
        return Timeline(sheet.count, rate, start, zoned=zoned, source=source)
    numbers, counter = numbered
    numbers[1:][numbers[1:] == numbers[:-1]] = np.nan  # a packet that came twice
    timeline = timeline_of(start + numbers / rate, f"the counter {counter.label!r}", zoned=zoned)
    return replace(timeline, rate=rate, source=f"{timeline.source} and {source}")


def _stated_start(stated: Stated, choices: Choices) -> tuple[float, int]:
    if stated.start is None:
        raise InputError(f"its start {stated.problem}")
    if stated.zoned or not (stated.zone or choices.zone):
        return stated.start, _UTC if stated.zoned else _LOCAL_DATE
    return float(in_utc(np.array([stated.start]), stated.zone, choices.zone)[0]), _UTC


def _stamped(sheet: Sheet, stamps: Stamps, roles: dict[Column, str], choices: Choices) -> Timeline:
    numbered = row_numbers(sheet, [column for column in roles if roles[column] == "a counter"])
    others = [c for c in sheet.columns if c.kind == "number" and c not in roles][:32]
    readings = [v for v in sheet.first_rows(others).values() if np.isfinite(v).mean() > 0.9]
    timeline = timeline_of(
        stamps.seconds,
        stamps.name,
        numbered and numbered[0],
        # Where every column is sparse, several sensors' rows are merged, and none are even.
        np.stack(readings, axis=1) if readings else None,
        truncated=stamps.columns[0].kind != "number"
        or (stamps.origin > _ELAPSED and resolution(stamps.seconds) >= 1),
        zoned=stamps.zoned,
    )
    if choices.rate and _differ(timeline.rate, choices.rate):
        if not stamps.sure:
            raise _NoClockError(f"{stamps.name} does not go at the given rate")
        raise _OtherRateError("its times give", timeline.rate, choices.rate)
    if sheet.stated.rate and _differ(timeline.rate, sheet.stated.rate):
        note = f"It states {sheet.stated.rate:g} rows a second, but its times say otherwise."
        timeline = replace(timeline, notes=(*timeline.notes, note))
    return timeline


def _best_clock(
    sheet: Sheet, columns: list[Column], choices: Choices
) -> tuple[Stamps, list[Stamps]]:
    """The clock that places the file best, with the detail of the finest; and all of them."""
    clocks, errors = _clocks(sheet, columns, choices)
    if len(clocks) > 1:
        clocks = [clock for clock in clocks if rises(_spaced(clock.seconds))] or clocks
    # A date that cannot be read yet may still be the one clock that places the file.
    doubts = [e for column, e in errors if column.kind == "date" and "--lenient" not in str(e)]
    doubts = [error for error in doubts if not isinstance(error, _NoClockError)]
    if not clocks or (doubts and max(clock.origin for clock in clocks) < _LOCAL_DATE):
        raise (doubts or [error for _, error in errors])[0]
    main = max(clocks, key=lambda clock: (clock.sure, clock.origin))
    agreeing = [clock for clock in clocks if clock is main or _agree(main, clock)]
    best = max(agreeing, key=lambda clock: (clock.origin, clock.sure))
    rivals = [
        clock
        for clock in clocks
        if clock is not best
        and clock.sure >= main.sure
        and (clock not in agreeing or (clock.origin == best.origin and _offset(best, clock)))
    ]
    if rivals:
        both = listed([clock.columns[0] for clock in (best, *rivals)])
        raise InputError(f"the clocks {both} disagree; choose one with --time")
    if len(agreeing) > 1:
        finest = min(agreeing, key=_unevenness)
        best = _refined(best, finest) if _unevenness(finest) < _unevenness(best) - 0.05 else best
    return _from_start(best, sheet.stated, choices), clocks


def _clocks(
    sheet: Sheet, columns: list[Column], choices: Choices
) -> tuple[list[Stamps], list[tuple[Column, InputError]]]:
    """Each clock that some columns make, and why the other columns make none."""
    clocks, errors = [], []
    calendar = _from_calendar(sheet) if choices.time is None else None
    for column in columns:
        try:
            if not (calendar and column in calendar.columns):
                clocks.append(stamps_in(sheet, column, choices))
        except InputError as error:
            errors.append((column, error))
    clocks += [calendar] if calendar else []
    days = [c for c in clocks if c.origin == _LOCAL_DATE and not (c.seconds % _DAY > 0).any()]
    hours = [clock for clock in clocks if clock.origin == _TIME_OF_DAY]
    if days and hours:
        day, hour = days[0], hours[0]
        joined = Stamps(day.columns + hour.columns, day.seconds + hour.seconds % _DAY, _LOCAL_DATE)
        clocks = [joined, *(clock for clock in clocks if clock not in (day, hour))]
    usable = []
    for clock in clocks:
        try:
            if not np.nanmax(clock.seconds) > np.nanmin(clock.seconds):
                raise _NoClockError(f"the time in {clock.name} never changes; pass --rate")
            usable.append(_zoned(_with_fraction(sheet, clock), sheet.stated, choices))
        except InputError as error:
            errors.append((clock.columns[0], error))
    return usable, errors


def _calendar_columns(sheet: Sheet) -> dict[str, Column]:
    """A column each of years, months, days and so on, if there are such."""
    named = {name: c for c in sheet.columns if c.kind == "number" for name in c.names}
    if "hour" in named:
        named |= {name: named[name[:3]] for name in ("minute", "second") if name[:3] in named}
    found = {name: named[name] for name in _CALENDAR if name in named}
    return found if {"year", "month"} <= set(found) else {}


def _from_calendar(sheet: Sheet) -> Stamps | None:
    if not (named := _calendar_columns(sheet)):
        return None
    parts = {name: sheet.whole(column.checked()) for name, column in named.items()}
    dates = pd.to_datetime(pd.DataFrame({"day": 1} | parts), errors="coerce")
    if dates.isna().all():
        return None
    seconds = (dates - pd.Timestamp(0).as_unit("s")).dt.total_seconds().to_numpy()
    return Stamps([named[name] for name in parts], seconds, _LOCAL_DATE)


def _with_fraction(sheet: Sheet, clock: Stamps) -> Stamps:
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


def _zoned(clock: Stamps, stated: Stated, choices: Choices) -> Stamps:
    texts = (text for c in clock.columns for text in (c.label, f"({c.unit})", *c.aliases))
    named = next(filter(None, map(zone_in, texts)), stated.zone)
    if clock.origin != _LOCAL_DATE or not (named or choices.zone):
        return clock
    return replace(clock, seconds=in_utc(clock.seconds, named, choices.zone), origin=_UTC)


def stamps_in(sheet: Sheet, column: Column, choices: Choices, events: bool = False) -> Stamps:
    """One column in seconds. The steps between `events` say nothing of their unit."""
    if column.kind == "text" and not column.problem:
        example = next(iter(column.labels), "")[:40]
        raise _NoClockError(
            f"the column {column.label!r} holds {example!r}, which is no known form of a time; "
            "pass --rate, or --time with another column"
        )
    values = sheet.whole(column.checked())
    if not np.isfinite(values).any():
        raise _NoClockError(f"the column {column.label!r} holds no times; pass --rate")
    if column.kind == "date":
        return Stamps([column], values, _UTC if column.zoned else _LOCAL_DATE)
    if column.kind == "number":
        return _from_numbers(values, column, sheet.stated, choices, events)
    if column.unit == "elapsed":
        return Stamps([column], values, _ELAPSED)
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
    period = 3600 if hourly else _DAY
    return Stamps([column], _unwrapped(values, period), _ELAPSED if hourly else _TIME_OF_DAY)


def _unwrapped(values: Array, period: float) -> Array:
    """Go on counting where a clock passes from the top of its range to the bottom."""
    known = np.flatnonzero(np.isfinite(values))
    steps = np.diff(values[known])
    if np.nanmax(values) >= period or not (wraps := abs(steps) > 0.75 * period).any():
        return values
    values = values.copy()
    values[known[1:]] -= period * np.cumsum(wraps * np.sign(steps))
    return values


def _spaced(values: Array) -> Array:
    return values[:: len(values) // 2000 + 1]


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
    unit, sure = choices.unit or unit, 2 * bool(choices.time or headings.names_a_time(column))
    if not unit and (packed := _unpacked(values, some, column)):
        return packed

    since_1970 = [u for u in ("s", "ms", "us", "ns") if EPOCH[0] < middle * SECONDS[u] < EPOCH[1]]
    if not (unit or unknown):
        # A counter of microseconds can be as large as a date in seconds, but its steps are larger.
        slowest = np.inf if events or resolution(some) >= 60 else 100
        unit = next((u for u in since_1970 if step * SECONDS[u] < slowest), None)
    if not unit and (rate := stated.rate or choices.rate) and step:
        unit = next((u for u in SECONDS if not _differ(step * SECONDS[u] * rate, 1)), None)
        if not unit and stated.rate and counts(some) and not (some % 1).any():
            raise _NoClockError(f"the column {column.label!r} counts in no known unit; pass --rate")
    serial = _SERIAL[0] < middle < _SERIAL[1]
    if not unit:
        odd_ending = not choices.time and not events and headings.has_unknown_ending(column)
        slow = not (some % 1).any() if events else np.median(abs(np.diff(some))) > 1.001
        if unknown or odd_ending or serial or slow:
            said = f"is in {unknown!r}, which is no known unit" if unknown else "names no unit"
            raise _NoClockError(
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
        origin = _UTC if zero.zoned else _LOCAL_DATE
        return Stamps([column], start + values * SECONDS[unit], origin)
    if unit == "days" and serial:
        return Stamps([column], ((values - _SERIAL_1970) * _DAY).round(4), _LOCAL_DATE, sure)
    if unit in since_1970:
        return Stamps([column], values * SECONDS[unit], _UTC, sure)
    if SECONDS[unit] < 1:  # a device's register overflows
        values = _unwrapped(
            values, 2.0 ** (8 * np.ceil(np.log2(max(2.0**9, some.max(), np.nanmax(values))) / 8))
        )
    return Stamps([column], values * SECONDS[unit], _ELAPSED, sure)


def _unpacked(values: Array, some: Array, column: Column) -> Stamps | None:
    """Dates written as 20240314100000, and times of day as 100000.5."""
    digits = len(f"{abs(some[0]):.0f}")
    if digits in _PACKED and 19 <= some[0] / 10 ** (digits - 2) < 21 and np.isfinite(values).all():
        with contextlib.suppress(ValueError, OverflowError):
            if digits == 14 or not (some % 1).any():
                text = pd.Series(values.astype(np.int64)).astype(str)
                dates = pd.to_datetime(text, format=_PACKED[digits])
                seconds = (dates - pd.Timestamp(0)).dt.total_seconds().to_numpy() + values % 1
                return Stamps([column], seconds, _LOCAL_DATE)
    minutes = np.diff(some // 100) > 0
    sexagesimal = (some % 100 < 60).all() and (some % 10_000 < 6000).all() and some.min() >= 0
    if sexagesimal and some.max() < 240_000 and 0 < minutes.mean() < 0.2:
        seconds = values // 10_000 * 3600 + values // 100 % 100 * 60 + values % 100
        steps = np.diff(seconds[np.isfinite(values)][: len(some)])
        if steps[minutes].max() <= 1.5 * steps[~minutes].max():
            return Stamps([column], _unwrapped(seconds, _DAY), _TIME_OF_DAY)
    return None


def _both(one: Stamps, other: Stamps) -> tuple[Array, Array]:
    """Some of the rows in which both clocks have a time."""
    rows = np.flatnonzero(np.isfinite(one.seconds) & np.isfinite(other.seconds))
    rows = rows[:: len(rows) // 20_000 * 2 + 1]
    return one.seconds[rows], other.seconds[rows]


def _tick(seconds: Array) -> float:
    """How far a clock can be off through its digits or its bursts."""
    steps = abs(np.diff(seconds))
    usual = float(np.median(steps[steps > 0])) if steps.any() else 0.0
    return min(usual, float(np.ptp(steps)))


def _agree(one: Stamps, other: Stamps) -> bool:
    """Whether two clocks run at one pace."""
    a, b = _both(one, other)
    if len(a) < 2:
        return False
    span, apart = (np.ptp(np.quantile(v, [0.05, 0.95])) for v in (a, a - b))
    return bool(apart <= _SAME_RATE * span + 2 * max(_tick(a), _tick(b)))


def _offset(one: Stamps, other: Stamps) -> bool:
    """Whether two clocks of one pace show different times."""
    a, b = _both(one, other)
    coarse = max(resolution(a), resolution(b)) * (not np.diff(a).all() or not np.diff(b).all())
    return bool(abs(np.median(a - b)) > max(0.25, coarse, np.ptp(np.quantile(a - b, [0.1, 0.9]))))


def _unevenness(clock: Stamps) -> float:
    """How much a clock's steps vary, as a share of their size."""
    steps = abs(np.diff(clock.seconds[:20_000]))
    if np.isnan(steps).mean() > 0.5:
        return np.inf
    steps = steps[np.isfinite(steps)]
    steps = np.minimum(steps, np.quantile(steps, 0.99)) if np.median(steps) else steps
    return float(np.mean(abs(steps - np.median(steps))) / (steps.mean() or np.nan))


def _refined(dated: Stamps, fine: Stamps) -> Stamps:
    """A fine clock, set by one that is coarse or jittery but tells the date."""
    coarse, own = _both(dated, fine)
    zero, apart = own[0], coarse - own
    low, high = np.quantile(apart, [0.01, 0.99])
    sound = abs(apart - (low + high) / 2) <= high - low
    own, apart, digit = own[sound] - zero, apart[sound] - low, resolution(coarse)
    # Two crystals drift apart by some parts in 100,000, which shows above the jitter in time.
    drift, _ = np.polyfit(own, apart, 1)
    drift *= abs(drift) * np.ptp(own) > 0.3 * (high - low)
    apart -= drift * own
    offset = apart.max() if digit >= 1 else offset_of(apart, digit)
    seconds = fine.seconds + (low + offset) + drift * (fine.seconds - zero)
    return Stamps([*fine.columns, *dated.columns], seconds, dated.origin)


def placed(sheet: Sheet, clock: Stamps, choices: Choices) -> Stamps:
    """A lone clock in its time zone, and from the start that its file states."""
    return _from_start(_zoned(clock, sheet.stated, choices), sheet.stated, choices)


def _from_start(clock: Stamps, stated: Stated, choices: Choices) -> Stamps:
    """A clock with no date, from the start that its file states."""
    if clock.origin >= _LOCAL_DATE or (stated.day is None and not stated.problem):
        return clock
    known = clock.seconds[np.isfinite(clock.seconds)]
    first, span = known[0], known[-1] - known[0]
    if clock.origin == _TIME_OF_DAY and first > 1:
        start = None if stated.day is None else stated.day + first
        if start and stated.start:  # it may have begun after midnight
            start += _DAY * round((stated.start - start) / _DAY)
            if stated.zoned:
                return clock
        begins, origin = _stated_start(replace(stated, start=start), choices)
        return replace(clock, seconds=clock.seconds - first + begins, origin=origin)
    # A clock that begins far from 0 counts from the device's start, and not from the file's.
    if (stated.start is None and not stated.problem) or abs(first) > max(1, span):
        return clock
    begins, origin = _stated_start(stated, choices)
    return replace(clock, seconds=clock.seconds + begins, origin=origin)
