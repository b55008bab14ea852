"""Read a recipe from a name, a TOML file or a table."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from corrkit.errors import UsageError
from corrkit.interfaces.component import first_problem
from corrkit.recipes.model import Recipe
from corrkit.recipes.tables import Table, merged, with_setting
from corrkit.registry import installed

RecipeSource = str | os.PathLike[str] | Mapping[str, Any] | Recipe


def _file_of(name: str, beside: Path) -> Path:
    if name in installed().names("recipe") or not (Path(name).suffix or (beside / name).is_file()):
        return Path(str(installed().entry("recipe", name).target))
    return beside / Path(name).expanduser()


def _read(file: Path, within: tuple[Path, ...]) -> Table:
    if file.resolve() in within:
        raise UsageError(f"{file}: the recipe extends itself")
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file}: a recipe must be saved as UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file}: not valid TOML: {error}") from None
    return _extended({"name": file.stem, **table}, file.parent, (*within, file.resolve()))


def _extended(table: Table, beside: Path, within: tuple[Path, ...]) -> Table:
    if (parent := table.pop("extends", None)) is None:
        return table
    whole: Table = merged(_read(_file_of(str(parent), beside), within), table)
    return whole


def _table_of(source: RecipeSource) -> Table:
    if isinstance(source, Recipe):
        return source.describe()
    if isinstance(source, Mapping):
        return _extended(dict(source), Path(), ())
    return _read(_file_of(os.fspath(source), Path()), ())


def _head_name(table: Table) -> Any:
    head = table.get("head")
    return head.get("name") if isinstance(head, dict) else head


def load_recipes(
    source: RecipeSource, settings: Mapping[str, Any] | None = None, default: str | None = None
) -> list[Recipe]:
    """Every recipe that a source stands for; the arguments are those of `load_recipe`."""
    return [load_recipe(source, settings, default)]


def load_recipe(
    source: RecipeSource, settings: Mapping[str, Any] | None = None, default: str | None = None
) -> Recipe:
    """A validated recipe.

    Parameters
    ----------
    source : str, path, mapping or Recipe
        The name of an installed recipe, a TOML file, or the same as a dictionary.
    settings : mapping, optional
        Changes by dotted key, such as ``{"window": "2s", "x.steps.motion.method": "dis"}``.
    default : str, optional
        The recipe of the command in use. It supplies the head, and the chains if there are none.
    """
    if isinstance(source, Recipe) and not settings and not default:
        return source
    table = _table_of(source)
    if default is not None:
        base = _table_of(default)
        if "x" not in table and "y" not in table:
            table = merged(base, table)
        if _head_name(table) is None:
            table["head"] = merged(base["head"], table.get("head", {}))
        elif _head_name(table) != _head_name(base):
            table |= {key: base[key] for key in ("head", "search", "streams") if key in base}
    for key, value in (settings or {}).items():
        table = with_setting(table, key, value)
    try:
        return Recipe.model_validate(table)
    except ValidationError as error:
        place, cause = first_problem(error)
        origin = source if isinstance(source, str | os.PathLike) else "recipe"
        raise UsageError(f"{origin}: {'.'.join(map(str, place))}: {cause}") from None
