"""A trial's result for each pair of channels."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import corrkit
from corrkit_compare.trials import Trial

_ASPECTS = "aspect_x", "aspect_y"
_SAMPLED_WINDOWS = 64


def full_scores(trial: Trial) -> xr.DataArray:
    """What each pair would score if its two sides were alike, so that HSIC runs from 0 to 1."""
    recipe, full = trial.job.recipe, xr.DataArray(1.0)
    for stream in (trial.job.x, trial.job.y) if recipe.measure.name == "hsic" else ():
        sample = corrkit.sample_of(stream)
        size = min(corrkit.frames(recipe.window, trial.job.clock.step), max(4, len(sample) // 3))
        own = corrkit.correspond(sample, sample, recipe.measure, size)
        own = own.sum("time") / own.count("time").clip(1)
        full = full * own.where(own > 1e-9) ** 0.5
    return full


def by_pair(trial: Trial, full: xr.DataArray, tests: int) -> xr.Dataset:
    """Each pair's score, lag and p-value where it stands highest above chance."""
    evidence = trial.evidence
    hidden = [dim for dim in _ASPECTS if dim in evidence.z.dims]
    at: Any = evidence.z.fillna(-np.inf).argmax(["lag", *hidden])
    score = (evidence.score / full).isel(at)
    p_values = evidence.cell_p_values.isel({dim: at[dim] for dim in hidden})
    table = {
        "pair_score": score,
        "pair_p_value": (p_values * tests).clip(max=1),
        "pair_lag_ms": (1000 * score["lag"]).where(score.notnull()),
        **{f"pair_{dim}": score[dim].astype(object) for dim in hidden},
    }
    return xr.Dataset({name: values.reset_coords(drop=True) for name, values in table.items()})


def name_of(stream: xr.DataArray, place: dict[Any, int], side: str) -> str:
    """A cell in words: a channel's name, or a place in the picture."""
    dims = [dim for dim in stream.dims[1:-1] if dim not in _ASPECTS]
    labels = [stream[dim].to_numpy()[place[dim]] for dim in dims]
    if all(isinstance(label, str) for label in labels):
        return " ".join(labels) or side
    words = (
        f"{str(dim).split('_')[0]} {label:.2g}" for dim, label in zip(dims, labels, strict=True)
    )
    return f"{side} at {', '.join(reversed([*words]))}"


def rows_of(trial: Trial, pairs: xr.Dataset) -> list[dict[str, Any]]:
    """A row for each pair, the best first."""
    dims = pairs["pair_score"].dims
    columns = {key: pairs[f"pair_{key}"].to_numpy() for key in ("score", "p_value", "lag_ms")}
    rows = []
    for index in np.ndindex(columns["score"].shape):
        place = dict(zip(dims, index, strict=True))
        names = {"x": name_of(trial.job.x, place, "X"), "y": name_of(trial.job.y, place, "Y")}
        rows.append(names | {key: float(f"{v[index]:.5g}") for key, v in columns.items()})
    return sorted(rows, key=lambda row: -np.nan_to_num(row["score"], nan=-np.inf))


def write_rows(rows: list[dict[str, Any]], path: Path) -> None:
    """As CSV, in which no channel's name is a spreadsheet's formula."""
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        for row in rows:
            table.writerow(row | {k: f"'{row[k]}" for k in "xy" if row[k][0] in "=+-@\t\r"})
