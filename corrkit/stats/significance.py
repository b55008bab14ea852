"""The significance test: where and at what lag two streams agree, and whether that beats chance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import InputError
from corrkit.execution import scheduling
from corrkit.interfaces.component import Array, validated
from corrkit.interfaces.measure import CorrespondenceMeasure, as_measure
from corrkit.scoring.scorer import calibration
from corrkit.stats import surrogates
from corrkit.stats.evidence import Evidence
from corrkit.stats.peaks import best_lag, peak_offset
from corrkit.stats.plan import Plan
from corrkit.stats.scan import Checkpoint, Scan, scan, scan_reshuffled
from corrkit.stats.search import Search
from corrkit.stats.series import Series
from corrkit.stats.statistics import ALIKE, ENOUGH_PIECES, Test
from corrkit.streams.alignment import Pair, window_frames
from corrkit.timebase.durations import Length, frames

_SENSITIVE = {"name": "hsic", "bandwidth": "recording", "unbiased": True}
_SHORTEST = 40  # frames
_FEWEST_INDEPENDENT_SHIFTS = 5
_PERIODIC, _PERIODIC_WINDOWS = 0.5, 8  # scores that recur so nearly need this many windows
_SHOULDER = 0.65  # of a peak's height: where its fit ends
_DRAWS_PER_LEVEL = 3  # distinct surrogates for a level of 1: so 60 for a level of 0.05
_MOST_LAPS = 64


def significance(
    x: Any,
    y: Any,
    measure: CorrespondenceMeasure | str | None = None,
    window: Length = 50,
    *,
    rate: float | None = None,
    **search: Any,
) -> Evidence:
    """Search cells and lags for a correspondence, and test it against time-shifted surrogates.

    Parameters
    ----------
    x, y, measure, window, rate
        As for `correspond`. The windows tile the recording, and stretch or shrink to fit it.
        The default measure is unbiased HSIC with each recording's own bandwidth.
    **search
        The fields of `Search`: ``max_lag``, ``level``, ``surrogates``, ``seed`` and others.

    Returns
    -------
    Evidence
        With ``found``, ``p_value`` and ``lag``, and the scores by cell, lag and time.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=600)
    >>> evidence = significance(x, np.roll(x, 3) ** 2, max_lag=10)
    >>> evidence.found, evidence.lag_frames
    (True, 3)
    """
    chosen = as_measure(_SENSITIVE if measure is None else measure)
    return search_pair(Pair.of(x, y, rate), chosen, window, validated(Search, search))


def search_pair(
    pair: Pair,
    chosen: CorrespondenceMeasure,
    window: Length,
    settings: Search,
    checkpoint: Checkpoint | None = None,
) -> Evidence:
    """Run `significance` on an aligned pair; `checkpoint` keeps finished blocks."""
    if taken := {"lag", "window", "surrogate"} & set(pair.cells.dims):
        raise InputError(f"the result needs the name {taken.pop()!r}; rename that cell dim")
    size = window_frames(window, pair.step, chosen)
    pair.require(max(chosen.shortest_window, 4))
    max_lag = min(frames(settings.max_lag, pair.step), len(pair) - 1)
    plan = Plan.of(Series.of(pair.x), Series.of(pair.y), size, chosen.shortest_window, max_lag)
    scorer = scheduling.run(calibration(pair, chosen, plan.window))
    scanned = scan(scorer, plan, settings, checkpoint)
    if not scanned.counts[:, plan.lags].any():
        raise InputError(f"no window of {plan.window} frames is free of missing values")
    pool = scanned
    if len(plan.starts) < ENOUGH_PIECES and plan.frames >= _SHORTEST:
        draws = min(settings.surrogates, math.ceil(_DRAWS_PER_LEVEL / settings.level))
        shifts = 4 * plan.frames if plan.starts[1:].size else draws * max(2 * max_lag + 1, ALIKE)
        pool = scan_reshuffled(scorer, plan, settings, min(shifts, _MOST_LAPS * plan.frames))
    test = Test.of(plan, scanned, pool, pair.cells.shape, settings)
    return _evidence(pair, plan, scanned, test, settings)


def _evidence(pair: Pair, plan: Plan, scanned: Scan, test: Test, search: Search) -> Evidence:
    lags, max_lag, fixed = plan.lags, plan.max_lag, test.statistics[0]
    windows = np.maximum(scanned.counts.sum(axis=0), 1e-9)[:, None]
    by_lag, table = test.curve[lags], fixed.terms[0].table
    untestable = _why_untestable(plan, table)
    by_cell = (fixed.terms[0].sums[lags].max(axis=0) - fixed.centre) / fixed.width
    step = pair.step or 1.0
    lag_times, best = np.arange(-max_lag, max_lag + 1) * step, best_lag(by_lag)
    centres = pair.labels(pair.times[plan.starts] + (plan.sizes - 1) / 2 * step)
    by_time = scanned.best_cell[:, lags] / (scanned.best_cell.std(axis=1, keepdims=True) + 1e-12)
    label = pair.cells.label
    return Evidence(
        p_value=None if untestable else float(f"{test.p_values(by_lag.max()):.3g}"),
        untestable=untestable,
        search=search,
        lag=(best + _centre_of_peak(by_lag, best) - max_lag) * step,
        unit="s" if pair.step else "frames",
        lag_frames=best - max_lag,
        score=label((scanned.sums.sum(axis=0) / windows)[lags] + scanned.chance, lag=lag_times),
        z=label((table.sum(axis=0) / windows)[lags], lag=lag_times),
        cell_p_values=label(test.p_values(by_cell) * (np.nan if untestable else 1)),
        spread=label(test.spread),
        chance=label(scanned.chance),
        by_lag=xr.DataArray(by_lag, {"lag": lag_times}),
        by_time=xr.DataArray(by_time, {"time": centres, "lag": lag_times}),
        null=xr.DataArray(test.null[: 0 if untestable else None], dims="surrogate"),
    )


def _centre_of_peak(curve: Array, top: int) -> float:
    """As `peak_offset`, but a broad peak is fitted whole, since its very top is mostly noise."""
    reach, high = 1, curve >= _SHOULDER * curve[top]
    while reach < min(top, len(curve) - 1 - top) and (high[top - reach] and high[top + reach]):
        reach += 1
    if reach == 1:
        return peak_offset(curve, top)
    bend, slope, _ = np.polyfit(
        np.arange(-reach, reach + 1), curve[top - reach : top + reach + 1], 2
    )
    return float(np.clip(-slope / (2 * bend), -1, 1)) if bend < 0 else 0.0


def _why_untestable(plan: Plan, table: Array) -> str | None:
    if plan.frames < _SHORTEST:
        return "the recording is too short to test"
    memory, recurrence = surrogates.likeness(table)
    if plan.frames / memory < _FEWEST_INDEPENDENT_SHIFTS:
        return "the recording is too short to test, for signals that change so slowly"
    if recurrence > _PERIODIC and len(plan.starts) < _PERIODIC_WINDOWS:
        return "the recording is too short to test, for signals that repeat so regularly"
    return None
