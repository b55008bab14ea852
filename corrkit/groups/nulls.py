"""The group test: the rows' summed evidence against that of pseudo-pairs, or of shifted rows.

Each trial gives three statistics, for rows that agree in cell and lag, in lag alone, or in neither.
Each is put on the scale of its own null, and the test is of the largest. So the p-value is
corrected for all cells, lags and trials.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from corrkit.groups.tables import Trial
from corrkit.interfaces.component import Array
from corrkit.stats import surrogates
from corrkit.stats.pooling import spread_with_floor
from corrkit.stats.search import Search

_TIE = 1e-4
_COMMON_SHIFTS = 64


@dataclass(frozen=True)
class Excess:
    """How far each row of a trial stands above a null."""

    trial: Trial
    effect: Array
    """(rows, lags, cells), in the measure's units."""
    z: Array
    """The same in standard deviations of chance."""
    sums: Array
    """(lags, cells): the first statistic is the largest of these."""
    heights: Array
    """(statistics, 1 + draws): as the rows are, and then in each draw of the null."""


def _largest(table: Array, offsets: Array, lags: int) -> Array:
    """For each draw, the largest sum of table (rows, shifts, cells) from each row's offset on."""
    table = np.ascontiguousarray(table, np.float32)
    sums = surrogates.best_sums(table, np.full(table.shape[:2], 1 / len(table)), offsets, lags)
    return np.asarray(sums.max(axis=1))


def _both_signs(z: Array, trial: Trial) -> Array:
    return np.concatenate([z, -z], axis=-1) if trial.signed else z


def _spread(scores: Array, trial: Trial) -> Array:
    """(rows, 1, cells): of scores (rows, shifts, cells) over the shifts."""
    known = np.nan_to_num(scores)
    mean = known.mean(axis=1, keepdims=True)
    return spread_with_floor(known - mean, np.abs(mean), trial.recipe.search.floor)


def _centred(table: Array) -> Array:
    return np.asarray(np.nan_to_num(table - table.mean(axis=1, keepdims=True)))


def _shifted(table: Array, turns: Array, count: int, own_lag: bool) -> Array:
    """`_largest` with each row turned by a share of the shifts; perhaps each at its best lag."""
    if own_lag:
        table, count = maximum_filter1d(table, count, 1, mode="wrap", origin=-(count // 2)), 1
    return _largest(table, (turns * table.shape[1] + 1e-6).astype(int), count)


def _shift_heights(table: Array, lags: slice, turns: Array, own_lag: bool) -> Array:
    """A statistic of table (rows, shifts, cells) as it is, and then in each draw."""
    count, far = lags.stop - lags.start, np.delete(table, lags, axis=1)
    unturned = np.full(len(table), lags.start / table.shape[1])
    heights = _shifted(table, np.vstack([unturned, turns]), count, own_lag)
    # Rows that share a signal share its accidents too, and shifts of their own hide that. Their
    # sum then spreads wider, with the longer tail of a single row.
    widen = surrogates.inflation(far.sum(axis=0), far)
    if widen > 1:
        null = _shifted(far, turns, count, own_lag)
        alike = np.repeat(np.linspace(0, 1, _COMMON_SHIFTS, endpoint=False)[:, None], len(far), 1)
        centre = max(null.mean(), _shifted(far, alike, count, own_lag).mean())
        widened = centre + (null - null.mean()) * widen * (2 - widen**-2)
        ranks = 1 + np.argsort(heights[1:])
        heights[ranks] = np.maximum(heights[ranks], np.sort(widened))
    return heights


def against_shifts(trial: Trial, search: Search) -> Excess:
    """Shift each row's Y against its X by a random amount of its own."""
    lags = trial.lags
    turns = np.random.default_rng(search.seed).random((search.surrogates, len(trial.best)))
    z, best = _centred(trial.scores) / _spread(trial.scores, trial), _centred(trial.best[..., None])
    heights = [
        _shift_heights(table, lags, turns, own_lag)
        for table, own_lag in ((_both_signs(z, trial), False), (best, False), (best, True))
    ]
    effect = trial.scores[:, lags] - trial.far.mean(axis=1, keepdims=True)
    return Excess(trial, effect, z[:, lags], z[:, lags].sum(axis=0), np.array(heights))


def _interaction(table: Array) -> Array:
    """A table (x, y, ...) less what each X and each Y earns with any partner."""
    known = np.isfinite(table)
    mean = np.nansum(table, axis=(0, 1)) / known.sum(axis=(0, 1)).clip(1)
    table = np.where(known, table - mean, 0)
    return np.asarray(table - table.mean(axis=0) - table.mean(axis=1, keepdims=True), np.float32)


def _widened(spread: Array, scores: Array) -> Array:
    """Where all pairs score high, as at a stimulus's own lag, they also differ more by chance."""
    return np.asarray(np.maximum(spread, np.median(np.abs(scores), axis=(0, 1))))


def against_pseudo_pairs(trial: Trial, search: Search) -> Excess:
    """Deal the Ys of each block of rows out to its Xs at random."""
    rng, count = np.random.default_rng(search.seed), 2 * trial.scale.reach + 1
    effect = np.empty_like(trial.scores[:, trial.lags])
    z, spreads = np.empty_like(effect), _spread(trial.far, trial)
    sums = np.zeros(z.shape[1:])
    heights = np.zeros((3, 1 + search.surrogates))
    widest = max(len(block.rows) for block in trial.blocks)
    tables: list[list[Array]] = [[], [], []]
    partners = []
    for block in trial.blocks:
        size, scores = len(block.rows), _interaction(block.scores)
        # One scale for all pairs of a block, so that none is marked as a true one.
        spread = np.median(spreads[block.rows], axis=0)
        true = np.einsum("ii...->i...", scores)
        excess = true * size / (size - 1)  # over the other pairs
        others = (
            scores - true.mean(axis=0) * ((size * np.eye(size) - 1) / (size - 1))[..., None, None]
        )
        effect[block.rows], z[block.rows] = excess, excess / _widened(spread, others)
        spread = _widened(spread, scores)
        sums += (true / spread).sum(axis=0)
        best = block.best[..., None]
        own_lag = best.max(axis=2, keepdims=True)
        parts = _both_signs(scores / spread, trial), _interaction(best), _interaction(own_lag)
        for table, part in zip(tables, parts, strict=True):
            table.append(np.pad(part, ((0, 0), (0, widest - size), (0, 0), (0, 0))))
        drawn = rng.permuted(np.tile(np.arange(size), (search.surrogates, 1)), axis=1)
        partners.append(np.vstack([np.arange(size), drawn]))
    for statistic, (table, length) in enumerate(zip(tables, (count, count, 1), strict=True)):
        joined = np.concatenate(table)
        laid_out = joined.reshape(len(joined), widest * length, -1)
        heights[statistic] = _largest(laid_out, np.hstack(partners) * length, length)
    unknown = np.isnan(trial.scores[:, trial.lags])
    return Excess(trial, np.where(unknown, np.nan, effect), z, sums, heights)


@dataclass(frozen=True)
class GroupTest:
    """All trials against one null."""

    excesses: Sequence[Excess]

    @property
    def _standardized(self) -> Array:
        """(trials, statistics, 1 + draws)."""
        heights = np.array([excess.heights for excess in self.excesses])
        width = np.maximum(heights.std(axis=2, keepdims=True), 1e-9)
        return np.asarray((heights - heights.mean(axis=2, keepdims=True)) / width)

    def _p_values(self, seen: Array) -> Array:
        null = np.sort(self._standardized[..., 1:].max(axis=(0, 1)))
        return np.asarray((1 + len(null) - np.searchsorted(null, seen - _TIE)) / (1 + len(null)))

    @property
    def p_value(self) -> float:
        """The chance of so much evidence anywhere in the search."""
        return float(self._p_values(self._standardized[..., 0].max()))

    @property
    def p_values(self) -> Array:
        """(trials,): the same for rows that agree in cell and lag, in each trial."""
        return self._p_values(self._standardized[:, 0, 0])

    @property
    def strengths(self) -> Array:
        """(trials,): how far such agreement stands above chance."""
        return np.asarray(self._standardized[:, 0, 0])

    def cell_p_values(self, trial: int) -> Array:
        """(cells,): each at its best lag, corrected for the whole search."""
        excess = self.excesses[trial]
        sums, heights = excess.sums, excess.heights[0]
        highest = (np.abs(sums) if excess.trial.signed else sums).max(axis=0)
        return self._p_values((highest - heights.mean()) / max(heights.std(), 1e-9))
