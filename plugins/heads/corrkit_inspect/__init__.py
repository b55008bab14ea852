"""Say how a file is understood."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument, Option

from corrkit import hookimpl
from corrkit.cli import ReadingOptions, listed, parse_setting, with_reading_options


@with_reading_options
def inspect(
    file: Annotated[str, Argument(metavar="FILE", help="A file or URL that a modality opens.")],
    out: Annotated[str, Option(metavar="DIR", help="The folder for the plot.")] = "corrkit-inspect",
    json: Annotated[bool, Option("--json", help="Print one line of JSON.")] = False,
    modality: Annotated[
        str | None, Option(metavar="NAME", help="One other than that of the file's suffix.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any parameter of the modality. Repeatable."),
    ] = None,
    columns: Annotated[str | None, Option(metavar="LIST", help="The columns to read.")] = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Say how a file is understood: its clock, rate, span, gaps and channels, with a plot."""
    from corrkit_inspect.report import report

    parameters = reading.parameters | ({"columns": listed(columns)} if columns else {})
    report(file, modality, parameters | dict(map(parse_setting, settings or ())), out, json)


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [inspect]
