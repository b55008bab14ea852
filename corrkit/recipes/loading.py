"""Read recipes from a name, a TOML file or a table."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from corrkit.errors import UsageError, suggest
from corrkit.interfaces.component import files_in, first_problem
from corrkit.io import sources
from corrkit.io.secrets import redacted
from corrkit.plugin.registry import installed
from corrkit.recipes.drafts import Draft, name_of, opened
from corrkit.recipes.effects import is_resolved, refuse_ignored
from corrkit.recipes.model import Recipe
from corrkit.recipes.origins import Origin
from corrkit.recipes.overrides import DEEPEST, TOO_DEEP, Change, changes_in, is_too_deep
from corrkit.recipes.sweeps import Choice, Option, choices_in, combinations, label_of

RecipeSource = str | os.PathLike[str] | Mapping[str, Any] | Recipe

_KEYS = (*Recipe.model_fields, "extends", "sweep")
_LARGEST = 1 << 20  # bytes
_HEADS_OWN = "head", "search", "streams"


def _file_of(name: str | os.PathLike[str], beside: Path) -> Path:
    """An installed recipe's name comes first, then a file with or without its suffix."""
    if sources.is_url(os.fspath(name)):
        raise UsageError(f"{sources.shown(str(name))}: a recipe is a local file, not a URL")
    file = beside / Path(name).expanduser()
    if name not in installed().names("recipe"):
        for candidate in (file, Path(f"{file}.toml")):
            if candidate.exists() and not candidate.is_dir():
                return candidate
        if file.suffix or Path(name).name != name:
            near = [other.name for other in file.parent.glob("*.toml")]
            hint = f"; {suggest(file.name, near)}" if near else ""
            raise UsageError(f"there is no recipe file {file}{hint}")
    return Path(str(installed().entry("recipe", str(name)).target))


def _read(file: Path, within: tuple[Path, ...]) -> list[Choice]:
    try:
        if file.stat().st_size > _LARGEST:
            raise UsageError(f"{file}: a recipe is a TOML file of at most 1 MB")
        text = file.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from None
    except RecursionError:
        raise UsageError(f"{file}: {TOO_DEEP}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file}: a recipe must be saved as UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file}: not valid TOML: {error}{_line_at(error, text)}") from None
    if not table:
        raise UsageError(f"{file}: the recipe is empty")
    shipped = {Path(str(entry.target)).resolve() for entry in installed().entries("recipe")}
    origin = Origin(file, text, by_user=file.resolve() not in shipped)
    return _choices({"name": file.stem, **table}, origin, (*within, file.resolve()))


def _line_at(error: tomllib.TOMLDecodeError, text: str) -> str:
    """The offending line, in which a curly quote or a no-break space shows as an escape."""
    if not (found := re.search(r"at line (\d+)", str(error))):
        return ""
    line = text.split("\n")[int(found[1]) - 1].strip(" ")
    bare = re.fullmatch(r"[^=]+= *[\w./]+", line) and "overwrite" not in str(error)
    return f": {redacted(line)[:80]!a}" + (
        '; text and durations need quotes, as in "2s"' if bare else ""
    )


def _choices(
    source: Mapping[str, Any] | Recipe, origin: Origin, within: tuple[Path, ...]
) -> list[Choice]:
    """What the recipe extends, then its own keys, then its sweep: the later one holds."""
    own = opened(source)
    if len(within) > DEEPEST or is_too_deep(own):
        raise origin.error((), TOO_DEEP)
    if isinstance(source, Recipe) or is_resolved(own):
        origin = replace(origin, by_user=False)
    parent, sweep = own.pop("extends", None), own.pop("sweep", {})
    inherited = [] if parent is None else _parent(parent, origin.inside("extends"), within)
    return [*inherited, _fixed(changes_in(own, origin)), *choices_in(sweep, origin.inside("sweep"))]


def _parent(parent: Any, origin: Origin, within: tuple[Path, ...]) -> list[Choice]:
    if isinstance(parent, Mapping | Recipe):
        return _choices(parent, origin, within)
    try:
        if not isinstance(parent, str | os.PathLike):
            raise UsageError("give the name of one recipe, or its file")
        file = _file_of(parent, origin.file.parent if origin.file else Path())
        if file.resolve() in within:
            raise UsageError(f"{file} extends itself")
    except UsageError as error:
        raise origin.error(("extends",), str(error)) from None
    return _read(file, within)


def _fixed(changes: Iterable[Change]) -> Choice:
    return [Option(tuple(changes))]


def _choices_of(source: RecipeSource) -> list[Choice]:
    if isinstance(source, Mapping | Recipe):
        return _choices(source, Origin(), ())
    return _read(_file_of(source, Path()), ())


def _settings_as_choices(settings: Mapping[str, Any]) -> list[Choice]:
    if is_too_deep(settings):
        raise UsageError(f"the settings are too deep: {TOO_DEEP}")
    swept = {key: value for key, value in settings.items() if key.partition(".")[0] == "sweep"}
    plain = (
        Change(tuple(k.split(".")), v, Origin()) for k, v in settings.items() if k not in swept
    )
    sweeps = (v if k == "sweep" else {k.removeprefix("sweep."): v} for k, v in swept.items())
    return [_fixed(plain), *(choice for s in sweeps for choice in choices_in(s, Origin()))]


def _drafted(options: Iterable[Option], draft: Draft | None = None) -> Draft:
    draft = draft or Draft()
    for option in options:
        for change in option.changes:
            draft.apply(change)
    return draft


def _under_default(options: tuple[Option, ...], default: tuple[Option, ...]) -> Draft:
    """A command's own recipe supplies the head, and everything else unless steps are given."""
    paths = {change.path for option in options for change in option.changes}
    own_head = bool(paths & {("head",), ("head", "name")})
    own_chains = any(p[0] in ("x", "y") and (own_head or p[1:] in ((), ("steps",))) for p in paths)
    base = [change for option in default for change in option.changes]
    if own_chains:
        base = [change for change in base if change.path[0] == "head" and not own_head]
    draft, usual = _drafted([Option(tuple(base)), *options]), _drafted(default).table
    if name_of(draft.table["head"]) != name_of(usual["head"]):
        lent = Origin(by_user=False)
        _drafted(_fixed(Change((k,), usual[k], lent) for k in _HEADS_OWN if k in usual), draft)
    return draft


def _validated(draft: Draft, source: Origin) -> Recipe:
    """The recipe, with each file that a recipe file names found from that file's folder."""
    try:
        recipe = Recipe.model_validate(draft.table)
    except ValidationError as error:
        location, cause = first_problem(error)
        origin = draft.origin_of(location) or source
        if cause.startswith("unknown key") and len(location) == 1:
            cause = f"unknown key; {suggest(str(location[0]), _KEYS)}"
        elif cause.startswith("unknown key") and location[-1] in _KEYS and origin.file:
            cause = "unknown key here; a key of the whole recipe goes above the first [table]"
        elif location == ("measure",) and isinstance(draft.table.get("measure"), list):
            cause = 'to combine measures write { name = "sum", of = [...] }; to try each, a [sweep]'
        raise origin.error(location, cause) from None
    moved = False
    for location, name in files_in(recipe):
        if (at := draft.origin_of(location)) and at.file and "://" not in name:
            found = sources.absolute(at.file.parent / Path(name).expanduser())
            draft.apply(Change(tuple(map(str, location)), found, at))
            moved = True
    return Recipe.model_validate(draft.table) if moved else recipe


def load_recipes(
    source: RecipeSource,
    settings: Mapping[str, Any] | None = None,
    default: str | None = None,
    *,
    headless: bool = False,
) -> list[Recipe]:
    """Load every recipe of a sweep.

    Parameters
    ----------
    source, settings, default, headless
        As for `load_recipe`.

    Returns
    -------
    list of Recipe
        Each is named for its swept values.
    """
    if isinstance(source, Recipe) and not settings and not default:
        return [source]
    own, late = _choices_of(source), _settings_as_choices(settings or {})
    usual = next(combinations(_choices_of(default))) if default else None
    file = None if isinstance(source, Mapping | Recipe) else Path(source)
    recipes: dict[str, Recipe] = {}
    made: list[tuple[Recipe, list[Change]]] = []
    for options in combinations([*own, *late]):
        early = options[: len(own)]
        draft = _under_default(early, usual) if usual else _drafted(early)
        recipe = _validated(_drafted(options[len(own) :], draft), Origin(file))
        made.append((recipe, draft.changes))
        if label := label_of(options):
            recipe = recipe.model_copy(update={"name": f"{recipe.name}[{label}]"})
        if recipes.setdefault(recipe.name, recipe).describe() != recipe.describe():
            raise UsageError(f"the sweep gives two recipes the name {recipe.name!r}")
    if not headless:
        refuse_ignored(made)
    return list(recipes.values())


def load_recipe(
    source: RecipeSource,
    settings: Mapping[str, Any] | None = None,
    default: str | None = None,
    *,
    headless: bool = False,
) -> Recipe:
    """Load and validate a recipe.

    Parameters
    ----------
    source : str, path, mapping or Recipe
        The name of an installed recipe, a TOML file, or the same as a dictionary, which may
        hold component objects.
    settings : mapping, optional
        Changes by dotted key, such as ``{"window": "2s", "x.steps.motion.method": "dis"}``.
    default : str, optional
        The recipe of the command in use. It supplies the head, and the rest if no steps are given.
    headless : bool
        The head will not run, as in live use, so a setting that it ignores is not refused.

    Returns
    -------
    Recipe
    """
    first, *others = load_recipes(source, settings, default, headless=headless)
    if others:
        raise UsageError(f"this is a sweep of {1 + len(others)} recipes, and one is needed here")
    return first
