"""A trial's result for each pair of channels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

import corrkit
from corrkit import InputError, Job
from corrkit_compare.trials import ASPECTS, CellIndex, Trial, highest


@dataclass(frozen=True)
class Pairs:
    """Each pair's score, lag and p-value where it stands highest above chance."""

    trial: Trial
    full: xr.DataArray
    """What each pair would score if its sides were alike, so that HSIC runs from 0 to 1."""
    scores: xr.DataArray
    """(lag, *cells), divided by `full`."""
    at: dict[Any, xr.DataArray]
    """The best lag and aspects of each pair of channels."""
    table: xr.Dataset

    @classmethod
    def of(cls, trial: Trial, tests: int) -> Pairs:
        """Sum up a trial that was one of `tests`."""
        evidence, full = trial.evidence, _full_scores(trial)
        if full.isnull().all():
            raise InputError("nothing changes in one of the two while both are recorded")
        scores = (evidence.score / full).clip(max=1 if _scaled(trial.job) else np.inf)
        hidden = [dim for dim in ASPECTS if dim in scores.dims]
        at: Any = trial.merit.argmax(["lag", *hidden])
        score = scores.isel(at)
        p_values = evidence.cell_p_values.isel({dim: at[dim] for dim in hidden})
        columns = {
            "pair_score": score,
            "pair_p_value": (p_values * tests).clip(max=1),
            "pair_lag_ms": (1000 * score["lag"]).where(score.notnull()),
            **{f"pair_{dim}": score[dim].astype(object) for dim in hidden},
        }
        table = xr.Dataset({name: v.reset_coords(drop=True) for name, v in columns.items()})
        return cls(trial, full, scores, at, table)

    def leading(self) -> tuple[CellIndex, float]:
        """The top-scoring pair among those significant at the best lag, and its own lag."""
        evidence, step = self.trial.evidence, self.trial.job.clock.step
        near = abs(self.table["pair_lag_ms"] / 1000 - evidence.lag) < 1.5 * step
        chosen = near & (self.table["pair_p_value"] <= evidence.search.level)
        if not chosen.any():
            return self.trial.best, evidence.lag
        place = highest(self._size(self.table["pair_score"]).where(chosen))
        place |= {dim: int(index.isel(place)) for dim, index in self.at.items()}
        top = place.pop("lag")
        curve = evidence.z.isel(place)
        lag = float(curve["lag"][top]) + corrkit.peak_offset(curve.to_numpy(), top) * step
        return place, lag

    def score_of(self, place: CellIndex) -> float:
        """A pair's best score at any lag; for a signed measure, the furthest from 0."""
        scores = self.scores.isel(place)
        return float(scores.isel(highest(self._size(scores))))

    def _size(self, scores: xr.DataArray) -> xr.DataArray:
        return abs(scores) if self.trial.job.recipe.measure.signed else scores

    def over_time(self, best: CellIndex, lag: float) -> xr.DataArray:
        """Every pair's score in each window, lazily, at one lag and in one pair's aspects."""
        job, step = self.trial.job, self.trial.job.clock.step
        aspects = {dim: at for dim, at in best.items() if dim in ASPECTS}
        x, y, full = (
            v.isel(aspects, missing_dims="ignore", drop=True)
            for v in (*self.trial.streams, self.full)
        )
        window = _window(job, len(x))
        scores = corrkit.window_scores(
            x, y, job.recipe.measure, window, round((lag - self.trial.shift) / step)
        )
        return (scores / full.astype(scores.dtype)).transpose(*scores.dims)


def _window(job: Job, count: int) -> int:
    return min(corrkit.frames(job.recipe.window, job.clock.step), max(4, count // 3))


def _scaled(job: Job) -> bool:
    return job.recipe.measure.name == "hsic"


def _full_scores(trial: Trial) -> xr.DataArray:
    job, full = trial.job, xr.DataArray(1.0)
    for stream in trial.streams if _scaled(job) else ():
        # Its frames are closed up, since gaps may leave no window of the usual length.
        sample = corrkit.sample_of(stream).dropna("time", how="all")
        sample = sample.drop_vars([k for k, v in sample.coords.items() if "time" in v.dims])
        own = corrkit.correspond(sample, sample, job.recipe.measure, _window(job, len(sample)))
        own = own.sum("time") / own.count("time").clip(1)
        full = full * own.where(own > 1e-9) ** 0.5
    return full
