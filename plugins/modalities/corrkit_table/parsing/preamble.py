"""The rate, start, unit and time zone that a file states in its comments or attributes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from corrkit_table.columns import Column, Stated, plain
from corrkit_table.headings import SECONDS, UNITS, words
from corrkit_table.parsing.values import CTIME, DAY, Converter, Order, kind_of
from corrkit_table.zones import zone_in

EPOCH = 6e8, 4e9  # seconds since 1970 that a recording's date may have

# A key that is a common word counts only where it begins a field: "Baud rate" is no rate.
_FIELD = r"""(?:^|[,;\t|{"'#%/*])\s{0,9}"""
_IS = (
    r"(?: ?[(\[](?P<before>[^)\]]{1,30})[)\]]| in (?P<in>\w+)|_(?P<tail>[a-z]{1,4}))?"
    r"""[\s"':=,;|]{1,20}"""
)
_AMOUNT = r"(?P<number>\d*[.,]?\d+(?:e[-+]?\d+)?)(?![\d./]|[ ']\d{3}) ?(?P<after>[a-zμµ][\w/]*)?"
_RATE = re.compile(
    r"(?:(?:sampl\w{1,3}|update|acquisition|capture|scan|recording|logging|measurement)[ _-]?"
    r"(?:rate|freq(?:uency)?)|sampled at|samples per second|yyyy at|"
    rf"{_FIELD}(?:fs|srate|sfreq|fps|odr|freq(?:uency)?|"
    r"(?:data|frame|export frame|output data)?[ _]?rate))"
    rf"{_IS}{_AMOUNT}",
    re.I,
)
_INTERVAL = re.compile(
    r"(?:(?:sampl\w{1,3}|logging|log|scan|recording)[ _-]?(?:interval|period)|"
    rf"{_FIELD}(?:interval|dt|delta[ _]?[xt]|time[ _]?step)){_IS}{_AMOUNT}",
    re.I,
)
_BARE_RATE = re.compile(
    r"(?:^[#%/ ]{0,9}|[(\[@] ?)(?P<number>\d+(?:\.\d+)?) ?"
    r"(?P<after>k?Hz|fps|samples/s\w*|\w+/sample)\W*$",
    re.I,
)
_OTHER_HERTZ = re.compile(
    r"pow|band|pass|filt|notch|cut|stim|tone|amp\b|ampli|psd|fft|phase|wave", re.I
)
_HERTZ = dict.fromkeys(
    ["", "hz", "sps", "fps", "s/s", "sa/s", "1/s", "samples/s", "samples/sec"], 1
)
_HERTZ |= {"samples/second": 1, "samples": 1, "khz": 1000, "ks/s": 1000}
_BEGINNING = (
    r"(?<![a-z])(?:start(?:ed|ing)?|begin|began)(?:[ _]?(?:date|time|stamp|at|on|of recording|/))*"
    rf"|{_FIELD}(?:t0|recorded(?: at| on)?|(?:recording|acquisition|measurement) (?:date|time))"
)
_START, _DATE = (
    re.compile(rf"""(?:{key}){_IS}(?P<value>[^"';\t|]{{1,80}})""", re.I)
    for key in (_BEGINNING, rf"{_FIELD}(?:date[ _/]?time|date|time|timestamp)")
)
_TIME_OF_DAY = r"\d\d?:\d\d?(?::\d\d?(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
_ZONE = re.compile(
    rf"""(?:time[ _-]?zone|{_FIELD}tz|(?:utc|gmt)[ _]offset){_IS}(?P<value>[^"',;\t|]{{1,60}})""",
    re.I,
)
_IN_WORDS = re.compile(r"\b(?:time(?:stamp)?s?|dates)(?: are| is)?(?: given)? in (.{1,40})", re.I)
_UNIT = re.compile(rf"(?:time(?:stamps?)?[ _]?units?){_IS}(?P<value>[\w ]{{1,20}})", re.I)
_LONGEST = 5000  # characters of a line that are looked at


def stated_in(lines: Iterable[str], order: Order | None = None) -> Stated:
    """What some lines of keys and values state. A rate that is stated in two ways is not taken.

    >>> stated = stated_in(["// Update Rate: 0.1 kHz", "Baud rate: 9600", "Start,1970-01-02 00:01"])
    >>> stated.rate, stated.start
    (100.0, 86460.0)
    """
    lines = [re.sub(*CTIME, line.strip()[:_LONGEST]) for line in lines]

    def found(pattern: re.Pattern[str]) -> list[re.Match[str]]:
        return [match for line in lines for match in pattern.finditer(line)]

    said = [_rate(match, False) for match in found(_RATE)]
    said += [_rate(match, True) for match in found(_INTERVAL)]
    said = said or [_rate(m, False) for m in found(_BARE_RATE) if not _OTHER_HERTZ.search(m.string)]
    rates = [rate for rate in said if rate]
    zones = [zone_in(m["value"]) or _as_offset(m["value"].strip()) for m in found(_ZONE)]
    zones += [zone_in(match[1]) for match in found(_IN_WORDS)]
    units = [match["value"].strip() for match in found(_UNIT)]
    units += [word for m in found(_IN_WORDS) for word in words(m[1])[:1] if word in UNITS]
    if form := re.search(r"\b(?:(M+/d+)|d+/M+)/yy", "\n".join(lines), re.I):
        order = order or ("mdy" if form[1] else "dmy")
    stated = _start(found(_START), found(_DATE), order)
    return replace(
        stated,
        rate=rates[0] if rates and max(rates) < 1.02 * min(rates) else None,
        zone=next(filter(None, zones), stated.zone),
        unit=next(iter(units), ""),
    )


def _start(starts: list[re.Match[str]], dates: list[re.Match[str]], order: Order | None) -> Stated:
    """The start, whose day and time of day may have a key each."""
    day = clock = zone = None
    zero = 0.0
    for match in (*starts, *dates):
        value = match["value"].strip(" ,")
        if (number := re.match(r"\d{9,19}(\.\d+)?", value)) and not day:
            for unix in (float(number[0]) * scale for scale in (1, 1e-3, 1e-6, 1e-9)):
                if EPOCH[0] < unix < EPOCH[1]:
                    return Stated(start=unix, day=unix - unix % 86_400, zoned=True)
        if match in starts and (length := re.fullmatch(r"(-?\d{1,8}(?:\.\d+)?) ?([a-z]*)", value)):
            unit = length[2] or match["before"] or match["tail"]
            unit = unit or "s" * bool(re.search("starting_time|t0", match[0]))
            zero = float(length[1]) * SECONDS[UNITS[unit]] if unit in UNITS else zero
        own_day, own_clock = re.search(DAY, value), re.search(_TIME_OF_DAY, value)
        if kind_of(value) == "date" and own_day and own_day.end() < len(value) and not day:
            day, clock = own_day[0], value[own_day.end() :].lstrip("-T_, ")
        if own_day or (own_clock and own_clock.start() == 0):
            day, clock = day or (own_day and own_day[0]), clock or (own_clock and own_clock[0])
            zone = zone or zone_in(f"{value} ({match['before']})")

    def seconds(text: str) -> tuple[float, Column]:
        column, padded = Column(0, "", kind="date"), re.sub(r":(\d)(?!\d)", r":0\1", text)
        return float(Converter(column, order=order)(pd.Series([padded]))[0][0]), column

    if not day:  # a bare "Time" may as well be a length
        told = clock and any(clock in match["value"] for match in starts)
        return Stated(
            zero=zero, time_of_day=np.nan_to_num(seconds(f"1970-01-01 {clock}")[0]) if told else 0
        )
    start, column = seconds(written := f"{day} {clock or '00:00'}")
    if column.problem and "time zone" in column.problem:
        column.problem, column.zoned = None, False  # `zone` names it, and the user may settle it
    if column.problem or np.isnan(start):
        problem = column.problem or f"holds {written!r}, which is no date"
        return Stated(zone=zone, problem=problem if clock else None)
    return Stated(None, start if clock else None, seconds(day)[0], bool(column.zoned), zone)


def _as_offset(zone: str) -> str | None:
    """A stated zone, in which a bare number is hours ahead of UTC."""
    if plain(zone) in ("", "local", "unknown", "none", "n/a"):
        return None
    return "+" * zone.isdecimal() + zone


def _rate(match: re.Match[str], interval: bool) -> float | None:
    if re.fullmatch(r"\d{1,3},\d{3}", match["number"]):  # a thousand, or one
        return None
    number = float(match["number"].replace(",", "."))
    unit = plain(
        next(filter(None, map(match.groupdict().get, ("after", "before", "in", "tail"))), "")
    )
    if not 1e-9 < number < 1e9:
        return None
    if (length := unit.removesuffix("/sample")) in UNITS:  # loggers call an interval a rate too
        return 1 / (number * SECONDS[UNITS[length]])
    if interval:  # whole numbers may be in any unit
        return 1 / number if not unit and number < 1 else None
    return number * _HERTZ[unit] if unit in _HERTZ else None
