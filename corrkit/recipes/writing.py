"""Write recipes out in full, as TOML that loads to the same recipes."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import tomlkit

from corrkit.interfaces.component import Parameters
from corrkit.recipes.model import Recipe

_COMMENT_WIDTH = 96


def as_toml(recipes: Sequence[Recipe]) -> str:
    """Every setting with its description. What differs between recipes becomes a sweep.

    The name is left out, so that a copy's results are labelled by its own file's name.
    """
    tables = [{k: v for k, v in r.stored().items() if k != "name" and v != {}} for r in recipes]
    shared = {k: v for k, v in tables[0].items() if all(t.get(k) == v for t in tables)}
    document = tomlkit.document()
    first, *others = (recipe.head.ignores(recipe) for recipe in recipes)
    if idle := [key for key in first if all(key in other for other in others)]:
        for line in textwrap.wrap(f"No effect with this head: {', '.join(idle)}.", _COMMENT_WIDTH):
            document.add(tomlkit.comment(line))
    _fill(document, shared, recipes[0], depth=0)
    if len(recipes) > 1:
        sweep = tomlkit.aot()
        for recipe, table in zip(recipes, tables, strict=True):
            own = {key: _inline(value) for key, value in table.items() if key not in shared}
            sweep.append({"name": recipe.name.partition("[")[2].removesuffix("]"), **own})
        document["sweep"] = sweep
    return document.as_string()


def _fill(container: Any, table: dict[str, Any], model: Any, depth: int) -> None:
    """Sections for the outer tables, and a line for each step."""
    fields = type(model).model_fields if isinstance(model, Parameters) else {}
    for key in sorted(table, key=lambda key: depth == 0 and isinstance(table[key], dict)):
        value = table[key]
        if isinstance(value, dict) and (depth == 0 or not fields):
            _fill(section := tomlkit.table(), value, dict(model)[key], depth + 1)
            container[key] = section
            continue
        item = _inline(value)
        if isinstance(value, list) and any(isinstance(each, dict) for each in value):
            item.multiline(True)
        elif key in fields and not isinstance(value, dict):
            for line in textwrap.wrap(fields[key].description or "", _COMMENT_WIDTH):
                container.add(tomlkit.comment(line))
        container[key] = item


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_inline, value))
        return array
    return tomlkit.item(value)
