"""Several streams as one, for a measure whose parts read different features."""

from __future__ import annotations

import functools
import operator
from typing import Any

import xarray as xr

from corrkit.errors import InputError
from corrkit.streams.arrays import as_stream
from corrkit.streams.blocks import SEGMENT_START

STREAM = "stream"
"""The coordinate that says which stream each feature came from."""


def stacked(**streams: Any) -> xr.DataArray:
    """Join streams along ``feature``, each under a name that the measure ``on`` can choose.

    Parameters
    ----------
    **streams : DataArray, pandas object or array
        On the same times. Their cell dims broadcast by name.

    Returns
    -------
    DataArray
        With the coordinate ``stream`` along ``feature``.

    Examples
    --------
    >>> stacked(x=[1.0, 2.0], size=[[1, 2], [3, 4]])["stream"].values.tolist()
    ['x', 'size', 'size']
    """
    given = [as_stream(stream, name) for name, stream in streams.items()]
    bare = [v.drop_vars([k for k, c in v.coords.items() if "feature" in c.dims]) for v in given]
    try:
        parts = xr.broadcast(
            *xr.align(*bare, join="exact", exclude=["feature"]), exclude=["feature"]
        )
    except ValueError:
        shapes = "; ".join(f"{k} is {dict(v.sizes)}" for k, v in zip(streams, given, strict=True))
        raise InputError(
            f"streams that are joined need the same times and cells: {shapes}"
        ) from None
    joined = xr.concat(parts, "feature", coords="minimal", compat="override")
    coords: dict[str, Any] = {
        STREAM: ("feature", [k for k, v in zip(streams, given, strict=True) for _ in v["feature"]])
    }
    if marks := [v[SEGMENT_START].variable for v in given if SEGMENT_START in v.coords]:
        coords[SEGMENT_START] = functools.reduce(operator.or_, marks)
    return joined.assign_coords(coords).transpose("time", ..., "feature")
