"""What a run would cost, judged from a few seconds of a few recordings."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import dask.system

from corrkit import engine
from corrkit.alignment import Pair
from corrkit.archive.order import Order, cause_of
from corrkit.archive.running import Archive
from corrkit.chance.weighing import significance
from corrkit.clock import frames
from corrkit.features import extracted, split_chain, transformed
from corrkit.job import Job
from corrkit.streams import frame_bytes

Trials = dict[tuple[object, ...], tuple[float, int]]
"""For each shape of recording, the seconds a frame and the cells."""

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


def estimates(archive: Archive) -> Iterator[Estimate]:
    """Open each recording, and time the first of each shape. Nothing is written."""
    trials: Trials = {}
    workers = archive.workers or dask.system.CPU_COUNT
    for order in archive.orders:
        try:
            with engine.Setting("sync", workers=1).applied():
                finished = order.finished()
                yield (
                    Estimate(order.given, "finished")
                    if finished
                    else _estimate(order, trials, workers)
                )
        except Exception as error:
            yield Estimate(order.given, cause_of(error))


def _estimate(order: Order, trials: Trials, workers: int) -> Estimate:
    jobs = order.recipe.head.jobs(Job(order.recipe, order.source, Path(), order.cache))
    seconds, features, scores = map(sum, zip(*(_costs(job, trials) for job in jobs), strict=True))
    return Estimate(
        order.given,
        "to do",
        duration=len(jobs[0].clock) * jobs[0].clock.step,
        seconds=(_FIXED_SECONDS + seconds) / workers,
        cache_bytes=int(features + 2 * scores),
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
    shape = (recipe.name, *(stream.shape[1:] for stream in raw))
    if shape not in trials:
        began = time.perf_counter()
        loaded = [stream.compute() for stream in raw]
        extracting = time.perf_counter() - began
        x, y = (transformed(s, rest) for s, (_, rest) in zip(loaded[:2], chains, strict=False))
        for _ in range(2):  # the first time loads compiled code
            began = time.perf_counter()
            significance(x, y, recipe.measure, recipe.window, **dict(recipe.search))
        scoring = _SCORING_PASSES * (time.perf_counter() - began)
        trials[shape] = (extracting + scoring) / len(x), Pair.of(x, y, None).cells.size
    per_frame, cells = trials[shape]
    count = len(clock)
    return per_frame * count, sum(map(frame_bytes, raw)) * count, 4 * cells * count
