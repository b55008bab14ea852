"""Check, and mend, the timing of a video's sound."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from corrkit import Entry, hookimpl, recipes_beside
from corrkit.cli import Inputs, Request, head_command


@head_command("sync", check=True)
def sync(
    inputs: Inputs,
    audio: Annotated[
        str | None, Option(metavar="FILE", help="Take the sound from this file.")
    ] = None,
    max_offset: Annotated[
        str | None,
        Option(metavar="DURATION", help="How far to search either way at first; 1s by default."),
    ] = None,
    widen: Annotated[
        str | None,
        Option(
            metavar="DURATION",
            help="How far to search where nothing matches; 30s by default, and 0 for no further.",
        ),
    ] = None,
    early_ms: Annotated[
        float | None, Option(metavar="MS", help="How early the sound may be; 45 by default.")
    ] = None,
    late_ms: Annotated[
        float | None, Option(metavar="MS", help="How late the sound may be; 125 by default.")
    ] = None,
    fix: Annotated[
        bool, Option("--fix", help="Write a copy in which what does not pass is mended.")
    ] = False,
) -> Request:
    """Check where a video's sound is ahead of its picture or behind, and by how much."""
    head = {"widen": widen, "early_ms": early_ms, "late_ms": late_ms, "fix": fix or None}
    settings = {"y.source": audio, "search.max_lag": max_offset}
    return inputs, settings | {f"head.{key}": value for key, value in head.items()}


@hookimpl
def register_components() -> list[Entry]:
    return [Entry("head", "sync", "corrkit_sync.head:Sync"), *recipes_beside(__file__)]


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [sync]
