"""Check, and mend, the timing of a video's sound."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from corrkit import Entry, hookimpl, recipes_beside
from corrkit.cli import Inputs, Request, head_command


@head_command("sync")
def sync(
    inputs: Inputs,
    audio: Annotated[
        str | None, Option(metavar="FILE", help="Take the sound from this file.")
    ] = None,
    max_offset: Annotated[
        str | None, Option(metavar="DURATION", help="How far to search either way; 1s by default.")
    ] = None,
    fix: Annotated[
        bool, Option("--fix", help="Write a corrected copy, without re-encoding.")
    ] = False,
) -> Request:
    """Measure how far a video's sound is ahead of its picture, or behind."""
    return inputs, {"y.source": audio, "search.max_lag": max_offset, "head.fix": fix or None}


@hookimpl
def register_components() -> list[Entry]:
    return [Entry("head", "sync", "corrkit_sync.head:Sync"), *recipes_beside(__file__)]


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [sync]
