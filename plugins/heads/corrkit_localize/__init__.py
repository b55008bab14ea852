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
    clips: Annotated[
        bool, Option("--clips", help="Also cut out each confident turn, cropped around its source.")
    ] = False,
    regions: Annotated[
        str | None, Option(metavar="FILE", help="Score your own boxes: time,id,x0,y0,x1,y1.")
    ] = None,
    track: Annotated[
        int | None, Option(metavar="N", help="Use only this sound track, from 0.")
    ] = None,
    channel: Annotated[
        int | None, Option(metavar="N", help="Use only this channel of it, from 0.")
    ] = None,
) -> Request:
    """Find where in a video its sound comes from, and when."""
    head = {"head.overlay": overlay or None, "head.clips": clips or None, "head.regions": regions}
    sound = {"y.source": audio, "y.modality.track": track, "y.modality.channel": channel}
    return inputs, head | sound


@hookimpl
def register_components() -> list[Entry]:
    return [Entry("head", "localize", "corrkit_localize.head:Localize"), *recipes_beside(__file__)]


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [localize]
