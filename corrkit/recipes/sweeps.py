"""Sweeps: one file that stands for several recipes."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from corrkit.errors import UsageError
from corrkit.interfaces.component import Parameters
from corrkit.io.secrets import redacted, shown
from corrkit.recipes.drafts import name_of, opened
from corrkit.recipes.origins import Origin
from corrkit.recipes.overrides import Change, changes_in

MOST_RECIPES = 1000


@dataclass(frozen=True)
class Option:
    """Changes that go together. Those of a sweep show in the recipe's name, or `label` does."""

    changes: tuple[Change, ...]
    swept: bool = False
    label: str | None = None
    mark: str = ""


Choice = list[Option]
"""A recipe takes one of these. An ordinary key is a choice with a single option."""


def choices_in(sweep: Any, origin: Origin) -> list[Choice]:
    """A choice for each key of a table of lists, or one choice among a list of tables."""
    if isinstance(sweep, Mapping):
        return [_values_of(change) for change in changes_in(sweep, origin)]
    if not (
        isinstance(sweep, list | tuple) and sweep and all(isinstance(t, Mapping) for t in sweep)
    ):
        raise origin.error(("sweep",), "give a table of lists, or a list of tables")
    options: Choice = []
    for index, table in enumerate(sweep):
        changes = changes_in({k: v for k, v in table.items() if k != "name"}, origin.inside(index))
        label = str(table["name"]) if "name" in table else None
        if label is not None and label in (option.label for option in options):
            raise origin.inside(index, "name").error(("sweep",), f"{label!r} names two recipes")
        options.append(Option(tuple(changes), True, label))
    return [_told_apart(options)]


def _values_of(change: Change) -> Choice:
    values = change.value.tolist() if hasattr(change.value, "tolist") else change.value
    if not isinstance(values, list | tuple | range) or not values:
        raise change.origin.error(("sweep", *change.path), "give a list of the values to try")
    return _told_apart(
        [
            Option((Change(change.path, value, change.origin.inside(index)),), True)
            for index, value in enumerate(values[: MOST_RECIPES + 1])
        ]
    )


def _told_apart(options: Choice) -> Choice:
    """Number the options whose URLs differ only in what is not shown."""
    labels = [label_of([option]) for option in options]
    counts = Counter(labels)
    return [
        replace(option, mark=f"#{number}") if ":/" in label and counts[label] > 1 else option
        for number, (option, label) in enumerate(zip(options, labels, strict=True), 1)
    ]


def combinations(choices: Sequence[Choice]) -> Iterator[tuple[Option, ...]]:
    """Every way to choose."""
    if math.prod(map(len, choices)) > MOST_RECIPES:
        raise UsageError(f"the sweep makes more than {MOST_RECIPES} recipes, which is the limit")
    return itertools.product(*choices)


def label_of(options: Sequence[Option]) -> str:
    """What tells this combination from the others. A value that was replaced later does not."""
    words = []
    for index, option in enumerate(options):
        later = {change.path for each in options[index + 1 :] for change in each.changes}
        standing = [
            f"{'.'.join(change.path).removesuffix('.name')}={_shown(change.value)}"
            for change in (option.changes if option.swept else ())
            if not any(change.path[: len(path)] == path for path in later)
        ]
        if said := redacted(option.label) if option.label else ", ".join(standing):
            words.append(f"{said} {option.mark}".rstrip())
    return ", ".join(words)


def _shown(value: Any) -> str:
    if isinstance(value, Mapping | Parameters):
        rest = ", ".join(f"{k}={_shown(v)}" for k, v in opened(value).items() if k != "name")
        return f"{name_of(value) or ''}({rest})".removesuffix("()")
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    return str(value).lower() if isinstance(value, bool) else shown(str(value))
