"""Tell from a table's first lines how it is laid out: separator, headings and kinds of column."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from dataclasses import dataclass

import pandas as pd

from corrkit import InputError
from corrkit_table.columns import MOST_COLUMNS, Column, Kind, Stated
from corrkit_table.parsing.preamble import EPOCH, stated_in
from corrkit_table.parsing.values import kind_of

COMMENTS = "#", "%", "//"
_SEPARATORS = "\t;|, "  # a later one may stand within the fields that an earlier one parts
_DECIMAL_COMMAS = re.compile(r"\s*-?\d+(,\d+)?( +-?\d+(,\d+)?)+\s*")
_OF_THE_CLOCK = re.compile(r"sampl\w* ?_?(rate|freq)|^fs$|zone$|^tz$|^utc.offset$", re.I)
_HEADING_ROWS = 3
_JUDGED = 64  # columns by which rows are told from headings
_RUN = 3  # rows of numbers that show that the data has begun

Row = list[str]
_RULE = ["#"]  # stands for a line of dashes


@dataclass(frozen=True)
class Layout:
    """`skipped` lines come before the data, whose first rows are `sample`."""

    separator: str
    skipped: int
    columns: list[Column]
    headings: list[Row]
    sample: list[Row]
    settings: list[str]
    """Keys and values, from above the data."""

    @classmethod
    def of(cls, lines: list[str], names: list[str] | None = None) -> Layout:
        """Judge by the later lines, which are data whatever stands above it."""
        filled = [line for line in lines if re.search(r"\w", line) and not _is_comment(line)]
        if not filled:
            raise InputError("it holds no table")
        separator = _separator(filled[len(filled) // 2 :])
        rows, starts = _split(lines, separator)
        body = [row for row in rows if any(row) and not _is_comment(row[0])] or rows
        later = body[len(body) // 2 :]
        if (width := Counter(map(len, later)).most_common(1)[0][0]) > MOST_COLUMNS:
            raise InputError(f"it has {width} columns, and at most {MOST_COLUMNS} can be read")
        kinds = [_usual_kind([row[at] for row in later[-60:] if row[at:]]) for at in range(width)]
        first = _first_data_row(rows, kinds)
        first += 0 < first < len(rows) - 1 and set(rows[first]) - {""} == {"-"}  # a row of no units
        begin, above = _heading_rows(rows[:first], kinds)
        settings = [*lines[: starts[begin]], *_paired(rows[:begin], separator)]
        settings += [cell for row in above for cell in row[:_JUDGED]]
        while above and not any(rows[first - 1]):  # empty rows there are missing readings
            first -= 1
        top = above[-1] if above else rows[first - 1] if first else []
        if not above and (start_rows := _start_rows(rows, first)):
            (first, settings), top = start_rows, []
        whole_numbers = separator == "," and not any("." in cell for row in later for cell in row)
        if whole_numbers and 0 < len(top) < max(map(_used, later)) and not _is_comment(top[0]):
            raise InputError(
                f"its heading has {len(top)} fields and its rows have {width}; if the commas "
                "are decimal marks, save it with points or with semicolons between the columns"
            )
        width = max([width, *map(_used, above[-1:])])
        kinds += ["number"] * (width - len(kinds))
        sample = [(row + [""] * width)[:width] for row in rows[first:] if any(row)]
        named = names or _listed_names(settings, max(map(_used, later)))
        headings = [(row + [""] * width)[:width] for row in above or [named][: bool(named)]]
        columns = _columns(headings, kinds, sample)
        for column in columns:  # a setting may stand in a column of its own
            said = {row[column.place] for row in sample} - {""}
            if len(said) == 1 and _OF_THE_CLOCK.search(column.label):
                settings.append(f"{column.label}: {said.pop()}")
        return cls(separator, starts[first], columns, headings, sample, settings)


def _is_comment(text: str) -> bool:
    return text.startswith(COMMENTS) and not re.match(r"#[\w/]+[!?]|#N/A", text)


def _paired(rows: list[Row], separator: str) -> list[str]:
    """Settings that are written as a row of keys above a row of values."""
    pairs = []
    for keys, values in itertools.pairwise(row[: _used(row)] for row in rows):
        if keys in (["Devices"], ["Trajectories"], ["Model Outputs"]):  # Vicon's sections
            keys = ["rate"]
        elif len(keys) < 2 or separator == " " or any(kind_of(key) != "text" for key in keys):
            continue
        if len(keys) == len(values):
            pairs += [f"{key}: {value}" for key, value in zip(keys, values, strict=True)]
    return pairs


def _start_rows(rows: list[Row], first: int) -> tuple[int, list[str]] | None:
    """With no headings, a row of one date may give the start, and the next row the rate."""

    def is_date(cell: str) -> bool:
        whole = re.fullmatch(r"(\d{9,10})(\.\d*)?", cell)
        return bool(EPOCH[0] < int(whole[1]) < EPOCH[1]) if whole else kind_of(cell) == "date"

    for top in range(max(0, first - 1), min(first + 1, len(rows) - 3)):
        start, rate, *data = (set(row) - {""} for row in rows[top : top + 4])
        alone = not any(is_date(cell) for row in (rate, *data) for cell in row)
        if alone and len(start) == len(rate) == 1 and is_date(*start):
            settings = [f"start: {start.pop()}", f"rate: {rows[top + 1][0]}"]
            if _used(rows[top]) > 1 or _stands_out([row[0] for row in rows[top + 1 :] if row]):
                return top + 2, settings
            return top + 1, settings[:1]
    return None


def _stands_out(cells: list[str]) -> bool:
    """Whether the first number is unlike the others: in its digits, its roundness or its size."""
    first, *rest = numbers = pd.to_numeric(pd.Series(cells), errors="coerce").fillna(0)
    decimals = [len(cell.partition(".")[2]) for cell in cells]
    round_alone = not first % 1 and (numbers % 1 > 0).mean() > 0.9
    far = not 2 * min(rest) - max(rest) <= first <= 2 * max(rest) - min(rest)
    return bool(decimals[0] not in decimals[1:] or round_alone or far)


def _listed_names(lines: list[str], width: int) -> Row:
    """Headings that a comment gives as a JSON list."""
    pattern = r'"(?:columns?|names|fields)": ?(\[(?:"[^"\\]*",? ?)+\])'
    lists = (re.findall('"([^"]*)"', found) for found in re.findall(pattern, "".join(lines), re.I))
    return next((names for names in lists if len(names) == width), [])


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
            cells = [cell.strip() for cell in row]
            rows.append(
                _RULE if re.fullmatch(r"[-=_*]{5,}", "".join(cells)) and cells[0][3:] else cells
            )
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
    filled = [at for at in filled if not _is_comment(rows[at][0]) or "text" in kinds[:1]]
    tallies = [_tally(rows[at][:_JUDGED], kinds[:_JUDGED]) for at in filled]
    kinds = kinds[:_JUDGED]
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


def _is_setting(row: Row) -> bool:
    values = sum(kind_of(cell) not in ("text", None) for cell in row)
    if values > 0.7 * _used(row) or (
        len(row) == 1 and re.search(r"=|: |\d[-/.:]\d+[-/.:]\d", row[0])
    ):
        return True
    return (
        bool(values or _used(row) < 3 or _is_comment(row[0]))
        and stated_in([",".join(row)]) != Stated()
    )


def _heading_rows(rows: list[Row], kinds: list[Kind]) -> tuple[int, list[Row]]:
    """The rows just above the data, short of a title or a setting, and where they begin."""
    apart = bool(rows) and not any(rows[-1])
    while rows and (not any(rows[-1]) or rows[-1] is _RULE):
        rows = rows[:-1]
    headings: list[Row] = []
    for row in reversed(rows[-_HEADING_ROWS:]):
        title = _used(row) < 2 and (len(kinds) > 1 or not any(row))
        if headings and (title or len(row) < _used(headings[0]) or _is_setting(row)):
            break
        doubtful = any(row) and (apart or _used(row) < len(kinds) or _is_comment(row[0]))
        if row is _RULE or (doubtful and _is_setting(row)):
            break
        if title and not (len(row) == len(kinds) and rows[:-1] and _used(rows[-2]) > 1):
            break
        headings.insert(0, [row[0].lstrip("#%/ "), *row[1:]])
    if headings and len(headings[0]) > len(kinds) and not headings[0][0] and headings[0][-1]:
        headings[0] = headings[0][1:]  # the mark of a comment, parted from the names by a space
    return len(rows) - len(headings), headings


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
        unit = next((part for part in parts[(naming or 0) + 1 :] if part != "-"), "")
        unit = unit if naming is not None or any(row[at] for row in headings[:1]) else ""
        columns.append(Column(at, label, aliases, group if at in used else "", kind, unit))
    return columns


def _counts(sample: list[Row]) -> bool:
    return all(row[0].isdecimal() for row in sample)
