"""The ``corrkit`` command: the core's subcommands, and those that plugins bring."""

import inspect
import os
import sys
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import corrkit
from corrkit.cli import catalogue
from corrkit.cli.catalogue import paragraph
from corrkit.cli.console import say, size
from corrkit.cli.live import live
from corrkit.cli.options import Inputs, Request, head_command
from corrkit.cli.study import study
from corrkit.errors import CorrkitError, UsageError, suggest
from corrkit.io.secrets import redacted, redacted_error
from corrkit.plugin.registry import installed

_HELP = ["-h", "--help"]


@head_command(None, check=True)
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
    from corrkit.execution.cache import Cache

    chosen = Cache.at(place)
    held = size(sum(count for _, count, _ in chosen.entries()))
    if clear:
        chosen.clear()
    say(f"Cleared {held} from {chosen.root}" if clear else f"{chosen.root} holds {held}")


def _overview() -> None:
    """The top-level help. typer would be slow to build every option of every command first."""
    print("Usage: corrkit COMMAND [ARGUMENTS]\n")
    paragraph(corrkit.__doc__ or "")
    print("\nCommands:")
    commands = installed().commands
    for name, claims in commands.items():
        about = inspect.getdoc(next(iter(claims.values()))) or ""
        start = f"  {name:<{max(map(len, commands))}}  "
        paragraph(about.partition("\n\n")[0] or "(no description)", start)
    print("\n`corrkit COMMAND --help` gives a command's options; `corrkit --version`, the version.")


class _Command(TyperCommand):
    """A command whose parser does not repeat the secrets of an argument that it refuses."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = list(args)
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if "message" in vars(error):
                vars(error)["message"] = redacted(vars(error)["message"], given)
            raise


def _dispatch(arguments: list[str]) -> None:
    registry, (name, *rest) = installed(), arguments or ["--help"]
    for own in (run, study, live, catalogue.recipe, catalogue.plugins, catalogue.schema, cache):
        registry.add_command(own, "corrkit")
    if name in _HELP:
        _overview()
    elif name == "--version":
        say(f"corrkit {corrkit.__version__}")
    elif name in registry.commands:
        app = typer.Typer(
            add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
        )
        settings = {"help_option_names": _HELP, "max_content_width": 100}
        app.command(name, cls=_Command, context_settings=settings)(registry.command(name))
        app(rest, prog_name=f"corrkit {name}")
    else:
        raise UsageError(f"unknown command {name!r}; {suggest(name, registry.commands)}")


def main(arguments: list[str] | None = None) -> None:
    """Run the command line.

    Exit status: 0; 1 if a recording could not be analysed or mended; 2 for a wrong call; 3 if
    ``--check`` met a failing verdict.
    """
    # Read when NumPy loads. dask alone parallelises, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for plugin, cause in installed().failures.items():
        say(f"corrkit: the plugin {plugin} failed to load: {cause}", error=True)
    given = sys.argv[1:] if arguments is None else arguments
    try:
        _dispatch(given)
    except (CorrkitError, OSError) as error:
        say(f"corrkit: {redacted_error(str(error), given)}", error=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except Exception:  # a fault of corrkit's or a plugin's, whose traceback users will pass on
        sys.exit(redacted_error(traceback.format_exc(), given))
    sys.exit(0 if given else 2)
