"""Run recipes over any number of recordings."""

from __future__ import annotations

import contextlib
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

import pandas as pd

from corrkit import engine, sources
from corrkit.archive import tables
from corrkit.archive.folder import Summary
from corrkit.archive.order import Order
from corrkit.archive.workers import Workers, carry_out_alone, current_client, is_local, started
from corrkit.cache import Cache, byte_limit
from corrkit.errors import InputError, UsageError
from corrkit.recipes.loading import RecipeSource, load_recipes
from corrkit.recipes.model import Chain, Recipe
from corrkit.registry import installed

Inputs = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Result = dict[str, Any]

_TRIM_EVERY = 60  # seconds
_WORTH_PROCESSES = 6  # recordings; starting processes costs about as much as this many short ones


def _anchored(recipe: Recipe) -> Recipe:
    """The recipe with its own files named so that any worker finds them."""

    def anchored(chain: Chain) -> Chain:
        return chain.model_copy(update={"source": chain.source and sources.absolute(chain.source)})

    streams = {name: anchored(chain) for name, chain in recipe.streams.items()}
    update = {"x": anchored(recipe.x), "y": anchored(recipe.y), "streams": streams}
    return recipe.model_copy(update=update)


class Archive:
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
        self.recipes = [_anchored(recipe) for recipe in recipes]
        self.scheduler, self.workers = scheduler or current_client() or "auto", workers
        self.out, self._out_as_given = sources.absolute(out).rstrip("/"), os.fspath(out).rstrip("/")
        # A cluster's workers share the output folder, and perhaps nothing else.
        shared = None if is_local(self.scheduler) else f"{self.out}/.corrkit"
        self.cache = Cache.at(cache or shared)
        byte_limit()  # a wrong one is refused before the work, not in the middle of it
        tables.check_destination(self.out)
        given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        self.orders: list[Order] = []
        self.reused = 0
        """How many results an earlier run had finished."""
        for recipe in self.recipes:
            wanted = recipe.x.modality.name if recipe.x.modality else None
            entries = [e for e in installed().entries("modality") if wanted in (None, e.name)]
            suffixes = {suffix for entry in entries for suffix in entry.suffixes}
            found = (sources.recordings_in(os.fspath(one), suffixes, self.out) for one in given)
            names = list(dict.fromkeys(name for some in found for name in some))
            self.orders += Order.all_of(recipe, names, self.out, self.cache)
        if not self.orders:
            raise UsageError("there are no inputs")

    def results(self, progress: engine.Progress | None = None) -> Iterator[Result]:
        """Do the work, yielding each recording's result as it ends; then write the tables."""
        failures: dict[str, Summary] = {}
        with started(self.scheduler, self.workers, self.recipes) as workers:
            try:
                for order, summary in self._outcomes(workers, progress):
                    if "error" in summary:
                        failures[order.folder.name] = summary
                    yield self._result(order, summary)
            finally:
                workers.reset()
                tables.write(self.out, failures)

    def _result(self, order: Order, summary: Summary) -> Result:
        head = {"input": order.given} | ({"recipe": order.recipe.name} if self.recipes[1:] else {})
        if "error" in summary:
            return head | {"error": summary["error"]}
        values = {k: v for k, v in summary.items() if k not in ("input", "recipe", "corrkit")}
        return head | {"output": f"{self._out_as_given}/{order.folder.name}"} | values

    def _outcomes(
        self, workers: Workers, progress: engine.Progress | None
    ) -> Iterator[tuple[Order, Summary]]:
        waiting = []
        for order in self.orders:
            if summary := order.finished():
                self.reused += 1
                yield order, summary
            else:
                waiting.append(order)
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
    orders: list[Order], workers: Workers, progress: engine.Progress | None
) -> Iterator[tuple[Order, Summary]]:
    """Give each worker whole recordings, but share out the blocks of any that is too large."""
    few = workers.kind == "auto" and (len(orders) < _WORTH_PROCESSES or workers.count == 1)
    sizes = [1 if few else sources.size_of(order.source) for order in orders]
    share = 0 if few else sum(sizes) / (2 * workers.count)
    yield from _whole([o for o, size in zip(orders, sizes, strict=True) if size <= share], workers)
    for order in (o for o, size in zip(orders, sizes, strict=True) if size > share):
        for _ in range(2):
            with engine.Setting(workers.for_blocks(), workers.count, progress).applied():
                summary = order.carry_out()
            if not summary["corrkit"].get("lost_worker"):
                break
            workers.reset()
        yield order, summary


def _whole(orders: list[Order], workers: Workers) -> Iterator[tuple[Order, Summary]]:
    waiting, registered = deque(orders), installed().registered()
    running: dict[Future[Summary], Order] = {}

    def submit(order: Order) -> Future[Summary]:
        try:
            return workers.for_recordings().submit(carry_out_alone, order, registered)
        except BrokenExecutor as error:
            refused: Future[Summary] = Future()
            refused.set_exception(error)
            return refused

    while waiting or running:
        while waiting and len(running) < 2 * workers.count:
            order = waiting.popleft()
            running[submit(order)] = order
        ended = wait(running, return_when=FIRST_COMPLETED).done
        if any(isinstance(future.exception(), BrokenExecutor) for future in ended):
            # A dead process takes the pool with it. One at a time shows whose fault it was.
            suspects, running = list(running.values()), {}
            workers.reset()
            for order in suspects:
                yield order, _outcome(order, submit(order), workers)
            continue
        for future in ended:
            order = running.pop(future)
            yield order, _outcome(order, future, workers)


def _outcome(order: Order, future: Future[Summary], workers: Workers) -> Summary:
    if (error := future.exception()) is None:
        return future.result()
    if isinstance(error, BrokenExecutor):
        workers.reset()
        error = InputError("its worker died twice, perhaps for lack of memory")
    return order.failed(error)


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
        As for `load_recipe`, to which `settings` go too.
    inputs : str or path, or several
        Files, folders or URLs.
    out : str or path
        A folder or URL. It gets a folder for each recording, ``summary.csv`` and ``report.html``.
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
    """
    given = recipe if isinstance(recipe, list) else [recipe]
    recipes = [each for one in given for each in load_recipes(one, settings)]
    archive = Archive(recipes, inputs, out, scheduler, workers, cache)
    place = {order.given: index for index, order in enumerate(archive.orders)}
    table = pd.DataFrame(sorted(archive.results(), key=lambda result: place[result["input"]]))
    table = table if "error" in table else table.assign(error=None)
    last = [column for column in ("error", "answer") if column in table]  # pandas shows the ends
    return table[[*table.columns.drop(last), *last]]
