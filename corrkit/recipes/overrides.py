"""Read tables and ``--set`` as single changes. The command line imports it: keep it light."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from corrkit.errors import UsageError
from corrkit.recipes.origins import Origin

DEEPEST = 40
TOO_DEEP = f"tables, lists and extended recipes may nest at most {DEEPEST} deep"


@dataclass(frozen=True)
class Change:
    """A value for one key, and where it was written."""

    path: tuple[str, ...]
    value: Any
    origin: Origin


def changes_in(
    table: Mapping[str, Any], origin: Origin, path: tuple[str, ...] = ()
) -> Iterator[Change]:
    """A change for each value of nested tables, whose outermost keys may be dotted.

    A component's name comes before its parameters, since a new name discards the old ones.
    """
    for key in sorted(table, key=lambda key: key != "name"):
        inner, value = (*path, key) if path else tuple(str(key).split(".")), table[key]
        if isinstance(value, Mapping) and value:
            yield from changes_in(value, origin.inside(key), inner)
        elif not isinstance(value, Mapping):
            yield Change(inner, value, origin.inside(key))


def is_too_deep(value: Any, room: int = DEEPEST) -> bool:
    """Whether tables, lists and dotted keys nest beyond the limit, or hold themselves."""
    if room < 0:
        return True
    if isinstance(value, Mapping):
        return any(is_too_deep(v, room - 1 - str(k).count(".")) for k, v in value.items())
    return isinstance(value, list | tuple) and any(is_too_deep(v, room - 1) for v in value)


def parse_setting(text: str) -> tuple[str, Any]:
    """Read the argument of ``--set``.

    Parameters
    ----------
    text : str
        ``KEY=VALUE``. The value is TOML, and text needs no quotes.

    Returns
    -------
    key : str
    value : object

    Examples
    --------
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
    except RecursionError:
        raise UsageError(f"--set: {TOO_DEEP}") from None
    except tomllib.TOMLDecodeError:
        flat_list = text[:1] + text[-1:] == "[]" and not set(text[1:-1]) & set("[]{}")
        return [_parsed(item.strip()) for item in text[1:-1].split(",")] if flat_list else text
