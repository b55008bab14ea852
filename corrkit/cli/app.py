"""The ``corrkit`` command: the core's subcommands, and those that plugins bring."""

import os
import sys
from typing import Annotated

import typer

from corrkit.cli import catalogue
from corrkit.cli.options import Inputs, Request, head_command
from corrkit.cli.words import say, size
from corrkit.errors import CorrkitError, UsageError
from corrkit.registry import installed


@head_command(None)
def run(
    recipe: Annotated[
        str, typer.Argument(metavar="RECIPE", help="A recipe's name, or a TOML file.")
    ],
    inputs: Inputs,
) -> Request:
    """Run any recipe, with any head."""
    return inputs, {}


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the cached features.")] = False,
    place: Annotated[
        str | None, typer.Option("--cache", metavar="DIR", help="A cache other than the default.")
    ] = None,
) -> None:
    """Show the size of the feature cache, or clear it."""
    from corrkit.cache import Cache

    chosen = Cache.at(place)
    held = size(sum(count for _, count, _ in chosen.entries()))
    if clear:
        chosen.clear()
    say(f"Cleared {held} from {chosen.root}" if clear else f"{chosen.root} holds {held}")


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"corrkit {version('corrkit-multimodal')}")
        raise typer.Exit


def _about(
    _: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find where, when and at what lag two signals share a source, and whether that beats chance."""


def build_app() -> typer.Typer:
    """The application, with every installed plugin's commands."""
    app = typer.Typer(
        callback=_about,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in (*installed().commands, run, catalogue.plugins, cache):
        app.command()(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. Exit status: 0; 1 if a recording failed; 2 for a wrong call."""
    # Read when NumPy loads. dask alone parallelises, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for plugin, cause in installed().failures.items():
        say(f"corrkit: the plugin {plugin} failed to load: {cause}", error=True)
    try:
        build_app()(arguments, prog_name="corrkit")
    except (CorrkitError, OSError) as error:
        say(f"corrkit: {error}", error=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
