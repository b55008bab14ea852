"""Print messages, sizes and durations to the terminal."""

import sys

from corrkit.io.secrets import redacted


def say(text: str, error: bool = False) -> None:
    """Print one line. Control characters, as in a file's name, are shown and not obeyed.

    A URL loses its login and its query.

    Parameters
    ----------
    text : str
    error : bool
        Print to standard error.
    """
    stream = sys.stderr if error else sys.stdout
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in redacted(text))
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(visible.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def size(count: float) -> str:
    """Bytes, to three figures.

    >>> size(1_234_000)
    '1.23 MB'
    """
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def duration(seconds: float) -> str:
    """A length of time in the unit that suits it."""
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
