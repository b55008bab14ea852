"""The subcommands. Nothing heavy is imported until one runs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import corrkit
from corrkit.cli import Inputs, Request, head_command

TABLE = [
    "gaze-centre",
    "gaze-video-only",
    "gaze-kcca",
    "gaze-hsic",
    "gaze-zhang2016",
    "gaze-izadinia2013",
    "gaze-min2016",
    "gaze-dov2018",
    "gaze-visual",
    "gaze",
]
WINDOWS = [5, 10, 15, 25, 35, 50, 75]

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A folder of videos with NAME.fixations.csv beside each, or a STAViS data set.",
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the results.")]
Control = Annotated[bool, Option(help="Also run with the sound reversed.")]
Workers = Annotated[int | None, Option(metavar="N", help="One for each core by default.")]


@head_command("gaze")
def gaze(
    inputs: Inputs,
    fixations: Annotated[
        str | None,
        Option(
            metavar="FILE|DIR",
            help="Score against these: a CSV file, or a folder with each input's fixations.",
        ),
    ] = None,
    audio: Annotated[
        str | None, Option(metavar="FILE", help="Take the sound from this file.")
    ] = None,
    overlay: Annotated[
        bool, Option("--overlay", help="Also write the map and the fixations over the video.")
    ] = False,
) -> Request:
    """Predict where viewers of a video look."""
    if fixations and not corrkit.is_url(fixations):
        from corrkit_gaze.fixations import refuse_shared

        refuse_shared(place := Path(fixations).expanduser().absolute(), inputs)
        fixations = str(place)
    return inputs, {"head.fixations": fixations, "y.source": audio, "head.overlay": overlay or None}


def gaze_table(
    data: Data,
    out: Out,
    recipes: Annotated[
        list[str] | None,
        Option(
            "--recipe",
            metavar="NAME|FILE",
            help="A row. Repeatable; by default the paper's rows, the centre bias and ours.",
        ),
    ] = None,
    negatives: Annotated[
        Literal["other-clips", "same-clip"], Option(help="Where sAUC's negatives come from.")
    ] = "other-clips",
    control: Control = True,
    workers: Workers = None,
) -> None:
    """Score gaze recipes on a data set, as Table I of Dov et al."""
    from corrkit_gaze.study import Study, write_table

    study = Study.of(data, out, control, workers, same_clip=negatives == "same-clip")
    write_table(study, list(dict.fromkeys(recipes or TABLE)))
    if study.failed:
        raise Exit(1)


def gaze_window(
    data: Data,
    out: Out,
    recipe: Annotated[str, Option(metavar="NAME|FILE", help="The recipe.")] = "gaze-dov2018",
    frames: Annotated[
        list[int] | None,
        Option(metavar="N", help=f"A window. Repeatable; by default {str(WINDOWS)[1:-1]}."),
    ] = None,
    control: Control = True,
    workers: Workers = None,
) -> None:
    """Draw NSS against the window's length on a data set, as Fig. 3 of Dov et al."""
    from corrkit_gaze.study import Study, draw_windows

    study = Study.of(data, out, control, workers)
    draw_windows(study, recipe, sorted(set(frames or WINDOWS)))
    if study.failed:
        raise Exit(1)
