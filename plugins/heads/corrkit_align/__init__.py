"""Put any recordings of one event on one timeline."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import lazy_loader
from typer import Argument, Option

import corrkit
from corrkit import Entry, UsageError, hookimpl, recipes_beside
from corrkit.cli import Inputs, Request, head_command

if TYPE_CHECKING:
    from corrkit_align.placing import Placement as Placement
    from corrkit_align.placing import place as place
else:
    # With no __dir__: pluggy reads every name that a plugin lists, which would import them all.
    __getattr__, _, __all__ = lazy_loader.attach(
        __name__, submod_attrs={"placing": ["Placement", "place"]}
    )

_PANEL = "Reading tables"


def _reading(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel=_PANEL)


def _names(given: str | None) -> list[str] | None:
    return [name.strip() for name in (given or "").split(",") if name.strip()] or None


@head_command("align")
def align(
    reference: Annotated[
        str, Argument(metavar="REFERENCE", help="The file whose clock the others are put on.")
    ],
    others: Inputs,
    write: Annotated[
        bool,
        Option(
            "--write",
            help="Also write tables and subtitles on REFERENCE's clock, and a video with the "
            "recorder's sound.",
        ),
    ] = False,
    pairing: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help="Try only this pairing, such as align-lips. Repeatable."),
    ] = None,
    rate: Annotated[float | None, _reading("HZ", "Rows a second, where no column tells.")] = None,
    x_rate: Annotated[float | None, _reading("HZ", "The same for REFERENCE alone.")] = None,
    y_rate: Annotated[float | None, _reading("HZ", "The same for the others alone.")] = None,
    x_columns: Annotated[
        str | None, _reading("LIST", "REFERENCE's columns, with commas between.")
    ] = None,
    y_columns: Annotated[str | None, _reading("LIST", "The same for the others.")] = None,
    time: Annotated[str | None, _reading("COLUMN", "The column of times, or none.")] = None,
    x_time: Annotated[str | None, _reading("COLUMN", "The same for REFERENCE alone.")] = None,
    y_time: Annotated[str | None, _reading("COLUMN", "The same for the others alone.")] = None,
    time_unit: Annotated[
        str | None, _reading("UNIT", "Of times whose heading names none, such as ms.")
    ] = None,
    timezone: Annotated[str | None, _reading("ZONE", "Of dates that name none.")] = None,
    date_order: Annotated[str | None, _reading("ORDER", "dmy or mdy, for 01/02/2024.")] = None,
    decimal: Annotated[str | None, _reading("MARK", "A point or a comma.")] = None,
    encoding: Annotated[
        str | None, _reading("NAME", "Text encoding, such as latin-1. Default: UTF-8.")
    ] = None,
    lenient: Annotated[
        bool,
        Option("--lenient", help="Take unreadable cells as missing.", rich_help_panel=_PANEL),
    ] = False,
    along: Annotated[str | None, _reading("DIM", "An array's dim or axis of time.")] = None,
    pivot: Annotated[
        str | None, _reading("LIST", "The columns that name each row's sensor, or none.")
    ] = None,
    sheet: Annotated[str | None, _reading("NAME", "The worksheet, if several hold tables.")] = None,
) -> Request:
    """Find where each recording lies in REFERENCE's time, with no hint."""
    if not all(0 < given < float("inf") for given in (rate, x_rate, y_rate) if given is not None):
        raise UsageError("a rate must be a positive number of rows a second")
    files = [file for other in others for file in corrkit.files_to_open(other)]
    files = [file for file in files if file in others or not _same(file, reference)]
    head: dict[str, Any] = {"reference": reference, "others": files, "pairings": pairing}
    head["write"] = write or None
    both: dict[str, Any] = {"time_unit": time_unit, "timezone": timezone, "date_order": date_order}
    both |= {"decimal": decimal, "encoding": encoding, "lenient": lenient or None}
    both |= {"along": along, "pivot": _names(pivot), "sheet": sheet}
    for side, own_rate, own_time, columns in (
        ("x", x_rate, x_time, x_columns),
        ("y", y_rate, y_time, y_columns),
    ):
        own = {"rate": own_rate or rate, "time": own_time or time, "columns": _names(columns)}
        reading = {**both, **own}
        head |= {f"{side}.{key}": value for key, value in reading.items()}
    return files, {f"head.{key}": value for key, value in head.items()}


def _same(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("head", "align", "corrkit_align.head:Align"),
        Entry("head", "pairing", "corrkit_align.pairings:Pairing"),
        Entry("extractor", "camera", "corrkit_align.steps:Camera"),
        Entry("extractor", "contrast", "corrkit_align.steps:Contrast"),
        Entry("extractor", "magnitude", "corrkit_align.steps:Magnitude"),
        Entry("extractor", "speech", "corrkit_align.steps:Speech"),
        *recipes_beside(__file__),
    ]


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    @functools.wraps(align)
    def in_one_process(scheduler: str | None, **given: Any) -> None:
        align(scheduler=scheduler or "threads", **given)  # so that all files share one timeline

    return [in_one_process]
