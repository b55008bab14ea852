"""The windows of a search, their shifts and weights, and the pieces that surrogates move."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from corrkit.errors import InputError
from corrkit.execution import scheduling
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import Side
from corrkit.stats.series import Series
from corrkit.streams.blocks import segment_rows

_PIECES = 12
_FEWEST_SHIFTS = 192
_SHORTEST_WINDOW = 8
# A score's variance falls as 1 / frames for a correlation, and as its square for a kernel measure.
_WEIGHT_POWER = 1.5


@dataclass(frozen=True)
class Plan:
    """The windows that tile one side, and the shifts of the other at which each is scored.

    The side with fewer cells is the one that moves.
    """

    sides: tuple[Series, Series]
    moving: Side
    starts: Array
    """The first row of each window, in the still side."""
    sizes: Array
    """The frames in each window: equal between one gap or cut and the next."""
    segments: Array
    """The segment that each window lies in, counting the cuts of both sides."""
    loops: Array
    """The moving side's own segment that each window meets."""
    shifts: int
    max_lag: int
    signed: bool = False
    """Whether a score below chance counts as much as one above."""

    @classmethod
    def of(cls, x: Series, y: Series, window: int, shortest: int, max_lag: int) -> Plan:
        """Tile each unbroken stretch with equal windows, as near to `window` frames as will fit."""
        moving: Side = 0 if x.cells < y.cells else 1
        moved, still = (x, y) if moving == 0 else (y, x)
        met = still.usable & _within(moved, still, max_lag)
        cuts = still.marks | moved.seen_from(still, moved.marks)
        least = max(shortest, min(_SHORTEST_WINDOW, window, int(met.sum())))
        starts, sizes = [], []
        for rows in segment_rows(cuts | np.diff(met, prepend=False)):
            if met[rows.start] and (length := rows.stop - rows.start) >= least:
                count = max(1, min(round(length / window), length // shortest))
                starts += np.linspace(rows.start, rows.stop - length // count, count).tolist()
                sizes += [length // count] * count
        first, size = np.round(starts).astype(int), np.array(sizes, int)
        centres = first + size // 2 + still.first - moved.first
        loops = (np.searchsorted(moved.segments[:, 0], centres, "right") - 1).clip(0)
        kept = np.add.reduceat(moved.usable, moved.segments[:, 0], dtype=int)[loops] >= shortest
        if not kept.any():
            raise InputError(f"no stretch of {least} frames is free of missing values and cuts")
        first, size, loops = first[kept], size[kept], loops[kept]
        _, segments = np.unique(np.cumsum(cuts)[first], return_inverse=True)
        wanted = max(_FEWEST_SHIFTS, 8 * max_lag, 3 * window // 2)
        shifts = min(wanted, int(max(moved.usable.sum(), met.sum())) + 2 * max_lag)
        return cls((x, y), moving, first, size, segments, loops, shifts, max_lag)

    @property
    def still(self) -> Series:
        """The side that the windows tile."""
        return self.sides[1 - self.moving]

    @property
    def moved(self) -> Series:
        """The side that is shifted."""
        return self.sides[self.moving]

    @property
    def frames(self) -> int:
        """The frames in all windows."""
        return int(self.sizes.sum())

    @property
    def window(self) -> int:
        """The frames in the longest window."""
        return int(self.sizes.max())

    @property
    def zero(self) -> int:
        """The column of no shift; those after it are for y being late."""
        return self.shifts // 2

    @property
    def lags(self) -> slice:
        """The columns that are searched."""
        return slice(self.zero - self.max_lag, self.zero + self.max_lag + 1)

    @functools.cached_property
    def unbroken(self) -> Array:
        """(shifts,): how much of a steady rhythm's score survives the wrap-round and stand-ins."""
        total, some = np.zeros(self.shifts), range(0, len(self.starts), 1 + len(self.starts) // 64)
        for window in some:
            one, size = slice(window, window + 1), self.sizes[window]
            true = np.cumsum(np.r_[0, self.rows_met(one) == self._rows_wanted(one)])
            total += self.weights[window] * ((true[size:] - true[:-size]) / size) ** 2
        return np.asarray((total if self.moving else total[::-1]) / self.weights[some].sum())

    @functools.cached_property
    def weights(self) -> Array:
        """Of each window's score: 1 for the longest."""
        return np.asarray((self.sizes / self.window) ** _WEIGHT_POWER)

    @functools.cached_property
    def piece_of(self) -> Array:
        """The piece that each window belongs to: a part of one segment, or some whole segments."""
        share = self.frames / _PIECES
        pieces, piece, held = np.empty(len(self.starts), int), -1, np.inf
        for windows in segment_rows(np.diff(self.segments, prepend=-1) > 0):
            count, frames = windows.stop - windows.start, int(self.sizes[windows].sum())
            if frames >= share or held >= share:
                piece, held = piece + 1, 0
            parts = max(1, min(count, round(frames / share)))
            pieces[windows] = piece + np.arange(count) * parts // count
            piece, held = piece + parts - 1, held + frames
        return pieces

    @functools.cached_property
    def segment_of_piece(self) -> Array:
        """The segment that each piece is a part of, or -1 if it holds several."""
        edges = np.flatnonzero(np.diff(self.piece_of, prepend=-1, append=-1))
        first, last = self.segments[edges[:-1]], self.segments[edges[1:] - 1]
        return np.where(first == last, first, -1)

    def rows_met(self, windows: slice) -> Array:
        """The rows of the moving side that a run of windows meets, from its first shift on.

        They go round the segment in a loop, which is long enough that no searched lag wraps.
        """
        loop, ahead = int(self.loops[windows.start]), self.still.first - self.moved.first
        first, end = np.searchsorted(self.loops, [loop, loop + 1])
        known = self.moved.rows_in(loop)
        low = min(known[0], self.starts[first] + ahead - self.max_lag)
        high = max(known[-1] + 1, self.starts[end - 1] + self.sizes[end - 1] + ahead + self.max_lag)
        return self.moved.mirrored(loop, low + (self._rows_wanted(windows) - low) % (high - low))

    def _rows_wanted(self, windows: slice) -> Array:
        """As `rows_met`, if the moving side had no gap and no end."""
        back = self.zero if self.moving else self.shifts - 1 - self.zero
        start, last = self.starts[windows][[0, -1]] + self.still.first - self.moved.first - back
        return np.arange(start, last + self.sizes[windows.start] + self.shifts - 1)

    def runs(self, most: int) -> list[slice]:
        """Runs of at most `most` windows that have one size and segment, and follow each other."""
        alike = np.column_stack([self.sizes, self.segments, self.loops])
        breaks = np.asarray(np.diff(alike, axis=0, prepend=-1).any(axis=1))
        breaks[1:] |= np.diff(self.starts) > 2 * self.sizes[1:]
        return [
            slice(group.start + some.start, group.start + some.stop)
            for group in segment_rows(breaks)
            for count in [group.stop - group.start]
            for some in scheduling.blocks(count, scheduling.block_size(count, most))
        ]


def _within(moved: Series, still: Series, reach: int) -> Array:
    """For each row of the still side, whether the other has a usable one within `reach`."""
    total = np.concatenate([[0], np.cumsum(moved.usable)])
    rows = np.arange(len(still)) + still.first - moved.first
    before, after = (total[(rows + by).clip(0, len(moved))] for by in (-reach, reach + 1))
    return np.asarray(after > before)
