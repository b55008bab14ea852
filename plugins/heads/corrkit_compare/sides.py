"""Open X and Y: choose their modalities and columns, and make sure that their times agree."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

import corrkit
from corrkit import Chain, InputError, Job, Modality, Signal, UsageError

Options = dict[str, Any]
Sort = Literal["video", "sound", "sensor"]

_DATED = 3e8  # seconds: a later time is a date, counted from 1970
_LOWEST_SOUND_RATE = 4000  # a slower sound file holds a sensor's readings


def _is_held(chain: Chain) -> bool:
    """Whether a side is an array in memory."""
    return getattr(chain.modality, "name", None) == "array"


def _set(modality: Modality, options: Options) -> Modality:
    if modality.name == "array":
        checked = type(modality)(**dict(modality) | options)
        return modality.model_copy(update=dict(checked))
    return corrkit.modality(modality.name, **dict(modality) | options) if options else modality


def _with(chain: Chain, modality: Modality, options: Options) -> Chain:
    return chain.model_copy(update={"modality": _set(modality, options)})


def configured(job: Job, chain: Chain, side: str, own: Options, both: Options) -> Chain:
    source = chain.source or job.source
    try:
        modality = chain.modality or corrkit.modality_for(source)
    except InputError:
        job.open(chain)  # fails in the same way, and names the file
        raise
    if chain.modality is None:  # so that a model's dates meet the same dates of the other file
        both = {"calendar": "standard"} | both
    fields = type(modality).model_fields
    if foreign := [key for key in own if key not in fields]:
        raise UsageError(f"{side} is opened as {modality.name}, which has no {foreign[0]} to set")
    return _with(chain, modality, {key: both[key] for key in both if key in fields} | own)


def cells_of(job: Job, chain: Chain) -> xr.DataArray:
    """Zeros that are shaped and labelled as one sample of a side."""
    signal = job.open(chain)
    none = signal.read(signal.start, signal.start)
    fixed = {name: c for name, c in none.coords.items() if c.dims and "time" not in c.dims}
    return xr.DataArray(np.zeros(none.shape[1:], np.int8), fixed, none.dims[1:])


def _channels(job: Job, chain: Chain) -> list[str]:
    """Their names; none if the cells are not channels."""
    cells = cells_of(job, chain)
    plain = set(cells.dims) - {"feature"} == {"channel"}
    return [str(name) for name in cells["channel"].to_numpy()] if plain else []


def _parted(job: Job, x: Chain, y: Chain) -> tuple[Chain, Chain]:
    """Two sides of one file. One that names no columns takes those that the other leaves.

    If neither names any, two channels are one for each side, and more are all on both.
    """
    assert x.modality
    assert y.modality
    if sort_of(job, x) == sort_of(job, y) == "video" and not y.steps:
        return x, y.model_copy(update={"modality": corrkit.modality("audio")})
    chosen = [getattr(chain.modality, "columns", None) for chain in (x, y)]
    if None in chosen or all(chosen):
        return x, y
    every = _channels(job, _with(x, x.modality, {"columns": ()}))
    if not any(chosen):
        if not every or (len(every) > 2 and x.steps == y.steps):
            return x, y
        x = _with(x, x.modality, {"columns": every[:1]})
    named = y if chosen[1] else x
    taken = getattr(job.open(named), "columns", None) or _channels(job, named)
    if not (rest := {"columns": [name for name in every if name not in taken]})["columns"]:
        raise InputError("X and Y are the same file, and no column is left for one of them")
    assert x.modality
    return (_with(x, x.modality, rest), y) if chosen[1] else (x, _with(y, y.modality, rest))


def origin(job: Job, chain: Chain) -> Any:
    if _is_held(chain):
        return getattr(chain.modality, "content", None)
    return os.path.realpath(chain.source or job.source)


def restarted(chain: Chain) -> Chain:
    return _with(chain, corrkit.modality("restarted", modality=chain.modality), {})


def _joined(job: Job, files: Sequence[str], own: Options, both: Options, together: bool) -> Job:
    """The job with the channels of the input and of further files on both sides."""
    names = [job.source, *(job.depends_on(file) for file in files)]
    if len(set(map(os.path.realpath, names))) < len(names):
        raise InputError("one of the files is given twice")
    chains = [configured(job, Chain(source=name), "a file", own, both) for name in names]
    if any(sort_of(job, chain) == "video" for chain in chains):
        raise InputError("a video is compared with one other file at a time")
    chains = [*map(restarted, chains)] if together else chains
    for first, second in itertools.combinations(zip(chains, names, strict=True), 2):
        labels = [os.path.basename(str(corrkit.redacted(name))) for _, name in (first, second)]
        check_times(job.open(first[0]), job.open(second[0]), *labels)
    modality = corrkit.modality("joined", files=names[1:], modalities=[c.modality for c in chains])
    return job.changed(x=_with(job.recipe.x, modality, {}), y=_with(job.recipe.y, modality, {}))


def opened(
    job: Job, x_own: Options, y_own: Options, both: Options, together: bool, more: Sequence[str]
) -> Job:
    """The job with both modalities named and set; `together` starts both at 0."""
    if more:
        if y_own:
            raise UsageError("three or more files are all read as X is; leave out the options of Y")
        job, x_own, both, together = _joined(job, more, x_own, both, together), {}, {}, False
    x = configured(job, job.recipe.x, "X", x_own, both)
    y = configured(job, job.recipe.y, "Y", y_own, both)
    search = job.recipe.search
    if origin(job, x) == origin(job, y):
        x, y = _parted(job, x, y)
        if x.steps == y.steps and sort_of(job, x) == sort_of(job, y) == "sensor":
            names = [set(_channels(job, chain)) for chain in (x, y)]
            if len(names[0] | names[1]) == 1 and getattr(x.modality, "columns", None):
                raise InputError("X and Y are the same column of the same file")
            if names[0] & names[1] and len(names[0] | names[1]) > 1:
                search = search.model_copy(update={"distinct": "channel"})
        if (x.modality, x.steps) == (y.modality, y.steps) and not search.distinct:
            raise InputError("there is no Y to compare it with; give that as the setting y.source")
    if together:
        x, y = restarted(x), restarted(y)
    check_times(job.open(x), job.open(y))
    return job.changed(x=x, y=y, search=search)


def is_one_set(job: Job) -> bool:
    """Whether both sides are the same channels, so that each pair occurs twice."""
    x, y = job.recipe.x, job.recipe.y
    return bool(job.recipe.search.distinct) and (x.modality, x.steps) == (y.modality, y.steps)


def sort_of(job: Job, chain: Chain) -> Sort:
    """Which features suit a side."""
    modality: Any = chain.modality
    while getattr(modality, "name", None) == "restarted":
        modality = modality.modality
    name = getattr(modality, "name", None)
    if name == "audio" and job.open(chain).rate >= _LOWEST_SOUND_RATE:
        return "sound"
    return "video" if name == "video" else "sensor"


def is_dated(signal: Signal) -> bool:
    """Whether a signal's times are dates. Bare numbers are, if they are as large as those."""
    stated = signal.epoch is not None or getattr(signal, "zoned", None) is not None
    return stated or _DATED < signal.start < 100 * _DATED


def moment(time: float, signal: Signal) -> str:
    """One of a signal's times, as a date if it is one."""
    if not is_dated(signal):
        return f"{round(time, 2):.10g} s"
    whole = math.floor(time)
    date = signal.epoch.dates(np.array([whole]))[0] if signal.epoch else np.datetime64(whole, "s")
    return str(date).replace("T", " ").partition(".")[0]


def check_times(x: Signal, y: Signal, first: str = "X", second: str = "Y") -> None:
    corrkit.check_dates(x, y)
    if max(x.start, y.start) >= min(x.stop, y.stop):
        raise InputError(
            f"{first} runs from {moment(x.start, x)} to {moment(x.stop, x)} and {second} from "
            f"{moment(y.start, y)} to {moment(y.stop, y)}, so they share no time; if they began "
            "together, pass --align start"
        )
