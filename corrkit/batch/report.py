"""The page on which people review a folder of results. It needs no network.

The page holds the results as JSON, and its script builds only the rows in view.
"""

from __future__ import annotations

import base64
import hashlib
import json
import string
from importlib.resources import files
from typing import Any

import numpy as np

Entry = dict[str, Any]

_WIDTH, _HEIGHT = 300, 90
_DEFAULT_COLUMNS = 6
_MOST_POINTS = 200
_TEXTS = "input", "recipe", "answer", "error"
_WORST_FIRST = "fail", "error", "unknown", "pass", "none"


def entry(folder: str, cells: dict[str, Any], details: dict[str, Any]) -> Entry:
    """What the page shows of one summary: its values, and what stands under its key ``corrkit``."""
    values = {key: value for key, value in cells.items() if key not in _TEXTS}
    about = {"folder": folder, **{key: cells[key] for key in _TEXTS if key in cells}}
    if "error" in cells:
        return about | {"status": "error", "severity": 0, "values": {}, "columns": []}
    judged = values.get("verdict") in ("pass", "fail", "unknown")
    status = values.pop("verdict") if judged else "none"
    first = [key for key in values if key != "q_value"][:_DEFAULT_COLUMNS]
    return about | {
        "status": status,
        "severity": details.get("severity") or 0,
        "values": values,
        "columns": details.get("columns") or [{"key": key, "heading": key} for key in first],
        "charts": list(filter(None, map(_drawing, details.get("charts", ())))),
        **{key: details[key] for key in ("files", "picture", "previews") if details.get(key)},
        "timeline": [s for s in details.get("timeline", ()) if None not in (s["start"], s["end"])],
    }


def _drawing(chart: dict[str, Any]) -> dict[str, Any] | None:
    """A chart in the units of its SVG. A long one keeps the highest and lowest of each part."""
    points = np.array([chart["x"], chart["y"]], float)
    x, y = points[:, np.isfinite(points).all(axis=0)]
    if not len(x):
        return None
    marks = [] if chart["mark"] is None else [chart["mark"]]
    left, right = min([x.min(), *marks]), max([x.max(), *marks])
    bottom, top = min(0, y.min()), max(0, y.max())
    if len(x) > _MOST_POINTS:
        size = -(-2 * len(x) // _MOST_POINTS)
        parts = np.concatenate([y, np.full(-len(y) % size, y[-1])]).reshape(-1, size)
        extremes = np.arange(0, len(y), size) + np.array([parts.argmin(1), parts.argmax(1)])
        kept = np.unique([0, *extremes.ravel().tolist(), len(y) - 1])
        x, y = x[kept], y[kept]
    across, down = _WIDTH / ((right - left) or 1), _HEIGHT / ((top - bottom) or 1)
    line = np.rint([(x - left) * across, (top - y) * down]).astype(int)
    return {
        "title": chart["title"],
        "label": chart["x_label"],
        "line": line.T.ravel().tolist(),
        "mark": round((marks[0] - left) * across) if marks else None,
        "zero": round(top * down),
        "limits": [f"{value:.4g}" for value in (left, right, top)],
    }


def page(entries: list[Entry]) -> bytes:
    """The report, with the worst first. No name or message in it can become markup or code."""
    layouts: dict[str, int] = {}
    rows = [
        row | {"columns": layouts.setdefault(json.dumps(row["columns"]), len(layouts))}
        for row in sorted(entries, key=lambda e: (_WORST_FIRST.index(e["status"]), -e["severity"]))
    ]
    content = {"layouts": list(map(json.loads, layouts)), "rows": rows}
    template, script = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("report.html", "report.js")
    )
    text = string.Template(template).substitute(
        results=json.dumps(content, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return text.encode()
