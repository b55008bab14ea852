"""Run recipes over any number of recordings."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

import pandas as pd

from corrkit.batch import summary as tables
from corrkit.batch.folder import Summary
from corrkit.batch.inputs import recordings_in
from corrkit.batch.recording import InMemory, Recording, is_file
from corrkit.batch.task import Task
from corrkit.errors import InputError, UsageError
from corrkit.execution import scheduling
from corrkit.execution.cache import Cache, byte_limit
from corrkit.execution.workers import Workers, current_client, is_local, started
from corrkit.io import sources
from corrkit.plugin.registry import installed
from corrkit.recipes.loading import RecipeSource, load_recipes
from corrkit.recipes.model import Recipe

Input = str | os.PathLike[str] | Recording | InMemory | Mapping[str, Any]
Inputs = Input | Iterable[Input]
Line = dict[str, Any]
"""A recording's result, as ``--json`` prints it."""

_TRIM_EVERY = 60  # seconds
_WATCH_EVERY = 1  # seconds between looks at whether the scheduler is still there
_WORTH_PROCESSES = 6  # recordings; starting processes costs about as much as this many short ones


class Batch:
    """The work of one run, listed but not begun. `run` explains the arguments."""

    def __init__(
        self,
        recipes: Sequence[Recipe],
        inputs: Inputs,
        out: str | os.PathLike[str],
        scheduler: Any = None,
        workers: int | None = None,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        self.recipes = list(recipes)
        self.scheduler, self.workers = scheduler or current_client() or "auto", workers
        self.out = sources.absolute(out).rstrip("/")
        self._out_as_given = sources.shown(os.fspath(out)).rstrip("/")
        # A cluster's workers share the output folder, and perhaps nothing else.
        shared = None if is_local(self.scheduler) else f"{self.out}/.corrkit"
        self.cache = Cache.at(cache or shared)
        byte_limit()  # a wrong one is refused before the work, not in the middle of it
        tables.check_destination(self.out)
        alone = isinstance(inputs, str | os.PathLike | Recording | InMemory | Mapping)
        given: list[Any] = [inputs] if alone else list(inputs)  # type: ignore[arg-type]
        self.tasks: list[Task] = []
        self.reused = 0
        """How many results an earlier run had finished."""
        for recipe in self.recipes:
            wanted = recipe.x.modality.name if recipe.x.modality else None
            entries = [e for e in installed().entries("modality") if wanted in (None, e.name)]
            suffixes = {suffix for entry in entries for suffix in entry.suffixes}
            recordings: dict[Any, Recording] = {}
            for number, one in enumerate(given, 1):
                if is_file(one):
                    found = recordings_in(os.fspath(one), suffixes, self.out)
                    recordings |= {each: Recording.of(each) for each in found}
                else:
                    recordings[id(one)] = Recording.of(one, f"array {number}")
            self.tasks += [Task.of(recipe, r, self.out, self.cache) for r in recordings.values()]
        if not self.tasks:
            raise UsageError("there are no inputs")
        labels = {task.recording.id: task.label for task in self.tasks}
        self.positions = {name: number for number, name in enumerate(labels, 1)}
        """The place of each recording's id among the inputs, from 1."""
        self._alike = {label for label, count in Counter(labels.values()).items() if count > 1}

    def results(self, progress: scheduling.Progress | None = None) -> Iterator[tuple[Task, Line]]:
        """Do the work, yielding each task with its result as it ends; then write the tables."""
        failures: dict[str, Summary] = {}
        with started(self.scheduler, self.workers, self.recipes) as workers:
            try:
                for task, summary in self._outcomes(workers, progress):
                    if "error" in summary:
                        failures[task.folder.name] = summary
                    yield task, self._result(task, summary)
            finally:
                workers.reset()
                tables.write(self.out, failures)

    def _result(self, task: Task, summary: Summary) -> Line:
        head: Line = {"input": task.label}
        if task.label in self._alike:  # URLs that differ only in their queries
            head["position"] = self.positions[task.recording.id]
        if self.recipes[1:]:
            head["recipe"] = task.recipe.name
        if "error" in summary:
            return head | {"error": summary["error"]}
        values = {k: v for k, v in summary.items() if k not in ("input", "recipe", "corrkit")}
        return head | {"output": f"{self._out_as_given}/{task.folder.name}"} | values

    def _outcomes(
        self, workers: Workers, progress: scheduling.Progress | None
    ) -> Iterator[tuple[Task, Summary]]:
        waiting = []
        for task in self.tasks:
            if summary := task.finished():
                self.reused += 1
                yield task, summary
            else:
                waiting.append(task)
        trimmed = time.monotonic()
        for outcome in _dispatch(waiting, workers, progress):
            yield outcome
            if time.monotonic() - trimmed > _TRIM_EVERY:
                self._trim()
                trimmed = time.monotonic()
        if waiting:
            self._trim()

    def _trim(self) -> None:
        with contextlib.suppress(OSError):  # a recording's own failure will name a broken cache
            self.cache.trim()


def _dispatch(
    tasks: list[Task], workers: Workers, progress: scheduling.Progress | None
) -> Iterator[tuple[Task, Summary]]:
    """Give each worker whole recordings, but share out the blocks of any that is too large."""
    few = workers.kind == "auto" and (len(tasks) < _WORTH_PROCESSES or workers.count == 1)
    sizes = [1 if few else sources.size_of(task.recording.file or "") for task in tasks]
    share = 0 if few else sum(sizes) / (2 * workers.count)
    yield from _whole([o for o, size in zip(tasks, sizes, strict=True) if size <= share], workers)
    for task in (o for o, size in zip(tasks, sizes, strict=True) if size > share):
        yield task, by_blocks(task, workers, progress)


def by_blocks(task: Task, workers: Workers, progress: scheduling.Progress | None) -> Summary:
    """Run a task in this process, with its blocks shared out among the workers."""
    for _ in range(2):
        if lost := workers.lost():
            return task.failed(lost)
        check = workers.installation.check if workers.installation else None
        config = scheduling.ExecutionConfig(workers.for_blocks(), workers.count, progress, check)
        with config.applied():
            summary = task.run()
        if "error" in summary and (lost := workers.lost()):
            return task.failed(lost)
        if not summary["corrkit"].get("lost_worker"):
            break
        workers.reset()
    return summary


def _whole(tasks: list[Task], workers: Workers) -> Iterator[tuple[Task, Summary]]:
    waiting, registered = deque(tasks), installed().registered()
    running: dict[Future[Summary], Task] = {}

    def submit(task: Task) -> Future[Summary]:
        try:
            return workers.for_recordings().submit(task.run_alone, registered, workers.installation)
        except Exception as error:  # a broken pool, or a client with no scheduler
            refused: Future[Summary] = Future()
            refused.set_exception(error)
            return refused

    while waiting or running:
        if lost := workers.lost():
            yield from ((task, _outcome(task, future, workers)) for future, task in running.items())
            yield from ((task, task.failed(lost)) for task in waiting)
            return
        while waiting and len(running) < 2 * workers.count:
            task = waiting.popleft()
            running[submit(task)] = task
        ended = wait(running, _WATCH_EVERY, FIRST_COMPLETED).done
        if any(isinstance(_error_of(future), BrokenExecutor) for future in ended):
            # A dead process takes the pool with it. One at a time shows whose fault it was.
            suspects, running = list(running.values()), {}
            workers.reset()
            for task in suspects:
                yield task, _outcome(task, submit(task), workers)
            continue
        for future in ended:
            task = running.pop(future)
            yield task, _outcome(task, future, workers)


def _error_of(future: Future[Summary]) -> BaseException | None:
    return InputError("the scheduler cancelled it") if future.cancelled() else future.exception()


def _outcome(task: Task, future: Future[Summary], workers: Workers) -> Summary:
    if (lost := workers.lost()) and (not future.done() or _error_of(future)):
        return task.failed(lost)
    if (error := _error_of(future)) is None:
        return future.result()
    if isinstance(error, BrokenExecutor):
        workers.reset()
        error = InputError("its worker died twice, perhaps for lack of memory")
    return task.failed(error)


def run(
    recipe: RecipeSource | list[RecipeSource],
    inputs: Inputs,
    out: str | os.PathLike[str],
    *,
    settings: Mapping[str, Any] | None = None,
    scheduler: Any = None,
    workers: int | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Run a recipe over recordings, going on from whatever an earlier run finished.

    Parameters
    ----------
    recipe : str, path, mapping or Recipe, or a list of these
        As for `load_recipe`.
    inputs : str, path, array, dict or Recording, or several
        Files, folders or URLs; DataFrames, DataArrays or arrays; or recordings of several such
        sources, as in ``{"x": rain, "y": river}``.
    out : str or path
        A folder or URL. It gets a folder for each recording, ``summary.csv`` and ``report.html``.
    settings : mapping, optional
        Changes to the recipe, by dotted key.
    scheduler : str or distributed.Client, optional
        ``"threads"``, ``"processes"``, a scheduler's address or a client. By default, the
        caller's client if there is one, and otherwise this machine's cores.
    workers : int, optional
        How many local workers.
    cache : str or path, optional
        Where features are kept.

    Returns
    -------
    DataFrame
        A row for each recording, in the order given. ``error`` is the cause of a failure.
        ``q_value`` corrects ``p_value`` for the number of rows with the same recipe.
        `Result.open` reads the folder in ``output``.
    """
    given = recipe if isinstance(recipe, list) else [recipe]
    recipes = [each for one in given for each in load_recipes(one, settings)]
    batch = Batch(recipes, inputs, out, scheduler, workers, cache)
    ended = sorted(batch.results(), key=lambda each: batch.positions[each[0].recording.id])
    table = pd.DataFrame(tables.with_q_values([result for _, result in ended]))
    table = table if "error" in table else table.assign(error=None)
    last = [column for column in ("error", "answer") if column in table]  # pandas shows the ends
    return table[[*table.columns.drop(last), *last]]
