"""The commands that describe what is installed."""

import json
from typing import Annotated

from typer import Option

from corrkit.cli.words import say
from corrkit.hooks import Kind
from corrkit.registry import installed

_PLURALS: dict[Kind, str] = {
    "modality": "modalities",
    "extractor": "extractors",
    "measure": "measures",
    "head": "heads",
    "recipe": "recipes",
}


def plugins(as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """List the installed modalities, extractors, measures, heads and recipes."""
    names = {plural: installed().names(kind) for kind, plural in _PLURALS.items()}
    if as_json:
        print(json.dumps(names))
        return
    for plural, listed in names.items():
        say(f"{plural + ':':<12}{', '.join(listed)}")
