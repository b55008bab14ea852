"""The head that says where the sound comes from."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field

import corrkit
from corrkit import Answer, Column, Evidence, Head, InputError, Interval, Job, Length, Recipe
from corrkit_localize import outputs
from corrkit_localize.analysis import Analysis, View, listed
from corrkit_localize.regions import Regions
from corrkit_localize.sounds import searched, sounds_of
from corrkit_localize.tracks import Source

_SHORTEST = 1.0  # seconds
_SHOWN_SIZE = 640
_LANES = 8


class Localize(Head):
    """Maps of where the picture goes with the sound, their peak, and the sources found."""

    name = "localize"
    columns = (
        Column("found", "Found"),
        Column("p_value", "p-value"),
        Column("peak", "Peak (x, y)", 2),
        Column("sources", "Sources"),
        Column("lag_ms", "Lag (ms)", 0),
    )

    overlay: bool = Field(default=False, description="Also write overlay.mp4.")
    clips: bool = Field(
        default=False, description="Also cut out each confident turn, cropped around its source."
    )
    regions: corrkit.FileName | None = Field(
        default=None, description="A CSV file of boxes to score: time, id, x0, y0, x1 and y1."
    )
    smoothing: Length = Field(default="0.7s", description="Of the evidence in the map over time.")
    memory: Length = Field(
        default="6s", description="The map favours evidence that lasts for about this long."
    )
    raw: bool = Field(
        default=False,
        description="Map the measure's own score in each window, as Dov et al. do, and not the "
        "chance that each place is heard.",
    )

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        unused = {"streams": "reads only x and y"}
        raw = dict.fromkeys(("head.smoothing", "head.memory"), "does not smooth a raw map")
        return unused | raw if self.raw else unused

    def jobs(self, job: Job) -> list[Job]:
        """A job for each sound track, or for each microphone."""
        return [sound.job for sound in sounds_of(job)]

    def answer(self, job: Job) -> Answer:
        video = job.open(job.recipe.x)
        regions = Regions(job.depends_on(self.regions), video) if self.regions else None
        sounds = sounds_of(job)
        first = sounds[0].job
        first.require(_SHORTEST)
        if first.x.dims[1:-1] != ("y", "x") or first.y.ndim != 2:
            raise InputError(
                "localize needs a grid of cells (y, x) as its x, and no cells in its y"
            )
        results, p_value = searched(sounds)
        (best, evidence), spans = results[0], (self.smoothing, self.memory)
        found = p_value is not None and p_value <= job.recipe.search.level
        analyses = [Analysis.of(*each, spans, regions) for each in results]
        sources = listed(analyses) if found else []
        maps, views = self._maps(best.job, evidence, analyses)
        overall = views[0].overall

        best.job.save(evidence.to_dataset().assign(score=maps, overall=overall))
        outputs.write_tables(job.folder, Path(job.source.partition("?")[0]).stem, sources)
        outputs.draw_heatmap(job, views, sources, float(overall.median()) if self.raw else 0.0)
        if regions:
            regions.write(job.folder / "regions.csv")
        if self.overlay:
            top = float(corrkit.sample_of(maps).max(("y", "x")).quantile(0.75)) if self.raw else 1.0
            frames = job.open(job.recipe.x, color=True, size=_SHOWN_SIZE).pieces(-np.inf, np.inf)
            painted = corrkit.paint_frames(
                frames, maps, top if found or self.raw else outputs.DIMMED
            )
            voice = best.job.open(best.job.recipe.y)
            corrkit.modality("video").save(job.folder / "overlay.mp4", painted, voice)
        values: dict[str, Any] = {
            "found": found,
            "p_value": p_value,
            "peak": corrkit.peak_of(overall),
            "peak_time": round(views[0].time, 2),
            "lag_ms": round(1000 * evidence.lag),
            **best.label,
            "sources": [source.describe() for source in sources],
        }
        sentence = _sentence(evidence, values, sources) + _which_sound(sources, len(sounds))
        if self.clips:
            jobs = {tuple(sound.label.values()): sound.job for sound in sounds}
            values["clips"] = outputs.write_clips(job, sources, jobs)
            sentence += outputs.clips_remark(sources, values["clips"])
        turns = [
            Interval(start, end, f"strength {strength:g}", lane=f"source {number}")
            for number, source in enumerate(sources[:_LANES], start=1)
            for start, end, strength in source.spans
        ]
        return Answer(sentence, values, "heatmap.png", evidence.charts(), timeline=turns)

    def _maps(
        self, job: Job, evidence: Evidence, analyses: list[Analysis]
    ) -> tuple[xr.DataArray, list[View]]:
        """The map over time, and the views of the main shots, the best first."""
        if self.raw:
            recipe, best = job.recipe, analyses[0].views[0]
            scores = corrkit.window_scores(
                job.x, job.y, recipe.measure, recipe.window, evidence.lag_frames
            )
            maps = job.keep("the map", corrkit.on_picture(scores).reset_coords(drop=True))
            return maps, [View(best.shot, best.time, maps.mean("time").compute(), best.strength)]
        first = analyses[0]
        maps = _highest([each.maps for each in analyses])
        views = []
        for view in first.views:
            shown = [v.overall for a in analyses for v in a.views if v.shot == view.shot]
            views.append(View(view.shot, view.time, _highest(shown), view.strength))
        return job.keep("the map", maps), views


def _highest(maps: list[xr.DataArray]) -> xr.DataArray:
    """The highest of some maps at each point of the first."""
    return functools.reduce(
        lambda a, b: xr.ufuncs.fmax(a, b.reindex_like(a, method="nearest")), maps
    )


def _place(x: float, y: float) -> str:
    down = ("top", "", "bottom")[min(2, int(3 * y))]
    across = ("left", "", "right")[min(2, int(3 * x))]
    return f"the {f'{down} {across}'.strip() or 'centre'}"


def _sentence(evidence: Evidence, values: dict[str, Any], sources: list[Source]) -> str:
    (x, y), p_value = values["peak"], values["p_value"]
    place = f"{_place(x, y)} of the picture (x {x:.2f}, y {y:.2f})"
    if p_value is None:
        return f"The best match is at {place}, but {evidence.untestable}."
    if not values["found"]:
        searched = f"{1000 * float(evidence.by_lag['lag'].max()):.0f} ms"
        return (
            f"No visible source goes with the sound (p = {p_value:.2g}). "
            f"If it may be more than {searched} out of sync, try corrkit sync. {evidence.remark}"
        ).rstrip()
    shots = len({source.shot for source in sources})
    moves = shots > 1 or np.ptp(sources[0].joined("centres"), axis=0).max() > 0.15
    when = f" at {values['peak_time']:.1f} s" if moves else ""
    others = f" There are {len(sources)} sources in all" if sources[1:] else ""
    others += f", in {shots} shots." if shots > 1 else "." * bool(others)
    return f"The sound comes from {place}{when}; p = {p_value:.2g}.{others}"


def _which_sound(sources: list[Source], count: int) -> str:
    """Which track or channel goes with which place, if several were searched."""
    places: dict[str, str] = {}
    several_tracks = any(s.sound["track"] or s.sound["channel"] is None for s in sources)
    for source in sources if count > 1 else ():
        keys = [
            k for k, v in source.sound.items() if v is not None and (k != "track" or several_tracks)
        ]
        x0, y0, x1, y1 = source.box
        name = ", ".join(f"{key} {source.sound[key]}" for key in keys)
        places.setdefault(name, _place((x0 + x1) / 2, (y0 + y1) / 2))
    return "".join(f" Sound {name} goes with {place}." for name, place in sorted(places.items()))
