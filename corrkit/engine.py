"""Cut time into blocks and run them with dask. Nothing else in corrkit schedules work."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import dask.base
import dask.system
import numpy as np
import threadpoolctl
from dask.delayed import delayed

Result = TypeVar("Result")
Task = Callable[[], Result]
Progress = Callable[[str, int, int], None]
"""Told what is being done, how many of its blocks are finished, and how many there are."""

BLOCK_BYTES = 96 << 20
_WAVE = 16  # blocks for each worker
_FEW_FRAMES = 400  # not worth sharing between workers


@dataclass(frozen=True)
class Setting:
    """Where blocks run, and who is told. A `scheduler` of None is dask's current one."""

    scheduler: Any = None
    workers: int = dask.system.CPU_COUNT
    progress: Progress | None = None

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Use this setting in the calling thread; dask's own configuration is process-wide."""
        token = _setting.set(self)
        try:
            yield
        finally:
            _setting.reset(token)


_setting: ContextVar[Setting | None] = ContextVar("setting", default=None)


def blocks(count: int, most: int) -> list[slice]:
    """Cut `count` rows into equal blocks of at most `most`: an even number, for two workers.

    The cut depends on the data alone, never on the workers, and so do the results.
    """
    pieces = math.ceil(count / max(1, most))
    if count > _FEW_FRAMES:
        pieces = min(count, pieces + pieces % 2)
    edges = np.linspace(0, count, pieces + 1).round().astype(int).tolist()
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


@functools.cache
def _libraries() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


def serial_libraries() -> contextlib.AbstractContextManager[Any]:
    """Hold BLAS to one thread: dask alone parallelises, and sums keep their order."""
    limit: contextlib.AbstractContextManager[Any] = _libraries().limit(limits=1)
    return limit


def lazy_task(task: Task[Any]) -> Any:
    """A task as a dask object. A `functools.partial` may have dask collections as arguments."""
    if _needs_dask(task):
        assert isinstance(task, functools.partial)
        return delayed(task.func, pure=False)(*task.args)
    return delayed(task, name=f"block-{uuid.uuid4().hex}", traverse=False)()


def _needs_dask(task: Task[Any]) -> bool:
    arguments = task.args if isinstance(task, functools.partial) else ()
    pieces = (p for given in arguments for p in (given if isinstance(given, list) else [given]))
    return any(map(dask.base.is_dask_collection, pieces))


def gather(tasks: Sequence[Task[Result]], doing: str = "") -> Iterator[Result]:
    """Run tasks on dask's current scheduler, and yield their results in order.

    They go in waves, so that the graph and the results in hand stay small however many there are.
    """
    setting, begun = _setting.get() or Setting(), itertools.count()

    def tick(*_: Any) -> None:
        if setting.progress and doing:
            setting.progress(doing, min(next(begun), len(tasks)), len(tasks))

    local: dict[str, Any] = {}
    if setting.scheduler == "threads":
        after_each = None, None, None, tick, None
        local = {"num_workers": setting.workers, "chunksize": 1, "callbacks": [after_each]}
    wave = _WAVE * setting.workers
    tick()
    for first in range(0, len(tasks), wave):
        some = tasks[first : first + wave]
        if (len(tasks) == 1 or setting.scheduler == "sync") and not any(map(_needs_dask, some)):
            for task in some:
                with serial_libraries():
                    result = task()
                tick()
                yield result
            continue
        with serial_libraries():
            results = dask.base.compute(*map(lazy_task, some), scheduler=setting.scheduler, **local)
        begun = itertools.count(first + len(some))
        tick()
        yield from results
