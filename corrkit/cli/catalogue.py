"""The commands that describe what is installed."""

import json
import shutil
import textwrap
from typing import Annotated, Any

from typer import Argument, Option, echo

from corrkit.cli.console import say
from corrkit.errors import UsageError, suggest
from corrkit.plugin.hooks import Kind
from corrkit.plugin.registry import installed

_PLURALS: dict[Kind, str] = {
    "modality": "modalities",
    "extractor": "extractors",
    "measure": "measures",
    "head": "heads",
    "recipe": "recipes",
}


def plugins(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="Describe this one, with its parameters.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the installed components and recipes, or describe one."""
    names = {plural: installed().names(kind) for kind, plural in _PLURALS.items()}
    if name is not None:
        _describe(name, as_json)
    elif as_json:
        print(json.dumps(names))
    else:
        for plural, listed in names.items():
            paragraph(", ".join(listed), f"{plural + ':':<12}")


def recipe(
    name: Annotated[str, Argument(metavar="RECIPE", help="A recipe's name, or a TOML file.")],
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change it first. Repeatable.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print a line of JSON for each recipe of a sweep.")
    ] = False,
) -> None:
    """Check a recipe and print it with every setting, to start from."""
    from corrkit.recipes.loading import load_recipes
    from corrkit.recipes.overrides import parse_setting
    from corrkit.recipes.writing import as_toml

    recipes = load_recipes(name, dict(map(parse_setting, settings or ())))
    printed = [recipe.stored() for recipe in recipes]
    if printed != [recipe.describe() for recipe in recipes]:
        say("corrkit: a URL's login and query are left out; give them with --set.", error=True)
    text = "".join(f"{json.dumps(each)}\n" for each in printed) if as_json else as_toml(recipes)
    echo(text.encode(), nl=False)  # TOML is UTF-8, whatever the terminal's encoding


def schema() -> None:
    """Print the JSON Schema of recipe files, for an editor."""
    from corrkit.recipes.schema import recipe_schema

    print(json.dumps(recipe_schema(), indent=1))


def _describe(name: str, as_json: bool) -> None:
    kinds = [kind for kind in _PLURALS if name in installed().names(kind)]
    if not kinds:
        known = {known for kind in _PLURALS for known in installed().names(kind)}
        raise UsageError(f"nothing is called {name!r}; {suggest(name, known)}")
    for index, facts in enumerate(facts_of(kind, name) for kind in kinds):
        if as_json:
            print(json.dumps(facts))
            continue
        if index:
            print()
        say(f"{name} ({facts['kind']}, from {facts['plugin']})")
        paragraph(facts["description"], "  ")
        paragraph(" ".join(facts["suffixes"]), "  Opens ")
        for key, about in facts["parameters"].items():
            default = about.get("default")
            unset = " (required)" if about["required"] else " (optional)"
            say(f"  {key}{unset if default is None else f' = {json.dumps(default)}'}")
            choices = ", ".join(map(json.dumps, about.get("enum", ())))
            paragraph(about.get("description", ""), " " * 6)
            paragraph(choices, "      One of ")


def facts_of(kind: Kind, name: str) -> dict[str, Any]:
    """What describes a component or a recipe, its parameters included."""
    entry = installed().entry(kind, name)
    whole: dict[str, Any] = {"description": f"`corrkit recipe {name}` prints it."}
    if kind != "recipe":
        whole = installed().load(kind, name).model_json_schema()
    return {
        "name": name,
        "kind": kind,
        "plugin": installed().claimants(kind, name)[0],
        "description": " ".join(whole.get("description", "").split()),
        "suffixes": entry.suffixes,
        "parameters": {
            key: about | {"required": key in whole.get("required", ())}
            for key, about in whole.get("properties", {}).items()
        },
    }


def paragraph(text: str, start: str = "") -> None:
    """Print text wrapped to the terminal, hanging from `start`."""
    width, hanging = min(100, shutil.get_terminal_size((100, 24)).columns), " " * len(start)
    indents: dict[str, Any] = {"initial_indent": start, "subsequent_indent": hanging}
    for line in textwrap.wrap(text, width, break_on_hyphens=False, **indents):
        say(line)
