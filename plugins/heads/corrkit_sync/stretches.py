"""From a table to the stretches of one offset or one drift, each with its test and error bar."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from corrkit import Array, blur, peak_offset
from corrkit_sync.scanning import Table
from corrkit_sync.sides import Line

APART = 0.15
"""Of the picture: places further apart are different sources."""

_JUMP, _DRIFT = 8.0, 6.0  # the log odds that a change of offset must gain, and a drift
_SLIGHT, _DEARER = 0.2, 4  # a change of fewer seconds across shots costs so many times as much
_ASIDE = 2.0  # log odds against a cell far from where its shot is clearest
_SLOPES = 41
_BRIDGED = 10.0  # seconds without evidence that a stretch may hold
_SHARE, _END = 0.25, 1.5  # of a path's better runs' log odds, up to so many, count as evidence
_CONTRARY = 8.0  # the surprise at another offset that a stretch may not pass over
_SAME_PEAK, _SHADOW = 0.09, 0.3  # seconds
_RIVAL = 1.5  # of surprise: another offset that comes so near leaves the best in doubt
_GESTURES = 0.35  # seconds by which hands and heads may stray from the lips
_ROUNDED = 0.8  # lags
_VAGUE = 0.15  # seconds of error bar, with which a reading is no use
_READABLE = 2.5  # the least surprise at which a run's peak is a reading
# A reading's deviation in seconds has two parts. Lips lead some sounds more than others, which
# averages out with the root of its length; and noise moves a peak by the inverse of its height.
_CONTENT, _NOISE = 0.033, 0.06
_SOURCES = 3
_AS_CLEAR = 0.85, 0.3  # of the first source's strength, for another within that reach and beyond
_FURTHER_SOURCE = 20  # times as strict a test


@dataclass(frozen=True)
class Match:
    """A span of time in which a source goes with the sound along one line."""

    start: float
    end: float
    line: Line
    error: float
    """Half of a 95% interval, in seconds."""
    p_value: float
    odds: float
    strength: float
    """The surprise of its better windows."""
    time: float
    """When it is clearest. `place` and `cell` are those of that moment."""
    place: tuple[float, float] | None
    cell: int
    doubt: str | None = None
    """Why its offset is not to be trusted, though it beats chance."""

    @property
    def seconds(self) -> float:
        """Its length."""
        return self.end - self.start

    @property
    def offset(self) -> float:
        """The offset in its middle."""
        return self.line.at((self.start + self.end) / 2)

    def overlap(self, other: Match) -> float:
        """The seconds that it shares with another; negative for the gap between them."""
        return min(self.end, other.end) - max(self.start, other.start)

    def agrees(self, other: Match) -> bool:
        """Whether another has the same offset where the two meet."""
        time = (min(self.end, other.end) + max(self.start, other.start)) / 2
        apart = abs(self.line.at(time) - other.line.at(time))
        return apart <= max(_SAME_PEAK, math.hypot(self.error, other.error))

    def beside(self, other: Match) -> bool:
        """Whether another lies elsewhere in the picture."""
        return bool(self.place and other.place and math.dist(self.place, other.place) > APART)


@dataclass(frozen=True)
class _Path:
    """Some runs in order, and the line beyond the table's own that suits them best."""

    runs: Array
    line: Line
    odds: float
    """Less the price of a drift."""

    @classmethod
    def through(cls, table: Table, runs: Array) -> _Path:
        times, lags = table.times[runs], table.lags
        middle, length = times.mean(), np.ptp(times)
        best = cls(runs, Line(), -np.inf)
        changes = np.linspace(-1, 1, 2 * _SLOPES + 1) ** 3 * np.ptp(lags) if len(runs) > 2 else [0]
        for change in changes:
            drift = change / length if abs(change) > 1e-9 else 0.0
            totals = _along(table, table.odds, runs, Line(-drift * middle, drift), lags).sum(axis=0)
            if (
                odds := totals.max() - _price(table, runs, change / 2, _DRIFT) * bool(drift)
            ) > best.odds:
                best = cls(runs, Line(lags[totals.argmax()] - drift * middle, drift), odds)
        return best


def _price(table: Table, runs: Array, change: float, usual: float) -> float:
    """The log odds that a change of offset must gain. Shots and speakers differ a little anyway."""
    slight = abs(change) < _SLIGHT and table.shots[runs[0]] != table.shots[runs[-1]]
    return usual * (_DEARER if slight else 1)


def find_matches(table: Table, level: float, tries: float) -> list[Match]:
    """The stretches that beat chance, if the whole search is worth `tries` offsets.

    What they explain is then taken out, and the rest is searched for other sources.
    """
    found: list[Match] = []
    for _ in range(_SOURCES):
        paths = _joined(table, _steps(table))
        more = [
            match
            for path in paths
            for match in _matches(table, path, level, tries * (_FURTHER_SOURCE if found else 1))
        ]
        if not more:
            break
        table = _without(table, more)
        found = _yielding(found, [m for m in more if not any(_echoes(m, old) for old in found)])
    return sorted(found, key=lambda match: match.start)


def _echoes(match: Match, first: Match) -> bool:
    """Whether a match is but a weaker trace of another's source, as a talker's hands are."""
    near = abs(match.offset - first.line.at((match.start + match.end) / 2)) <= _GESTURES
    weaker = match.strength < first.strength * (_AS_CLEAR[0] if near else _AS_CLEAR[1])
    return match.overlap(first) > 0 and (weaker or match.doubt is not None)


def best_guess(table: Table, tries: float) -> Match:
    """The one offset that suits a whole table best, whether it beats chance or not."""
    runs = table.longest_runs(np.arange(len(table.windows)))
    totals = table.surprise[runs].sum(axis=0)
    tied = np.flatnonzero(totals == totals.max())
    lag = table.lags[tied[np.abs(table.lags[tied]).argmin()]]
    return _measured(table, runs, Line(lag), tries)


def _along(table: Table, values: Array, runs: Array, line: Line, shifts: Array) -> Array:
    """(runs, shifts): values (runs, lags) along a line at each shift; off the table, the least."""
    lags = table.lags
    wanted = (line.offset + line.drift * table.times[runs])[:, None] + shifts
    places = ((wanted - lags[0]) / (lags[1] - lags[0])).round(6)
    below = np.floor(places).clip(0, len(lags) - 2).astype(int)
    first, second = values[runs[:, None], below], values[runs[:, None], below + 1]
    inside = (places >= 0) & (places <= len(lags) - 1)
    least = values[runs].min(axis=1, keepdims=True)
    return np.asarray(np.where(inside, first + (places - below) * (second - first), least))


def _steps(table: Table) -> list[Array]:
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


def _aside(table: Table) -> Array:
    """(runs, lags): whether the best cell lies away from its shot's clearest, as a hand does."""
    aside = np.zeros(table.surprise.shape, bool)
    for runs in np.split(np.arange(len(aside)), np.flatnonzero(np.diff(table.shots)) + 1):
        clearest = table.places[runs].reshape(-1, 2)[table.surprise[runs].argmax()]
        aside[runs] = np.linalg.norm(table.places[runs] - clearest, axis=2) > APART
    return aside


def _joined(table: Table, steps: list[Array]) -> list[_Path]:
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


def _recut(table: Table, path: _Path) -> _Path:
    """A drift fitted anew to single windows, which it smears least, if they show it better."""
    return max(path, _Path.through(table, table.single_runs(path.runs)), key=lambda p: p.odds)


def _matches(table: Table, path: _Path, level: float, tries: float) -> list[Match]:
    """The parts of a path that have evidence, if together they beat chance."""
    parts = []
    for runs, odds in _supported(table, path):
        windows = table.windows_of(runs)
        choices = (
            1.0 if len(windows) == len(table.windows) else 2 * len(table.windows) / len(windows)
        )
        if odds > math.log(choices):
            parts.append((table.longest_runs(windows), choices))
    if not parts:
        return []
    tries *= max(choices for _, choices in parts) * (_SLOPES if path.line.drift else 1)
    whole = _measured(table, np.concatenate([runs for runs, _ in parts]), path.line, tries)
    if whole.p_value > level:
        return []
    own = [_measured(table, runs, path.line, choices) for runs, choices in parts]
    shared = {"line": whole.line, "error": whole.error, "doubt": whole.doubt}
    return [
        replace(match, p_value=whole.p_value, **shared)  # type: ignore[arg-type]
        for match in own
        if match.p_value <= level
    ]


def _supported(table: Table, path: _Path) -> Iterator[tuple[Array, float]]:
    """Each series of a path's runs that has evidence, but for brief lapses, and its log odds.

    The clearer the path is elsewhere, the more a run must show. A window in which only another
    offset stands out is never taken in.
    """
    runs, against, near = list[int](), list[bool](), np.linspace(-_SLIGHT, _SLIGHT, 21)
    for run in path.runs:
        singles = table.single_runs(np.array([run]))
        own = _along(table, table.surprise, singles, path.line, near).max(axis=1)
        others = table.surprise[singles].max(axis=1)
        other = (others > _CONTRARY) & (own < others / 2)
        runs += singles.tolist() if other.any() else [run]
        against += other.tolist() if other.any() else [False]
    yield from _series(table, np.array(runs), path.line, np.array(against))


def _series(table: Table, runs: Array, line: Line, against: Array) -> Iterator[tuple[Array, float]]:
    odds = _along(table, table.odds, runs, line, np.zeros(1))[:, 0]
    least = np.clip(_SHARE * np.quantile(odds, 0.75), 0, _END)
    held = np.flatnonzero((odds > least) & ~against)
    if not held.size:
        return
    gaps = table.spans[runs[held[1:]], 0] - table.spans[runs[held[:-1]], 1]
    contrary = np.cumsum(against)
    breaks = (gaps > _BRIDGED) | (contrary[held[1:] - 1] > contrary[held[:-1]])
    for part in np.split(held, np.flatnonzero(breaks) + 1):
        rows = np.arange(part[0], part[-1] + 1)
        for _ in range(2):  # trim each end to where the evidence begins to mount
            weak = np.cumsum(odds[rows] - least)[:-1]
            rows = rows[weak.argmin() + 1 if weak.size and weak.min() < 0 else 0 :][::-1]
        yield runs[rows], float(odds[rows].sum())


def _measured(table: Table, runs: Array, line: Line, tries: float) -> Match:
    """Test some runs along a line, and refine it by their peaks."""
    shifts = table.lags[len(table.lags) // 2 + 1 :]
    shifts = np.concatenate([-shifts[::-1] - shifts[-1], table.lags, shifts + shifts[-1]])
    surprise, odds = (_along(table, v, runs, line, shifts) for v in (table.surprise, table.odds))
    near, totals = np.abs(shifts) <= _SAME_PEAK, surprise.sum(axis=0)
    chance = min(
        stats.gamma.sf(totals[near].max(), len(runs)), np.exp(-odds.sum(axis=0)[near].max())
    )
    fitted, error, tops = _fitted(table, runs, line)
    best = table.surprise[runs, tops].argmax()
    x, y = table.places[runs[best], tops[best]].tolist()
    start, end = table.spans[runs[0], 0], table.spans[runs[-1], 1]
    whole = Line(table.line.offset + fitted.offset, table.line.drift + fitted.drift)

    singles = _along(table, table.surprise, table.single_runs(runs), line, shifts[near])

    doubt, offset = None, whole.at((start + end) / 2)
    curve = totals if len(runs) == 1 else odds.sum(axis=0)
    # Another source's peak is no rival: the best cell there lies elsewhere.
    places = [_along(table, table.places[..., k], runs, line, shifts)[best] for k in (0, 1)]
    elsewhere = (np.hypot(places[0] - x, places[1] - y) > APART) & (np.abs(shifts) > _SHADOW)
    others = np.where(
        near | elsewhere | (curve < np.roll(curve, 1)) | (curve < np.roll(curve, -1)),
        -np.inf,
        curve,
    )
    if np.isin(tops, (0, len(table.lags) - 1)).mean() > 0.5:
        doubt = f"it lies at or beyond the end of the search, {abs(offset):.2g} s"
    elif others.max() > curve[near].max() - _RIVAL:
        rival = offset + shifts[others.argmax()]
        doubt = f"{1000 * offset:.0f} ms and {1000 * rival:.0f} ms fit about equally well"
    elif error > _VAGUE:
        doubt = f"it reads {1000 * offset:.0f} ms, but only to within {1000 * error:.0f} ms"
    return Match(
        float(start),
        float(end),
        whole,
        error,
        float(np.clip(chance * tries, 1e-12, 1)),
        float(odds.sum(axis=0)[near].max()),
        float(np.quantile(singles.max(axis=1), 0.75)),
        float(table.times[runs[best]]),
        None if math.isnan(x) else (x, y),
        int(table.cells[runs[best], tops[best]]),
        doubt,
    )


def _fitted(table: Table, runs: Array, line: Line) -> tuple[Line, float, Array]:
    """The line through the runs' own peaks, its error where that is largest, and those peaks."""
    lags, times, curves = table.lags, table.times[runs], table.surprise[runs]
    expected = line.offset + line.drift * times
    reach = max(_SAME_PEAK, lags[1] - lags[0]) * (1.5 if len(runs) > 1 else 1)
    tops = np.where(np.abs(lags - expected[:, None]) <= reach, curves, -1).argmax(axis=1)
    heights, rows = curves[np.arange(len(runs)), tops], np.arange(len(lags))
    curves = blur(curves, [0, _ROUNDED], average=True)  # the very top of a broad peak is noise
    centres = np.where(np.abs(rows - tops[:, None]) <= 1, curves, -1).argmax(axis=1)
    readings = lags[centres] + (lags[1] - lags[0]) * np.array([*map(peak_offset, curves, centres)])
    variances = _CONTENT**2 / np.diff(table.spans[runs])[:, 0] + (_NOISE / heights.clip(1)) ** 2
    used = heights >= min(_READABLE, heights.max())
    sloped = bool(line.drift or table.line.drift) and used.sum() > 2
    design = np.vander(times - times.mean(), 1 + sloped, increasing=True)
    beyond, weights = (readings - expected)[used], 1 / variances[used]
    inverse = np.linalg.inv(design[used].T * weights @ design[used])
    change = inverse @ (design[used].T * weights) @ beyond
    spread = 1.96
    if free := len(beyond) - len(change):  # readings that scatter more than they should widen it
        misfit = weights @ (beyond - design[used] @ change) ** 2 / free
        spread = max(spread, stats.t.ppf(0.975, free + 2) * misfit**0.5)
    error = spread * np.einsum("rp,pq,rq->r", design, inverse, design).max() ** 0.5
    slope = float(change[1]) if sloped else 0.0
    offset = float(line.offset + change[0] - slope * times.mean())
    return Line(offset, float(line.drift + slope)), float(error), tops


def _without(table: Table, matches: list[Match]) -> Table:
    """A table with no evidence near some matches' offsets, nor from their places at any."""
    surprise = table.surprise.copy()
    for match in matches:
        runs = np.flatnonzero((table.spans[:, 0] < match.end) & (table.spans[:, 1] > match.start))
        drift = match.line.drift - table.line.drift
        expected = match.line.offset - table.line.offset + drift * table.times[runs]
        away = np.abs(table.lags - expected[:, None])
        tops = np.where(away <= _SAME_PEAK, table.surprise[runs], -1).argmax(axis=1)
        places = table.places[runs]
        distance = np.linalg.norm(places - places[np.arange(len(runs)), tops][:, None], axis=2)
        heard = table.surprise[runs, tops] > _READABLE
        explained = (away <= _SHADOW * 2 / 3) | (heard[:, None] & ~(distance > APART))
        surprise[runs] = np.where(explained, np.minimum(surprise[runs], 1), surprise[runs])
    return replace(table, surprise=surprise)


def _yielding(found: list[Match], more: list[Match]) -> list[Match]:
    """All matches. A source cannot have two offsets at once, so an earlier one gives way."""
    for match in more:
        found = [
            part
            for each in found
            for part in (outside(each, match) if not each.beside(match) else [each])
        ]
    return found + more


def outside(match: Match, other: Match) -> list[Match]:
    """The parts of a match before another and after it."""
    if match.overlap(other) <= 0:
        return [match]
    parts = replace(match, end=other.start), replace(match, start=other.end)
    return [part for part in parts if part.seconds > 1]
