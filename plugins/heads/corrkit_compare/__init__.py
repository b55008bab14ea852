"""Compare any two recordings: sensor tables, arrays, sounds and videos."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from typer import Argument, Option

from corrkit import Entry, UsageError, hookimpl, recipes_beside
from corrkit.cli import Request, head_command


def _reading(metavar: str | None, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Reading the files")


def _names(given: str | None) -> list[str] | None:
    return [name.strip() for name in (given or "").split(",") if name.strip()] or None


_OTHERS = "Another. With none, or with several, all pairs of all channels are compared."
_COLUMNS = "By name, position or wildcard, with commas between; NAME=a+b makes one cell of several."


@head_command("compare")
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
    x_columns: Annotated[str | None, _reading("LIST", _COLUMNS)] = None,
    y_columns: Annotated[str | None, _reading("LIST", "The same for Y.")] = None,
    given_columns: Annotated[str | None, _reading("LIST", "The same for Z.")] = None,
    rate: Annotated[float | None, _reading("HZ", "Rows a second, where no column tells.")] = None,
    x_rate: Annotated[float | None, _reading("HZ", "The same for X alone.")] = None,
    y_rate: Annotated[float | None, _reading("HZ", "The same for Y alone.")] = None,
    time: Annotated[str | None, _reading("COLUMN", "The column of times, or none.")] = None,
    x_time: Annotated[str | None, _reading("COLUMN", "The same for X alone.")] = None,
    y_time: Annotated[str | None, _reading("COLUMN", "The same for Y alone.")] = None,
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns", "min", "h", "days"] | None,
        _reading("UNIT", "Of times whose heading names none: s, ms, us, ns, min, h or days."),
    ] = None,
    timezone: Annotated[str | None, _reading("ZONE", "Of dates that name none.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, _reading(None, "For dates such as 01/02/2024.")
    ] = None,
    decimal: Annotated[str | None, _reading("MARK", "A point or a comma.")] = None,
    encoding: Annotated[
        str | None, _reading("NAME", "Text encoding of a table, such as latin-1. Default: UTF-8.")
    ] = None,
    lenient: Annotated[
        bool,
        Option(
            "--lenient",
            help="Take unreadable cells as missing.",
            rich_help_panel="Reading the files",
        ),
    ] = False,
    along: Annotated[str | None, _reading("DIM", "An array's dim or axis of time.")] = None,
    pivot: Annotated[
        str | None, _reading("LIST", "The columns that name each row's sensor, or none.")
    ] = None,
    sheet: Annotated[str | None, _reading("NAME", "The worksheet, if several hold tables.")] = None,
) -> Request:
    """Tell whether two recordings go together, at what lag, when, and in which channels."""
    if not all(0 < each < float("inf") for each in (rate, x_rate, y_rate) if each is not None):
        raise UsageError("a rate must be a positive number of rows a second")
    both = {
        "rate": rate,
        "time": time,
        "time_unit": time_unit,
        "timezone": timezone,
        "date_order": date_order,
        "decimal": decimal,
        "encoding": encoding,
        "lenient": lenient or None,
        "along": along,
        "pivot": _names(pivot),
        "sheet": sheet,
    }
    settings: dict[str, Any] = {f"head.both.{key}": value for key, value in both.items()}
    for side, columns, own_rate, own_time in (
        ("x", x_columns, x_rate, x_time),
        ("y", y_columns, y_rate, y_time),
    ):
        own = {"columns": _names(columns), "rate": own_rate, "time": own_time}
        settings |= {f"head.{side}.{key}": value for key, value in own.items()}
    settings |= {"head.more": y} if y and y[1:] else {"y.source": y[0] if y else None}
    for number, file in enumerate(given or ()):
        settings[f"streams.given{number + 1 if number else ''}.source"] = file
    settings |= {"head.given.columns": _names(given_columns), "head.direction": direction or None}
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
