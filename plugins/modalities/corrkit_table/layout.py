"""Tell from a table's first lines how it is laid out: separator, headings and kinds of column."""

from __future__ import annotations

import csv
import re
from collections import Counter
from dataclasses import dataclass

from corrkit import InputError
from corrkit_table.columns import Column, Kind
from corrkit_table.values import kind_of

_SEPARATORS = "\t;|, "  # a later one may stand within the fields that an earlier one parts
_DECIMAL_COMMAS = re.compile(r"\s*-?\d+(,\d+)?( +-?\d+(,\d+)?)+\s*")
_HEADING_ROWS = 3
_RUN = 3  # rows of numbers that show that the data has begun

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`skipped` lines come before the data; `sample` is its first rows."""

    separator: str
    skipped: int
    columns: list[Column]
    sample: list[Row]

    @classmethod
    def of(cls, lines: list[str]) -> Layout:
        """Judge by the later lines, which are data whatever stands above it."""
        filled = [line for line in lines if re.search(r"\w", line) and line[0] != "#"]
        if not filled:
            raise InputError("it holds no table")
        separator = _separator(filled[len(filled) // 2 :])
        rows, starts = _split(lines, separator)
        body = [row for row in rows if any(row) and not row[0].startswith("#")]
        later = body[len(body) // 2 :]
        width = Counter(map(len, later)).most_common(1)[0][0]
        kinds = [_usual_kind([row[at] for row in later if row[at:]]) for at in range(width)]
        first = _first_data_row(rows, kinds)
        first += 0 < first < len(rows) - 1 and set(rows[first]) - {""} == {"-"}  # a row of no units
        if above := _heading_rows(rows[:first], kinds):
            while not any(rows[first - 1]):  # empty rows below a heading are missing readings
                first -= 1
        top = above[-1] if above else rows[first - 1] if first else []
        whole_numbers = not any("." in cell for row in later for cell in row)
        if separator == "," and whole_numbers and 0 < len(top) < max(map(_used, later)):
            raise InputError(
                f"its heading has {len(top)} fields and its rows have {width}; if the commas "
                "are decimal marks, save it with points or with semicolons between the columns"
            )
        width = max([width, *map(_used, above[-1:])])
        kinds += ["number"] * (width - len(kinds))
        headings = [(row + [""] * width)[:width] for row in above]
        sample = [(row + [""] * width)[:width] for row in rows[first:] if any(row)]
        return cls(separator, starts[first], _columns(headings, kinds, sample), sample)


def _used(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _split(lines: list[str], separator: str) -> tuple[list[Row], list[int]]:
    """The rows, and the line on which each begins."""
    if separator == " ":
        lines = [line.strip().expandtabs(1) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts = [], [0]
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            starts.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"it is not a table of text: {error}") from None
    return rows, starts


def _separator(lines: list[str]) -> str:
    if all(map(_DECIMAL_COMMAS.fullmatch, lines)):
        return " "
    for separator in _SEPARATORS:
        rows = _split(lines, separator)[0]
        parted = sum(
            len(row) > 1 and any(kind_of(c) not in ("text", None) for c in row) for row in rows
        )
        if parted > 0.4 * len(rows):
            return separator
    return ","


def _usual_kind(cells: list[str]) -> Kind:
    kinds = Counter(kind for kind in map(kind_of, cells) if kind)
    return kinds.most_common(1)[0][0] if kinds else "number"


def _tally(row: Row, kinds: list[Kind]) -> tuple[int, int]:
    """The cells that hold a value, and those that hold text, where values are usual."""
    seen = [kind_of(cell) for cell, kind in zip(row, kinds, strict=False) if kind != "text"]
    return len(seen) - seen.count(None) - seen.count("text"), seen.count("text")


def _first_data_row(rows: list[Row], kinds: list[Kind]) -> int:
    filled = [at for at, row in enumerate(rows) if any(row)]
    tallies = [_tally(rows[at], kinds) for at in filled]
    sound = [values > 0 and not texts for values, texts in tallies]
    whole = [values == len(kinds) - kinds.count("text") > 1 for values, _ in tallies]
    begun = next((n for n in range(len(sound)) if whole[n] or all(sound[n : n + _RUN])), None)
    if begun is None:
        raise InputError("it has no rows of numbers")
    # Damaged rows belong to the data too, as long as they lie below the headings.
    earlier = begun
    while earlier and (tallies[earlier - 1][0] or not tallies[earlier - 1][1]):
        earlier -= 1
    numbers = [cell for cell in rows[filled[begun]] if cell]
    if len(numbers) > 1 and numbers == [str(n) for n in range(len(numbers))] and not begun:
        return filled[min(1, len(filled) - 1)]  # pandas heads unnamed columns 0, 1, 2, ...
    headed = earlier and (tallies[earlier - 1][1] > 1 or len(kinds) == 1)
    return filled[earlier if headed else begun]


def _heading_rows(rows: list[Row], kinds: list[Kind]) -> list[Row]:
    """The rows just above the data, short of a title, a blank line or a line of settings."""
    while rows and not any(rows[-1]):
        rows = rows[:-1]
    headings: list[Row] = []
    for row in reversed(rows[-_HEADING_ROWS:]):
        title = _used(row) < 2 and (len(kinds) > 1 or not any(row))
        if headings and (title or len(row) < _used(headings[0])):
            break
        if title and not (len(row) == len(kinds) and rows[:-1] and _used(rows[-2]) > 1):
            break
        headings.insert(0, [row[0].lstrip("#% "), *row[1:]])
    if headings and len(headings[0]) > len(kinds) and not headings[0][0] and headings[0][-1]:
        headings[0] = headings[0][1:]  # the mark of a comment, parted from the names by a space
    return headings


def _columns(headings: list[Row], kinds: list[Kind], sample: list[Row]) -> list[Column]:
    """Labels come from the first row that tells the columns apart, or else from all rows joined."""
    used = [at for at in range(len(kinds)) if any(row[at] for row in headings)]
    distinct = (
        n for n, row in enumerate(headings) if len({row[at] for at in used} - {""}) == len(used)
    )
    naming = next(distinct, None)
    columns, group, taken = [], "", Counter[str]()
    for at, kind in enumerate(kinds):
        parts = [row[at] for row in headings]
        if len(headings) > 1 and naming != 0 and at in used:
            group = parts[0] = parts[0] or group
        joined = ".".join(filter(None, parts))
        label = (joined if naming is None else parts[naming]) or str(at + 1)
        taken[label] += 1
        label += f" ({taken[label]})" if taken[label] > 1 else ""
        unnamed = ["index"] if headings and not at and not joined and _counts(sample) else []
        aliases = (*parts, joined, *unnamed, str(at + 1))
        columns.append(Column(at, label, aliases, group if at in used else "", kind))
    return columns


def _counts(sample: list[Row]) -> bool:
    return all(row[0].isdecimal() for row in sample)
