"""The picture of a comparison."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import corrkit
from corrkit import Evidence
from corrkit_compare.sides import moment

_POINTS = 1000
_MOST_LABELS = 24


def _literal(text: str) -> str:
    return (text if len(text) <= 24 else f"{text[:23]}…").replace("$", r"\$")


def draw(
    path: Path,
    evidence: Evidence,
    level: float,
    lag: float,
    over_time: xr.DataArray,
    rows: list[dict[str, Any]],
    names: tuple[str, str],
) -> None:
    """Evidence against lag, the best pair's score over time, and every pair's score."""
    figure = Figure((13 if rows[1:] else 8.5, 4), layout="constrained")
    by_lag, by_time, *by_pair = figure.subplots(1, 3 if rows[1:] else 2)
    corrkit.draw_lags(by_lag, evidence, lag, level)
    by_lag.set(title="Over lags")

    every, start = -(-len(over_time) // _POINTS), float(over_time["time"][0])
    shown = xr.concat([block[::every] for block in corrkit.in_blocks(over_time)], "time")
    dated = not moment(start).endswith(" s")
    by_time.plot(shown["time"] - dated * int(start), shown, linewidth=1)
    by_time.set(
        title=f"{_literal(names[0])} with {_literal(names[1])}",
        xlabel=f"seconds after {moment(start)}" if dated else "seconds",
        ylabel="score",
    )
    if by_pair:
        _draw_pairs(figure, by_pair[0], rows)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # glyphs the font lacks
        figure.savefig(path, dpi=100)


def _draw_pairs(figure: Figure, axes: Any, rows: list[dict[str, Any]]) -> None:
    """The channels that take part in the best pairs, as many as can be labelled."""
    xs, ys = (sorted([*dict.fromkeys(row[side] for row in rows)][:_MOST_LABELS]) for side in "xy")
    scores = {(row["x"], row["y"]): row["score"] for row in rows}
    table = [[scores.get((x, y), np.nan) for y in ys] for x in xs]
    figure.colorbar(axes.imshow(table, cmap="Blues", vmin=0, aspect="auto"), label="score")
    axes.set_xticks(range(len(ys)), map(_literal, ys), rotation=90 if ys[3:] else 0, fontsize=7)
    axes.set_yticks(range(len(xs)), map(_literal, xs), fontsize=7)
    axes.set(title="Each pair at its best lag", xlabel="Y", ylabel="X")
