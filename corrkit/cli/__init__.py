"""The command line. Importing it, and printing help, loads nothing heavy."""

from corrkit.cli.console import say
from corrkit.cli.options import Inputs, Request, head_command
from corrkit.recipes.overrides import parse_setting

__all__ = ["Inputs", "Request", "head_command", "parse_setting", "say"]
