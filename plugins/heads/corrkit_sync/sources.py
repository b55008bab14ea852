"""Find where each scene's sources are, and give each its own table of evidence.

The best of all cells must beat the best of as many by chance. A source whose place is known from
the rest of its scene need not, so a few seconds of a small face are enough to tell its offset.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from corrkit import Array, LagTable, blur
from corrkit_sync.cues import OPENING

_BODY = 0.2, 0.4  # of the picture, across and down: so near, a brow or a throat is no new source
_APART = 3.5  # cells: nearer ones share their pixels
_MOST = 4  # sources in a scene
_FOUND = 8.0  # the log odds of a source
_PLACES = math.log(200)  # cells and cues count as so many separate tries
_NEAR = 0.7  # cells: the deviation of a source's place
_MEMORY = 5  # pieces: the deviation of the average that follows a source over the picture
# The surprise of a known place's z. Its tail is exponential, as measured on unrelated voices.
_SLOPE, _ZERO = 1.85, 0.2


@dataclass(frozen=True)
class _Source:
    windows: Array
    """Those of its scene."""
    places: Array
    """(those, 2)."""
    cue: int
    lag: int
    """The column at which it is clearest."""


def by_source(table: LagTable, shape: tuple[int, ...]) -> list[tuple[LagTable, Array]]:
    """A table for each scene's clearest source, one for its next, and so on.

    With each come that source's places (windows, 2), which are NaN in scenes that have none.
    What the best of all cells shows goes to the nearest source, or else to the first table.
    """
    unknown = np.full((len(table.windows), 2), np.nan)
    if len(shape) != 2 or np.isnan(table.z_places).any():
        return [(table, unknown)]
    grid, scenes = np.array(shape[::-1]) + 1, table.scenes

    def copy(surprise: Array) -> tuple[LagTable, Array]:
        return replace(table, surprise=surprise, places=table.places.copy()), unknown.copy()

    tables = [copy(table.surprise.copy())]
    for scene in np.unique(scenes):
        sources = _sources(table, np.flatnonzero(scenes == scene), grid)
        if not sources:
            continue
        runs = np.flatnonzero(scenes[table.runs[:, 0]] == scene)
        rows = np.searchsorted(sources[0].windows, (table.runs[runs].sum(axis=1) - 1) // 2)
        places = np.array([source.places[rows] for source in sources])[:, :, None]
        nearest = np.linalg.norm(table.places[runs] - places, axis=3).argmin(axis=0)
        for number, source in enumerate(sources):
            if number == len(tables):
                tables.append(copy(np.zeros_like(table.surprise)))
            own, path = tables[number]
            path[source.windows] = source.places
            known = _evidence(table, source, runs, grid)
            seen = np.where(nearest == number, table.surprise[runs], 0)
            better = known >= seen
            own.surprise[runs] = np.maximum(known, seen)
            own.places[runs] = np.where(better[..., None], places[number], table.places[runs])
    return tables


def _surprise(z: Array) -> Array:
    return np.asarray(np.logaddexp(0, 2 * _SLOPE * (z - _ZERO)) / 2)


def _gain(surprise: Array) -> Array:
    """The log odds for a source that is as likely to be heard there as not."""
    return np.asarray(np.logaddexp(0, 0.78 * surprise - 1.5) - math.log(2))


def _sources(table: LagTable, windows: Array, grid: Array) -> list[_Source]:
    """The places at which some one offset gathers evidence, over all the pieces of a scene."""
    pieces = np.split(windows, np.flatnonzero(np.diff(table.piece_of[windows])) + 1)
    totals = np.zeros((grid[0], grid[1], *table.z.shape[1:3]), np.float32)
    places = np.array([table.z_places[piece].mean(axis=0) for piece in pieces])
    for piece, place in zip(pieces, places, strict=True):
        # A head sways, so each cell speaks for the four nearest points.
        gains, best = _gains(table.z[piece]).transpose(2, 0, 1), np.zeros_like(totals)
        for corner in np.ndindex(2, 2):
            x, y = np.clip(place * grid - 0.5 + corner, 0, grid - 1).astype(int).T
            np.maximum.at(best, (x, y), gains + math.log(2))
        totals += best - math.log(2)
    totals[:, :, OPENING] *= 1.25  # a mouth jolts too, but its opening tells the time better
    points = (np.indices(tuple(grid)).transpose(1, 2, 0) + 0.5) / grid
    sources: list[_Source] = []
    repeats = min(table.repeats, len(pieces))
    while len(sources) < _MOST and totals.max() > _FOUND * repeats:
        x, y, cue, lag = map(int, np.unravel_index(totals.argmax(), totals.shape))
        totals[(np.abs(points - points[x, y]) < np.maximum(_BODY, _APART / grid)).all(axis=2)] = 0
        gains = np.array([_gains(table.z[piece][:, cue, lag]) for piece in pieces])
        gains[np.linalg.norm((places - points[x, y]) * grid, axis=2) > 2] = -1
        weights = gains.max(axis=1, keepdims=True).clip(1e-3, 10)
        seen = np.where(
            weights > 1e-3, places[np.arange(len(pieces)), gains.argmax(axis=1)], points[x, y]
        )
        path = blur(seen * weights, [_MEMORY]) / blur(weights, [_MEMORY])
        sources.append(_Source(windows, path.repeat([*map(len, pieces)], axis=0), cue, lag))
    return sources


def _gains(z: Array) -> Array:
    """A piece's log odds from z (windows, ...), for a source that is heard in all or in some."""
    z = z.astype(np.float32)
    together = _gain(_surprise(z.sum(axis=0) / len(z) ** 0.5))
    return np.asarray(np.maximum(together, _gain(_surprise(z)).sum(axis=0)))


def _evidence(table: LagTable, source: _Source, runs: Array, grid: Array) -> Array:
    """The surprise (runs, lags) at a source's place.

    As far as a run itself is needed to show that place, it pays for the search.
    """
    windows = source.windows
    away = np.linalg.norm((table.z_places[windows] - source.places[:, None]) * grid, axis=2)
    near = np.exp(-0.5 * (away / _NEAR) ** 2)
    surprise = np.empty((len(runs), len(table.lags)), np.float32)
    for row, (first, end) in enumerate(table.runs[runs].tolist()):
        start = int(np.searchsorted(windows, first))
        weights = near[start : start + end - first].mean(axis=0)
        z = table.z[first:end, source.cue].sum(axis=0, dtype=float) / (end - first) ** 0.5
        likelihood = np.exp(2 * z.clip(max=100)) @ weights / max(1.0, weights.sum())
        surprise[row] = _surprise(np.log(likelihood + 1e-9) / 2)
    single = np.diff(table.runs[runs])[:, 0] == 1
    gains = np.concatenate([[0], np.cumsum(_gain(surprise[single, source.lag]).clip(0))])
    rest = gains[-1] - np.diff(gains[np.searchsorted(windows, table.runs[runs])])
    return np.asarray((surprise - np.clip(_FOUND + _PLACES - rest, 0, _PLACES)).clip(0))
