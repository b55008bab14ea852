"""The significance test: where and at what lag two streams agree, and whether that beats chance."""

from __future__ import annotations

import math
from dataclasses import dataclass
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
from corrkit.stats.pooling import pooled, spread_with_floor
from corrkit.stats.scan import Checkpoint, Plan, Scan, scan, scan_reshuffled
from corrkit.stats.search import Search
from corrkit.streams.alignment import Pair, window_frames
from corrkit.timebase.durations import Length, frames

Counted = tuple[Array, Array]
"""A table (pieces, shifts, cells), and the whole windows (pieces, shifts) in each of its sums."""

_SENSITIVE = {"name": "hsic", "bandwidth": "recording", "unbiased": True}
_SHORTEST = 40  # frames
_FEWEST_INDEPENDENT_SHIFTS = 5
_PERIODIC, _PERIODIC_WINDOWS = 0.5, 8  # scores that recur so nearly need this many windows
_SHOULDER = 0.65  # of a peak's height: where its fit ends
_ENOUGH_PIECES = 3
_DRAWS_PER_LEVEL = 3  # distinct surrogates for a level of 1: so 60 for a level of 0.05
_ALIKE = 8  # surrogates fewer shifts apart than this count as one
_MOST_LAPS = 64
_LAG_BLUR = np.array([0.2, 0.6, 0.2], np.float32)  # a true peak spans neighbouring lags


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
    max_lag = min(frames(settings.max_lag, pair.step), (len(pair) - 1) // 2 - 1)
    plan = Plan.of(pair, size, chosen.shortest_window, max_lag)
    scorer = scheduling.run(calibration(pair, chosen, plan.window))
    scanned = scan(pair, scorer, plan, settings, checkpoint)
    if not scanned.counts[:, plan.zero - max_lag : plan.zero + max_lag + 1].any():
        raise InputError(f"no window of {plan.window} frames is free of missing values")
    pool = scanned
    if len(plan.starts) < _ENOUGH_PIECES and len(pair) >= _SHORTEST:
        draws = min(settings.surrogates, math.ceil(_DRAWS_PER_LEVEL / settings.level))
        shifts = 4 * len(pair) if plan.starts[1:].size else draws * max(2 * max_lag + 1, _ALIKE)
        pool = scan_reshuffled(pair, scorer, plan, settings, min(shifts, _MOST_LAPS * len(pair)))
    return _test(pair, plan, scanned, pool, settings, max_lag)


@dataclass(frozen=True)
class _Statistic:
    """One way to search a table (pieces, shifts, cells), on the scale of its own null."""

    seen: Array
    """(lags, cells)."""
    null: Array

    @classmethod
    def of(cls, own: Counted, pool: Counted, lags: slice, offsets: Array) -> _Statistic:
        table, counts = own
        sums = table.sum(axis=0) / np.sqrt(np.maximum(counts.sum(axis=0), 1e-9))[:, None]
        best = lags.start + int(sums[lags].max(axis=1).argmax())
        # Without the best shifts, lest a true source widen its own null.
        away = np.abs(np.arange(len(sums)) - best) > len(sums) // 16
        drawn_from = (table[:, away] if pool[0] is table else pool[0]) / np.sqrt(
            pool[1].sum(axis=0).mean()
        )
        null = surrogates.largest_sums(*pool, offsets, lags.stop - lags.start)
        null *= surrogates.inflation(sums[away], drawn_from)
        centre, width = null.mean(), null.std() or 1.0
        return cls((sums[lags] - centre) / width, (null - centre) / width)


def _blurred(table: Array) -> Array:
    padded = np.pad(table, ((0, 0), (1, 1), (0, 0)), mode="reflect")
    parts = (weight * padded[:, k : k + table.shape[1]] for k, weight in enumerate(_LAG_BLUR))
    return np.asarray(sum(parts), np.float32)


def _tables(scanned: Scan, spread: Array, pair: Pair, plan: Plan, search: Search) -> list[Counted]:
    """The tables to search: the cells' own, and if asked, that of each window's best cell."""
    scaled = (scanned.sums / spread).astype(np.float32)
    tables = [pooled(scaled, pair.cells.shape, search.neighbours)]
    if search.roving and pair.cells.size > 1 and len(plan.starts) >= _ENOUGH_PIECES:
        _, firsts = np.unique(plan.piece_of, return_index=True)
        tables.append(np.add.reduceat(scanned.best_cell, firsts)[..., None].astype(np.float32))
    blur = search.neighbours and frames(search.max_lag, pair.step)
    return [(_blurred(table) if blur else table, scanned.counts) for table in tables]


def _test(
    pair: Pair, plan: Plan, scanned: Scan, pool: Scan, search: Search, max_lag: int
) -> Evidence:
    lags, count = slice(plan.zero - max_lag, plan.zero + max_lag + 1), 2 * max_lag + 1
    windows = np.maximum(scanned.counts.sum(axis=0), 1e-9)[:, None]
    # The pieces' own spreads, since those of their sum would count a true peak many times over.
    stacked = pool.sums.reshape(-1, pair.cells.size) * (len(pool.sums) ** 0.5 / windows.mean())
    spread = spread_with_floor(stacked, np.abs(np.nan_to_num(scanned.chance)), search.floor)[0]
    tables = _tables(scanned, spread, pair, plan, search)
    pools = tables if pool is scanned else _tables(pool, spread, pair, plan, search)
    wraps = pool is scanned and plan.shifts == plan.frames
    offsets = surrogates.draw_offsets(pool.counts, count, wraps, search.surrogates, search.seed)
    statistics = [_Statistic.of(*both, lags, offsets) for both in zip(tables, pools, strict=True)]
    null = np.sort(np.max([each.null for each in statistics], axis=0))
    by_lag = np.max([each.seen.max(axis=1) for each in statistics], axis=0)
    untestable = _why_untestable(plan, tables[0][0])
    # Surrogates of a single piece overlap one another, and prove no more than the distinct ones.
    distinct = (
        len(null) if len(pool.sums) > 1 else min(len(null), pool.sums.shape[1] / max(count, _ALIKE))
    )

    def p_values(seen: Array) -> Array:
        matched = 1 - np.searchsorted(null, seen - 1e-4) / len(null)
        return np.asarray((np.nan if untestable else 1) * (1 + matched * distinct) / (1 + distinct))

    step = pair.step or 1.0
    lag_times, best = np.arange(-max_lag, max_lag + 1) * step, best_lag(by_lag)
    centres = pair.labels(pair.times[plan.starts] + (plan.sizes - 1) / 2 * step)
    by_time = scanned.best_cell[:, lags] / (scanned.best_cell.std(axis=1, keepdims=True) + 1e-12)
    label = pair.cells.label
    return Evidence(
        p_value=None if untestable else float(f"{p_values(by_lag.max()):.3g}"),
        untestable=untestable,
        search=search,
        lag=(best + _centre_of_peak(by_lag, best) - max_lag) * step,
        unit="s" if pair.step else "frames",
        lag_frames=best - max_lag,
        score=label((scanned.sums.sum(axis=0) / windows)[lags] + scanned.chance, lag=lag_times),
        z=label((tables[0][0].sum(axis=0) / windows)[lags], lag=lag_times),
        cell_p_values=label(p_values(statistics[0].seen.max(axis=0))),
        spread=label(spread),
        chance=label(scanned.chance),
        by_lag=xr.DataArray(by_lag, {"lag": lag_times}),
        by_time=xr.DataArray(by_time, {"time": centres, "lag": lag_times}),
        null=xr.DataArray(null[: 0 if untestable else None], dims="surrogate"),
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
