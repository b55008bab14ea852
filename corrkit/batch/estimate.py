"""What a run would cost, judged from a few seconds of a few recordings."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import dask.system

from corrkit.batch.job import Job
from corrkit.batch.runner import Batch
from corrkit.batch.task import Task
from corrkit.execution import scheduling
from corrkit.execution.cache import stored_bytes
from corrkit.stats.significance import significance
from corrkit.streams.alignment import Pair
from corrkit.streams.blocks import columns_of
from corrkit.streams.extraction import extracted
from corrkit.streams.readers import reader_of
from corrkit.streams.steps import run_steps, split_chain
from corrkit.timebase.durations import frames

Trials = dict[tuple[object, ...], tuple[float, float, int]]
"""For each shape of recording, the seconds and the cached bytes a frame, and the cells."""

_TRIAL_FRAMES = 300
_SCORING_PASSES = 2  # one for the test, and about as much again for the head's own output
_FIXED_SECONDS, _FIXED_BYTES = 0.2, 200_000  # a recording's pictures and stores


@dataclass(frozen=True)
class Estimate:
    """One recording's share of the work; `status` is "to do", "finished" or why it would fail."""

    input: str
    status: str
    duration: float = 0.0
    seconds: float = 0.0
    cache_bytes: int = 0
    result_bytes: int = 0


def estimates(batch: Batch) -> Iterator[Estimate]:
    """Open each recording, and time the first of each shape. Nothing is written."""
    trials: Trials = {}
    workers = batch.workers or dask.system.CPU_COUNT
    for task in batch.tasks:
        try:
            with scheduling.ExecutionConfig("sync", workers=1).applied():
                finished = task.finished()
                yield (
                    Estimate(task.label, "finished")
                    if finished
                    else _estimate(task, trials, workers)
                )
        except Exception as error:
            yield Estimate(task.label, task.cause_of(error))


def _estimate(task: Task, trials: Trials, workers: int) -> Estimate:
    jobs = task.recipe.head.jobs(task.job(Path()))
    seconds, features, scores = map(sum, zip(*(_costs(job, trials) for job in jobs), strict=True))
    return Estimate(
        task.label,
        "to do",
        duration=len(jobs[0].clock) * jobs[0].clock.step,
        seconds=(_FIXED_SECONDS + seconds) / workers,
        cache_bytes=int(features),
        result_bytes=int(_FIXED_BYTES + scores),
    )


def _costs(job: Job, trials: Trials) -> tuple[float, float, float]:
    """The seconds on one core, the bytes of features and the bytes of scores."""
    recipe, clock = job.recipe, job.clock
    chains = [split_chain(chain.steps) for chain in recipe.chains]
    length = max(_TRIAL_FRAMES, 3 * frames(recipe.window, clock.step))
    raw = [
        extracted(job.open(chain), first, clock[:length])
        for chain, (first, _) in zip(recipe.chains, chains, strict=True)
    ]
    shape = (recipe.name, *(reader.template.shape for reader in raw))
    if shape not in trials:
        began = time.perf_counter()
        blocks = [reader.load() for reader in raw]
        extracting = time.perf_counter() - began
        cached = sum(stored_bytes(columns_of(block)) for block in blocks)
        loaded = [reader_of(block, r.clock) for block, r in zip(blocks, raw, strict=True)]
        x, y = (
            chain.renamed(run_steps(s, rest)[0].to_stream())
            for s, chain, (_, rest) in zip(loaded[:2], recipe.chains, chains, strict=False)
        )
        windowed = recipe.head.scores_windows(job)
        for _ in range(2):  # the first time loads compiled code
            began = time.perf_counter()
            if windowed:
                significance(x, y, recipe.measure, recipe.window, **dict(recipe.search))
            else:
                x.compute(), y.compute()
        scoring = _SCORING_PASSES * (time.perf_counter() - began)
        cells = Pair.of(x, y).cells.size * windowed
        trials[shape] = (extracting + scoring) / len(x), cached / len(x), cells
    seconds, cached_each, cells = trials[shape]
    return seconds * len(clock), cached_each * len(clock), 4 * cells * len(clock)
