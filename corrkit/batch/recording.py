"""A recording: an id, and the files or arrays that its streams are made of."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from dask.tokenize import tokenize
from pydantic import PrivateAttr, field_validator

from corrkit.errors import InputError, UsageError, suggest
from corrkit.interfaces.modality import ArraySignal, Modality, Signal
from corrkit.io.sources import absolute
from corrkit.recipes.model import Chain, Recipe
from corrkit.streams.arrays import as_stream, in_seconds, indexed_by_time
from corrkit.timebase.dates import Epoch

_INPUT = "input"

InMemory = pd.DataFrame | pd.Series | xr.DataArray | xr.Dataset | np.ndarray


def samples_of(data: Any, role: str, rate: float | None = None) -> xr.DataArray:
    """An array or a table as samples (time, ...). If it has no times, `rate` gives them."""
    if isinstance(data, xr.Dataset):
        data = data[[name for name in data if "time" in data[name].dims]].to_dataarray("channel")
    if isinstance(data, pd.Series) and data.name is not None:
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        table = indexed_by_time(data, role).select_dtypes(["number", "bool"], "timedelta")
        channels = [*map(str, table)]
        data = as_stream(table, role).rename(feature="channel").assign_coords(channel=channels)
    stream = as_stream(data, role)  # refuses what is not numbers along time
    samples = data.transpose("time", ...) if isinstance(data, xr.DataArray) else stream
    if rate is not None and "time" not in samples.coords:
        if not 0 < rate < np.inf:
            raise UsageError(f"a rate must be a positive number of rows a second, not {rate}")
        samples = samples.assign_coords(time=np.arange(len(samples)) / rate)
    return samples


class HeldSamples(Modality):
    """An array that stands in for a file."""

    name = "array"

    content: str
    """A digest of the array, which makes it part of every key."""
    columns: tuple[str, ...] = ()
    """Names or wildcards of its channels; by default, all."""
    _samples: xr.DataArray = PrivateAttr()

    @field_validator("columns", mode="before")
    @classmethod
    def _as_names(cls, given: Any) -> Any:
        return [str(name) for name in (given if isinstance(given, list | tuple) else [given])]

    @classmethod
    def of(cls, data: Any, role: str, rate: float | None) -> HeldSamples:
        """Hold an array. If it has no times, `rate` gives them."""
        samples = samples_of(data, role, rate)
        if "time" not in samples.coords:
            raise InputError(f"{role} has no times; give it a time coordinate, or set a rate")
        in_seconds(samples, Epoch.of(samples.indexes["time"]))  # refuses times out of order
        held = cls(content=tokenize(samples))
        held._samples = samples
        return held

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HeldSamples) and dict(other) == dict(self)

    def __hash__(self) -> int:
        return hash(self.content)

    def open(self, source: str) -> Signal:
        if not self.columns:
            return ArraySignal(self._samples)
        names = [str(name) for name in self._samples.indexes.get("channel", ())]
        chosen: list[int] = []
        for wanted in self.columns:
            if not (own := [wanted] if wanted in names else fnmatch.filter(names, wanted)):
                raise InputError(f"there is no column {wanted!r}; {suggest(wanted, names)}")
            chosen += map(names.index, own)
        return ArraySignal(self._samples.isel(channel=[*dict.fromkeys(chosen)]))


@dataclass(frozen=True, eq=False)
class Recording:
    """Files or arrays that were recorded together, each under the name of the stream it feeds.

    Parameters
    ----------
    id : str
        Labels the result, as an input's name does.
    sources : mapping
        A path, URL, DataArray, pandas object or array for ``"x"``, ``"y"`` or any further
        stream. A stream with no source of its own reads ``"input"`` or, without that, ``"x"``.

    Examples
    --------
    >>> take = Recording("take 3", {"x": "camera.mp4", "y": "recorder.wav"})
    """

    id: str
    sources: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not {_INPUT, "x"} & set(self.sources):
            raise UsageError(f"the recording {self.id!r} needs a source called 'x' or 'input'")
        found = {role: absolute(v) if is_file(v) else v for role, v in self.sources.items()}
        object.__setattr__(self, "sources", found)

    @classmethod
    def of(cls, given: Any, name: str = "array") -> Recording:
        """A recording itself; or that of one file, one array, or sources by stream.

        `name` is its id, unless it is one file.
        """
        if isinstance(given, Recording):
            return given
        if is_file(given):
            return cls(os.fspath(given), {_INPUT: given})
        by_stream = isinstance(given, Mapping) and not isinstance(given, xr.Dataset)
        return cls(name, given if by_stream else {_INPUT: given})

    @property
    def file(self) -> str | None:
        """The path or URL of the main source; None if that is an array."""
        main = self.sources.get(_INPUT, self.sources.get("x"))
        return main if isinstance(main, str) else None

    @property
    def is_named_after_file(self) -> bool:
        """Whether its id is the path or URL of its main source, unlike that of a study's row."""
        return absolute(self.id) == self.file

    def bind(self, recipe: Recipe) -> Recipe:
        """The recipe with its chains reading these sources. An unknown name adds a stream."""
        own = {role: source for role, source in self.sources.items() if role != _INPUT}
        chains = {**{role: Chain() for role in own}, **recipe.named_chains}
        main = None if self.file else self.sources.get(_INPUT, self.sources.get("x"))
        for role, chain in chains.items():
            source = own.get(role, absolute(chain.source) if chain.source else main)
            if isinstance(source, str):
                chains[role] = chain.model_copy(update={"source": source})
            elif source is not None:
                held = HeldSamples.of(source, role, recipe.rate)
                chains[role] = chain.model_copy(update={"source": None, "modality": held})
        sides = {side: chains.pop(side) for side in "xy"}
        return recipe.model_copy(update={**sides, "streams": chains})


def is_file(source: Any) -> bool:
    """Whether a source is a path or URL, and not an array."""
    return isinstance(source, str | os.PathLike)
