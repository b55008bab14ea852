"""Read any rows of a stream. Readers lie behind every lazy stream, and are not public.

A dask array computes whole chunks. A search reads other ranges, with margins, so corrkit keeps
the reader of each array that it makes, and uses it when it meets that array again.
"""

from __future__ import annotations

import operator
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call, Chunk
from corrkit.interfaces.component import Array
from corrkit.streams.blocks import (
    SEGMENT_START,
    VALUES,
    Columns,
    columns_of,
    concatenated,
    joined,
    labelled,
    moving_coords,
    row_bytes,
    segment_starts,
    template_of,
    zeros_like,
)
from corrkit.timebase.clock import Clock

_SAMPLE_BYTES = 64 << 20
_SAMPLE_FRAMES = 256, 16_384  # least and most
_SAMPLE_STRETCHES = 16
_TIME_BYTES = 16  # for each row held: its time, and the index of that

_made: dict[str, tuple[Reader, dict[str, str]]] = {}
"""The reader behind each dask array that `Reader.to_stream` made, and the names of its columns."""


@dataclass(frozen=True, eq=False)
class Reader(ABC):
    """The rows of a stream: one for each tick of `clock`, labelled like `template`."""

    template: xr.DataArray
    clock: Clock

    def __len__(self) -> int:
        return len(self.clock)

    @abstractmethod
    def read(self, rows: slice) -> xr.DataArray:
        """Rows that exist, computed in this thread. Tasks call it on what `part` gave."""

    def part(self, rows: slice) -> Reader | Call[Reader]:
        """What a task must be sent to read these rows: a reader, or a call that gives one."""
        return self

    @property
    def row_bytes(self) -> int:
        """The memory that computing one row takes."""
        return row_bytes(self.template)

    @property
    def block_size(self) -> int:
        """The rows of one task."""
        return scheduling.stream_block_size(len(self), self.row_bytes)

    @property
    def blocks(self) -> list[slice]:
        """The rows of each task."""
        return scheduling.blocks(len(self), self.block_size)

    @property
    def held(self) -> slice:
        """The rows that can be read."""
        return slice(0, len(self))

    def clip(self, rows: slice) -> slice:
        """Those of some rows that can be read."""
        held = self.held
        return slice(max(held.start, rows.start), max(held.start, min(held.stop, rows.stop)))

    def call(self, rows: slice, key: Any = None) -> Call[xr.DataArray]:
        """The task that reads some rows."""
        return Call(_read, self.part(rows), rows, key=key)

    def load(self, rows: slice | None = None, stage: str = "") -> xr.DataArray:
        """Some rows, or all, computed now on the current scheduler."""
        spans = [rows] if rows else self.blocks
        blocks = scheduling.gather(list(map(self.call, spans)), stage, wave=1)
        if len(spans) == 1:
            return next(blocks)
        # Each block is dropped once it is copied, so the rows are never held twice.
        columns = columns_of(zeros_like(self.template, self.clock.times))
        for span, block in zip(spans, blocks, strict=True):
            for name, values in columns_of(block).items():
                columns[name] = columns[name].astype(
                    np.result_type(columns[name], values), copy=False
                )
                columns[name][span] = values
        return labelled(self.template, columns, self.clock.times)

    @property
    def is_small(self) -> bool:
        """Whether all rows may be held in memory, so that they need not be computed again."""
        return len(self) * (row_bytes(self.template) + _TIME_BYTES) <= 2 * scheduling.BLOCK_BYTES

    def each_block(self, spans: Sequence[slice] | None = None) -> Iterator[xr.DataArray]:
        """Some blocks, or all rows, holding only a block for each worker at a time."""
        return scheduling.gather(
            list(map(self.call, self.blocks if spans is None else spans)), wave=1
        )

    def sample(self, bytes_each: int | None = None) -> Call[xr.DataArray]:
        """The task that reads the calibration sample: every row, or stretches spread evenly."""
        most = int(
            np.clip(_SAMPLE_BYTES // (bytes_each or row_bytes(self.template)), *_SAMPLE_FRAMES)
        )
        spans = self.blocks
        if len(self) > most:
            length = most // _SAMPLE_STRETCHES
            starts = np.linspace(0, len(self) - length, _SAMPLE_STRETCHES).astype(int).tolist()
            spans = [slice(start, start + length) for start in starts]
        return Call(_concatenated, *(self.call(rows, key=object()) for rows in spans))

    def segment_starts(self) -> Array:
        """For every row, whether a segment begins there. It is computed now."""
        if SEGMENT_START not in self.template.coords:
            return np.zeros(len(self), bool)
        calls = [Call(segment_starts, self.call(rows)) for rows in self.blocks]
        return joined(list(scheduling.gather(calls)))

    def window(self, start: int, clock: Clock, template: xr.DataArray | None = None) -> Reader:
        """The rows from `start` on, under another clock and perhaps other labels."""
        labels = self.template if template is None else template
        return _Window(labels, clock, _relabelled, (labels, clock, start, self), (-start, start))

    def to_stream(self, times: Array | None = None) -> xr.DataArray:
        """All rows as a dask-backed DataArray with uniform chunks; `times` replace the clock's."""
        return labelled(
            self.template, self.to_dask(), self.clock.labels if times is None else times
        )

    def to_dask(self) -> Columns:
        """The frames and each moving coordinate as dask arrays, which share their tasks."""
        import dask.array

        spans, stem = self.blocks, scheduling.unique_name("corrkit")
        calls = [Call(columns_of, self.call(rows)) for rows in spans]
        empty, arrays = columns_of(self.template), {}
        names = {column: f"{column.strip('_')}-{stem}" for column in empty}
        for index, call in enumerate(calls if len(empty) > 1 else ()):
            call.key = index, stem
        graph = scheduling.task_graph(
            stem,
            {
                (names[column], index, *[0] * (values.ndim - 1)): Call(
                    operator.getitem, call, column
                )
                for column, values in empty.items()
                for index, call in enumerate(calls)
            },
        )
        for column, values in empty.items():
            chunks = (tuple(rows.stop - rows.start for rows in spans), *zip(values.shape[1:]))
            arrays[column] = dask.array.Array(graph, names[column], chunks, meta=values)
        _made[names[VALUES]] = self, names
        weakref.finalize(arrays[VALUES], _made.pop, names[VALUES], None)
        return arrays


def _read(reader: Reader, rows: slice) -> xr.DataArray:
    return reader.read(rows)


def _concatenated(*blocks: xr.DataArray) -> xr.DataArray:
    return concatenated(blocks)


def reader_of(stream: xr.DataArray, clock: Clock) -> Reader:
    """The reader of any stream whose first dim is time, under this clock."""
    template, variables = template_of(stream), {VALUES: stream.variable, **moving_coords(stream)}
    if all(variable.chunks is None for variable in variables.values()):
        return InMemory(template, clock, variables)
    names = {c: getattr(v.chunks and v.data, "name", "") for c, v in variables.items()}
    own, own_names = _made.get(names[VALUES], (None, {}))
    if own is not None and names.items() <= own_names.items():
        return own.window(0, clock, template)
    most = max(1, scheduling.BLOCK_BYTES // row_bytes(template))
    for column, variable in variables.items():
        if variable.chunks is not None:
            rows = most if max(variable.chunks[0]) > most else variable.chunks[0]
            chunks = (rows, *variable.shape[1:])
            variables[column] = variable.copy(data=variable.data.rechunk(chunks, method="tasks"))
    return Chunked(template, clock, variables)


@dataclass(frozen=True, eq=False)
class InMemory(Reader):
    """Arrays in memory, or behind one of xarray's file backends, from row `first` on."""

    columns: Columns
    first: int = 0

    @property
    def held(self) -> slice:
        return slice(self.first, self.first + len(self.columns[VALUES]))

    def read(self, rows: slice) -> xr.DataArray:
        held = slice(rows.start - self.first, rows.stop - self.first)
        columns = {name: np.asarray(values[held]) for name, values in self.columns.items()}
        return labelled(self.template, columns, self.clock[rows].times)

    def part(self, rows: slice) -> Reader:
        held = slice(rows.start - self.first, rows.stop - self.first)
        return replace(
            self, columns={k: v[held] for k, v in self.columns.items()}, first=rows.start
        )

    def segment_starts(self) -> Array:
        return np.asarray(self.columns.get(SEGMENT_START, np.zeros(len(self))), bool)


@dataclass(frozen=True, eq=False)
class Chunked(Reader):
    """Any dask-backed stream. Tasks that read it depend on its chunks."""

    columns: dict[str, xr.Variable]

    def read(self, rows: slice) -> xr.DataArray:
        return self.call(rows)()

    def part(self, rows: slice) -> Call[Reader]:
        values = (_rows_of(variable, rows) for variable in self.columns.values())
        return Call(
            _held, InMemory(self.template, self.clock, {}, rows.start), [*self.columns], *values
        )

    def segment_starts(self) -> Array:
        marks = self.columns.get(SEGMENT_START)
        return np.zeros(len(self), bool) if marks is None else marks.to_numpy().astype(bool)


def _rows_of(variable: xr.Variable, rows: slice) -> Any:
    if variable.chunks is None:
        return variable[rows]
    if rows.start >= rows.stop:
        return np.empty((0, *variable.shape[1:]), variable.dtype)
    edges, pieces = np.cumsum((0, *variable.chunks[0])), []
    for index in range(
        np.searchsorted(edges, rows.start, "right") - 1, np.searchsorted(edges, rows.stop)
    ):
        chunk = Chunk(variable.data, (index, *[0] * (variable.ndim - 1)))
        wanted = slice(max(0, rows.start - edges[index]), rows.stop - edges[index])
        pieces.append(Call(operator.getitem, chunk, wanted))
    return Call(_copied, *pieces)


def _copied(*pieces: Array) -> Array:
    """A copy, since a view of a few rows would keep their whole chunk in memory."""
    return np.concatenate(pieces)


def _held(reader: InMemory, names: list[str], *values: Any) -> Reader:
    return replace(reader, columns=dict(zip(names, values, strict=True)))


@dataclass(frozen=True, eq=False)
class Computed(Reader):
    """The rows that ``function(*inputs, rows)`` gives.

    The function may read, of each reader among `inputs`, the same rows and `margin` more before
    and after them. `margin` may also be a function from the rows wanted to the rows read.
    """

    function: Callable[..., xr.DataArray]
    inputs: tuple[Any, ...]
    margin: tuple[int, int] | Callable[[slice], slice] = (0, 0)
    input_bytes: int = 0
    """The memory for each row that the function needs, besides what the readers give."""
    rows_each: int = 0
    """The size of a block, if the usual one will not do."""

    def read(self, rows: slice) -> xr.DataArray:
        return self.function(*self.inputs, rows)

    def part(self, rows: slice) -> Reader | Call[Reader]:
        margin = self.margin
        reach = margin(rows) if callable(margin) else widened(rows, *margin)
        parts = [i.part(i.clip(reach)) if isinstance(i, Reader) else i for i in self.inputs]
        bare = replace(self, inputs=(), margin=(0, 0))
        if any(isinstance(part, Call) for part in parts):
            return Call(_with_inputs, bare, *parts)
        return _with_inputs(bare, *parts)

    @property
    def row_bytes(self) -> int:
        read = sum(each.row_bytes for each in self.inputs if isinstance(each, Reader))
        return max(super().row_bytes, read + self.input_bytes)

    @property
    def block_size(self) -> int:
        return self.rows_each or super().block_size


def _with_inputs(reader: Computed, *inputs: Any) -> Reader:
    return replace(reader, inputs=inputs)


def widened(rows: slice, before: int, after: int) -> slice:
    """The rows with a margin on either side."""
    return slice(rows.start - before, rows.stop + after)


class _Window(Computed):
    def segment_starts(self) -> Array:
        *_, start, source = self.inputs
        if SEGMENT_START not in self.template.coords:
            return np.zeros(len(self), bool)
        return np.asarray(source.segment_starts()[start : start + len(self)])


def _relabelled(
    template: xr.DataArray, clock: Clock, start: int, source: Reader, rows: slice
) -> xr.DataArray:
    block = source.read(widened(rows, -start, start))
    return labelled(template, columns_of(block), clock[rows].times)
