"""The page that shows a folder of results. It needs no network."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.resources import files
from typing import Any

import jinja2

from corrkit.batch.folder import Summary

_WIDTH, _HEIGHT = 300, 90


def _drawing(chart: dict[str, Any]) -> dict[str, Any]:
    """A chart's line and mark in the units of its SVG."""
    points = [(x, y) for x, y in zip(chart["x"], chart["y"], strict=True) if y is not None]
    across = [x for x, _ in points] + ([] if chart["mark"] is None else [chart["mark"]]) or [0]
    up = [0, *(y for _, y in points)]
    left, right, bottom, top = min(across), max(across), min(up), max(up)

    def x_at(x: float) -> float:
        return float(round((x - left) / ((right - left) or 1) * _WIDTH, 1))

    def y_at(y: float) -> float:
        return float(round((top - y) / ((top - bottom) or 1) * _HEIGHT, 1))

    return chart | {
        "line": " ".join(f"{x_at(x):g},{y_at(y):g}" for x, y in points),
        "mark": None if chart["mark"] is None else x_at(chart["mark"]),
        "zero": y_at(0),
        "limits": [f"{value:.4g}" for value in (left, right, top)],
    }


def page(
    summaries: Iterable[tuple[str, Summary]], rows: list[dict[str, Any]], columns: list[str]
) -> bytes:
    """The report. Every name and message in it is escaped, so that it stays text."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["drawing"] = _drawing
    template = environment.from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    by_folder = {row["output"]: row for row in rows}
    entries = (
        (by_folder[name], summary["corrkit"]) for name, summary in summaries if name in by_folder
    )
    failed = sum("error" in row for row in rows)
    text = template.render(entries=entries, columns=columns, count=len(rows), failed=failed)
    return text.encode(errors="backslashreplace")
