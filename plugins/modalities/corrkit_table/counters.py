"""Columns that count rows, packets or frames. They are no readings, and their skips are gaps."""

from __future__ import annotations

import numpy as np

from corrkit import Array
from corrkit_table.columns import Column, Sheet
from corrkit_table.headings import names_a_counter

_FEWEST_ROWS = 12  # in which a column with any heading can show that it counts
_FEWEST_FRAMES = 16  # fewer even stairs may be the levels of a stimulus
_LATE = 10  # rows by which a packet may arrive out of turn


def _usual_step(steps: Array) -> float:
    return float(np.quantile(steps, 0.5, method="lower"))


def _runs(series: Array) -> Array:
    """The rows at which a new value begins."""
    return np.flatnonzero(np.diff(series, prepend=np.nan) != 0)


def counts(series: Array, named: bool = False) -> bool:
    """Whether a series goes by one step, but for skips and wraps, in each row or every few.

    >>> counts(np.arange(99) % 16), counts(np.arange(99) // 4), counts(np.arange(99) // 9 % 2)
    (True, True, False)
    """
    series = series[np.isfinite(series)]
    firsts = _runs(series)
    if len(steps := np.diff(series[firsts])) < 2:
        return False
    if len(firsts) < 0.9 * len(series):
        lengths = np.diff(firsts)
        regular = np.mean(abs(lengths - np.median(lengths)) < 0.5) > 0.8
        if not (named or (regular and len(np.unique(series)) >= _FEWEST_FRAMES)):
            return False
    usual = _usual_step(steps)
    # An unnamed clock in whole ticks goes by 33, 33, 34.
    slack = 1 if abs(usual) >= 10 and not (series % 1).any() else 1e-3 * abs(usual)
    steady, onward = abs(steps - usual) <= slack, steps * usual > 0
    if len(series) < _FEWEST_ROWS and not named:
        return bool(steady.all())
    # What is not onward must be a wrap, which goes back further than a step.
    wraps = abs(steps[~onward]) > (0.5 if named else 1.5) * abs(usual)
    plain = onward.mean() > 0.95 or (
        wraps.mean() > 0.9 and onward.mean() > (0.45 if named else 0.6)
    )
    return bool(plain and steady[onward].mean() > (0.4 if named else 0.7))


def counters_of(sheet: Sheet) -> list[Column]:
    """The columns of whole numbers that count."""
    numbers = [column for column in sheet.columns if column.kind == "number" and not column.problem]
    return [
        column
        for column, series in sheet.first_rows(numbers).items()
        if not (series % 1 > 0).any() and counts(series, names_a_counter(column))
    ]


def _unwrapped(series: Array) -> Array:
    """Counts from 0 that go on rising."""
    usual = _usual_step(np.diff(series))
    if abs(usual) > 10:  # a clock's ticks, whose step need not be whole
        steps = np.diff(series)
        usual = steps[abs(steps - usual) <= 1].mean()
    series = series / usual
    # A garbled count between two that agree.
    odd = np.flatnonzero((series[2:] - series[:-2] == 2) & (series[1:-1] - series[:-2] != 1))
    series[odd + 1] = series[odd] + 1
    steps, modulus = np.diff(series), np.ptp(series) + 1
    back = steps < (-_LATE if modulus > 4 * _LATE else 0)
    # A count that begins again at no fixed value, as in each trial, says nothing of a loss.
    wraps = back.any() and np.mean(steps[back] + modulus < 1.5 + modulus / 50) > 0.5
    steps[back] = steps[back] + modulus if wraps else 1
    return np.concatenate([[0], np.cumsum(steps.round())])


def row_numbers(sheet: Sheet, counters: list[Column]) -> tuple[Array, Column] | None:
    """Each row's number, with the lost rows counted, by the counter that sees most of them."""
    wholes = {c: whole for c in counters if np.isfinite(whole := sheet.whole(c)).all()}
    found = []
    for column, series in wholes.items():
        firsts = _runs(series)
        lengths = np.diff(firsts, append=len(series))
        each, frames = int(np.median(lengths)), np.repeat(_unwrapped(series[firsts]), lengths)
        if each == 1 and len(firsts) > 0.9 * len(series):
            found.append((frames, column))
        elif lengths.max() == each and np.mean(lengths == each) > 0.8:
            within = np.arange(len(series)) - np.repeat(firsts, lengths)
            within[: lengths[0]] += each - lengths[0]
            for other in wholes.values():
                if other is not series and np.ptp(other) + 1 == each:
                    within = other - other.min()
            found.append((frames * each + within - within[0], column))
    return max(found, key=lambda each: np.median(each[0][-5:]), default=None)
