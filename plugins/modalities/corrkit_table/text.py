"""Tables of delimited text."""

from __future__ import annotations

import codecs
import io
import itertools
import tempfile
from collections.abc import Iterator
from typing import IO, Literal

import numpy as np
import pandas as pd
from pydantic import Field, field_validator

from corrkit import Array, InputError, open_source
from corrkit_table.columns import Sheet
from corrkit_table.layout import Layout
from corrkit_table.reading import Columnar
from corrkit_table.timing import names_a_time
from corrkit_table.values import Converter, Order, decimal_mark, kind_of

_FIRST_LINES = 400
_LONGEST_LINE = 1 << 20
_CHUNK_CELLS = 1 << 20


class Table(Columnar):
    """CSV, TSV and columns parted by spaces, with their titles, units and local number forms."""

    name = "table"

    decimal: Literal[".", ","] | None = Field(default=None, description="If the numbers don't say.")
    date_order: Order | None = Field(default=None, description="For dates such as 01/02/2024.")
    lenient: bool = Field(default=False, description="Take cells that cannot be read as missing.")
    encoding: str = Field(default="utf-8-sig", description="Such as 'cp1252' or 'utf-16'.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            return codecs.lookup(encoding).name
        except LookupError as error:
            raise ValueError(str(error)) from None

    def sheet(self, source: str) -> Sheet:
        """Parse the text once, a chunk at a time, into a nameless file of floats."""
        with open_source(source) as file, tempfile.TemporaryFile() as spill:
            text = io.TextIOWrapper(file, self.encoding, errors="replace")
            lines = list(
                itertools.islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _FIRST_LINES)
            )
            if "".join(lines[:5]).count("\0") > 5:
                raise InputError("it is not UTF-8 text; if it is UTF-16, pass --encoding utf-16")
            layout = Layout.of(lines)
            text.seek(0)
            for _ in range(layout.skipped):
                text.readline()
            count = written = 0
            for values in self._chunks(text, layout):
                spill.write(values.tobytes())
                if (filled := np.flatnonzero(np.isfinite(values).any(axis=1))).size:
                    count = written + int(filled[-1]) + 1
                written += len(values)
            spill.flush()
            shape = count, len(layout.columns)
            table = np.memmap(spill, float, "r", shape=shape) if count else np.empty(shape)
        return Sheet(
            layout.columns,
            count,
            lambda rows, places: np.asarray(table[rows][:, places]),
            interleaved=_interleaved(layout),
        )

    def _chunks(self, text: IO[str], layout: Layout) -> Iterator[Array]:
        columns, width = layout.columns, len(layout.columns)
        numbers = [column.place for column in columns if column.kind == "number"]
        decimal = self.decimal or decimal_mark(row[at] for row in layout.sample for at in numbers)
        converters = [Converter(each, decimal, self.date_order, self.lenient) for each in columns]
        first = 0
        try:
            for chunk in pd.read_csv(
                text,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                header=None,
                names=range(width + 2),
                index_col=False,
                dtype={column.place: str for column in columns if column.kind != "number"},
                decimal=decimal if decimal != layout.separator else ".",
                skipinitialspace=True,
                skip_blank_lines=width > 1,  # in a lone column, a blank line is a missing value
                low_memory=False,
                chunksize=max(1, _CHUNK_CELLS // width),
            ):
                if chunk[0].dtype.kind not in "iuf":
                    comments = chunk[0].astype(str).str.match(r"#(?![\w/]+[!?]?$)", na=False)
                    chunk = chunk[~comments | (columns[0].kind == "text")]
                if (long := np.flatnonzero(chunk[[width, width + 1]].notna().any(axis=1))).size:
                    raise InputError(
                        f"row {first + long[0] + 1} of the data has more than {width} fields"
                    )
                values = np.stack([read(chunk[at], first) for at, read in enumerate(converters)], 1)
                yield np.where(np.isfinite(values), values, np.nan)
                first += len(chunk)
        except pd.errors.ParserError as error:
            cause = str(error).rpartition("error: ")[2]
            raise InputError(f"a row of the data does not fit the others: {cause}") from None


def _interleaved(layout: Layout) -> str | None:
    """The column that takes turns naming sensors, in a table with a row for each reading."""
    stamps = [c.place for c in layout.columns if c.kind in ("date", "clock") or names_a_time(c)]
    twins = [
        (row, after)
        for row, after in itertools.pairwise(layout.sample)
        if stamps and all(row[at] == after[at] for at in stamps)
    ]
    for column in layout.columns if len(twins) > len(layout.sample) / 4 else ():
        at = column.place
        if all(kind_of(row[at]) == "text" and row[at] != after[at] for row, after in twins):
            return column.label
    return None
