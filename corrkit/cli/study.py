"""``corrkit study``: one recipe over rows of files, and a test of the group."""

from typing import Annotated, Any, Literal

from typer import Argument, Option

from corrkit.cli.options import RunOptions, with_run_options
from corrkit.cli.reading import PairReadingOptions, with_reading_options

_MANIFEST = (
    "A CSV file or workbook with the columns id and x, and perhaps y, given and condition. Or a "
    "pattern for the paths of X, such as sub-{id}/eeg.edf, which may also hold {condition}."
)


def _carry_out(request: Any, recipe: str, options: RunOptions) -> None:
    from corrkit.cli.run import analyse_study

    paths, null, settings = request
    analyse_study(recipe, paths, null, settings, options)


@with_run_options("compare", True, _carry_out)
@with_reading_options
def study(
    manifest: Annotated[str, Argument(metavar="MANIFEST", help=_MANIFEST)],
    y: Annotated[
        str | None, Argument(metavar="[Y]", help="With a pattern: that of Y, or one file for all.")
    ] = None,
    given: Annotated[
        str | None, Option(metavar="PATTERN", help="With a pattern: that of a signal to take out.")
    ] = None,
    max_lag: Annotated[
        str | None, Option(metavar="DURATION", help="How far to search either way, such as 5s.")
    ] = None,
    null: Annotated[
        Literal["pseudo-pairs", "shifts"] | None,
        Option(help="What the group must beat. Default: pseudo-pairs, if the design allows."),
    ] = None,
    *,
    reading: PairReadingOptions,
) -> Any:
    """Analyse each row of a study's files, and test the group."""
    lag = {"search.max_lag": max_lag} if max_lag else {}
    return (manifest, y, given), null, reading.settings | lag
