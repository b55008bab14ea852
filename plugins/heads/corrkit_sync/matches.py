"""A stretch of one offset or one drift, with its test and its error bar."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from corrkit import Array, LagTable, Line, blur, peak_offset

APART = 0.15
"""Of the picture: places further apart are different sources."""

SAME_PEAK = 0.09
"""Seconds: offsets that are nearer to each other are one."""

_USUAL, _RARE = (0.1, 0.4), 0.05  # seconds: the mean and deviation of offsets; a weight for all
_SHADOW = 0.3  # seconds
_RIVAL = 1.5  # of surprise: another offset that comes so near leaves the best in doubt
_ROUNDED = 0.8  # lags
_VAGUE = 0.15  # seconds of error bar, with which a reading is no use
_READABLE = 2.5  # the least surprise at which a run's peak is a reading
# A reading's deviation in seconds has two parts. Lips lead some sounds more than others, which
# averages out with the root of its length; and noise moves a peak by the inverse of its height.
_CONTENT, _NOISE = 0.033, 0.06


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
    """When it is clearest. `place` is that of that moment."""
    place: tuple[float, float] | None
    doubt: str | None = None
    """Why its offset is not to be trusted, though it beats chance."""
    rival: float | None = None
    """How much later another offset lies that fits about as well, if that is the doubt."""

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
        return apart <= max(SAME_PEAK, math.hypot(self.error, other.error))

    def beside(self, other: Match) -> bool:
        """Whether another lies elsewhere in the picture."""
        return bool(self.place and other.place and math.dist(self.place, other.place) > APART)


def outside(match: Match, other: Match) -> list[Match]:
    """The parts of a match before another and after it."""
    if match.overlap(other) <= 0:
        return [match]
    parts = replace(match, end=other.start), replace(match, start=other.end)
    return [part for part in parts if part.seconds > 1]


def owners(matches: list[Match], times: Array) -> Array:
    """For some times in order, the number of the match that holds each, or -1."""
    numbers = np.full(len(times), -1)
    for number, match in enumerate(matches):
        numbers[slice(*np.searchsorted(times, [match.start, match.end]))] = number
    return numbers


def along(table: LagTable, values: Array, runs: Array, line: Line, shifts: Array) -> Array:
    """(runs, shifts): values (runs, lags) along a line at each shift; off the table, the least."""
    lags = table.lags
    wanted = (line.offset + line.drift * table.times[runs])[:, None] + shifts
    places = ((wanted - lags[0]) / (lags[1] - lags[0])).round(6)
    below = np.floor(places).clip(0, len(lags) - 2).astype(int)
    first, second = values[runs[:, None], below], values[runs[:, None], below + 1]
    inside = (places >= 0) & (places <= len(lags) - 1)
    least = values[runs].min(axis=1, keepdims=True)
    return np.asarray(np.where(inside, first + (places - below) * (second - first), least))


def measured(table: LagTable, runs: Array, line: Line, tries: float) -> Match:
    """Test some runs along a line, and refine it by their peaks."""
    shifts = table.lags[len(table.lags) // 2 + 1 :]
    shifts = np.concatenate([-shifts[::-1] - shifts[-1], table.lags, shifts + shifts[-1]])
    surprise, odds = (along(table, v, runs, line, shifts) for v in (table.surprise, table.odds))
    near, totals = np.abs(shifts) <= SAME_PEAK, surprise.sum(axis=0)
    chance = min(
        special.gammaincc(len(runs), totals[near].max()), np.exp(-odds.sum(axis=0)[near].max())
    )
    share = (len(runs) - 1) / max(1, table.piece_of[-1])
    chance **= 1 / (1 + (table.repeats - 1) * min(1, share))
    fitted, error, tops = _fitted(table, runs, line)
    best = table.surprise[runs, tops].argmax()
    x, y = table.places[runs[best], tops[best]].tolist()
    start, end = table.spans[runs[0], 0], table.spans[runs[-1], 1]
    whole = Line(table.line.offset + fitted.offset, table.line.drift + fitted.drift)

    singles = along(table, table.surprise, table.single_runs(runs), line, shifts[near])

    doubt, rival, offset = None, None, whole.at((start + end) / 2)
    curve = totals if len(runs) == 1 else odds.sum(axis=0)
    # Another source's peak is no rival: the best cell there lies elsewhere.
    places = [along(table, table.places[..., k], runs, line, shifts)[best] for k in (0, 1)]
    elsewhere = (np.hypot(places[0] - x, places[1] - y) > APART) & (np.abs(shifts) > _SHADOW)
    others = np.where(
        near | elsewhere | (curve < np.roll(curve, 1)) | (curve < np.roll(curve, -1)),
        -np.inf,
        curve,
    )
    rivalled, gap = others.max() > curve[near].max() - _RIVAL, float(shifts[others.argmax()])
    if rivalled and abs(gap) <= _VAGUE and len(runs) > 2:
        # Lips and jaw may lead by turns. The readings lie between the two, and the bar holds both.
        rivalled, error = False, max(error, abs(gap) / 2)
    if np.isin(tops, (0, len(table.lags) - 1)).mean() > 0.5:
        doubt = f"it lies at or beyond the end of the search, {abs(offset):.2g} s"
    elif rivalled:
        rival = gap
        doubt = f"{1000 * offset:.0f} ms and {1000 * (offset + gap):.0f} ms fit about equally well"
    elif error > _VAGUE:
        doubt = f"it reads {1000 * offset:.0f} ms, but only to within {1000 * error:.0f} ms"
    return Match(
        float(start),
        float(end),
        whole,
        error,
        float(np.clip(chance * tries / _likelihood(table, offset), 1e-12, 1)),
        float(odds.sum(axis=0)[near].max()),
        float(np.quantile(singles.max(axis=1), 0.75)),
        float(table.times[runs[best]]),
        None if math.isnan(x) else (x, y),
        doubt,
        rival,
    )


def _likelihood(table: LagTable, offset: float) -> float:
    """The share of the test's level that an offset gets, over the mean: small ones are commoner."""
    if table.line != Line():
        return 1.0
    weights = _RARE + np.exp(-0.5 * ((np.append(table.lags, offset) - _USUAL[0]) / _USUAL[1]) ** 2)
    return float(weights[-1] / weights[:-1].mean())


def _fitted(table: LagTable, runs: Array, line: Line) -> tuple[Line, float, Array]:
    """The line through the runs' own peaks, its error where that is largest, and those peaks."""
    lags, times, curves = table.lags, table.times[runs], table.surprise[runs]
    expected = line.offset + line.drift * times
    reach = max(SAME_PEAK, lags[1] - lags[0]) * (1.5 if len(runs) > 1 else 1)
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
        spread = max(spread, special.stdtrit(free + 2, 0.975) * misfit**0.5)
    error = spread * np.einsum("rp,pq,rq->r", design, inverse, design).max() ** 0.5
    slope = float(change[1]) if sloped else 0.0
    offset = float(line.offset + change[0] - slope * times.mean())
    return Line(offset, float(line.drift + slope)), float(error), tops
