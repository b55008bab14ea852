"""Edit a recipe while it is still plain tables: lay one over another, and set single keys."""

from __future__ import annotations

import copy
import tomllib
from collections.abc import Mapping
from typing import Any

from corrkit.errors import UsageError, suggest

Table = dict[str, Any]


def _as_table(component: Any) -> Any:
    return {"name": component} if isinstance(component, str) else component


def merged(base: Any, changes: Any, top: bool = True) -> Any:
    """Tables merge key by key; a list, or a component of another name, replaces the old one."""
    if not isinstance(changes, Mapping) or not isinstance(base, Mapping | str):
        return changes
    base = _as_table(base)
    if not top and changes.get("name", base.get("name")) != base.get("name"):
        return changes
    return {**base, **{key: merged(base.get(key), new, False) for key, new in changes.items()}}


def parse_setting(text: str) -> tuple[str, Any]:
    """Read ``KEY=VALUE``. The value is TOML, and text needs no quotes.

    >>> parse_setting("measure.bandwidth=[1, 2.5]"), parse_setting("window=2s")
    (('measure.bandwidth', [1, 2.5]), ('window', '2s'))
    """
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise UsageError(f"--set takes KEY=VALUE, such as window=2s, not {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def with_setting(table: Table, key: str, value: Any) -> Table:
    """A copy with one dotted key set. An item of a list goes by its position or by its name."""
    result = copy.deepcopy(table)
    *path, last = key.split(".")
    place: Any = result
    for part in path:
        slot = _slot(place, part, key)
        inner = place[slot] if isinstance(place, list) else place.get(slot, {})
        place[slot] = inner = _as_table(inner)
        if not isinstance(inner, dict | list):
            raise UsageError(f"cannot set {key}: {part} is a single value, with no keys")
        place = inner
    place[_slot(place, last, key)] = value
    return result


def _slot(place: Table | list[Any], part: str, key: str) -> Any:
    if isinstance(place, dict):
        return part
    if part.isdecimal() and int(part) < len(place):
        return int(part)
    names = [str(item.get("name")) if isinstance(item, dict) else str(item) for item in place]
    if names.count(part) > 1:
        raise UsageError(f"cannot set {key}: {part} occurs twice; give its position, from 0")
    if part not in names:
        raise UsageError(f"cannot set {key}: the list has no {part!r}; {suggest(part, names)}")
    return names.index(part)
