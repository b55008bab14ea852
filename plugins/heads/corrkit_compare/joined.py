"""Several files as the channels of one signal."""

from __future__ import annotations

import os
import posixpath
from dataclasses import replace
from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import Field

import corrkit
from corrkit import ByName, Clock, FileName, InputError, Modality, Signal


def _labels(files: list[str]) -> list[str]:
    """What tells the files apart: their paths, less the folders that all share and the suffix."""
    paths = [str(corrkit.redacted(file)).replace(os.sep, "/") for file in files]
    shared = len(posixpath.commonpath([f"/{path}" for path in paths]).rstrip("/"))
    paths = [posixpath.normpath(f"/{path}").replace("//", "/")[shared + 1 :] for path in paths]
    stems = [os.path.splitext(path)[0] for path in paths]
    for labels in stems, paths:
        if len(set(labels)) == len(labels):
            return labels
    return [f"{stem} {number}" for number, stem in enumerate(stems, 1)]


class _JoinedSignal(Signal):
    """On the clock of the slowest, over the time that all cover."""

    def __init__(self, signals: list[Signal], files: list[str]) -> None:
        self.signals, self.labels = signals, _labels(files)
        self.other_files = (*files[1:], *(name for each in signals for name in each.other_files))
        slowest = min(signals, key=lambda signal: signal.rate)
        whole = replace(corrkit.clock_of(corrkit.extract(slowest)), epoch=None)
        whole = replace(whole, origin=slowest.start, first=0)
        self.clock = whole.between(max(s.start for s in signals), min(s.stop for s in signals))
        self.start, self.stop, self.rate = self.clock.start, self.clock.stop, self.clock.rate

    def read(self, start: float, stop: float) -> xr.DataArray:
        near = self.clock.between(max(start, self.start), min(stop, self.stop))
        clock = near if len(near) else self.clock[:1]
        parts = [
            self._channels(*each, clock) for each in zip(self.signals, self.labels, strict=True)
        ]
        block = xr.concat(parts, "channel").assign_coords(time=clock.times)
        return block[slice(*np.searchsorted(clock.times, [start, stop]))]

    @staticmethod
    def _channels(signal: Signal, label: str, clock: Clock) -> xr.DataArray:
        stream = corrkit.extract(signal, clock=clock)
        if set(stream.dims) - {"time", "channel", "feature"} or stream.sizes["feature"] > 1:
            raise InputError(f"{label} holds more than plain channels; compare it with one file")
        values = stream.to_numpy().reshape(len(clock), -1)
        names = [f"{label}.{n}" for n in stream["channel"].data] if values.shape[1] > 1 else [label]
        return xr.DataArray(values, {"channel": names}, ("time", "channel"))


class Joined(Modality):
    """The channels of the input and of further files, on the clock of the slowest."""

    name = "joined"

    files: tuple[FileName, ...] = Field(description="Those that follow the input.")
    modalities: tuple[Annotated[Modality, ByName()], ...] = Field(
        default=(), description="One for the input and each file; by default, by their suffixes."
    )

    def open(self, source: str) -> Signal:
        files = [source, *self.files]
        openers = self.modalities or tuple(map(corrkit.modality_for, files))
        signals = [opener.open(file) for opener, file in zip(openers, files, strict=True)]
        return _JoinedSignal(signals, files)
