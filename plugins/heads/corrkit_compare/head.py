"""The head that says whether any two recordings go together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from corrkit import (
    Answer,
    Chart,
    Column,
    FileName,
    Head,
    Job,
    Recipe,
    format_duration,
    peak_offset,
)
from corrkit_compare import causes, lags, many, sides, tables
from corrkit_compare.pairs import Pairs
from corrkit_compare.recording import Logging
from corrkit_compare.tables import LISTED_MATCHES, name_of
from corrkit_compare.trials import (
    ASPECTS,
    CellIndex,
    Trial,
    all_pairs,
    logging_of,
    most_telling,
    planned,
    tried,
)

_SMALLEST_P = 1e-12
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
    given: dict[str, Any] = Field(default={}, description="The same for the given files.")
    direction: bool = Field(default=False, description="Also tell which side leads.")
    both: dict[str, Any] = Field(default={}, description="For each side whose modality has them.")
    more: tuple[FileName, ...] = Field(
        default=(), description="In place of Y: further files, for all pairs of all channels."
    )
    searched_pairs: int = Field(
        default=1024, ge=0, description="With more pairs of channels, score plain correlations."
    )
    align: Literal["time", "start"] = Field(
        default="time", description="Let the two meet by their times, or start together."
    )

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        others = set(recipe.streams) - set(causes.given_names(recipe))
        return {f"streams.{name}": "reads only x, y and given" for name in others}

    def jobs(self, job: Job) -> list[Job]:
        """The trials that this comparison will run."""
        job = self._opened(job)
        jobs = [all_pairs(each) for each, _ in planned(job, logging_of(job))]
        return many.trials_of(jobs) if many.are_many(job, self.searched_pairs) else jobs

    def scores_windows(self, job: Job) -> bool:
        return not many.are_many(job, self.searched_pairs)

    def _opened(self, job: Job) -> Job:
        """The job with this head's options moved into the chains, where the result records them."""
        opened = sides.opened(job, self.x, self.y, self.both, self.align == "start", self.more)
        opened = causes.with_given(opened, self.given, self.both, self.align == "start")
        return opened.changed(
            head=Compare(searched_pairs=self.searched_pairs, direction=self.direction)
        )

    def answer(self, job: Job) -> Answer:
        from corrkit_compare.plot import draw

        logging = logging_of(job := self._opened(job))
        if many.are_many(job, self.searched_pairs):
            return _answer_of_many(job, logging, self.direction)
        trials = tried(job, logging)
        level, tests = job.recipe.search.level, len(trials)
        known = [trial.evidence.p_value for trial in trials if trial.evidence.p_value]
        p_value = min(1.0, float(f"{tests * min(known):.3g}")) if known else None
        found = p_value is not None and p_value <= level
        pairs, best, lag, period = _reported(trials, found)
        trial = pairs.trial
        used, evidence = trial.job, trial.evidence
        lag = float(np.clip(lag, *evidence.searched))
        rival = lags.rival(trials, trial, best, lag) if found else None
        if found and used.recipe.search.distinct:  # other pairs and mirror images are no rivals
            rival = lags.own_rival(evidence.z.isel(best), lag)
            evidence = replace(evidence, rival=rival)
        sign = int(evidence.signs.isel(best)) if found else 0
        if period and sign < 0:  # a kernel cannot tell a trough from a crest
            rival = lags.upright(trials, best, lag, period) or rival
        moments = logging.moments or evidence.moments

        over_time = used.keep("the scores", pairs.over_time(best, lag))
        arrays = evidence.to_dataset().drop_vars(["cell_p_values", "significant"])
        table, cells = tables.with_map(used, pairs.table, best, lag * found), (used.x, used.y)
        used.save(arrays.merge(table).assign(score=over_time))
        names = name_of(used.x, best, "X"), name_of(used.y, best, "Y")
        curve = over_time.isel(best, missing_dims="ignore")
        signal, start = job.open(job.recipe.x), float(curve["time"][0])
        since = sides.moment(start, signal) if sides.is_dated(signal) else None
        picture = job.folder / "compare.png"
        draw(picture, evidence, level / tests, lag, curve, table, cells, names, since)

        values = {
            "score": round(pairs.score_of(best), 4),
            "p_value": p_value,
            "lag_ms": round(1000 * lag, 2) + 0.0,
            "lag_error_ms": round(1000 * evidence.lag_error, 2)
            if evidence.found and found
            else None,
            "sign": sign or None,
            "found": found,
            "lag_ambiguous": period is not None or rival is not None,
            "rival_lag_ms": rival and round(1000 * rival, 2),
            "ignored_s": [round(time, 3) for time in sorted(moments)[:LISTED_MATCHES]],
            "period_ms": period and round(1000 * period, 1),
            "best_pair": list(names),
            **tables.listed(job.folder / "pairs.csv", used, table, cells),
            "rate_hz": float(f"{used.clock.rate:.8g}"),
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
        said = _sentence(best, values, names, evidence.untestable, trial.at_the_edge)
        sentence = f"{said} {remark}".strip() + _shared_time(job)
        answer = Answer(sentence, values, "compare.png", [chart, *evidence.charts()])
        rate = max(each.job.clock.rate for each in trials)
        return causes.with_direction(answer, used, best, rate) if self.direction else answer


def _reported(trials: list[Trial], found: bool) -> tuple[Pairs, CellIndex, float, float | None]:
    """The trial and pair to report, their lag, and the period by which that is ambiguous."""
    pairs = Pairs.of(most_telling(trials), len(trials))
    best, lag = pairs.leading()
    for plain in (trial for trial in trials if not trial.whitened):
        if not (repeating := lags.shared_period(plain, best if found else plain.closest)):
            continue
        period, place = repeating
        if found and (slower := lags.beneath_the_hum(trials, pairs.trial, best, period)):
            pairs = Pairs.of(slower, len(trials))
            best, lag = pairs.leading()
            return pairs, best, lags.refined(slower, best, lag), None
        if found and lags.stands_out(pairs.trial, best):
            return pairs, best, lags.refined(pairs.trial, best, lag), period
        if not found:
            pairs, best = Pairs.of(plain, len(trials)), place
        # The rhythm is all there is to go by.
        return pairs, best, lags.refined(plain, place, lags.nearest_peak(plain, place)), period
    return pairs, best, lags.refined(pairs.trial, best, lag) if found else lag, None


def _span(milliseconds: float) -> str:
    return format_duration(abs(milliseconds) / 1000)


def _answer_of_many(job: Job, logging: Logging, direction: bool) -> Answer:
    from corrkit_compare.plot import draw_many

    jobs = many.trials_of([all_pairs(each) for each, _ in planned(job, logging)])
    table, best = many.correlated(jobs)
    used, curve, level = best.job, best.curve, job.recipe.search.level
    cells, place = many.cells(used), many.place_of(best)
    pair, step = table.isel(place), used.clock.step
    p_value = float(f"{max(float(pair['pair_p_value']), _SMALLEST_P):.3g}")
    sizes, found = np.abs(curve.to_numpy()), p_value <= level
    top = int(np.abs(curve["lag"].to_numpy() - float(pair["pair_lag_ms"]) / 1000).argmin())
    lag = float(curve["lag"][top]) + peak_offset(sizes, top) * step
    rival = lags.own_rival(abs(curve), lag) if found else None

    table = tables.with_map(used, table, place, lag * found)
    used.save(table.assign(best_by_lag=curve))
    names = name_of(cells[0], place, "X"), name_of(cells[1], place, "Y")
    draw_many(job.folder / "compare.png", curve, table, cells, names, level)
    values = {
        "score": round(float(pair["pair_score"]), 4),
        "p_value": p_value,
        "lag_ms": round(1000 * lag, 2) + 0.0,
        "lag_error_ms": None,
        "sign": int(np.sign(curve[top])) if found else None,
        "found": found,
        "lag_ambiguous": rival is not None,
        "rival_lag_ms": rival and round(1000 * rival, 2),
        "ignored_s": [round(time, 3) for time in logging.moments[:LISTED_MATCHES]],
        "period_ms": None,
        "best_pair": list(names),
        **tables.listed(job.folder / "pairs.csv", used, table, cells),
        "rate_hz": float(f"{used.clock.rate:.8g}"),
        "max_lag_ms": round(1000 * max(many.reach_of(each) * each.clock.step for each in jobs)),
        "trials": len(jobs),
    }
    aspects = dict(zip(ASPECTS, best.aspects, strict=True))
    sentence = _sentence(
        aspects, values, names, None, top in (0, len(sizes) - 1) and top != len(sizes) // 2
    )
    sentence += " Among so many pairs, only linear relations are sought." + _shared_time(job)
    chart = Chart("Correlation", "ms", (1000 * curve["lag"].data).tolist(), curve.data.tolist())
    answer, rate = Answer(sentence, values, "compare.png", [chart]), jobs[0].clock.rate
    return causes.with_direction(answer, used, place | aspects, rate) if direction else answer


def _sentence(
    best: CellIndex,
    values: dict[str, Any],
    names: tuple[str, str],
    untestable: str | None,
    at_the_edge: bool,
) -> str:
    x, y = (
        "the envelope of " * best.get(f"aspect_{side}", 0) + "column " * name.isdecimal() + name
        for name, side in zip(names, "xy", strict=True)
    )
    lag, period, p_value = values["lag_ms"], values["period_ms"], values["p_value"]
    timing = f"Y {_span(lag)} {'late' if lag > 0 else 'early'}" if abs(lag) >= 0.05 else "no lag"
    timing = timing if values["max_lag_ms"] else "no lag searched"
    doubt = (
        f" Both are periodic, so the lag is ambiguous by whole periods of {_span(period)}."
        if period
        else ""
    )
    if p_value is None:
        return f"The best match is {x} with {y}, with {timing}, but {untestable}.{doubt}"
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
    if at_the_edge:
        doubt += " That lag is the furthest tried; pass a larger --max-lag."
    pair = "" if (x, y) == ("X", "Y") else f" The best pair is {x} with {y}."
    if values["pair_count"] > 2:
        pair += f" Pairs that beat chance: {values['pairs_found']} of {values['pair_count']}."
    facts = f"score {values['score']:.2f}, p = {p_value:.2g}"
    how = {1: " and rise together", -1: " inversely", None: ""}[values["sign"]]
    return f"X and Y are related{how} ({facts}), with {timing}.{pair}{doubt}"


def _shared_time(job: Job) -> str:
    x, y = job.open(job.recipe.x), job.open(job.recipe.y)
    if abs(x.start - y.start) <= _SAME_START:
        return ""
    first, last = (sides.moment(t, x) for t in (max(x.start, y.start), min(x.stop, y.stop)))
    return f" They begin at different times, and were compared from {first} to {last}."
