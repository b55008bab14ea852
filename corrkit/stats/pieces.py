"""Score one piece of a recording at every lag, run by run, against its own surrogates."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from corrkit.interfaces.component import Array, State
from corrkit.interfaces.measure import CorrespondenceMeasure
from corrkit.scoring.scorer import fill_missing
from corrkit.stats.blur import blur
from corrkit.stats.pooling import pooled, spread_with_floor
from corrkit.stats.search import Search
from corrkit.streams.moving import across_anchors

_SCORED = 64  # cells of a piece get the measure, if cues can choose them
_BUSIEST = 24  # of those are chosen for their motion alone, as a source that does not match is
_SAMPLED, _FOR_MOTION = 12, 4  # cells whose frames are kept; and of those, the busiest
_TOP, _USUAL = 97, 75  # percentiles that set a kind's scale: of all cells, and of those scored
_BUSY = 10  # per cent of all cells lie above the floor of their spreads
_ONE_WINDOW = 0.8  # what a single window's best score counts for, as there are several
_QUIET = 0.04  # of the usual spread: a cell with less is not scaled up
_PEAK = 0.6  # lags: the deviation of a true peak, which spans its neighbours
_SAME_PEAK = 3  # lags either way


class Cues(ABC):
    """Pairs of series, one from each side, that rise together when the lag is right.

    They are quick to score in every cell, so they choose the cells that the measure is spent on.
    Unlike a kernel they have a sign. Where the first fits about as well as any, it tells the lag.

    Examples
    --------
    >>> class Together(Cues):
    ...     def of_x(self, values, step):
    ...         return values[None, ..., 0]
    ...
    ...     def of_y(self, values, step):
    ...         return values[:, :1]
    """

    weights: tuple[float, ...] = (1.0,)
    """What the measure counts for beside each cue."""
    deference: tuple[float, ...] = (0.65,)
    """The share of each cue's score with which the first one fits about as well."""

    @abstractmethod
    def of_x(self, values: Array, step: float) -> Array:
        """The cues of x.

        Parameters
        ----------
        values : ndarray
            ``(time, cells, feature)``, all finite.
        step : float
            The seconds between frames.

        Returns
        -------
        ndarray
            ``(cue, time, cells)``.
        """

    @abstractmethod
    def of_y(self, values: Array, step: float) -> Array:
        """The cues of y.

        Parameters
        ----------
        values : ndarray
            ``(time, feature)``, all finite.
        step : float
            The seconds between frames.

        Returns
        -------
        ndarray
            ``(time, cue)``.
        """

    def pooled(self, cue: int, scores: Array) -> Array:
        """Add to each cell's score what other cells say of it; by default, nothing.

        Parameters
        ----------
        cue : int
        scores : ndarray
            ``(shifts, *cells)``, standardised.

        Returns
        -------
        ndarray
            Of the same shape.
        """
        return scores


@dataclass(frozen=True)
class Piece:
    """Some frames of one segment of x, in which each cell stays on one thing."""

    block: xr.DataArray

    @classmethod
    def of(cls, block: xr.DataArray) -> Piece:
        """The cells keep the order that they have in its middle."""
        return cls(across_anchors(block, len(block) // 2))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the cells."""
        return self.block.shape[1:-1]

    @cached_property
    def values(self) -> Array:
        """(time, cells, feature), with 0 for what is missing."""
        values = self.block.to_numpy().reshape(len(self.block), -1, self.block.shape[-1])
        return fill_missing(values.astype(np.float32, copy=False))[0]

    def places(self, rows: Array) -> Array:
        """(rows, cells, 2): the x and y of each cell; NaN if the cells have no places."""
        coords, sizes = self.block.coords.variables, dict(list(self.block.sizes.items())[:-1])
        names = ("place_x", "place_y") if "place_x" in coords else ("x", "y")
        if not set(names) <= set(coords):
            return np.full((len(rows), self.values.shape[1], 2), np.nan, np.float32)
        both = [coords[n].set_dims(sizes).to_numpy()[rows].reshape(len(rows), -1) for n in names]
        return np.stack(both, axis=2, dtype=np.float32)


def window_edges(frames: int, window: int) -> Array:
    """The rows at which the windows of a piece begin, and its end."""
    return np.linspace(0, frames, max(1, round(frames / window)) + 1).astype(int)


def runs_of(windows: int) -> list[tuple[int, int]]:
    """The first window and the end of each run of neighbouring windows."""
    return list(itertools.combinations(range(windows + 1), 2))


@dataclass(frozen=True)
class PieceScorer:
    """All that a task needs to score pieces."""

    measure: CorrespondenceMeasure
    cues: Cues | None
    search: Search
    window: int
    step: float
    features: int
    """Of y, whose cues follow them."""

    def table(self, piece: Piece, near: Array, unrelated: Array) -> State:
        """A piece's rows of a `LagTable`, from the frames of y at its lags and in its null."""
        edges, lags = window_edges(len(piece.block), self.window), len(near) - len(piece.block) + 1
        power = np.einsum("tcf,tcf->tc", piece.values, piece.values)
        activity = np.add.reduceat(power, edges[:-1]) / np.diff(edges).astype(np.float32)[:, None]
        cells, kinds = self._scores(piece, edges, (near, unrelated), activity.sum(axis=0))
        runs = np.array(runs_of(len(edges) - 1))
        joints = [self._joint(kinds[:, first:end].sum(axis=1), lags) for first, end in runs]
        deference = np.array((self.cues or Cues).deference)
        found = (_best(each, lags, deference) for each in joints)
        surprise, best = map(np.array, zip(*found, strict=True))
        places = piece.places(edges[runs].sum(axis=1) // 2)[:, cells]
        single = np.flatnonzero(np.diff(runs)[:, 0] == 1)
        z, indices = np.array([_in_own_spread(j, lags) for j in joints]), piece.shape or 1
        busy = activity.sum(axis=0)[cells]
        kept = _in_order(z.max(axis=(0, 1, 2)), busy, np.unravel_index(cells, indices))
        frames = piece.values[:, cells[kept[:_SAMPLED]]]
        scales = (np.abs(frames).max(axis=(1, 2)) / 127).clip(1e-30)
        return {
            "activity": activity,
            "surprise": surprise,
            "places": np.take_along_axis(places, best[..., None], axis=1),
            "frames": np.rint(frames / scales[:, None, None]).astype(np.int8),
            "scales": scales,
            "z": z[single][..., kept].astype(np.float16),
            "z_places": places[single][:, kept],
            "z_cells": np.tile(cells[kept], (len(single), 1)),
        }

    def _scores(
        self, piece: Piece, edges: Array, ys: tuple[Array, Array], power: Array
    ) -> tuple[Array, Array]:
        """Some cells, and (kind, windows, shifts, those): the measure's scores, then each cue's.

        The choice treats the lags and the null's shifts alike, so the test stays fair.
        """
        lags, cells = len(ys[0]) - len(piece.block) + 1, np.arange(len(power))
        cues = self._cue_scores(piece, edges, ys, lags) if self.cues else []
        if cues and len(cells) > _SCORED:
            promise = np.max([_promise(each, lags) for each in cues], axis=0)
            promise[np.argsort(-power, kind="stable")[:_BUSIEST]] = np.inf
            cells = np.sort(np.argsort(-promise, kind="stable")[:_SCORED])
        x, size = piece.values[:, cells], int(np.diff(edges).min())
        plain = [y[:, None, : self.features] for y in ys]
        measure = self.measure
        if measure.needs_calibration:
            measure = measure.with_state(measure.calibrate(x, plain[1][: len(x)]))
        scans = [measure.scan(x, y, size, edges[:-1], len(y) - len(x) + 1, 1) for y in plain]
        scores = np.nan_to_num(np.concatenate(scans, axis=1, dtype=np.float32))
        scores = self._standardized(scores, lags, len(power) / len(cells))
        if len(cells) < len(power):
            impulses = (cells[:, None] == np.arange(len(power))).astype(np.float32)
            scores = scores @ pooled(impulses, piece.shape, self.search.neighbours)[:, cells]
        else:
            scores = pooled(scores, piece.shape, self.search.neighbours)
        kinds = np.stack([scores, *(each.take(cells, axis=2) for each in cues)])
        parts = (
            blur(part, [0, 0, _PEAK], average=True) for part in np.split(kinds, [lags], axis=2)
        )
        return cells, np.concatenate(list(parts), axis=2)

    def _cue_scores(
        self, piece: Piece, edges: Array, ys: tuple[Array, Array], lags: int
    ) -> list[Array]:
        """For each cue, (windows, shifts, cells): its covariance, standardised and pooled."""
        assert self.cues
        views = [sliding_window_view(y[:, self.features :].T, edges[-1], axis=1) for y in ys]
        sides = np.concatenate(views, axis=1), self.cues.of_x(piece.values, self.step)
        result = []
        for cue, (y, x) in enumerate(zip(*sides, strict=True)):
            scores = np.stack([y[:, a:b] @ x[a:b] for a, b in itertools.pairwise(edges)])
            z = pooled(self._standardized(scores, lags), piece.shape, self.search.neighbours)
            result.append(self.cues.pooled(cue, z.reshape(-1, *piece.shape)).reshape(z.shape))
        return result

    def _standardized(self, scores: Array, lags: int, thinned: float = 1.0) -> Array:
        """Scores (windows, shifts, cells), in place, on the scale of the shifts after the lags.

        They are those of the likeliest one in every `thinned` cells.
        """
        scores -= scores[:, lags:].mean(axis=1, keepdims=True)
        spread = spread_with_floor(scores[:, lags:].sum(axis=0), np.zeros(1), 0)
        known = np.where(np.isfinite(spread), spread, 0)
        scores /= spread + self.search.floor * np.percentile(known, max(0, 100 - _BUSY * thinned))
        return scores

    def _joint(self, kinds: Array, lags: int) -> Array:
        """(cue, shifts, cells): each cue with the measure, or else the measure alone."""
        spreads = np.sqrt(np.square(kinds[:, lags:]).mean(axis=1))
        usual = np.percentile(spreads, _USUAL, axis=1).astype(np.float32)
        scaled = kinds / (usual[:, None, None] + 1e-3)
        if not self.cues:
            return np.asarray(scaled)
        weights = np.array(self.cues.weights, np.float32)[:, None, None]
        return np.asarray(scaled[1:] + weights * scaled[0])


def _promise(scores: Array, lags: int) -> Array:
    """(cells,): the highest score of a window or of all, against what is usual for its kind."""
    whole = scores.sum(axis=0)
    best = np.maximum(whole.max(axis=0), len(scores) ** 0.5 * scores.max(axis=(0, 1)) * _ONE_WINDOW)
    return np.asarray(best / (np.percentile(best, _TOP) + 1e-9))


def _in_order(likely: Array, power: Array, indices: tuple[Array, ...]) -> Array:
    """The likeliest cells, led by a few that are no neighbours of each other."""
    grid, free, first = np.column_stack(indices), np.ones(len(likely), bool), []
    for key in [likely] * (_SAMPLED - _FOR_MOTION) + [power] * _FOR_MOTION:
        if free.any():
            first.append(np.where(free, key, -np.inf).argmax())
            free &= np.abs(grid - grid[first[-1]]).sum(axis=1) > 1
    rest = np.argsort(-likely, kind="stable")
    return np.append(first, rest[~np.isin(rest, first)])[:_SCORED]


def _in_own_spread(joint: Array, lags: int) -> Array:
    spread = np.sqrt(np.square(joint[:, lags:]).mean(axis=1, keepdims=True))
    return np.asarray(joint[:, :lags] / (spread + _QUIET))


def _best(joint: Array, lags: int, deference: Array) -> tuple[Array, Array]:
    """The surprise and the best cell at each lag, of scores (cue, shifts, cells)."""
    best = joint.max(axis=2)
    null = best[:, lags:]
    best = (best - null.mean(axis=1, keepdims=True)) / (null.std(axis=1, keepdims=True) + 1e-3)
    cells = joint[best[:, :lags].argmax(axis=0), np.arange(lags)].argmax(axis=1)
    top, peak = best.max(axis=0), int(best[0, :lags].argmax())
    near = slice(max(0, peak - _SAME_PEAK), min(lags, peak + _SAME_PEAK + 1))
    if best[0, peak] > (deference * best[:, near].max(axis=1)).max() > 0:
        top[near] = best[0, near] * (top[near].max() / best[0, peak])
    return _surprise(top[:lags], top[lags:]), cells


def _surprise(seen: Array, null: Array) -> Array:
    """By Gumbel's law for the best of many cells, fitted to the null.

    What the null itself reached is not much rarer than that, since one bang fits any one movement.
    """
    scale = null.std() * np.sqrt(6) / np.pi
    if scale < 1e-3:
        return np.zeros(len(seen), np.float32)
    height = ((seen - null.mean()) / scale + np.euler_gamma).clip(-5, 500).astype(float)
    fitted = -np.log(-np.expm1(-np.exp(-height)))
    most = np.log(len(null)) + 1 + (seen - null.max()).clip(0) / scale
    return np.asarray(np.minimum(fitted, most), np.float32)
