"""The head that says where the sound comes from."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from PIL import Image, ImageDraw
from pydantic import Field

import corrkit
from corrkit import Answer, Column, Evidence, Head, InputError, Job, Length, Recipe
from corrkit_localize.sources import Source, Tally, find_sources

_SHORTEST = 1.0  # seconds
_PICTURE_SIZE = 960
_SHOWN_SIZE = 640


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
    smoothing: Length = Field(default="0.7s", description="Of the map over time.")
    memory: Length = Field(
        default="6s", description="Favour places that go with the sound within about this time."
    )
    raw: bool = Field(
        default=False,
        description="Map the measure's own score in each window, as Dov et al. do, and not each "
        "frame's standardised contribution.",
    )

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        idle = ("head.smoothing", "head.memory") if self.raw else ()
        return {"streams": "reads only x and y"} | dict.fromkeys(idle, "maps raw scores")

    def answer(self, job: Job) -> Answer:
        job.require(_SHORTEST)
        if job.x.dims[1:-1] != ("y", "x") or job.y.ndim != 2:
            raise InputError(
                "localize needs a grid of cells (y, x) as its x, and no cells in its y"
            )
        evidence = job.evidence()
        maps = self._maps(job, evidence)
        tally = Tally.of(maps)
        overall = tally.mean if self.raw else evidence.best_z
        peak = corrkit.peak_of(overall)
        sources = find_sources(tally, evidence) if evidence.found else []

        job.save(evidence.to_dataset().assign(score=maps, overall=overall))
        _write_table(job, sources)
        self._draw(job, overall, peak, sources, tally.best_time(overall))
        if self.overlay:
            frames = job.open(job.recipe.x, color=True, size=_SHOWN_SIZE).pieces(-np.inf, np.inf)
            painted = corrkit.paint_frames(frames, maps, tally.usual_best)
            corrkit.modality("video").save(
                job.folder / "overlay.mp4", painted, job.open(job.recipe.y)
            )
        values: dict[str, Any] = {
            "found": evidence.found,
            "p_value": evidence.p_value,
            "peak": peak,
            "lag_ms": round(1000 * evidence.lag),
            "sources": [source.describe() for source in sources],
        }
        return Answer(_sentence(evidence, peak, sources), values, "heatmap.png", evidence.charts())

    def _maps(self, job: Job, evidence: Evidence) -> xr.DataArray:
        recipe = job.recipe
        scoring = job.x, job.y, recipe.measure, recipe.window, evidence.lag_frames
        if self.raw:
            return job.keep("the map", corrkit.window_scores(*scoring))
        scores = job.keep("the frames' scores", corrkit.frame_scores(*scoring))
        now, lately = (
            evidence.standardized(scores, span) for span in (self.smoothing, self.memory)
        )
        # The short-term score times the root of the long-term one, which damps chance matches.
        return job.keep("the map", now.clip(0) * lately.clip(0) ** 0.5)

    def _draw(
        self, job: Job, overall: xr.DataArray, peak: list[float], sources: list[Source], time: float
    ) -> None:
        frame = corrkit.frame_at(job.open(job.recipe.x, color=True, size=_PICTURE_SIZE), time)
        low = float(overall.median()) if self.raw else 0.0
        heat = (overall - low) / (float(overall.max() - low) or 1.0)
        image = Image.fromarray(corrkit.paint(frame[0].to_numpy(), heat))
        pen, size = ImageDraw.Draw(image), np.array(image.size)
        for number, source in enumerate(sources, start=1):
            corners = (np.array(source.box) * np.tile(size, 2)).tolist()
            pen.rectangle(corners, outline="white", width=2)
            pen.text((corners[0] + 4, corners[1] + 2), str(number), "white", font_size=14)
        pen.circle((np.array(peak) * size).tolist(), 5, outline="cyan", width=2)
        if not sources:
            words = "Not significant: this map may be chance"
            pen.text(
                (6, 4),
                words,
                "white",
                font_size=min(18, size[0] / 22),
                stroke_width=2,
                stroke_fill="black",
            )
        image.save(job.folder / "heatmap.png", compress_level=1)


def _write_table(job: Job, sources: list[Source]) -> None:
    columns = ["source", "x0", "y0", "x1", "y1", "start", "end"]
    rows = (
        [n, *source.box, *span] for n, source in enumerate(sources, 1) for span in source.active
    )
    corrkit.write_csv(
        job.folder / "sources.csv", (dict(zip(columns, row, strict=True)) for row in rows), columns
    )


def _sentence(evidence: Evidence, peak: list[float], sources: list[Source]) -> str:
    x, y = peak
    down, across = (
        ("top", "", "bottom")[min(2, int(3 * y))],
        ("left", "", "right")[min(2, int(3 * x))],
    )
    place = f"the {f'{down} {across}'.strip() or 'centre'} of the picture (x {x:.2f}, y {y:.2f})"
    if evidence.untestable:
        return f"The best match is at {place}, but {evidence.untestable}."
    if not evidence.found:
        searched = f"{1000 * float(evidence.by_lag['lag'].max()):.0f} ms"
        return (
            f"No visible source goes with the sound (p = {evidence.p_value:.2g}). "
            f"If it may be more than {searched} out of sync, try corrkit sync."
        )
    others = f" There are {len(sources)} sources in all." if sources[1:] else ""
    return f"The sound comes from {place}; p = {evidence.p_value:.2g}.{others}"
