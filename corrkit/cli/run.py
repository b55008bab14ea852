"""Run a batch from the command line, and print its results."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import typer

from corrkit.batch.runner import Batch, Line
from corrkit.cli.console import duration, say, size
from corrkit.cli.options import RunOptions
from corrkit.errors import UsageError
from corrkit.execution.scheduling import Progress
from corrkit.recipes.loading import load_recipes
from corrkit.recipes.model import Recipe
from corrkit.recipes.overrides import parse_setting


def analyse(
    recipe: str,
    default: str | None,
    inputs: list[str],
    settings: dict[str, Any],
    options: RunOptions,
) -> None:
    """Carry out an analysing command; it ends with status 1 for an error, or 3 for a verdict."""
    recipes = _recipes(recipe, default, settings, options)
    batch = Batch(recipes, inputs, options.out, options.scheduler, options.workers, options.cache)
    if options.dry_run:
        _list_work(batch, options.json)
        return
    count, failed, verdicts = len(batch.tasks), 0, Counter[str]()
    unfinished = False
    with _bars(count, sys.stderr.isatty() and not options.json) as (blocks, one_more):
        for _, result in _unless_interrupted(batch.results(blocks), count):
            failed += "error" in result
            unfinished |= any(result.get(key) for each in recipes for key in each.head.failures)
            verdicts[str(result.get("verdict"))] += 1
            one_more()
            if options.json:
                print(json.dumps(result), flush=True)
            else:
                _tell(result, alone=count == 1)
    if count > 1 and not options.json:
        earlier = f" ({batch.reused} by an earlier run)" if batch.reused else ""
        report = f"{options.out.rstrip('/')}/report.html"
        tally = ", ".join(f"{verdicts[v]} {v}" for v in ("fail", "unknown", "pass") if verdicts[v])
        judged = f" Verdicts: {tally}." if tally else ""
        errors = f", {failed} could not be" if failed else ""
        say(f"{count - failed} analysed{earlier}{errors}.{judged} See {report}")
    if failed or unfinished:
        raise typer.Exit(1)
    if options.check and verdicts["fail"]:
        raise typer.Exit(3)


def _recipes(
    recipe: str, default: str | None, settings: dict[str, Any], options: RunOptions
) -> list[Recipe]:
    changes = dict(map(parse_setting, options.settings or ())) | settings
    recipes = load_recipes(recipe, changes, default)
    for head in (each.head for each in recipes if options.check):
        if not head.gives_verdict:
            raise UsageError(
                f"--check has no effect, as {head.describe()['name']} gives no verdict"
            )
    return recipes


def analyse_study(
    recipe: str,
    paths: tuple[str, str | None, str | None],
    null: Any,
    settings: dict[str, Any],
    options: RunOptions,
) -> None:
    """Carry out ``corrkit study``. Its lines come at the end, since each q-value needs all rows."""
    from corrkit.groups.manifest import rows_of
    from corrkit.groups.runner import Study, name_of

    recipes = _recipes(recipe, None, settings, options)
    where = options.out, options.scheduler, options.workers, options.cache
    study = Study(recipes, rows_of(*paths), name_of(*paths), null, *where)
    if options.dry_run:
        _list_work(study, options.json)
        return
    count, results = len(study.tasks) + len(recipes), []
    with _bars(count, sys.stderr.isatty() and not options.json) as (blocks, one_more):
        for result in _unless_interrupted(study.results(blocks), count):
            results.append(result)
            one_more()
    rows, groups = study.lines(results)
    for line in rows:
        if options.json:
            print(json.dumps(line))
        else:
            q_value = f" Over all rows, q = {line['q_value']:.2g}." if line.get("q_value") else ""
            _tell(line | {"answer": line.get("answer", "") + q_value}, alone=False)
    for line in groups:
        if options.json:
            print(json.dumps({"group": {k: v for k, v in line.items() if k != "input"}}))
        else:
            _tell(line, alone=True)
    if not options.json:
        say(f"See {options.out.rstrip('/')}/report.html")
    if any("error" in line for line in (*rows, *groups)):
        raise typer.Exit(1)
    if options.check and any(line.get("verdict") == "fail" for line in rows):
        raise typer.Exit(3)


def _unless_interrupted(results: Iterator[Any], count: int) -> Iterator[Any]:
    done = 0
    try:
        for result in results:
            done += 1
            yield result
    except KeyboardInterrupt:
        say(f"Interrupted after {done} of {count}. Run the same command to go on.", error=True)
        raise


def _tell(result: Line, alone: bool) -> None:
    place = f" (input {result['position']})" if "position" in result else ""
    if "error" in result:
        say(result["error"] + place, error=True)
        return
    label = f" ({result['recipe']})" if "recipe" in result else ""
    say(f"{result['input']}{label}{place}: {result['answer']}")
    if alone or "among its results" in result["answer"]:  # it speaks of a file to go and get
        say(f"The results are in {result['output']}")


@contextlib.contextmanager
def _bars(count: int, wanted: bool) -> Iterator[tuple[Progress | None, Any]]:
    """A bar for the recordings, and one for the blocks of a long one."""
    if not wanted:
        yield None, lambda: None
        return
    from rich import console, progress

    columns = *progress.Progress.get_default_columns(), progress.TimeElapsedColumn()
    terminal = console.Console(stderr=True, soft_wrap=True)
    redirect = sys.stdout.isatty()
    with progress.Progress(
        *columns, console=terminal, transient=True, redirect_stdout=redirect
    ) as bars:
        recordings = bars.add_task("recordings", total=count, visible=count > 1)
        stage = bars.add_task("opening", total=None, visible=count == 1)

        def blocks(doing: str, done: int, total: int) -> None:
            bars.update(stage, description=doing, completed=done, total=total, visible=True)

        yield blocks, lambda: bars.advance(recordings)


def _list_work(batch: Batch, as_json: bool) -> None:
    from corrkit.batch.estimate import estimates

    work = []
    for each in estimates(batch):
        work += [each] if each.status == "to do" else []
        if as_json:
            print(json.dumps(dataclasses.asdict(each)), flush=True)
        else:
            length = f", {duration(each.duration)} long" if each.duration else ""
            say(f"{each.input}: {each.status}{length}")
    if not as_json:
        say(
            f"{len(work)} of {len(batch.tasks)} to do, in about "
            f"{duration(sum(each.seconds for each in work))}, writing about "
            f"{size(sum(each.result_bytes for each in work))} of results and "
            f"{size(sum(each.cache_bytes for each in work))} of cached features."
        )
