"""Tables of delimited text, which may be compressed, and worksheets."""

from __future__ import annotations

import codecs
import contextlib
import csv
import functools
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any, Literal

import numpy as np
import pandas as pd
from fsspec.compression import compr
from pydantic import Field, field_validator

from corrkit import Array, InputError, locate, open_source, suffix_of, suggest
from corrkit_table.columns import Sheet
from corrkit_table.parsing.layout import COMMENTS, Layout
from corrkit_table.parsing.preamble import stated_in
from corrkit_table.parsing.values import Converter, Order, decimal_mark
from corrkit_table.reading import Columnar
from corrkit_table.spill import Spill

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
_FIRST_ROWS, _FIRST_LINES, _FIRST_CHARACTERS = 400, 5000, 1 << 22
_CHUNK_CELLS = 1 << 20
_SECOND_TABLE = "if a second table begins there, give each a file of its own"

Opener = Callable[[], contextlib.AbstractContextManager[IO[str]]]


class _Cells(Columnar):
    decimal: Literal[".", ","] | None = Field(default=None, description="If the numbers don't say.")
    date_order: Order | None = Field(default=None, description="For dates such as 01/02/2024.")
    lenient: bool = Field(default=False, description="Take cells that cannot be read as missing.")

    def parsed(self, opener: Opener, sidecar: dict[str, Any] | None = None) -> Sheet:
        """Parse text once, a chunk at a time, into a nameless file of floats."""
        with opener() as text:
            layout = Layout.of(_first_lines(text), (sidecar or {}).get("Columns"))
        columns, spill, notes = layout.columns, Spill(), []
        numbers = [column.place for column in columns if column.kind == "number"]
        cells = (row[at] for row in layout.sample for at in numbers)
        decimal = self.decimal or decimal_mark(cells)
        converters = [Converter(column, decimal, self.date_order) for column in columns]
        valued = [column.place for column in columns if column.kind != "text"]
        # Text is a fault only above the last row of numbers. Below it, it is a footer.
        faults: dict[int, tuple[int, str]] = {}
        count = 0
        for chunk in _chunks(opener, layout, decimal):
            first, block = spill.bounds[-1], np.empty((len(columns), len(chunk)))
            words = np.zeros(len(chunk), int)
            for at, convert in enumerate(converters):
                block[at], unread = convert(chunk[at])
                words[unread] += 1
                if unread.size:
                    faults.setdefault(at, (first + unread[0], str(chunk[at].iloc[unread[0]])))
            block[np.isinf(block)] = np.nan
            filled = np.isfinite(block[valued]).any(axis=0)
            if (headings := np.flatnonzero((words > 1) & ~filled)).size:
                faults.setdefault(-1, (first + headings[0], ""))
            count = first + int(np.flatnonzero(filled)[-1]) + 1 if filled.any() else count
            spill.append(block)
        for at, (row, cell) in sorted(faults.items()):
            if row >= count:
                notes = ["Text below the last row of numbers is left out."]
            elif at < 0:
                raise InputError(f"row {row + 1} of the data holds headings; {_SECOND_TABLE}")
            elif not (self.lenient or columns[at].problem):
                wanted = "a number" if columns[at].kind == "number" else "a date or a time"
                columns[at].problem = (
                    f"holds {cell.strip()[:40]!r} in row {row + 1} of the data, which is not "
                    f"{wanted}; mend it, or pass --lenient to take it as missing"
                )
        settings = [f"{key}: {value}" for key, value in (sidecar or {}).items()]
        return Sheet(
            columns,
            count,
            spill.values,
            stated_in(layout.settings + settings, self.date_order),
            notes=tuple(notes),
            verbatim=lambda: pd.concat(_chunks(opener, layout, None)).iloc[:count, : len(columns)],
        )


def _first_lines(text: IO[str]) -> list[str]:
    lines, rows, room = list[str](), 0, _FIRST_CHARACTERS
    while rows < _FIRST_ROWS and len(lines) < _FIRST_LINES and (line := text.readline(room)):
        if not (room := room - len(line)):
            break
        lines.append(line)
        rows += not line.startswith(COMMENTS)
    if "".join(lines[:5]).count("\0") > 5:
        raise InputError("it is not UTF-8 text; if it is UTF-16, pass --encoding utf-16")
    return lines


def _chunks(opener: Opener, layout: Layout, decimal: str | None) -> Iterator[pd.DataFrame]:
    """The rows of data, as pandas parses them; or as text, if there is no `decimal`."""
    width, first = len(layout.columns), 0
    as_text = {c.place: object for c in layout.columns if c.kind != "number" or not decimal}
    with opener() as text:
        for _ in range(layout.skipped):
            text.readline()
        try:
            for chunk in pd.read_csv(
                text,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                header=None,
                names=range(width + 2),
                index_col=False,
                dtype=as_text,
                decimal=decimal if decimal and decimal != layout.separator else ".",
                keep_default_na=bool(decimal),
                na_values=["", "-nan(ind)"] if decimal else [""],
                skipinitialspace=True,
                skip_blank_lines=width > 1,  # in a lone column, a blank line is a missing value
                low_memory=False,
                chunksize=max(1, _CHUNK_CELLS // (width + 2)),
            ):
                if chunk[0].dtype.kind not in "iuf":
                    chunk = chunk[~_interruptions(chunk, layout)]
                if (long := np.flatnonzero(chunk[[width, width + 1]].notna().any(axis=1))).size:
                    row = f"row {first + long[0] + 1} of the data"
                    raise InputError(f"{row} has more than {width} fields; {_SECOND_TABLE}")
                if len(chunk):
                    yield chunk
                first += len(chunk)
        except pd.errors.ParserError as error:
            cause = str(error).rpartition("error: ")[2].strip()
            raise InputError(f"a row does not fit the others ({cause}); {_SECOND_TABLE}") from None


def _interruptions(chunk: pd.DataFrame, layout: Layout) -> Array:
    """Comments, and the headings again, as a logger writes them whenever it resumes."""
    starts = chunk[0].to_numpy(object, na_value="").astype("U1")
    found = np.isin(starts, ["#", "%", "/"]) & (layout.columns[0].kind != "text")
    found[found] = ~chunk[0][found].astype(str).str.fullmatch(r"#[\w/]+[!?]?").to_numpy(bool)
    if len(layout.columns) > 1:
        for heading in layout.headings:
            for row in np.flatnonzero(starts == heading[0][:1]) if heading[0] else ():
                cells = chunk.iloc[int(row)].iloc[: len(heading)].fillna("")
                found[row] |= [str(cell).strip() for cell in cells] == heading
    return found


class Table(_Cells):
    """CSV, TSV and columns parted by spaces, with their titles, units and local number forms."""

    name = "table"

    encoding: str = Field(default="utf-8-sig", description="Such as 'cp1252' or 'utf-16'.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            return codecs.lookup(encoding).name
        except LookupError as error:
            raise ValueError(str(error)) from None

    def companions(self, source: str) -> list[str]:
        """BIDS gives the headings and the rate of a ``.tsv.gz`` file in JSON beside it."""
        sidecar = re.sub(r"\.tsv\.gz$", ".json", source)
        filesystem, path = locate(sidecar)
        return [sidecar] if sidecar != source and filesystem.exists(path) else []

    def sheets(self, source: str) -> list[Sheet]:
        opener, files = functools.partial(self.text_of, source), self.companions(source)
        if not files:
            return [self.parsed(opener)]
        with open_source(files[0]) as file:
            sidecar = json.load(file)
        sheet = self.parsed(opener, sidecar)
        stated = replace(sheet.stated, zero=float(sidecar.get("StartTime", 0)))
        return [replace(sheet, stated=stated, files=tuple(files))]

    @contextlib.contextmanager
    def text_of(self, source: str) -> Iterator[IO[str]]:
        """Open a file for its text."""
        with open_source(source) as file:
            plain: Any = file
            if (compression := _COMPRESSIONS.get(suffix_of(source))) == "zip":
                archive = zipfile.ZipFile(file)
                names = [
                    name for name in archive.namelist() if not re.search(r"^__MACOSX|/$", name)
                ]
                if len(names) != 1:
                    raise InputError(f"the archive holds {len(names)} files; unpack it")
                plain = archive.open(names[0])
            elif compression:
                plain = compr[compression](file, mode="rb")
            with io.TextIOWrapper(plain, self.encoding, errors="replace") as text:
                yield text


class Excel(_Cells):
    """A worksheet of an Excel or OpenDocument workbook, read by calamine."""

    name = "excel"

    sheet: str | None = Field(default=None, description="Its name, if several hold tables.")

    def sheets(self, source: str) -> list[Sheet]:
        from python_calamine import CalamineWorkbook

        with open_source(source) as file:
            book = CalamineWorkbook.from_filelike(file)
        if self.sheet is not None and self.sheet not in book.sheet_names:
            hint = suggest(self.sheet, book.sheet_names)
            raise InputError(f"no worksheet is called {self.sheet!r}; {hint}")
        tables, errors = {}, []
        for name in [self.sheet] if self.sheet else book.sheet_names:
            text = io.StringIO()
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            csv.writer(text, "excel-tab").writerows([*map(_written, row)] for row in rows)
            try:
                tables[name] = self.parsed(functools.partial(io.StringIO, text.getvalue()))
            except InputError as error:
                errors.append(error)
        tables = {name: table for name, table in tables.items() if table.count > 1} or tables
        if len(tables) > 1:
            raise InputError(f"it has the worksheets {', '.join(tables)}; choose one with --sheet")
        if not tables and errors:
            raise errors[0]
        return list(tables.values())


def _written(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    return int(cell) if isinstance(cell, bool) else cell
