"""Streams: DataArrays with dims (time, *cells, feature), and lazy ways to read and make them."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from corrkit import engine
from corrkit.clock import Clock
from corrkit.errors import InputError
from corrkit.interfaces.component import Array
from corrkit.interfaces.modality import Signal

_SAMPLE_BYTES = 64 << 20
_SAMPLE_FRAMES = 256, 16_384  # least and most
_SAMPLE_STRETCHES = 16
_BLOCK_FRAMES = 1500


def as_stream(data: Any, what: str = "the stream") -> xr.DataArray:
    """Give an array or a DataArray the dims (time, *cells, feature), without reading it.

    With no dim called ``feature`` a DataArray has one feature, and so has a 1-D array. The index
    of a pandas object is its time, unless it holds whole numbers.
    """
    if isinstance(data, Signal | str | os.PathLike):
        raise InputError(f"{what} is no stream yet: corrkit.extract makes one of an opened signal")
    if isinstance(data, xr.Dataset):
        raise InputError(f"{what} is a Dataset; pass one of its variables, {list(data)}")
    if isinstance(data, pd.Series | pd.DataFrame):
        times = {"time": data.index.rename("time")} if data.index.dtype.kind in "fmM" else {}
        data = _named(_as_array(data, what), what).assign_coords(times)
    elif not isinstance(data, xr.DataArray):
        data = _named(_as_array(data, what), what)
    if "time" not in data.dims:
        raise InputError(f"{what} has no dim called 'time'; its dims are {data.dims}")
    if data.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold real numbers, not {data.dtype}")
    if 0 in data.shape:
        raise InputError(f"{what} is empty: its shape is {data.shape}")
    if "feature" not in data.dims:
        data = data.expand_dims("feature", axis=-1)
    ordered = data.dims[0] == "time" and data.dims[-1] == "feature"
    stream: xr.DataArray = data if ordered else data.transpose("time", ..., "feature")
    return stream


def _named(array: Any, what: str) -> xr.DataArray:
    if array.ndim == 0 or not all(size >= 0 for size in array.shape):
        raise InputError(f"{what} needs a known shape (time, *cells, feature), not {array.shape}")
    cells = [f"cell_{axis}" for axis in range(array.ndim - 2)]
    return xr.DataArray(array, dims=["time", *cells, "feature"][: array.ndim])


def _as_array(data: Any, what: str) -> Any:
    if type(data).__module__.startswith("zarr."):
        import dask.array

        return dask.array.from_zarr(data)
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data * 1.0, np.nan)
    try:
        if isinstance(data, pd.Series | pd.DataFrame):
            return data.to_numpy(float, na_value=np.nan)
        return data if hasattr(data, "dask") else np.asarray(data)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array of numbers: {error}") from None


def first_date(stream: xr.DataArray) -> np.datetime64 | None:
    """The first time of a stream whose times are dates; in UTC if they have a zone."""
    times = stream.indexes["time"]
    return np.datetime64(times[0].to_datetime64()) if isinstance(times, pd.DatetimeIndex) else None


def in_seconds(stream: xr.DataArray, zero: np.datetime64 | None) -> xr.DataArray:
    """The stream with its times in seconds; dates count from `zero`, which an attribute keeps."""
    times = stream.indexes["time"]
    if isinstance(times, pd.DatetimeIndex) and zero is not None:
        times = (times.tz_convert(None) if times.tz else times) - zero
        stream = stream.assign_attrs(time_zero=str(zero))
    if isinstance(times, pd.TimedeltaIndex):
        stream = stream.assign_coords(time=times.to_numpy() / np.timedelta64(1, "s"))
    if (
        stream["time"].dtype.kind not in "iuf"
        or not (np.diff(stream["time"].data.astype(float)) > 0).all()
    ):
        raise InputError("a stream's times must be numbers or dates, and must increase")
    return stream


def clock_of(stream: xr.DataArray) -> Clock:
    """The clock of a stream whose frames are evenly spaced."""
    if (clock := Clock.fit(stream["time"].to_numpy().astype(float))) is None:
        raise InputError("the stream's times are not evenly spaced; corrkit.align resamples them")
    return clock


def frame_bytes(stream: xr.DataArray | xr.Variable) -> int:
    """The size of one frame."""
    return math.prod(stream.shape[1:]) * stream.dtype.itemsize


def block_rows(stream: xr.DataArray) -> list[slice]:
    """The blocks in which a stream is computed and stored."""
    most = engine.BLOCK_BYTES // frame_bytes(stream)
    frames = max(_BLOCK_FRAMES, most // 256)  # tiny frames would make too many tasks
    return engine.blocks(len(stream), min(most, frames))


def in_blocks(stream: xr.DataArray) -> Iterator[xr.DataArray]:
    """A stream of any length as consecutive blocks in memory."""
    return (stream[rows].compute() for rows in block_rows(stream))


def sample_rows(count: int, bytes_each: int) -> list[slice]:
    """The rows on which a recording is calibrated: all of them, or stretches spread evenly."""
    most = int(np.clip(_SAMPLE_BYTES // bytes_each, *_SAMPLE_FRAMES))
    if count <= most:
        return [slice(0, count)]
    length = most // _SAMPLE_STRETCHES
    starts = np.linspace(0, count - length, _SAMPLE_STRETCHES).astype(int).tolist()
    return [slice(start, start + length) for start in starts]


def sample_of(stream: xr.DataArray) -> xr.DataArray:
    """The calibration sample of a stream, in memory."""
    rows = sample_rows(len(stream), frame_bytes(stream))
    tasks = [functools.partial(np.asarray, stream.variable[some]) for some in rows]
    values = joined(list(engine.gather(tasks)))
    times = stream["time"].to_numpy()
    return like(stream[0], values, np.concatenate([times[some] for some in rows]))


def joined(pieces: list[Any]) -> Array:
    """Consecutive pieces as one array in memory, with no copy if there is only one."""
    return np.asarray(pieces[0]) if len(pieces) == 1 else np.concatenate(pieces)


def like(frame: xr.DataArray, values: Any, times: Array) -> xr.DataArray:
    """A stream of `values` at `times`, with the dims and coordinates of one frame."""
    coords = {name: c.variable for name, c in frame.coords.items() if name != "time"}
    return xr.DataArray(values, {"time": times, **coords}, ("time", *frame.dims))


@dataclass(frozen=True)
class Rows:
    """Reads a stream by its clock. It holds no array of times, so it is cheap to send."""

    clock: Clock
    variable: xr.Variable
    frame: xr.DataArray

    @classmethod
    def of(cls, stream: xr.DataArray, clock: Clock | None = None) -> Rows:
        """Wrap a stream; give the clock if it is known, so that its ticks stay exact."""
        blank = np.broadcast_to(np.zeros((), stream.dtype), stream.shape[1:])
        frame = stream[0].drop_vars("time", errors="ignore").copy(deep=False, data=blank)
        return cls(clock or clock_of(stream), stream.variable, frame)

    def read(self, rows: slice) -> xr.DataArray:
        """Some rows, in memory; those beyond either end are left out."""
        rows = slice(max(0, rows.start), max(0, rows.stop))
        return like(self.frame, self.variable[rows].to_numpy(), self.clock[rows].times)


class _Computed(BackendArray):
    """An array whose rows a function computes on demand."""

    def __init__(self, compute: Callable[[slice], Any], count: int, frame: xr.DataArray) -> None:
        self.compute, self.shape, self.dtype = compute, (count, *frame.shape), frame.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Array:
        rows = range(self.shape[0])[key[0]]
        if isinstance(rows, int):
            return np.asarray(np.asarray(self.compute(slice(rows, rows + 1)))[(0, *key[1:])])
        if not rows:
            return np.empty((0, *self.shape[1:]), self.dtype)[(slice(None), *key[1:])]
        values = np.asarray(self.compute(slice(rows[0], rows[-1] + 1)), self.dtype)
        return values[(slice(None, None, rows.step), *key[1:])]


def lazy_stream(compute: Callable[[slice], Any], clock: Clock, frame: xr.DataArray) -> xr.DataArray:
    """A stream that computes just the rows that are read, each time they are read.

    `compute` takes a slice of rows and must pickle; `frame` shows one row's dims, coordinates
    and dtype.
    """
    return like(
        frame, indexing.LazilyIndexedArray(_Computed(compute, len(clock), frame)), clock.times
    )
