"""Read a small CSV file whose columns are known by name."""

from __future__ import annotations

import csv
import io
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from corrkit.errors import InputError
from corrkit.io.sources import open_source, shown

_SEPARATORS = ",;\t|"
_HEADER_LINES = 50


def read_csv(source: str, numbers: Collection[str], text: Collection[str] = ()) -> pd.DataFrame:
    """Read a table that must have certain columns, as a person or a spreadsheet saved it.

    The separator, the case of the headings, a title above them and empty rows do not matter.

    Parameters
    ----------
    source : str
        A path or URL of UTF-8 text.
    numbers, text : collection of str
        The columns that it must have, in lower case. Numbers may have a decimal comma.

    Returns
    -------
    DataFrame
        Indexed by line number. `numbers` hold floats, with NaN for an empty cell, and all other
        columns hold text.

    Raises
    ------
    InputError
        With the file's name and the cause.
    """
    try:
        with open_source(source) as file:
            errors = "strict" if text else "replace"  # numbers are the same in any code page
            lines = io.TextIOWrapper(file, "utf-8-sig", errors).read().split("\n")
        table = _table(lines, [*numbers, *text])
        return table.assign(**{name: _numbers(table[name]) for name in numbers})
    except UnicodeDecodeError:
        raise InputError(f"{shown(source)}: it must be saved as UTF-8 text") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{shown(source)}: {error}") from None


def _table(lines: list[str], wanted: list[str]) -> pd.DataFrame:
    for first, line in enumerate(lines[:_HEADER_LINES]):
        for separator in _SEPARATORS:
            names = [name.strip() for name in next(csv.reader([line], delimiter=separator), [])]
            names = [name.lower() if name.lower() in wanted else name for name in names]
            if all(names.count(name) == 1 for name in wanted):
                return _frame(dict(_rows(lines, first + 1, separator)), names)
    raise InputError(f"it needs the columns {', '.join(wanted)}, each once")


def _rows(lines: list[str], first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and the cells of each row that is not empty."""
    rest = (f"{line}\n" for line in lines[first:])
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
    return ((first + reader.line_num, row) for row in reader if "".join(row).strip())


def _frame(rows: dict[int, list[str]], names: list[str]) -> pd.DataFrame:
    for number, row in rows.items():
        if "".join(row[len(names) :]).strip():
            raise InputError(f"line {number} has {len(row)} cells, under {len(names)} headings")
    cells = [
        [cell.strip() for cell in row[: len(names)]] + [""] * (len(names) - len(row))
        for row in rows.values()
    ]
    table = pd.DataFrame(cells, list(rows), names, dtype=object)
    return table.loc[:, [bool(name) for name in names] & ~table.columns.duplicated()]


def _numbers(column: pd.Series[str]) -> pd.Series[float]:
    values = pd.to_numeric(column.str.replace(",", "."), errors="coerce").astype(float)
    missing = column.str.fullmatch("|nan|n/?a|null|none", case=False).astype(bool)
    if (wrong := ~np.isfinite(values) & ~missing).any():
        line = column.index[wrong][0]
        raise InputError(f"line {line}: {column[line]!r} under {column.name} is not a number")
    return values
