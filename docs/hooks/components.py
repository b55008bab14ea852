"""Fill the reference pages with every installed component, and every public name."""

import html
import json
import re
from pathlib import Path

import corrkit
from corrkit.cli.catalogue import facts_of
from corrkit.plugin.registry import installed

MARK = "<!-- components -->"
KINDS = {
    "modality": "Modalities",
    "extractor": "Extractors",
    "measure": "Measures",
    "head": "Heads",
}


def section(kind, name):
    facts = facts_of(kind, name)
    yield f"\n#### `{name}`\n\n{html.escape(facts['description'], quote=False)}\n"
    if facts["parameters"]:
        yield "| Parameter | Default | Meaning |\n|---|---|---|"
    for key, about in facts["parameters"].items():
        default = "required" if about["required"] else f"`{json.dumps(about.get('default'))}`"
        choices = ", ".join(f"`{choice}`" for choice in about.get("enum", ()))
        meaning = html.escape(about.get("description", ""), quote=False).replace("|", "\\|")
        yield f"| `{key}` | {default} | {meaning} {choices} |"


def other_names():
    """The public names that the users' reference leaves out."""
    page = (Path(__file__).parents[1] / "reference.md").read_text("utf-8")
    shown = {"live", *re.search(r"members: \[(.*)\]", page)[1].split(", ")}
    return f"::: corrkit\n    options:\n      members: {sorted(set(corrkit.__all__) - shown)}"


def on_page_markdown(markdown, **_):
    markdown = markdown.replace("<!-- other names -->", other_names())
    if MARK not in markdown:
        return markdown
    lines = []
    for kind, title in KINDS.items():
        lines.append(f"\n### {title}")
        lines += [line for name in installed().names(kind) for line in section(kind, name)]
    return markdown.replace(MARK, "\n".join(lines))
