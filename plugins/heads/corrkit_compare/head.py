"""The head that says whether any two recordings go together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from corrkit import Answer, Chart, Column, Head, Job, Recipe, write_csv
from corrkit_compare import lags, sides
from corrkit_compare.pairs import Pairs, name_of
from corrkit_compare.trials import CellIndex, Trial, logging_of, most_telling, planned, tried

_LISTED_MATCHES = 32
_SAME_START = 1.0  # seconds


class Compare(Head):
    """Score, lag and significance: overall, over time and for each pair of channels."""

    name = "compare"
    columns = (
        Column("found", "Found"),
        Column("p_value", "p-value"),
        Column("score", "Score", 2),
        Column("lag_ms", "Lag (ms)"),
        Column("best_pair", "Best pair"),
    )

    x: dict[str, Any] = Field(default={}, description="Parameters for whichever modality opens X.")
    y: dict[str, Any] = Field(default={}, description="The same for Y.")
    both: dict[str, Any] = Field(default={}, description="For each side whose modality has them.")
    align: Literal["time", "start"] = Field(
        default="time", description="Let the two meet by their times, or start together."
    )

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        return {"streams": "reads only x and y"}

    def jobs(self, job: Job) -> list[Job]:
        """The trials that this comparison will run."""
        job = self._opened(job)
        return [each for each, _ in planned(job, logging_of(job))]

    def _opened(self, job: Job) -> Job:
        """The job with this head's options moved into the chains, where the result records them."""
        opened = sides.opened(job, self.x, self.y, self.both, self.align == "start")
        return opened.changed(head=Compare())

    def answer(self, job: Job) -> Answer:
        from corrkit_compare.plot import draw

        logging = logging_of(job := self._opened(job))
        trials = tried(job, logging)
        level, tests = job.recipe.search.level, len(trials)
        known = [trial.evidence.p_value for trial in trials if trial.evidence.p_value]
        p_value = min(1.0, float(f"{tests * min(known):.3g}")) if known else None
        found = p_value is not None and p_value <= level
        pairs, best, lag, period = _reported(trials, found)
        trial, rows = pairs.trial, pairs.rows()
        used, evidence = trial.job, trial.evidence
        lag = float(np.clip(lag, *evidence.searched))
        rival = lags.rival(trials, trial, lag) if found else None
        sign = int(evidence.signs.isel(best)) if found else 0
        if period and sign < 0:  # a kernel cannot tell a trough from a crest
            rival = lags.upright(trials, best, lag, period) or rival
        moments = logging.moments or evidence.moments

        over_time = used.keep("the scores", pairs.over_time(best, lag))
        arrays = evidence.to_dataset().drop_vars(["cell_p_values", "significant"])
        used.save(arrays.merge(pairs.table).assign(score=over_time))
        write_csv(job.folder / "pairs.csv", rows, list(rows[0]))
        names = name_of(used.x, best, "X"), name_of(used.y, best, "Y")
        curve = over_time.isel(best, missing_dims="ignore")
        draw(job.folder / "compare.png", evidence, level / tests, lag, curve, rows, names)

        values = {
            "score": round(float(pairs.scores.isel(best).max()), 4),
            "p_value": p_value,
            "lag_ms": round(1000 * lag, 2) + 0.0,
            "lag_error_ms": round(1000 * evidence.lag_error, 2)
            if evidence.found and found
            else None,
            "sign": sign or None,
            "found": found,
            "lag_ambiguous": period is not None or rival is not None,
            "rival_lag_ms": rival and round(1000 * rival, 2),
            "ignored_s": [round(time, 3) for time in sorted(moments)[:_LISTED_MATCHES]],
            "period_ms": period and round(1000 * period, 1),
            "best_pair": list(names),
            "matches": _matches(rows),
            "rate_hz": round(used.clock.rate, 6),
            "max_lag_ms": round(
                1000 * max(abs(end) for t in trials for end in t.evidence.searched)
            ),
            "trials": tests,
        }
        shifts, heights = (
            v.round(3).tolist() for v in (1000 * evidence.by_lag["lag"].data, evidence.by_lag.data)
        )
        chart = Chart("Evidence against lag", "ms", shifts, heights, mark=1000 * lag)
        remark = (
            ""
            if found
            else replace(evidence, p_value=p_value, moments=tuple(sorted(moments))).remark
        )
        sentence = f"{_sentence(trial, best, values, names)} {remark}".strip() + _shared_time(job)
        return Answer(sentence, values, "compare.png", [chart, *evidence.charts()])


def _reported(trials: list[Trial], found: bool) -> tuple[Pairs, CellIndex, float, float | None]:
    """The trial and pair to report, their lag, and the period by which that is ambiguous."""
    pairs = Pairs.of(most_telling(trials), len(trials))
    best, lag = pairs.leading()
    for plain in (trial for trial in trials if not trial.whitened):
        if not (repeating := lags.shared_period(plain, best if found else plain.closest)):
            continue
        period, place = repeating
        if found and lags.stands_out(pairs.trial, best):
            return pairs, best, lags.refined(pairs.trial, best, lag), period
        if not found:
            pairs, best = Pairs.of(plain, len(trials)), place
        # The rhythm is all there is to go by.
        return pairs, best, lags.refined(plain, place, lags.nearest_peak(plain, place)), period
    return pairs, best, lags.refined(pairs.trial, best, lag) if found else lag, None


def _matches(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The best partner of each of X's channels."""
    best: dict[str, dict[str, Any]] = {}
    for row in rows:
        best.setdefault(row["x"], row)
    return list(best.values())[:_LISTED_MATCHES]


def _span(milliseconds: float) -> str:
    size = abs(milliseconds)
    return f"{round(size / 1000, 3):.4g} s" if round(size) >= 1000 else f"{round(size, 1):.3g} ms"


def _sentence(trial: Trial, best: CellIndex, values: dict[str, Any], names: tuple[str, str]) -> str:
    x, y = (
        "the envelope of " * best.get(f"aspect_{side}", 0) + "column " * name.isdecimal() + name
        for name, side in zip(names, "xy", strict=True)
    )
    lag, period, p_value = values["lag_ms"], values["period_ms"], values["p_value"]
    timing = f"Y {_span(lag)} {'late' if lag > 0 else 'early'}" if abs(lag) >= 0.05 else "no lag"
    doubt = (
        f" Both are periodic, so the lag is ambiguous by whole periods of {_span(period)}."
        if period
        else ""
    )
    if p_value is None:
        why = trial.evidence.untestable
        return f"The best match is {x} with {y}, with {timing}, but {why}.{doubt}"
    if not values["found"] and period:
        return (
            f"X and Y keep in step, with {timing}, but no better than unrelated signals of one "
            f"rhythm would (p = {p_value:.2g}).{doubt}"
        )
    if not values["found"]:
        reach = _span(values["max_lag_ms"])
        return f"No relation beats chance at lags up to {reach} (p = {p_value:.2g})."
    if (rival := values["rival_lag_ms"]) is not None:
        doubt += f" Y may instead be {_span(rival)} {'late' if rival > 0 else 'early'}."
    if error := values["lag_error_ms"]:
        timing += f" (± {_span(error)})"
    if trial.at_the_edge:
        doubt += " That lag is the furthest tried; pass a larger --max-lag."
    pair = "" if (x, y) == ("X", "Y") else f" The best pair is {x} with {y}."
    facts = f"score {values['score']:.2f}, p = {p_value:.2g}"
    how = {1: " and rise together", -1: " inversely", None: ""}[values["sign"]]
    return f"X and Y are related{how} ({facts}), with {timing}.{pair}{doubt}"


def _shared_time(job: Job) -> str:
    x, y = job.open(job.recipe.x), job.open(job.recipe.y)
    if abs(x.start - y.start) <= _SAME_START:
        return ""
    first, last = sides.moment(max(x.start, y.start)), sides.moment(min(x.stop, y.stop))
    return f" They begin at different times, and were compared from {first} to {last}."
