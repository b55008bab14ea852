"""Open X and Y: choose their modalities and columns, and make sure that their times agree."""

from __future__ import annotations

import os
from datetime import UTC, datetime
from typing import Any, Literal

import corrkit
from corrkit import Chain, InputError, Job, Modality, Signal, UsageError

Options = dict[str, Any]
Sort = Literal["video", "sound", "sensor"]

_DATED = 3e8  # seconds: a later time is a date, counted from 1970
_LOWEST_SOUND_RATE = 4000  # a slower sound file holds a sensor's readings


def _with(chain: Chain, modality: Modality, options: Options) -> Chain:
    if options:
        modality = corrkit.modality(modality.name, **dict(modality) | options)
    return chain.model_copy(update={"modality": modality})


def _configured(job: Job, chain: Chain, side: str, own: Options, both: Options) -> Chain:
    source = chain.source or job.source
    try:
        modality = chain.modality or corrkit.modality_for(source)
    except InputError:
        job.open(chain)  # fails in the same way, and names the file
        raise
    fields = type(modality).model_fields
    if foreign := [key for key in own if key not in fields]:
        raise UsageError(f"{side} is opened as {modality.name}, which has no {foreign[0]} to set")
    return _with(chain, modality, {key: both[key] for key in both if key in fields} | own)


def _channels(signal: Signal) -> list[str]:
    return [str(name) for name in signal.read(signal.start, signal.start)["channel"].to_numpy()]


def _parted(job: Job, x: Chain, y: Chain) -> tuple[Chain, Chain]:
    """Two sides of one file. One that names no columns takes those that the other leaves."""
    assert x.modality
    assert y.modality
    if sort_of(job, x) == sort_of(job, y) == "video" and not y.steps:
        return x, y.model_copy(update={"modality": corrkit.modality("audio")})
    chosen = [getattr(chain.modality, "columns", None) for chain in (x, y)]
    if None in chosen or all(chosen):
        return x, y
    every = _channels(job.open(_with(x, x.modality, {"columns": ()})))
    if not any(chosen):
        x = _with(x, x.modality, {"columns": every[:1]})
    signal = job.open(y if chosen[1] else x)
    taken = getattr(signal, "columns", None) or _channels(signal)
    if not (rest := {"columns": [name for name in every if name not in taken]})["columns"]:
        raise InputError("X and Y are the same file, and no column is left for one of them")
    assert x.modality
    return (_with(x, x.modality, rest), y) if chosen[1] else (x, _with(y, y.modality, rest))


def opened(job: Job, x_own: Options, y_own: Options, both: Options, together: bool) -> Job:
    """The job with both modalities named and set; `together` starts both at 0."""
    x = _configured(job, job.recipe.x, "X", x_own, both)
    y = _configured(job, job.recipe.y, "Y", y_own, both)
    search = job.recipe.search
    if len({os.path.realpath(chain.source or job.source) for chain in (x, y)}) == 1:
        x, y = _parted(job, x, y)
        if all(getattr(chain.modality, "columns", None) for chain in (x, y)):
            names = [set(_channels(job.open(chain))) for chain in (x, y)]
            if len(names[0] | names[1]) == 1 and x.steps == y.steps:
                raise InputError("X and Y are the same column of the same file")
            if names[0] & names[1] and x.steps == y.steps:
                search = search.model_copy(update={"distinct": "channel"})
    if x == y and not search.distinct:
        raise InputError("there is no Y to compare it with; give that as the setting y.source")
    if together:
        x, y = (
            c.model_copy(update={"modality": corrkit.modality("restarted", modality=c.modality)})
            for c in (x, y)
        )
    _check_times(job.open(x), job.open(y))
    return job.changed(x=x, y=y, search=search)


def sort_of(job: Job, chain: Chain) -> Sort:
    """Which features suit a side."""
    modality: Any = chain.modality
    while getattr(modality, "name", None) == "restarted":
        modality = modality.modality
    name = getattr(modality, "name", None)
    if name == "audio" and job.open(chain).rate >= _LOWEST_SOUND_RATE:
        return "sound"
    return "video" if name == "video" else "sensor"


def moment(time: float) -> str:
    """A time as a date, if it is one.

    >>> moment(12.5), moment(1.7e9)
    ('12.5 s', '2023-11-14 22:13:20')
    """
    if not _DATED < time < 100 * _DATED:
        return f"{round(time, 2):.10g} s"
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S")


def _check_times(x: Signal, y: Signal) -> None:
    if {getattr(signal, "zoned", None) for signal in (x, y)} == {True, False}:
        raise InputError(
            "the dates of one file name their time zone and those of the other do not; pass "
            "--timezone with the other's, such as Europe/Oslo or UTC"
        )
    if max(x.start, y.start) >= min(x.stop, y.stop):
        raise InputError(
            f"X runs from {moment(x.start)} to {moment(x.stop)} and Y from {moment(y.start)} to "
            f"{moment(y.stop)}, so they share no time; if they began together, pass --align start"
        )
