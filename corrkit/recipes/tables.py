"""A recipe before validation: plain tables, built up one change at a time."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from corrkit.errors import UsageError, suggest
from corrkit.interfaces.component import Component, Location, Settings
from corrkit.recipes.places import Place

Table = dict[str, Any]


@dataclass(frozen=True)
class Change:
    """A value for one key, and where it was written."""

    path: tuple[str, ...]
    value: Any
    place: Place


def changes_in(
    table: Mapping[str, Any], place: Place, path: tuple[str, ...] = ()
) -> Iterator[Change]:
    """A change for each value of nested tables, whose outermost keys may be dotted.

    A component's name comes before its parameters, since a new name discards the old ones.
    """
    for key in sorted(table, key=lambda key: key != "name"):
        inner, value = (*path, key) if path else tuple(str(key).split(".")), table[key]
        if isinstance(value, Mapping) and value:
            yield from changes_in(value, place.inside(key), inner)
        elif not isinstance(value, Mapping):
            yield Change(inner, value, place.inside(key))


def parse_setting(text: str) -> tuple[str, Any]:
    """Read ``KEY=VALUE``. The value is TOML, and text needs no quotes.

    >>> parse_setting("measure.bandwidth=[1, 2.5]"), parse_setting("window=2s")
    (('measure.bandwidth', [1, 2.5]), ('window', '2s'))
    >>> parse_setting("sweep.window=[2s, 50]")  # what a shell leaves of ["2s", 50]
    ('sweep.window', ['2s', 50])
    """
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise UsageError(f"--set takes KEY=VALUE, such as window=2s, not {text!r}")
    return key, _parsed(value)


def _parsed(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        flat_list = text[:1] + text[-1:] == "[]" and not set(text[1:-1]) & set("[]{}")
        return [_parsed(item.strip()) for item in text[1:-1].split(",")] if flat_list else text


def opened(value: Any) -> Any:
    """A fresh table or list of a value's contents. A component's class stands as its name."""
    if isinstance(value, Settings):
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
    _history: list[tuple[Location, Place]] = field(default_factory=list)

    def apply(self, change: Change) -> None:
        """Set one key. An item of a list goes by its position or by its name."""
        holder: Any = self.table
        slots: list[str | int] = []
        for part in change.path[:-1]:
            slots.append(slot := _slot(holder, part, change))
            inner = opened(holder[slot] if isinstance(holder, list) else holder.get(slot))
            holder[slot] = holder = {} if inner is None else inner
            if not isinstance(holder, dict | list):
                raise change.place.error(change.path, f"{part} is a single value, with no keys")
        last = _slot(holder, change.path[-1], change)
        if slots and last == "name" and name_of(holder) not in (None, change.value):
            holder.clear()
        if not (slots and last == "name" and name_of(holder) == change.value):
            holder[last] = change.value
        self._history.append(((*slots, last), change.place))

    def place_of(self, location: Location) -> Place | None:
        """Where the value at a location, or else its name or any part of it, was last set."""
        named = (*location, "name")
        for path, place in reversed(self._history):
            if named[: len(path)] == path:
                return place.inside(*location[len(path) :])
        for path, place in self._history:
            if path[: len(location)] == location:
                return replace(place, keys=place.keys[: len(location) - len(path)] or place.keys)
        return None


def _slot(holder: Table | list[Any], part: str, change: Change) -> str | int:
    if isinstance(holder, dict):
        return part
    if part.isdecimal() and int(part) < len(holder):
        return int(part)
    names = [name_of(item) or str(index) for index, item in enumerate(holder)]
    if names.count(part) > 1:
        raise change.place.error(change.path, f"{part} occurs twice; give its position, from 0")
    if part not in names:
        raise change.place.error(change.path, f"the list has no {part!r}; {suggest(part, names)}")
    return names.index(part)
