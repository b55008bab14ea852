"""``summary.csv`` and ``report.html``: every result in a folder, one row each."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from corrkit.archive import report
from corrkit.archive.folder import Folder, Summary, locked, write_whole
from corrkit.errors import UsageError
from corrkit.sources import locate

_FIRST_COLUMNS = ("input", "recipe", "output")
_LAST_COLUMNS = ("answer", "error")
_SIGNATURES = {"summary.csv": ",".join(_FIRST_COLUMNS).encode(), "report.html": report.SIGNATURE}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def check_destination(out: str) -> None:
    """Refuse an output folder where writing would destroy a file that corrkit did not write."""
    filesystem, path = locate(out)
    try:
        if filesystem.isfile(path):
            raise UsageError(f"{out} is a file; the results need a folder")
        for name, signature in _SIGNATURES.items():
            if not filesystem.exists(f"{path}/{name}"):
                continue
            if signature not in filesystem.cat_file(f"{path}/{name}", start=0, end=200):
                raise UsageError(
                    f"{out}/{name} is not corrkit's; move it, or choose another folder"
                )
    except OSError as error:
        raise UsageError(f"cannot use {out} for the results: {error}") from None


def write(out: str, failures: dict[str, Summary]) -> None:
    """Rebuild both files. This run's `failures`, by folder, stand in for what the folders hold."""
    filesystem, path = locate(out)
    with locked(out, "tables"):
        listed = filesystem.ls(path, detail=False) if filesystem.exists(path) else []
        names = sorted({name.rstrip("/").rpartition("/")[2] for name in listed} | set(failures))

        def summaries() -> Iterator[tuple[str, Summary]]:
            found = ((name, failures.get(name) or Folder(out, name).summary()) for name in names)
            return ((name, summary) for name, summary in found if summary)

        rows = sorted((_row(*entry) for entry in summaries()), key=lambda row: row["input"])
        fixed = {*_FIRST_COLUMNS, *_LAST_COLUMNS}
        values = list(dict.fromkeys(key for row in rows for key in row if key not in fixed))
        write_whole(f"{out}/summary.csv", _as_csv(rows, [*_FIRST_COLUMNS, *values, *_LAST_COLUMNS]))
        write_whole(f"{out}/report.html", report.page(summaries(), rows, values))


def _row(name: str, summary: Summary) -> dict[str, Any]:
    """A summary with a column for each number: a point becomes x and y, and a list its length."""
    row: dict[str, Any] = {"output": name}
    for key, value in summary.items():
        numbers = isinstance(value, list) and all(isinstance(v, int | float) for v in value)
        if numbers and len(value) == 2:
            row |= {f"{key}_x": value[0], f"{key}_y": value[1]}
        elif isinstance(value, list):
            row[key] = json.dumps(value) if numbers and value else len(value)
        elif not isinstance(value, dict):
            row[key] = value
    return row


def _as_csv(rows: list[dict[str, Any]], columns: list[str]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="backslashreplace")


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if risky else value
