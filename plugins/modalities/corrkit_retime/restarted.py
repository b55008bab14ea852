"""Any modality's signal on a clock of its own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import Field

from corrkit import ByName, Modality, Signal


class _Moved(Signal):
    def __init__(self, inner: Signal, start: float) -> None:
        self.inner, self.other_files = inner, inner.other_files
        self.start, self.stop, self.rate = start, inner.stop - inner.start + start, inner.rate

    def read(self, start: float, stop: float) -> xr.DataArray:
        return xr.concat(list(self.pieces(start, stop)), "time")

    def pieces(self, start: float, stop: float) -> Iterator[xr.DataArray]:
        # A sample more at each end, since moving a time rounds it.
        by, spare = self.inner.start - self.start, 1 / self.rate
        for piece in self.inner.pieces(start + by - spare, stop + by + spare):
            times = piece["time"].to_numpy() - self.inner.start + self.start
            yield piece.assign_coords(time=times)[slice(*np.searchsorted(times, [start, stop]))]


class Restarted(Modality):
    """What another modality opens, moved in time so that its first sample is at `start`."""

    name = "restarted"

    modality: Annotated[Modality, ByName()]
    start: float = Field(default=0.0, description="In seconds.")

    def open(self, source: str) -> Signal:
        return _Moved(self.modality.open(source), self.start)
