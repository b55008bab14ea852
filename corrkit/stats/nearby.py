"""The exact search of the lags near a given one, and the evidence that it gives."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from corrkit.errors import InputError
from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure
from corrkit.kernels import InnerProductMeasure
from corrkit.scoring.scorer import Scorer, calibration
from corrkit.stats import surrogates
from corrkit.stats.evidence import Evidence
from corrkit.stats.lags import centre_of_peak, lag_error, rival_of, signs_at
from corrkit.stats.peaks import best_lag
from corrkit.stats.plan import Plan
from corrkit.stats.scan import Checkpoint, Scan, scan, scan_reshuffled
from corrkit.stats.search import Search
from corrkit.stats.series import Series
from corrkit.stats.statistics import ALIKE, ENOUGH_PIECES, MANY_WINDOWS, Test, raw_curve
from corrkit.streams.alignment import Pair

SHORTEST = 40
"""Frames: a shorter recording is not tested."""

_FEWEST_INDEPENDENT_SHIFTS = 5
_PERIODIC, _PERIODIC_WINDOWS = 0.5, 8  # scores that recur so nearly need this many windows
_DRAWS_PER_LEVEL = 3  # distinct surrogates for a level of 1: so 60 for a level of 0.05
_MOST_LAPS = 64
_VALUES, _WORK = 1 << 21, 2e11  # lags times cells; and that times frames times the window
_TOWERS = 12  # times the usual piece's spread over the shifts
_CARRIES = 0.5  # of the evidence: a moment with more must be done without
_BRIEF = 16  # a moment is a window, or with few of those, this part of the recording


@dataclass(frozen=True)
class Question:
    """What stays the same while a search tries one range of lags after another."""

    pair: Pair
    measure: CorrespondenceMeasure
    window: int
    search: Search
    checkpoint: Checkpoint | None
    stride: float
    """The pair's frames from one row of the sides to the next."""
    limit: float
    """The furthest lag asked for, in those rows."""
    reach: int
    """The lags on either side of the middle of a range."""
    ranges: float = 1.0
    """How many such ranges the whole search holds."""

    @property
    def step(self) -> float:
        """The time from one row to the next."""
        return (self.pair.step or 1.0) * self.stride

    def scorer(self, plan: Plan) -> Scorer:
        """The measure, calibrated on the usable frames where a plan's sides overlap."""
        (x, y), (here, there) = plan.sides, plan.sides[0].overlap(plan.sides[1])
        clock = x.reader.clock[here]
        a, b = x.blanked.window(here.start, clock), y.blanked.window(there.start, clock)
        return scheduling.run(calibration(replace(self.pair, x=a, y=b), self.measure, plan.window))

    def exact_scores(self, x: Series, y: Series, lags: Array) -> Array | None:
        """The measure's own statistic at many lags, if that is about as quick as a shortlist."""
        reach = int(np.abs(lags).max())
        values = 2 * reach * self.pair.cells.size
        work = values * (y if x.cells < y.cells else x).usable.sum() * self.window
        if not isinstance(self.measure, InnerProductMeasure) or values > _VALUES or work > _WORK:
            return None
        plan = Plan.of(x, y, self.window, self.measure.shortest_window, reach)
        plan = replace(plan, shifts=2 * reach + 1)
        scanned = scan(self.scorer(plan), plan, self.search, None)
        return np.asarray(
            raw_curve(plan, scanned, self.pair.cells.shape, self.search)[lags + reach]
        )


@dataclass(frozen=True)
class Nearby:
    """One range of lags, scanned and tested."""

    question: Question
    middle: int
    plan: Plan
    scorer: Scorer
    scanned: Scan
    test: Test

    @classmethod
    def of(cls, question: Question, x: Series, y: Series, middle: int) -> Nearby:
        """Search the lags around `middle`."""
        pair, search, reach, y = question.pair, question.search, question.reach, y.earlier(middle)
        plan = Plan.of(x, y, question.window, question.measure.shortest_window, reach)
        plan, scorer = replace(plan, signed=question.measure.signed), question.scorer(plan)
        scanned = pool = scan(scorer, plan, search, question.checkpoint)
        if not scanned.counts[:, plan.lags].any():
            raise InputError(f"no window of {plan.window} frames is free of missing values")
        if len(plan.starts) < ENOUGH_PIECES and plan.frames >= SHORTEST:
            draws = min(search.surrogates, math.ceil(_DRAWS_PER_LEVEL / search.level))
            shifts = max(
                4 * plan.frames * (len(plan.starts) - 1), draws * max(2 * reach + 1, ALIKE)
            )
            pool = scan_reshuffled(scorer, plan, search, min(shifts, _MOST_LAPS * plan.frames))
        test = Test.of(plan, scanned, pool, pair.cells.shape, search)
        return cls(question, middle, plan, scorer, scanned, replace(test, ranges=question.ranges))

    @property
    def top(self) -> int:
        """The best lag's place in the range."""
        return best_lag(self.test.curve[self.plan.lags])

    @property
    def height(self) -> float:
        """The statistic there."""
        return float(self.test.curve[self.plan.lags].max())

    def evidence(self) -> Evidence:
        """Sum up the range."""
        question, plan, scanned, test, top = (
            self.question,
            self.plan,
            self.scanned,
            self.test,
            self.top,
        )
        lags, step, pair, fixed = plan.lags, question.step, question.pair, test.statistics[0]
        lookback = question.measure.lookback
        rows = self.middle + lookback + np.arange(-plan.max_lag, plan.max_lag + 1)
        by_lag, table, untestable = test.curve[lags], fixed.terms[0].table, self._why_untestable()
        by_cell = (fixed.terms[0].sums[lags].max(axis=0) - fixed.centre) / fixed.width
        by_cell = by_cell.reshape(-1, pair.cells.size).max(axis=0)
        windows = np.maximum(scanned.counts.sum(axis=0), 1e-9)[:, None]
        z = (table[..., : pair.cells.size].sum(axis=0) / windows)[lags]
        p_value = None if untestable else float(f"{test.p_values(by_lag.max()):.3g}")
        found = p_value is not None and p_value <= question.search.level

        def lag_at(place: int) -> float:
            lag = rows[place] + centre_of_peak(test.curve, lags.start + place)
            return float(np.clip(lag, -question.limit, question.limit) * step)

        rival = rival_of(by_lag, top, float(np.median(test.curve)))
        error, signs = math.inf, np.zeros(pair.cells.size, int)
        if found:
            error = lag_error(test.leading(lags.start + top), lags, top, question.search.seed)
            error = error if plan.max_lag else question.limit
            window = int(scanned.best_cell[:, lags.start + top].argmax())
            signs = signs_at(plan, pair.cells, window, top - plan.max_lag + lookback)
            if plan.signed:  # if it is also directed, its sign is not that of rising together
                clear = (test.p_values(by_cell) <= question.search.level) & (
                    not question.measure.directed
                )
                signs = np.where(clear, np.sign(z[top]), 0).astype(int)
        by_time = scanned.best_cell[:, lags] / (
            scanned.best_cell.std(axis=1, keepdims=True) + 1e-12
        )
        centres = pair.labels(self._time_of(plan.starts) + (plan.sizes - 1) / 2 * step)
        label, lag_times = pair.cells.label, rows * step
        return Evidence(
            p_value=p_value,
            untestable=untestable,
            search=question.search,
            lag=lag_at(top),
            unit="s" if pair.step else "frames",
            lag_frames=round(rows[top] * question.stride),
            lag_error=error * step,
            rival=None if rival is None else lag_at(rival),
            searched=(-question.limit * step, question.limit * step),
            signs=label(signs),
            score=label((scanned.sums.sum(axis=0) / windows)[lags] + scanned.chance, lag=lag_times),
            z=label(np.abs(z) if plan.signed else z, lag=lag_times),
            cell_p_values=label(test.p_values(by_cell) * (np.nan if untestable else 1)),
            spread=label(test.spread),
            chance=label(scanned.chance),
            by_lag=xr.DataArray(by_lag, {"lag": lag_times}),
            by_time=xr.DataArray(by_time, {"time": centres, "lag": lag_times}),
            null=xr.DataArray(test.whole_null[: 0 if untestable else None], dims="surrogate"),
        )

    def _time_of(self, rows: Array | int) -> Array:
        """The times of rows of the still side, on x's clock."""
        return (
            self.plan.still.times[rows] - (not self.plan.moving) * self.middle * self.question.step
        )

    def _why_untestable(self) -> str | None:
        plan = self.plan
        if plan.frames < SHORTEST:
            return "the recording is too short to test"
        memory, recurrence = surrogates.likeness(self.test.statistics[0].terms[0].table)
        if plan.frames / memory < _FEWEST_INDEPENDENT_SHIFTS:
            return "the recording is too short to test, for signals that change so slowly"
        if recurrence > _PERIODIC and len(plan.starts) < _PERIODIC_WINDOWS:
            return "the recording is too short to test, for signals that repeat so regularly"
        return None

    def without_its_moment(self, found: bool) -> tuple[Nearby, float] | None:
        """If one moment holds most of the evidence, the search without it, and its time."""
        plan, shift = self.plan, self.plan.lags.start + self.top
        parts = self.test.leading(shift).parts(shift)
        shares, spreads = parts[:, shift], parts.std(axis=1)
        # Surrogates hold such a moment too, so it may also be what keeps a relation from passing.
        towers = len(parts) >= MANY_WINDOWS and shares.max() > _TOWERS * np.median(spreads)
        if not (found or towers) or shares.max() <= _CARRIES * shares.sum():
            return None
        within = np.where(
            plan.piece_of == shares.argmax(), self.scanned.best_cell[:, shift], -np.inf
        )
        window = int(within.argmax())
        start, size = int(plan.starts[window]), int(plan.sizes[window])
        shared = self._by_frame(window, shift)
        brief = min(size, max(3, plan.frames // _BRIEF))
        totals = np.convolve(shared, np.ones(brief), "valid")
        if len(plan.starts) < MANY_WINDOWS:
            if totals.max() * shares.max() <= _CARRIES * shared.sum() * shares.sum():
                return None
            span = start + int(totals.argmax()) + np.array([-1, brief + 1])
        else:  # the moment may straddle the window's end
            span = start + np.array([-size // 4, size + size // 4])
        time = float(self._time_of(start + int(shared.argmax())))
        first, end = (span + plan.still.first).tolist()
        lag = (self.top - plan.max_lag) * np.array([plan.moving - 1, plan.moving])
        x, y = (s.without(first + by, end + by) for s, by in zip(plan.sides, lag, strict=True))
        return Nearby.of(self.question, x, y.earlier(-self.middle), self.middle), time

    def _by_frame(self, window: int, shift: int) -> Array:
        """Each frame's share of a window's score, in the cell that it favours most."""
        plan = self.plan
        start, size = int(plan.starts[window]), int(plan.sizes[window])
        ahead = shift if plan.moving else plan.shifts - 1 - shift
        moved = plan.moved.take(plan.rows_met(slice(window, window + 1))[ahead : ahead + size])
        still = plan.still.take(np.arange(start, start + size))
        sides = (still, moved) if plan.moving else (moved, still)
        shares = np.nan_to_num(scheduling.run(Call(self.scorer.contributions, *sides)))
        shares = shares * np.sign(shares.sum(axis=0)) if plan.signed else shares
        return np.asarray(shares[:, (shares.sum(axis=0) / self.test.spread).argmax()])
