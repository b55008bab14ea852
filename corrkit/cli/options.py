"""The options that every analysing command has."""

import functools
import glob
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders or URLs.")]


@dataclass(frozen=True)
class RunOptions:
    """Each field is an option; `head_command` adds them to a command."""

    out: Annotated[str, Option(metavar="DIR", help="The folder or URL for the results.")]
    json: Annotated[bool, Option("--json", help="Print a line of JSON for each recording.")] = False
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="Change the recipe, as in window=2s. Repeatable."
        ),
    ] = None
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the work, and estimate its time and disk.")
    ] = False
    check: Annotated[
        bool, Option("--check", help="Exit with status 3 if any recording's verdict is fail.")
    ] = False
    scheduler: Annotated[
        str | None,
        Option(
            metavar="NAME|URL", help="threads, processes, or a dask scheduler's tcp:// address."
        ),
    ] = None
    workers: Annotated[
        int | None,
        Option(metavar="N", help="Local workers; one for each core by default."),
    ] = None
    cache: Annotated[str | None, Option(metavar="DIR", help="Where features are kept.")] = None


Request = tuple[list[str], dict[str, Any]]
"""The inputs, and the recipe settings by dotted key; a setting of None is left out."""


def _expanded(name: str) -> list[str]:
    """The files that ``*`` and ``?`` stand for. Windows' shells leave that to the program."""
    if "://" in name or os.path.lexists(name):
        return [name]
    return sorted(glob.glob(os.path.expanduser(name).replace("[", "[[]"))) or [name]


def head_command(
    default: str | None, check: bool = False
) -> Callable[[Callable[..., Request]], Callable[..., None]]:
    """Make a subcommand of a function that turns its own arguments into a `Request`.

    The command gains ``--out``, ``--json``, ``--recipe``, ``--set`` and the other usual options.

    Parameters
    ----------
    default : str or None
        The recipe to run unless told otherwise. With None, the function's own argument
        ``recipe`` names it.
    check : bool
        Also give it ``--check``, for a head whose answers have a verdict.

    Returns
    -------
    decorator
    """

    def carry_out(request: Request, recipe: str, options: RunOptions) -> None:
        from corrkit.cli.run import analyse

        chosen = {key: value for key, value in request[1].items() if value is not None}
        analyse(recipe, default, request[0], chosen, options)

    return with_run_options(default, check, carry_out)


def with_run_options(
    default: str | None, check: bool, carry_out: Callable[[Any, str, RunOptions], None]
) -> Callable[[Callable[..., Any]], Callable[..., None]]:
    """As `head_command`. What the function returns goes to `carry_out`, with recipe and options."""

    def decorate(function: Callable[..., Any]) -> Callable[..., None]:
        own = inspect.signature(function, eval_str=True).parameters
        usual = inspect.signature(RunOptions).parameters
        shared = {name: each for name, each in usual.items() if check or name != "check"}
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [p.replace(kind=keyword) for p in (*own.values(), *shared.values())]
        if default is not None:
            option = Option(metavar="NAME|FILE", help="The recipe to follow.")
            annotation = Annotated[str, option]
            recipe = inspect.Parameter("recipe", keyword, default=default, annotation=annotation)
            parameters.insert(len(own) + 2, recipe)

        @functools.wraps(function, assigned=("__name__", "__doc__", "__module__"))
        def command(**given: Any) -> None:
            from corrkit.execution.process import tune_process

            tune_process()
            for name in (name for name in own if own[name].annotation == Inputs):
                given[name] = [found for each in given[name] for found in _expanded(each)]
            request = function(**{name: given[name] for name in own})
            options = RunOptions(**{name: given[name] for name in shared})
            carry_out(request, given["recipe"], options)

        del command.__wrapped__
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate
