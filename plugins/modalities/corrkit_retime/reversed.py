"""The wrong-sound control: the same signal, backwards."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import Field

import corrkit
from corrkit import ByName, Modality, Signal

_PIECE = 1 << 20  # values


class _Backwards(Signal):
    def __init__(self, forwards: Signal) -> None:
        self.forwards = forwards
        self.start, self.stop, self.rate = forwards.start, forwards.stop, forwards.rate
        self.other_files = forwards.other_files

    def read(self, start: float, stop: float) -> xr.DataArray:
        mirror, step = self.start + self.stop, 1 / self.rate
        samples = self.forwards.read(mirror - stop - step, mirror - start + step)[::-1]
        times = mirror - samples["time"].to_numpy()
        first, last = np.searchsorted(times, [start, stop])
        return samples.assign_coords(time=times)[first:last]

    def pieces(self, start: float, stop: float) -> Iterator[xr.DataArray]:
        step = 1 / self.rate
        start, stop = max(start, self.start - step), min(stop, self.stop + step)
        each = self.forwards.read(self.start, self.start + step / 2).size
        length = max(1.0, _PIECE / max(1, each) * step)
        while True:
            yield self.read(start, min(stop, start + length))
            if (start := start + length) >= stop:
                return


class Reversed(Modality):
    """Another modality's signal played backwards: as loud and as varied, but never in time."""

    name = "reversed"

    of: Annotated[Modality, ByName()] = Field(
        default_factory=lambda: corrkit.modality("audio"),
        description="The modality that opens the source; audio by default.",
    )

    def open(self, source: str) -> Signal:
        return _Backwards(self.of.open(source))
