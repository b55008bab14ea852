"""Say how a file is understood."""

from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from corrkit import hookimpl


def _reading(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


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
    columns: Annotated[str | None, _reading("LIST", "The columns to read.")] = None,
    rate: Annotated[float | None, _reading("HZ", "Rows a second.")] = None,
    time: Annotated[str | None, _reading("COLUMN", "The clock, or none.")] = None,
    time_unit: Annotated[str | None, _reading("UNIT", "The clock's unit.")] = None,
    timezone: Annotated[str | None, _reading("ZONE", "The clock's zone.")] = None,
    date_order: Annotated[str | None, _reading("ORDER", "dmy or mdy.")] = None,
    decimal: Annotated[str | None, _reading("MARK", "The decimal mark.")] = None,
    encoding: Annotated[str | None, _reading("NAME", "The text encoding.")] = None,
    lenient: Annotated[bool, Option("--lenient", help="Unreadable cells are missing.")] = False,
    along: Annotated[str | None, _reading("DIM", "An array's axis of time.")] = None,
    pivot: Annotated[str | None, _reading("LIST", "What names a row's sensor.")] = None,
    sheet: Annotated[str | None, _reading("NAME", "The worksheet.")] = None,
) -> None:
    """Say how a file is understood: its clock, rate, span, gaps and channels, with a plot."""
    given = dict(locals())
    from corrkit.cli import parse_setting
    from corrkit_inspect.report import report

    parameters = {
        name: [part.strip() for part in value.split(",")] if name in ("columns", "pivot") else value
        for name, value in given.items()
        if name not in ("file", "out", "json", "modality", "settings")
        and value is not None
        and value is not False
    }
    report(file, modality, parameters | dict(map(parse_setting, settings or ())), out, json)


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [inspect]
