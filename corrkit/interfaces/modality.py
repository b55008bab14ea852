"""Modalities: from a file to samples with their true timestamps."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from corrkit.errors import UsageError
from corrkit.hooks import Kind
from corrkit.interfaces.component import Component, build


class Signal(ABC):
    """An opened source. It must pickle, as workers read from it: hold no open file.

    Attributes
    ----------
    start, stop : float
        The times of the first and the last sample, in seconds.
    rate : float
        The usual number of samples per second.
    other_files : tuple of str
        Files besides the source that it reads, so that the cache notices when they change.
    """

    start: float
    stop: float
    rate: float
    other_files: tuple[str, ...] = ()

    @abstractmethod
    def read(self, start: float, stop: float) -> xr.DataArray:
        """The samples with ``start <= time < stop``, perhaps none; either bound may be infinite.

        The first dim is ``time``, in order and with true timestamps. NaN means missing.
        """

    def pieces(self, start: float, stop: float) -> Iterator[xr.DataArray]:
        """The same samples in one or more consecutive pieces. Override it if they are large."""
        yield self.read(start, stop)


class ArraySignal(Signal):
    """A signal over a DataArray, in memory or lazy, whose ``time`` is in seconds."""

    def __init__(self, samples: xr.DataArray, rate: float | None = None) -> None:
        times = samples["time"].to_numpy()
        self.samples = samples
        self.start, self.stop = float(times[0]), float(times[-1])
        self.rate = rate or (1 / float(np.median(np.diff(times))) if len(times) > 1 else 1.0)

    def read(self, start: float, stop: float) -> xr.DataArray:
        first, last = np.searchsorted(self.samples["time"].to_numpy(), [start, stop])
        return self.samples[first:last].compute()


class Modality(Component):
    """A kind of source, such as video, sound or a table of sensor readings."""

    kind: ClassVar[Kind] = "modality"
    dims: ClassVar[tuple[str, ...]] = ()
    """The names of a sample's axes. Plain arrays that are pushed live get as many as they need."""

    @abstractmethod
    def open(self, source: str) -> Signal:
        """Look at a path or URL, reading as little as possible.

        Raises `corrkit.InputError` with the cause if it cannot be used; the core adds its name.
        """

    def save(
        self, path: Path, pieces: Iterable[xr.DataArray], along_with: Signal | None = None
    ) -> None:
        """Write samples as a new file, with a second signal (a video's sound) if it holds one."""
        raise UsageError(f"the modality {self.name!r} cannot write files")


def modality(name: str, /, **parameters: Any) -> Modality:
    """The modality with this name and these parameters."""
    return build(Modality, {"name": name, **parameters})  # type: ignore[type-abstract]
