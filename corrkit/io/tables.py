"""Write CSV files in which text stays text."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from corrkit.io.files import replacing
from corrkit.io.secrets import redacted

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        value = redacted(value)
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return None if value != value else value


def write_csv(
    target: str | os.PathLike[str],
    rows: Iterable[Mapping[Any, Any]],
    columns: Sequence[Any],
    *,
    encoding: str = "utf-8",
    delimiter: str = ",",
) -> None:
    """Write a table in one step. Text that a spreadsheet would run gets a leading apostrophe.

    A URL loses its login and its query.

    Parameters
    ----------
    target : str or path
        A path or URL.
    rows : iterable of mapping
        Values by column. One that is absent, None or NaN leaves its cell empty.
    columns : sequence of str
        The headings, in order.
    encoding : str
        ``"utf-8-sig"`` adds the byte-order mark that Excel looks for.
    delimiter : str
    """
    with replacing(target) as file:
        text = io.TextIOWrapper(file, encoding, "backslashreplace", newline="")
        writer = csv.writer(text, delimiter=delimiter)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
        text.detach()
