"""Streams as users hold them: DataArrays with dims (time, *cells, feature)."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from corrkit.errors import InputError
from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.modality import Signal
from corrkit.streams.blocks import times_of
from corrkit.streams.readers import Reader, reader_of
from corrkit.timebase.clock import Clock
from corrkit.timebase.dates import Epoch, to_seconds

Result = TypeVar("Result")

_WAVE = 4  # calls for each worker whose results are in hand together
_TIME_NAMES = "time", "t", "timestamp", "date", "datetime"


def as_stream(data: Any, what: str = "the stream") -> xr.DataArray:
    """Give an array or a DataArray the dims (time, *cells, feature), without reading it.

    With no dim called ``feature`` a DataArray has one feature, and so has a 1-D array. A pandas
    object has the times that `indexed_by_time` finds.
    """
    if isinstance(data, Signal | str | os.PathLike):
        raise InputError(f"{what} is no stream yet: corrkit.extract makes one of an opened signal")
    if isinstance(data, xr.Dataset):
        raise InputError(f"{what} is a Dataset; pass one of its variables, {list(data)}")
    if isinstance(data, pd.Series | pd.DataFrame):
        table = indexed_by_time(data, what)
        times = {"time": table.index.rename("time")} if _holds_times(table.index) else {}
        data = _named(_as_array(table, what), what).assign_coords(times)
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


def indexed_by_time(data: pd.Series | pd.DataFrame, what: str) -> pd.DataFrame:
    """A table whose index is its times, if it has any, and whose columns are only its readings.

    The times are the index if that holds more than row numbers, and otherwise a column. Left among
    the readings, they would make any two tables rise together.
    """
    table = data.to_frame(0) if isinstance(data, pd.Series) else data
    if table.index.dtype.kind in "iu" and str(table.index.name).lower() in _TIME_NAMES:
        table = table.set_axis(table.index.astype(float))
    named = [name for name, column in table.items() if _is_named_as_time(name, column)]
    dated = [name for name, kind in table.dtypes.items() if kind.kind in "Mm"]
    readings, clocks = table.drop(columns=[*named, *dated]), named or dated
    if not clocks or _holds_times(table.index):
        return readings
    times = table[clocks[0]]
    if len(clocks) > 1 or times.dtype.kind not in "iufMm":
        found = (f"{name!r} ({kind})" for name, kind in table.dtypes.items() if name in clocks)
        raise InputError(
            f"{what} needs one column of times, in seconds or from pandas.to_datetime, and has "
            + ", ".join(found)
        )
    return readings.set_axis(pd.Index(times.astype(float) if times.dtype.kind in "iu" else times))


def _holds_times(index: pd.Index) -> bool:
    return index.dtype.kind in "fmM" or bool(len(index) and Epoch.of(index))


def _is_named_as_time(name: Any, column: pd.Series) -> bool:
    """A column ``t`` that does not keep rising is a reading, such as a temperature."""
    if str(name).lower() != "t" or column.dtype.kind not in "iuf":
        return str(name).lower() in _TIME_NAMES
    steps = np.diff(column.to_numpy(float, na_value=np.nan))
    return bool((steps < 0).sum() < 0.1 * (steps > 0).sum())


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
        if isinstance(data, pd.DataFrame):
            return data.to_numpy(float, na_value=np.nan)
        return data if hasattr(data, "dask") else np.asarray(data)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array of numbers: {error}") from None


def in_seconds(stream: xr.DataArray, epoch: Epoch | None) -> xr.DataArray:
    """The stream with its times as seconds; dates count from `epoch`."""
    times = to_seconds(index := stream.indexes["time"], epoch)
    if not (np.diff(times) > 0).all():
        raise InputError("a stream's times must be numbers or dates, and must increase")
    return stream if index.dtype == float else stream.assign_coords(time=times)


def clock_of(stream: xr.DataArray) -> Clock:
    """The clock of a stream, on which `extract` can put another.

    Parameters
    ----------
    stream : DataArray
        Its times, in seconds or dates, must be evenly spaced.

    Returns
    -------
    Clock
    """
    epoch = Epoch.of(index := stream.get_index("time"))
    if (clock := Clock.fit(to_seconds(index, epoch))) is None:
        raise InputError("the stream's times are not evenly spaced; corrkit.align resamples them")
    return replace(clock, epoch=epoch)


def reader_for(stream: xr.DataArray) -> Reader:
    """The reader of any array over time. Its blocks' times are row numbers."""
    return reader_of(stream.transpose("time", ...), Clock(0.0, 1.0, stream.sizes["time"]))


def _at_times(block: xr.DataArray, times: Any) -> xr.DataArray:
    return block.assign_coords(time=times)


def _block_calls(stream: xr.DataArray, rows: Sequence[slice] | None) -> list[Call[xr.DataArray]]:
    reader, times = reader_for(stream), stream.get_index("time")
    spans = reader.blocks if rows is None else rows
    return [Call(_at_times, reader.call(some), times[some]) for some in spans]


def in_blocks(stream: xr.DataArray, rows: Sequence[slice] | None = None) -> Iterator[xr.DataArray]:
    """Go through a stream of any length in bounded memory.

    Parameters
    ----------
    stream : DataArray
        Any array with a dim ``time``.
    rows : sequence of slice, optional
        The rows of each block, such as `segments_of` gives. By default, all in equal blocks.

    Yields
    ------
    DataArray
        Each block, in memory.
    """
    return scheduling.gather(_block_calls(stream, rows), wave=1)


def map_blocks(
    function: Callable[..., Result], *streams: tuple[xr.DataArray, Sequence[slice]], stage: str = ""
) -> Iterator[Result]:
    """Call a function on blocks of some streams, on the workers.

    Parameters
    ----------
    function : callable
        Takes a block of each stream, in memory. A few of its results are held at a time.
    *streams : (DataArray, sequence of slice)
        Any array with a dim ``time``, and its rows for each call.
    stage : str
        Labels the progress bar.

    Yields
    ------
    object
        Each call's result, in order.
    """
    blocks = [_block_calls(stream, rows) for stream, rows in streams]
    calls = [Call(function, *each) for each in zip(*blocks, strict=True)]
    return scheduling.gather(calls, stage, wave=_WAVE)


def sample_of(stream: xr.DataArray) -> xr.DataArray:
    """The frames on which a stream is calibrated.

    Parameters
    ----------
    stream : DataArray
        Any array with a dim ``time``.

    Returns
    -------
    DataArray
        In memory: every frame, or beyond 16,384 frames or 64 MB, 16 stretches spread evenly.
    """
    sample = scheduling.run(reader_for(stream).sample())
    return _at_times(sample, stream.get_index("time")[times_of(sample).astype(int)])
