"""The input of one side: its samples are checked, given their times, and held."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import InputError
from corrkit.interfaces.component import Array
from corrkit.scoring.tracker import plain
from corrkit.streams.blocks import VALUES, Columns, columns_of, moving_coords
from corrkit.streams.online import RowBuffer

_FOREVER = 1e12  # seconds


@dataclass(frozen=True)
class CheckedSamples:
    """Checked samples, and what the buffer's `anchor` and `counted` become with them."""

    columns: Columns
    times: Array
    anchor: float
    counted: int
    labels: xr.DataArray | None
    """For the first samples: none of them, with their dims and coordinates."""


@dataclass
class InputBuffer:
    """The samples of one side that are still needed, and how far they have come."""

    name: str
    rate: float
    samples: RowBuffer | None = None
    start: float = math.inf
    """The time of the first sample ever pushed."""
    latest: float = -math.inf
    closed: float = -math.inf
    """Samples up to this time are no longer waited for."""
    anchor: float = 0.0
    """The last time that was given; samples that bring none are counted on from it."""
    counted: int = 0

    @property
    def stop(self) -> float:
        """With `start` and `rate`, this makes it an extent that a clock can follow."""
        return self.start + _FOREVER

    @property
    def horizon(self) -> float:
        """The time up to which the samples are complete."""
        return max(self.latest, self.closed)

    def checked(
        self, given: Any, time: Array | None, dims: tuple[str, ...]
    ) -> CheckedSamples | None:
        """Check samples with a modality's `dims`, and change nothing; None if there are none."""
        if isinstance(given, xr.DataArray):
            given = self._in_order(given)
        values = plain(given)
        if not values.ndim:
            values = values[None]
        if not len(values):
            return None
        if values.dtype.kind not in "biuf" or not values.size:
            raise InputError(
                f"{self.name} must hold real numbers, not {values.dtype}{values.shape}"
            )
        if self.samples and values.shape[1:] != self.samples.template.shape[1:]:
            raise InputError(
                f"the samples of {self.name} were shaped {self.samples.template.shape[1:]}, "
                f"and now {values.shape[1:]}; the first axis is time, also for a single sample"
            )
        times, anchor, counted = self._timed(len(values), time)
        if not np.isfinite(times).all() or (times[1:] <= times[:-1]).any():
            raise InputError(f"the times of {self.name} must be finite, and must increase")
        if times[0] <= self.latest:
            raise InputError(
                f"the times of {self.name} must increase, and {times[0]:.6f} s comes after "
                f"{self.latest:.6f} s"
            )
        columns = (columns_of(given) if isinstance(given, xr.DataArray) else {}) | {VALUES: values}
        labels = None if self.samples else _labels(given, values, dims)
        return CheckedSamples(columns, times, anchor, counted, labels)

    def add(self, new: CheckedSamples) -> int:
        """Hold a copy of samples. Returns how many of them came too late for that."""
        if self.samples is None:
            assert new.labels is not None
            self.samples, self.start = RowBuffer(new.labels), float(new.times[0])
        late = int(np.searchsorted(new.times, self.closed, "right"))
        self.samples.append({k: v[late:] for k, v in new.columns.items()}, new.times[late:])
        self.latest, self.anchor, self.counted = float(new.times[-1]), new.anchor, new.counted
        return late

    def _in_order(self, given: xr.DataArray) -> xr.DataArray:
        if "time" not in given.dims:
            given = given.expand_dims("time")
        if self.samples is None:
            return given.transpose("time", ...)
        first = self.samples.template
        same = (
            index.equals(given.indexes.get(dim))
            for dim, index in first.indexes.items()
            if dim != "time"
        )
        if (
            {*given.dims} != {*first.dims}
            or not all(same)
            or moving_coords(first).keys() - given.coords
        ):
            raise InputError(f"the dims or the labels of {self.name} differ from those before")
        return given if given.dims == first.dims else given.transpose(*first.dims)

    def _timed(self, count: int, time: Array | None) -> tuple[Array, float, int]:
        if time is not None and time.ndim:
            if time.shape != (count,):
                raise InputError(f"{self.name} has {count} samples, and {time.size} times")
            return time, float(time[-1]), 1
        anchor, done = (self.anchor, self.counted) if time is None else (float(time), 0)
        return anchor + np.arange(done, done + count) / self.rate, anchor, done + count


def _labels(given: Any, values: Array, dims: tuple[str, ...]) -> xr.DataArray:
    if isinstance(given, xr.DataArray):
        return given[:0].copy(data=values[:0].copy()).assign_coords(time=np.empty(0))
    if values.ndim > 1 + len(dims):
        dims = (*(f"cell_{axis}" for axis in range(values.ndim - 2)), "feature")
    return xr.DataArray(
        values[:0].copy(), {"time": np.empty(0)}, ("time", *dims[: values.ndim - 1])
    )
