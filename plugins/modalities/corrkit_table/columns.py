"""A file's columns, and which of them make which cell."""

from __future__ import annotations

import fnmatch
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from corrkit import Array, InputError, suggest

Kind = Literal["number", "date", "clock", "text"]
"""Dates are held as seconds since 1970, times of day as seconds since midnight, and text as the
position of its label."""

MOST_COLUMNS = 10_000
_LOOK_ROWS, _LOOK_VALUES = 20_000, 1 << 22


def plain(name: str) -> str:
    """A name as it is matched: its case, outer spaces and Unicode form do not count."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


@dataclass(eq=False)
class Column:
    """One series of a file."""

    place: int
    label: str
    aliases: tuple[str, ...] = ()
    """Its other headings. The last, such as its position, is not matched by wildcards."""
    group: str = ""
    """The heading that it shares with others."""
    kind: Kind = "number"
    unit: str = ""
    """What a row of units, or an attribute, says of it."""
    zoned: bool | None = None
    """Whether its dates name their time zone, if that can be told."""
    labels: dict[str, int] = field(default_factory=dict)
    """The codes of its text, unless that is too varied."""
    problem: str | None = None
    """Why it cannot be used. That matters only if it is asked for."""
    aside: str | None = None
    """Why it is read only if it is asked for."""

    @property
    def names(self) -> list[str]:
        """Everything that it answers to."""
        return [plain(name) for name in (self.label, *self.aliases) if name]

    def checked(self) -> Column:
        """The column, if it can be used."""
        if self.problem or self.kind == "text":
            raise InputError(f"the column {self.label!r} {self.problem or 'holds no numbers'}")
        return self


@dataclass(frozen=True)
class Stated:
    """What a file says of its own clock, outside its rows."""

    rate: float | None = None
    start: float | None = None
    """Seconds since 1970."""
    day: float | None = None
    """The midnight before the start, which may be known without it."""
    zoned: bool = False
    """Whether `start` is in UTC already."""
    zone: str | None = None
    unit: str = ""
    problem: str | None = None
    """Why the start cannot be read."""
    zero: float = 0.0
    """The first row's time, in a file with no date."""
    time_of_day: float = 0.0
    """Of a start that has no date."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns of floats, all of one length."""

    columns: list[Column]
    count: int
    values: Callable[[slice, list[int]], Array]
    """Reads some rows of the columns at some places."""
    stated: Stated = Stated()
    grouped: bool = False
    """Whether the file itself says that each group is one cell."""
    regular: bool = False
    """Whether the format puts every row at the stated rate, so that no column is a clock."""
    clock: Column | None = None
    """The column of times, where the format has one."""
    notes: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """The files that it reads besides the source."""
    verbatim: Callable[[], pd.DataFrame] | None = None
    """Reads the cells as they are written."""

    def whole(self, column: Column) -> Array:
        """Every row of one column."""
        return self.values(slice(0, self.count), [column.place])[:, 0]

    @property
    def look(self) -> int:
        """The number of rows by which columns are judged."""
        return min(self.count, _LOOK_ROWS, _LOOK_VALUES // max(1, len(self.columns)))

    def first_rows(self, columns: Sequence[Column]) -> dict[Column, Array]:
        """Those rows of some columns."""
        places = [column.place for column in columns]
        block = self.values(slice(0, self.look), places).T if places else ()
        return dict(zip(columns, block, strict=True))


def listed(columns: Sequence[Column]) -> str:
    """The first few labels."""
    return ", ".join(column.label for column in columns[:12]) + (", ..." if columns[12:] else "")


def find(columns: Sequence[Column], pattern: str) -> dict[str, list[Column]]:
    """The cells that a name or a wildcard stands for: a column each, or a group of them."""
    wanted = plain(pattern)

    def fits(name: str) -> bool:
        return fnmatch.fnmatchcase(name, wanted.replace("[", "[[]"))

    by_label = [column for column in columns if plain(column.label) == wanted]
    groups: dict[str, list[Column]] = {}
    for column in columns:
        if not by_label and column.group and fits(plain(column.group)):
            groups.setdefault(column.group, []).append(column)
    if groups:
        return groups
    if found := by_label or [column for column in columns if wanted in column.names]:
        return {column.label: [column] for column in found}
    # A wildcard means readings, so it passes over positions, text and dates.
    found = [c for c in columns if c.kind == "number" and any(map(fits, c.names[:-1] or c.names))]
    if not found:
        labels = {plain(column.label) for column in columns}
        hint = suggest(wanted, labels) if len(labels) <= 30 else f"there are {listed(columns)}"
        raise InputError(f"no column is called {pattern!r}; {hint}")
    return {column.label: [column] for column in found}


def cells_of(columns: Sequence[Column], choices: Sequence[str]) -> dict[str, list[Column]]:
    """Cells by name. ``NAME=a+b`` joins columns into one cell, and so does ``a+b``."""
    cells: dict[str, list[Column]] = {}
    names = {name for column in columns for name in column.names}
    for choice in choices:
        if plain(choice) in names or not set(choice) & set("=+"):
            cells |= find(columns, choice)
            continue
        name, _, members = choice.rpartition("=")
        found = (find(columns, member).values() for member in members.split("+"))
        cells[name.strip() or members] = [c for groups in found for some in groups for c in some]
    return cells
