"""A recording: an id, and the files or arrays that its streams are made of."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from dask.tokenize import tokenize
from pydantic import PrivateAttr

from corrkit.errors import InputError, UsageError
from corrkit.interfaces.modality import ArraySignal, Modality, Signal
from corrkit.io.sources import absolute
from corrkit.recipes.model import Chain, Recipe
from corrkit.streams.arrays import as_stream, in_seconds
from corrkit.timebase.dates import Epoch

_INPUT = "input"


class HeldSamples(Modality):
    """An array that stands in for a file."""

    name = "array"

    content: str
    """A digest of the array, which makes it part of every key."""
    _samples: xr.DataArray = PrivateAttr()

    @classmethod
    def of(cls, data: Any, role: str, rate: float | None) -> HeldSamples:
        """Hold an array. If it has no times, `rate` gives them."""
        samples = data if isinstance(data, xr.DataArray) else as_stream(data, role)
        if isinstance(data, pd.DataFrame):
            samples = samples.rename(feature="channel").assign_coords(channel=[*map(str, data)])
        if "time" not in samples.coords:
            if rate is None or "time" not in samples.dims:
                raise InputError(f"{role} has no times; give it a time coordinate, or set a rate")
            samples = samples.assign_coords(time=np.arange(samples.sizes["time"]) / rate)
        in_seconds(samples, Epoch.of(samples.indexes["time"]))  # refuses times out of order
        held = cls(content=tokenize(samples))
        held._samples = samples.transpose("time", ...)
        return held

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HeldSamples) and other.content == self.content

    def __hash__(self) -> int:
        return hash(self.content)

    def open(self, source: str) -> Signal:
        return ArraySignal(self._samples)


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
        found = {role: absolute(v) if _is_file(v) else v for role, v in self.sources.items()}
        object.__setattr__(self, "sources", found)

    @classmethod
    def of(cls, given: Recording | str | os.PathLike[str]) -> Recording:
        """A recording itself, or the recording that one file holds."""
        return given if isinstance(given, Recording) else cls(os.fspath(given), {_INPUT: given})

    @property
    def file(self) -> str | None:
        """The path or URL of the main source; None if that is an array."""
        main = self.sources.get(_INPUT, self.sources.get("x"))
        return main if isinstance(main, str) else None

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


def _is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)
