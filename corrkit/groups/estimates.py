"""The group's lag, map and effect size, and the contrast of two conditions, with 95% intervals.

Rows with one id are not independent, so the id is the unit of every interval.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, stats

from corrkit.groups.nulls import Excess
from corrkit.interfaces.component import Array
from corrkit.stats.lags import centre_of_peak

_RESAMPLES = 1000
_FINEST = 0.1  # frames: what a parabola's misfit to the peak may cost


def rounded(value: Any) -> Any:
    """A number, or a list of them, to four figures."""
    return [*map(rounded, value)] if np.ndim(value) else float(f"{value:.4g}") + 0.0


def by_id(values: Array, ids: Sequence[str] | Array) -> Array:
    """(ids, ...): the mean of each id's rows, in the order of the sorted ids."""
    means = pd.DataFrame(values.reshape(len(values), -1)).groupby(np.asarray(ids)).mean()
    return np.asarray(means.to_numpy().reshape(-1, *values.shape[1:]))


def mean_and_error(values: Array) -> tuple[Array, Array]:
    """The mean of the known values along the first axis, and half of Student's interval."""
    count = np.isfinite(values).sum(axis=0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # fewer than two
        error = np.nanstd(values, axis=0, ddof=1) / np.sqrt(count)
        return np.nanmean(values, axis=0), error * stats.t.ppf(0.975, count - 1)


def with_interval(name: str, values: Array) -> dict[str, Any]:
    """The mean of some values under a name, and its interval."""
    mean, error = mean_and_error(values)
    return {name: rounded(mean), f"{name}_interval": rounded([mean - error, mean + error])}


def cohens_d(t: float, df: float, per_t: float) -> dict[str, Any]:
    """The standardised effect ``t * per_t``, with the interval of the noncentral t."""
    if not np.isfinite(t) or df < 1:
        return {"cohens_d": None, "cohens_d_interval": None}

    def limit(share: float) -> float:
        reach = 10 + 5 * abs(t)
        # Far in the tails SciPy gives NaN for 0 or 1.
        return float(
            optimize.brentq(
                lambda nc: np.nan_to_num(stats.nct.cdf(t, df, nc), nan=float(nc < t)) - share,
                t - reach,
                t + reach,
            )
        )

    interval = [per_t * limit(share) for share in (0.975, 0.025)]
    return {"cohens_d": rounded(t * per_t), "cohens_d_interval": rounded(interval)}


def effect_size(effects: Array) -> dict[str, Any]:
    """The mean of independent effects, and that mean over their standard deviation."""
    known = effects[np.isfinite(effects)]
    spread = known.std(ddof=1) if len(known) > 1 else 0.0
    t = known.mean() / spread * len(known) ** 0.5 if spread else np.nan
    return with_interval("effect", effects) | cohens_d(
        t, len(known) - 1, max(1, len(known)) ** -0.5
    )


def contrast(first: pd.Series[float], second: pd.Series[float]) -> dict[str, Any] | None:
    """The second condition's effects less the first's, each by id. Paired if most ids have both."""
    first, second = first.dropna(), second.dropna()
    both = first.index.intersection(second.index)
    if paired := 2 * len(both) > min(len(first), len(second)):
        first, second = first[both], second[both]
    else:  # an id in both would count as two subjects
        first, second = first.drop(both), second.drop(both)
    if min(len(first), len(second)) < 2:
        return None
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # equal values
        test = (
            stats.ttest_rel(second, first)
            if paired
            else stats.ttest_ind(second, first, equal_var=False)
        )
        pooled = test if paired else stats.ttest_ind(second, first)
    per_t = (1 / len(first) + (not paired) / len(second)) ** 0.5
    return {
        "paired": paired,
        "ids": len(both) if paired else len(first) + len(second),
        "difference": rounded(second.mean() - first.mean()),
        "difference_interval": rounded(list(test.confidence_interval())),
        "p_value": rounded(test.pvalue),
        **cohens_d(float(pooled.statistic), float(pooled.df), per_t),
    }


@dataclass(frozen=True)
class Peak:
    """The lag and the cell at which the rows' summed evidence is highest."""

    lag: int
    cell: int
    sign: float

    @classmethod
    def of(cls, sums: Array, signed: bool) -> Peak:
        """Find it in (lags, cells)."""
        lag, cell = np.unravel_index((np.abs(sums) if signed else sums).argmax(), sums.shape)
        return cls(int(lag), int(cell), -1.0 if signed and sums[lag, cell] < 0 else 1.0)


def held_out_effects(excess: Excess, ids: Array) -> Array:
    """(rows,): each row's effect at the lag and cell that the other ids choose.

    At a peak that a row had helped to choose, its effect would be positive by chance alone.
    """
    effects, sums = np.empty(len(ids)), excess.z.sum(axis=0)
    for own in (ids == each for each in np.unique(ids)):
        peak = Peak.of(sums - excess.z[own].sum(axis=0), excess.trial.signed)
        effects[own] = excess.effect[own, peak.lag, peak.cell]
    return effects


def lag_with_interval(curves: Array, times: Array, seed: int) -> dict[str, Any]:
    """The peak of the mean of curves (ids, lags), and its interval when the ids are drawn anew."""
    count, step = len(curves), times[1] - times[0] if len(times) > 1 else 0.0

    def lag_of(curve: Array) -> float:
        top = int(curve.argmax())
        return float(times[top] + step * centre_of_peak(curve, top))

    lag = lag_of(curves.sum(axis=0))
    if count < 2:
        return {"lag_ms": round(1000 * lag, 2), "lag_interval_ms": None}
    weights = np.random.default_rng(seed).multinomial(count, [1 / count] * count, _RESAMPLES)
    # Widened as Student's t is, since the spread of a few ids is itself uncertain.
    wider = stats.t.ppf(0.975, count - 1) / stats.norm.ppf(0.975) * (count / (count - 1)) ** 0.5
    moved = wider * (np.quantile(list(map(lag_of, weights @ curves)), [0.025, 0.975]) - lag)
    ends = lag + np.hypot(moved, _FINEST * step) * np.array([-1, 1])
    return {
        "lag_ms": round(1000 * lag, 2) + 0.0,
        "lag_interval_ms": [
            round(1000 * float(end), 2) + 0.0 for end in ends.clip(times[0], times[-1])
        ],
    }
