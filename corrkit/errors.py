"""The errors that users can act on. The command line prints them as one line."""

import difflib
from collections.abc import Iterable


class CorrkitError(ValueError):
    """Something about the call or the data is wrong, and the message says what."""


class UsageError(CorrkitError):
    """The call is wrong whatever the data: an unknown name, a bad parameter or recipe."""


class InputError(CorrkitError):
    """One recording cannot be analysed."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """Name the nearest valid spelling of a word, for an error message.

    Parameters
    ----------
    word : str
        What the user wrote.
    valid : iterable of str
        What would have been accepted.

    Returns
    -------
    str
        Such as ``did you mean 'size'?``, or all the choices if none is near.
    """
    choices = sorted(valid)
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(choices)}" if choices else "none is accepted here"
