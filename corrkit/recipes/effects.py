"""Refuse a setting that the user gave, and that the recipe's head would ignore."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from corrkit.interfaces.component import Parameters
from corrkit.recipes.drafts import opened
from corrkit.recipes.model import Recipe
from corrkit.recipes.overrides import Change

Key = tuple[str, ...]

# What every release writes into a resolved recipe, and nobody writes all together by hand.
_RESOLVED = {
    ("window",),
    ("measure", "name"),
    ("head", "name"),
    *(("search", key) for key in ("max_lag", "level", "surrogates", "seed")),
}


def _keys(value: Any, path: Key = ()) -> Iterator[Key]:
    """The key of each single value within nested tables."""
    if isinstance(value, Mapping | Parameters):
        for key, item in opened(value).items():
            yield from _keys(item, (*path, str(key)))
    else:
        yield path


def is_resolved(table: Mapping[str, Any]) -> bool:
    """Whether a table lists every setting, as ``result.zarr`` and ``corrkit recipe`` do."""
    sweep = table.get("sweep")
    first = sweep[0] if isinstance(sweep, list) and sweep else {}
    return "extends" not in table and {*_keys(table), *_keys(first)} >= _RESOLVED


def why_ignored(recipe: Recipe, key: Key) -> str | None:
    """The head's reason for ignoring a key, if it does."""
    if key[0] == "streams" and key[1:2] and key[1] in recipe.streams_read:
        return None
    ignored = recipe.head.ignores(recipe)
    outer = (".".join(key[:length]) for length in range(1, len(key) + 1))
    return next((ignored[name] for name in outer if name in ignored), None)


def refuse_ignored(recipes: Iterable[tuple[Recipe, Sequence[Change]]]) -> None:
    """Raise for a change of the user's that has no effect in any recipe that it went into."""
    idle: dict[Key, tuple[Change, str]] = {}
    used: set[Key] = set()
    for recipe, changes in recipes:
        # Every recipe must name a measure, so the first to do so is no choice of the user's.
        needed = next((change for change in changes if change.path[0] == "measure"), None)
        for change in (change for change in changes if change.origin.by_user):
            for key in _keys(change.value, change.path):
                if change is needed and key in (("measure",), ("measure", "name")):
                    continue
                if reason := why_ignored(recipe, key):
                    idle.setdefault(key, (change, f"{recipe.head.describe()['name']} {reason}"))
                else:
                    used.add(key)
    for key, (change, reason) in idle.items():
        if key not in used:
            raise change.origin.error(key, f"it has no effect, as {reason}; leave it out")
