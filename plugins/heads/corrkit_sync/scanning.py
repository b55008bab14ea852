"""Score each short run of the picture at every offset near a line, against unrelated sound."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corrkit import Array, blur
from corrkit_sync.cues import KERNEL_WEIGHT, with_chin
from corrkit_sync.sides import SPEEDS, Line, Piece, Sides

_TYPICAL = 4.5  # the mean surprise of a match; by chance it is 1
# Shares and deviations in seconds: how a run's own best offset strays from that of its stretch.
_STRAYING = (0.7, 0.02), (0.3, 0.07)
_BUSY = 90, 97  # the percentiles of cells that set the floor, and the scale
_BY_CHANCE = -0.6  # the usual log odds of a run that does not match
_HEARD = 0.4  # of a piece must have sound at an offset, for that to be scored
_SILENT = 0.01  # of a sound's spread: less is rounding, which must not be scaled up
_SHORTLISTED = 48  # cells
_SYLLABLE, _AS_GOOD = 3, 0.8  # lags either way; and the share of the best score there
_TINY = 1e-9


@dataclass(frozen=True)
class Table:
    """The evidence for each offset over time.

    A run is one or more neighbouring windows of one piece, in which one cell must hold the source.
    """

    line: Line
    lags: Array
    """Seconds beyond the line's offset."""
    windows: Array
    """(windows, 2): when each begins and ends."""
    piece_of: Array
    """(windows,)."""
    shot_of: Array
    """(windows,)."""
    activity: Array
    """(windows, cells): the picture's mean power."""
    runs: Array
    """(runs, 2): the first window, and the one after the last."""
    surprise: Array
    """(runs, lags): minus the log of the chance that unrelated sound scores as well."""
    cells: Array
    """(runs, lags): the best cell."""
    places: Array
    """(runs, lags, 2): its x and y."""

    @cached_property
    def spans(self) -> Array:
        """(runs, 2): when each begins and ends."""
        return np.column_stack(
            [self.windows[self.runs[:, 0], 0], self.windows[self.runs[:, 1] - 1, 1]]
        )

    @cached_property
    def times(self) -> Array:
        """(runs,): the middle of each."""
        return np.asarray(self.spans.mean(axis=1))

    @cached_property
    def shots(self) -> Array:
        """(runs,): the shot of each."""
        return np.asarray(self.shot_of[self.runs[:, 0]])

    @cached_property
    def odds(self) -> Array:
        """(runs, lags): the log odds that a run belongs to a stretch of that offset."""
        return log_odds(self.surprise, float(self.lags[1] - self.lags[0]))

    def longest_runs(self, windows: Array) -> Array:
        """The fewest runs that make up some windows, which are in order."""
        apart = (np.diff(windows) > 1) | (np.diff(self.piece_of[windows]) != 0)
        parts = np.split(windows, np.flatnonzero(apart) + 1)
        return np.array([self._numbers[part[0], part[-1] + 1] for part in parts])

    def windows_of(self, runs: Array) -> Array:
        """The windows of some runs, in order."""
        return np.unique(np.concatenate([np.arange(*ends) for ends in self.runs[runs]]))

    def single_runs(self, runs: Array) -> Array:
        """Some runs, cut into runs of one window."""
        return np.array([self._numbers[w, w + 1] for w in self.windows_of(runs).tolist()])

    @cached_property
    def _numbers(self) -> dict[tuple[int, ...], int]:
        return {tuple(ends): number for number, ends in enumerate(self.runs.tolist())}


def log_odds(surprise: Array, step: float) -> Array:
    """The log likelihood ratio of a match for surprises (..., lags), which may stray a little."""
    ratios = np.exp(np.minimum(surprise, 100) * (1 - 1 / _TYPICAL), dtype=float) / _TYPICAL
    sigmas = [0.0] * (surprise.ndim - 1)
    return np.asarray(
        np.log(sum(k * blur(ratios, [*sigmas, s / step], average=True) for k, s in _STRAYING))
    )


def scan(sides: Sides, line: Line, reach: int, spans: Sequence[slice]) -> Table:
    """Tabulate some pieces at `reach` frames either side of a line."""
    liveliness = sides.sound.std(axis=0).max()
    windows: list[Array] = []
    piece_of, activity, runs, found = [], [], [], []
    for number, (rows, piece) in enumerate(zip(spans, sides.pieces(spans), strict=True)):
        edges = _edges(piece, sides.window)
        count = len(edges) - 1
        sounds = sides.heard(piece.times, line, reach), sides.unrelated(piece.times, line, reach)
        scores = _window_scores(sides, piece, edges, sounds)
        scores *= sounds[1].std(axis=0).max() > _SILENT * liveliness
        for first, end in itertools.combinations(range(count + 1), 2):
            surprise, cells = _best(sides, piece, scores[:, first:end].sum(axis=1), 2 * reach + 1)
            runs.append((len(windows) + first, len(windows) + end))
            places = piece.places((edges[first] + edges[end]) // 2)
            found.append((surprise, cells, places[cells].astype(np.float32)))
        power = np.einsum("tcf,tcf->tc", piece.values, piece.values)
        activity += [part.mean(axis=0) for part in np.split(power, edges[1:-1])]
        windows += list(sliding_window_view(sides.edges[rows.start + edges], 2))
        piece_of += [number] * count
    lags = np.arange(-reach, reach + 1) * sides.step * (1 + line.drift)
    cuts = sides.edges[[shot.start for shot in sides.shots]]
    shot_of = np.searchsorted(cuts, np.mean(windows, axis=1))
    columns = (windows, piece_of, shot_of, activity, runs, *zip(*found, strict=True))
    return Table(line, lags, *map(np.array, columns))


def shortlist(sides: Sides, reach: int, spans: Sequence[slice]) -> Line:
    """The likeliest line by a quick score, among the usual speeds and `reach` frames of offset."""
    totals = np.zeros((len(SPEEDS), 2 * reach + 1))
    for piece in sides.pieces(spans):
        edges = _edges(piece, max(sides.window // 2, sides.measure.shortest_window * 2))
        for total, speed in zip(totals, SPEEDS, strict=True):
            along = piece.times, Line(0, speed - 1), reach
            sound, there = sides.heard(*along), sides.has_sound(*along)
            met = sliding_window_view(there, len(piece.times)).mean(axis=1) > _HEARD
            if not met.any():
                continue
            scores = _window_scores(sides, piece, edges, [sound], _SHORTLISTED).sum(axis=1)
            z = [_standardized(sides, piece, each[met], 0) for each in scores]
            z[1:2] = [with_chin(opening, piece.shape) for opening in z[1:2]]
            best = _on_one_scale(np.max(z, axis=2), 0).max(axis=0)
            total[met] += log_odds(_surprise(best, best, bounded=False), sides.step) - _BY_CHANCE
    row, column = np.unravel_index(totals.argmax(), totals.shape)
    return Line(float(column - reach) * sides.step * SPEEDS[row], SPEEDS[row] - 1)


def _edges(piece: Piece, window: int) -> Array:
    count = max(1, round(len(piece.times) / window))
    return np.linspace(0, len(piece.times), count + 1).astype(int)


def _window_scores(
    sides: Sides, piece: Piece, edges: Array, sounds: Sequence[Array], most: int | None = None
) -> Array:
    """(kind, windows, shifts, cells): the measure, then each cue, at each shift of each sound.

    The measure is spent only on cells that move, and on the busiest `most` of those.
    """
    power = np.einsum("tcf,tcf->c", piece.values, piece.values)
    used = np.sort(np.argsort(-power, kind="stable")[: max(1, np.count_nonzero(power))][:most])
    x, parts = piece.values[:, used], []
    measure = sides.measure_for(x, sounds[-1][: len(x), None, : sides.features])
    for sound in sounds:
        shifts, y = len(sound) - len(x) + 1, sound[:, None, : sides.features]
        kinds = 1 + sound.shape[1] - sides.features
        scores = np.zeros((kinds, len(edges) - 1, shifts, len(power)), np.float32)
        size = int(np.diff(edges).min())
        scores[0][..., used] = np.nan_to_num(measure.scan(x, y, size, edges[:-1], shifts, 1))
        for window, ends in enumerate(itertools.pairwise(edges.tolist()) if kinds > 1 else ()):
            scores[1:, window] = _cue_scores(sides, piece, slice(*ends), sound)
        parts.append(scores)
    return np.concatenate(parts, axis=2)


def _cue_scores(sides: Sides, piece: Piece, rows: slice, sound: Array) -> Array:
    """(cue, shifts, cells): the covariance of some frames with every shift of a sound."""
    shifted = sliding_window_view(sound[:, sides.features :].T, len(piece.times), axis=1)
    return np.asarray(np.ascontiguousarray(shifted[..., rows]) @ piece.cues[:, rows])


def _standardized(sides: Sides, piece: Piece, scores: Array, lags: int) -> Array:
    """Scores (shifts, cells), pooled, on the scale of the shifts after the first `lags`."""
    scores = scores - scores[lags:].mean(axis=0)
    spread = scores[lags:].std(axis=0)
    scores /= spread + sides.search.floor * np.percentile(spread, _BUSY[0]) + _TINY
    sigmas = [0, *[sides.search.neighbours] * len(piece.shape)]
    scores = blur(scores.reshape(-1, *piece.shape), sigmas).reshape(scores.shape)
    return np.asarray(scores / (np.percentile(scores[lags:].std(axis=0), _BUSY[1]) + 1e-3))


def _best(sides: Sides, piece: Piece, scores: Array, lags: int) -> tuple[Array, Array]:
    """The surprise and the best cell at each lag, of scores (kind, shifts, cells)."""
    kernel, *cues = (_standardized(sides, piece, each, lags) for each in scores)
    if cues:
        cues[0] = with_chin(cues[0], piece.shape)
    joint = np.array([cue + KERNEL_WEIGHT * kernel for cue in cues] or [kernel])
    best = _on_one_scale(joint.max(axis=2), lags)
    cells = joint[best[:, :lags].argmax(axis=0), np.arange(lags)].argmax(axis=1)
    top, peak = best.max(axis=0), int(best[0, :lags].argmax())
    # A mouth jolts too, but not just as its sound begins: where it opens, that alone tells when.
    near = slice(max(0, peak - _SYLLABLE), min(lags, peak + _SYLLABLE + 1))
    if best[0, peak] > _AS_GOOD * top[near].max() > 0:
        top[near] = best[0, near] * (top[near].max() / best[0, peak])
    return _surprise(top[:lags], top[lags:]), cells


def _on_one_scale(curves: Array, lags: int) -> Array:
    null = curves[:, lags:]
    return np.asarray((curves - null.mean(axis=1)[:, None]) / (null.std(axis=1)[:, None] + 1e-3))


def _surprise(seen: Array, null: Array, bounded: bool = True) -> Array:
    """By Gumbel's law for the best of many cells, fitted to the null.

    If `bounded`, what the null itself reached is not much rarer than that, since one bang fits
    any one movement.
    """
    scale = null.std() * np.sqrt(6) / np.pi
    if scale < 1e-3:
        return np.zeros(len(seen), np.float32)
    height = ((seen - null.mean()) / scale + np.euler_gamma).clip(-5, 500).astype(float)
    fitted = -np.log(-np.expm1(-np.exp(-height)))
    most = np.log(len(null)) + 1 + (seen - null.max()).clip(0) / scale
    return np.asarray(np.minimum(fitted, most if bounded else np.inf), np.float32)
