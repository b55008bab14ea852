"""The figure of a study."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from corrkit.groups.estimates import by_id, mean_and_error
from corrkit.plots.cells import draw_cells, literal
from corrkit.timebase.durations import unit_for


def draw(path: Path, data: xr.Dataset, values: dict[str, Any], level: float) -> None:
    """The effect against lag, each row's effect, and the map if there are several cells."""
    cells = _plane(data, values["best_cell"] or {})
    figure = Figure((13 if cells else 9, 4), layout="constrained")
    by_lag, by_row, *by_cell = figure.subplots(1, 3 if cells else 2)
    label = f"{values['measure']} above {values['null']}"
    _draw_lags(by_lag, data, values)
    by_lag.set(title=f"Mean and 95% interval (p = {values['p_value']:.2g})", ylabel=label)
    _draw_rows(by_row, data)
    differ = values.get("contrast")
    by_row.set(title="Each row" + (f" (contrast: p = {differ['p_value']:.2g})" if differ else ""))
    if cells:
        draw_cells(by_cell[0], cells["map"].rename(label), cells["map_p_value"] <= level)
        by_cell[0].set(title="At the group's lag; marks beat chance")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # glyphs the font lacks
        figure.savefig(path, dpi=100)


def _plane(data: xr.Dataset, best: dict[str, Any]) -> xr.Dataset | None:
    """The map through the best cell, along its two longest dims other than a channel's aspects."""
    sizes = data["map"].sizes
    dims = [dim for dim in sizes if sizes[dim] > 1 and not str(dim).startswith("aspect")]
    shown = sorted(dims, key=lambda dim: -sizes[dim])[:2]
    through = {dim: data.get_index(dim).get_loc(at) for dim, at in best.items() if dim not in shown}
    return data[["map", "map_p_value"]].isel(through) if shown else None


def _by_condition(data: xr.Dataset) -> dict[str, xr.Dataset]:
    named = data["condition"].to_numpy()
    return {str(name): data.isel(row=named == name) for name in dict.fromkeys(named)}


def _draw_lags(axes: Axes, data: xr.Dataset, values: dict[str, Any]) -> None:
    unit, size = unit_for(float(data["lag"].max()))
    lags, lines = data["lag"].to_numpy() / size, {}
    for name, own in _by_condition(data).items():
        mean, error = mean_and_error(by_id(own["row_by_lag"].to_numpy(), own["id"].to_numpy()))
        (lines[literal(name)],) = axes.plot(lags, mean, marker="." if len(lags) < 30 else "")
        axes.fill_between(lags, mean - error, mean + error, alpha=0.25, linewidth=0)
    axes.axhline(0, color="grey", linewidth=0.8)
    if values["found"] and values["consistent"]:
        axes.axvline(values["lag_ms"] / 1000 / size, color="grey", linewidth=0.8, linestyle=":")
    axes.set(xlabel=f"lag ({unit}); positive: y is late")
    if "" not in lines:
        axes.legend(list(lines.values()), list(lines), loc="upper left")


def _draw_rows(axes: Axes, data: xr.Dataset) -> None:
    conditions, ids = _by_condition(data), np.unique(data["id"])
    aside = dict(zip(ids, np.linspace(-0.12, 0.12, len(ids)), strict=True))
    tracks: dict[str, list[tuple[float, float]]] = {}
    for place, own in enumerate(conditions.values()):
        names, effects = own["id"].to_numpy(), own["row_effect"].to_numpy()
        across = [place + aside[name] for name in names]
        axes.plot(across, effects, "o", color=f"C{place}", markersize=4)
        axes.errorbar(place + 0.25, *mean_and_error(effects), fmt="s", color="black", capsize=3)
        for name, *point in zip(names, across, effects, strict=True):
            tracks.setdefault(name, []).append((point[0], point[1]))
    for track in tracks.values():
        axes.plot(*np.transpose(track), color="grey", linewidth=0.5, zorder=0)
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set_xticks(range(len(conditions)), [literal(name) or "all rows" for name in conditions])
    axes.set(xlim=(-0.5, len(conditions) - 0.4), ylabel="effect")
