"""Lengths of time, given as a number of frames or as a duration."""

from __future__ import annotations

import math
import re
from datetime import timedelta
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from corrkit.errors import UsageError

_UNITS = {
    name: length
    for length, names in {
        1e-6: "us",
        1e-3: "ms",
        1.0: "s sec second seconds",
        60.0: "min minute minutes",
        3600.0: "h hour hours",
        86_400.0: "d day days",
        604_800.0: "w week weeks",
    }.items()
    for name in names.split()
}
_DURATION = re.compile(rf"\s*(\d+\.?\d*|\.\d+)\s*({'|'.join(_UNITS)})\s*", re.IGNORECASE)
_ROUNDING = 1e-4  # of a frame
# Each unit, its seconds, and how many of it there must be.
_PRINTED = (
    ("years", 365.25 * 86_400, 2),
    ("days", 86_400.0, 2),
    ("h", 3600.0, 2),
    ("min", 60.0, 2),
    ("s", 1.0, 1),
    ("ms", 1e-3, 0.1),
    ("us", 1e-6, 0),
)


def _validated(value: Any) -> int | str:
    if isinstance(value, bool):
        raise UsageError("expected a number of frames, or a duration like '2s'")
    if isinstance(value, timedelta | np.timedelta64):
        return f"{np.format_float_positional(seconds(value), trim='-')}s"
    if isinstance(value, str) and value.strip().isdecimal():
        return int(value)
    count = frames(value, step=1.0)
    return value if isinstance(value, str) else count


Length = Annotated[
    int | str | timedelta | np.timedelta64,
    PlainValidator(_validated, json_schema_input_type=int | str),
]
"""A number of frames, or a duration: ``"40ms"``, ``"2s"``, ``"30d"`` or a timedelta.

It is also the type of such a parameter of a component. `frames` and `seconds` convert it.
"""


def is_duration(length: Length) -> bool:
    """Whether a length is given in units of time, and not in frames."""
    return isinstance(length, str | timedelta | np.timedelta64)


def seconds(length: Length, step: float | None = None) -> float:
    """Convert a length to seconds.

    Parameters
    ----------
    length : Length
        A duration, or a number of frames if `step` is given.
    step : float, optional
        Seconds per frame.

    Returns
    -------
    float

    Examples
    --------
    >>> seconds("250ms"), seconds("1.5 min"), seconds("2d"), seconds(10, step=0.04)
    (0.25, 90.0, 172800.0, 0.4)
    """
    if isinstance(length, str) and (match := _DURATION.fullmatch(length)):
        return float(match[1]) * _UNITS[match[2].lower()]
    if isinstance(length, timedelta) and length >= timedelta(0):
        return length.total_seconds()
    if isinstance(length, np.timedelta64) and np.datetime_data(length.dtype)[0] not in "YM":
        if (value := float(length / np.timedelta64(1, "s"))) >= 0:
            return value
    elif step is not None and not is_duration(length):
        return frames(length, step) * step
    raise UsageError(f"{length!r} is not a duration; write one like '2s', '40ms', '1min' or '30d'")


def frames(length: Length, step: float | None) -> int:
    """Convert a length to the nearest whole number of frames.

    Parameters
    ----------
    length : Length
        A number of frames, or a duration if `step` is given.
    step : float or None
        Seconds per frame.

    Returns
    -------
    int
    """
    if is_duration(length):
        duration = seconds(length)
        if step is None:
            raise UsageError(f"{length!r} needs a frame rate: pass rate=, or a number of frames")
        return math.floor(duration / step + 0.5 + _ROUNDING)
    if not isinstance(length, int | np.integer) or length < 0:
        raise UsageError(f"{length!r} is neither a whole number of frames nor a duration like '2s'")
    return int(length)


def unit_for(seconds: float) -> tuple[str, float]:
    """The unit in which a length of time reads best.

    Parameters
    ----------
    seconds : float

    Returns
    -------
    name : str
    seconds : float
        The length of that unit.
    """
    size = abs(seconds) * 1.0005 or 1.0  # what rounds to 1 s is not 1000 ms
    return next(((name, unit) for name, unit, least in _PRINTED if size >= least * unit), ("s", 1))


def format_duration(seconds: float) -> str:
    """Write a length of time to three figures, in the unit that suits it.

    Parameters
    ----------
    seconds : float

    Returns
    -------
    str

    Examples
    --------
    >>> [format_duration(each) for each in (0.04, -2.5, 600, 259_200)]
    ['40 ms', '-2.5 s', '10 min', '3 days']
    """
    name, unit = unit_for(seconds)
    return f"{float(f'{seconds / unit:.3g}') + 0.0:g} {name}"
