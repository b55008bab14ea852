"""``summary.csv`` and ``report.html``: every result in a folder, one row each."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any

from corrkit.batch import report
from corrkit.batch.folder import Folder, Summary, locked
from corrkit.batch.job import stamp_of
from corrkit.errors import UsageError
from corrkit.io.files import check_replaceable, write_bytes
from corrkit.io.secrets import redacted_error, shown
from corrkit.io.sources import locate
from corrkit.io.tables import write_csv

_FIRST_COLUMNS = ("input", "recipe", "output")
_LAST_COLUMNS = ("answer", "error")


def check_destination(out: str) -> None:
    """Refuse an output folder where writing would destroy a file that corrkit did not write."""
    filesystem, path = locate(out)
    try:
        if filesystem.isfile(path):
            raise UsageError(f"{shown(out)} is a file; the results need a folder")
        for name in ("summary.csv", "report.html"):
            check_replaceable(f"{out}/{name}")
    except OSError as error:
        message = f"cannot use {out} for the results: {error}"
        raise UsageError(redacted_error(message, [out])) from None


def _current(summary: Summary) -> Summary:
    """A summary, or an error in its place if a local file that it rests on has changed since."""
    for name, stamp in summary["corrkit"].get("stamps", {}).items():
        if os.path.isfile(name) and stamp_of(name) != stamp:
            error = f"{summary['input']}: {name} has changed since it was analysed; run it again"
            return {key: summary[key] for key in ("input", "recipe", "corrkit")} | {"error": error}
    return summary


def write(out: str, failures: dict[str, Summary]) -> None:
    """Rebuild both files. This run's `failures`, by folder, stand in for what the folders hold."""
    filesystem, path = locate(out)
    with locked(out, "tables"):
        listed = filesystem.ls(path, detail=False) if filesystem.exists(path) else []
        names = sorted({name.rstrip("/").rpartition("/")[2] for name in listed} | set(failures))

        def summaries() -> Iterator[tuple[str, Summary]]:
            found = ((name, failures.get(name) or Folder(out, name).summary()) for name in names)
            return ((name, _current(summary)) for name, summary in found if summary)

        rows = sorted((_row(*entry) for entry in summaries()), key=lambda row: row["input"])
        fixed = {*_FIRST_COLUMNS, *_LAST_COLUMNS}
        values = list(dict.fromkeys(key for row in rows for key in row if key not in fixed))
        columns = [*_FIRST_COLUMNS, *values, *_LAST_COLUMNS]
        write_csv(f"{out}/summary.csv", rows, columns, encoding="utf-8-sig")
        write_bytes(f"{out}/report.html", report.page(summaries(), rows, values))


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
