"""A first result with no files of one's own."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from corrkit import hookimpl


def demo(
    out: Annotated[str, Option(metavar="DIR", help="The folder for the results.")] = "corrkit-demo",
) -> None:
    """Make a scene with a moving source and a distractor, and localize the source."""
    from corrkit_demo.show import show

    show(out)


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [demo]
