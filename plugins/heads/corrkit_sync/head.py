"""The head that checks where a sound is in time with its picture, and where it is not."""

from __future__ import annotations

from typing import Any

from pydantic import Field

import corrkit
from corrkit import Answer, Column, Head, Job, Length, Recipe, TimeSearch
from corrkit_sync import outputs
from corrkit_sync.cues import OpeningAndJolts, has_cues
from corrkit_sync.fixing import write_fixed
from corrkit_sync.survey import SPEEDS, survey
from corrkit_sync.verdict import Tolerance, Track, Verdict, offset_keys, place_of

_SHORTEST = 1.0  # seconds
_UNHEARD = 1.0  # seconds: for less picture beyond the sound, the features of localize will do
_STRICTER = 10  # times, for a verdict: an archive has many files in which nothing can match
_DRIFT_SHOWS = 45.0  # seconds: in a shorter stretch, to find no drift says little
_WORST_FIRST: tuple[Verdict, ...] = "fail", "unknown", "pass"


class Sync(Head):
    """The timeline of a sound's offset against its picture, and a verdict on it."""

    name = "sync"
    gives_verdict = True
    failures = ("fix_error",)
    points = ("place",)
    columns = (
        Column("worst_offset_ms", "Worst offset (ms)", 0),
        Column("worst_offset_error_ms", "± (ms)", 0),
        Column("drift_ms_per_min", "Drift (ms/min)", 0),
        Column("reliable", "One offset"),
        Column("verified", "Share verified", 2),
    )

    early_ms: float = Field(
        default=45, ge=0, description="How early the sound may be. The default is ITU-R BT.1359's."
    )
    late_ms: float = Field(default=125, ge=0, description="How late it may be, likewise.")
    least_verified: float = Field(
        default=0.75, ge=0, le=1, description="The share that must pass for a recording to pass."
    )
    widen: Length = Field(
        default="30s",
        description="Where nothing matches nearby, search this far and at other speeds; 0 not to.",
    )
    fix: bool = Field(default=False, description="Write a copy with what does not pass mended.")
    previews: int = Field(default=3, ge=0, description="The most faults to write short clips of.")

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        unused = (f"search.{key}" for key in ("surrogates", "roving", "distinct"))
        return {"streams": "reads only x and y"} | dict.fromkeys(
            unused, "tests against reversed sound"
        )

    def jobs(self, job: Job) -> list[Job]:
        """A job for each sound track."""
        return job.by_track()

    def answer(self, job: Job) -> Answer:
        tracks = [self._measured(each) for each in self.jobs(job)]
        verdict = min((track.verdict for track in tracks), key=_WORST_FIRST.index)
        main = next((track for track in tracks if track.survey.matches), tracks[0])
        values, several = _values(tracks, main), len(tracks) > 1
        sentences = [f"Track {t.number}: " * several + t.sentence() for t in tracks]
        if self.fix:
            outcome, keys = write_fixed(job, tracks, self._measured)
            sentences, values = [*sentences, outcome], values | keys
        main.job.save(outputs.evidence_of(main.survey.table))
        outputs.plot(tracks, job.folder / "offset.png")
        filmed = {"color", "size"} <= dict(job.recipe.x.modality or {}).keys()
        return Answer(
            " ".join(sentences),
            values,
            "offset.png",
            [outputs.chart_of(main)],
            verdict=verdict,
            severity=sum(track.severity for track in tracks) + 1 - values["verified"],
            timeline=[interval for track in tracks for interval in track.intervals(several)],
            previews=outputs.write_previews(tracks, self.previews * filmed),
        )

    def _measured(self, job: Job) -> Track:
        job.require(_SHORTEST)
        lengths = job.recipe.search.max_lag, self.widen
        nearby, far = (corrkit.seconds(length, job.clock.step) for length in lengths)
        found = survey(_search(job, max(nearby, far)), nearby, far)
        limits = self.early_ms / 1000, self.late_ms / 1000
        tolerance = Tolerance(*limits, self.least_verified, job.recipe.search.level / _STRICTER)
        return Track(job, getattr(job.open(job.recipe.y), "track", None), found, tolerance)


def _search(job: Job, reach: float) -> TimeSearch:
    """Of a job's streams, also where they meet only at an offset of `reach` or another speed."""
    recipe, clock = job.recipe, job.clock
    reach += (max(SPEEDS) - 1) * clock.stop
    wide = job.changed(search=recipe.search.model_copy(update={"max_lag": f"{reach:.3f}s"}))
    picture = job.open(recipe.x)
    beyond = max(clock.start - picture.start, picture.stop - clock.stop) > _UNHEARD
    x, y = wide.searched("x") if beyond else job.x, wide.searched("y")
    return job.over_time(x, y, OpeningAndJolts() if has_cues(recipe) else None)


def _values(tracks: list[Track], main: Track) -> dict[str, Any]:
    """The keys of the answer. Those of a single offset are the longest stretch's in `main`."""
    checked = [track for track in tracks if track.survey.matches]
    alike = all(track.reliable and track.survey.main.agrees(main.survey.main) for track in checked)
    values = _summary(main) | {"reliable": bool(checked) and alike}
    matches = (match for track in checked for match in track.survey.matches)
    ends = [(m.line.at(time), m.error) for m in matches for time in (m.start, m.end)]
    worst = max(ends, key=lambda end: main.tolerance.beyond(end[0]), default=(None, None))
    for key, seconds in zip(("worst_offset_ms", "worst_offset_error_ms"), worst, strict=True):
        values[key] = None if seconds is None else round(1000 * seconds, 1)
    values["segments"] = [segment for track in tracks for segment in track.segments()]
    for key in ("mismatched", "unchecked"):
        values[key] = [t.keys_of(span) for t in tracks for span in getattr(t.survey, key)]
    if len(tracks) > 1:
        values["tracks"] = [{"track": t.number, "verdict": t.verdict} | _summary(t) for t in tracks]
    return values


def _summary(track: Track) -> dict[str, Any]:
    found = track.survey
    match, verified = found.main, bool(found.matches)
    tells_drift = verified and (match.line.drift or match.seconds >= _DRIFT_SHOWS)
    values: dict[str, Any] = offset_keys(match) | {
        "reliable": track.reliable,
        "p_value": None if found.untestable else float(f"{match.p_value:.3g}"),
        "drift_ms_per_min": round(60_000 * match.line.drift, 1) if tells_drift else None,
        "verified": round(found.share(found.matches), 3),
        "place": place_of(match) if verified else None,
    }
    if track.reliable and match.line.drift:
        values["offset_ms"] = round(1000 * match.line.at(sum(found.span) / 2), 1)
    return values if verified else values | {"offset_error_ms": None}
