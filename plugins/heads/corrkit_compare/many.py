"""Compare more pairs than the search can test: hundreds of channels, or a field and an index."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array, Chain, InputError, Job
from corrkit_compare.correlations import Columns, Correlations, curve_of
from corrkit_compare.sides import cells_of, is_one_set, sort_of
from corrkit_compare.trials import ASPECTS, ENVELOPE_WEIGHT, SHARPER, CellIndex

_MOST_PAIRS = 1 << 21
_TILE_CELLS, _TILE_VALUES = 2048, 1 << 22
_HELD_VALUES = 1 << 25  # frames times cells of a side that is in memory whole
_FOUND = 1e9  # a merit above any t: what is significant comes first
_FURTHEST = 256  # frames of lag; beyond that, a coarser time scale does the search


def are_many(job: Job, most: int) -> bool:
    """Whether a comparison is one of plain correlations, for the number of its pairs."""
    recipe = job.recipe
    chains, usual = (recipe.x, recipe.y), corrkit.load_recipe("compare").measure
    if recipe.measure.name != "pearson" and recipe.measure != usual:
        return False
    if any(sort_of(job, chain) != "sensor" for chain in chains):
        return False
    x, y = (cells_of(job, chain) for chain in chains)
    single = all(each.sizes.get("feature", 1) == 1 for each in (x, y))
    return single and x.size * y.size > most


def trials_of(jobs: list[Job]) -> list[Job]:
    """Those trials that fit in memory and have few enough lags, as ones of correlations."""
    sizes = sorted(cells_of(jobs[0], chain).size for chain in (jobs[0].recipe.x, jobs[0].recipe.y))
    if math.prod(sizes) > _MOST_PAIRS:
        raise InputError(
            f"{sizes[0]} by {sizes[1]} cells are over {_MOST_PAIRS} pairs; choose fewer with "
            "--x-columns and --y-columns"
        )
    held = sizes[0] + sizes[1] * (sizes[1] <= _TILE_CELLS)
    if not (fitting := [job for job in jobs if held * len(job.clock) <= _HELD_VALUES]):
        raise InputError(f"it is too long for {held} channels; choose fewer, or set a lower rate")
    coarsest = fitting[-1].recipe.rate
    near = [job for job in fitting if reach_of(job) <= _FURTHEST or job.recipe.rate == coarsest]
    return [job.changed(measure=corrkit.measure("pearson")) for job in near]


def reach_of(job: Job) -> int:
    return min(corrkit.frames(job.recipe.search.max_lag, job.clock.step), len(job.clock) // 4)


def cells(job: Job) -> tuple[xr.DataArray, xr.DataArray]:
    """The cells of X and of Y, with the dims that they have in the result."""
    x, y = (
        chain.renamed(cells_of(job, chain)).isel(feature=0, drop=True, missing_dims="ignore")
        for chain in (job.recipe.x, job.recipe.y)
    )
    return x, y


def place_of(best: Best) -> CellIndex:
    """The best pair's position along each of those dims."""
    return {
        dim: int(at)
        for side, flat in zip(cells(best.job), best.place, strict=True)
        for dim, at in zip(side.dims, np.unravel_index(flat, side.shape or 1), strict=False)
    }


def _by_aspect(stream: xr.DataArray) -> Array:
    """(time, cells, aspects)."""
    if stream.sizes["feature"] > 1:
        raise InputError("among so many pairs, each cell needs a single feature")
    aspects = math.prod(stream.sizes.get(dim, 1) for dim in ("aspect", *ASPECTS))
    return np.asarray(stream.to_numpy().reshape(len(stream), -1, aspects))


def _tiles(jobs: list[Job], side: str) -> Iterator[Iterator[Array]]:
    """For each run of a side's cells, its streams (time, cells, aspects) in each trial."""
    first = jobs[0]
    chain = first.recipe.named_chains[side]
    if (size := cells_of(first, chain).size) <= _TILE_CELLS:
        yield (_by_aspect(job.stream(side)) for job in jobs)
        return
    # Stores are cut along time, so one pass puts the samples in an order that serves each tile.
    samples = first.stream(Chain(**dict(chain) | {"steps": ()}), cached=False)
    count, width = len(samples), max(16, min(_TILE_CELLS, _TILE_VALUES // len(samples)))
    with tempfile.TemporaryFile(dir=first.folder) as file:
        done = 0
        for block in corrkit.in_blocks(samples):
            flat = block.to_numpy().reshape(len(block), size)
            for start in range(0, size, width):
                part = flat[:, start : start + width]
                file.seek(samples.dtype.itemsize * (start * count + done * part.shape[1]))
                file.write(part.astype(samples.dtype).tobytes())
            done += len(block)
        file.seek(0)
        for start in range(0, size, width):
            length = samples.dtype.itemsize * count * min(width, size - start)
            values = np.frombuffer(file.read(length), samples.dtype).reshape(count, -1)
            tile = xr.DataArray(values, {"time": first.clock.times}, ("time", "cell"))
            yield _extracted(tile, jobs, side)


def _extracted(tile: xr.DataArray, jobs: list[Job], side: str) -> Iterator[Array]:
    for job in jobs:
        yield _by_aspect(
            corrkit.extract(tile, *job.recipe.named_chains[side].steps, clock=job.clock)
        )


@dataclass(frozen=True)
class Best:
    """The pair that stands highest above chance, and its correlation at each lag."""

    merit: float
    place: tuple[int, int]
    """Among the flattened cells of X and of Y."""
    job: Job
    aspects: tuple[int, int]
    series: tuple[Array, Array]

    @property
    def curve(self) -> xr.DataArray:
        """(lag,)."""
        reach = reach_of(self.job)
        lags = np.arange(-reach, reach + 1) * self.job.clock.step
        return xr.DataArray(curve_of(*self.series, reach), {"lag": lags})


def _one_trial(job: Job, x: Array, y: Array, tests: float) -> dict[str, Array]:
    """Each pair of cells (x, y) in its best aspects, with its p-value corrected for `tests`."""
    a, reach = Columns.of(x.reshape(len(x), -1)), reach_of(job)
    found = Correlations.of(a, a if y is x else Columns.of(y.reshape(len(y), -1)), reach)
    # Where a level does nearly as well as an envelope, it wins.
    weights = np.outer(*(ENVELOPE_WEIGHT ** np.arange(side.shape[2]) for side in (x, y))).ravel()

    def by_pair(values: Array) -> Array:
        shaped = values.reshape(*x.shape[1:], *y.shape[1:]).transpose(0, 2, 1, 3)
        return np.asarray(shaped.reshape(x.shape[1], y.shape[1], -1))

    p_values = (by_pair(found.p_value) * (tests * (2 * reach + 1) * len(weights))).clip(max=1)
    merit = by_pair(found.t) * weights + _FOUND * (p_values <= job.recipe.search.level)
    at = merit.argmax(axis=2)[..., None]
    tables = {
        "score": by_pair(found.r),
        "p_value": p_values,
        "lag_ms": by_pair(found.lag) * (1000 * job.clock.step),
        "t": by_pair(found.t) * weights,
    }
    chosen = {key: np.take_along_axis(table, at, 2)[..., 0] for key, table in tables.items()}
    return chosen | {"aspects": at[..., 0]}


def _most_telling(trials: list[dict[str, Array]], level: float) -> dict[str, Array]:
    """For each pair, the sharpest trial that is significant and not far behind the strongest."""
    tables = {key: np.array([trial[key] for trial in trials]) for key in trials[0]}
    found = tables["p_value"] <= level
    strong = found & (tables["t"] >= SHARPER * (tables["t"] * found).max(axis=0))
    # The others get the sharpest trial, where chance makes the least of them.
    at = np.where(found.any(axis=0), strong.argmax(axis=0), np.isfinite(tables["score"]).argmax(0))
    chosen = {key: np.take_along_axis(table, at[None], 0)[0] for key, table in tables.items()}
    return chosen | {"trial": at, "p_value": np.fmin.reduce(tables["p_value"])}


def correlated(jobs: list[Job]) -> tuple[xr.Dataset, Best]:
    """Every pair's correlation, lag and corrected p-value in these trials, and the best pair."""
    first, recipe = jobs[0], jobs[0].recipe
    x, y = cells(first)
    alike, one_set = _alike(x, y, recipe.search.distinct), is_one_set(first)
    tests, swapped = len(jobs) * (~alike).sum() / (1 + one_set), x.size < y.size
    larger, smaller = "yx" if swapped else "xy"
    held = [None if one_set else _by_aspect(job.stream(smaller)) for job in jobs]
    parts, bests, start = [], [], 0
    for streams in _tiles(jobs, larger):
        sides = [
            (own, own) if other is None else (other, own) if swapped else (own, other)
            for own, other in zip(streams, held, strict=True)
        ]
        trials = [_one_trial(job, *own, tests) for job, own in zip(jobs, sides, strict=True)]
        part = _most_telling(trials, recipe.search.level)
        corner = (0, start) if swapped else (start, 0)
        skipped = alike[corner[0] :, corner[1] :][: part["t"].shape[0], : part["t"].shape[1]]
        for key in "score", "p_value":
            part[key] = np.where(skipped, np.nan, part[key])
        bests += _best_of(part, corner, jobs, sides)
        parts.append(part)
        start += part["t"].shape[swapped]
    if not bests:
        raise InputError("nothing changes in one of the two while both are recorded")
    whole = {key: np.concatenate([part[key] for part in parts], int(swapped)) for key in parts[0]}
    whole["rate_hz"] = np.array([job.clock.rate for job in jobs])[whole["trial"]]
    known, dims = np.isfinite(whole["score"]), (*x.dims, *y.dims)
    table = {
        f"pair_{key}": (dims, np.where(known, whole[key], np.nan).reshape(x.shape + y.shape))
        for key in ("score", "p_value", "lag_ms", "rate_hz")
    }
    return xr.Dataset(table, {**x.coords, **y.coords}), max(bests, key=lambda best: best.merit)


def _alike(x: xr.DataArray, y: xr.DataArray, dim: str | None) -> Array:
    """(x, y): the pairs of a channel with itself."""
    if dim is None:
        return np.zeros((x.size, y.size), bool)
    a, b = (v[f"{dim}_{s}"].broadcast_like(v).to_numpy().ravel() for v, s in ((x, "x"), (y, "y")))
    return np.asarray(a[:, None] == b)


def _best_of(
    part: dict[str, Array], corner: tuple[int, int], jobs: list[Job], sides: list[Any]
) -> list[Best]:
    """A tile's best pair, if it has any."""
    if not (known := np.isfinite(part["score"])).any():
        return []
    found = part["p_value"] <= jobs[0].recipe.search.level
    merit = np.where(known, part["t"] + _FOUND * found, -1)
    row, column = at = np.unravel_index(merit.argmax(), merit.shape)
    x, y = sides[trial := int(part["trial"][at])]
    aspects = divmod(int(part["aspects"][at]), y.shape[2])
    series = x[:, row, aspects[0]].copy(), y[:, column, aspects[1]].copy()
    place = int(corner[0] + row), int(corner[1] + column)
    return [Best(float(merit[at]), place, jobs[trial], aspects, series)]
