"""Cut work into blocks, and run the blocks as dask tasks."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import dask.base
import dask.config
import dask.local
import dask.system
import dask.threaded
import threadpoolctl
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the number of finished blocks, and the number of all."""

BLOCK_BYTES = 96 << 20
"""The most memory that the input or the output of one task should take."""

_WAVE = 16  # blocks submitted at a time, for each worker
_FEW_FRAMES = 400  # not worth sharing between workers
_BLOCK_FRAMES = 1500


def block_size(count: int, most: int) -> int:
    """The length of equal blocks of at most `most` rows: an even number of them, for two workers.

    It depends on the data alone, never on the workers, and so do the results.
    """
    pieces = math.ceil(count / max(1, most))
    return math.ceil(count / (pieces + pieces % 2 if count > _FEW_FRAMES else max(1, pieces))) or 1


def blocks(count: int, size: int) -> list[slice]:
    """Consecutive slices of `size` rows; the last may be shorter."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def stream_block_size(count: int, row_bytes: int) -> int:
    """The rows in each block of a stream, given the memory that computing one row takes."""
    most = BLOCK_BYTES // max(1, row_bytes)
    return block_size(count, min(most, max(_BLOCK_FRAMES, most // 32)))  # few tasks for tiny rows


@dataclass(frozen=True)
class Chunk:
    """One chunk of a dask array, as an argument of a `Call`."""

    array: Any
    index: tuple[int, ...]


class Call(Generic[Result]):
    """A function with its arguments, which may be `Chunk`s or other calls.

    A call with a `key` is a task of its own, which runs once for all the calls that need it.
    """

    def __init__(self, function: Callable[..., Result], *arguments: Any, key: Any = None) -> None:
        self.function, self.arguments, self.key = function, arguments, key

    def __call__(self, done: dict[Any, Any] | None = None) -> Result:
        """Run in this thread. `done` holds the results of keyed calls that have run already."""
        known = {} if done is None else done
        if self.key in known:
            return known[self.key]  # type: ignore[no-any-return]
        result = self.function(*(_evaluated(argument, known) for argument in self.arguments))
        if self.key is not None:
            known[self.key] = result
        return result

    def needs(self) -> Iterator[Any]:
        """The chunks and the keyed calls that must be computed first."""
        for argument in self.arguments:
            if isinstance(argument, Chunk) or (isinstance(argument, Call) and argument.key):
                yield argument
            if isinstance(argument, Call):
                yield from argument.needs()


def _evaluated(argument: Any, done: dict[Any, Any]) -> Any:
    if isinstance(argument, Chunk):
        return argument.array.blocks[argument.index].compute(scheduler=dask.local.get_sync)
    return argument(done) if isinstance(argument, Call) else argument


def _after_check(check: Callable[[], None], function: Callable[..., Any], *arguments: Any) -> Any:
    check()
    return function(*arguments)


def unique_name(prefix: str) -> str:
    """A name for a dask task or array that no other has."""
    return f"{prefix}-{uuid.uuid4().hex}"


def task_graph(name: str, calls: dict[Any, Call[Any]]) -> HighLevelGraph:
    """The dask graph that computes each call under its key, (layer name, *index).

    The tasks that calls share go into a layer called `name`.
    """
    layer: dict[Any, Any] = {}
    arrays: dict[str, Any] = {}
    # Keys are private to the layer: a scheduler must not meet one twice with other contents.
    shared: dict[Any, Any] = {}
    check = current_config().check

    def task(key: Any, call: Call[Any]) -> Task:
        arguments = map(node, call.arguments)
        if check and key is not None:
            return Task(key, _after_check, check, call.function, *arguments)
        return Task(key, call.function, *arguments)

    def node(argument: Any) -> Any:
        if isinstance(argument, Chunk):
            arrays[argument.array.name] = argument.array
            return TaskRef((argument.array.name, *argument.index))
        if not isinstance(argument, Call):
            return argument
        if argument.key is None:
            return task(None, argument)
        if argument.key not in shared:
            shared[argument.key] = key = (name, len(shared))
            layer[key] = task(key, argument)
        return TaskRef(shared[argument.key])

    outputs: dict[str, dict[Any, Any]] = {}
    for key, call in calls.items():
        made = task(key, call) if call.key is None else Alias(key, node(call).key)
        outputs.setdefault(key[0], {})[key] = made
    inputs = HighLevelGraph.from_collections(name, layer, list(arrays.values()))
    needs = {output: {name, *arrays} for output in outputs}
    return HighLevelGraph({**inputs.layers, **outputs}, {**inputs.dependencies, **needs})


@dataclass(frozen=True)
class ExecutionConfig:
    """The dask scheduler, the worker count and the progress callback.

    `scheduler` is ``"threads"``, ``"sync"``, an executor, a client, or None for dask's current
    one. `check` runs on the worker before each task, and raises if that worker must not be used.
    """

    scheduler: Any = None
    workers: int = dask.system.CPU_COUNT
    progress: Progress | None = None
    check: Callable[[], None] | None = None

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Use this configuration in the calling thread, also for any ``.compute()``."""
        token = _config.set(self)
        try:
            with _ROUTER.installed():
                yield
        finally:
            _config.reset(token)

    def get(self) -> Any:
        """The function that runs a graph. Passing dask a name would make it import distributed."""
        if self.scheduler == "threads":
            return functools.partial(dask.threaded.get, num_workers=self.workers, chunksize=1)
        if self.scheduler == "sync":
            return dask.local.get_sync
        return self.scheduler and dask.base.get_scheduler(scheduler=self.scheduler)


_config: ContextVar[ExecutionConfig | None] = ContextVar("execution", default=None)


def current_config() -> ExecutionConfig:
    """The configuration of the calling thread."""
    return _config.get() or ExecutionConfig()


class _Router:
    """dask's scheduler while jobs run. Its setting is process-wide, and ours is for each thread."""

    def __init__(self) -> None:
        self._lock, self._users, self._before = threading.Lock(), 0, None

    def __call__(self, graph: Any, keys: Any, **options: Any) -> Any:
        get = current_config().get() or ExecutionConfig(self._before or "threads").get()
        return get(graph, keys, **options)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._before = dask.config.get("scheduler", None)
                dask.config.set(scheduler=self)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and dask.config.get("scheduler", None) is self:
                    dask.config.set(scheduler=self._before)


_ROUTER = _Router()


@functools.cache
def _libraries() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


def serial_libraries() -> contextlib.AbstractContextManager[Any]:
    """Hold BLAS to one thread: dask alone parallelises, and sums keep their order."""
    limit: contextlib.AbstractContextManager[Any] = _libraries().limit(limits=1)
    return limit


def gather(calls: Sequence[Call[Result]], stage: str = "", wave: int = _WAVE) -> Iterator[Result]:
    """Run calls on the current scheduler, and yield their results in order.

    They go in waves of `wave` for each worker, so that the graph and the results in hand stay
    small however many there are.
    """
    config, finished = current_config(), 0

    def report(done: int) -> None:
        nonlocal finished
        finished = done
        if config.progress and stage:
            config.progress(stage, done, len(calls))

    report(0)
    for some in blocks(len(calls), wave * config.workers):
        needs = {need.key if isinstance(need, Call) else None for need in calls[some.start].needs()}
        if None not in needs and (config.scheduler == "sync" or max(len(calls), len(needs)) == 1):
            done: dict[Any, Any] = {}
            for call in calls[some]:
                with serial_libraries():
                    result = call(done)
                report(finished + 1)
                yield result
            continue
        name = unique_name("block")
        keyed = {(name, index): call for index, call in enumerate(calls[some])}
        graph, options = task_graph(unique_name("input"), keyed), {}
        if config.scheduler == "threads":

            def after_task(key: Any, *_: Any, ours: str = name) -> None:
                report(finished + (key[0] == ours))

            options["callbacks"] = [(None, None, None, after_task, None)]
        with serial_libraries():
            results = dask.base.compute(
                *(Delayed(key, graph, layer=name) for key in keyed), **options
            )
        report(some.stop)
        yield from results


def run(call: Call[Result], stage: str = "") -> Result:
    """Run one call on the current scheduler."""
    return next(gather([call], stage))
