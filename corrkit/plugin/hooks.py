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
    """A component or recipe that a plugin offers. Nothing is imported until it is used.

    Parameters
    ----------
    kind : {"modality", "extractor", "measure", "head", "recipe"}
    name : str
    target : str, type or Path
        ``"module:Class"`` or the class itself; for a recipe, its TOML file.
    suffixes : tuple of str
        The files that a modality opens, in lower case and with the dot.
    yields : bool
        Whether another plugin may take over its name or a suffix, as suits a common format or a
        textbook measure. Otherwise a second claim is an error.
    """

    kind: Kind
    name: str
    target: str | Path | type
    suffixes: tuple[str, ...] = ()
    yields: bool = False


def recipes_beside(module_file: str) -> list[Entry]:
    """List the TOML files in a plugin's folder ``recipes``.

    Parameters
    ----------
    module_file : str
        The plugin's ``__file__``.

    Returns
    -------
    list of Entry
    """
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
