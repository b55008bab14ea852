"""The ways to sum up a scan, each on the scale of its own null, and the p-values that they give."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corrkit.interfaces.component import Array
from corrkit.stats import surrogates
from corrkit.stats.plan import Plan
from corrkit.stats.pooling import pooled, spread_with_floor
from corrkit.stats.scan import Scan
from corrkit.stats.search import Search

ENOUGH_PIECES = 3
MANY_WINDOWS = 6
ALIKE = 8  # surrogates fewer shifts apart than this count as one
_LAG_BLUR = np.array([0.2, 0.6, 0.2], np.float32)  # a true peak spans neighbouring lags
_COHERENT = 1.1  # true shifts that spread so much wider than surrogates show pieces in step
_INTACT = 0.5  # of a score: to restore one from less would mostly raise its noise
_FOOT = 0.25  # of a peak's height: where it ends
_SMALLEST = 1e-12
_TAIL = 0.2  # the share of surrogates to which the tail is fitted
_TAIL_DRAWS = 30  # the most that count as independent there, since all are made of one scan


@dataclass(frozen=True)
class Term:
    """Scores of some pieces, among whose cells a statistic takes the best."""

    pieces: Array
    table: Array
    """(pieces, shifts, cells)."""
    counts: Array
    """(pieces, shifts): the weight of the whole windows in each."""

    @property
    def sums(self) -> Array:
        """(shifts, cells), over all pieces."""
        weight = np.sqrt(np.maximum(self.counts.sum(axis=0), 1e-9))
        return np.asarray(self.table.sum(axis=0) / weight[:, None])


@dataclass(frozen=True)
class Statistic:
    """The sum of some terms' best cells, in standard deviations of its largest value by chance."""

    terms: list[Term]
    curve: Array
    """(shifts,)."""
    null: Array
    """(surrogates,): the largest among the lags."""
    centre: float
    width: float

    @classmethod
    def of(cls, own: list[Term], pool: list[Term], plan: Plan, offsets: Array) -> Statistic:
        """Set the terms of a scan against surrogates drawn from those of `pool`."""
        lags, count = plan.lags, 2 * plan.max_lag + 1
        sums = [term.sums for term in own]
        curve = np.sum([each.max(axis=1) for each in sums], axis=0)
        # Without the best shifts, lest a true source widen its own null.
        away = np.abs(np.arange(len(curve)) - lags.start - curve[lags].argmax()) > len(curve) // 16
        drawn, widest = np.zeros((len(offsets), count)), 1.0
        for term, total in zip(pool, sums, strict=True):
            table = term.table[:, away] if pool is own else term.table
            widen = surrogates.inflation(total[away], table / _root_weight(term))
            widest = max(widest, widen)
            moved = np.ascontiguousarray(offsets[:, term.pieces])
            drawn += widen * surrogates.best_sums(term.table, term.counts, moved, count)
        null = drawn.max(axis=1)
        if (recurring := _recurring(curve, away, plan, widest > _COHERENT)).size:
            unsure = np.sqrt(1 + count / away.sum())
            null = max(recurring.mean(), null.mean()) + unsure * (null - null.mean())
            # A range shorter than the period holds a whole peak or none, which their mean hides.
            each = np.linspace(0, len(recurring) - 1, len(null)).round().astype(int)
            null = np.maximum(null, recurring[each])
        centre, width = float(null.mean()), float(null.std()) or 1.0
        return cls(own, (curve - centre) / width, (null - centre) / width, centre, width)

    def parts(self, shift: int) -> Array:
        """(pieces, shifts): what each piece adds, in the cells that are best at one shift."""
        parts = np.zeros((sum(len(term.pieces) for term in self.terms), len(self.curve)))
        for term in self.terms:
            parts[term.pieces] = term.table[..., term.sums[shift].argmax()] / _root_weight(term)
        return parts


def _recurring(curve: Array, away: Array, plan: Plan, coherent: bool) -> Array:
    """The highest true score in each other range of shifts, if the surrogates may fall short of it.

    Rhythms and regular updates make peaks that recur, and no one piece shows how high. Ends and
    gaps break the rhythm at the other shifts, and would leave the searched peak towering.
    """
    lags, count = plan.lags, 2 * plan.max_lag + 1
    if len(plan.starts) < MANY_WINDOWS or away.sum() <= count:
        return np.empty(0)
    heights = curve - (base := np.median(curve))
    left = plan.unbroken / max(plan.unbroken[lags].max(), 1e-9)
    if (intact := left >= _INTACT).mean() > 0.5:
        restored = base + heights / left.clip(_INTACT, 1)
        return sliding_window_view(restored[away], count).max(axis=1) if coherent else np.empty(0)
    # So many gaps leave only the shifts right beside the peak to show a rhythm.
    top = lags.start + curve[lags].argmax()
    lobes, chance = np.cumsum(heights < _FOOT * heights[top]), np.quantile(curve[~intact], 0.95)
    restored = chance + (curve - chance) / left.clip(_INTACT, 1)
    sides = restored[intact & (lobes < lobes[top])], restored[intact & (lobes > lobes[top])]
    return np.sort([side.max() for side in sides if side.size])[:1]


def _root_weight(term: Term) -> float:
    return float(np.sqrt(max(term.counts.sum(axis=0).mean(), 1e-9)))


@dataclass(frozen=True)
class Test:
    """All statistics of a search, and the null of the largest."""

    statistics: list[Statistic]
    """The first takes one cell for the whole recording."""
    spread: Array
    """(cells,)."""
    null: Array
    """Sorted."""
    distinct: float
    """How many independent draws the null is worth."""
    ranges: float = 1.0
    """How many such ranges of lags were searched in all."""

    @classmethod
    def of(
        cls, plan: Plan, scanned: Scan, pool: Scan, shape: tuple[int, ...], search: Search
    ) -> Test:
        """Test a scan against surrogates drawn from `pool`, which may be the scan itself."""
        own = _terms(plan, scanned, pool, shape, search)
        pools = own if pool is scanned else _terms(plan, pool, pool, shape, search)
        offsets = surrogates.draw_offsets(pool.counts, search.surrogates, search.seed)
        statistics = [Statistic.of(*both, plan, offsets) for both in zip(own, pools, strict=True)]
        null = np.sort(np.max([each.null for each in statistics], axis=0))
        # Surrogates of a single piece overlap one another.
        apart = pool.sums.shape[1] / max(2 * plan.max_lag + 1, ALIKE)
        distinct = min(len(null), apart ** len(pool.sums))
        return cls(statistics, _spread(pool, np.arange(len(pool.sums)), search), null, distinct)

    @property
    def curve(self) -> Array:
        """(shifts,): the largest of the statistics."""
        return np.asarray(np.max([each.curve for each in self.statistics], axis=0))

    def leading(self, shift: int) -> Statistic:
        """The statistic that is largest at a shift."""
        return max(self.statistics, key=lambda each: float(each.curve[shift]))

    @property
    def whole_null(self) -> Array:
        """The null of the largest statistic in all ranges, by its quantiles."""
        if self.ranges == 1:
            return self.null
        heights = self.null[0] + np.geomspace(0.1, 1000, 400)
        wanted = np.linspace(0, 1, len(self.null) + 2)[1:-1]
        return np.asarray(np.interp(wanted, 1 - self.p_values(heights), heights))

    def p_values(self, seen: Array) -> Array:
        """The chance of so high a statistic anywhere in the search.

        Beyond most of the surrogates the null falls off exponentially, as the largest of many
        scores does. Its scale is itself uncertain, which makes the tail that of a Lomax law.
        """
        matched = 1 - np.searchsorted(self.null, seen - 1e-4) / len(self.null)
        counted = (1 + matched * self.distinct) / (1 + self.distinct)
        top = self.null[-round(_TAIL * len(self.null)) - 1 :]
        if (scale := float(np.mean(top[1:] - top[0]))) < 1e-3:
            return np.asarray(np.minimum(1, self.ranges * counted))
        draws = min(_TAIL * self.distinct, _TAIL_DRAWS)
        fitted = _TAIL * (1 + np.maximum(seen - top[0], 0) / (draws * scale)) ** -draws
        each = np.where(seen > top[0], np.maximum(fitted, matched), counted)
        return np.asarray(np.clip(self.ranges * each, _SMALLEST, 1))


def raw_curve(plan: Plan, scanned: Scan, shape: tuple[int, ...], search: Search) -> Array:
    """(lags,): the statistic that heeds segments, if there is one, with no test."""
    statistics = _terms(plan, scanned, scanned, shape, search)
    terms = statistics[-1 if plan.segments[-1] else 0]
    return np.asarray(np.sum([term.sums[plan.lags].max(axis=1) for term in terms], axis=0))


def _spread(pool: Scan, pieces: Array, search: Search) -> Array:
    """Each cell's spread of its mean score over some pieces.

    It is made of the pieces' own, since that of their sum would count a true peak many times over.
    """
    weight = max(pool.counts[pieces].sum(axis=0).mean(), 1e-9)
    stacked = pool.sums[pieces].reshape(-1, pool.sums.shape[2]) * (len(pieces) ** 0.5 / weight)
    return np.asarray(
        spread_with_floor(stacked, np.abs(np.nan_to_num(pool.chance)), search.floor)[0]
    )


def _terms(
    plan: Plan, scanned: Scan, pool: Scan, shape: tuple[int, ...], search: Search
) -> list[list[Term]]:
    """The terms of each statistic: one cell throughout; if roving, each window's and segment's."""

    def term(pieces: Array, table: Array, counts: Array) -> Term:
        table = table.astype(np.float32)
        return Term(
            pieces, _blurred(table) if search.neighbours and plan.max_lag else table, counts
        )

    def by_cell(pieces: Array) -> Term:
        scaled = (scanned.sums[pieces] / _spread(pool, pieces, search)).astype(np.float32)
        table = pooled(scaled, shape, search.neighbours)
        # A signed measure's cells each count twice: once as they are, and once upside down.
        table = np.dstack([table, -table]) if plan.signed else table
        return term(pieces, table, scanned.counts[pieces])

    every = np.arange(len(scanned.sums))
    statistics = [[by_cell(every)]]
    if not search.roving or scanned.sums.shape[2] == 1:
        return statistics
    if len(plan.starts) >= ENOUGH_PIECES and (plan.segments[-1] + 1 < len(plan.starts)):
        _, firsts = np.unique(plan.piece_of, return_index=True)
        votes = np.add.reduceat(scanned.best_cell * plan.weights[:, None] ** 0.5, firsts)
        statistics.append([term(every, votes[..., None], scanned.counts)])
    if plan.segments[-1]:
        owners = plan.segment_of_piece
        terms = [by_cell(every[owners == each]) for each in np.unique(owners[owners >= 0])]
        if (shared := every[owners < 0]).size:
            counts = np.full((len(shared), scanned.sums.shape[1]), 1 / len(shared))
            terms.append(term(shared, scanned.votes[shared, :, None], counts))
        statistics.append(terms)
    return statistics


def _blurred(table: Array) -> Array:
    padded = np.pad(table, ((0, 0), (1, 1), (0, 0)), mode="reflect")
    parts = (weight * padded[:, k : k + table.shape[1]] for k, weight in enumerate(_LAG_BLUR))
    return np.asarray(sum(parts), np.float32)
