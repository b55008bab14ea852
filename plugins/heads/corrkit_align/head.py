"""The head of ``corrkit align``: one recording's place on the timeline of them all."""

from __future__ import annotations

import threading
from typing import Any, ClassVar

from pydantic import Field

from corrkit import (
    Answer,
    Column,
    CorrkitError,
    FileName,
    Head,
    Interval,
    Job,
    Recipe,
    Recording,
    UsageError,
)
from corrkit_align.pairings import Pairing, choices, load_pairings
from corrkit_align.placing import Placement
from corrkit_align.plot import draw_timeline
from corrkit_align.sources import Source
from corrkit_align.timeline import Timeline
from corrkit_align.writing import write_aligned, write_otio

# The recordings of a run are separate jobs, which share the timeline that the first of them makes.
_latest: dict[str, Timeline] = {}
_lock = threading.Lock()


class Align(Head):
    """Find where a recording lies in a reference's time, by the best evidence that they share."""

    name = "align"
    columns: ClassVar[tuple[Column, ...]] = (
        Column("start_s", "Start (s)", 3),
        Column("drift_ppm", "Drift (ppm)", 1),
        Column("segments", "Segments"),
        Column("pairing", "Pairing"),
        Column("p_value", "p"),
    )
    gives_verdict = True

    reference: FileName | None = Field(default=None, description="The file whose clock counts.")
    others: tuple[FileName, ...] = Field(
        default=(), description="More files of the event, through which the input may be placed."
    )
    pairings: tuple[str, ...] = Field(
        default=(), description="Recipes to try; by default, all whose names begin with align-."
    )
    write: bool = Field(default=False, description="Write the input on the reference's clock.")
    x: dict[str, Any] = Field(default={}, description="Parameters of the reference's modality.")
    y: dict[str, Any] = Field(default={}, description="The same for the other files.")

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        search = (f"search.{key}" for key in type(recipe.search).model_fields if key != "level")
        keys = "x", "y", "streams", "rate", "max_rate", "measure", "window", *search
        return dict.fromkeys(keys, "takes that from each pairing's own recipe")

    def jobs(self, job: Job) -> list[Job]:
        timeline, own = self._timeline(job)
        jobs = []
        for recipe, turned in choices(load_pairings(self.pairings), timeline.reference, own)[:1]:
            assert isinstance(recipe.head, Pairing)
            sides = recipe.head.sides(recipe, timeline.reference, own, turned)
            jobs += [side[0].job_for(*side[1:]) for side in reversed(sides)]
        return jobs or [job]

    def answer(self, job: Job) -> Answer:
        timeline, source = self._timeline(job)
        own, reference = Placement(source, timeline.place_of(source)), timeline.reference
        every = [Placement(s, timeline.places[s]) for s in timeline.others if s in timeline.places]
        for each in (reference, *timeline.others):
            job.stamps.update(each.job.stamps)
        draw_timeline(job.folder / "timeline.png", reference, own, every)
        write_otio(job.folder / "timeline.otio", reference, [e for e in every if e.reliable])
        match, sentence, values = own.place.match, own.sentence, own.values
        if self.write:
            remark, keys = _written(job, own, reference) if match.reliable else ("", {})
            sentence, values = sentence + remark, values | {"written": None} | keys
        strip = [Interval(*reference.span, reference.name, lane="reference")]
        for segment in match.times.segments if match.found else ():
            label = f"its own {segment.start:.2f} to {segment.end:.2f} s"
            verdict: Any = "pass" if match.reliable else "unknown"
            strip.append(Interval(*match.times.span_of(segment), label, verdict))
        verdict = "pass" if match.reliable else "unknown"
        return Answer(sentence, values, "timeline.png", verdict=verdict, timeline=strip)

    def _timeline(self, job: Job) -> tuple[Timeline, Source]:
        if self.reference is None:
            raise UsageError("there is no reference; give that as the setting head.reference")
        given = [Recording.of(name) for name in (self.reference, *self.others, job.source)]
        others = list({each.file: each for each in given[1:]}.values())
        pairings, level = load_pairings(self.pairings), job.recipe.search.level
        for name in self.pairings:
            if name.endswith(".toml"):
                job.depends_on(name)
        files = [each.file for each in (given[0], *others)]
        key = repr([self, files, [p.describe() for p in pairings], level, job.cache.root])
        with _lock:
            if key not in _latest or _is_stale(_latest[key], job):
                _latest.clear()
                sources = [Source(each, self.y, job.cache) for each in others]
                reference = Source(given[0], self.x, job.cache)
                _latest[key] = Timeline(reference, sources, pairings, level)
            timeline = _latest[key]
        return timeline, next(each for each in timeline.others if each.file == given[-1].file)


def _is_stale(timeline: Timeline, job: Job) -> bool:
    """Whether a file has changed or appeared since an earlier run in this process read it."""
    sources = timeline.reference, *timeline.others
    seen = {name: stamp for each in sources for name, stamp in dict(each.job.stamps).items()}
    now = Job(job.recipe, job.source, job.folder, job.cache)
    for name in {*seen, *(each.file or "" for each in sources if each.is_unreadable)}:
        try:
            if now.stamps[now.depends_on(name)] != seen.get(name):
                return True
        except CorrkitError:
            if name in seen:
                return True
    return False


def _written(job: Job, own: Placement, reference: Source) -> tuple[str, dict[str, Any]]:
    """A failure costs only the copy."""
    try:
        written = write_aligned(own, reference, job.folder)
    except (CorrkitError, OSError) as error:
        cause = (error.strerror or "").lower() if isinstance(error, OSError) else str(error)
        job.run_again()
        return f" No aligned copy was written: {cause}.", {"write_error": cause}
    if written is None:
        return " For this kind of pair there is no copy to write; use timeline.otio.", {}
    name, remark = written
    return f" The aligned copy is {name}, among its results.{remark}", {"written": name}
