"""Compare any two recordings: sensor tables, arrays, sounds and videos."""

from collections.abc import Callable
from typing import Annotated, Literal

from typer import Argument, Option

from corrkit import Entry, hookimpl, recipes_beside
from corrkit.cli import PairReadingOptions, Request, head_command, listed, with_reading_options

_OTHERS = "Another. With none, or with several, all pairs of all channels are compared."


@head_command("compare")
@with_reading_options
def compare(
    x: Annotated[str, Argument(metavar="X", help="A file or URL that a modality opens.")],
    y: Annotated[list[str] | None, Argument(metavar="[Y]...", help=_OTHERS)] = None,
    max_lag: Annotated[
        str | None, Option(metavar="DURATION", help="How far to search either way, such as 5s.")
    ] = None,
    align: Annotated[
        Literal["time", "start"] | None,
        Option(help="Let the two meet by their times (the default), or start together."),
    ] = None,
    given: Annotated[
        list[str] | None,
        Option(metavar="Z", help="Take out of both what this file explains. It may be repeated."),
    ] = None,
    direction: Annotated[bool, Option("--direction", help="Also tell which side leads.")] = False,
    given_columns: Annotated[
        str | None, Option(metavar="LIST", help="The columns of Z, as for --x-columns.")
    ] = None,
    *,
    reading: PairReadingOptions,
) -> Request:
    """Tell whether two recordings go together, at what lag, when, and in which channels."""
    settings = reading.settings
    settings |= {"head.more": y} if y and y[1:] else {"y.source": y[0] if y else None}
    for number, file in enumerate(given or ()):
        settings[f"streams.given{number + 1 if number else ''}.source"] = file
    settings |= {"head.given.columns": listed(given_columns), "head.direction": direction or None}
    return [x], {**settings, "search.max_lag": max_lag, "head.align": align}


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("head", "compare", "corrkit_compare.head:Compare"),
        Entry("modality", "joined", "corrkit_compare.joined:Joined"),
        Entry("extractor", "aspects", "corrkit_compare.aspects:Aspects"),
        *recipes_beside(__file__),
    ]


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [compare]
