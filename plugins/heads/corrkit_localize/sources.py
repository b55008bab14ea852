"""From a map over time to a list of sources: a box for each, and when it is active."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array, Evidence

_MOST_SOURCES = 12
_EDGE = 0.5  # of a source's peak: where its box ends
_ACTIVE = 0.2  # of a source's usual level: below this it is quiet
_ALONE = 0.3  # of a further source's level: stronger ones must sink below this while it leads
_BRIEF = 0.4  # seconds: shorter pauses are bridged, and shorter turns dropped
_SHORTEST = 2.0  # seconds for which a further source must lead
_FAINT = 0.1  # of the first source's level: a further one must reach this, or be significant


@dataclass(frozen=True)
class Source:
    """A box (x0, y0, x1, y1) in fractions of the picture, and its (start, end) times."""

    box: list[float]
    active: list[list[float]]

    def describe(self) -> dict[str, Any]:
        """As the JSON line has it."""
        return {"box": self.box, "active": self.active}


@dataclass(frozen=True)
class Tally:
    """What one pass over a map (time, y, x) keeps: which cell leads when, and the map meanwhile."""

    times: Array
    leader: Array
    level: Array
    while_leading: dict[int, Array]
    """For each cell that ever leads, the sum of the maps (y, x) in which it does."""
    mean: xr.DataArray

    @classmethod
    def of(cls, maps: xr.DataArray) -> Tally:
        """Go through a map of any length, block by block."""
        leaders, levels, while_leading = [], [], dict[int, Array]()
        known = np.zeros(maps.shape[1:])
        for block in corrkit.in_blocks(maps):
            known += np.isfinite(block.data).sum(axis=0)
            values = np.nan_to_num(block.data)
            flat = values.reshape(len(values), -1)
            leaders.append(flat.argmax(axis=1))
            levels.append(flat.max(axis=1))
            for cell in np.unique(leaders[-1]).tolist():
                total = values[leaders[-1] == cell].sum(axis=0, dtype=float)
                while_leading[cell] = while_leading.get(cell, 0) + total
        mean = xr.DataArray(
            sum(while_leading.values()) / np.maximum(known, 1), {d: maps[d] for d in "yx"}
        )
        return cls(
            maps["time"].to_numpy(),
            np.concatenate(leaders),
            np.concatenate(levels),
            while_leading,
            mean,
        )

    def best_time(self, overall: xr.DataArray) -> float:
        """When the map is high, and most like the overall one."""
        return float(
            self.times[(self.level * np.nan_to_num(overall).ravel()[self.leader]).argmax()]
        )

    @property
    def usual_best(self) -> float:
        """A level that the leading cell often reaches."""
        return max(float(np.percentile(self.level, 75)), 1e-12)


def find_sources(tally: Tally, evidence: Evidence) -> list[Source]:
    """The places that lead the map, strongest first. The first is taken as already proven."""
    shape, step = tally.mean.shape, float(np.diff(tally.times[:2]).sum())
    weight = np.bincount(tally.leader, tally.level.clip(0), tally.mean.size).reshape(shape)
    free, sources, seeds = np.ones(shape, bool), list[Source](), list[int]()
    levels = list[float]()
    while len(sources) < _MOST_SOURCES and (weight * free).any():
        seed = int((weight * free).argmax())
        picture = tally.while_leading[seed]
        region = _connected(picture >= _EDGE * picture.flat[seed], seed)
        claimed = _grown(region) & free
        apart = not (region & ~free).any()
        free &= ~claimed
        leading = claimed.ravel()[tally.leader]
        active = leading & (tally.level > _ACTIVE * np.percentile(tally.level[leading], 75))
        levels.append(float(tally.level[leading].mean()))
        proven = evidence.significant.to_numpy()[region].any() or levels[-1] >= _FAINT * levels[0]
        # A speaker's hand may lead for a moment, but the mouth goes on meanwhile.
        alone = picture.flat[seeds].max(initial=0) < _ALONE * picture.flat[seed]
        peer = tally.mean.to_numpy().flat[seed] >= _EDGE * float(tally.mean.max())
        if not sources or (
            apart and (alone or peer) and proven and active.sum() * step >= _SHORTEST
        ):
            seeds.append(seed)
            sources.append(Source(_box(region, tally.mean), _spans(tally.times, active, step)))
    return sources


def _grown(mask: Array) -> Array:
    padded = np.pad(mask, 1)
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).any(axis=(2, 3)))


def _connected(mask: Array, seed: int) -> Array:
    region = (np.arange(mask.size) == seed).reshape(mask.shape)
    while ((wider := _grown(region) & mask) & ~region).any():
        region = region | wider
    return np.asarray(region)


def _box(region: Array, grid: xr.DataArray) -> list[float]:
    limits = []
    for dim, used in (("x", region.any(axis=0)), ("y", region.any(axis=1))):
        centres = grid[dim].to_numpy()
        half = centres[0]  # the first cell begins at the picture's edge
        limits.append((centres[used][0] - half, min(1.0, centres[used][-1] + half)))
    return [round(float(limits[axis][end]), 3) for end in (0, 1) for axis in (0, 1)]


def _spans(times: Array, active: Array, step: float) -> list[list[float]]:
    on = times[active]
    turns = np.split(on, np.flatnonzero(np.diff(on) > _BRIEF) + 1) if len(on) else []
    spans = [
        [round(max(0.0, float(t[0]) - step / 2), 2), round(float(t[-1]) + step / 2, 2)]
        for t in turns
    ]
    return [span for span in spans if span[1] - span[0] >= _BRIEF] or spans
