"""Follow an offset piece by piece, through drift, pauses and dropped stretches. All in frames."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import corrkit
from corrkit import Array, Sketch
from corrkit_align.clocks import TimeMap, fitted, robust_slope

_PIECES = 256  # the most
_PIECE_Z = 5.0  # pieces are long enough to reach about this many standard deviations
_BRIEF_Z = 6.5  # unless shorter ones reach this many somewhere
_REACH = 32  # frames around each offset, besides what it may drift
_DRIFT = 1.1e-3  # the most, which covers film's 24 against 23.976 frames a second
# In standard deviations: what a piece must score to count, the most that it counts, what a move of
# one frame costs, and what it costs to begin or to end a segment.
_USUAL, _MOST, _MOVE, _BREAK = 2.0, 10.0, 0.5, 4.0
_RIVAL = 0.7  # of the chosen course's score
_STEP = 0.4  # frames: a smaller step is no break
_FINEST = 0.1  # frames
_CELLS = 8  # that show where a segment ends


@dataclass(frozen=True)
class Course:
    """Where each part of the short sketch lies in the long one."""

    times: TimeMap
    is_measured: bool
    """Whether there were pieces enough to measure the offset and its error."""
    share: float
    """Of the frames that overlap, those in a segment."""
    rival: int | None
    """Another lag at which the same frames fit nearly as well."""
    unexplained: list[slice]


@dataclass
class _Run:
    """Pieces with one offset. `anchors` has a row (frame, lag) for each that shows it clearly."""

    start: int
    end: int
    anchors: Array


@dataclass(frozen=True)
class Follower:
    """Scores pieces of a short sketch near some lags, and finds the best path through them."""

    long: Sketch
    short: Sketch
    shortest: int
    """The fewest frames in a piece."""
    strength: float
    """The best lag's score, in standard deviations."""
    width: int
    """Half that of its peak."""

    @classmethod
    def of(cls, long: Sketch, short: Sketch, shortest: int, scores: Array, top: int) -> Follower:
        """Suit the pieces to the peak of a scan."""
        z = _standardized(scores)
        low = np.flatnonzero(z < z[top] / 2)
        width = low[low > top].min(initial=len(z)) - low[low < top].max(initial=-1)
        return cls(long, short, shortest, float(z[top]), int(np.clip(width // 2, 1, _REACH)))

    def follow(self, offsets: Sequence[int]) -> Course:
        """The course through some lags, of which the first is the best."""
        shared = np.array([self._overlap(lag) for lag in offsets])
        start, end, best = shared.min(), shared.max(), int(np.ptp(shared[0]))
        reach = _REACH + round(_DRIFT * best)
        lags = np.unique(np.add.outer(offsets, np.arange(-reach, reach + 1)))
        # A weak match may be a strong one that is brief, so the shortest pieces are tried first.
        sizes = self.shortest, max(self.shortest, best * (_PIECE_Z / self.strength) ** 2)
        counts = [int(np.clip((end - start) // size, 1, _PIECES)) for size in sizes]
        for count in dict.fromkeys(counts if self.short.relation == "alike" else counts[1:]):
            edges = np.linspace(start, end, count + 1).astype(int)
            table = self._table(edges, lags)
            if np.sort(table[:, np.searchsorted(lags, offsets[0])])[-2:].mean() > _BRIEF_Z:
                break
        path = _best_path(table, lags)
        if (path < 0).all():
            path[:] = np.searchsorted(lags, offsets[0])
        runs = _mended(self._runs(table, lags, path, edges), self.width)
        spans = self._spans(runs, int(np.diff(edges).max()))
        # The lag between unlike signals wanders a little as their relation changes.
        least = self.width * (_FINEST if self.short.relation == "alike" else 1)
        times = fitted(spans, [run.anchors for run in runs], _FINEST * self.width, least)
        first, last = (self._overlap(round(run.anchors[0, 1])) for run in (runs[0], runs[-1]))
        held = sum(end - start for start, end in spans)
        gaps = np.reshape([0, *np.ravel(spans), len(self.short)], (-1, 2)).astype(int)
        return Course(
            times,
            len(runs[0].anchors) > 1,
            float(held / max(held, min(last[1] - first[0], len(self.long)))),
            self._rival(table, lags, path),
            [slice(start, end) for start, end in gaps if end - start >= self.shortest],
        )

    def _overlap(self, lag: int) -> tuple[int, int]:
        return max(0, -lag), min(len(self.short), len(self.long) - lag)

    def _table(self, edges: Array, lags: Array) -> Array:
        """(pieces, lags) in standard deviations; 0 where a piece lies beyond the long sketch."""
        table = np.zeros((len(edges) - 1, len(lags)))
        ranges = np.split(np.arange(len(lags)), np.flatnonzero(np.diff(lags) > 4096) + 1)
        for row, (start, end) in zip(table, itertools.pairwise(edges), strict=True):
            inside = (lags + end > 0) & (lags + start < len(self.long))
            for places in (each[inside[each]] for each in ranges if inside[each].any()):
                first, last = max(0, start + lags[places[0]]), end + lags[places[-1]]
                near = np.arange(lags[places[0]], lags[places[-1]] + 1) + start - first
                scores = self.short[start:end].scores(self.long[first:last], near)
                row[places] = scores[lags[places] - lags[places[0]]]
            row[inside] -= (
                np.median(row[inside]) if inside.any() and self.short.relation != "alike" else 0
            )
        return table / (1.48 * np.median(abs(table[table != 0])) if table.any() else 1)

    def _runs(self, table: Array, lags: Array, path: Array, edges: Array) -> list[_Run]:
        jumps = (abs(np.diff(lags[path])) > 1) | (path[1:] < 0) | (path[:-1] < 0)
        runs = []
        for pieces in np.split(np.arange(len(path)), np.flatnonzero(jumps) + 1):
            if path[pieces[0]] < 0:
                continue
            rows = []
            for piece in pieces:
                first = max(0, path[piece] - self.width)
                top = first + int(table[piece, first : path[piece] + self.width + 1].argmax())
                lag = lags[top] + corrkit.peak_offset(table[piece], top)
                rows.append((edges[piece : piece + 2].mean(), lag, table[piece, top]))
            found = np.array(rows)
            clear = found[:, 2] >= min(_USUAL + 1, found[:, 2].max())
            runs.append(_Run(edges[pieces[0]], edges[pieces[-1] + 1], found[clear, :2]))
        return runs

    def _spans(self, runs: list[_Run], size: int) -> list[tuple[float, float]]:
        """Each run's first frame and its end, found frame by frame near its outer pieces."""
        spans = [[self._edge(run, size, way) for way in (-1, 1)] for run in runs]
        for (left, before), (right, after) in itertools.pairwise(zip(spans, runs, strict=True)):
            # What the long side lacks is a gap here, as long as the offset falls.
            lost = max(0, before.anchors[-1, 1] - after.anchors[0, 1])
            if abs(right[0] - left[1] - lost) < 2 * size or right[0] < left[1]:
                lost *= abs(right[0] - left[1] - lost) < 2 * size
                cut = self._cut(before, after, round((left[1] + right[0] - lost) / 2), lost, size)
                left[1], right[0] = max(left[0] + 1, cut), min(right[1] - 1, cut + lost)
        return [(start, end) for start, end in spans]

    def _cut(self, before: _Run, after: _Run, near: int, lost: float, size: int) -> float:
        """Where one run stops being the better, if the next begins `lost` frames later."""
        one, two, skip = round(before.anchors[-1, 1]), round(after.anchors[0, 1]), round(lost)
        (low, high), (first, last) = self._overlap(one), self._overlap(two)
        rows = np.arange(max(near - size, low, first - skip), min(near + size, high, last - skip))
        if not (rows < near).any() or not (rows >= near).any():
            return near
        gains = self._evidence(rows, one, rows < near) - self._evidence(
            rows + skip, two, rows >= near
        )
        return float(rows[np.cumsum(gains).argmax()] + 1)

    def _edge(self, run: _Run, size: int, way: int) -> float:
        """Where the evidence for a run stops, going backwards (-1) or forwards (1)."""
        lag = round(run.anchors[0 if way < 0 else -1, 1])
        low, high = self._overlap(lag)
        edge, limit = (run.start, low) if way < 0 else (run.end, high)
        if way * (limit - edge) < size / 2 and size >= 2 * self.shortest:
            return limit  # evidence this weak cannot place an edge
        rows = np.arange(max(low, run.start - size), min(high, run.end + size))
        rows = rows[abs(rows - edge) < 4 * size][::way]
        inside = (rows >= run.start) & (rows < run.end)
        if not inside.any():
            return float(np.clip(edge, low, high))
        evidence = self._evidence(rows, lag, inside)
        gains = np.cumsum(evidence - evidence[inside].mean() / 3)
        gains[way * (rows - edge) < -min(size, (run.end - run.start) // 2 - 1)] = -np.inf
        edge = int(rows[gains.argmax()]) + (way > 0)
        return limit if abs(limit - edge) < size else edge

    def _evidence(self, rows: Array, lag: int, inside: Array) -> Array:
        """Each frame's part in the score."""
        x, y = self.short[rows].columns, self.long[rows + lag].columns
        if self.short.relation == "alike":
            return np.asarray(np.einsum("cft,cft->t", x, y))
        cross = np.einsum("cft,dgt->cdfg", x[..., inside], y[..., inside], optimize=True)
        best = np.argsort(-(cross**2).sum(axis=(2, 3)), axis=None)[:_CELLS]
        pairs = zip(*np.unravel_index(best, cross.shape[:2]), strict=True)
        return np.asarray(sum(((cross[c, d].T @ x[c]) * y[d]).sum(axis=0) for c, d in pairs))

    def _rival(self, table: Array, lags: Array, path: Array) -> int | None:
        pieces = np.flatnonzero(path >= 0)
        near = abs(lags - lags[path[pieces], None]) <= 2 * self.width + 2
        if (other := _best_path(np.where(near, 0, table[pieces]), lags)).max() < 0:
            return None
        shared = pieces[other >= 0]
        theirs, ours = table[shared, other[other >= 0]], table[pieces, path[pieces]]
        lag = int(np.quantile(lags[other[other >= 0]], 0.5, method="lower"))
        return lag if theirs.sum() >= _RIVAL * ours.sum() else None


def _standardized(scores: Array) -> Array:
    centred = scores - np.median(scores)
    return np.asarray(centred / max(1.48 * np.median(abs(centred)), 0.5 * centred.std(), 1e-30))


def _best_path(table: Array, lags: Array) -> Array:
    """Viterbi's: for each piece a place among the lags, or -1 for none."""
    # Past `_MOST` a score still tells which lag is best, but no longer pays for a break.
    gains = np.minimum(table, _MOST + table / 20) - _USUAL
    gains = np.column_stack([gains, np.zeros(len(table))])
    states, moves = np.arange(len(lags) + 1), np.where(np.diff(lags) == 1, _MOVE, np.inf)
    totals, origins = gains[0] - _BREAK / 2 * (states < len(lags)), []
    for row in gains[1:]:
        best = int(totals[:-1].argmax())
        options = np.full((5, len(states)), -np.inf)
        options[0] = totals
        options[1, 1:-1], options[2, :-2] = totals[:-2] - moves, totals[1:-1] - moves
        options[3] = totals[best] - np.where(states < len(lags), 2 * _BREAK, _BREAK)
        options[4] = totals[-1] - _BREAK
        sources = np.broadcast_arrays(states, states - 1, states + 1, best, len(lags))
        origins.append(np.choose(options.argmax(axis=0), sources))
        totals = options.max(axis=0) + row
    path = [int(totals.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return np.where(np.array(path[::-1]) == len(lags), -1, path[::-1])


def _mended(runs: list[_Run], width: int) -> list[_Run]:
    """Join runs that lie on one line, and part those that hold a small step."""
    anchors = [run.anchors for run in runs]
    steps = np.concatenate([np.diff(each, axis=0) for each in anchors])
    noise = 1.05 * np.median(abs(steps[:, 1])) if len(steps) > 3 else width / 4
    slope = robust_slope([part for each in anchors for part in _halves(each)])
    least = max(_STEP * width, 4 * noise)
    joined: list[_Run] = []
    for run in (part for each in runs for part in _parted(each, slope, least)):
        last = joined[-1] if joined else run
        before, after = (np.median(a @ [-slope, 1]) for a in (last.anchors[-5:], run.anchors[:5]))
        if joined and abs(after - before) < least:
            joined[-1] = _Run(last.start, run.end, np.concatenate([last.anchors, run.anchors]))
        else:
            joined.append(run)
    return joined


def _halves(anchors: Array) -> list[Array]:
    """Short lengths of a run, so that a step spoils few of the slopes within them."""
    return np.array_split(anchors, 1 + len(anchors) // 12 + (len(anchors) > 5))


def _parted(run: _Run, slope: float, least: float) -> list[_Run]:
    levels, side = run.anchors @ [-slope, 1], 3
    places = range(side, len(levels) - side + 1)
    sizes = [
        max(a.min() - b.max(), b.min() - a.max())
        for a, b in ((levels[at - side : at], levels[at : at + side]) for at in places)
    ]
    if not sizes or max(sizes) < 0.75 * least:
        return [run]
    at = places[int(np.argmax(sizes))]
    cut = round(run.anchors[at - 1 : at + 1, 0].mean())
    parts = _Run(run.start, cut, run.anchors[:at]), _Run(cut, run.end, run.anchors[at:])
    return [each for part in parts for each in _parted(part, slope, least)]
