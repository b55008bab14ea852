"""From a table of one source's evidence to its stretches of one offset or one drift."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from corrkit import Array, LagTable, Line
from corrkit_sync.matches import APART, Match, along, measured

LAPSE = 5.0
"""Seconds of sound and motion without evidence, that a stretch may not pass over."""

_JUMP, _DRIFT = 8.0, 6.0  # the log odds that a change of offset must gain, and a drift
_SLIGHT, _DEARER = 0.2, 4  # a change of fewer seconds across shots costs so many times as much
_ASIDE = 2.0  # log odds against a cell far from where its shot is clearest
_SLOPES = 41
_BRIDGED = 10.0  # seconds without evidence that a stretch may hold
_SHARE, _END = 0.25, 1.5  # of a path's better runs' log odds, up to so many, count as evidence
_CONTRARY = 8.0  # the surprise at another offset that a stretch may not pass over
_CLEAR = 6.0  # the surprise of a source's better windows, if a window without any tells something
_KNOWN, _OF_ITS_OWN = 3, 0.35  # with so many runs of evidence in a scene, this share of their odds
_PARTS = 3  # the parts of a recording come in many lengths, and the whole gets most of the level
_ROUNDS = 3


@dataclass(frozen=True)
class _Path:
    """Some runs in order, and the line beyond the table's own that suits them best."""

    runs: Array
    line: Line
    odds: float
    """Less the price of a drift."""

    @classmethod
    def through(cls, table: LagTable, runs: Array) -> _Path:
        times, lags = table.times[runs], table.lags
        middle, length = times.mean(), np.ptp(times)
        best = cls(runs, Line(), -np.inf)
        changes = np.linspace(-1, 1, 2 * _SLOPES + 1) ** 3 * np.ptp(lags) if len(runs) > 2 else [0]
        for change in changes:
            drift = change / length if abs(change) > 1e-9 else 0.0
            totals = along(table, table.odds, runs, Line(-drift * middle, drift), lags).sum(axis=0)
            if (
                odds := totals.max() - _price(table, runs, change / 2, _DRIFT) * bool(drift)
            ) > best.odds:
                best = cls(runs, Line(lags[totals.argmax()] - drift * middle, drift), odds)
        return best


def _price(table: LagTable, runs: Array, change: float, usual: float) -> float:
    """The log odds that a change of offset must gain. Shots and speakers differ a little anyway."""
    slight = abs(change) < _SLIGHT and table.segments[runs[0]] != table.segments[runs[-1]]
    return usual * (_DEARER if slight else 1)


def find_matches(table: LagTable, live: Array, level: float, tries: float) -> list[Match]:
    """The stretches that beat chance, if the whole search is worth `tries` offsets.

    `live` marks the windows with both sound and motion. What is left between the stretches is
    searched again, since a brief one does not pay for the two jumps that lead to it and back.
    """
    found: list[Match] = []
    taken = np.zeros(len(table.windows), bool)
    for _ in range(_ROUNDS):
        rest = _without(table, taken)
        more = [
            match
            for path in _joined(rest, _steps(rest))
            for match in _matches(rest, path, (live, taken), level, tries)
        ]
        found += more
        centres = table.windows.mean(axis=1)
        for match in more:
            taken |= (match.start < centres) & (centres < match.end)
        if not more or taken.all():
            break
    return sorted(found, key=lambda match: match.start)


def _without(table: LagTable, windows: Array) -> LagTable:
    """A table with no evidence in the runs that hold any of some windows."""
    if not windows.any():
        return table
    held = np.diff(np.concatenate([[0], np.cumsum(windows)])[table.runs]) > 0
    return replace(table, surprise=np.where(held, np.float32(0), table.surprise))


def best_guess(table: LagTable, tries: float) -> Match:
    """The one offset that suits a whole table best, whether it beats chance or not."""
    runs = table.longest_runs(np.arange(len(table.windows)))
    totals = table.surprise[runs].sum(axis=0)
    tied = np.flatnonzero(totals == totals.max())
    lag = table.lags[tied[np.abs(table.lags[tied]).argmin()]]
    return measured(table, runs, Line(lag), tries)


def _steps(table: LagTable) -> list[Array]:
    """Viterbi's path over runs and lags, as the runs of each step of one offset."""
    count, lags = len(table.windows), len(table.lags)
    totals = np.full((count + 1, lags), -np.inf)
    totals[0] = 0
    odds = table.odds - _ASIDE * _aside(table)
    last_run, last_lag = np.zeros((2, count + 1, lags), int)
    for run in np.argsort(table.runs[:, 1], kind="stable"):
        first, end = table.runs[run]
        before = totals[first]
        jumps = before < before.max() - _JUMP
        total = np.where(jumps, before.max() - _JUMP, before) + odds[run]
        better = total > totals[end]
        totals[end, better], last_run[end, better] = total[better], run
        last_lag[end, better] = np.where(jumps, before.argmax(), np.arange(lags))[better]
    path, end, lag = [], count, totals[count].argmax()
    while end:
        path.append((lag, last_run[end, lag]))
        end, lag = table.runs[last_run[end, lag], 0], last_lag[end, lag]
    steps = itertools.groupby(path[::-1], key=lambda both: both[0])
    return [np.array([run for _, run in step]) for _, step in steps]


def _aside(table: LagTable) -> Array:
    """(runs, lags): whether the best cell lies away from its shot's clearest, as a hand does."""
    aside = np.zeros(table.surprise.shape, bool)
    for runs in np.split(np.arange(len(aside)), np.flatnonzero(np.diff(table.segments)) + 1):
        clearest = table.places[runs].reshape(-1, 2)[table.surprise[runs].argmax()]
        aside[runs] = np.linalg.norm(table.places[runs] - clearest, axis=2) > APART
    return aside


def _joined(table: LagTable, steps: list[Array]) -> list[_Path]:
    """Join neighbouring steps for as long as one drift explains them as well as a jump does."""
    paths: list[_Path] = []
    for runs in steps:
        paths.append(_Path.through(table, runs))
        while len(paths) > 1:
            both = _Path.through(table, np.concatenate([paths[-2].runs, paths[-1].runs]))
            time = table.spans[paths[-1].runs[0], 0]
            price = _price(
                table, both.runs, paths[-1].line.at(time) - paths[-2].line.at(time), _JUMP
            )
            if both.odds < paths[-2].odds + paths[-1].odds - price:
                break
            paths[-2:] = [both]
    return [_recut(table, path) if path.line.drift else path for path in paths]


def _recut(table: LagTable, path: _Path) -> _Path:
    """A drift fitted anew to single windows, which it smears least, if they show it better."""
    return max(path, _Path.through(table, table.single_runs(path.runs)), key=lambda p: p.odds)


def _matches(
    table: LagTable, path: _Path, flags: tuple[Array, Array], level: float, tries: float
) -> list[Match]:
    """The parts of a path that have evidence, if together they beat chance."""
    free, parts = np.count_nonzero(~flags[1]), []
    tries *= _SLOPES if path.line.drift else 1

    def choices(runs: Array) -> float:
        """The spans of that length that could have been taken."""
        return 1.0 if (count := len(table.windows_of(runs))) >= free else 2 * free / count

    def longest(runs: Array) -> Array:
        return table.longest_runs(table.windows_of(runs))

    def tested(runs: Array, among: float) -> Match:
        return measured(table, runs, path.line, tries * among * (_PARTS if among > 1 else 1))

    for runs, odds in _supported(table, path, *flags):
        parts += [longest(runs)] * (odds > math.log(choices(runs)))
    # A faint source shows best over its whole path, the parts that seem empty included.
    entire = tested(longest(path.runs), choices(path.runs))
    whole = tested(np.concatenate(parts), max(map(choices, parts))) if parts else entire
    p_value = min(whole.p_value, entire.p_value)
    if p_value > level:
        return []
    own = [measured(table, runs, path.line, choices(runs)) for runs in parts]
    if whole.p_value > level or all(match.p_value > level for match in own):
        whole = entire
        own = [entire] if entire.seconds <= _BRIDGED + LAPSE and not flags[1].any() else own
    return [
        replace(match, p_value=p_value, line=whole.line, error=whole.error, doubt=whole.doubt)
        for match in own
        if match.p_value <= level
    ]


def _supported(
    table: LagTable, path: _Path, live: Array, taken: Array
) -> Iterator[tuple[Array, float]]:
    """Each series of a path's runs that has evidence, but for brief lapses, and its log odds.

    The clearer the path is elsewhere, the more a run must show. A long run may owe all to a part
    of it, so a source that is clear in single windows must show in each.
    """
    singles = table.single_runs(path.runs)
    near = np.linspace(-_SLIGHT, _SLIGHT, 21)
    own = along(table, table.surprise, singles, path.line, near)
    others, windows = table.surprise[singles].max(axis=1), table.runs[singles, 0]
    against = np.zeros(len(live), bool)
    against[windows] = (others > _CONTRARY) & (own.max(axis=1) < others / 2)
    against |= taken
    clear, segments = np.zeros(len(live), bool), table.scenes[windows]
    for segment in np.unique(segments):
        within = segments == segment
        clear[windows[within]] = np.quantile(own[within].max(axis=1), 0.75) >= _CLEAR
    parts = [
        table.single_runs(np.array([run]))
        if (against | clear)[slice(*table.runs[run])].any()
        else [run]
        for run in path.runs
    ]
    runs = np.concatenate(parts)
    spent = np.concatenate([[0], np.cumsum(live * np.diff(table.windows)[:, 0])])
    yield from _series(table, runs, path.line, against[table.runs[runs, 0]], spent)


def _series(
    table: LagTable, runs: Array, line: Line, against: Array, spent: Array
) -> Iterator[tuple[Array, float]]:
    """`spent` has the seconds of sound and motion before each window."""
    odds = along(table, table.odds, runs, line, np.zeros(1))[:, 0]
    least = np.full(len(runs), np.clip(_SHARE * np.quantile(odds, 0.75), 0, _END))
    scenes = table.scenes[table.runs[runs, 0]]
    for scene in np.unique(scenes):
        if len(heard := odds[(scenes == scene) & (odds > _END)]) >= _KNOWN:
            least[scenes == scene] = max(_END, _OF_ITS_OWN * np.median(heard))
    held = np.flatnonzero((odds > least) & ~against)
    if not held.size:
        return
    before, after = runs[held[:-1]], runs[held[1:]]
    gaps = table.spans[after, 0] - table.spans[before, 1]
    lapses = spent[table.runs[after, 0]] - spent[table.runs[before, 1]]
    contrary = np.cumsum(against)
    breaks = (gaps > _BRIDGED) | (lapses > LAPSE) | (contrary[held[1:] - 1] > contrary[held[:-1]])
    for part in np.split(held, np.flatnonzero(breaks) + 1):
        rows = np.arange(part[0], part[-1] + 1)
        for _ in range(2):  # trim each end to where the evidence begins to mount
            weak = np.cumsum((odds - least)[rows])[:-1]
            rows = rows[weak.argmin() + 1 if weak.size and weak.min() < 0 else 0 :][::-1]
        yield runs[rows], float(odds[rows].sum())
