"""The command line. Importing it, and printing help, loads nothing heavy."""

from corrkit.cli.console import say
from corrkit.cli.options import Inputs, Request, head_command
from corrkit.cli.reading import PairReadingOptions, ReadingOptions, listed, with_reading_options
from corrkit.recipes.overrides import parse_setting

__all__ = [
    "Inputs",
    "PairReadingOptions",
    "ReadingOptions",
    "Request",
    "head_command",
    "listed",
    "parse_setting",
    "say",
    "with_reading_options",
]
