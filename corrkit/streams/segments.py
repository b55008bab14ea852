"""Segments: spans of a stream, such as shots or trials, that no window or filter crosses."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import InputError, UsageError
from corrkit.streams.arrays import as_stream, reader_for
from corrkit.streams.blocks import SEGMENT_START, segment_rows


def segmented(stream: Any, spans: Iterable[tuple[Any, Any]]) -> xr.DataArray:
    """Divide a stream into segments, such as the trials of an experiment.

    The segments travel with the stream, as its boolean coordinate ``segment_start``. No filter,
    window or surrogate then reaches from one into another.

    Parameters
    ----------
    stream : DataArray or array
        With a ``time`` coordinate; a plain array's times are its row numbers.
    spans : iterable of (start, stop)
        Each holds the frames with ``start <= time < stop``, in seconds or dates.

    Returns
    -------
    DataArray
        The stream, with NaN in the frames that lie in no span.

    Examples
    --------
    >>> segments_of(segmented(np.arange(10.0), [(0, 4), (4, 10)]))
    [slice(0, 4, None), slice(4, 10, None)]
    """
    data = as_stream(stream)
    index = data.get_index("time")
    starts, inside = np.zeros(len(data) + 1, bool), np.zeros(len(data), bool)
    for start, stop in spans:
        try:
            first, end = (int(index.searchsorted(time)) for time in (start, stop))
        except (TypeError, ValueError) as error:
            raise UsageError(f"{start!r} and {stop!r} are not times of this stream") from error
        if first >= end or inside[first:end].any():
            cause = "holds no frame" if first >= end else "overlaps another"
            raise InputError(f"the segment from {start} to {stop} {cause}")
        starts[[first, end]], inside[first:end] = True, True
    data = data if inside.all() else data.where(xr.DataArray(inside, dims="time"))
    return data.assign_coords({SEGMENT_START: ("time", starts[:-1])})


def segments_of(stream: xr.DataArray) -> list[slice]:
    """The rows of each segment of a stream.

    Parameters
    ----------
    stream : DataArray
        Any stream, or scores over time.

    Returns
    -------
    list of slice
        One slice of all rows, if the stream has no coordinate ``segment_start``.
    """
    return segment_rows(reader_for(stream).segment_starts())
