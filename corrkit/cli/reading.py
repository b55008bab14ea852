"""The options that say how tables and arrays are read."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, TypeVar

from typer import Option

from corrkit.errors import UsageError

Result = TypeVar("Result")

_PANEL = "Reading the files"
_COLUMNS = "By name, position or wildcard, with commas between; NAME=a+b makes one cell of several."


def _option(metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=_PANEL)


def listed(given: str | None) -> list[str] | None:
    """The names in an option's value.

    Parameters
    ----------
    given : str or None
        With commas between them.

    Returns
    -------
    list of str, or None if there are none
    """
    return [name.strip() for name in (given or "").split(",") if name.strip()] or None


@dataclass(frozen=True)
class ReadingOptions:
    """Each field is an option; `with_reading_options` adds them to a command.

    Parameters
    ----------
    rate, time, time_unit, timezone, date_order, decimal, encoding, lenient, along, pivot, sheet
        As for the modality ``table``.
    """

    rate: Annotated[float | None, _option("HZ", "Rows a second, where no column tells.")] = None
    time: Annotated[str | None, _option("COLUMN", "The column of times, or none.")] = None
    time_unit: Annotated[
        Literal["s", "ms", "us", "ns", "min", "h", "days"] | None,
        _option("UNIT", "Of times whose heading names none: s, ms, us, ns, min, h or days."),
    ] = None
    timezone: Annotated[str | None, _option("ZONE", "Of dates that name none.")] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, _option(None, "For dates such as 01/02/2024.")
    ] = None
    decimal: Annotated[str | None, _option("MARK", "A point or a comma.")] = None
    encoding: Annotated[
        str | None, _option("NAME", "Text encoding of a table, such as latin-1. Default: UTF-8.")
    ] = None
    lenient: Annotated[bool, _option(None, "Take unreadable cells as missing.", "--lenient")] = (
        False
    )
    along: Annotated[str | None, _option("DIM", "An array's dim or axis of time.")] = None
    pivot: Annotated[
        str | None, _option("LIST", "The columns that name each row's sensor, or none.")
    ] = None
    sheet: Annotated[str | None, _option("NAME", "The worksheet, if several hold tables.")] = None

    def __post_init__(self) -> None:
        rates = (value for name, value in vars(self).items() if name.endswith("rate"))
        if not all(0 < rate < float("inf") for rate in rates if rate is not None):
            raise UsageError("a rate must be a positive number of rows a second")

    @property
    def parameters(self) -> dict[str, Any]:
        """The modality's parameters that were given for all files."""
        given = {field.name: getattr(self, field.name) for field in fields(ReadingOptions)}
        return _given(given | {"pivot": listed(self.pivot)})


@dataclass(frozen=True)
class PairReadingOptions(ReadingOptions):
    """With options for each side too: x is the first file, and y is the rest.

    Parameters
    ----------
    rate, time, time_unit, timezone, date_order, decimal, encoding, lenient, along, pivot, sheet
        For all files.
    x_columns, y_columns, x_rate, y_rate, x_time, y_time
        For one side.
    """

    x_columns: Annotated[str | None, _option("LIST", f"The first file's. {_COLUMNS}")] = None
    y_columns: Annotated[str | None, _option("LIST", "The same for the others.")] = None
    x_rate: Annotated[float | None, _option("HZ", "--rate for the first file alone.")] = None
    y_rate: Annotated[float | None, _option("HZ", "--rate for the others alone.")] = None
    x_time: Annotated[str | None, _option("COLUMN", "--time for the first file alone.")] = None
    y_time: Annotated[str | None, _option("COLUMN", "--time for the others alone.")] = None

    def of_side(self, side: str) -> dict[str, Any]:
        """The modality's parameters that were given for ``"x"`` or ``"y"`` alone."""
        given = {key: getattr(self, f"{side}_{key}") for key in ("columns", "rate", "time")}
        return _given(given | {"columns": listed(given["columns"])})

    @property
    def settings(self) -> dict[str, Any]:
        """By dotted key, for a head with the tables ``both``, ``x`` and ``y``, as ``compare``."""
        tables = {"both": self.parameters, "x": self.of_side("x"), "y": self.of_side("y")}
        return {f"head.{name}.{k}": v for name, each in tables.items() for k, v in each.items()}


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None and value is not False}


def with_reading_options(function: Callable[..., Result]) -> Callable[..., Result]:
    """Turn a command's argument ``reading`` into an option for each of its fields.

    Parameters
    ----------
    function : callable
        Its argument ``reading`` is annotated as `ReadingOptions` or `PairReadingOptions`.

    Returns
    -------
    callable
    """
    own = dict(inspect.signature(function, eval_str=True).parameters)
    group = own.pop("reading").annotation
    shared = inspect.signature(group).parameters
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own.values(), *shared.values())]

    @functools.wraps(function, assigned=("__name__", "__doc__", "__module__"))
    def command(**given: Any) -> Result:
        reading = group(**{name: given.pop(name) for name in shared})
        return function(**given, reading=reading)

    del command.__wrapped__
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    return command
