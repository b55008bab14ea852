"""What a heading says: whether its column is a time, a counter or a name, and in what unit."""

from __future__ import annotations

import re
from typing import Literal

from corrkit_table.columns import Column, plain

Unit = Literal["s", "ms", "us", "ns", "min", "h", "days"]

SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "h": 3600, "days": 86_400}
_SPELLINGS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec msecs millis millisec millisecs millisecond milliseconds",
    "us": "us μs usec usecs μsec micros microsec microsecond microseconds",
    "ns": "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
    "min": "min mins minute minutes",
    "h": "h hr hrs hour hours",
    "days": "d day days",
}
UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TIMES = _vocabulary(
    "time times timestamp timestamps datetime date elapsed zeit temps tiempo tijd "
    "seconds sec secs ms millis milliseconds micros microseconds"
)
_MAYBE_TIMES = _vocabulary("t ts clock uptime epoch stamp utc unix unixtime hours hrs minutes min")
_NEUTRAL = _vocabulary("stamp unix epoch utc posix in since start relative rel")
_ROW_NUMBERS = _vocabulary("index frame sample row")
_COUNTERS = _ROW_NUMBERS | _vocabulary(
    "idx counter cnt ctr seq sequence packet pkt subframe record scan tick ticks"
)
_THINGS = _vocabulary(
    "id sensor device face person subject participant animal individual track marker channel "
    "node tag body bodypart joint landmark keypoint station probe electrode object"
)
_OCCASIONS = _COUNTERS | _vocabulary("trial run session block lap event segment epoch stimulus")
_BRACKETS = re.compile(r"[(\[]([^)\]]*)[)\]]")


def words(name: str) -> list[str]:
    """The words of a heading.

    >>> words("hostTimeStamp_ms"), words("timems")
    (['host', 'time', 'stamp', 'ms'], ['time', 'ms'])
    """
    parted = plain(re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name))
    return re.findall(r"[^\W\d_]+", re.sub(r"^(timestamp|time)(?=[mun]s$)", r"\1 ", parted))


def _headings(column: Column) -> list[str]:
    return [name for name in (column.label, *column.aliases) if name and name != column.unit]


def _all_words(column: Column) -> set[str]:
    return {word for name in _headings(column) for word in words(name)}


def names_a_time(column: Column) -> bool:
    """Whether a column is headed like ``Time [s]``, ``timestamp_ms`` or ``seconds``."""
    plain_words = (set(words(_BRACKETS.sub("", name))) for name in _headings(column))
    return any(some & _TIMES and some <= {*_TIMES, *_NEUTRAL, *UNITS} for some in plain_words)


def hints_at_a_time(column: Column) -> bool:
    """Whether it is headed like ``t``, ``host_time`` or ``X [s]``, as a reading may be too."""
    if _all_words(column) & (_TIMES | _MAYBE_TIMES):
        return True
    return bool(_all_words(column) & {"x"}) and unit_of(column)[0] is not None


def unit_of(column: Column) -> tuple[str | None, str]:
    """The unit of time that a column names, or else what it names in a unit's place."""
    names = _headings(column)
    marked = [column.unit, *(inner for name in names for inner in _BRACKETS.findall(name))]
    for text in (*marked, *names):
        scaled = re.search(r"(?<![\w.])(?!1\s*[^\W\de])\d[\d./^e-]*\s*([^\W\d]+)\W*$", text)
        if scaled and plain(scaled[1]) in UNITS and "since" not in text:  # such as 100 ns
            return None, text
        if named := [UNITS[word] for word in words(text) if word in UNITS]:
            return named[0], ""
    return None, next((text for text in marked if set(words(text)) - _NEUTRAL - _TIMES), "")


def has_unknown_ending(column: Column) -> bool:
    """Whether a heading ends in a word that may be a unit, as ``time_ticks`` does."""
    last = words(column.label)[-1:]
    return bool(set(last) - _TIMES - _MAYBE_TIMES - _NEUTRAL) and not names_a_time(column)


def numbers_rows(column: Column) -> bool:
    """Whether a column is headed like a row number, and nothing else."""
    return any(name in _ROW_NUMBERS or name == "unnamed: 0" for name in column.names)


def names_a_counter(column: Column) -> bool:
    """Whether a column is headed like ``PacketCounter`` or ``Sub Frame``."""
    return bool(_all_words(column) & _COUNTERS)


def names_a_thing(column: Column) -> bool:
    """Whether a column is headed like ``face_id`` or ``sensor``, and unlike ``trial_id``."""
    return bool((own := _all_words(column)) & _THINGS) and not own & _OCCASIONS
