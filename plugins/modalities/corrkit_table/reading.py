"""What all formats share: their options, and the way from a file's sheets to a signal."""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import logging
import warnings
import zoneinfo
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pandas.errors import ParserWarning
from pydantic import Field, PositiveFloat, field_validator

from corrkit import Array, CorrkitError, InputError, Modality, Signal, is_url, locate, redacted
from corrkit_table.columns import Column, Sheet, cells_of, listed
from corrkit_table.events import EventSignal, events_in
from corrkit_table.headings import Unit
from corrkit_table.parts import Part, parts_of
from corrkit_table.signals import ColumnSignal
from corrkit_table.stamps import Choices


def library(module: str, extra: str) -> Any:
    """Import what an extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"to read it, pip install 'corrkit-multimodal[{extra}]'") from None


def local_path(source: str) -> str:
    """The path of a file that its library can read only from a disk."""
    if is_url(source):
        raise InputError("a file of this format must be on a local disk")
    return str(locate(source)[1])


@contextlib.contextmanager
def refusing(name: str) -> Iterator[None]:
    """Report a library's failure on a damaged file, which may be of any type, as the file's."""
    try:
        yield
    except CorrkitError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"it cannot be read as {name}: {cause}") from None


class Columnar(Modality):
    """A file of named series. Dates become seconds since 1970, so any two files meet rightly."""

    columns: tuple[str, ...] = Field(
        default=(),
        description="Names, positions from 1, or wildcards; NAME=a+b makes one cell of several. "
        "By default, every column of readings.",
    )
    time: str | None = Field(
        default=None, description="The column of times, or 'none'; by default, told by its heading."
    )
    time_unit: Unit | None = Field(default=None, description="If the heading gives none.")
    rate: PositiveFloat | None = Field(default=None, description="Rows a second, if untimed.")
    timezone: str | None = Field(
        default=None, description="Of dates that name none, such as 'Europe/Oslo' or 'UTC'."
    )
    pivot: tuple[str, ...] = Field(
        default=(),
        description="The columns that name each row's sensor, or 'none'; by default, told by the "
        "rows.",
    )

    @field_validator("columns", "pivot", "time", mode="before")
    @classmethod
    def _as_names(cls, given: Any, info: Any) -> Any:
        if info.field_name == "time":
            return str(given) if isinstance(given, int) else given
        return [str(name) for name in (given if isinstance(given, list | tuple) else [given])]

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone is not None and zone not in zoneinfo.available_timezones():
            raise ValueError(f"unknown time zone {zone!r}; write one like 'Europe/Oslo' or 'UTC'")
        return zone

    @abstractmethod
    def sheets(self, source: str) -> list[Sheet]:
        """The file's columns, the main ones first. It may not depend on the fields above."""

    def companions(self, source: str) -> list[str]:
        """The files beside a source that `sheets` reads at once."""
        return []

    @property
    def choices(self) -> Choices:
        """What the user says of the clock."""
        return Choices(self.time, self.time_unit, self.rate, self.timezone)

    def open(self, source: str) -> Signal:
        filesystem, path = locate(source)
        if not filesystem.exists(path):
            raise InputError("no such file")
        # Nothing cheap tells whether a store has changed.
        files = [path, *(locate(other)[1] for other in self.companions(source))]
        version = object() if filesystem.isdir(path) else str([*map(filesystem.info, files)])
        return _signal(type(self), self.model_dump_json(), source, version)

    def events(self, sheets: list[Sheet]) -> EventSignal | None:
        """The file as events, if it lists those."""
        return events_in(sheets[0], self.choices, self.columns) if len(sheets) == 1 else None

    def signal(self, source: str, parts: list[Part], left: dict[str, str]) -> Signal:
        """The chosen columns of some parts. `left` has the reasons for columns that are in none."""
        homes = {column: part for part in parts for column in part.sheet.columns}
        clock = {c for part in parts for c, role in part.roles.items() if role == "the clock"}
        usable = [column for column in homes if column not in clock]
        cells: dict[str, list[Column]] = {}
        if self.columns:
            for name in set(self.columns) & set(left):
                raise InputError(f"{name}: {left[name]}")
            cells = cells_of(usable, self.columns)
            chosen = {column for cell in cells.values() for column in cell}
            if all(homes[column].is_constant(column.checked()) for column in chosen):
                names = listed([column for column in usable if column in chosen])
                raise InputError(
                    f"nothing changes in the chosen columns, which are constant: {names}"
                )
            reasons = {column: "not chosen" for column in usable if column not in chosen}
        else:
            reasons = {c: why for part in parts for c, why in part.passed_over().items()}
            for column in (column for column in usable if column not in reasons):
                grouped = homes[column].sheet.grouped and column.group
                cells.setdefault(column.group if grouped else column.label, []).append(column)
        if not cells:
            raise InputError(f"none of its columns holds numbers that change: {listed(usable)}")
        cells = {name: [column.checked() for column in cell] for name, cell in cells.items()}
        passed_over = {c.label: why for c, why in reasons.items() if c not in clock} | left
        return ColumnSignal((self.open, (source,)), cells, homes, passed_over)


@functools.lru_cache(maxsize=6)
def _signal(kind: type[Columnar], settings: str, source: str, version: object) -> Signal:
    """A worker gets a signal by its name, and opens it once for all its blocks."""
    opener = kind.model_validate_json(settings)
    parsing = opener.model_dump_json(exclude=set(Columnar.model_fields))
    # What NumPy and pandas warn of in a damaged file ends in a refusal that names it.
    with warnings.catch_warnings():
        for category in (RuntimeWarning, ParserWarning):
            warnings.simplefilter("ignore", category)
        if events := opener.events(_sheets(kind, parsing, source, version)):
            return events
        timing = opener.model_dump_json(exclude={"columns"})
        return opener.signal(source, *_parts(kind, timing, parsing, source, version))


@functools.lru_cache(maxsize=2)
def _parts(
    kind: type[Columnar], settings: str, parsing: str, source: str, version: object
) -> tuple[list[Part], dict[str, str]]:
    opener = kind.model_validate_json(settings)
    parts, left, errors = list[Part](), dict[str, str](), list[InputError]()
    for number, sheet in enumerate(_sheets(kind, parsing, source, version)):
        # A rate or a column that the user gives is of the main sheet.
        choices = replace(opener.choices, rate=None, time=None) if number else opener.choices
        try:
            parts += parts_of(sheet, choices, () if number else opener.pivot)
        except InputError as error:
            if not number and (opener.rate or opener.time or opener.pivot):
                raise
            errors.append(error)
            left |= {column.label: str(error).partition(":")[0] for column in sheet.columns}
    if not parts:
        raise errors[0] if errors else InputError("it holds no series of numbers")
    for dropped in {part.timeline.dropped for part in parts} - {None}:
        logging.getLogger("corrkit").warning("corrkit: %r: %s", redacted(source), dropped)
    return parts, left


@functools.lru_cache(maxsize=2)
def _sheets(kind: type[Columnar], settings: str, source: str, version: object) -> list[Sheet]:
    def guarded(sheet: Sheet) -> Sheet:
        def values(rows: slice, places: list[int]) -> Array:
            with refusing(kind.name):
                return sheet.values(rows, places)

        return replace(sheet, values=values)

    with refusing(kind.name):
        return [guarded(sheet) for sheet in kind.model_validate_json(settings).sheets(source)]


@atexit.register
def _forget() -> None:
    """Close the files that are held, while their libraries are still there to do it."""
    for cached in (_signal, _parts, _sheets):
        cached.cache_clear()
