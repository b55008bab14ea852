"""Score a study's rows at every lag, and each row's X against other rows' Y."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkit.batch.job import Job
from corrkit.batch.task import Task
from corrkit.errors import InputError
from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure
from corrkit.interfaces.modality import Signal
from corrkit.recipes.model import Recipe
from corrkit.stats.mending import mended
from corrkit.stats.nearby import Question
from corrkit.stats.plan import Plan
from corrkit.stats.pooling import pooled, spread_with_floor
from corrkit.stats.scan import scan
from corrkit.stats.series import Series
from corrkit.streams.alignment import Pair, window_frames
from corrkit.streams.readers import reader_of
from corrkit.timebase.clock import Clock
from corrkit.timebase.durations import frames

_BLOCK = 5  # rows that are paired every way; the last blocks take the rest
_FEWEST_SHIFTS = 192
_PSEUDO_SHIFTS = 32  # either way: enough to tell a cell's spread
_SHIFTS_PER_LAG = 4
_FURTHEST = 512  # frames of lag; beyond that, a coarser time scale does the search
_MOST_VALUES = 1 << 26  # rows times shifts times cells; with more there is no map
_MOST_CELLS = 40_000
_SIGNATURE_BYTES = 4 << 20


@dataclass(frozen=True)
class Survey:
    """What a row would try on its own."""

    task: Task
    trials: list[tuple[float, Recipe]]
    """Each of the head's jobs, with its rate."""
    seconds: float
    signatures: tuple[str, str]
    """Digests of X and Y, by which copies of one stimulus are told."""

    @classmethod
    def of(cls, task: Task) -> Survey:
        """Open a row and plan its jobs."""
        jobs = task.recipe.head.jobs(task.job(Path()))
        first = jobs[0]
        x, y = (_signature(first.open(chain)) for chain in (first.recipe.x, first.recipe.y))
        trials = [(job.clock.rate, job.recipe) for job in jobs]
        return cls(task, trials, len(first.clock) * first.clock.step, (x, y))

    def jobs(self, rate: float) -> list[Job]:
        """The head's jobs at a rate that all rows share."""
        job = self.task.job(Path())
        own = [recipe for at, recipe in self.trials if math.isclose(at, rate, rel_tol=1e-6)]
        if own:
            return [job.changed(**dict(recipe)) for recipe in own]
        return job.recipe.head.jobs(job.changed(rate=rate, max_rate=None))


def _signature(signal: Signal) -> str:
    each = max(1, signal.read(signal.start, signal.start + 1.5 / signal.rate).nbytes)
    samples = signal.read(signal.start, signal.start + _SIGNATURE_BYTES / each / signal.rate)
    return hashlib.sha256(samples.to_numpy().tobytes()).hexdigest()


@dataclass(frozen=True)
class Scale:
    """A time scale at which all rows are scored."""

    rate: float
    reach: int
    """The frames of lag on either side of the middle one."""
    middle: int = 0
    """The frames by which Y is moved earlier for that."""

    @classmethod
    def of(cls, rate: float, furthest: int, measure: CorrespondenceMeasure) -> Scale:
        """The lags that the search would try with a measure."""
        if not measure.directed:
            return cls(rate, furthest)
        reach = 0 if measure.signed else math.ceil(max(0, furthest - measure.lookback) / 2)
        return cls(rate, reach, reach)

    @property
    def half(self) -> int:
        """The shifts on either side at which a row is scored."""
        return max(_FEWEST_SHIFTS // 2, _SHIFTS_PER_LAG * self.reach)


def common_scales(rows: Sequence[Survey]) -> list[Scale]:
    """The rates of the slowest row, down to about the lowest that the shortest row tries."""
    slowest = min(rows, key=lambda row: row.trials[0][0])
    lowest = max(min(rate for rate, _ in row.trials) for row in rows)
    shortest, scales = min(row.seconds for row in rows), dict[float, Scale]()
    for rate, recipe in slowest.trials:
        if rate > lowest / 2 or not scales:
            reach = min(frames(recipe.search.max_lag, 1 / rate), int(shortest * rate) // 4)
            scales.setdefault(rate, Scale.of(rate, reach, recipe.measure))
    *finer, coarsest = scales.values()
    return [*(scale for scale in finer if scale.reach <= _FURTHEST), coarsest]


def blocks_of(rows: Sequence[Survey], conditions: Sequence[Any]) -> list[list[int]]:
    """Sets of rows of one condition and about one length, so that work grows with the rows."""
    blocks = []
    for condition in dict.fromkeys(conditions):
        own = [row for row, its in enumerate(conditions) if its == condition]
        own.sort(key=lambda row: round(rows[row].seconds, 3))
        blocks += [part.tolist() for part in np.array_split(own, max(1, len(own) // _BLOCK))]
    return blocks


@dataclass(frozen=True)
class _Side:
    """A stream that starts at time 0, so that it can meet any other row's."""

    stream: xr.DataArray
    series: Series

    @classmethod
    def both(cls, x: xr.DataArray, y: xr.DataArray, scale: Scale) -> tuple[_Side, _Side]:
        clock = Clock(0.0, 1 / scale.rate, len(x))
        x, y = (stream.assign_coords(time=clock.times) for stream in (x, y))
        a, b = (Series.of(reader_of(stream, clock)) for stream in (x, y))
        return cls(x, a), cls(y, b.earlier(scale.middle))


@dataclass(frozen=True)
class Scores:
    """One X against one Y, at shifts that are centred on the middle lag."""

    cells: xr.DataArray | None
    """(shift, *cells): the measure's mean over the recording, unless there are too many."""
    best: Array
    """(shifts,): the standardised score of whichever cell is best."""

    @classmethod
    def of(cls, recipe: Recipe, x: _Side, y: _Side, half: int, most: int) -> Scores:
        """Score two sides of one length; keep the table if it has at most `most` cells."""
        pair = Pair.of(x.stream, y.stream)
        size = window_frames(recipe.window, pair.step, recipe.measure)
        sides = replace(x.series, reader=pair.x), replace(y.series, reader=pair.y)
        plan = Plan.of(*sides, size, recipe.measure.shortest_window, half)
        plan = replace(plan, shifts=2 * half + 1)
        question = Question(pair, recipe.measure, size, recipe.search, None, 1.0, half, half)
        scanned = scan(question.scorer(plan), plan, recipe.search, None)
        table = scanned.sums.sum(axis=0) / np.maximum(scanned.counts.sum(axis=0), 1e-9)[:, None]
        size_of = np.abs(np.nan_to_num(scanned.chance))
        z = table / spread_with_floor(table, size_of, recipe.search.floor)
        z = pooled(z, pair.cells.shape, recipe.search.neighbours)
        best = (np.abs(z) if recipe.measure.signed else z).max(axis=1)
        if pair.cells.size > most:
            return cls(None, best)
        means = (table + scanned.chance).astype(np.float32)
        return cls(pair.cells.label(means, shift=np.arange(-half, half + 1)), best)

    def within(self, reach: int) -> Scores:
        """Only the lags that are searched."""
        lags = slice(len(self.best) // 2 - reach, len(self.best) // 2 + reach + 1)
        return Scores(None if self.cells is None else self.cells[lags].copy(), self.best[lags])


@dataclass(frozen=True)
class Scanned:
    """One trial of one block of rows."""

    recipe: Recipe
    rows: list[Scores]
    pairs: list[list[Scores]]
    """Each row's X against each row's Y, all cut to one length; empty without pseudo-pairs."""


def _streams(job: Job) -> tuple[xr.DataArray, xr.DataArray]:
    """A row's X and Y, without the artefacts that they share."""
    if (cells := Pair.of(job.x, job.y).cells.size) > _MOST_CELLS:
        raise InputError(
            f"a row has {cells} cells, and the most for a group is {_MOST_CELLS}; choose fewer"
        )
    pair = Pair.of(job.keep("x", job.x), job.keep("y", job.y))
    sides, stride, moments = mended(Series.of(pair.x), Series.of(pair.y))
    if stride != 1 or not moments.size:
        return pair.streams
    x, y = (side.blanked.to_stream() if pair.lazy else side.blanked.load() for side in sides)
    return x, y


def _trial(jobs: Sequence[Job], scale: Scale, pseudo: bool, count: int) -> Scanned:
    most = _MOST_VALUES // (count * (2 * scale.half + 1))
    streams, recipe = [_streams(job) for job in jobs], jobs[0].recipe
    sides = [_Side.both(x, y, scale) for x, y in streams]
    rows = [Scores.of(recipe, x, y, scale.half, most) for x, y in sides]
    if not pseudo:
        return Scanned(recipe, rows, [])
    length, half = min(len(x) for x, _ in streams), max(scale.reach, _PSEUDO_SHIFTS)
    if any(len(x) > length for x, _ in streams):
        sides = [_Side.both(x[:length], y[:length], scale) for x, y in streams]
    pairs = [
        [Scores.of(recipe, x, y, half, most).within(scale.reach) for _, y in sides]
        for x, _ in sides
    ]
    return Scanned(recipe, rows, pairs)


def scan_block(
    rows: Sequence[Survey], scale: Scale, pseudo: bool, count: int
) -> list[Scanned | InputError]:
    """Each trial at one scale, for some of a study's `count` rows. Gaps may rule a trial out."""
    trials: list[Scanned | InputError] = []
    for jobs in zip(*(row.jobs(scale.rate) for row in rows), strict=False):
        try:
            trials.append(_trial(jobs, scale, pseudo, count))
        except InputError as error:
            trials.append(error)
    return trials


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with scheduling.ExecutionConfig("sync", workers=1).applied():
        return function(*arguments)


def on_workers(stage: str, function: Callable[..., Any], work: Iterable[Any]) -> list[Any]:
    """Call a function with each tuple of arguments, each call whole on one of the run's workers."""
    return list(scheduling.gather([Call(_alone, function, *each) for each in work], stage))
