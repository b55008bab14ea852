"""Numbers, dates and times of day as people and spreadsheets write them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np
import pandas as pd

from corrkit import Array, InputError
from corrkit_table.columns import Column, Kind

Order = Literal["dmy", "mdy"]

_MISSING = re.compile(
    r"|-+|\?|\.|n/?a|-?nan|nat|null|none|<na>|[-+]?inf(inity)?|#[\w/]+[!?]?", re.I
)
_NUMBER = re.compile(r"[-+\u2212(]?[.,]?\d([\d.,'\u2019\xa0\u202f]| \d{3})*([eE][-+]?\d+)?[-)]?")
_DAY = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}"
_CLOCK = r"(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?\s*(?P<half>[AaPp][Mm])?"
_ZONE = r"(?P<zone>Z|UTC|(?P<sign>[-+])(?P<zh>\d\d):?(?P<zm>\d\d)?)"
_MOMENT = re.compile(rf"^(?P<day>{_DAY})?(?:(?(day)[T_, ]+){_CLOCK}\s*{_ZONE}?)?$")
_THOUSANDS = {".": ",'\u2019\xa0\u202f ", ",": ".'\u2019\xa0\u202f "}
_EITHER_WAY = re.compile(r"\D?[1-9]\d{0,2}[.,]\d{3}\D?")
_DAY_FORMATS = {
    None: ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y"],
    "dmy": ["%d %m %Y", "%d %m %y"],
    "mdy": ["%m %d %Y", "%m %d %y"],
}


def kind_of(cell: str) -> Kind | None:
    """What a cell looks like; None if it stands for a missing value."""
    if _MISSING.fullmatch(cell):
        return None
    if moment := _MOMENT.match(cell):
        return "date" if moment["day"] else "clock"
    return "number" if _NUMBER.fullmatch(cell) else "text"


def decimal_mark(cells: Iterable[str]) -> str:
    """The point or the comma, whichever the numbers show to be their decimal mark."""
    marked = [cell for cell in cells if kind_of(cell) == "number" and re.search("[.,]", cell)]
    telling = [cell for cell in marked if not _EITHER_WAY.fullmatch(cell)]
    marks = [re.findall("[.,]", cell) for cell in telling]
    if lasts := [some[-1] for some in marks if some.count(some[-1]) == 1]:
        return max(".,", key=lasts.count)
    if marks:
        return "," if marks[0][0] == "." else "."
    if doubtful := [cell for cell in marked if "," in cell]:
        raise InputError(
            f"the comma in {doubtful[0]!r} may mark decimals or thousands; pass --decimal , or "
            "--decimal ."
        )
    return "."


@dataclass
class Converter:
    """Turns one column's cells into floats, chunk after chunk, and notes the first it cannot."""

    column: Column
    decimal: str
    order: Order | None
    lenient: bool

    def __call__(self, cells: pd.Series[str], first_row: int) -> Array:
        if cells.dtype.kind in "iuf":
            return cells.to_numpy(float)
        if self.column.kind == "text" or self.column.problem:
            return np.full(len(cells), np.nan)
        text = cells.fillna("").astype(str).str.strip()
        values = self._numbers(text) if self.column.kind == "number" else self._moments(text)
        failed = np.flatnonzero(np.isnan(values))
        unread = failed[~text.iloc[failed].str.fullmatch(_MISSING).to_numpy(bool)]
        if unread.size and not self.lenient and not self.column.problem:
            wanted = "a number" if self.column.kind == "number" else "a date or a time"
            self.column.problem = (
                f"holds {text.iloc[unread[0]][:40]!r} in row {first_row + unread[0] + 1} of the "
                f"data, which is not {wanted}; mend it, or pass --lenient to take it as missing"
            )
        return values

    def _numbers(self, text: pd.Series[str]) -> Array:
        groups, point = f"[{_THOUSANDS[self.decimal]}]", re.escape(self.decimal)
        text = text.str.normalize("NFKC").str.replace("\u2212", "-")
        text = text.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)
        grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+({point}\d*)?")
        text = text.mask(grouped, text.str.replace(groups, "", regex=True))
        if self.decimal == ",":
            text = text.str.translate(str.maketrans(",.", ".,"))
        return np.asarray(pd.to_numeric(text, errors="coerce"), float)

    def _moments(self, text: pd.Series[str]) -> Array:
        zoned = text.str.contains(r":\d\d[.,\d]*\s*(?:Z|UTC|[-+][\d:]+)$")[text != ""]
        if self.column.kind == "date" and len(zoned):
            if zoned.any() != zoned.all() and not self.lenient:
                lone = text[zoned.index[zoned != (zoned.mean() > 0.5)][0]]
                if kind_of(lone) == "date":
                    self.column.problem = f"has dates with and without a time zone, as {lone!r}"
            self.column.zoned = bool(zoned.any())
        if self.column.kind == "date" and text.head(50).str.match(r"\d{4}-|$").all():
            with contextlib.suppress(ValueError):  # many times quicker than what follows
                moments = pd.to_datetime(text, format="ISO8601", utc=True)
                return np.asarray((moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds())
        parts = text.str.extract(_MOMENT)
        h, m, s, zh, zm = (
            np.nan_to_num(parts[name].str.replace(",", ".").astype(float).to_numpy())
            for name in ("h", "m", "s", "zh", "zm")
        )
        half = parts["half"].str.lower()
        h = np.where(half.notna(), h % 12 + 12 * (half == "pm"), h)
        seconds = 3600 * h + 60 * m + s - np.where(parts["sign"] == "-", -60, 60) * (60 * zh + zm)
        if self.column.kind == "clock":
            return np.where(parts["s"].notna(), seconds, np.nan)  # 12:30 may be hours or minutes
        days = self._days(parts["day"].dropna().unique())
        return np.asarray(parts["day"].map(days).to_numpy(float) + seconds)

    def _days(self, days: Iterable[str]) -> dict[str, float]:
        """The start of each day. The order of day and month is settled once, for all rows."""
        dotted = all("." in day for day in days)
        orders: list[Order] = [self.order] if self.order else ["dmy"] if dotted else ["dmy", "mdy"]
        readings = {order: {day: _midnight(day, order) for day in days} for order in orders}
        failures = {order: np.isnan([*read.values()]).sum() for order, read in readings.items()}
        best, *tied = (order for order in orders if failures[order] == min(failures.values()))
        if not tied:
            self.order = best
        for day, start in readings[best].items() if tied else ():
            if abs(start - readings[tied[0]][day]) > 0:
                self.column.problem = (
                    f"holds {day!r}, whose day may come first or second; pass --date-order dmy "
                    "or --date-order mdy"
                )
        return readings[best]


def _midnight(day: str, order: Order) -> float:
    for form in _DAY_FORMATS[None] + _DAY_FORMATS[order]:
        with contextlib.suppress(ValueError):
            moment = datetime.strptime(re.sub(r"[-/., ]+", " ", day), form)
            return moment.replace(tzinfo=UTC).timestamp()
    return np.nan
