"""``corrkit compare`` as a function."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from corrkit.batch.recording import Recording, is_file, samples_of
from corrkit.batch.result import Result, folder_or_temporary
from corrkit.batch.runner import Batch
from corrkit.errors import InputError, UsageError
from corrkit.recipes.loading import RecipeSource, load_recipe
from corrkit.timebase.durations import Length, is_duration


def compare(
    x: Any,
    y: Any = None,
    *,
    given: Any = None,
    direction: bool = False,
    max_lag: Length | None = None,
    rate: float | None = None,
    recipe: RecipeSource = "compare",
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Result:
    """Tell whether two recordings go together, at what lag, when, and in which channels.

    Parameters
    ----------
    x, y : path, DataFrame, Series, DataArray, Dataset or array
        A DataFrame's columns are channels, and its times are its index or its column ``time``.
        An array is shaped ``(time, *cells, feature)``. Without `y`, all pairs of the channels of
        `x` are compared, and `x` may be a list of files.
    given : path, DataFrame, Series, DataArray, Dataset or array, optional
        Signals whose part in both is taken out first.
    direction : bool
        Also tell which side leads.
    max_lag : Length, optional
        How far to search either way, such as ``"5s"``.
    rate : float, optional
        Rows a second of whatever has no times. If nothing has any, a row counts as a second.
    recipe, settings
        As for `run`.
    out : str or path, optional
        A folder for the command's files. Without it, no file is kept.

    Returns
    -------
    Result
        With the keys of ``--json``, such as ``found``, ``p_value`` and ``lag_ms``.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=300)
    >>> result = compare(x, -np.roll(x, 3), rate=10)
    >>> result.found, round(result.lag_ms, -2), result.sign
    (True, 300.0, -1)
    """
    x, *more = x if isinstance(x, list) and x and all(map(is_file, x)) else [x]
    if more and y is not None:
        raise UsageError("a list of files is compared among itself; leave out y")
    named = {"x": x, "y": y, "given": given}
    sources = {role: source for role, source in named.items() if source is not None}
    arrays = {role: samples_of(v, role) for role, v in sources.items() if not is_file(v)}
    timed = [each for each in arrays.values() if "time" in each.coords]
    in_rows = not (rate or timed) and len(arrays) == len(sources)
    if in_rows and max_lag is not None and is_duration(max_lag):
        raise InputError(f"the arrays have no times, so a max_lag of {max_lag!r} needs a rate")
    for role, samples in arrays.items():
        if "time" not in samples.coords and not rate and (timed or in_rows):
            other = (timed or [*arrays.values()])[0]
            if len(other) != len(samples):
                raise InputError(
                    f"{role} has {len(samples)} rows and another has {len(other)}, with no times "
                    "to align by; give a rate"
                )
            samples = samples.assign_coords(time=other.get_index("time"))
        sources[role] = samples_of(samples, role, rate)
    own = {
        "search.max_lag": max_lag,
        "head.more": [*map(os.fspath, more)] or None,
        "head.direction": direction or None,
        "head.both.rate": rate if len(arrays) < len(sources) else None,
    }
    changes = {key: value for key, value in own.items() if value is not None}
    chosen = load_recipe(recipe, {**changes, **(settings or {})}, "compare")
    recording = Recording(os.fspath(x) if is_file(x) else "arrays", sources)
    with folder_or_temporary(out, None) as (folder, cache):
        ((_, line),) = Batch([chosen], recording, folder, cache=cache).results()
        result = Result.of(line, kept=out is not None)
    note = " The arrays have no times, so a row counts as 1 s." if in_rows else ""
    return replace(result, answer=result.answer + note)
