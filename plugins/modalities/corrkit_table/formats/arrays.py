"""NumPy, MATLAB and HDF5 files: arrays whose axes have no names."""

from __future__ import annotations

import math
import posixpath
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field

from corrkit import Array, InputError, is_url, locate, open_source
from corrkit_table.columns import MOST_COLUMNS, Column, Sheet, Stated
from corrkit_table.headings import hints_at_a_time, names_a_time
from corrkit_table.parsing.preamble import stated_in
from corrkit_table.reading import Columnar

UNNAMED = ""
_NUMBERS = "biufMm"


@dataclass(frozen=True)
class Variable:
    """An array that slices as NumPy's do. It gives a column for each place beside `axis`."""

    name: str
    data: Any
    axis: int = 0
    labels: list[tuple[str, ...]] = field(default_factory=list)
    """For each place; by default, its position along each other axis."""
    unit: str = ""
    field_name: str | None = None
    """Within an array of records."""
    is_time: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its values."""
        whole: np.dtype[Any] = self.data.dtype
        return whole[self.field_name] if self.field_name else whole

    @property
    def others(self) -> tuple[int, ...]:
        """The sizes of its axes beside time."""
        return tuple(size for axis, size in enumerate(self.data.shape) if axis != self.axis)

    def floats(self, rows: slice) -> Array:
        """Some rows, flat, with dates as seconds since 1970."""
        block = np.asarray(self.data[(*[slice(None)] * self.axis, rows)])
        block = np.moveaxis(block[self.field_name] if self.field_name else block, self.axis, 0)
        values = block.reshape(len(block), math.prod(self.others))
        if values.dtype.kind == "M":
            values = values - np.datetime64(0, "s")
        values = (
            values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values.astype(float)
        )
        return np.where(np.isfinite(values), values, np.nan)


def sheet_of(variables: list[Variable], count: int, stated: Stated, grouped: bool) -> Sheet:
    """The columns of some variables of one length."""
    if (total := sum(math.prod(variable.others) for variable in variables)) > MOST_COLUMNS:
        raise InputError(f"it holds {total} series, and at most {MOST_COLUMNS} can be read")
    columns, homes = list[Column](), list[tuple[int, int]]()
    alone = sum(bool(variable.others) for variable in variables) == 1
    for number, variable in enumerate(variables):
        name, kind = variable.name, variable.dtype.kind
        places = (tuple(str(at + 1) for at in place) for place in np.ndindex(variable.others))
        for inner, parts in enumerate(variable.labels or places):
            path = [*([] if alone and parts and "/" not in name else [name]), *parts]
            label, group = ".".join(path) or "1", ".".join(path[:-1]) or (name if parts else "")
            aliases = ".".join([name, *parts]), "" if parts else posixpath.basename(name)
            column = Column(
                len(columns), label, (*aliases, "time" * variable.is_time, label), group
            )
            column.kind = "date" if kind == "M" else "clock" if kind == "m" else "number"
            column.unit = "elapsed" if kind == "m" else variable.unit
            columns.append(column)
            homes.append((number, inner))

    def values(rows: slice, places: list[int]) -> Array:
        first, last, _ = rows.indices(count)
        out, wanted = np.empty((last - first, len(places))), np.array([homes[at] for at in places])
        for number in np.unique(wanted[:, 0]):
            variable, own = variables[number], wanted[:, 0] == number
            size = max(
                1, (1 << 21) // math.prod(variable.others)
            )  # of a wide array, one may be read
            for low in range(first, last, size):
                block = variable.floats(slice(low, min(last, low + size)))
                out[low - first : low - first + len(block), own] = block[:, wanted[own, 1]]
        return out

    return Sheet(columns, count, values, stated, grouped)


def as_lines(attributes: Mapping[Any, Any]) -> list[str]:
    """The single values among some attributes, as lines of settings."""
    single = {k: np.ravel(v)[0] for k, v in attributes.items() if np.size(v) == 1}
    return [
        f"{posixpath.basename(str(key))}: "
        + (value.decode(errors="replace") if isinstance(value, bytes) else str(value))
        for key, value in single.items()
    ]


class Arrays(Columnar):
    """Named arrays. Those of one length share a clock, and single values may state its rate."""

    along: str | None = Field(
        default=None,
        description="The dim, or the axis from 0, that time runs along, if that is not plain.",
    )

    @abstractmethod
    def arrays(self, source: str) -> tuple[dict[str, Any], dict[str, Mapping[str, Any]]]:
        """The file's arrays, read as late as possible, and the attributes of arrays and groups."""

    def sheets(self, source: str) -> list[Sheet]:
        arrays, attributes = self.arrays(source)
        if not (self.along or "0").isdecimal():
            raise InputError("--along takes an axis, from 0")
        said = {name: as_lines(own) for name, own in attributes.items()}
        for name, array in arrays.items():
            if math.prod(array.shape) == 1:  # a setting of its group
                lines = as_lines({name: array[()]}) + said.get(name, [])
                said.setdefault(posixpath.dirname(name), []).extend(lines)
        series = {
            name: array
            for name, array in arrays.items()
            if math.prod(array.shape) > 1 and (array.dtype.kind in _NUMBERS or array.dtype.names)
        }
        if not series:
            raise InputError("it holds no series of numbers")
        vectors = {n: max(a.shape) for n, a in series.items() if max(a.shape) == math.prod(a.shape)}
        clocks = {
            (posixpath.dirname(name), count)
            for name, count in vectors.items()
            if names_a_time(column := Column(0, posixpath.basename(name)))
            or hints_at_a_time(column)
        }
        longest = max(max(array.shape) for array in series.values())
        groups: dict[tuple[int, str], list[Variable]] = {}
        for name, array in series.items():
            axis = self._axis(name, array.shape, {count for _, count in clocks}, longest)
            count, folder = array.shape[axis], posixpath.dirname(name)
            own = stated_in(said.get(name, []) + said.get(folder, []))
            # Groups that each have times, or a rate, are each a sheet.
            apart = ((folder, count) in clocks and len(clocks) > 1) or (
                own.rate and len(series) > 1
            )
            key = count, (folder if (folder, count) in clocks else str(own.rate)) if apart else ""
            unit = next(
                (v.partition(": ")[2] for v in said.get(name, []) if v.startswith("unit")), ""
            )
            for part in array.dtype.names or [None]:
                label = posixpath.join(name if len(series) > 1 else "", part) if part else name
                variable = Variable(label, array, axis, unit=unit, field_name=part)
                if variable.dtype.kind in _NUMBERS:
                    groups.setdefault(key, []).append(variable)
        sheets = list[Sheet]()
        for (count, _), variables in sorted(groups.items(), reverse=True):
            names = {n for v in variables for n in (v.name, posixpath.dirname(v.name))}
            lines = [line for name in sorted(names) for line in said.get(name, [])]
            # What the whole file states is of its longest series.
            stated = stated_in(lines if sheets else lines + said.get("", []))
            if sheets and "" in names and not any(said.get(name) for name in names - {""}):
                stated = Stated()
            grouped = len(series) == 1 and len(variables[0].others) > 1
            sheets.append(sheet_of(variables, count, stated, grouped))
        return sheets

    def _axis(self, name: str, shape: tuple[int, ...], timed: set[int], longest: int) -> int:
        if self.along is not None:
            return min(int(self.along), len(shape) - 1)
        if shape[0] in timed or shape[0] == max(shape) or max(shape) < longest:
            fitting = [axis for axis, size in enumerate(shape) if size in timed]
            return fitting[0] if fitting else shape.index(max(shape))
        if max(shape) in timed or max(shape) == math.prod(shape):
            return shape.index(max(shape))
        raise InputError(
            f"{name or 'it'} has the shape {shape}; pass --along with the axis that time runs "
            "along, from 0"
        )


class Numpy(Arrays):
    """``.npy`` shaped (time), (time, channel) or (time, channel, feature); records; ``.npz``."""

    name = "numpy"

    def arrays(self, source: str) -> tuple[dict[str, Any], dict[str, Mapping[str, Any]]]:
        with open_source(source) as file:
            loaded = np.load(
                file if is_url(source) else locate(source)[1], None if is_url(source) else "r"
            )
            if isinstance(loaded, np.ndarray):
                return {UNNAMED: loaded}, {}
            with loaded:
                return dict(loaded), {}


class Hdf5(Arrays):
    """HDF5, read by h5py: every dataset of numbers, under its path."""

    name = "hdf5"

    def arrays(self, source: str) -> tuple[dict[str, Any], dict[str, Mapping[str, Any]]]:
        import h5py

        with open_source(source) as file, h5py.File(file) as root:
            items = {"": root}
            root.visititems(items.__setitem__)  # links to other files are not followed
            items = {name: item for name, item in items.items() if not name.startswith("#")}
            attributes = {name: dict(item.attrs) for name, item in items.items()}
            return {
                name: _Dataset(source, name, item.shape, item.dtype)
                for name, item in items.items()
                if isinstance(item, h5py.Dataset)
                and item.shape is not None
                and not (item.external or item.is_virtual)
                and attributes[name].get("MATLAB_class") != b"char"
            }, dict(attributes)


@dataclass(frozen=True)
class _Dataset:
    """Opens its file for each read, so that it holds no lock on it."""

    source: str
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, index: Any) -> Any:
        import h5py

        with open_source(self.source) as file, h5py.File(file) as root:
            return root[self.name][index]


class Matlab(Hdf5):
    """MATLAB's variables and the fields of its structs. Only version 7.3 is read lazily."""

    name = "matlab"

    def arrays(self, source: str) -> tuple[dict[str, Any], dict[str, Mapping[str, Any]]]:
        from scipy.io import loadmat, matlab

        with open_source(source) as opened:
            file: Any = opened
            if matlab.matfile_version(file)[0] < 2:
                return dict(_flattened(loadmat(file, simplify_cells=True))), {}
        arrays, attributes = super().arrays(source)
        return {name: _Transposed(array) for name, array in arrays.items()}, attributes


def _flattened(struct: Mapping[str, Any], folder: str = "") -> Iterator[tuple[str, Array]]:
    for key, value in struct.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{folder}{key}/")
        elif not key.startswith("__") and isinstance(value, np.ndarray | float | int | str):
            yield folder + key, np.asarray(value)


class _Transposed:
    """A dataset as MATLAB shows it: its axes reversed, and a vector with only one."""

    def __init__(self, stored: _Dataset) -> None:
        self._stored, self.dtype = stored, stored.dtype
        self._axes = [axis for axis, size in enumerate(stored.shape) if size != 1][::-1]
        self.shape = tuple(stored.shape[axis] for axis in self._axes)

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        chosen = dict.fromkeys(self._axes, slice(None)) | dict(zip(self._axes, index, strict=False))
        return np.transpose(
            self._stored[(*(chosen.get(n, 0) for n in range(len(self._stored.shape))),)]
        )
