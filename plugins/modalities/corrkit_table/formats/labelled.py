"""NetCDF and zarr: arrays with named dims. A field keeps its shape, and dates their calendar."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, Literal

import numpy as np
import xarray as xr
from pydantic import Field

from corrkit import ArraySignal, InputError, Signal, is_url, locate
from corrkit_table.columns import MOST_COLUMNS, Column, Sheet
from corrkit_table.events import EventSignal
from corrkit_table.formats.arrays import UNNAMED, Arrays, Variable, as_lines, sheet_of
from corrkit_table.headings import names_a_time
from corrkit_table.parsing.preamble import stated_in
from corrkit_table.parts import Part
from corrkit_table.reading import refusing
from corrkit_table.signals import ColumnSignal, Explained
from corrkit_table.timeline import Timeline

_BLOCK_BYTES = 32e6
_MONTH = 27 * 86_400  # seconds


class _Field(ArraySignal, Explained):
    """An array at the times of a timeline, and without the rows that it leaves out."""

    def __init__(self, samples: xr.DataArray, line: Timeline, mended: bool = False) -> None:
        along = [name for name, c in samples.coords.items() if "time" in c.dims or not c.dims]
        samples = samples.drop_vars(along)
        samples = samples if line.rows is None or mended else samples[line.rows]
        super().__init__(samples.assign_coords(time=line.times(0, line.count)), line.rate)


class _Labelled(Arrays):
    calendar: Literal["own", "standard"] = Field(
        default="own",
        description="Keep the dates in their calendar, such as noleap; or move them to the real "
        "one, as seconds since 1970, where they meet those of other files.",
    )

    @abstractmethod
    def dataset(self, source: str) -> xr.Dataset | None:
        """The file's variables, not yet read; None if they do not name their dims."""

    def _timed(self, source: str) -> tuple[xr.Dataset, Hashable] | None:
        """The variables along time, and that dim."""
        if (data := self.dataset(source)) is None:
            return None
        dim = self._time_dim(data)
        if self.calendar == "standard" and isinstance(data.indexes.get(dim), xr.CFTimeIndex):
            daily = len(dates := data.indexes[dim]) > 1 and (dates[1] - dates[0]).days < 28
            data = data.convert_calendar("standard", dim, "year" if daily else "date")
        bounds = {v.attrs.get("bounds") for v in data.variables.values()}
        unused = [n for n, v in data.data_vars.items() if n in bounds or dim not in v.dims]
        return data.drop_vars(unused), dim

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

    def arrays(self, source: str) -> tuple[dict[str, Any], dict[str, Mapping[str, Any]]]:
        raise InputError("its variables do not name their dims")

    def sheets(self, source: str) -> list[Sheet]:
        if (timed := self._timed(source)) is None:
            return super().sheets(source)
        data, dim = timed
        along = {str(name): v for name, v in data.variables.items() if dim in v.dims}
        many = sum(v.size // max(1, data.sizes[dim]) for v in along.values()) > MOST_COLUMNS
        variables = []
        for name, variable in along.items():
            if isinstance(dates := data.indexes.get(name), xr.CFTimeIndex):
                seconds = ArraySignal(xr.DataArray(dates, {"time": dates}), 1).samples["time"].data
                variable = xr.Variable(dim, (1e6 * seconds).round().astype("datetime64[us]"))
            if variable.dtype.kind in "biufMm" and not (many and variable.ndim > 1):
                others = (_labels(data, other) for other in variable.dims if other != dim)
                unit, axis = str(variable.attrs.get("units", "")), variable.dims.index(dim)
                labels = list(itertools.product(*others))
                variables.append(Variable(name, variable, axis, labels, unit, None, name == dim))
        stated = stated_in(as_lines(data.attrs))
        return [sheet_of(variables, data.sizes[dim], stated, "feature" in data.dims)]

    def events(self, sheets: list[Sheet]) -> EventSignal | None:
        return None  # times alone may be those of a field

    def signal(self, source: str, parts: list[Part], left: dict[str, str]) -> Signal:
        with refusing(self.name):
            timed = self._timed(source)
        if timed is None:
            return super().signal(source, parts, left)
        data, dim = timed
        line, dates = parts[0].timeline, data.indexes.get(dim)
        modelled = isinstance(dates, xr.CFTimeIndex)
        own_dates = self.calendar == "own" and line.zoned is not None
        if (field := self._field(data, dim)) is not None:
            signal = _Field(field.rename({dim: "time"}) if dim != "time" else field, line)
            signal.columns = list(self.columns) or [str(field.name)]
            others = [str(name) for name in data.data_vars if name not in signal.columns]
            signal.explain(parts[:1], dict.fromkeys(others if field.name else (), "not chosen"))
        else:
            series = super().signal(source, parts, left)
            assert isinstance(series, ColumnSignal)
            if not (own_dates and (modelled or line.rate < 1 / _MONTH)):
                return series
            # The core knows months and calendars for what they are only in an array.
            signal = _Field(series.read(-np.inf, np.inf), series.timeline, mended=True)
            signal.columns = series.columns
            signal.explain(parts[:1], series.passed_over)
        first = dates[:1] if modelled and dates is not None else np.zeros(1, "datetime64[s]")
        signal.epoch = (
            ArraySignal(xr.DataArray([0], {"time": first}), 1).epoch if own_dates else None
        )
        return signal

    def _field(self, data: xr.Dataset, dim: Hashable) -> xr.DataArray | None:
        """The chosen variables with their own dims as cells, if they are more than a few series."""
        numbers = {str(n): v for n, v in data.data_vars.items() if v.dtype.kind in "biuf"}
        if set(self.columns) - set(numbers):
            return None
        chosen = {name: numbers[name] for name in self.columns} or numbers
        count = sum(variable.size for variable in chosen.values()) // data.sizes[dim]
        shapes = {frozenset(variable.dims) - {dim} for variable in chosen.values()}
        if count <= MOST_COLUMNS and (len(shapes) != 1 or len(min(shapes) - {"feature"}) < 2):
            return None
        if len(shapes) > 1 or (len(chosen) > 1 and "channel" in data.dims):
            raise InputError(
                f"its variables {', '.join(chosen)} differ in shape; choose one with --x-columns "
                "or --y-columns"
            )
        fields = {name: _in_blocks(variable, dim) for name, variable in chosen.items()}
        field = (
            xr.Dataset(fields).to_dataarray("channel") if len(fields) > 1 else fields.popitem()[1]
        )
        return field.transpose(dim, ..., "feature", missing_dims="ignore")


def _in_blocks(variable: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """Whole chunks of the store at a time."""
    from dask.array.core import normalize_chunks

    stored = {**variable.sizes, dim: 1, **variable.encoding.get("preferred_chunks", {})}
    own = tuple(stored[name] for name in variable.dims)
    chunks = normalize_chunks("auto", variable.shape, _BLOCK_BYTES, variable.dtype, own)
    return variable.chunk(dict(zip(variable.dims, chunks, strict=True)))


def _is_time(name: Hashable) -> bool:
    return str(name).lower() == "t" or names_a_time(Column(0, str(name)))


def _labels(data: xr.Dataset, dim: Hashable) -> list[str]:
    if dim in data.coords and data.indexes[dim].is_unique:
        return [str(label) for label in data[dim].to_numpy().astype(str)]
    return [str(position + 1) for position in range(data.sizes[dim])]


class NetCdf(_Labelled):
    """NetCDF 3 and 4, with times by the CF conventions."""

    name = "netcdf"

    def dataset(self, source: str) -> xr.Dataset:
        filesystem, path = locate(source)
        file = filesystem.open(path, "rb") if is_url(source) else path
        engine = "scipy" if filesystem.cat_file(path, start=0, end=3) == b"CDF" else "h5netcdf"
        return xr.open_dataset(file, engine=engine, cache=False)


def _store(source: str) -> Any:
    from zarr.storage import FsspecStore

    filesystem, path = locate(source)
    return FsspecStore.from_mapper(filesystem.get_mapper(path), True) if is_url(source) else path


class Zarr(_Labelled):
    """A zarr store: a group that xarray wrote, or plain arrays."""

    name = "zarr"

    def dataset(self, source: str) -> xr.Dataset | None:
        import zarr

        if not isinstance(zarr.open(_store(source), mode="r"), zarr.Group):
            return None
        try:
            # A list of the arrays may be stale, but over HTTP there is often no other.
            listed = zarr.open_group(
                store := _store(source), mode="r"
            ).metadata.consolidated_metadata
            remote = is_url(source) and listed is not None
            return xr.open_dataset(store, engine="zarr", cache=False, consolidated=remote)
        except KeyError:
            return None

    def arrays(self, source: str) -> tuple[dict[str, Any], dict[str, Mapping[str, Any]]]:
        import zarr

        stored = zarr.open(_store(source), mode="r")
        arrays = dict(stored.arrays()) if isinstance(stored, zarr.Group) else {UNNAMED: stored}
        return arrays, {name: dict(item.attrs) for name, item in {**arrays, "": stored}.items()}
