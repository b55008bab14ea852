"""The tables, pictures and clips of an answer."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from PIL import Image, ImageDraw

import corrkit
from corrkit import Array, Job
from corrkit_localize.analysis import View
from corrkit_localize.tracks import PROVEN, Source

DIMMED = 3.0
"""A map that may be chance is this much fainter."""

_CORNERS = "x0", "y0", "x1", "y1"
_PICTURE_SIZE, _CLIP_SOURCE_SIZE = 960, 1920
_SHORTEST_CLIP = 1.0  # seconds
_CLIP_MARGIN = 2.0  # times the side of a source's box, which on a face holds its lower part
_CLIP_SHARE = 0.25  # of the picture's shorter side, at least
_SHOWN = 0.8  # of a turn: with so much of it in other clips, it gets none of its own
_STEADY = 0.4  # seconds over which the crop's path is smoothed


def write_tables(folder: Path, name: str, sources: list[Source]) -> None:
    """Write ``sources.csv``, ``tracks.csv`` and ``turns.rttm``."""
    columns = ["source", *_CORNERS, "start", "end", "strength", "shot", "track", "channel"]
    turns: list[dict[str, Any]] = [
        dict(zip(columns, (number, *box, *span, source.shot, *source.sound.values()), strict=True))
        for number, source in enumerate(sources, start=1)
        for box in [source.box]
        for span in source.spans
    ]
    corrkit.write_csv(folder / "sources.csv", turns, columns)
    columns = ["source", "time", *_CORNERS, "score", "active"]
    rows = (dict(zip(columns, row, strict=True)) for row in _frames(sources))
    corrkit.write_csv(folder / "tracks.csv", rows, columns)
    lines = (
        f"SPEAKER {'_'.join(name.split())} 1 {turn['start']:.3f} {turn['end'] - turn['start']:.3f} "
        f"<NA> <NA> source_{turn['source']} <NA> <NA>\n"
        for turn in sorted(turns, key=lambda turn: turn["start"])
    )
    (folder / "turns.rttm").write_text("".join(lines), "utf-8", "backslashreplace")


def _frames(sources: list[Source]) -> Iterator[list[Any]]:
    for number, source in enumerate(sources, start=1):
        for track in source.tracks:
            values = np.column_stack([track.times, track.boxes, track.score]).round(4).tolist()
            for row, active in zip(values, track.active.tolist(), strict=True):
                yield [number, *row, int(active)]


def _panel(job: Job, view: View, sources: list[Source], low: float, titled: bool) -> Image.Image:
    frame = corrkit.frame_at(job.open(job.recipe.x, color=True, size=_PICTURE_SIZE), view.time)
    heat = (view.overall - low) / (float(view.overall.max() - low) or 1.0)
    by_chance = not any(source.shot == view.shot for source in sources)
    image = Image.fromarray(
        corrkit.paint(frame[0].to_numpy(), heat / DIMMED if by_chance else heat)
    )
    pen, size = ImageDraw.Draw(image), np.array(image.size)
    for number, source in enumerate(sources, start=1):
        apart = np.abs(source.joined("times") - view.time)
        if source.shot == view.shot and apart.min() < source.step:
            corners = (source.joined("boxes")[apart.argmin()] * np.tile(size, 2)).tolist()
            pen.rectangle(corners, outline="white", width=2)
            pen.text((corners[0] + 4, corners[1] + 2), str(number), "white", font_size=14)
    pen.circle(
        (np.array(corrkit.peak_of(view.overall)) * size).tolist(), 5, outline="cyan", width=2
    )
    words = [f"Shot {view.shot}, {view.time:.1f} s"] * titled
    words += ["Not significant: this map may be chance"] * by_chance
    style: dict[str, Any] = {
        "font_size": min(18, size[0] / 26),
        "stroke_width": 2,
        "stroke_fill": "black",
    }
    pen.text((6, 4), "\n".join(words), "white", **style)
    return image


def draw_heatmap(job: Job, views: list[View], sources: list[Source], low: float) -> None:
    """Write ``heatmap.png``: each main shot's map, from `low` up, over its own frame."""
    shown = sorted(views, key=lambda view: view.time)
    panels = [_panel(job, view, sources, low, len(views) > 1) for view in shown]
    across, (width, height) = math.ceil(len(panels) ** 0.5), panels[0].size
    sheet = Image.new("RGB", (across * width, math.ceil(len(panels) / across) * height))
    for index, panel in enumerate(panels):
        sheet.paste(panel, (index % across * width, index // across * height))
    sheet.save(job.folder / "heatmap.png", compress_level=1)


def write_clips(job: Job, sources: list[Source], jobs: dict[Any, Job]) -> list[str]:
    """Cut out each confident turn, and give the files' names. `jobs` has one for each sound."""
    video, names = job.open(job.recipe.x, color=True, size=_CLIP_SOURCE_SIZE), []
    size = np.array(corrkit.frame_at(video, video.start).shape[2:0:-1])
    for number, start, end in turns_to_cut(sources, size):
        source = sources[number - 1]
        heard = jobs[tuple(source.sound.values())]
        channel = {} if source.sound["channel"] is None else {"channel": source.sound["channel"]}
        names.append(f"clip-{number}-{start:08.2f}.mp4")
        pieces = _cropped(video.pieces(start, end), source)
        sound = heard.open(heard.recipe.y, **channel)
        corrkit.modality("video").save(job.folder / names[-1], pieces, sound, clip=True)
    return names


def clips_remark(sources: list[Source], names: list[str]) -> str:
    """How many clips there are, and why there are no more."""
    left = sum(len(source.spans) for source in sources) - len(names)
    count = {0: "No clip was cut.", 1: "One clip is among its results."}
    words = " " + count.get(len(names), f"{len(names)} clips are among its results.")
    why = f" Of the turns in sources.csv, {left} got none, being short, weak or in another clip."
    return words + (why if left else "")


def turns_to_cut(sources: list[Source], size: Array) -> list[tuple[int, float, float]]:
    """The source's number, the start and the end of each confident turn, in a picture of a size.

    A turn that a stronger source's clip already shows, as of the same head's brow, is left out.
    """
    turns: list[tuple[int, float, float]] = []
    for number, source in enumerate(sources, start=1):
        others = [turn for turn in turns if sources[turn[0] - 1].sound == source.sound]
        for start, end, strength in source.spans:
            if end - start < _SHORTEST_CLIP or strength < PROVEN:
                continue
            rows = slice(*np.searchsorted(source.joined("times"), (start, end)))
            times, centres = source.joined("times")[rows], source.joined("centres")[rows] * size
            shown = np.zeros(len(times), bool)
            for other, first, last in others:
                if first < end and start < last:
                    corners, side = _crops(sources[other - 1], times, size)
                    within = ((corners <= centres) & (centres < corners + side)).all(axis=1)
                    shown |= within & (first <= times) & (times <= last)
            turns += [(number, start, end)] if shown.mean() < _SHOWN else []
    return turns


def _crops(source: Source, at: Array, size: Array) -> tuple[Array, int]:
    """The corners and the side, in pixels, of squares that move steadily with a source."""
    times, boxes = source.joined("times"), source.joined("boxes")
    path = corrkit.blur(source.joined("centres"), [_STEADY / source.step], average=True)
    wanted = _CLIP_MARGIN * (np.median(boxes[:, 2:] - boxes[:, :2], axis=0) * size).max()
    side = int(np.clip(wanted, _CLIP_SHARE * size.min(), size.min())) // 2 * 2
    centres = np.column_stack([np.interp(at, times, v) for v in path.T]) * size
    # A mouth lies below the middle of its face.
    return (centres - side * np.array([0.5, 0.6])).clip(0, size - side).round().astype(int), side


def _cropped(pieces: Iterator[xr.DataArray], source: Source) -> Iterator[xr.DataArray]:
    for piece in filter(len, pieces):
        corners, side = _crops(source, piece["time"].to_numpy(), np.array(piece.shape[2:0:-1]))
        crops = [
            f[y : y + side, x : x + side] for f, (x, y) in zip(piece.data, corners, strict=True)
        ]
        yield piece[:, :side, :side].copy(data=np.stack(crops))
