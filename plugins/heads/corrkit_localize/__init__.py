"""Find what makes the sound in a video."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from corrkit import Entry, hookimpl, recipes_beside
from corrkit.cli import Inputs, Request, head_command


@head_command("localize")
def localize(
    inputs: Inputs,
    audio: Annotated[
        str | None, Option(metavar="FILE", help="Take the sound from this file.")
    ] = None,
    overlay: Annotated[
        bool, Option("--overlay", help="Also write the map over the video.")
    ] = False,
) -> Request:
    """Find where in a video its sound comes from, and when."""
    return inputs, {"y.source": audio, "head.overlay": overlay or None}


@hookimpl
def register_components() -> list[Entry]:
    return [Entry("head", "localize", "corrkit_localize.head:Localize"), *recipes_beside(__file__)]


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [localize]
