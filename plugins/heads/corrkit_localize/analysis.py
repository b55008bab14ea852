"""From one sound's evidence to its map over time, its sources and its main shots."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array, Evidence, Job, Length
from corrkit_localize.candidates import MOST, find_candidates
from corrkit_localize.cues import Cues, nearest_rows
from corrkit_localize.offsets import in_step_by_shot
from corrkit_localize.passages import Passage, passages_of
from corrkit_localize.regions import Regions
from corrkit_localize.sounds import Sound
from corrkit_localize.tracks import PROVEN, Source, Track, tracks_of
from corrkit_localize.turns import Voice

_MAIN_SHOTS = 6
_LIKELY = 3.0  # deviations above chance for a shot's best place, once the whole beats chance
_BACKGROUND = 0.25  # the height in the map of the evidence itself, beside the chance of each source
_SHORTEST_TURNS = 1.0  # seconds for which any source but a shot's best must be active


@dataclass(frozen=True)
class View:
    """The overall map (y, x) of a shot, as it lies on the frame at one time."""

    shot: int
    time: float
    overall: xr.DataArray
    strength: float


@dataclass
class Analysis:
    """What one sound goes with. `of` goes through the recording once, a passage at a time."""

    maps: xr.DataArray
    sources: list[Source] = field(default_factory=list)
    views: list[View] = field(default_factory=list)

    @classmethod
    def of(
        cls, sound: Sound, evidence: Evidence, spans: tuple[Length, Length], regions: Regions | None
    ) -> Analysis:
        """`spans` smooth the evidence that the map shows: over a moment, and over some turns."""
        job, recipe = sound.job, sound.job.recipe
        heard = in_step_by_shot(job.x, job.y, evidence)
        scoring = job.x, heard, recipe.measure, recipe.window, evidence.lag_frames
        scores = job.keep("the frames' scores", corrkit.frame_scores(*scoring))
        analysis, passages = cls(scores), passages_of(scores)
        spots = np.zeros((len(scores), MOST, 3), np.float32)
        chance = np.full(len(scores), np.inf, np.float32)
        brightness = np.ones(len(scores), np.float32)
        step, scaled = corrkit.clock_of(scores).step, evidence.standardized(scores, 0)
        readings = _readings(job, scaled, evidence.lag, [r for _, r in passages], bool(regions))
        for (shot, rows), reading in zip(passages, readings, strict=True):
            for slot, track in enumerate(reading.tracks):
                height = np.maximum(track.score, (track.heard + track.score) / 2)
                spots[rows, slot] = np.column_stack([track.centres, height])
            chance[rows], strength = reading.chance * step**0.5, reading.tracks[0].strength
            # Some place is best in every shot, even in one that shows no source.
            brightness[rows] = np.interp(strength, (_LIKELY, PROVEN), (_BACKGROUND, 1))
            analysis._add_sources(sound, shot, step, reading.tracks)
            analysis._add_view(View(shot, reading.time, reading.overall, strength))
            if regions and reading.cues:
                regions.score(*reading.cues)
        now, lately = (
            corrkit.on_picture(evidence.standardized(scores, span)).reset_coords(drop=True).clip(0)
            for span in spans
        )
        # The short-term score times the root of the long-term one, which damps chance matches.
        level = now * lately**0.5 / xr.DataArray((_LIKELY * chance) ** 1.5, dims="time")
        maps = _with_spots(_BACKGROUND * level / (1 + level), spots)
        analysis.maps = maps * xr.DataArray(brightness, dims="time")
        return analysis

    def _add_sources(self, sound: Sound, shot: int, step: float, tracks: list[Track]) -> None:
        for rank, track in enumerate(tracks):
            lasting = track.active.sum() * step >= _SHORTEST_TURNS
            earlier = (s for s in self.sources if s.shot == shot and s.goes_on_as(track))
            if source := next(earlier, None):
                source.tracks.append(track)
            elif not rank or (track.strength >= PROVEN and lasting):
                self.sources.append(Source(shot, sound.label, step, [track]))

    def _add_view(self, view: View) -> None:
        """Keep the best view of each of the best shots."""
        ranked = sorted([*self.views, view], key=lambda each: -each.strength)
        self.views = list({each.shot: each for each in ranked[::-1]}.values())
        self.views = sorted(self.views, key=lambda each: -each.strength)[:_MAIN_SHOTS]


def listed(analyses: list[Analysis]) -> list[Source]:
    """The sources worth listing, strongest first. One that two sounds share goes to the louder."""
    sources = sorted((s for each in analyses for s in each.sources), key=lambda s: -s.strength)
    kept = sources[:1] + [s for s in sources[1:] if s.strength >= _LIKELY and s.spans]
    if len(analyses) == 1:
        return kept

    def merit(source: Source) -> float:
        return source.strength * source.tracks[0].loudness ** 2

    return [
        source
        for source in kept
        if not any(
            o.sound != source.sound and o.coincides(source) and merit(o) > merit(source)
            for o in kept
        )
    ]


@dataclass(frozen=True)
class _Reading:
    """What one passage shows: its tracks, the strongest first, and its map at the best time."""

    tracks: list[Track]
    chance: float
    time: float
    overall: xr.DataArray
    cues: tuple[Passage, Voice, xr.DataArray | None] | None
    """What boxes are scored by, if there are any."""


def _readings(
    job: Job, scores: xr.DataArray, lag: float, passages: list[slice], boxes: bool
) -> Iterator[_Reading]:
    cues, streams = Cues.of(job, lag)
    ends = scores["time"].to_numpy()[[(rows.start, rows.stop - 1) for rows in passages]]
    others = [
        (stream, [slice(a, b + 1) for a, b in (nearest_rows(stream, each + late) for each in ends)])
        for stream, late in streams
    ]
    read = functools.partial(_reading, cues, len(scores), boxes)
    return corrkit.map_blocks(read, (scores, passages), *others, stage="tracing sources")


def _reading(
    cues: Cues, frames: int, boxes: bool, scores: xr.DataArray, *blocks: xr.DataArray
) -> _Reading:
    passage = Passage(scores.fillna(0), frames)
    candidates, voice = find_candidates(passage), cues.voice(passage, blocks)
    stretching = cues.stretching(passage, blocks) if candidates[1:] or boxes else None
    flat = None if stretching is None else stretching.to_numpy().reshape(len(passage), -1)
    moment = candidates[0].moment
    mean = passage.along(corrkit.cell_paths(passage.scores, moment)).mean(axis=0)
    frame = passage.scores[moment].drop_vars(["time", "segment_start"], errors="ignore")
    return _Reading(
        tracks_of(passage, candidates, voice, flat),
        passage.chance,
        float(passage.times[moment]),
        corrkit.on_picture(frame.copy(data=mean.reshape(frame.shape))),
        (passage, voice, stretching) if boxes else None,
    )


def _spotted(maps: Array, spots: Array, y: Array, x: Array) -> Array:
    down, across = (
        np.exp(
            -0.5
            * ((line - spots[..., axis, None]) / (np.ptp(line) / max(1, len(line) - 1) or 1)) ** 2
        )
        for line, axis in ((y, 1), (x, 0))
    )
    return np.asarray(
        np.fmax(maps, (down * spots[..., 2, None]).mT @ across).clip(0, 1), maps.dtype
    )


def _with_spots(maps: xr.DataArray, spots: Array) -> xr.DataArray:
    """Add a bell, one cell wide, for each spot. `spots` is (time, slots, 3): x, y and height."""
    result: xr.DataArray = xr.apply_ufunc(
        _spotted,
        maps,
        xr.DataArray(spots, dims=("time", "slot", "part")),
        input_core_dims=[["y", "x"], ["slot", "part"]],
        output_core_dims=[["y", "x"]],
        kwargs={dim: maps[dim].to_numpy() for dim in "yx"},
        dask="parallelized",
        output_dtypes=[maps.dtype],
    )
    return result
