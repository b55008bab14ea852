"""Show which pixels carry information about a video's sound."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from corrkit import Entry, hookimpl, recipes_beside
from corrkit.cli import Inputs, Request, head_command


@head_command("attribute")
def attribute(
    inputs: Inputs,
    audio: Annotated[
        str | None,
        Option(metavar="FILE", help="Take the sound from this file, such as an enhanced voice."),
    ] = None,
    pixels: Annotated[
        bool, Option("--pixels", help="Learn from pixels in place of optical flow.")
    ] = False,
) -> Request:
    """Show which pixels of a video carry information about its sound."""
    return inputs, {"y.source": audio, "head.pixels": pixels or None}


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("head", "attribute", "corrkit_attribute.head:Attribute"),
        *recipes_beside(__file__),
    ]


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [attribute]
