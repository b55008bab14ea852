"""Score a recording at every shift, block by block, keeping only a bounded summary."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from corrkit.errors import InputError
from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array, State
from corrkit.interfaces.measure import Side
from corrkit.scoring.scorer import Scorer
from corrkit.stats.pooling import pooled, spread_with_floor
from corrkit.stats.search import Search
from corrkit.stats.surrogates import reshuffled_rows
from corrkit.streams.alignment import Pair
from corrkit.streams.blocks import joined, segment_rows
from corrkit.streams.readers import Reader

Checkpoint = Callable[[str, Call[State]], Call[State]]
"""Wraps a named task so that its result outlives an interrupted run."""

_MOST_PIECES = 12
_FEWEST_SHIFTS = 192
_TABLE_VALUES = 1 << 22


@dataclass(frozen=True)
class Plan:
    """The windows that tile each segment of a recording, and the shifts at which each is scored.

    The side with fewer cells is shifted, and wraps round at the ends of its own segment.
    """

    frames: int
    starts: Array
    sizes: Array
    """The frames in each window: equal within a segment."""
    loops: Array
    """(windows, 2): the first row and the end of the moving side's segment."""
    shifts: int
    moving: Side

    @classmethod
    def of(cls, pair: Pair, window: int, shortest: int, max_lag: int) -> Plan:
        """Tile each segment with equal windows, as near to `window` frames as will fit."""
        x_cells, y_cells = (math.prod(side.template.shape[1:-1]) for side in (pair.x, pair.y))
        moving: Side = 0 if x_cells < y_cells else 1
        marks, starts, sizes = (pair.x.segment_starts(), pair.y.segment_starts()), [], []
        for rows in segment_rows(marks[0] | marks[1]):
            if (length := rows.stop - rows.start) >= shortest:
                count = max(1, min(round(length / window), length // shortest))
                starts += np.linspace(rows.start, rows.stop - length // count, count).tolist()
                sizes += [length // count] * count
        if not starts:
            raise InputError(f"every segment is shorter than {shortest} frames")
        first = np.round(starts).astype(int)
        own = np.array([(rows.start, rows.stop) for rows in segment_rows(marks[moving])])
        loops = own[np.searchsorted(own[:, 0], first, "right") - 1]
        shifts = min(len(pair), max(_FEWEST_SHIFTS, 8 * max_lag, 3 * window // 2))
        return cls(len(pair), first, np.array(sizes), loops, shifts, moving)

    @property
    def window(self) -> int:
        """The frames in the longest window."""
        return int(self.sizes.max())

    @property
    def zero(self) -> int:
        """The column of no shift; those after it are for y being late."""
        return self.shifts // 2

    @property
    def piece_of(self) -> Array:
        """The piece of the recording that each window belongs to."""
        count = len(self.starts)
        return np.arange(count) * min(count, _MOST_PIECES) // count

    def runs(self, most: int) -> list[slice]:
        """Runs of at most `most` windows that have one size and one loop, and follow each other."""
        alike = np.column_stack([self.sizes, self.loops])
        breaks = np.asarray(np.diff(alike, axis=0, prepend=-1).any(axis=1))
        breaks[1:] |= np.diff(self.starts) > 2 * self.sizes[1:]
        return [
            slice(group.start + some.start, group.start + some.stop)
            for group in segment_rows(breaks)
            for count in [group.stop - group.start]
            for some in scheduling.blocks(count, scheduling.block_size(count, most))
        ]


@dataclass(frozen=True)
class Scan:
    """Scores at every shift, each less its window's mean over the shifts."""

    sums: Array
    """(pieces, shifts, cells), summed over each piece's windows."""
    counts: Array
    """(pieces, shifts): how many of those windows were whole, averaged over the cells."""
    best_cell: Array
    """(windows, shifts): the standardised score of whichever cell is best."""
    chance: Array
    """(cells,): the mean score over all windows and shifts."""


def _looped(reader: Reader, loop: list[int], start: int, stop: int) -> Call[Array]:
    """The task that reads the rows from `start` to `stop` of a segment played in a loop."""
    first, length = loop[0], loop[1] - loop[0]
    if stop - start > length:
        rows = (np.arange(start, stop) - first) % length
        return Call(np.take, Call(np.asarray, reader.call(slice(*loop))), rows, 0)
    laps = (start - first) // length * length
    start, stop = start - laps, stop - laps
    spans = (start, min(stop, loop[1])), (first, stop - length)
    return Call(_joined, *(reader.call(slice(*span)) for span in spans if span[0] < span[1]))


def _joined(*blocks: Any) -> Array:
    return joined(blocks)


def centred(table: Array) -> tuple[Array, Array, Array]:
    """Centre scores (windows, shifts, cells) over the shifts; also their means, and the known."""
    known = np.isfinite(table)
    if not known.all():
        table = np.where(known, table, 0)
    means = table.sum(axis=1, keepdims=True, dtype=np.float64) / np.maximum(
        known.sum(axis=1, keepdims=True), 1
    )
    return np.where(known, table - means.astype(table.dtype), 0), means, known


def best_cell_scores(
    table: Array, means: Array, known: Array, shape: tuple[int, ...], search: Search
) -> Array:
    """For each window and shift of a `centred` table, the standardised score of the best cell.

    This is the statistic by which a window votes for a lag, in batch and live runs alike.
    """
    scaled = table / spread_with_floor(table, np.abs(means), search.floor)
    best, whole = pooled(scaled, shape, search.neighbours).max(axis=-1), known.any(axis=2)
    best -= best.sum(axis=1, keepdims=True) / np.maximum(whole.sum(axis=1, keepdims=True), 1)
    return np.asarray(best * whole)


def _scan_block(scorer: Scorer, plan: Plan, search: Search, pieces: Array, x: Any, y: Any) -> State:
    """Scan the windows of `plan`, which have one size and begin at the start of x and y."""
    starts = plan.starts - plan.starts[0]
    table = scorer.scan(np.asarray(x), np.asarray(y), plan.window, starts, plan.shifts, plan.moving)
    table, means, known = centred(table[:, ::-1] if plan.moving == 0 else table)
    _, firsts = np.unique(pieces, return_index=True)
    return {
        "sums": np.stack([some.sum(axis=0) for some in np.split(table, firsts[1:])]),
        "counts": np.add.reduceat(known.mean(axis=2), firsts),
        "best_cell": best_cell_scores(table, means, known, scorer.pairing.shape, search),
        "chance": np.stack([means.sum(axis=(0, 1)), known.any(axis=1).sum(axis=0)]),
    }


def _runs(pair: Pair, plan: Plan) -> list[slice]:
    frames_each = min(scheduling.BLOCK_BYTES // 2 // pair.row_bytes, 16 * plan.shifts)
    return plan.runs(
        min(frames_each // plan.window, _TABLE_VALUES // (plan.shifts * pair.cells.size))
    )


def _call(
    pair: Pair, scorer: Scorer, plan: Plan, search: Search, windows: slice, moved: Any
) -> Call[State]:
    part = replace(plan, **{k: getattr(plan, k)[windows] for k in ("starts", "sizes", "loops")})
    rows = slice(int(part.starts[0]), int(part.starts[-1]) + part.window)
    sides = [pair.x.call(rows), moved] if plan.moving else [moved, pair.y.call(rows)]
    return Call(_scan_block, scorer, part, search, plan.piece_of[windows], *sides)


def scan(
    pair: Pair, scorer: Scorer, plan: Plan, search: Search, checkpoint: Checkpoint | None
) -> Scan:
    """Run a plan. Time grows linearly with the recording, and memory hardly at all."""
    back, runs = plan.zero if plan.moving else plan.shifts - 1 - plan.zero, _runs(pair, plan)
    calls = []
    for windows in runs:
        start, last = plan.starts[windows][[0, -1]].tolist()
        stop = last + int(plan.sizes[windows.start]) + plan.shifts - 1
        loop = plan.loops[windows.start].tolist()
        moved = _looped((pair.x, pair.y)[plan.moving], loop, start - back, stop - back)
        call = _call(pair, scorer, plan, search, windows, moved)
        name = f"{windows.start}-{windows.stop}"
        calls.append(checkpoint(name, call) if checkpoint and len(runs) > 8 else call)
    return _gathered(pair, plan, runs, calls)


def scan_reshuffled(pair: Pair, scorer: Scorer, plan: Plan, search: Search, shifts: int) -> Scan:
    """Scan a short recording against `shifts` frames of its moving side, cut up and reordered."""
    values, longer = (pair.x, pair.y)[plan.moving].load().to_numpy(), replace(plan, shifts=shifts)
    runs, calls = plan.runs(len(plan.starts)), []
    for windows in runs:
        first, end = plan.loops[windows.start].tolist()
        rows = first + reshuffled_rows(end - first, end - first + shifts - 1, search.seed)
        moved = values[rows[plan.starts[windows.start] - first :]]
        calls.append(_call(pair, scorer, longer, search, windows, moved))
    return _gathered(pair, longer, runs, calls)


def _gathered(pair: Pair, plan: Plan, blocks: list[slice], tasks: list[Call[State]]) -> Scan:
    pieces = plan.piece_of
    sums = np.zeros((pieces[-1] + 1, plan.shifts, pair.cells.size), np.float64)
    counts, chance, best = np.zeros(sums.shape[:2]), np.zeros((2, pair.cells.size)), []
    for windows, part in zip(blocks, scheduling.gather(tasks, "scanning lags"), strict=True):
        touched = np.unique(pieces[windows])
        sums[touched] += part["sums"]
        counts[touched] += part["counts"]
        chance += part["chance"]
        best.append(part["best_cell"])
    return Scan(sums, counts, np.concatenate(best), _mean(chance))


def _mean(total_and_count: Array) -> Array:
    total, count = total_and_count
    return np.asarray(np.divide(total, count, out=np.full(len(total), np.nan), where=count > 0))
