"""Run a study: its rows as any batch runs, and then the group as one more result."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
import pandas as pd

from corrkit.batch.folder import Folder, Summary, safe_name
from corrkit.batch.job import Job
from corrkit.batch.recording import Recording
from corrkit.batch.result import Result, folder_or_temporary
from corrkit.batch.runner import Batch, Line, by_blocks
from corrkit.batch.summary import with_q_values
from corrkit.batch.task import Task
from corrkit.errors import InputError, UsageError, suggest
from corrkit.execution import scheduling
from corrkit.execution.fingerprints import digest
from corrkit.execution.workers import Workers
from corrkit.groups.estimates import by_id, contrast, with_interval
from corrkit.groups.group import Group, Null
from corrkit.groups.manifest import Row, rows_of
from corrkit.interfaces.component import Array
from corrkit.interfaces.head import Answer, Column
from corrkit.io import sources
from corrkit.io.secrets import each_text, redacted, unsigned
from corrkit.io.tables import write_csv
from corrkit.recipes.loading import RecipeSource, load_recipe
from corrkit.recipes.model import Recipe

_FIRST = 1e9  # a severity that puts the group above its rows in the report
_COLUMNS = Column("found", "Found"), Column("p_value", "p-value"), Column("lag_ms", "Lag (ms)")


@dataclass(frozen=True)
class Member:
    """A row that has been analysed, or has failed."""

    row: Row
    task: Task
    summary: Summary


@dataclass(frozen=True)
class GroupTask(Task):
    """The group's result. It is current as long as its rows' results are the same."""

    members: Sequence[Member] = field(default=())
    null: Null | None = None

    @property
    def _analysed(self) -> list[Member]:
        return [member for member in self.members if "error" not in member.summary]

    @property
    def _basis(self) -> str:
        rests_on = [
            [m.task.folder.name, m.row.labels, *map(m.summary["corrkit"].get, ("stamps", "code"))]
            for m in self.members
        ]
        return digest(rests_on, self.null)

    @property
    def _files(self) -> list[str]:
        return [file for member in self.members for file in member.task._files]

    @property
    def columns(self) -> tuple[Column, ...]:
        return _COLUMNS

    def finished(self) -> Summary | None:
        summary = super().finished()
        return summary if summary and summary["corrkit"].get("basis") == self._basis else None

    def _summary(self, outcome: dict[str, Any], details: dict[str, Any]) -> Summary:
        summary = super()._summary(outcome, details | {"basis": self._basis})
        return summary | {"recipe": f"{summary['recipe']}, group"}  # no part of the rows' q-values

    def answer(self, job: Job) -> Answer:
        from corrkit.groups.plot import draw

        members, head = self._analysed, self.recipe.head
        for member in members:
            stamps = member.summary["corrkit"]["stamps"]
            job.stamps |= {name: stamp for name, stamp in stamps.items() if os.path.exists(name)}
        rows, effects, picture = [member.row for member in members], {}, None
        why = head.ignores(self.recipe).get("search")
        if why or len({row.id for row in rows}) < 2:
            why = f"{head.name} {why}" if why else "it needs the results of at least two ids"
            values: dict[str, Any] = {"p_value": None, "found": False, "row_count": len(rows)}
            values |= {"means": _means(members, head.columns)}
            sentence = f"There is no group test, as {why}."
        else:
            group = Group.of(rows, [member.task for member in members], self.null)
            values, data, picture = group.values(), group.dataset(), "study.png"
            values |= {"lag_ambiguous": _is_ambiguous(members, group.effects, values["effect"])}
            sentence, effects = group.sentence(values), dict(zip(rows, group.effects, strict=True))
            job.changed(**_settings_of(group.excess.trial.recipe)).save(data)
            draw(job.folder / picture, data, values, self.recipe.search.level)
        if failed := len(self.members) - len(members):
            sentence += f" It leaves out {failed} of the rows, which could not be analysed."
        table = with_q_values([_table_row(m, effects.get(m.row)) for m in self.members])
        write_csv(job.folder / "rows.csv", table, [*pd.DataFrame(table)], encoding="utf-8-sig")
        return Answer(sentence, values, picture, severity=_FIRST)


def _is_ambiguous(members: Sequence[Member], effects: Array, mean: float) -> bool:
    """Whether most of the rows that carry the effect find their own lag ambiguous."""
    carrying = np.sign(mean) * effects >= min(abs(mean), (np.sign(mean) * effects).max())
    doubts = np.array([bool(member.summary.get("lag_ambiguous")) for member in members])
    return bool(2 * doubts[carrying].sum() > carrying.sum())


def _settings_of(trial: Recipe) -> dict[str, Any]:
    """A trial's recipe, less the files of the row that it came from."""
    chains = {
        side: chain.model_copy(update={"source": None, "modality": None})
        for side, chain in (("x", trial.x), ("y", trial.y))
    }
    return {**dict(trial), **chains, "streams": {}}


def _table_row(member: Member, effect: float | None) -> dict[str, Any]:
    values = {
        key: value
        for key, value in member.summary.items()
        if key not in ("input", "recipe", "answer") and not isinstance(value, dict | list)
    }
    return {**member.row.labels, **values, "effect": effect, "output": member.task.folder.name}


def _means(members: Sequence[Member], columns: Sequence[Column]) -> dict[str, Any]:
    """The mean of each number that the head reports, and its contrast between two conditions."""
    means, ids = {}, np.array([member.row.id for member in members])
    conditions = np.array([member.row.condition or "" for member in members])
    for key in (column.key for column in columns if column.key != "p_value"):
        given = [member.summary.get(key) for member in members]
        if not {float} <= set(map(type, given)) <= {float, int, type(None)}:
            continue
        numbers = pd.Series(given, ids, float)
        means[key] = with_interval("mean", by_id(numbers.to_numpy(), ids))
        if len(names := [*dict.fromkeys(conditions)]) == 2:
            means[key]["contrast"] = contrast(*(numbers[conditions == name] for name in names))
    return means


def _with_given(recipe: Recipe) -> Recipe:
    """The recipe with the stream ``given`` taken out of both sides, unless it says otherwise."""
    if "given" in recipe.streams_read:
        return recipe
    if why := recipe.head.ignores(recipe).get("streams"):
        raise UsageError(f"given has no effect, as {recipe.head.name} {why}; leave it out")
    sides = {
        side: chain.model_copy(update={"given": (*(chain.given or ()), "given")})
        for side, chain in (("x", recipe.x), ("y", recipe.y))
    }
    return recipe.model_copy(update=sides)


class Study(Batch):
    """The work of one study. `name` tells its group's folder from that of another study."""

    def __init__(
        self, recipes: Sequence[Recipe], rows: list[Row], name: str, null: Null | None, *more: Any
    ) -> None:
        if null not in (None, *get_args(Null)):
            raise UsageError(f"unknown null {null!r}; {suggest(str(null), get_args(Null))}")
        if "given" in rows[0].sources:
            recipes = [*map(_with_given, recipes)]
        recordings = [row.recording for row in rows]
        super().__init__(recipes, recordings, *more)
        self._rows, self._name, self._null = dict(zip(recordings, rows, strict=True)), name, null

    def _outcomes(
        self, workers: Workers, progress: scheduling.Progress | None
    ) -> Iterator[tuple[Task, Summary]]:
        summaries = {}
        for task, summary in super()._outcomes(workers, progress):
            summaries[task.folder] = summary
            yield task, summary
        for number, recipe in enumerate(self.recipes):
            tasks = self.tasks[number * len(self._rows) :][: len(self._rows)]
            members = [Member(self._rows[t.recording], t, summaries[t.folder]) for t in tasks]
            key = digest(*each_text(unsigned, [self._name, recipe.describe(), self._null]))
            folder = Folder(self.out, f"group-{safe_name(redacted(recipe.name), 60)}-{key[:10]}")
            whole = Recording("group", {"input": self._name})
            task = GroupTask(recipe, whole, folder, self.cache, members, self._null)
            yield task, task.finished() or by_blocks(task, workers, progress)

    def lines(self, results: Sequence[tuple[Task, Line]]) -> tuple[list[Line], list[Line]]:
        """The rows' results in the manifest's order, with their q-values; and the groups'."""
        ended = {task.folder: line for task, line in results}
        rows = [self._rows[task.recording].labels | ended[task.folder] for task in self.tasks]
        groups = [line for task, line in results if isinstance(task, GroupTask)]
        return with_q_values(rows), [{"p_value": None} | line for line in groups]


def name_of(manifest: Any, *others: Any) -> str:
    """What tells one study from another in the same folder."""
    paths = (each for each in (manifest, *others) if isinstance(each, str | os.PathLike))
    return " ".join(map(sources.absolute, paths)) or "study"


def study(
    manifest: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    y: str | None = None,
    given: str | None = None,
    recipe: RecipeSource = "compare",
    settings: Mapping[str, Any] | None = None,
    null: Null | None = None,
    scheduler: Any = None,
    workers: int | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> Result:
    """Analyse each row of a study, and test the group. It is ``corrkit study``.

    Parameters
    ----------
    manifest : str, path, DataFrame or list of dict
        A CSV file or workbook, or its rows, with ``id``, ``x`` and perhaps ``y``, ``given`` and
        ``condition``. Rows in memory may hold arrays in place of paths. Or a pattern for the
        paths of X, such as ``"sub-{id}/eeg.edf"``.
    out : str or path, optional
        The folder or URL for the results. Without it, no file is kept.
    y, given : str, optional
        With a pattern: the patterns or paths of the other files.
    recipe, settings, scheduler, workers, cache
        As for `run`.
    null : {"pseudo-pairs", "shifts"}, optional
        What the group is tested against. By default, pseudo-pairs if the design allows them.

    Returns
    -------
    Result
        The group's. Its table ``rows`` has each row's answer, ``q_value`` and ``effect``.
    """
    rows, chosen = rows_of(manifest, y, given), load_recipe(recipe, settings)
    with folder_or_temporary(out, cache) as (folder, features):
        name = name_of(manifest, y, given)
        work = Study([chosen], rows, name, null, folder, scheduler, workers, features)
        lines, (group,) = work.lines(list(work.results()))
        if all("error" in line for line in lines):
            raise InputError(lines[0]["error"])
        return Result.of(group, kept=out is not None)
