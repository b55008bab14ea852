"""The JSON Schema of a recipe file, with every installed component, for editors."""

from __future__ import annotations

import contextlib
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from corrkit.errors import UsageError
from corrkit.plugin.hooks import Kind
from corrkit.plugin.registry import installed
from corrkit.recipes.model import Recipe

Schema = dict[str, Any]

_KINDS: tuple[Kind, ...] = "modality", "extractor", "measure", "head"


def recipe_schema() -> Schema:
    """No key is required, since a recipe may take any of them from the one that it extends."""
    classes = {}
    for kind in _KINDS:
        for name in installed().names(kind):
            with contextlib.suppress(UsageError):  # a broken plugin leaves the rest working
                classes[kind, name] = installed().load(kind, name)
    references, whole = models_json_schema([(c, "validation") for c in (Recipe, *classes.values())])
    definitions = _for_toml(whole["$defs"])

    keys = {cls: found["$ref"].rpartition("/")[2] for (cls, _), found in references.items()}
    for kind in _KINDS:
        tables = {name: keys[cls] for (of, name), cls in classes.items() if of == kind}
        for key in tables.values():
            definitions[key]["properties"]["name"] = {"type": "string"}
        definitions[kind] = _component(tables)
    recipe = definitions.pop(keys[Recipe])
    recipe["properties"] |= {
        "extends": {
            "description": "The recipe that this one changes: a name, or a file.",
            "type": "string",
            "examples": installed().names("recipe"),
        },
        "sweep": {
            "description": "A table of lists of values to try, or a list of tables of changes.",
            "type": ["object", "array"],
        },
    }
    recipe["patternProperties"] = {r"\.": {}}  # a dotted key in quotes
    return {"$schema": GenerateJsonSchema.schema_dialect, **recipe, "$defs": definitions}


def _component(tables: dict[str, str]) -> Schema:
    """A name, or a table whose name says which parameters it may hold."""
    names = {"enum": list(tables)}
    cases = [
        {
            "if": {"properties": {"name": {"const": name}}, "required": ["name"]},
            "then": {"$ref": f"#/$defs/{key}"},
        }
        for name, key in tables.items()
    ]
    return {"anyOf": [names, {"type": "object", "properties": {"name": names}, "allOf": cases}]}


def _for_toml(node: Any) -> Any:
    """Point each component's slot at its kind, and let a table change a list's items by name."""
    if isinstance(node, list):
        return [_for_toml(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {
        k: _for_toml(v) for k, v in node.items() if not (k == "required" and isinstance(v, list))
    }
    if kind := kept.pop("x-corrkit-kind", None):
        kept["$ref"] = f"#/$defs/{kind}"
    if kept.get("type") == "array" and "x-corrkit-kind" in node.get("items", ()):
        kept["type"] = ["array", "object"]
    return kept
