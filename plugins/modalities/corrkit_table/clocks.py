"""Which of a sheet's columns is its clock, or else what rate its rows have."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from corrkit import Array, InputError
from corrkit_table import headings
from corrkit_table.columns import Column, Sheet, Stated, find, listed
from corrkit_table.counters import counters_of, row_numbers
from corrkit_table.stamps import (
    DAY,
    ELAPSED,
    LOCAL_DATE,
    SAME_RATE,
    TIME_OF_DAY,
    UTC,
    Choices,
    NoClockError,
    Stamps,
    calendar_columns,
    differ,
    from_calendar,
    from_start,
    in_its_zone,
    stamps_in,
    stated_start,
    with_fraction,
)
from corrkit_table.timeline import Timeline, offset_of, resolution, timeline_of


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
    rising |= {*calendar_columns(sheet).values()}
    return [
        column
        for column in sheet.columns
        if column.kind in ("date", "clock") or column in rising or headings.names_a_time(column)
    ]


def timed(sheet: Sheet, choices: Choices) -> tuple[Timeline, dict[Column, str]]:
    """A sheet's timeline, and the columns that tell time, each with what it is."""
    stated = sheet.stated
    if sheet.regular or sheet.clock:  # a rate that is given is for the other file
        choices = replace(choices, rate=None)
    if choices.time == "none":
        stated = Stated(rate=stated.rate)
    candidates = time_columns(sheet, choices.time)
    counters = [] if sheet.regular else counters_of(sheet)
    # A heading that only hints at a time may be that of a reading with a trend.
    clocks = [
        column
        for column, series in sheet.first_rows(candidates).items()
        if column.kind != "number"
        or headings.names_a_time(column)
        or ("t" not in column.names and np.mean(np.diff(series) < 0) < 0.1)
    ]
    roles = dict.fromkeys(counters, "a counter") | dict.fromkeys(clocks, "another clock")
    notes: tuple[str, ...] = ()
    try:
        if candidates:
            stamps, agreeing = _best_clock(sheet, candidates, choices)
            used = roles | {c: "another clock" for clock in agreeing for c in clock.columns}
            used |= dict.fromkeys(stamps.columns, "the clock")
            return _stamped(sheet, stamps, used, choices), used
    except InputError as error:
        # A rate cannot stand in for dates, which also say when the file began.
        dated = any(column.kind == "date" for column in candidates)
        if isinstance(error, NoClockError):
            by_rate = bool(choices.rate or stated.rate)
        else:
            by_rate = bool(choices.rate) and not (dated or isinstance(error, _OtherRateError))
        if choices.time or not by_rate:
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


def _counted(sheet: Sheet, counters: list[Column], stated: Stated, choices: Choices) -> Timeline:
    """Rows at a known rate. The numbers that a counter skips are gaps."""
    if not (rate := choices.rate or stated.rate):
        raise InputError(
            "its times are unknown: pass --rate HZ (--x-rate or --y-rate for one side), or "
            f"--time COLUMN with one of {listed(sheet.columns)}"
        )
    if stated.rate and choices.time != "none" and differ(stated.rate, rate):
        raise _OtherRateError("it states", stated.rate, rate)
    source = f"the rate that {'was given' if choices.rate else 'the file states'}"
    start, zoned = stated.zero or stated.time_of_day, None
    if stated.start is not None or stated.problem:
        start, origin = stated_start(stated, choices)
        source, zoned = f"{source}, from the start that the file states", origin == UTC
    if (numbered := row_numbers(sheet, counters)) is None:
        return Timeline(sheet.count, rate, start, zoned=zoned, source=source)
    numbers, counter = numbered
    numbers[1:][numbers[1:] == numbers[:-1]] = np.nan  # a packet that came twice
    timeline = timeline_of(start + numbers / rate, f"the counter {counter.label!r}", zoned=zoned)
    return replace(timeline, rate=rate, source=f"{timeline.source} and {source}")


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
        or (stamps.origin > ELAPSED and resolution(stamps.seconds) >= 1),
        zoned=stamps.zoned,
    )
    if choices.rate and differ(timeline.rate, choices.rate):
        if not stamps.sure:
            raise NoClockError(f"{stamps.name} does not go at the given rate")
        raise _OtherRateError("its times give", timeline.rate, choices.rate)
    if sheet.stated.start and timeline.zoned is None:
        note = "Its stated start is not used, since its times do not count from there."
        timeline = replace(timeline, notes=(*timeline.notes, note))
    if sheet.stated.rate and differ(timeline.rate, sheet.stated.rate):
        note = f"It states {sheet.stated.rate:g} rows a second, but its times say otherwise."
        timeline = replace(timeline, notes=(*timeline.notes, note))
    return timeline


def _best_clock(
    sheet: Sheet, columns: list[Column], choices: Choices
) -> tuple[Stamps, list[Stamps]]:
    """The clock that places the file best, with the detail of the finest; and all that agree."""
    clocks, errors = _clocks(sheet, columns, choices)
    if len(clocks) > 1:
        clocks = [clock for clock in clocks if rises(_spaced(clock.seconds))] or clocks
    # A date that cannot be read yet may still be the one clock that places the file.
    doubts = [e for column, e in errors if column.kind == "date" and "--lenient" not in str(e)]
    doubts = [error for error in doubts if not isinstance(error, NoClockError)]
    if not clocks or (doubts and max(clock.origin for clock in clocks) < LOCAL_DATE):
        raise (doubts or [error for _, error in errors])[0]
    clocks = [_without_false_date(clock, clocks) for clock in clocks]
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
    return from_start(best, sheet.stated, choices), agreeing


def _without_false_date(clock: Stamps, clocks: list[Stamps]) -> Stamps:
    """A count that is days off a written date has another zero than 1970."""
    for other in clocks if clock.columns[0].kind == "number" and clock.origin == UTC else ():
        a, b = _both(clock, other)
        if other.columns[0].kind == "date" and len(a) and abs(np.median(a - b)) > 2 * DAY:
            return replace(clock, origin=ELAPSED)
    return clock


def _clocks(
    sheet: Sheet, columns: list[Column], choices: Choices
) -> tuple[list[Stamps], list[tuple[Column, InputError]]]:
    """Each clock that some columns make, and why the other columns make none."""
    clocks, errors = [], []
    calendar = from_calendar(sheet) if choices.time is None else None
    for column in columns:
        try:
            if not (calendar and column in calendar.columns):
                clocks.append(stamps_in(sheet, column, choices))
        except InputError as error:
            errors.append((column, error))
    clocks += [calendar] if calendar else []
    days = [c for c in clocks if c.origin == LOCAL_DATE and not (c.seconds % DAY > 0).any()]
    hours = [clock for clock in clocks if clock.origin == TIME_OF_DAY]
    if days and hours:
        day, hour = days[0], hours[0]
        joined = Stamps(day.columns + hour.columns, day.seconds + hour.seconds % DAY, LOCAL_DATE)
        clocks = [joined, *(clock for clock in clocks if clock not in (day, hour))]
    usable = []
    for clock in clocks:
        try:
            if not np.nanmax(clock.seconds) > np.nanmin(clock.seconds):
                raise NoClockError(f"the time in {clock.name} never changes; pass --rate")
            usable.append(in_its_zone(with_fraction(sheet, clock), sheet.stated, choices))
        except InputError as error:
            errors.append((clock.columns[0], error))
    fractions = {column for clock in usable for column in clock.columns[1:]}
    return [clock for clock in usable if clock.columns[0] not in fractions], errors


def _spaced(values: Array) -> Array:
    return values[:: len(values) // 2000 + 1]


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
    return bool(apart <= SAME_RATE * span + 2 * max(_tick(a), _tick(b)))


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
