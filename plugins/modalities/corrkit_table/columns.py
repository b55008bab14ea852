"""A file's columns, and which of them make which cell."""

from __future__ import annotations

import fnmatch
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from corrkit import Array, InputError, suggest

Kind = Literal["number", "date", "clock", "text"]
"""Dates are held as seconds since 1970, and times of day as seconds since midnight."""


def plain(name: str) -> str:
    """A name as it is matched: its case, outer spaces and Unicode form do not count."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


@dataclass
class Column:
    """One series of a file."""

    place: int
    label: str
    aliases: tuple[str, ...] = ()
    """Its other headings, such as a unit or its position."""
    group: str = ""
    """The heading that it shares with others."""
    kind: Kind = "number"
    zoned: bool | None = None
    """Whether its dates name their time zone, if that can be told."""
    problem: str | None = None
    """Why it cannot be used. That matters only if it is asked for."""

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
class Sheet:
    """Any file as columns of floats."""

    columns: list[Column]
    count: int
    values: Callable[[slice, list[int]], Array]
    """Reads some rows of the columns at some places."""
    grouped: bool = False
    """Whether the file itself says that each group is one cell."""
    interleaved: str | None = None
    """A column of text that changes while the time stands still."""

    def whole(self, column: Column) -> Array:
        """Every row of one column."""
        return self.values(slice(0, self.count), [column.place])[:, 0]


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
