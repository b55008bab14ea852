"""Cut a sheet into parts that each have a clock: sensors that take turns, or stand side by side."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from corrkit import Array, InputError
from corrkit_table import headings
from corrkit_table.clocks import time_columns, timed
from corrkit_table.columns import MOST_COLUMNS, Column, Sheet, find, plain
from corrkit_table.counters import counts
from corrkit_table.spill import Spill
from corrkit_table.stamps import Choices
from corrkit_table.timeline import Timeline

_MOST_KEYS = 1000
_VAGUE = {"type", "name", "source", "variable"}
_TURNS = 0.2  # the share of rows at which sensors that take turns change
_WINDOW = 100_000  # rows in which turns are looked for


@dataclass(frozen=True, eq=False)
class Part:
    """Columns that share their times."""

    sheet: Sheet
    timeline: Timeline
    roles: dict[Column, str]
    """The columns that tell time or place, each with what it is."""

    def values(self, first: int, last: int, columns: list[Column]) -> Array:
        """Some samples of some columns."""
        places, last = [column.place for column in columns], min(last, self.timeline.count)
        if self.timeline.rows is None and first < last:
            return self.sheet.values(slice(first, last), places)
        if self.timeline.rows is None or not (rows := self.timeline.rows[first:last]).size:
            return np.empty((0, len(places)))
        low, high = int(rows.min()), int(rows.max()) + 1
        return np.asarray(self.sheet.values(slice(low, high), places)[rows - low])

    def is_constant(self, column: Column) -> bool:
        """Whether a column has one value throughout. It is read only until it shows another."""
        seen, size = set[float](), self.sheet.look
        for first in range(0, self.timeline.count, size):
            series = self.values(first, first + size, [column])
            seen.update(np.unique(series[np.isfinite(series)])[:2].tolist())
            if len(seen) > 1:
                return False
        return bool(seen)

    def passed_over(self) -> dict[Column, str]:
        """The columns that are no readings, each with the reason."""
        reasons = {c: c.aside for c in self.sheet.columns if c.aside} | self.roles
        for column in self.sheet.columns:
            if column.kind != "number":
                reasons.setdefault(column, "text" if column.kind == "text" else "a time")
            elif headings.numbers_rows(column) and not self.sheet.regular:
                reasons.setdefault(column, "a row number")
            elif headings.names_a_time(column):
                reasons.setdefault(column, "a time")
        waiting, size = [c for c in self.sheet.columns if c not in reasons], self.sheet.look
        # A lazy format is not read to its end just to find a flat channel.
        for first in range(0, 1 if self.sheet.regular else self.timeline.count, size):
            block = self.values(first, first + size, waiting).T if waiting else ()
            flat = []
            for column, series in zip(waiting, block, strict=True):
                known = series[np.isfinite(series)]
                if len(known) < 3 or known.min() == known.max():
                    flat.append(column)
                elif counts(known, headings.names_a_counter(column)):
                    reasons[column] = "a counter or a ramp"
            if not (waiting := flat):
                break
        return reasons | dict.fromkeys([] if self.sheet.regular else waiting, "constant or empty")


def parts_of(sheet: Sheet, choices: Choices, pivot: tuple[str, ...]) -> list[Part]:
    """A sheet's parts, each with its timeline."""
    if sheet.count < 2:
        raise InputError("it has fewer than two rows of numbers")
    if len(beside := _side_by_side(sheet) if choices.time is None else []) > 1:
        return [Part(each, *timed(each, choices)) for each in beside]
    if pivot == ("none",) or sheet.regular or sheet.clock:
        keys = []
    elif any(plain(name) in column.names for name in pivot for column in sheet.columns):
        # The option is given for two files at once, and may be for the other.
        keys = [c for name in pivot for some in find(sheet.columns, name).values() for c in some]
    else:
        keys = _keys(sheet, choices)
    return _pivoted(sheet, keys, choices) if keys else [Part(sheet, *timed(sheet, choices))]


def _side_by_side(sheet: Sheet) -> list[Sheet]:
    """Where one heading of time repeats with readings after each, each has those readings."""
    clocks = time_columns(sheet)
    places = [sheet.columns.index(column) for column in clocks]
    bounds = list(itertools.pairwise([0, *places[1:], len(sheet.columns)]))
    names = [tuple(headings.words(column.label)) for column in clocks]
    spaced = all(b - a > 1 for a, b in itertools.pairwise([*places, len(sheet.columns)]))
    if len(clocks) < 2 or not spaced:
        return []
    if len(set(names)) > 1:  # as in emg_time, emg, acc_time, acc
        nexts = (set(headings.words(sheet.columns[at + 1].label)) for at in places)
        if not all(set(name) & after for name, after in zip(names, nexts, strict=True)):
            return []
    return [replace(sheet, columns=sheet.columns[low:high]) for low, high in bounds]


def _keys(sheet: Sheet, choices: Choices) -> list[Column]:
    """The columns that say which sensor a row is of, if a table has rows for several."""
    clocks = [c for c in time_columns(sheet, choices.time) if c.kind != "text" and not c.problem]
    clocks = clocks or [column for column in sheet.columns if headings.numbers_rows(column)]
    others = [c for c in sheet.columns if c not in clocks and c.kind in ("number", "text")]
    first = sheet.first_rows(others)
    few = [
        column
        for column, series in first.items()
        if not (series % 1 > 0).any()
        and np.isfinite(series).mean() > 0.9
        and len(np.unique(series)) <= min(_MOST_KEYS, len(series) / 2)
    ]
    few = [
        c for c in few if not (headings.unit_of(c)[0] and c.kind == "number" and len(c.label) > 1)
    ]
    named = [column for column in few if headings.names_a_thing(column)]
    if not few:
        return []
    times = np.arange(sheet.count, dtype=float)
    if clocks:  # the finest, since a date's column changes only daily
        finest = sheet.first_rows(clocks)
        times = sheet.whole(max(clocks, key=lambda column: len(np.unique(finest[column]))))
    steps = np.diff(times)
    back = steps < 0 if np.mean(steps < 0) <= np.mean(steps > 0) else steps > 0
    for column in named if back.any() else ():  # one sensor after another
        if (np.diff(sheet.whole(column))[back] != 0).mean() > 0.9:
            return [column]

    begin = max(0, int((steps == 0).argmax()) - _WINDOW // 2)
    rows = slice(begin, min(sheet.count, begin + _WINDOW))
    readings = [column for column in others if column.kind == "number" and column not in few][:8]

    def window(column: Column) -> Array:
        return sheet.values(rows, [column.place])[:, 0]

    def smoothing(codes: Array) -> float:
        """How far readings move within each sensor's rows, as a share of that from row to row."""
        order = np.argsort(codes, kind="stable")
        same, ratios = np.diff(codes[order]) == 0, [1.0] * (not readings)
        for series in map(window, readings):
            within = np.nansum(abs(np.diff(series[order]))[same]) / max(1, same.sum())
            across = np.nansum(abs(np.diff(series))) / (len(series) - 1)
            ratios.append(within / across if across else 1.0)
        return float(np.median(ratios))

    table, keys = pd.DataFrame({"time": times[rows]}).dropna(), list[Column]()
    repeats = left = int(table.duplicated().sum())
    for column in sorted(few, key=lambda c: (c not in named, c.kind != "text")) if repeats else ():
        codes = window(column)
        trial = table.assign(**{str(column.place): codes[table.index]})
        if (now := int(trial.duplicated().sum())) > 0.7 * left:
            continue
        if column not in named and np.mean(np.diff(codes) != 0) < _TURNS and not keys:
            continue
        per_time = len(table) / table["time"].nunique()
        if column not in named and len(np.unique(codes)) > 3 * per_time:
            continue
        if column not in named and column.kind == "number":
            if not _in_turn(codes) or headings.names_a_counter(column):
                continue
            if (gain := smoothing(codes)) > 0.7:
                aligned = len(np.unique(codes[np.flatnonzero(np.diff(times[rows]))])) == 1
                if gain < 1.3 and aligned and not now:
                    raise InputError(
                        f"each time has a row for each {column.label!r}; pass --pivot with that "
                        "column if it names sensors, or --pivot none if it counts samples"
                    )
                continue
        table, left = trial, now
        keys.append(column)
        if left <= 0.05 * repeats:
            return sorted(keys, key=sheet.columns.index)
    for column in few:  # each sensor's rows have times of their own
        vague = column.kind == "text" and _VAGUE & {*headings.words(column.label)}
        turns = (column in named or vague) and np.mean(np.diff(window(column)) != 0) > _TURNS
        if turns and smoothing(window(column)) < (1.2 if column in named else 0.7):
            return [column]
    return []


def _in_turn(codes: Array) -> bool:
    """Whether each value is mostly followed by one other."""
    pairs = pd.DataFrame({"now": codes[:-1], "next": codes[1:]}).value_counts()
    return bool(pairs.groupby("now").max().sum() > 0.8 * len(codes))


def _pivoted(sheet: Sheet, keys: list[Column], choices: Choices) -> list[Part]:
    codes = pd.DataFrame({key.place: sheet.whole(key) for key in keys})
    groups = codes.groupby(list(codes)).indices
    if len(groups) > _MOST_KEYS or len(groups) * len(sheet.columns) > 4 * MOST_COLUMNS:
        raise InputError(f"{keys[0].label!r} names {len(groups)} sensors, which is too many")
    members = [np.asarray(rows) for rows in groups.values()]
    order = np.concatenate(members) if members else np.zeros(0, int)
    spill = Spill([len(order)], lambda _, at: sheet.values(slice(0, sheet.count), [at])[order, 0])
    parts, errors, offset = [], [], 0
    note = f"It has a row for each {' and '.join(repr(key.label) for key in keys)} at each time."
    for rows in members:
        name = ".".join(_name(key, codes[key.place].iloc[rows[0]]) for key in keys)

        def values(some: slice, places: list[int], offset: int = offset) -> Array:
            return spill.values(slice(offset + some.start, offset + some.stop), places)

        offset += len(rows)
        own = replace(sheet, count=len(rows), values=values, notes=(*sheet.notes, note))
        try:
            timeline, roles = timed(own, choices)
        except InputError as error:
            if len(rows) > 2:
                raise InputError(f"in the rows of {name}: {error}") from None
            errors.append(error)
            continue
        roles |= dict.fromkeys(keys, "names the sensor")
        columns = {c: c if c in roles else _of_sensor(c, name) for c in sheet.columns}
        parts.append(Part(replace(own, columns=[*columns.values()]), timeline, roles))
    if not parts:
        raise errors[0] if errors else InputError(f"the column {keys[0].label!r} names no sensors")
    return parts


def _name(key: Column, code: float) -> str:
    return list(key.labels)[int(code)] if key.kind == "text" else f"{key.label}_{code:.15g}"


def _of_sensor(column: Column, name: str) -> Column:
    aliases = column.label, *column.aliases
    return replace(column, label=f"{name}.{column.label}", aliases=aliases, group=name)
