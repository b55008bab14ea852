"""A recipe before validation: plain tables, built up one change at a time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from corrkit.errors import suggest
from corrkit.interfaces.component import Component, Location, Parameters
from corrkit.recipes.origins import Origin
from corrkit.recipes.overrides import Change

Table = dict[str, Any]


def opened(value: Any) -> Any:
    """A fresh table or list of a value's contents. A component's class stands as its name."""
    if isinstance(value, Parameters):
        given = {key: item for key, item in value if key in value.model_fields_set}
        return {"name": type(value), **given} if isinstance(value, Component) else given
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return list(value)
    return {"name": value} if isinstance(value, str) else value


def name_of(component: Any) -> str | None:
    """The name of a component in any of its forms."""
    table = opened(component)
    name = table.get("name") if isinstance(table, dict) else None
    name = getattr(name, "name", name)
    return name if isinstance(name, str) else None


@dataclass
class Draft:
    """The tables so far, and where each of their values came from."""

    table: Table = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    _history: list[tuple[Location, Origin]] = field(default_factory=list)

    def apply(self, change: Change) -> None:
        """Set one key. An item of a list goes by its position or by its name."""
        holder: Any = self.table
        slots: list[str | int] = []
        for part in change.path[:-1]:
            slots.append(slot := _slot(holder, part, change))
            inner = opened(holder[slot] if isinstance(holder, list) else holder.get(slot))
            holder[slot] = holder = {} if inner is None else inner
            if not isinstance(holder, dict | list):
                raise change.origin.error(change.path, f"{part} is a single value, with no keys")
        last = _slot(holder, change.path[-1], change)
        if slots and last == "name" and name_of(holder) not in (None, change.value):
            holder.clear()
        if not (slots and last == "name" and name_of(holder) == change.value):
            holder[last] = change.value
        self.changes.append(change)
        self._history.append(((*slots, last), change.origin))

    def origin_of(self, location: Location) -> Origin | None:
        """Where the value at a location, or else its name or any part of it, was last set."""
        named = (*location, "name")
        for path, origin in reversed(self._history):
            if named[: len(path)] == path:
                return origin.inside(*location[len(path) :])
        for path, origin in self._history:
            if path[: len(location)] == location:
                return replace(origin, keys=origin.keys[: len(location) - len(path)] or origin.keys)
        return None


def _slot(holder: Table | list[Any], part: str, change: Change) -> Any:
    if isinstance(holder, dict):
        return part
    if part.isdecimal() and int(part) < len(holder):
        return int(part)
    names = [name_of(item) or str(index) for index, item in enumerate(holder)]
    if names.count(part) > 1:
        raise change.origin.error(change.path, f"{part} occurs twice; give its position, from 0")
    if part not in names:
        raise change.origin.error(change.path, f"the list has no {part!r}; {suggest(part, names)}")
    return names.index(part)
