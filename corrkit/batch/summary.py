"""``summary.csv`` and ``report.html``: every result in a folder, one row each."""

from __future__ import annotations

import json
import os
from typing import Any

from corrkit.batch import report
from corrkit.batch.folder import Folder, Summary, locked
from corrkit.batch.signals import stamp_of
from corrkit.errors import UsageError
from corrkit.interfaces.head import Head
from corrkit.io.files import check_replaceable, write_bytes
from corrkit.io.secrets import redacted, redacted_error, shown
from corrkit.io.sources import is_web, locate
from corrkit.io.tables import write_csv

Row = dict[str, Any]
_Listed = tuple[Row, report.Entry]

_FIRST_COLUMNS = ("input", "recipe", "output")
_LAST_COLUMNS = ("answer", "error")


def check_destination(out: str) -> None:
    """Refuse an output folder where writing would destroy a file that corrkit did not write."""
    if is_web(out):
        raise UsageError(f"{shown(out)} is a web address; the results need a folder or a bucket")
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

        found = ((name, failures.get(name) or Folder(out, name).summary()) for name in names)
        # Each summary is cut down as it is read: its charts are most of its size.
        alike: dict[Any, list[_Listed]] = {}
        for name, summary in found:
            if summary:
                stamps = frozenset(summary["corrkit"].get("stamps", {}).items())
                own = alike.setdefault((summary["input"], summary["recipe"], stamps), [])
                own.append(_row_and_entry(name, _current(summary)))
        pairs = [pair for own in alike.values() for pair in _without_repeats(own)]
        pairs.sort(key=lambda pair: (pair[0]["input"], pair[0]["output"]))
        rows = with_q_values([row for row, _ in pairs])
        fixed = {*_FIRST_COLUMNS, *_LAST_COLUMNS}
        values = list(dict.fromkeys(key for row in rows for key in row if key not in fixed))
        columns = [*_FIRST_COLUMNS, *values, *_LAST_COLUMNS]
        write_csv(f"{out}/summary.csv", rows, columns, encoding="utf-8-sig")
        for row, (_, entry) in zip(rows, pairs, strict=True):
            entry["values"] |= {"q_value": row["q_value"]} if "q_value" in row else {}
        write_bytes(f"{out}/report.html", report.page([entry for _, entry in pairs]))


def _without_repeats(listed: list[_Listed]) -> list[_Listed]:
    """Of the results for one recording, those that no other repeats and adds to.

    A check that is run again with ``--fix`` would otherwise count every recording twice.
    """
    if "://" not in listed[0][0]["input"]:  # URLs that read alike may differ in their queries
        listed = [*{row.get("error") or row["output"]: (row, e) for row, e in listed}.values()]
    facts = [
        {(key, repr(value)) for key, value in row.items() if key not in ("output", "answer")}
        | set(entry.get("files", ()))
        for row, entry in listed
    ]
    return [
        pair for pair, own in zip(listed, facts, strict=True) if not any(own < f for f in facts)
    ]


def with_q_values(rows: list[Row]) -> list[Row]:
    """Put Benjamini and Hochberg's q-value after each p-value. A recipe's rows are one family.

    A row with no p-value was not tested, and does not count. A head's own q-value stands.
    """
    families: dict[Any, list[int]] = {}
    for index, row in enumerate(rows):
        if isinstance(row.get("p_value"), int | float):
            families.setdefault(row.get("recipe"), []).append(index)
    q_values: dict[int, float] = {}
    for family in families.values():
        least = 1.0
        ranked = enumerate(sorted(family, key=lambda index: rows[index]["p_value"]), 1)
        for rank, index in reversed(list(ranked)):
            least = min(least, rows[index]["p_value"] * len(family) / rank)
            q_values[index] = float(f"{least:.12g}")
    result = []
    for index, row in enumerate(rows):
        items = list(row.items())
        if "p_value" in row and "q_value" not in row:
            items.insert(list(row).index("p_value") + 1, ("q_value", q_values.get(index)))
        result.append(dict(items))
    return result


def _row_and_entry(name: str, summary: Summary) -> _Listed:
    """A summary for the table, where a point becomes x and y, and for the report."""
    row: Row = {"output": name}
    cells: Row = {}
    for key, value in summary.items():
        if isinstance(value, dict):
            continue
        cells[key] = redacted(_cell(value))  # release 0.1.0 left URLs whole in its errors
        if key not in summary["corrkit"].get("points", Head.points):
            row[key] = cells[key]
            if isinstance(value, list) and isinstance(row[key], str):
                cells[key] = redacted(value)  # the page lists them with no brackets or quotes
        elif value is None or (isinstance(value, list) and len(value) == 2):
            row[f"{key}_x"], row[f"{key}_y"] = cells[key] = value or (None, None)
        else:
            row[key] = cells[key]
    return row, report.entry(name, cells, summary["corrkit"])


def _cell(value: Any) -> Any:
    """A list of numbers or of words as JSON, and any other list as its length."""
    if not isinstance(value, list):
        return value
    plain = value and all(isinstance(item, int | float | str) for item in value)
    return json.dumps(value, ensure_ascii=False) if plain else len(value)
