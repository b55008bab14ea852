"""Score a recording at every shift, block by block, keeping only a bounded summary."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from corrkit.errors import UsageError
from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array, State
from corrkit.interfaces.measure import Side
from corrkit.scoring.scorer import Scorer
from corrkit.stats.plan import Plan
from corrkit.stats.pooling import pooled, spread_with_floor
from corrkit.stats.search import Search
from corrkit.stats.surrogates import reshuffled_rows
from corrkit.streams.cells import Pairing

Checkpoint = Callable[[str, Call[State]], Call[State]]
"""Wraps a named task so that its result outlives an interrupted run."""

_TABLE_VALUES = 1 << 22


@dataclass(frozen=True)
class Scan:
    """Scores at every shift, each less its window's mean over the shifts."""

    sums: Array
    """(pieces, shifts, cells), summed over each piece's windows by their weights."""
    counts: Array
    """(pieces, shifts): the weight of those windows that were whole, averaged over the cells."""
    best_cell: Array
    """(windows, shifts): the standardised score of whichever cell is best."""
    votes: Array
    """(pieces, shifts): the same for each segment, summed in the pieces that hold several."""
    chance: Array
    """(cells,): the mean score over all windows and shifts."""


@dataclass(frozen=True)
class _Block:
    """The windows that one task scores. They have one size, and begin at the start of its rows."""

    starts: Array
    size: int
    weight: float
    pieces: Array
    shifts: int
    moving: Side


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
    table: Array, means: Array, known: Array, scorer: Scorer, search: Search
) -> Array:
    """For each window and shift of a `centred` table, the standardised score of the best cell.

    This is the statistic by which a window votes for a lag, in batch and live runs alike.
    """
    scaled = table / spread_with_floor(table, np.abs(means), search.floor)
    best, whole = _best(scaled, scorer, search), known.any(axis=2)
    best -= best.sum(axis=1, keepdims=True) / np.maximum(whole.sum(axis=1, keepdims=True), 1)
    return np.asarray(best * whole)


def _best(scaled: Array, scorer: Scorer, search: Search) -> Array:
    """The highest of standardised scores (..., cells); for a signed measure, the largest."""
    values = pooled(scaled, scorer.pairing.shape, search.neighbours)
    return np.asarray((np.abs(values) if scorer.measures[0].signed else values).max(axis=-1))


def _alike(cells: Pairing, dim: str) -> Array:
    """(cells,): the pairs that have the same label on both sides along a dim."""
    if not {f"{dim}_x", f"{dim}_y"} <= cells.coords.keys():
        raise UsageError(f"distinct={dim!r} needs labelled cell dims {dim}_x and {dim}_y")
    same = cells.coords[f"{dim}_x"] == cells.coords[f"{dim}_y"]
    return np.asarray(same.set_dims(dict(zip(cells.dims, cells.shape, strict=True)))).ravel()


def _scan_block(scorer: Scorer, block: _Block, search: Search, x: Any, y: Any) -> State:
    sides = np.asarray(x), np.asarray(y)
    table = scorer.scan(*sides, block.size, block.starts, block.shifts, block.moving)
    if search.distinct:
        table[..., _alike(scorer.pairing, search.distinct)] = np.nan
    table, means, known = centred(table[:, ::-1] if block.moving == 0 else table)
    _, firsts = np.unique(block.pieces, return_index=True)
    chance = np.stack([means.sum(axis=(0, 1)), known.any(axis=1).sum(axis=0)])
    return {
        "sums": block.weight * np.stack([some.sum(axis=0) for some in np.split(table, firsts[1:])]),
        "counts": block.weight * np.add.reduceat(known.mean(axis=2), firsts),
        "best_cell": best_cell_scores(table, means, known, scorer, search),
        "chance": block.weight * chance,
    }


def _call(scorer: Scorer, plan: Plan, search: Search, windows: slice, rows: Array) -> Call[State]:
    """The task that scores some windows against these rows of the moving side."""
    starts, size = plan.starts[windows], int(plan.sizes[windows.start])
    weight, pieces = float(plan.weights[windows.start]), plan.piece_of[windows]
    block = _Block(starts - starts[0], size, weight, pieces, plan.shifts, plan.moving)
    still = plan.still.reader.call(slice(int(starts[0]), int(starts[-1]) + size))
    moved = plan.moved.take(rows[: starts[-1] - starts[0] + size + plan.shifts - 1])
    sides: list[Any] = [still, moved] if plan.moving else [moved, still]
    return Call(_scan_block, scorer, block, search, *sides)


def scan(scorer: Scorer, plan: Plan, search: Search, checkpoint: Checkpoint | None) -> Scan:
    """Run a plan. Time grows linearly with the recording, and memory hardly at all."""
    row_bytes = sum(side.reader.row_bytes for side in plan.sides)
    frames_each = min(scheduling.BLOCK_BYTES // 2 // row_bytes, 16 * plan.shifts)
    most = min(frames_each // plan.window, _TABLE_VALUES // (plan.shifts * scorer.pairing.size))
    runs, calls = plan.runs(most), []
    # A search scans again without a moment, and then weighs and calibrates every window anew.
    used = zlib.crc32(b"".join(np.packbits(side.usable).tobytes() for side in plan.sides))
    for windows in runs:
        rows = plan.rows_met(windows)
        call = _call(scorer, plan, search, windows, rows)
        name = f"{plan.starts[windows.start]} {plan.shifts} {used} {zlib.crc32(rows.tobytes())}"
        calls.append(checkpoint(name, call) if checkpoint and len(runs) > 8 else call)
    return _gathered(scorer, plan, search, runs, calls)


def scan_reshuffled(scorer: Scorer, plan: Plan, search: Search, shifts: int) -> Scan:
    """Scan a short recording against `shifts` frames of its moving side, cut up and reordered."""
    longer, runs, calls = replace(plan, shifts=shifts), plan.runs(len(plan.starts)), []
    for windows in runs:
        known = plan.moved.rows_in(plan.loops[windows.start])
        start, last = plan.starts[windows][[0, -1]] - plan.starts[0]
        count, forwards = last + plan.window + shifts, scorer.measures[0].directed
        order = reshuffled_rows(len(known), count, search.seed, forwards)
        calls.append(_call(scorer, longer, search, windows, known[order[start:]]))
    return _gathered(scorer, longer, search, runs, calls)


def _gathered(
    scorer: Scorer, plan: Plan, search: Search, blocks: list[slice], tasks: list[Call[State]]
) -> Scan:
    pieces, cells = plan.piece_of, scorer.pairing
    sums = np.zeros((pieces[-1] + 1, plan.shifts, cells.size), np.float64)
    counts, votes = np.zeros((2, *sums.shape[:2]))
    chance, best = np.zeros((2, cells.size)), []
    segment, weight = np.zeros((1, *sums.shape[1:])), 0.0
    ends = np.diff(plan.segments, append=-1) != 0
    for windows, part in zip(blocks, scheduling.gather(tasks, "scanning lags"), strict=True):
        touched = np.unique(pieces[windows])
        sums[touched] += part["sums"]
        counts[touched] += part["counts"]
        chance += part["chance"]
        best.append(part["best_cell"])
        if search.roving and plan.segment_of_piece[touched[0]] < 0:
            segment += part["sums"]
            weight += plan.weights[windows].sum()
            if ends[windows.stop - 1]:
                scaled = segment / spread_with_floor(segment, np.zeros(1), search.floor)
                vote = _best(scaled[0], scorer, search)
                votes[touched] += weight**0.5 * (vote - vote.mean())
                segment[:], weight = 0, 0.0
    return Scan(sums, counts, np.concatenate(best), votes, _mean(chance))


def _mean(total_and_count: Array) -> Array:
    total, count = total_and_count
    return np.asarray(np.divide(total, count, out=np.full(len(total), np.nan), where=count > 0))
