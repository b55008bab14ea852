"""NumPy, NetCDF and zarr files: each variable along time gives a column for each of its places."""

from __future__ import annotations

import itertools
import math
import re
import zipfile
from abc import abstractmethod
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field

from corrkit import Array, InputError, is_url, locate, open_source
from corrkit_table.columns import Column, Sheet
from corrkit_table.reading import Columnar
from corrkit_table.timing import names_a_time

_MOST_COLUMNS = 10_000
_UNNAMED = ""


class _Arrays(Columnar):
    along: str | None = Field(
        default=None,
        description="The dim, or the axis from 0, that time runs along, if that is not plain.",
    )

    @abstractmethod
    def variables(self, source: str) -> xr.Dataset:
        """The file's arrays, read as late as possible."""

    def sheet(self, source: str) -> Sheet:
        try:
            data = self.variables(source)
        except InputError:
            raise
        except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"it cannot be read as {self.name}: {error}") from None
        dim = self._time_dim(data)
        timed = {
            str(name): variable.transpose(dim, ...)
            for name, variable in data.variables.items()
            if dim in variable.dims and variable.dtype.kind in "biufMm"
        }
        if (count := sum(math.prod(v.shape[1:]) for v in timed.values())) > _MOST_COLUMNS:
            raise InputError(f"it holds {count} series, and at most {_MOST_COLUMNS} can be read")
        columns: list[Column] = []
        homes: list[tuple[str, int]] = []
        alone = sum(name in data.data_vars and v.ndim > 1 for name, v in timed.items()) == 1
        for name, variable in timed.items():
            labels = itertools.product(*(_labels(data, other) for other in variable.dims[1:]))
            for inner, parts in enumerate(labels):
                columns.append(_column(len(columns), name, parts, variable, alone, name == dim))
                homes.append((name, inner))

        def values(rows: slice, places: list[int]) -> Array:
            blocks = {name: _floats(timed[name][rows]) for name in {homes[at][0] for at in places}}
            return np.stack([blocks[homes[at][0]][:, homes[at][1]] for at in places], axis=1)

        return Sheet(columns, data.sizes[dim], values, grouped="feature" in data.dims)

    def _time_dim(self, data: xr.Dataset) -> Hashable:
        if self.along is not None and self.along in data.dims:
            return self.along
        timed = {
            variable.dims[0]
            for name, variable in data.variables.items()
            if variable.ndim == 1 and (variable.dtype.kind in "Mm" or _is_time(name))
        }
        dims = timed or set(filter(_is_time, data.dims)) or set(data.dims)
        if len(dims) != 1 or (self.along is not None and "time" not in dims):
            choices = ", ".join(map(str, data.dims)) or "none"
            raise InputError(
                f"pass --along with the dim that time runs along; its dims are {choices}"
            )
        return dims.pop()


def _is_time(name: Hashable) -> bool:
    return names_a_time(Column(0, str(name)))


def _labels(data: xr.Dataset, dim: Hashable) -> list[str]:
    if dim in data.coords and data.indexes[dim].is_unique:
        return [str(label) for label in data[dim].to_numpy().astype(str)]
    return [str(position + 1) for position in range(data.sizes[dim])]


def _column(
    place: int, name: str, parts: tuple[str, ...], variable: xr.Variable, alone: bool, index: bool
) -> Column:
    path = [*([] if alone and parts else [name]), *parts]
    group = ".".join(path[:-1]) or (name if parts else "")
    unit = "s" if variable.dtype.kind == "m" else str(variable.attrs.get("units", ""))
    aliases = [".".join([name, *parts])]
    if not parts and (index or _is_time(name)):
        aliases += [
            f"time {unit}" if re.fullmatch(r"\w+", unit) or variable.dtype.kind == "m" else ""
        ]
    label = ".".join(path) or "1"
    kind: Any = "date" if variable.dtype.kind == "M" else "number"
    return Column(place, label, (*aliases, label), group, kind)


def _floats(variable: xr.Variable) -> Array:
    values = variable.to_numpy().reshape(variable.shape[0], math.prod(variable.shape[1:]))
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    seconds = values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values.astype(float)
    return np.where(np.isfinite(seconds), seconds, np.nan)


class Numpy(_Arrays):
    """``.npy`` shaped (time), (time, channel) or (time, channel, feature); records; ``.npz``."""

    name = "numpy"

    def variables(self, source: str) -> xr.Dataset:
        if is_url(source):
            with open_source(source) as file:
                arrays = _named(np.load(file, allow_pickle=False))
        else:
            arrays = _named(np.load(locate(source)[1], mmap_mode="r", allow_pickle=False))
        return _unlabelled(arrays, self.along)


def _named(loaded: Any) -> dict[str, Any]:
    if isinstance(loaded, np.ndarray):
        return {name: loaded[name] for name in loaded.dtype.names or ()} or {_UNNAMED: loaded}
    with loaded:
        return dict(loaded)


def _unlabelled(arrays: dict[str, Any], along: str | None) -> xr.Dataset:
    """Name the axes of plain arrays. Those of another length than the longest are left out."""
    arrays = {name: array for name, array in arrays.items() if array.ndim}
    if not arrays or not (along or "0").isdecimal():
        raise InputError("--along takes an axis, from 0" if arrays else "it holds a single value")
    axes = {name: min(int(along or 0), array.ndim - 1) for name, array in arrays.items()}
    for name, array in arrays.items():
        if along is None and max(array.shape) > array.shape[0]:
            raise InputError(
                f"{name or 'it'} has the shape {array.shape}; pass --along with the axis that "
                "time runs along, from 0"
            )
    count = max(array.shape[axes[name]] for name, array in arrays.items())
    variables = {}
    for name, array in arrays.items():
        if array.shape[axes[name]] == count:
            dims = [f"{name} {axis}" for axis in range(array.ndim - 1)]
            if array.ndim > 2 and len(arrays) == 1:
                dims[-1] = "feature"
            dims.insert(axes[name], "time")
            variables[name] = xr.Variable(dims, array)
    return xr.Dataset(variables)


class NetCdf(_Arrays):
    """NetCDF 3 and 4, with times by the CF conventions."""

    name = "netcdf"

    def variables(self, source: str) -> xr.Dataset:
        filesystem, path = locate(source)
        file = filesystem.open(path, "rb") if is_url(source) else path
        engine = "scipy" if filesystem.cat_file(path, start=0, end=3) == b"CDF" else "h5netcdf"
        return xr.open_dataset(file, engine=engine, cache=False)


class Zarr(_Arrays):
    """A zarr store: a group that xarray wrote, or one plain array."""

    name = "zarr"

    def variables(self, source: str) -> xr.Dataset:
        import zarr

        stored = zarr.open(source, mode="r")
        if isinstance(stored, zarr.Group):
            try:
                data: xr.Dataset = xr.open_zarr(
                    source, chunks=None, consolidated=False, decode_timedelta=None
                )
            except KeyError:
                pass  # its arrays do not name their dims
            else:
                return data
        import dask.array

        arrays = dict(stored.arrays()) if isinstance(stored, zarr.Group) else {_UNNAMED: stored}
        lazy = {name: dask.array.from_zarr(array) for name, array in arrays.items()}
        return _unlabelled(lazy, self.along)
