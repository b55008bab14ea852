"""What holds for a study's rows together: the test, the estimates, their files and a sentence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from corrkit.batch.task import Task
from corrkit.errors import InputError
from corrkit.groups import estimates, nulls, scans
from corrkit.groups.estimates import Peak, by_id, mean_and_error, rounded
from corrkit.groups.manifest import Row
from corrkit.groups.tables import Trial
from corrkit.interfaces.component import Array
from corrkit.stats.search import Search
from corrkit.timebase.durations import format_duration

Null = Literal["pseudo-pairs", "shifts"]

_FEWEST_TO_PAIR = 4  # rows: three can be paired in only six ways
_SHARPER = 0.6  # of the best evidence: a finer trial with so much is the one to report


def _why_not_paired(rows: Sequence[scans.Survey], blocks: list[list[int]]) -> str | None:
    for side, name in enumerate("XY"):
        if all(len({rows[row].signatures[side] for row in block}) == 1 for block in blocks):
            return f"the rows have the same {name}"
    if min(map(len, blocks)) < _FEWEST_TO_PAIR:
        return f"pseudo-pairs need {_FEWEST_TO_PAIR} rows in each condition"
    return None


def _trials(rows: Sequence[scans.Survey], blocks: list[list[int]], pseudo: bool) -> list[Trial]:
    """Every trial that all rows allow, the sharpest first."""
    trials, failures = [], []
    for scale in scans.common_scales(rows):
        work = [([rows[row] for row in block], scale, pseudo, len(rows)) for block in blocks]
        for scanned in zip(*scans.on_workers("the group", scans.scan_block, work), strict=False):
            failures += (own := [each for each in scanned if isinstance(each, InputError)])
            trials += [] if own else [Trial.of(scale, blocks, scanned)]
    if not trials:
        raise failures[0]
    return trials


@dataclass(frozen=True)
class Group:
    """The test of some rows, and the trial that best shows what they share."""

    rows: Sequence[Row]
    search: Search
    test: nulls.GroupTest
    shift_p_value: float
    unpaired: str | None
    """Why the null is of shifts, if it is."""

    @classmethod
    def of(cls, rows: Sequence[Row], tasks: Sequence[Task], null: Null | None) -> Group:
        """Scan and test the rows. By default, against pseudo-pairs if the design allows it."""
        surveys = scans.on_workers("opening the rows", scans.Survey.of, zip(tasks, strict=True))
        blocks = scans.blocks_of(surveys, [row.condition for row in rows])
        unpaired = "that was asked for" if null == "shifts" else _why_not_paired(surveys, blocks)
        if unpaired and null == "pseudo-pairs":
            raise InputError(f"there is no test against pseudo-pairs, as {unpaired}")
        trials, search = _trials(surveys, blocks, not unpaired), tasks[0].recipe.search
        test = shifted = nulls.GroupTest([nulls.against_shifts(each, search) for each in trials])
        if not unpaired:
            test = nulls.GroupTest([nulls.against_pseudo_pairs(each, search) for each in trials])
        return cls(rows, search, test, shifted.p_value, unpaired)

    @property
    def p_value(self) -> float:
        """True pairs must beat both nulls."""
        return max(self.test.p_value, self.shift_p_value)

    @property
    def _reported(self) -> int:
        strengths = self.test.strengths
        good = (self.test.p_values <= self.search.level) & (strengths >= _SHARPER * strengths.max())
        return int(good.argmax() if good.any() else strengths.argmax())

    @property
    def excess(self) -> nulls.Excess:
        """Of the finest trial that is significant and not far behind the strongest."""
        return self.test.excesses[self._reported]

    @property
    def peak(self) -> Peak:
        """The group's lag and cell."""
        return Peak.of(self.excess.z.sum(axis=0), self.excess.trial.signed)

    @property
    def ids(self) -> Array:
        """(rows,)."""
        return np.array([row.id for row in self.rows])

    @property
    def conditions(self) -> dict[str, Array]:
        """For each condition, whether each row has it."""
        named = np.array([row.condition or "" for row in self.rows])
        return {str(name): named == name for name in dict.fromkeys(named) if name}

    @property
    def effects(self) -> Array:
        """(rows,): each row's score above the null."""
        return estimates.held_out_effects(self.excess, self.ids)

    def _estimates(self, chosen: Array) -> dict[str, Any]:
        excess, peak, ids = self.excess, self.peak, self.ids[chosen]
        curves = by_id(peak.sign * excess.z[chosen, :, peak.cell], ids)
        lag = estimates.lag_with_interval(curves, excess.trial.lag_times, self.search.seed)
        return lag | estimates.effect_size(by_id(self.effects[chosen], ids))

    def values(self) -> dict[str, Any]:
        """The group's line of JSON."""
        trial, conditions = self.excess.trial, self.conditions
        values = {
            "p_value": rounded(self.p_value),
            "found": self.p_value <= self.search.level,
            "null": "shifts" if self.unpaired else "pseudo-pairs",
            "shift_p_value": rounded(self.shift_p_value),
            "row_count": len(self.rows),
            **self._estimates(np.ones(len(self.rows), bool)),
            "consistent": bool(self.test.p_values[self._reported] <= self.search.level),
            "best_cell": self._best_cell(),
            "measure": trial.recipe.measure.name if trial.cells is not None else "z",
            "rate_hz": round(trial.scale.rate, 6),
        }
        if conditions:
            values["conditions"] = {
                name: {"row_count": int(own.sum()), **self._estimates(own)}
                for name, own in conditions.items()
            }
        if len(conditions) == 2:
            effects = pd.Series(self.effects, self.ids)
            found = estimates.contrast(*(effects[own] for own in conditions.values()))
            values["contrast"] = found and {"of": [*conditions][::-1], **found}
        return values

    def _best_cell(self) -> dict[str, Any] | None:
        if (cells := self.excess.trial.cells) is None:
            return None
        place = np.unravel_index(self.peak.cell, cells.shape)
        return {
            str(dim): cells[dim].to_numpy().tolist()[at]
            for dim, at in zip(cells.dims, place, strict=True)
        }

    def dataset(self) -> xr.Dataset:
        """The mean effect by lag and by cell, with intervals, and each row's own."""
        excess, peak, trial = self.excess, self.peak, self.excess.trial
        curves, maps = excess.effect[..., peak.cell], excess.effect[:, peak.lag]
        lags, names = {"lag": trial.lag_times}, [row.recording.id for row in self.rows]
        by_lag, error = mean_and_error(by_id(curves, self.ids))
        by_cell, cell_error = mean_and_error(by_id(maps, self.ids))
        p_values = self.test.cell_p_values(self._reported).clip(min=self.shift_p_value)
        arrays = {
            "by_lag": xr.DataArray(by_lag, lags),
            "by_lag_error": xr.DataArray(error, lags),
            "map": trial.label(by_cell),
            "map_error": trial.label(cell_error),
            "map_p_value": trial.label(p_values),
            "row_effect": xr.DataArray(self.effects, {"row": names}),
            "row_by_lag": xr.DataArray(curves, {"row": names, **lags}),
            "row_map": trial.label(maps, row=names),
        }
        conditions = [row.condition or "" for row in self.rows]
        return xr.Dataset(arrays, {"id": ("row", self.ids), "condition": ("row", conditions)})

    def sentence(self, values: dict[str, Any]) -> str:
        """The answer in plain words, given its `values`."""
        against, count = values["null"], len(self.rows)
        verdict = f"(p = {values['p_value']:.2g})"
        if values["found"]:
            text = f"Over {count} rows, X and Y are more related than in {against} {verdict}"
            text = text.replace("in shifts", "when shifted") + _details(values)
            if self.unpaired:
                text += (
                    f" The test is against shifts, as {self.unpaired}; anything that all rows "
                    "follow counts as a relation."
                )
        elif not self.unpaired and self.shift_p_value <= self.search.level:
            text = (
                f"Over {count} rows, X and Y are related (p = {self.shift_p_value:.2g}), but no "
                f"more than one row's X is to another's Y {verdict}. Something that all rows "
                "share, such as a stimulus, would explain that."
            )
        else:
            text = f"Over {count} rows, no relation beats {against} {verdict}."
        if found := values.get("contrast"):
            facts = f"({_number(found, 'difference')}; p = {found['p_value']:.2g})"
            later, earlier = found["of"]
            if found["p_value"] <= self.search.level:
                how = "higher" if found["difference"] > 0 else "lower"
                return f"{text} The effect is {how} in {later} than in {earlier} {facts}."
            return f"{text} {later} and {earlier} do not differ beyond chance {facts}."
        return text


def _number(values: dict[str, Any], key: str) -> str:
    low, high = values[f"{key}_interval"] or (np.nan, np.nan)
    return f"{values[key]:.3g}, 95% interval {low:.3g} to {high:.3g}"


def _details(values: dict[str, Any]) -> str:
    if not values["consistent"]:
        return ", though not at one lag and in one place."
    lag, ends = values["lag_ms"] / 1000, values["lag_interval_ms"] or ()
    timing = f"Y {format_duration(abs(lag))} {'late' if lag > 0 else 'early'}" if lag else "no lag"
    interval = " to ".join(format_duration(end / 1000) for end in ends)
    doubt = ""
    if values.get("lag_ambiguous"):
        doubt = " Other lags may fit as well: the rows' own are ambiguous, as with a steady rhythm."
    elif len(set(ends)) > 1:
        timing += f" (lag {interval})"
    pair = _pair(values["best_cell"] or {})
    return f", with {timing}.{pair}{doubt} The effect is {_number(values, 'effect')}."


def _pair(cell: dict[str, Any]) -> str:
    """What the lag is of. An envelope's may differ from that of the readings."""
    if not {"channel_x", "channel_y"} <= set(cell):
        return ""
    x, y = (
        "the envelope of " * (cell.get(f"aspect_{side}") == "envelope")
        + str(cell[f"channel_{side}"])
        for side in "xy"
    )
    return f" The best pair is {x} with {y}."
