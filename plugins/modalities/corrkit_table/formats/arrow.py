"""Parquet and Feather, read by pyarrow. A row group's column is decoded when it is first read."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from corrkit import Array, open_source
from corrkit_table.columns import Column, Sheet
from corrkit_table.parsing.preamble import stated_in
from corrkit_table.parsing.values import Converter, kind_of, seconds_of
from corrkit_table.reading import Columnar, library
from corrkit_table.spill import Spill


def _sheet(schema: Any, sizes: list[int], read: Callable[[int, int], Any]) -> Sheet:
    """`read(block, place)` gives one column of one block of rows."""
    arrow = library("pyarrow", "parquet")
    types, columns = arrow.types, []
    for place, field in enumerate(schema):
        kind = field.type.value_type if types.is_dictionary(field.type) else field.type
        name = "index" if field.name.startswith("__index_level_") else field.name
        column = Column(place, name, (str(place + 1),))
        if types.is_timestamp(kind) or types.is_date(kind):
            column.kind, column.zoned = "date", bool(getattr(kind, "tz", None))
        elif types.is_duration(kind) or types.is_time(kind):
            column.kind, column.unit = "clock", "elapsed" * types.is_duration(kind)
        elif types.is_nested(kind) or types.is_binary(kind):
            column.kind, column.problem = "text", f"holds values of the type {kind}"
        elif "string" in str(kind):
            some = read(0, place).drop_null()[:1].to_pylist() if sizes else []
            column.kind = kind_of(some[0].strip()) or "text" if some else "text"
        columns.append(column)
    converters = [Converter(column) for column in columns]

    def decode(block: int, place: int) -> Array:
        cells, column = read(block, place), columns[place]
        if column.problem and column.kind == "text":
            return np.full(len(cells), np.nan)
        if types.is_time(cells.type):
            return np.asarray(cells.cast(arrow.time64("ns")).cast("int64").to_pandas() / 1e9)
        if types.is_temporal(cells.type):
            return seconds_of(cells.to_pandas(date_as_object=False))
        if "string" not in str(cells.type):
            values = cells.cast("float64", safe=False).to_numpy(zero_copy_only=False)
            return np.where(np.isfinite(values), values, np.nan)
        values, unread = converters[place](cells.to_pandas().astype(object))
        if unread.size:
            column.problem = f"holds {str(cells[int(unread[0])])[:40]!r} among its {column.kind}s"
        if column.problem:
            column.checked()
        return values

    said = {key.decode(): value for key, value in (schema.metadata or {}).items()}
    attributes = json.loads(said.pop("PANDAS_ATTRS", "{}"))
    lines = [
        f"{key}: {value.decode(errors='replace')}" for key, value in said.items() if key != "pandas"
    ]
    lines += [f"{key}: {value}" for key, value in attributes.items()]
    return Sheet(columns, sum(sizes), Spill(sizes, decode).values, stated_in(lines))


class Parquet(Columnar):
    """Apache Parquet. It needs the extra ``parquet``."""

    name = "parquet"

    def sheets(self, source: str) -> list[Sheet]:
        parquet = library("pyarrow.parquet", "parquet")
        with open_source(source) as file:
            metadata = parquet.read_metadata(file)
        schema = metadata.schema.to_arrow_schema()

        def read(group: int, place: int) -> Any:
            with open_source(source) as file:
                stored = parquet.ParquetFile(file, metadata=metadata)
                return stored.read_row_group(group, [schema.names[place]], use_threads=False)[0]

        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        return [_sheet(schema, sizes, read)]


class Feather(Columnar):
    """Feather, the file format of Apache Arrow. It needs the extra ``parquet``."""

    name = "feather"

    def sheets(self, source: str) -> list[Sheet]:
        ipc = library("pyarrow.ipc", "parquet")

        def read(batch: int, place: int) -> Any:
            with open_source(source) as file:
                options = ipc.IpcReadOptions(included_fields=[place], use_threads=False)
                return ipc.open_file(file, options=options).get_batch(batch).column(0)

        with open_source(source) as file:
            stored = ipc.open_file(file)
            schema, batches = stored.schema, stored.num_record_batches
        return [_sheet(schema, [len(read(batch, 0)) for batch in range(batches)], read)]
