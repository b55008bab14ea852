"""The head that says which is late, the sound or the picture."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from pydantic import Field

from corrkit import Answer, Chart, Column, Evidence, Head, Job, Recipe, Stretch, draw_lags
from corrkit_sync.drift import Drift, find_drift
from corrkit_sync.fixing import write_fixed

_SHORTEST = 1.0  # seconds
_SAME_PEAK = 0.2  # seconds: lags this near the best are the same answer
_RIVAL = 0.75  # of the best score: another lag this good leaves the offset in doubt
_UNNOTICED = 0.045  # seconds


class Sync(Head):
    """The offset of the sound against the picture, whether it is reliable, and its drift."""

    name = "sync"
    columns = (
        Column("offset_ms", "Offset (ms)", 0),
        Column("drift_ms_per_min", "Drift (ms/min)", 1),
        Column("reliable", "Reliable"),
        Column("p_value", "p-value"),
    )

    fix: bool = Field(
        default=False, description="Write a corrected copy if the offset is reliable."
    )

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        return {"streams": "reads only x and y"}

    def answer(self, job: Job) -> Answer:
        job.require(_SHORTEST)
        evidence = job.evidence()
        measured = find_drift(evidence.by_time) if evidence.found else None
        drift = measured if measured and measured.slope else Drift(evidence.lag, 0.0, 0.0)
        doubt = _doubt(evidence, bool(drift.slope))
        sentence = f"The offset cannot be told: {doubt}." if doubt else _in_words(drift, job)
        values = {
            "offset_ms": round(1000 * drift.offset, 1),
            "offset_error_ms": round(1000 * evidence.lag_error, 1) if evidence.found else None,
            "reliable": doubt is None,
            "p_value": evidence.p_value,
            "drift_ms_per_min": None if measured is None else round(60_000 * drift.slope, 1),
        }
        sentence = f"{sentence} {evidence.remark}".strip()
        if self.fix and doubt:
            sentence, values = (
                f"{sentence} No corrected copy was written.",
                values | {"fixed": None},
            )
        elif self.fix:
            whole = Stretch(offset=drift.at(0), drift=drift.slope)
            outcome, keys = write_fixed(job, [whole], _fault_left)
            sentence, values = f"{sentence} {outcome}", values | keys
        job.save(evidence.to_dataset())
        _plot(evidence, drift, job.folder / "offset.png")
        curve = (
            (1000 * evidence.by_lag["lag"]).values.round().tolist(),
            evidence.by_lag.values.round(2).tolist(),
        )
        chart = Chart("Score against offset", "ms", *curve, mark=1000 * drift.offset)
        return Answer(sentence, values, "offset.png", [chart, *evidence.charts()])


def _doubt(evidence: Evidence, drifts: bool) -> str | None:
    """Why the best offset is not to be trusted, if it is not."""
    if evidence.untestable:
        return evidence.untestable
    if not evidence.found:
        return f"nothing visible goes with the sound (p = {evidence.p_value:.2g})"
    if drifts:
        return None
    lags, scores = evidence.by_lag["lag"].to_numpy(), evidence.by_lag.to_numpy()
    if len(lags) > 1 and (
        scores.argmax() in (0, len(lags) - 1) or evidence.lag in evidence.searched
    ):
        return f"it lies at or beyond the end of the search, {abs(evidence.lag):.2g} s"
    elsewhere = np.where(np.abs(lags - evidence.lag) > _SAME_PEAK, scores, -np.inf)
    rival = lags[elsewhere.argmax()] if elsewhere.max() > _RIVAL * scores.max() else None
    if evidence.rival is not None and not lags[0] <= evidence.rival <= lags[-1]:
        rival = evidence.rival
    if rival is not None:
        return f"{1000 * evidence.lag:.0f} ms and {1000 * rival:.0f} ms fit about equally well"
    return None


def _fault_left(copy: Job) -> str | None:
    """Why a corrected copy cannot be called in sync, if it cannot."""
    evidence = copy.evidence()
    if doubt := _doubt(evidence, drifts=False):
        return doubt
    return _lateness(evidence.lag) if abs(evidence.lag) >= _UNNOTICED else None


def _lateness(offset: float) -> str:
    late, early = ("sound", "picture") if offset > 0 else ("picture", "sound")
    return f"the {late} is {abs(1000 * offset):.0f} ms later than the {early}"


def _in_words(drift: Drift, job: Job) -> str:
    if drift.slope:
        first, last = (_lateness(drift.at(time)) for time in (job.clock.start, job.clock.stop))
        return f"The offset drifts: at the start {first}, and at the end {last}."
    if abs(drift.offset) < _UNNOTICED:
        return f"Sound and picture are in sync: {_lateness(drift.offset)}."
    return f"{_lateness(drift.offset).capitalize()}."


def _plot(evidence: Evidence, drift: Drift, path: Path) -> None:
    from matplotlib.figure import Figure

    lags, times = 1000 * evidence.by_lag["lag"].to_numpy(), evidence.by_time["time"].to_numpy()
    figure = Figure((8, 3.2))
    overall, over_time = figure.subplots(1, 2)
    figure.subplots_adjust(0.08, 0.16, 0.98, 0.9, 0.3)
    draw_lags(overall, evidence, drift.offset)
    overall.set(title="Whole recording (y is the sound)")
    over_time.pcolormesh(times, lags, evidence.by_time.T, vmin=0, cmap="Blues")
    over_time.plot(times, [1000 * drift.at(time) for time in times], color="C1", linewidth=1)
    over_time.set(title="Over time", xlabel="seconds", ylabel="offset (ms)")
    figure.savefig(path, dpi=100)
