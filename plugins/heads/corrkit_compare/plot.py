"""The picture of a comparison."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import corrkit
from corrkit import Evidence, literal
from corrkit_compare.tables import cell_dims, names_of

Sides = tuple[xr.DataArray, xr.DataArray]

_POINTS = 1000


def draw(
    path: Path,
    evidence: Evidence,
    level: float,
    lag: float,
    over_time: xr.DataArray,
    table: xr.Dataset,
    sides: Sides,
    names: tuple[str, str],
    since: str | None,
) -> None:
    """Evidence against lag, the best pair's score over time, and every pair's score.

    `since` is the date of the first score, if the times are dates.
    """
    several = table["pair_score"].size > 1
    figure = Figure((13 if several else 8.5, 4), layout="constrained")
    by_lag, by_time, *by_pair = figure.subplots(1, 2 + several)
    corrkit.draw_lags(by_lag, evidence, lag, level)
    by_lag.set(title="Over lags")

    every, start = -(-len(over_time) // _POINTS), float(over_time["time"][0])
    shown = xr.concat([block[::every] for block in corrkit.in_blocks(over_time)], "time")
    times = shown["time"].to_numpy() - (np.floor(start) if since else 0)
    unit, size = corrkit.unit_for(np.abs(times).max() / 2)
    by_time.plot(times / size, shown, linewidth=1)
    by_time.set(
        title=f"{literal(names[0])} with {literal(names[1])}",
        xlabel=f"{unit} after {since}" if since else f"time ({unit})",
        ylabel="score",
    )
    if several:
        _draw_pairs(by_pair[0], table, sides, evidence.search.level)
    _save(figure, path)


def draw_many(
    path: Path,
    curve: xr.DataArray,
    table: xr.Dataset,
    sides: Sides,
    names: tuple[str, str],
    level: float,
) -> None:
    """The best pair's correlation against lag, and every pair's as a matrix or a map."""
    figure = Figure((13, 6.5 - 2 * ("correlation" in table)), layout="constrained")
    by_lag, by_pair = figure.subplots(1, 2, width_ratios=[1, 2])
    unit, size = corrkit.unit_for(float(curve["lag"].max()))
    by_lag.plot(curve["lag"] / size, curve, marker="." if len(curve) < 30 else "")
    by_lag.set(
        title=f"{literal(names[0])}\nwith {literal(names[1])}",
        xlabel=f"lag ({unit}); positive: y is late",
        ylabel="correlation",
    )
    _draw_pairs(by_pair, table, sides, level)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # glyphs the font lacks
        figure.savefig(path, dpi=100)


def _draw_pairs(axes: Axes, table: xr.Dataset, sides: Sides, level: float) -> None:
    """A field as a map, and any other cells as a matrix."""
    found = table["pair_p_value"] <= level
    if "correlation" in table and (plane := table["correlation"].squeeze(drop=True)).ndim == 2:
        corrkit.draw_cells(axes, plane, found.any(set(found.dims) - set(plane.dims)))
        lag = corrkit.format_duration(plane.attrs["lag_ms"] / 1000)
        axes.set(title=f"At a lag of {lag}; marks beat chance")
        return
    labels = {side: names_of(cells, side) for cells, side in zip(sides, "XY", strict=True)}
    dims = [dim for cells in sides for dim in cell_dims(cells)]
    scores, marks = (
        xr.DataArray(v.transpose(*dims).data.reshape(len(labels["X"]), -1), labels, name="score")
        for v in (table["pair_score"], found)
    )
    corrkit.draw_cells(axes, scores, marks)
    axes.set(title="Each pair at its best lag; marks beat chance")
