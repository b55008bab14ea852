"""Put any recordings of one event on one timeline."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import lazy_loader
from typer import Argument, Option

import corrkit
from corrkit import Entry, hookimpl, recipes_beside
from corrkit.cli import Inputs, PairReadingOptions, Request, head_command, say, with_reading_options

if TYPE_CHECKING:
    from corrkit_align.placing import Placement as Placement
    from corrkit_align.placing import place as place
else:
    # With no __dir__: pluggy reads every name that a plugin lists, which would import them all.
    __getattr__, _, __all__ = lazy_loader.attach(
        __name__, submod_attrs={"placing": ["Placement", "place"]}
    )


@head_command("align")
@with_reading_options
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
    *,
    reading: PairReadingOptions,
) -> Request:
    """Find where each recording lies in REFERENCE's time, with no hint."""
    files = [file for other in others for file in corrkit.files_to_open(other)]
    files = [f for f in files if f in others or not (_same(f, reference) or _is_note(f))]
    head: dict[str, Any] = {"reference": reference, "others": files, "pairings": pairing}
    head["write"] = write or None
    for side in "xy":
        given = reading.parameters | reading.of_side(side)
        head |= {f"{side}.{key}": value for key, value in given.items()}
    return files, {f"head.{key}": value for key, value in head.items()}


def _same(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _is_note(file: str) -> bool:
    """Whether a file is text that is mostly words, and opens as no table. If so, say so."""
    if corrkit.suffix_of(file) != ".txt":
        return False
    with contextlib.suppress(corrkit.InputError, OSError):  # its own row will name the cause
        with corrkit.open_source(file) as stream:
            text = stream.read(1 << 16).decode("latin-1")
        if sum(map(str.isalpha, text)) >= sum(map(str.isdigit, text)):
            try:
                corrkit.modality_for(file).open(file)
            except corrkit.InputError as error:
                say(f"{file} is passed over as a note: {error}", error=True)
                return True
    return False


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
