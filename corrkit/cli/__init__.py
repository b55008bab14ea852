"""The command line. Importing it, and printing help, loads nothing heavy."""

from corrkit.cli.options import Inputs, Request, head_command
from corrkit.cli.words import say

__all__ = ["Inputs", "Request", "head_command", "say"]
