"""What a plugin tells corrkit. Importing this module is cheap, and plugins keep it so."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pluggy

Kind = Literal["modality", "extractor", "measure", "head", "recipe"]

hookimpl = pluggy.HookimplMarker("corrkit")
hookspec = pluggy.HookspecMarker("corrkit")


@dataclass(frozen=True)
class Entry:
    """A name, and where to find the thing once somebody asks for it.

    `target` is ``"module:Class"`` or the class itself; for a recipe, the path of its TOML file.
    A modality lists the file `suffixes` that it opens, in lower case and with the dot.
    """

    kind: Kind
    name: str
    target: str | Path | type
    suffixes: tuple[str, ...] = ()


def recipes_beside(module_file: str) -> list[Entry]:
    """An entry for each TOML file in the folder ``recipes`` next to a module."""
    files = sorted(Path(module_file).with_name("recipes").glob("*.toml"))
    return [Entry("recipe", file.stem, file) for file in files]


@hookspec
def register_components() -> Iterable[Entry]:
    """List the plugin's modalities, extractors, measures, heads and recipes."""
    raise NotImplementedError


@hookspec
def register_commands() -> Iterable[Callable[..., None]]:
    """List the plugin's subcommands, as functions that typer can read."""
    raise NotImplementedError
