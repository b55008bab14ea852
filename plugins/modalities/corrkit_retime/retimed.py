"""An evenly sampled signal, such as a sound, moved in time stretch by stretch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import Field, field_validator
from scipy.ndimage import map_coordinates

from corrkit import Array, ByName, InputError, Modality, Signal, Stretch

_PIECE = 1 << 20  # samples
_MARGIN = 48  # samples after which a spline of the fifth degree has forgotten an edge
_FADE = 0.005  # seconds at a cut, which would click


@dataclass(frozen=True)
class _Run:
    """The samples from `first` to before `end`; sample n is the source's ``speed * n + shift``."""

    first: float
    end: float
    speed: float = 1.0
    shift: float = 0.0

    def source(self, number: float) -> float:
        return self.speed * number + self.shift

    def number(self, source: float) -> float:
        """The first sample that is at or after one of the source's."""
        return float(np.ceil((source - self.shift) / self.speed - 1e-6))

    @property
    def moved(self) -> bool:
        return (self.speed, self.shift) != (1, 0)


def _runs(stretches: Sequence[Stretch], signal: Signal) -> list[_Run]:
    """Runs for all of the signal. Where two would play the same samples, a moved one yields."""
    runs = [_Run(-math.inf, math.inf)]
    for each in sorted(stretches, key=lambda stretch: stretch.start):
        first, end = (float(np.ceil(t * signal.rate - 1e-6)) for t in (each.start, each.end))
        shift = each.offset_at(0) * signal.rate
        run = _Run(first, end, 1 + each.drift, shift if each.drift else round(shift))
        runs[-1:] = replace(runs[-1], end=first), run, _Run(end, math.inf)
    held = round(signal.start * signal.rate), round(signal.stop * signal.rate) + 1
    runs = [run for run in runs if max(run.first, 0) < run.end]
    for number, (left, right) in enumerate(itertools.pairwise(list(runs))):
        if right.moved:
            first = right.number(left.source(left.end))
            runs[number + 1] = replace(right, first=max(right.first, first))
        elif right.first < held[1]:
            end = left.number(right.first)
            runs[number] = replace(runs[number], end=min(left.end, end))
    runs = [
        replace(
            run, first=max(run.first, run.number(held[0])), end=min(run.end, run.number(held[1]))
        )
        for run in runs
    ]
    return [run for run in runs if run.first < run.end]


class _RetimedSignal(Signal):
    def __init__(self, inner: Signal, stretches: Sequence[Stretch]) -> None:
        self.inner, self.rate, self.other_files = inner, inner.rate, inner.other_files
        self._like = inner.read(inner.start, inner.start + 0.5 / inner.rate)
        channels = self._like.size
        if (most := max((each.channel or 0 for each in stretches), default=0)) >= channels:
            raise InputError(f"no channel {most}: it has {channels}, counted from 0")
        self._plans: dict[tuple[_Run, ...], list[int]] = {}
        for channel in range(channels):
            runs = _runs([each for each in stretches if each.channel in (None, channel)], inner)
            self._plans.setdefault(tuple(runs), []).append(channel)
        if not (every := [run for runs in self._plans for run in runs]):
            raise InputError("nothing of it is left at these offsets")
        self._first, self._end = int(min(r.first for r in every)), int(max(r.end for r in every))
        self.start, self.stop = self._first / self.rate, (self._end - 1) / self.rate

    def read(self, start: float, stop: float) -> xr.DataArray:
        return xr.concat(list(self.pieces(start, stop)), "time")

    def pieces(self, start: float, stop: float) -> Iterator[xr.DataArray]:
        numbers = np.ceil(np.array([start, stop]) * self.rate - 1e-6).clip(self._first, self._end)
        first, end = map(int, numbers)
        for begin in range(first, max(end, first + 1), _PIECE):
            yield self._piece(begin, max(begin, min(begin + _PIECE, end)))

    def _piece(self, first: int, end: int) -> xr.DataArray:
        like = self._like
        values = np.zeros((end - first, like.size), np.result_type(like.dtype, np.float32))
        for runs, channels in self._plans.items():
            for number, run in enumerate(runs):
                if len(wanted := np.arange(int(max(first, run.first)), int(min(end, run.end)))):
                    gain = self._faded(wanted, run, runs[:number][-1:], runs[number + 1 :][:1])
                    rows = slice(wanted[0] - first, wanted[-1] + 1 - first)
                    values[rows, channels] = self._samples(run, wanted, channels) * gain[:, None]
        times = np.arange(first, end) / self.rate
        labelled = xr.DataArray(values.reshape(-1, *like.shape[1:]), {"time": times}, like.dims)
        return labelled.assign_coords(
            {k: v for k, v in like.coords.items() if "time" not in v.dims}
        )

    def _faded(
        self, numbers: Array, run: _Run, before: Sequence[_Run], after: Sequence[_Run]
    ) -> Array:
        """Gains that take a moved run down to nothing where it does not join its neighbour."""
        room = np.full(len(numbers), np.inf)
        if run.moved and before and not _joins(before[0], run):
            room = np.minimum(room, numbers + 1 - run.first)
        if run.moved and after and not _joins(run, after[0]):
            room = np.minimum(room, run.end - numbers)
        return np.asarray(np.minimum(room / (_FADE * self.rate), 1))

    def _samples(self, run: _Run, numbers: Array, channels: list[int]) -> Array:
        places = run.speed * numbers + run.shift
        first, end = math.floor(places[0]) - _MARGIN, math.ceil(places[-1]) + _MARGIN
        read = self.inner.read((first - 0.5) / self.rate, (end - 0.5) / self.rate)
        rows = np.round(read["time"].to_numpy() * self.rate).astype(int) - first
        values = np.zeros((end - first, len(channels)), np.result_type(read.dtype, np.float32))
        values[rows] = read.to_numpy().reshape(len(read), self._like.size)[:, channels]
        if run.speed == 1:
            return np.asarray(values[_MARGIN:][: len(numbers)])
        return np.column_stack([map_coordinates(v, [places - first], order=5) for v in values.T])


def _joins(left: _Run, right: _Run) -> bool:
    gap = right.source(right.first) - left.source(left.end)
    return right.first - left.end <= 1 and abs(gap) <= 1


class Retimed(Modality):
    """What another modality opens, with each stretch moved to where it belongs.

    The samples must be evenly spaced. What no stretch covers stays as it is, and what no sample
    is left for becomes 0. A drift changes the pitch, as the wrong clock did.
    """

    name = "retimed"

    modality: Annotated[Modality, ByName()]
    stretches: tuple[Stretch, ...] = Field(default=(), description="How late each stretch is.")

    @field_validator("stretches")
    @classmethod
    def _apart(cls, stretches: tuple[Stretch, ...]) -> tuple[Stretch, ...]:
        for channel in {each.channel for each in stretches}:
            spans = sorted((s.start, s.end) for s in stretches if s.channel in (None, channel))
            if any(stop > start + 1e-9 for (_, stop), (start, _) in itertools.pairwise(spans)):
                raise ValueError("two stretches of one channel overlap")
        return stretches

    def open(self, source: str) -> Signal:
        return _RetimedSignal(self.modality.open(source), self.stretches)
