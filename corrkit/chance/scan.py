"""Score a recording at every shift, block by block, keeping only a bounded summary."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from corrkit import engine
from corrkit.alignment import Pair
from corrkit.chance.pooling import pooled, spread_with_floor
from corrkit.chance.settings import Search
from corrkit.chance.surrogates import reshuffled_rows
from corrkit.interfaces.component import Array, State
from corrkit.interfaces.measure import Side
from corrkit.scorer import Scorer
from corrkit.streams import joined

Checkpoint = Callable[[str, engine.Task[State]], engine.Task[State]]
"""Wraps a named task so that its result outlives an interrupted run."""

_MOST_PIECES = 12
_FEWEST_SHIFTS = 192
_TABLE_VALUES = 1 << 22


@dataclass(frozen=True)
class Plan:
    """The windows that tile a recording, and the shifts at which each is scored.

    The side with fewer cells is shifted, and wraps round at the recording's ends.
    """

    frames: int
    window: int
    starts: Array
    shifts: int
    moving: Side

    @classmethod
    def of(cls, pair: Pair, window: int, shortest: int, max_lag: int) -> Plan:
        """Tile a pair with equal windows, as near to `window` frames as will fit."""
        count = max(1, min(round(len(pair) / window), len(pair) // shortest))
        size = len(pair) // count
        starts = np.linspace(0, len(pair) - size, count)
        shifts = min(len(pair), max(_FEWEST_SHIFTS, 8 * max_lag, 3 * window // 2))
        x_cells, y_cells = (math.prod(v.shape[1:-1]) for v in (pair.x, pair.y))
        return cls(
            len(pair), size, starts.round().astype(int), shifts, 0 if x_cells < y_cells else 1
        )

    @property
    def zero(self) -> int:
        """The column of no shift; those after it are for y being late."""
        return self.shifts // 2

    @property
    def piece_of(self) -> Array:
        """The piece of the recording that each window belongs to."""
        count = len(self.starts)
        return np.arange(count) * min(count, _MOST_PIECES) // count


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


def _round_trip(values: Any, start: int, stop: int) -> list[Any]:
    """The rows from `start` to `stop` of a recording played in a loop."""
    laps = range(start // len(values) * len(values), stop, len(values))
    return [values[max(0, start - lap) : stop - lap] for lap in laps]


def _scan_block(
    scorer: Scorer, plan: Plan, search: Search, windows: slice, x: list[Any], y: list[Any]
) -> State:
    starts = plan.starts[windows]
    table = scorer.scan(
        joined(x), joined(y), plan.window, starts - starts[0], plan.shifts, plan.moving
    )
    if plan.moving == 0:
        table = table[:, ::-1]
    known = np.isfinite(table)
    if not known.all():
        table = np.where(known, table, 0)
    seen = known.sum(axis=1, keepdims=True)
    means = table.sum(axis=1, keepdims=True, dtype=np.float64) / np.maximum(seen, 1)
    table = np.where(known, table - means.astype(table.dtype), 0)
    scaled = table / spread_with_floor(table, np.abs(means), search.floor)
    best = pooled(scaled, scorer.pairing.shape, search.neighbours).max(axis=-1)
    whole = known.any(axis=2)
    best -= best.sum(axis=1, keepdims=True) / np.maximum(whole.sum(axis=1, keepdims=True), 1)
    _, firsts = np.unique(plan.piece_of[windows], return_index=True)
    return {
        "sums": np.stack([some.sum(axis=0) for some in np.split(table, firsts[1:])]),
        "counts": np.add.reduceat(known.mean(axis=2), firsts),
        "best_cell": best * whole,
        "chance": np.stack([means.sum(axis=(0, 1)), (seen > 0).sum(axis=(0, 1))]),
    }


def scan(
    pair: Pair, scorer: Scorer, plan: Plan, search: Search, checkpoint: Checkpoint | None
) -> Scan:
    """Run a plan. Time grows linearly with the recording, and memory hardly at all."""
    frames_each = min(engine.BLOCK_BYTES // 2 // pair.frame_bytes, 16 * plan.shifts)
    windows_each = min(frames_each // plan.window, _TABLE_VALUES // (plan.shifts * pair.cells.size))
    blocks = engine.blocks(len(plan.starts), windows_each)
    back = plan.zero if plan.moving else plan.shifts - 1 - plan.zero
    tasks: list[engine.Task[State]] = []
    for index, windows in enumerate(blocks):
        start, stop = plan.starts[windows][[0, -1]].tolist()
        stop += plan.window
        sides = [[pair.x.variable[start:stop]], [pair.y.variable[start:stop]]]
        moved = (pair.x, pair.y)[plan.moving].variable
        sides[plan.moving] = _round_trip(moved, start - back, stop - back + plan.shifts - 1)
        task = functools.partial(_scan_block, scorer, plan, search, windows, *sides)
        tasks.append(checkpoint(str(index), task) if checkpoint and len(blocks) > 8 else task)

    pieces = plan.piece_of
    sums = np.zeros((pieces[-1] + 1, plan.shifts, pair.cells.size), np.float64)
    counts, chance, best = np.zeros(sums.shape[:2]), np.zeros((2, pair.cells.size)), []
    for windows, part in zip(blocks, engine.gather(tasks, "scanning lags"), strict=True):
        touched = np.unique(pieces[windows])
        sums[touched] += part["sums"]
        counts[touched] += part["counts"]
        chance += part["chance"]
        best.append(part["best_cell"])
    return Scan(sums, counts, np.concatenate(best), _mean(chance))


def scan_reshuffled(pair: Pair, scorer: Scorer, plan: Plan, search: Search, shifts: int) -> Scan:
    """Scan a short recording against `shifts` frames of its moving side, cut up and reordered."""
    rows = reshuffled_rows(plan.frames, plan.frames + shifts - 1, search.seed)
    sides = [pair.x.to_numpy(), pair.y.to_numpy()]
    sides[plan.moving] = sides[plan.moving][rows]
    longer, everything = replace(plan, shifts=shifts), slice(None)
    with engine.serial_libraries():
        part = _scan_block(scorer, longer, search, everything, [sides[0]], [sides[1]])
    return Scan(part["sums"], part["counts"], part["best_cell"], _mean(part["chance"]))


def _mean(total_and_count: Array) -> Array:
    total, count = total_and_count
    return np.asarray(np.divide(total, count, out=np.full(len(total), np.nan), where=count > 0))
