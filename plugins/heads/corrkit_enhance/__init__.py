"""Bring out the voice of a chosen face."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from corrkit import Entry, hookimpl, recipes_beside
from corrkit.cli import Inputs, Request, head_command


@head_command("enhance")
def enhance(
    inputs: Inputs,
    region: Annotated[
        str | None,
        Option(metavar="x0,y0,x1,y1", help="The speaker's box, in fractions of the picture."),
    ] = None,
    source: Annotated[
        int | None, Option(metavar="N", help="Or the source that localize gives this number.")
    ] = None,
    audio: Annotated[
        str | None, Option(metavar="FILE", help="Take the sound from this file.")
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="FILE", help="The clean voice, to measure the gain against.")
    ] = None,
    video: Annotated[
        bool, Option("--video", help="Also write the video with the new sound.")
    ] = False,
) -> Request:
    """Bring out the voice of one face in a video."""
    head = {"region": region, "source": source, "reference": reference, "video": video or None}
    return inputs, {"y.source": audio} | {f"head.{key}": value for key, value in head.items()}


@hookimpl
def register_components() -> list[Entry]:
    return [Entry("head", "enhance", "corrkit_enhance.head:Enhance"), *recipes_beside(__file__)]


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [enhance]
