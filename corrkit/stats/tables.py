"""The evidence for each lag over time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corrkit.interfaces.component import Array
from corrkit.stats.blur import blur
from corrkit.stats.lines import Line

_USUAL = 3.0  # standard deviations: a match counts as no more towards what chance gives
_STILL = 0.03  # of the busiest cell's activity
_ALIKE = 0.7  # the correlation of two segments' activity, if they show one scene
_TYPICAL = 4.5  # the mean surprise of a match; by chance it is 1
# Shares and deviations in seconds: how a run's own best lag strays from that of its stretch.
_STRAYING = (0.7, 0.02), (0.3, 0.07)


@dataclass(frozen=True)
class LagTable:
    """The evidence for each lag over time, as `TimeSearch.table` gives it.

    A run is one or more neighbouring windows of one piece, in which one cell must hold the source.

    Parameters
    ----------
    line : Line
        The lag in the middle of the table.
    lags : ndarray
        Seconds beyond the line.
    windows : ndarray
        ``(windows, 2)``: when each begins and ends.
    piece_of, segment_of : ndarray
        ``(windows,)``.
    runs : ndarray
        ``(runs, 2)``: the first window, and the one after the last.
    activity : ndarray
        ``(windows, cells)``: the mean power of x.
    surprise : ndarray
        ``(runs, lags)``: minus the log of the chance that a surrogate scores as well.
    places : ndarray
        ``(runs, lags, 2)``: the x and y of the best cell.
    z : ndarray
        ``(windows, cues, lags, few)``: the standardised scores of each piece's likeliest cells.
    z_cells, z_places : ndarray
        ``(windows, few)`` and ``(windows, few, 2)``: which those are, and where.
    frames, scales : ndarray
        ``(time, fewer, feature)`` and ``(time,)``: x in the first of those cells, through all the
        windows, as bytes and what each frame's must be multiplied by.
    """

    line: Line
    lags: Array
    windows: Array
    piece_of: Array
    segment_of: Array
    runs: Array
    activity: Array
    surprise: Array
    places: Array
    z: Array
    z_cells: Array
    z_places: Array
    frames: Array
    scales: Array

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
    def segments(self) -> Array:
        """(runs,): the segment of each, such as its shot."""
        return np.asarray(self.segment_of[self.runs[:, 0]])

    @cached_property
    def singles(self) -> Array:
        """(windows,): the run that is each window alone."""
        return np.flatnonzero(np.diff(self.runs)[:, 0] == 1)

    @cached_property
    def scenes(self) -> Array:
        """(windows,): a number that is the same for segments in which the same cells are busy."""
        _, firsts, segment_of = np.unique(self.segment_of, return_index=True, return_inverse=True)
        maps = np.add.reduceat(self.activity, firsts)
        maps /= maps.max(axis=1, keepdims=True) + 1e-30
        scenes = np.full(len(maps), -1)
        for longest in np.argsort(-np.bincount(segment_of), kind="stable"):
            if scenes[longest] < 0:
                free = np.flatnonzero(scenes < 0)
                scenes[free[_likeness(maps[free], maps[longest]) > _ALIKE]] = longest
                scenes[longest] = longest
        return np.asarray(scenes[segment_of])

    @cached_property
    def odds(self) -> Array:
        """(runs, lags): the log odds that a run belongs to a stretch of about that lag."""
        ratios = np.exp(np.minimum(self.surprise, 100) * (1 - 1 / _TYPICAL), dtype=float) / _TYPICAL
        step = float(self.lags[1] - self.lags[0])
        blurred = (k * blur(ratios, [0, sigma / step], average=True) for k, sigma in _STRAYING)
        return np.asarray(np.log(sum(blurred)))

    @cached_property
    def repeats(self) -> float:
        """How many times over the pieces show the same chance, as those of a looped clip do.

        It is the variance of their sum over the sum of their variances, at a usual lag.
        """
        firsts = np.flatnonzero(np.diff(self.piece_of, prepend=-1))
        total = np.zeros((*self.z.shape[1:3], self.activity.shape[1]))
        apart = np.zeros(self.z.shape[2])
        for z, cells in zip(np.split(self.z, firsts[1:]), self.z_cells[firsts], strict=True):
            piece = (z.sum(axis=0, dtype=float) / len(z) ** 0.5).clip(-_USUAL, _USUAL)
            total[..., cells] += piece
            apart += np.square(piece).sum(axis=(0, 2))
        return max(1.0, float(np.median(np.square(total).sum(axis=(0, 2)) / (apart + 1e-9))))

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
        return np.asarray(self.singles[self.windows_of(runs)])

    @cached_property
    def _numbers(self) -> dict[tuple[int, ...], int]:
        return {tuple(ends): number for number, ends in enumerate(self.runs.tolist())}


def _likeness(maps: Array, other: Array) -> Array:
    """The correlation of each map with another, leaving out what is still in both, as bars are."""
    used = maps + other > _STILL
    count = used.sum(axis=1, keepdims=True).clip(1)
    a, b = ((m - (m * used).sum(axis=1, keepdims=True) / count) * used for m in (maps, other))
    return np.asarray(
        (a * b).sum(axis=1) / np.sqrt((a**2).sum(axis=1) * (b**2).sum(axis=1) + 1e-30)
    )
