"""The significance test: where and at what lag two streams agree, and whether that beats chance."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from pydantic import ValidationError

from corrkit.alignment import Pair, window_frames
from corrkit.chance import surrogates
from corrkit.chance.pooling import pooled, smoothed, spread_with_floor
from corrkit.chance.scan import FEWEST_WINDOWS, Checkpoint, Plan, Scan, scan
from corrkit.chance.settings import Search
from corrkit.clock import Span, frames
from corrkit.errors import InputError, UsageError
from corrkit.interfaces.component import Array, first_problem
from corrkit.interfaces.head import Chart
from corrkit.interfaces.measure import CorrespondenceMeasure, as_measure
from corrkit.streams import Rows, lazy_stream

_FEWEST_INDEPENDENT_SHIFTS = 8
_LAG_BLUR = np.array([0.2, 0.6, 0.2], np.float32)  # a true peak spans neighbouring lags


@dataclass(frozen=True)
class Evidence:
    """What `significance` found. Lags are in seconds, or in frames for arrays with no rate."""

    p_value: float | None
    """The chance of so good a best cell and lag in unrelated streams; None if `untestable`."""
    untestable: str | None
    """Why no test was possible, if so."""
    search: Search
    lag: float
    """The best lag, to a fraction of a frame; positive when y is late."""
    lag_frames: int
    """The same to the nearest frame."""
    score: xr.DataArray
    """(lag, *cells): the measure's mean over the recording."""
    z: xr.DataArray
    """(lag, *cells): the score above chance, standardised and pooled."""
    cell_p_values: xr.DataArray
    """(*cells): each cell's p-value at its best lag, corrected for the whole search."""
    spread: xr.DataArray
    """(*cells): what z divides the score by; infinite where a cell never varies."""
    chance: xr.DataArray
    """(*cells): the score's mean over all shifts."""
    by_lag: xr.DataArray
    """(lag,): the statistic of the best cell at each lag."""
    by_time: xr.DataArray
    """(time, lag): each window's best cell, in that window's standard deviations over shifts."""
    null: xr.DataArray
    """(surrogate,): the largest statistic in each surrogate, to set against `by_lag`."""

    @property
    def found(self) -> bool:
        """Whether the correspondence beats chance at the test's level."""
        return self.p_value is not None and self.p_value <= self.search.level

    @property
    def significant(self) -> xr.DataArray:
        """(*cells): the cells that beat chance on their own."""
        return self.cell_p_values <= self.search.level

    def standardized(self, scores: xr.DataArray, smoothing: Span) -> xr.DataArray:
        """Put `frame_scores` on the scale of `z`, and blur them over time, lazily."""
        source = Rows.of(scores)
        sigma = frames(smoothing, source.clock.step)
        scale = self.chance.to_numpy(), self.spread.to_numpy(), self.search.neighbours
        compute = functools.partial(_standardized_rows, source, *scale, sigma)
        return lazy_stream(compute, source.clock, source.frame)

    def to_dataset(self) -> xr.Dataset:
        """The arrays worth storing with a result."""
        arrays = {name: getattr(self, name) for name in ("z", "cell_p_values", "by_lag", "null")}
        by_time = self.by_time.rename(time="window")
        return xr.Dataset({**arrays, "significant": self.significant, "by_window": by_time})

    def charts(self) -> list[Chart]:
        """The evidence over time, and the null with what was seen marked on it."""
        at_lag = self.by_time.sel(lag=self.lag, method="nearest")
        over_time = at_lag.coarsen(time=-(-len(at_lag) // 200), boundary="pad").mean()  # type: ignore[attr-defined]
        charts = [Chart("Score over time", "seconds", *_rounded(over_time["time"], over_time))]
        if self.null.size:
            counts, edges = np.histogram(self.null, bins=24)
            points = _rounded((edges[1:] + edges[:-1]) / 2, counts)
            charts.append(Chart("Chance", "best score", *points, mark=float(self.by_lag.max())))
        return charts


def _standardized_rows(
    source: Rows, chance: Array, spread: Array, neighbours: float, sigma: int, rows: slice
) -> Array:
    margin = 4 * sigma
    block = source.read(slice(rows.start - margin, rows.stop + margin)).to_numpy()
    z = ((block - chance) / spread).astype(block.dtype).reshape(1, len(block), -1)
    known = np.isfinite(z)
    total, mass = (
        smoothed(v, sigma or 0.1) for v in (np.where(known, z, 0), known.astype(z.dtype))
    )
    mean = pooled(
        np.divide(total, mass, out=np.zeros_like(z), where=known), chance.shape, neighbours
    )
    first = min(margin, rows.start)
    return np.where(known, mean, np.nan).reshape(block.shape)[
        first : first + rows.stop - rows.start
    ]


def _rounded(x: Any, y: Any) -> tuple[list[float], list[float]]:
    a, b = (np.asarray(values, float).round(3).tolist() for values in (x, y))
    return a, b


def significance(
    x: Any,
    y: Any,
    measure: CorrespondenceMeasure | str = "hsic",
    window: Span = 50,
    *,
    rate: float | None = None,
    checkpoint: Checkpoint | None = None,
    **search: Any,
) -> Evidence:
    """Search cells and lags for a correspondence, and test it against time-shifted surrogates.

    Parameters
    ----------
    x, y, measure, window, rate
        As for `correspond`. The windows tile the recording, and shrink to fit a short one.
    checkpoint : callable, optional
        Keeps finished blocks; `Job.evidence` supplies it.
    **search
        The fields of `Search`: ``max_lag``, ``level``, ``surrogates``, ``seed`` and others.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=600)
    >>> evidence = significance(x, np.roll(x, 3) ** 2, max_lag=10)
    >>> evidence.found, evidence.lag_frames
    (True, 3)
    """
    try:
        settings = Search(**search)
    except ValidationError as error:
        place, cause = first_problem(error)
        raise UsageError(f"{place[0]}: {cause}") from None
    chosen, pair = as_measure(measure), Pair.of(x, y, rate)
    size = window_frames(window, pair.step, chosen)
    pair.require(max(chosen.shortest_window, 4))
    max_lag = min(frames(settings.max_lag, pair.step), (len(pair) - 1) // 2 - 1)
    plan = Plan.of(pair, size, chosen.shortest_window, max_lag)
    scanned = scan(pair, pair.scorer(chosen), plan, settings, checkpoint)
    if not scanned.counts[:, plan.zero - max_lag : plan.zero + max_lag + 1].any():
        raise InputError(f"no window of {plan.window} frames is free of missing values")
    return _weigh(pair, plan, scanned, settings, max_lag)


@dataclass(frozen=True)
class _Statistic:
    """One way to search a table (pieces, shifts, cells), on the scale of its own null."""

    seen: Array
    """(lags, cells)."""
    null: Array

    @classmethod
    def of(cls, table: Array, counts: Array, lags: slice, offsets: Array) -> _Statistic:
        windows = np.maximum(counts.sum(axis=0), 1e-9)[lags, None]
        seen = table[:, lags].sum(axis=0) / np.sqrt(windows)
        best = lags.start + int(seen.max(axis=1).argmax())
        away = np.abs(np.arange(table.shape[1]) - best) > table.shape[1] // 16
        null = surrogates.largest_sums(table, counts, offsets, len(seen))
        null *= surrogates.inflation(table, away)
        centre, width = null.mean(), null.std() or 1.0
        return cls((seen - centre) / width, (null - centre) / width)


def _blurred(table: Array, wraps: bool) -> Array:
    padded = np.pad(table, ((0, 0), (1, 1), (0, 0)), mode="wrap" if wraps else "reflect")
    parts = (weight * padded[:, k : k + table.shape[1]] for k, weight in enumerate(_LAG_BLUR))
    return np.asarray(sum(parts), np.float32)


def _weigh(pair: Pair, plan: Plan, scanned: Scan, search: Search, max_lag: int) -> Evidence:
    lags, wraps = slice(plan.zero - max_lag, plan.zero + max_lag + 1), plan.shifts == plan.frames
    windows = np.maximum(scanned.counts.sum(axis=0), 1e-9)[:, None]
    # The pieces' own spreads, since those of their sum would count a true peak many times over.
    stacked = scanned.sums.reshape(-1, pair.cells.size) * (
        len(scanned.sums) ** 0.5 / windows.mean()
    )
    spread = spread_with_floor(stacked, np.abs(np.nan_to_num(scanned.chance)), search.floor)[0]
    table = pooled((scanned.sums / spread).astype(np.float32), pair.cells.shape, search.neighbours)
    tables = [table]
    if search.roving and pair.cells.size > 1:
        _, firsts = np.unique(plan.piece_of, return_index=True)
        tables.append(np.add.reduceat(scanned.best_cell, firsts)[..., None].astype(np.float32))
    if search.neighbours and max_lag:
        tables = [_blurred(each, wraps) for each in tables]

    count = 2 * max_lag + 1
    offsets = surrogates.draw_offsets(scanned.counts, count, wraps, search.surrogates, search.seed)
    statistics = [_Statistic.of(each, scanned.counts, lags, offsets) for each in tables]
    null = np.sort(np.max([each.null for each in statistics], axis=0))
    by_lag = np.max([each.seen.max(axis=1) for each in statistics], axis=0)
    untestable = _why_untestable(plan, table)

    def p_values(seen: Array) -> Array:
        beaten = np.searchsorted(null, seen - 1e-4)
        return np.asarray(np.nan if untestable else 1) * (1 + len(null) - beaten) / (1 + len(null))

    step = pair.step or 1.0
    lag_times, best = np.arange(-max_lag, max_lag + 1) * step, _best_lag(by_lag)
    centres = pair.times[plan.starts] + (plan.window - 1) / 2 * step
    by_time = scanned.best_cell[:, lags] / (scanned.best_cell.std(axis=1, keepdims=True) + 1e-12)
    label = pair.cells.label
    return Evidence(
        p_value=None if untestable else float(p_values(by_lag.max())),
        untestable=untestable,
        search=search,
        lag=(best + peak_offset(by_lag, best) - max_lag) * step,
        lag_frames=best - max_lag,
        score=label((scanned.sums.sum(axis=0) / windows)[lags] + scanned.chance, lag=lag_times),
        z=label((tables[0].sum(axis=0) / windows)[lags], lag=lag_times),
        cell_p_values=label(p_values(statistics[0].seen.max(axis=0))),
        spread=label(spread),
        chance=label(scanned.chance),
        by_lag=xr.DataArray(by_lag, {"lag": lag_times}),
        by_time=xr.DataArray(by_time, {"time": centres, "lag": lag_times}),
        null=xr.DataArray(null[: 0 if untestable else None], dims="surrogate"),
    )


def _best_lag(by_lag: Array) -> int:
    """The highest, and of equals the nearest to no lag."""
    tied = np.flatnonzero(by_lag == by_lag.max())
    return int(tied[np.abs(tied - len(by_lag) // 2).argmin()])


def peak_offset(curve: Array, top: int) -> float:
    """Where a parabola through a peak and its neighbours has its top, in steps from `top`."""
    if not 0 < top < len(curve) - 1:
        return 0.0
    before, at, after = curve[top - 1 : top + 2]
    bend = before - 2 * at + after
    return float(np.clip((before - after) / (2 * bend), -0.5, 0.5)) if bend < 0 else 0.0


def _why_untestable(plan: Plan, table: Array) -> str | None:
    if len(plan.starts) < FEWEST_WINDOWS or plan.frames < 50:
        return "the recording is too short to test"
    if plan.frames / surrogates.memory(table) < _FEWEST_INDEPENDENT_SHIFTS:
        return "the recording is too short to test, for signals that change so slowly"
    return None
