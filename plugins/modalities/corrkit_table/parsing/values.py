"""The cells that pandas leaves as text: dates, durations, and numbers in local forms."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from corrkit import Array, InputError
from corrkit_table.columns import Column, Kind
from corrkit_table.zones import zone_named

Order = Literal["dmy", "mdy"]

_MISSING = re.compile(
    r"|-+|\?|\.|n/?a|[-+]?nan(\(\w*\))?|-?1\.#\w+|nat|null|none|<na>|[-+]?inf(inity)?|#[\w/]+[!?]?",
    re.I,
)
_NUMBER = re.compile(r"[-+\u2212(]?[.,]?\d([\d.,'\u2019\xa0\u202f]| \d{3})*([eE][-+]?\d+)?[-)]?")
_DURATION = re.compile(r"-?\d+ days?,? \+?\d+:\d\d:[\d.]+|P(\d+D)?T[\d.HMS]+|[\d.]+ ?([mun]?s|sec)")
DAY = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- /][A-Za-z]{3,9}[- /]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4}"
    r"|\d{4}-\d\d$|\d{8}(?=[T_ -]\d\d)"
)
_CLOCK = (
    r"(?P<h>\d{1,3})(?::|(?(day)[-.]?|:))(?P<m>\d\d)(?:(?::|(?(day)[-.]?|:))(?P<s>\d\d))?"
    r"(?:(?:[.,]|:(?=\d{3}))(?P<fraction>\d+))?\s*(?P<half>[AaPp][Mm])?"
)
_ZONE = r"(?P<zone>(?:UTC|GMT)?[-+][\d:]{1,5}|[A-Z]{1,5})"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? "
_MOMENT = re.compile(rf"^(?:{_WEEKDAY})?(?P<day>{DAY})?(?:(?(day)[-T_, ]+){_CLOCK}\s*{_ZONE}?)?$")
CTIME = re.compile(r"([A-Z][a-z]{2}) +(\d\d?) (\d\d:[\d:.]+(?: [A-Z]+)?) (\d{4})"), r"\1 \2 \4 \3"
"""C's ctime puts the year last. This is the substitution that moves it."""
_TO_THE_MINUTE, _SECONDS = (
    re.compile(r"(^|[ T_])\d{1,3}:\d\d$"),
    re.compile(r"\d\d([.,]\d+)?", re.A),
)
_THOUSANDS = {".": ",'\u2019\xa0\u202f ", ",": ".'\u2019\xa0\u202f "}
_EITHER_WAY = re.compile(r"\D?[1-9]\d{0,2}[.,]\d{3}\D?")
_DAY_FORMATS = {
    None: [
        "%Y %m %d",
        "%Y%m%d",
        "%d %b %Y",
        "%d %B %Y",
        "%d %b %y",
        "%b %d %Y",
        "%B %d %Y",
        "%Y %m",
    ],
    "dmy": ["%d %m %Y", "%d %m %y"],
    "mdy": ["%m %d %Y", "%m %d %y"],
}
_LONGEST_VALUE = 60  # characters
_MOST_LABELS = 1000


@functools.lru_cache(maxsize=1 << 12)
def kind_of(cell: str) -> Kind | None:
    """What a cell looks like; None if it stands for a missing value."""
    if len(cell) > _LONGEST_VALUE:
        return "text"
    if _MISSING.fullmatch(cell):
        return None
    if _NUMBER.fullmatch(cell) and not (cell.count(".") == 2 and _MOMENT.match(cell)):
        return "number"
    if (moment := _MOMENT.match(re.sub(*CTIME, cell))) and (moment["day"] or moment["h"]):
        return "date" if moment["day"] else "clock"
    return "clock" if _DURATION.fullmatch(cell) else "text"


def decimal_mark(cells: Iterable[str]) -> str:
    """The point or the comma, whichever the numbers show to be their decimal mark."""
    marked = [cell for cell in cells if re.search("[.,]", cell) and kind_of(cell) == "number"]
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


def seconds_of(values: pd.Series) -> Array:
    """Dates as seconds since 1970, or timedeltas as seconds."""
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, tz=values.dt.tz and "UTC").as_unit("s")
    return np.asarray(values.dt.total_seconds(), float)


@dataclass
class Converter:
    """Turns one column's cells into floats, chunk after chunk."""

    column: Column
    decimal: str = "."
    order: Order | None = None

    def __call__(self, cells: pd.Series) -> tuple[Array, Array]:
        """The values, and the rows of the cells that hold something else."""
        none = np.zeros(0, int)
        if cells.dtype.kind in "iuf":
            return cells.to_numpy(float, na_value=np.nan), none
        if self.column.kind == "text":
            return self._codes(cells), none
        if self.column.kind == "date" and (values := self._iso_dates(cells)) is not None:
            return values, none
        if self.column.kind != "number" and (values := self._by_minutes(cells)) is not None:
            return values, none
        text = cells.fillna("").astype(str).astype(object).str.strip().str[: _LONGEST_VALUE + 1]
        values = self._numbers(text) if self.column.kind == "number" else self._moments(text)
        failed = np.flatnonzero(np.isnan(values))
        return values, failed[~text.iloc[failed].str.fullmatch(_MISSING).to_numpy(bool)]

    def _codes(self, cells: pd.Series) -> Array:
        labels, (codes, distinct) = self.column.labels, cells.factorize()
        names = [str(label).strip() for label in distinct[: _MOST_LABELS + 1]]
        for name in names[: _MOST_LABELS + 1 - len(labels)]:
            labels.setdefault(name, len(labels))
        known = np.full(len(distinct) + 1, np.nan)
        known[: len(names)] = [labels.get(name, np.nan) for name in names]
        return np.asarray(known[codes])

    def _numbers(self, text: pd.Series) -> Array:
        groups, point = f"[{_THOUSANDS[self.decimal]}]", re.escape(self.decimal)
        text = text.str.normalize("NFKC").str.replace("\u2212", "-")
        text = text.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)
        grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+({point}\d*)?")
        text = text.mask(grouped, text.str.replace(groups, "", regex=True))
        if self.decimal == ",":
            text = text.str.translate(str.maketrans(",.", ".,"))
        return np.asarray(pd.to_numeric(text, errors="coerce"), float)

    def _iso_dates(self, cells: pd.Series) -> Array | None:
        """Many times quicker than `_moments`, if all are written alike."""
        with contextlib.suppress(ValueError, OverflowError):
            if all(re.match(r"\d{4}-\d\d-\d\d([T ]\d\d:|$)", str(c)) for c in cells.head(50)):
                dates = pd.to_datetime(cells, format="ISO8601")
                if dates.dtype.kind == "M":
                    self._note_zone(dates.dt.tz is not None, str(cells.iloc[0]))
                    return seconds_of(dates)
        return None

    def _by_minutes(self, cells: pd.Series) -> Array | None:
        """If all cells end in their seconds, `_moments` need read each minute only once."""
        written = cells.to_numpy(object, na_value="").astype(f"U{_LONGEST_VALUE + 1}")
        before, _, seconds = np.strings.rpartition(written, ":")
        codes, minutes = pd.factorize(before)
        if not all(map(_TO_THE_MINUTE.search, minutes.tolist())):
            return None
        if not all(map(_SECONDS.fullmatch, seconds := seconds.tolist())):
            return None
        values = self._moments(pd.Series(minutes, dtype=object) + ":00")[codes]
        values += np.array([cell.replace(",", ".") for cell in seconds], float)
        return values if np.isfinite(values).all() else None

    def _note_zone(self, zoned: bool, example: str) -> None:
        if self.column.zoned not in (None, zoned):
            self.column.problem = f"has dates with and without a time zone, as {example!r}"
        self.column.zoned = zoned

    def _moments(self, text: pd.Series) -> Array:
        if self.column.kind == "clock" and (lengths := text.str.fullmatch(_DURATION)).mean() > 0.5:
            self.column.unit = "elapsed"
            return seconds_of(pd.to_timedelta(text.where(lengths), errors="coerce"))
        if CTIME[0].search(" ".join(text.head(20))):
            text = text.str.replace(*CTIME, regex=True)
        parts = text.str.extract(_MOMENT)
        h, m, s = (parts[name].astype(float).to_numpy() for name in "hms")
        fraction = ("0." + parts["fraction"].fillna("0").astype(str)).astype(float).to_numpy()
        half = parts["half"].fillna("").astype(str).str.lower().to_numpy()
        h = np.where(half != "", h % 12 + 12 * (half == "pm"), h)
        seconds = np.where(m < 60, 3600 * h + 60 * m + np.nan_to_num(s) + fraction, np.nan)
        if self.column.kind == "clock":
            if np.isnan(s).all() and np.isfinite(h).any() and not (half != "").any():
                with_fraction = parts["fraction"].notna().any() or self.column.unit == "mm:ss"
                self.column.unit = "mm:ss" if with_fraction else "?:??"
                return np.asarray(60 * h + m + fraction)
            return np.where(parts["day"].isna() & (np.isfinite(s) | (half != "")), seconds, np.nan)
        days = parts["day"].map(self._days(parts["day"].dropna().unique())).to_numpy(float)
        for zoned, rows in text[np.isfinite(days)].groupby(parts["zone"].notna()):
            self._note_zone(bool(zoned), rows.iloc[0])
        ahead = parts["zone"].map({z: self._offset(z) for z in parts["zone"].dropna().unique()})
        return np.asarray(days + np.where(np.isnan(h), 0, seconds) - ahead.astype(float).fillna(0))

    def _offset(self, name: str) -> float:
        if (zone := zone_named(name)) and (ahead := zone.utcoffset(None)) is not None:
            return ahead.total_seconds()
        self.column.problem = f"names the time zone {name!r}, which has no single meaning"
        return np.nan

    def _days(self, days: Iterable[str]) -> pd.Series:
        """The start of each day. The order of day and month is settled once, for all rows."""
        written = pd.Series([*days], [*days], object)
        dotted = written.str.contains(".", regex=False).all()
        orders: list[Order] = [self.order] if self.order else ["dmy"] if dotted else ["dmy", "mdy"]
        readings = pd.DataFrame({order: _midnights(written, order) for order in orders})
        best, *tied = (
            order for order in orders if readings[order].count() == readings.count().max()
        )
        if not tied:
            self.order = best
        elif len(differing := written[abs(readings["dmy"] - readings["mdy"]) > 0]):
            self.column.problem = (
                f"holds {differing.iloc[0]!r}, whose day may come first or second; pass "
                "--date-order dmy or --date-order mdy"
            )
        return readings[best]


def _midnights(days: pd.Series, order: Order) -> pd.Series:
    spaced, seconds = days.str.replace(r"[-/., ]+", " ", regex=True), pd.Series(np.nan, days.index)
    for form in _DAY_FORMATS[None] + _DAY_FORMATS[order]:
        if (open_ := seconds.isna()).any():
            seconds[open_] = seconds_of(pd.to_datetime(spaced[open_], format=form, errors="coerce"))
    return seconds
