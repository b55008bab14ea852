"""Name cells, and list and map their pairs."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import corrkit
from corrkit import Job
from corrkit_compare.sides import cells_of, is_one_set, sort_of
from corrkit_compare.trials import ASPECTS, CellIndex

LISTED_MATCHES = 32
_LISTED_PAIRS = 100_000
_KEYS = "score", "p_value", "lag_ms"


def cell_dims(stream: xr.DataArray) -> list[Any]:
    """The dims that tell one channel or place from another."""
    return [dim for dim in stream.dims if dim not in ("time", "feature", *ASPECTS)]


def names_of(stream: xr.DataArray, side: str) -> list[str]:
    """Each cell in words: a channel's name, or a place in a picture or a field."""
    dims = cell_dims(stream)
    axes = [stream.get_index(dim).tolist() for dim in dims]
    if all(isinstance(labels[0], str) for labels in axes):
        return [" ".join(labels) or side for labels in itertools.product(*axes)]
    plain = [str(dim).removesuffix(f"_{side.lower()}") for dim in dims]
    picture = plain == ["y", "x"]
    form = ".2g" if picture and max(axes[1]) <= 1 else ".8g"
    words = [
        [f"{name} {label:{form * isinstance(label, float)}}" for label in labels]
        for name, labels in zip(plain, axes, strict=True)
    ]
    order = slice(None, None, -1 if picture else 1)
    return [f"{side} at {', '.join(each[order])}" for each in itertools.product(*words)]


def name_of(stream: xr.DataArray, place: CellIndex, side: str) -> str:
    """One cell in words."""
    dims = cell_dims(stream)
    at = (
        np.ravel_multi_index([place[d] for d in dims], [stream.sizes[d] for d in dims])
        if dims
        else 0
    )
    return names_of(stream, side)[int(at)]


def listed(
    path: Path, job: Job, table: xr.Dataset, sides: tuple[xr.DataArray, xr.DataArray]
) -> dict[str, Any]:
    """Write a row for each pair, the best first. Give the counts, and each X's best partner."""
    xs, ys = map(names_of, sides, "XY")
    dims = [dim for side in sides for dim in cell_dims(side)]
    columns = {k: table[f"pair_{k}"].transpose(*dims).data.reshape(len(xs), -1) for k in _KEYS}
    sizes = np.abs(columns["score"]) if _has_sign(job, table) else columns["score"]
    found, counted = columns["p_value"] <= job.recipe.search.level, np.ones(sizes.shape, bool)
    sizes = np.nan_to_num(sizes, nan=-np.inf)
    if job.recipe.search.distinct:
        counted = np.array(xs)[:, None] != ys
    if is_one_set(job):
        counted = np.triu(counted)

    def row(x: int, y: int) -> dict[str, Any]:
        return {"x": xs[x], "y": ys[y]} | {k: float(f"{v[x, y]:.5g}") for k, v in columns.items()}

    places = np.argwhere(counted)[np.argsort(-sizes[counted], kind="stable")[:_LISTED_PAIRS]]
    corrkit.write_csv(path, (row(*place) for place in places), ["x", "y", *_KEYS])
    leading = np.argsort(-sizes.max(axis=1), kind="stable")[:LISTED_MATCHES]
    return {
        "matches": [row(x, int(sizes[x].argmax())) for x in leading],
        "pair_count": int((counted & np.isfinite(columns["score"])).sum()),
        "pairs_found": int((counted & found).sum()),
    }


def _has_sign(job: Job, table: xr.Dataset) -> bool:
    return job.recipe.measure.signed or "pair_rate_hz" in table


def with_map(job: Job, table: xr.Dataset, best: CellIndex, lag: float) -> xr.Dataset:
    """Add a field's plain correlation with the other side's best channel, at one lag."""
    chains = job.recipe.x, job.recipe.y
    if any(sort_of(job, chain) != "sensor" for chain in chains):
        return table
    cells = [chain.renamed(cells_of(job, chain)) for chain in chains]
    gridded = [sum(each.sizes[dim] > 1 for dim in cell_dims(each)) > 1 for each in cells]
    if sum(gridded) != 1 or any(each.sizes.get("feature", 1) > 1 for each in cells):
        return table
    plain = job.changed(rate=None, max_rate=None)
    x, y = (plain.stream(c.model_copy(update={"steps": ()}), cached=False) for c in chains)
    field, other = (x, y) if gridded[0] else (y, x)
    shift = round(lag / plain.clock.step) * (-1 if gridded[0] else 1)
    index = other.isel(best, missing_dims="ignore", drop=True).compute().shift(time=shift)
    found = corrkit.correspond(field, index, "pearson", None)
    return table.assign(correlation=found.assign_attrs(lag_ms=abs(shift) and 1000 * lag))
