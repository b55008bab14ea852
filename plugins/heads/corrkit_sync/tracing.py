"""Follow a known source moment by moment: where each offset holds, and where none does."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from corrkit import Array, LagTable, Line, TimeSearch
from corrkit_sync.matches import Match, measured, owners
from corrkit_sync.moments import ENOUGH, MOMENT, Moments, moments_of

_KEEN = 0.6, 1.8  # a moment's mean z in a match: the least worth tracing, and the most relied on
_CHANGE, _NEW = 3.5, 8.0  # log odds against the start or end of a stretch; and a new offset
_OTHER = 0.2  # seconds from a known offset, before another counts as new
_WINDOWS_SAY = 0.1, 4.0  # log odds a moment for the windows' stretches: where traced, and where not
_WINDOWS_COUNT, _WINDOW_ODDS = 0.6, (-1.5, 8)  # the weight of a window's own log odds; their limits
_AS_ACTIVE, _STILL = 0.65, 0.3  # of the source's power where it matches
_OTHER_SHOT = 0.4  # log odds a moment against a line in a shot whose windows never showed it
_MUTE = 0.5  # log odds a moment against a source that is still amid sound
_FAINT = 0.5  # of a match's usual z
_CLEAR, _HALFWAY = 9.0, 2.7  # a clear window's surprise; and that between a faint one's and chance


@dataclass(frozen=True)
class Trace:
    """One source's stretches, and how plainly it is missed at each moment."""

    matches: list[Match]
    moments: Moments
    due: Array
    """Whether the source moves as it does where it matches, amid sound."""
    missed: Array
    """The log odds for no match, against even a faint one at the nearest stretch's offset."""


def traced(
    search: TimeSearch, table: LagTable, places: Array, matches: list[Match], tries: float
) -> Trace:
    """Place the ends of one source's stretches anew, and look for brief ones between them."""
    moments = moments_of(search, table, places, matches)
    tracer = _Tracer(table, moments, matches, _motion(table, places, search.x.shape[1:-1]))
    due = (tracer.active >= _AS_ACTIVE) & (moments.heard > 0.5)
    return Trace(tracer.stretches(tries), moments, due, tracer.missed())


class _Tracer:
    """What each moment shows, beside what is usual in its scene's stretches."""

    def __init__(
        self, table: LagTable, moments: Moments, matches: list[Match], motion: Array
    ) -> None:
        self._table, self._moments, self._matches = table, moments, matches
        times, windows = moments.times, moments.window_of
        self._lines = list(dict.fromkeys(match.line for match in matches))
        self._lags = np.column_stack([line.offset + line.drift * times for line in self._lines])
        self._lags -= table.line.offset + table.line.drift * times[:, None]
        line_of = np.array([self._lines.index(match.line) for match in matches])
        self._said = np.append(line_of, -1)[owners(matches, times)]
        away = np.abs(times[:, None] - [(m.start + m.end) / 2 for m in matches])
        nearest = line_of[(away - [m.seconds / 2 for m in matches]).argmin(axis=1)]
        expected = np.take_along_axis(self._lags, nearest[:, None], axis=1)
        self._z = self._at(moments.z, expected)[:, 0]
        self._surprise = self._at(table.surprise[table.singles[windows]], expected)[:, 0]

        self._keen, self._clear, self.active = np.zeros((3, len(times)))
        scenes, motion, seen = table.scenes[windows], motion[windows], np.isfinite(self._z)
        for scene in np.unique(scenes[np.isfinite(motion)]):
            within = scenes == scene
            own = within & (self._said >= 0)
            if own.sum() * MOMENT >= ENOUGH:
                self.active[within] = motion[within] / (np.median(motion[own]) + 1e-9)
                self._clear[within] = min(1, float(np.median(self._surprise[own])) / _CLEAR)
                heard = moments.heard[own & seen]
                usual = self._z[own & seen] @ heard / (heard @ heard + 1e-9)
                self._keen[within & seen] = min(usual, _KEEN[1]) * (usual >= _KEEN[0])

    def stretches(self, tries: float) -> list[Match]:
        """The likeliest path among the known lines, any other offset, and none."""
        odds, known, found = self._odds(), len(self._lines), []
        prices = np.full(odds.shape[1], _CHANGE)
        prices[known:-1] += _NEW
        for state, rows in _likeliest(odds, prices):
            start, end = self._moments.spans[rows][[0, -1], [0, 1]].tolist()
            if state < known:
                alike = (match for match in self._matches if match.line == self._lines[state])
                match = max(alike, key=replace(self._matches[0], start=start, end=end).overlap)
            elif state < len(prices) - 1:
                match = self._new(rows, state - known, float(odds[rows, state].sum()), tries)
            else:
                continue
            found.append(
                replace(match, start=start, end=end, time=min(max(match.time, start), end))
            )
        return found

    def missed(self) -> Array:
        """As `Trace.missed`."""
        moments, traced = self._moments, self._keen > 0
        in_windows = self._clear * (_HALFWAY - self._surprise) * moments.shares
        faint = _log_odds(self._z, _FAINT * self._keen * moments.heard)
        return np.asarray(in_windows * np.where(traced, _WINDOWS_COUNT, 1) - faint)

    def _odds(self) -> Array:
        """(moments, states): the log odds for each known line, for each lag, and for none."""
        table, moments, traced = self._table, self._moments, self._keen > 0
        windows = table.odds[table.singles[moments.window_of]].clip(*_WINDOW_ODDS)
        by_lag = _log_odds(moments.z, (self._keen * moments.heard)[:, None])
        by_lag += windows * (_WINDOWS_COUNT * moments.shares * traced)[:, None]
        trust = np.where(traced, *_WINDOWS_SAY)[:, None]
        said = self._said[:, None] == np.arange(len(self._lines))
        known = self._at(by_lag, self._lags) + np.where(said, trust, -trust)
        shots = table.segment_of[moments.window_of]
        for number in range(len(self._lines)):
            known[~np.isin(shots, shots[said[:, number]]), number] -= _OTHER_SHOT
        by_lag -= trust
        for lags in self._lags.T:
            by_lag[np.abs(table.lags - lags[:, None]) < _OTHER] = -_NEW
        mute = _MUTE * moments.heard * (traced & (self.active < _STILL))
        return np.column_stack([known, by_lag, mute])

    def _new(self, rows: slice, lag: int, odds: float, tries: float) -> Match:
        """A stretch that the windows alone did not show, measured on those that it mostly fills."""
        table, moments = self._table, self._moments
        shares = np.bincount(moments.window_of[rows], moments.shares[rows])
        runs = table.longest_runs(np.flatnonzero(shares >= min(0.5, shares.max())))
        match = measured(table, runs, Line(table.lags[lag]), tries)
        places = len(np.union1d(moments.window_of[self._said < 0], moments.window_of[rows]))
        chance = math.exp(-odds) * tries * places
        return replace(match, p_value=float(np.clip(chance, 1e-12, match.p_value)))

    def _at(self, values: Array, lags: Array) -> Array:
        """Values (moments, lags) at the columns nearest to some lags (moments, few)."""
        all_lags = self._table.lags
        columns = np.rint((lags - all_lags[0]) / (all_lags[1] - all_lags[0])).astype(int)
        return np.take_along_axis(values, columns.clip(0, len(all_lags) - 1), axis=1)


def _log_odds(z: Array, mean: Array) -> Array:
    """For a Gaussian z of that mean against one of none."""
    return np.asarray(mean * (np.nan_to_num(z) - mean / 2))


def _motion(table: LagTable, places: Array, shape: tuple[int, ...]) -> Array:
    """(windows,): the power of the busiest of the four cells around a source, if it has a place."""
    sizes, maps = np.array(shape[::-1]), table.activity.reshape(-1, *shape)
    corners = [np.nan_to_num(places) * (sizes + 1) - 1 + each for each in np.ndindex(2, 2)]
    cells = [corner.clip(0, sizes - 1).astype(int).T for corner in corners]
    power = np.max([maps[np.arange(len(maps)), y, x] for x, y in cells], axis=0)
    return np.where(np.isnan(places[:, 0]), np.nan, power)


def _likeliest(odds: Array, prices: Array) -> list[tuple[int, slice]]:
    """Viterbi's path through log odds (moments, states), as each state with its rows."""
    totals, stays = prices.min() - prices, np.empty(odds.shape, bool)
    leaders = np.empty(len(odds), int)
    for row, gains in enumerate(odds):
        leaders[row] = totals.argmax()
        entered = totals[leaders[row]] - prices
        stays[row] = totals >= entered
        totals = np.maximum(totals, entered) + gains
    path, state = [], int(totals.argmax())
    for row in reversed(range(len(odds))):
        path.append(state)
        state = state if stays[row, state] else int(leaders[row])
    edges = np.flatnonzero(np.diff(path[::-1], prepend=-1, append=-1)).tolist()
    return [(path[-1 - start], slice(start, stop)) for start, stop in itertools.pairwise(edges)]
