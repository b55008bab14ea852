"""The options of ``corrkit live``."""

from typing import Annotated

from typer import Argument, Option

import corrkit
from corrkit.recipes.overrides import parse_setting


def _span(text: str) -> int | str:
    span = int(text) if text.isdecimal() else text
    corrkit.frames(span, 1.0)
    return span


def _options(given: list[str] | None) -> dict[str, str]:
    if wrong := [text for text in given or () if "=" not in text]:
        raise corrkit.UsageError(f"a source's option is KEY=VALUE, not {wrong[0]!r}")
    return dict(text.split("=", 1) for text in given or ())


def live(
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE", help="- for a pipe, a file that may still grow, a URL or a device."
        ),
    ],
    recipe: Annotated[str, Option(metavar="NAME|FILE", help="The recipe to follow.")] = "localize",
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="Change the recipe, as in window=2s. Repeatable."
        ),
    ] = None,
    every: Annotated[
        str, Option(metavar="SPAN", help="Between lines: a duration, or a number of frames.")
    ] = "0.1s",
    lag_ms: Annotated[
        float | None, Option(metavar="MS", help="How late the sound is; searched for unless given.")
    ] = None,
    warmup: Annotated[
        str, Option(metavar="SPAN", help="Calibrate on this much, and at least a window.")
    ] = "0",
    calibration: Annotated[
        str | None,
        Option(metavar="FILE", help="Take the calibration from a recording or a saved state."),
    ] = None,
    save: Annotated[str | None, Option(metavar="FILE", help="Save the state at the end.")] = None,
    form: Annotated[
        str | None,
        Option(
            "--format",
            metavar="NAME",
            help="The source's format or kind of device, such as v4l2, avfoundation or dshow.",
        ),
    ] = None,
    option: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="For that format, as in framerate=30. Repeatable."),
    ] = None,
    audio: Annotated[
        str | None,
        Option(metavar="SOURCE", help="Take the sound from here."),
    ] = None,
    audio_format: Annotated[
        str | None, Option(metavar="NAME", help="Its format, such as alsa.")
    ] = None,
    audio_option: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Its options.")
    ] = None,
    wait: Annotated[
        str,
        Option(metavar="DURATION", help="A file has ended when it has not grown for this long."),
    ] = "10s",
    patience: Annotated[
        str,
        Option(metavar="DURATION", help="A side that falls further behind counts as missing."),
    ] = "30s",
) -> None:
    """Score a pipe, a growing file or a capture device as it plays, in lines of JSON."""
    from corrkit.cli.streaming import LiveCommand

    if audio is None and (audio_format or audio_option):
        raise corrkit.UsageError("--audio-format and --audio-option describe --audio; give it too")
    changes = dict(map(parse_setting, settings or ()))
    chosen = corrkit.load_recipe(recipe, changes, "localize", headless=True)
    idle = corrkit.seconds(wait)
    LiveCommand(
        chosen,
        corrkit.LiveSource(source, form, _options(option), idle),
        corrkit.LiveSource(audio, audio_format, _options(audio_option), idle) if audio else None,
        _span(every),
        _span(warmup),
        "search" if lag_ms is None else lag_ms / 1000,
        corrkit.seconds(patience),
        calibration,
        save,
    ).run()
