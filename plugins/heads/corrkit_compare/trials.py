"""Try a comparison at several time scales, since the pace of a relation is not known beforehand.

At each, sensors are tried whitened and as they are. Whitening finds a shared source under a
steady rhythm or a drift; the plain signals show weak and nonlinear relations. The p-values are
multiplied by the number of trials.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

import corrkit
from corrkit import Chain, Evidence, InputError, Job
from corrkit_compare.recording import Logging
from corrkit_compare.sides import Sort, cells_of, sort_of

CellIndex = dict[Any, int]
"""A pair of cells, by its position along each cell dim."""

ASPECTS = "aspect_x", "aspect_y"

ENVELOPE_WEIGHT = 0.9
_COARSER = 4  # from one scale to the next
_MOST_SCALES = 5
_FEWEST_FRAMES = 120
_MOST_FRAMES = 20_000  # for rates above the next
_ALWAYS_TRIED = 64.0  # hertz
_TOP_RATES = {"video": 32.0, "sound": 100.0, "sensor": math.inf}
_WINDOWS = 8, 256  # frames
_USUAL_REACH = 64  # frames of lag
_UNBOUNDED = 1000 * 3600  # seconds
_MOST_PAIRS = 10_000
SHARPER, _WHITENED = 0.6, 0.5  # shares of the best evidence at which such a trial is preferred


def _steps(sort: Sort, other: Sort, whitened: bool, frames: int, logging: Logging) -> list[Any]:
    if sort == "video":
        size = 6 if other == "video" else 3
        return [
            {"name": "motion", "block": 20},
            {"name": "highpass", "span": 15},
            {"name": "cells", "size": size},
            {"name": "standardize", "per": "cell", "floor": 1},
        ]
    first = (
        [{"name": "mel", "bands": 16}, "decibels"]
        if sort == "sound"
        else [{"name": "aspects", **logging.aspects}]
    )
    flatten = (
        {"name": "whiten", "reach": int(np.clip(frames // 8, 4, 64))}
        if whitened
        else {"name": "detrend"}
    )
    return [*first, {"name": "robust", "limit": 8}, flatten, {"name": "robust", "per_cell": True}]


def _rates(job: Job, sorts: list[Sort], length: float, highest: float) -> list[float]:
    recipe = job.recipe
    if recipe.rate or recipe.max_rate:
        return [job.clock.rate]
    rate = min(job.open(recipe.x).rate, job.open(recipe.y).rate, highest)
    top = min(*(_TOP_RATES[sort] for sort in sorts), max(_ALWAYS_TRIED, _MOST_FRAMES / length))
    rates = [rate / max(1, math.ceil(rate / top - 1e-3)) / _COARSER**k for k in range(_MOST_SCALES)]
    rates = rates[:1] + [rate for rate in rates[1:] if rate * length >= _FEWEST_FRAMES]
    low, high = _WINDOWS
    fitting = [rate for rate in rates if low <= corrkit.frames(recipe.window, 1 / rate) <= high]
    return (fitting or rates[:1])[: 2 if "video" in sorts else None]  # each decodes a video anew


def _as_sync_does(job: Job, sorts: list[Sort], bound: float) -> Job:
    """A picture and a sound have a recipe of their own."""
    model, recipe = corrkit.load_recipe("sync"), job.recipe
    steps = {"video": model.x.steps, "sound": model.y.steps}
    x, y = (
        chain.model_copy(update={"steps": steps[sort]})
        for chain, sort in zip((recipe.x, recipe.y), sorts, strict=True)
    )
    own = {key: getattr(recipe.search, key) for key in ("level", "surrogates", "seed")}
    own |= {"max_lag": recipe.search.max_lag} if bound < _UNBOUNDED else {}
    usual = corrkit.load_recipe("compare")
    scoring = {
        key: getattr(model, key)
        for key in ("measure", "window", "max_rate")
        if getattr(recipe, key) == getattr(usual, key)
    }
    return job.changed(x=x, y=y, search=model.search.model_copy(update=own), **scoring)


def logging_of(job: Job) -> Logging:
    """What was done to both sides alike, if they are sensors whose steps are left to the trials."""
    plain = all(not c.steps and sort_of(job, c) == "sensor" for c in (job.recipe.x, job.recipe.y))
    return Logging.of(job) if plain else Logging()


def planned(job: Job, logging: Logging) -> list[tuple[Job, bool]]:
    """The jobs to try, the sharpest first, and whether each whitens. What the recipe sets holds."""
    recipe = job.recipe
    chains = recipe.x, recipe.y
    sorts, signals = [sort_of(job, c) for c in chains], [job.open(c) for c in chains]
    length = min(s.stop for s in signals) - max(s.start for s in signals)
    given = recipe.search.max_lag
    step = 1 / (recipe.rate or min(s.rate for s in signals))
    bound = corrkit.seconds(given, step)
    if set(sorts) == {"video", "sound"} and not any(chain.steps for chain in chains):
        return [(_as_sync_does(job, sorts, bound), False)]
    whitens = any(not c.steps and sort != "video" for c, sort in zip(chains, sorts, strict=True))
    whitens &= not recipe.measure.directed  # its filter mixes each frame's future into it
    rates, jobs = _rates(job, sorts, length, logging.top_rate), []
    for rate in rates:
        for whitened in (True, False) if whitens else (False,):
            frames = int(length * rate)
            reach = f"{bound:.9f}s" if bound < _UNBOUNDED else min(_USUAL_REACH, frames // 8)
            x, y = (
                Chain(
                    **dict(chain)
                    | {"steps": chain.steps or _steps(sort, other, whitened, frames, logging)}
                )
                for chain, sort, other in zip(chains, sorts, sorts[::-1], strict=True)
            )
            search = recipe.search.model_copy(update={"max_lag": reach})
            jobs.append((job.changed(x=x, y=y, rate=rate, search=search), whitened))
    return jobs


def _renamed(job: Job, dims: set[Any]) -> Job:
    chains = {side: job.recipe.named_chains[side] for side in "xy"}
    return job.changed(
        **{
            side: chain.model_copy(
                update={"rename": {d: f"{d}_{side}" for d in sorted(dims)} | (chain.rename or {})}
            )
            for side, chain in chains.items()
        }
    )


def all_pairs(job: Job) -> Job:
    """Give each side's cell dims names of its own, so that every pair of cells is scored."""
    x, y = (
        {"y", "x"} if sort_of(job, chain) == "video" else set(cells_of(job, chain).dims)
        for chain in (job.recipe.x, job.recipe.y)
    )
    return _renamed(job, {"channel", "aspect"} | (x & y) - {"feature"})


def highest(table: xr.DataArray) -> CellIndex:
    """The place of the largest known value."""
    place = np.unravel_index(table.fillna(-np.inf).to_numpy().argmax(), table.shape)
    return dict(zip(table.dims, map(int, place), strict=True))


@dataclass(frozen=True)
class Trial:
    """One job's evidence."""

    job: Job
    whitened: bool
    evidence: Evidence

    @classmethod
    def of(cls, job: Job, whitened: bool) -> Trial:
        """Run a job with all cells of X against all of Y."""
        job = all_pairs(job)
        if shared := set(job.x.dims[1:-1]) & set(job.y.dims[1:-1]):  # of the recipe's own steps
            job = _renamed(job, shared)
        if (pairs := math.prod(job.x.shape[1:-1] + job.y.shape[1:-1])) > 4 * _MOST_PAIRS:
            raise InputError(
                f"there are over {min(pairs, _MOST_PAIRS)} pairs of channels; choose fewer with "
                "--x-columns and --y-columns, or the measure pearson"
            )
        return cls(job, whitened, job.evidence())

    @functools.cached_property
    def streams(self) -> tuple[xr.DataArray, xr.DataArray]:
        """X and Y on X's times, with Y moved to the best lag if a long search found that."""
        x, y = self.job.searched("x"), self.job.searched("y")
        return corrkit.align(x, y.assign_coords(time=y["time"] - self.shift))

    @property
    def shift(self) -> float:
        """The seconds by which `streams` moves Y."""
        far = self.evidence.shortlist is not None
        return far * self.evidence.lag_frames * self.job.clock.step

    @property
    def strength(self) -> float:
        """How far the best pair and lag stand above the best that chance gives."""
        return float(self.evidence.by_lag.max())

    @property
    def height(self) -> float:
        """How far they stand above the other lags, however regularly such peaks recur."""
        return float(self.evidence.best_z.max())

    @property
    def merit(self) -> xr.DataArray:
        """(lag, *cells): the score above chance. Where a level does nearly as well, it wins."""
        merit = self.evidence.z.fillna(-np.inf)
        for dim in set(ASPECTS) & set(merit.dims):
            merit = merit * xr.where(merit[dim] == "envelope", ENVELOPE_WEIGHT, 1)
        return merit

    @functools.cached_property
    def best(self) -> CellIndex:
        """The pair that stands highest above chance at the best lag."""
        return highest(self.merit.sel(lag=self.evidence.lag, method="nearest"))

    @property
    def closest(self) -> CellIndex:
        """The pair with the highest score, however easily chance gives it."""
        return highest(self.evidence.score.max("lag"))

    @property
    def at_the_edge(self) -> bool:
        """Whether the best lag is the furthest that was tried."""
        lags, step = self.evidence.searched, self.job.clock.step
        return (
            lags[1] > 0
            and self.evidence.by_lag.size > 1
            and min(abs(self.evidence.lag - end) for end in lags) < step / 4
        )


def tried(job: Job, logging: Logging) -> list[Trial]:
    """Every trial that the data allow: gaps may leave no whole window at some scales."""
    trials, failures = [], []
    for each, whitened in planned(job, logging):
        try:
            trials.append(Trial.of(each, whitened))
        except InputError as error:
            failures.append(error)
    if not trials:
        raise failures[0]
    # Whitening hides a rhythm from the test, but a few beats of two hearts coincide as easily.
    brief = {t.job.recipe.rate for t in trials if "repeat" in (t.evidence.untestable or "")}
    tested = [trial for trial in trials if not trial.evidence.untestable]
    return [trial for trial in tested if trial.job.recipe.rate not in brief] or tested or trials


def most_telling(trials: list[Trial]) -> Trial:
    """Of the significant trials that are not far behind the strongest, the sharpest."""
    top = max(trials, key=lambda trial: trial.strength)
    found = [
        t for t in trials if (t.evidence.p_value or 1) * len(trials) <= t.evidence.search.level
    ]
    for trial in found:
        evidence, rate = trial.evidence, trial.job.recipe.rate
        peer = max(other.height for other in found if other.job.recipe.rate == rate)
        strong = trial.height >= max(SHARPER * top.height, _WHITENED * peer)
        covers = evidence.searched[0] <= top.evidence.lag <= evidence.searched[1]
        resolved = evidence.by_lag.size > 1 or top.evidence.by_lag.size == 1
        if strong and covers and resolved and not trial.at_the_edge:
            return trial
    return top
