"""The rows of a study, from a manifest, a DataFrame or path patterns."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from corrkit.batch.recording import Recording
from corrkit.errors import InputError, UsageError
from corrkit.io import sources
from corrkit.io.reading import read_csv

_ROLES = "x", "y", "given"
_LABELS = "id", "condition"
_WORKBOOKS = ".xlsx", ".xlsm", ".xls", ".ods"
_FIELD = re.compile(r"\{(id|condition)\}")


@dataclass(frozen=True, eq=False)
class Row:
    """One recording of a study. Rows with one id are of one subject or dyad."""

    id: str
    condition: str | None
    sources: dict[str, Any]

    @property
    def labels(self) -> dict[str, str]:
        """The id, and the condition if the study has any."""
        return {"id": self.id} | ({"condition": self.condition} if self.condition else {})

    @property
    def recording(self) -> Recording:
        """The row as the runner takes it."""
        name = f"{self.id} ({self.condition})" if self.condition else self.id
        return Recording(name, self.sources)


def rows_of(manifest: Any, y: str | None = None, given: str | None = None) -> list[Row]:
    """Read a study's rows. `y` and `given` go with a pattern for X."""
    if isinstance(manifest, str | os.PathLike):
        name = os.fspath(manifest)
        if y is not None or _FIELD.search(name):
            named = zip(_ROLES, (name, y, given), strict=True)
            return _matching({role: os.fspath(path) for role, path in named if path is not None})
    if y is not None or given is not None:
        raise UsageError("with a manifest, name the other files in its columns y and given")
    if not isinstance(manifest, str | os.PathLike):
        records = manifest.to_dict("records") if isinstance(manifest, pd.DataFrame) else manifest
        return _checked((f"row {number}", row) for number, row in enumerate(records, 1))
    if not sources.is_url(name) and not os.path.isfile(sources.absolute(name)):
        raise InputError(f"{name}: no such file; give a manifest, or a path with {{id}} in it")
    is_workbook = sources.suffix_of(name) in _WORKBOOKS
    table = _read_workbook(name) if is_workbook else read_csv(name, (), ("id", "x"))
    lines = zip(table.index, table.to_dict("records"), strict=True)
    try:
        return _checked(((f"line {number}", row) for number, row in lines), beside=name)
    except InputError as error:
        raise InputError(f"{sources.shown(name)}: {error}") from None


def _read_workbook(name: str) -> pd.DataFrame:
    """The first worksheet with the headings id and x, as text that is indexed by row number."""
    try:
        with sources.open_source(name) as file:
            sheets = pd.read_excel(
                file, None, header=None, dtype=str, na_filter=False, engine="calamine"
            )
    except Exception as error:  # each format has errors of its own
        raise InputError(
            f"{sources.shown(name)}: it does not open as a workbook: {error}"
        ) from None
    for sheet in sheets.values():
        rows = {n: [c.strip() for c in row] for n, row in enumerate(sheet.to_numpy().tolist(), 1)}
        for first, row in rows.items():
            names = [cell.lower() for cell in row]
            if names.count("id") == names.count("x") == 1:
                below = {n: cells for n, cells in rows.items() if n > first and any(cells)}
                table = pd.DataFrame([*below.values()], [*below], names, dtype=object)
                return table.loc[:, ~table.columns.duplicated()]
    raise InputError(f"{sources.shown(name)}: it needs the columns id, x, each once")


def _is_blank(cell: Any) -> bool:
    return pd.api.types.is_scalar(cell) and (bool(pd.isna(cell)) or cell == "")


def _found_from(cell: Any, manifest: str | None) -> Any:
    """A relative path starts at the manifest's folder."""
    if not isinstance(cell, str | os.PathLike):
        return cell
    if manifest is None or "://" in (path := os.fspath(cell)):
        return sources.absolute(cell)
    if sources.is_url(manifest):
        return posixpath.join(posixpath.dirname(sources.bare(manifest)), path)
    folder = os.path.dirname(sources.absolute(manifest))
    whole = os.path.join(folder, os.path.expanduser(path))
    # A manifest that was written on Windows has backslashes.
    return whole if os.path.exists(whole) else whole.replace(path, path.replace("\\", os.sep))


def _checked(
    records: Iterable[tuple[str, Mapping[Any, Any]]], beside: str | None = None
) -> list[Row]:
    filled = {
        place: {str(key).lower(): cell for key, cell in record.items() if not _is_blank(cell)}
        for place, record in records
    }
    if not filled:
        raise InputError("it has no rows")
    used = {"id", "x"}.union(*filled.values())
    rows, seen = [], dict[Any, str]()
    for place, cells in filled.items():
        if lacking := [key for key in (*_LABELS, *_ROLES) if key in used and key not in cells]:
            raise InputError(f"{place} has no {lacking[0]}")
        found = {role: _found_from(cells[role], beside) for role in _ROLES if role in cells}
        condition = str(cells["condition"]) if "condition" in cells else None
        rows.append(row := Row(str(cells["id"]), condition, found))
        if (first := seen.setdefault((row.id, row.condition), place)) != place:
            raise InputError(
                f"{first} and {place} are both {row.recording.id!r}; give each its own id or "
                "condition"
            )
        files = [_identity(found.get(side, found["x"])) for side in "xy"]
        if (first := seen.setdefault(frozenset(files), place)) != place:
            raise InputError(f"{first} and {place} have the same x and y, which would count twice")
    return rows


def _identity(source: Any) -> Any:
    if not isinstance(source, str):
        return id(source)
    return source if sources.is_url(source) else os.path.realpath(source)


def _matches(pattern: str) -> set[tuple[str, ...]]:
    """The values of the pattern's fields, in the order of `_LABELS`, for each file that fits."""
    filesystem, path = sources.locate(pattern)
    wild, exact, fields = "", "", set[str]()
    for number, part in enumerate(_FIELD.split(path.replace(os.sep, "/").rstrip("/"))):
        if number % 2:
            wild += "" if wild.endswith("*") else "*"
            exact += f"(?P={part})" if part in fields else f"(?P<{part}>[^/.][^/]*)"
            fields.add(part)
        else:
            wild, exact = wild + glob.escape(part), exact + re.escape(part)
    names = filesystem.glob(wild) if sources.is_url(pattern) else glob.glob(wild)
    found = (re.fullmatch(exact, name.replace(os.sep, "/")) for name in names)
    return {tuple(each[key] for key in _LABELS if key in fields) for each in found if each}


def _matching(patterns: dict[str, str]) -> list[Row]:
    """A row for each id that any pattern finds, so that a missing file is reported."""
    fields = {role: set(_FIELD.findall(pattern)) for role, pattern in patterns.items()}
    keys = [key for key in _LABELS if any(key in own for own in fields.values())]
    whole = [role for role in "xy" if fields.get(role) == {"id", *keys}]
    if not whole:
        raise UsageError(
            "the path of X or Y must hold {id}, and {condition} if any path does, as in "
            "sub-{id}/eeg.edf"
        )
    found: set[tuple[str, ...]] = set()
    for role in whole:
        if not (own := _matches(patterns[role])):
            raise InputError(f"no file matches {sources.shown(patterns[role])}")
        found |= own
    records = []
    for values in sorted(found):
        labels = dict(zip(keys, values, strict=True))
        paths = {role: _filled(pattern, labels) for role, pattern in patterns.items()}
        records.append((" ".join(values), labels | paths))
    return _checked(records)


def _filled(pattern: str, labels: dict[str, str]) -> str:
    return _FIELD.sub(lambda field: labels[field[1]], pattern)
