"""Score each half second of a known source by what its verified stretches show.

Those tell which movements go with which sounds. That is keener than a window that has only itself
to go by, and chance is nearly Gaussian in it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corrkit import Array, LagTable, TimeSearch, blur
from corrkit_sync.matches import Match, owners

MOMENT = 0.5
"""Seconds."""

ENOUGH = 5.0
"""The fewest verified seconds of a scene that the rest of it can be judged by."""

_MOST = 30.0  # seconds of them are used, the nearest
_SAME_BREATH = 0.5  # seconds: nearer frames are alike anyway
_BANDWIDTH = 1.5  # times the mean squared distance between two frames
_CENTRING = 128  # frames are enough for a kernel's mean
_NEAR, _TRIED = 2.5, 3  # cells from a source's place; and how many such are tried, as a head sways
_STRAYS = 0.025  # seconds: the deviation of a moment's offset from its stretch's
_WILD = 3.5  # standard deviations


@dataclass(frozen=True)
class Moments:
    """The moments that tile a table's windows."""

    spans: Array
    """(moments, 2): when each begins and ends."""
    window_of: Array
    z: Array
    """(moments, lags): NaN where the source is not seen, or too little of its scene is verified."""
    heard: Array
    """How much sound each has, up to 1."""

    @cached_property
    def times(self) -> Array:
        """The middle of each."""
        return np.asarray(self.spans.mean(axis=1))

    @cached_property
    def shares(self) -> Array:
        """Of its window, that each is."""
        return np.asarray(1 / np.bincount(self.window_of)[self.window_of])


def moments_of(search: TimeSearch, table: LagTable, places: Array, matches: list[Match]) -> Moments:
    """For the source that is at `places` (windows, 2), and was verified in some stretches."""
    source, step, reach = _Source(search, table, places, matches), search.step, len(table.lags) // 2
    starts, sums, powers = [], [], []
    for number, rows in enumerate(source.pieces):
        count = rows.stop - rows.start
        cuts = np.linspace(0, count, max(1, round(count * step / MOMENT)) + 1).astype(int)
        sound = search.y.along(source.times[rows], table.line, reach)[:, : search.scorer.features]
        starts.append(rows.start + cuts[:-1])
        sums.append(np.add.reduceat(source.shares(number, sound), cuts[:-1]))
        power = blur(np.square(sound).sum(axis=1), [MOMENT / step], average=True)
        powers.append(power[reach + (cuts[:-1] + cuts[1:]) // 2])
    first, power = np.concatenate(starts), np.concatenate(powers)
    last, windows = np.append(first[1:], len(source.times)) - 1, source.window_of[first]
    scores = blur(np.concatenate(sums), [0, _STRAYS / step], average=True)
    return Moments(
        np.column_stack([source.times[first] - step / 2, source.times[last] + step / 2]).round(6),
        windows,
        _standardized(scores, table.scenes[windows]),
        np.sqrt(power / (np.quantile(power, 0.75) / 2 + 1e-9)).clip(0, 1),
    )


class _Source:
    """The frames of a source, and the sounds that its stretches put with them."""

    def __init__(
        self, search: TimeSearch, table: LagTable, places: Array, matches: list[Match]
    ) -> None:
        self._table, self._step = table, search.step
        sizes = np.rint(np.diff(table.windows)[:, 0] / search.step).astype(int)
        firsts = np.concatenate([[0], np.cumsum(sizes)])
        self.window_of = np.repeat(np.arange(len(sizes)), sizes)
        within = np.arange(firsts[-1]) - firsts[self.window_of] + 0.5
        self.times = table.windows[self.window_of, 0] + within * search.step
        groups = np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(table.piece_of)) + 1)
        self.pieces = [slice(firsts[windows[0]], firsts[windows[-1] + 1]) for windows in groups]

        grid, features = np.array(search.x.shape[2:0:-1]) + 1, search.scorer.features
        apart = (table.z_places[:, : table.frames.shape[1]] - places[:, None]) * grid
        self._cells = []
        self._x = np.zeros(table.frames[:, 0].shape, np.float32)
        self._y = np.zeros((len(self.times), features), np.float32)
        owner = owners(matches, self.times)
        for windows, rows in zip(groups, self.pieces, strict=True):
            away = np.linalg.norm(apart[windows].mean(axis=0), axis=1)
            self._cells.append(near := np.argsort(away)[: min(_TRIED, np.sum(away <= _NEAR))])
            if not near.size:
                owner[rows] = -1
            for number in np.unique(owner[rows][owner[rows] >= 0]):
                own, line = owner[rows] == number, matches[number].line
                self._x[rows] = self._frames(rows, near[0])
                self._y[rows][own] = search.y.along(self.times[rows], line)[own, :features]
        scenes = np.where(owner >= 0, table.scenes[self.window_of], -1)
        self._verified = {scene: np.flatnonzero(scenes == scene) for scene in np.unique(scenes)}

    def shares(self, piece: int, sound: Array) -> Array:
        """(frames, lags): how well the verified frames that look like each also sound like it."""
        rows, most = self.pieces[piece], round(_MOST / self._step)
        shifts = np.arange(rows.stop - rows.start)[:, None] + np.arange(len(self._table.lags))
        others = self._verified.get(self._table.scenes[self.window_of[rows.start]], np.arange(0))
        if not self._cells[piece].size or len(others) * self._step < ENOUGH:
            return np.full(shifts.shape, np.nan, np.float32)
        middle = (rows.start + rows.stop) // 2
        at = int(np.searchsorted(others, middle))
        others = others[max(0, at - most) : at + most]
        others = others[np.argsort(np.abs(others - middle), kind="stable")[:most]]
        sounds = _likeness(sound, self._y[others]).T / len(others)
        apart = np.abs(self.times[rows, None] - self.times[others]) >= _SAME_BREATH
        looks = (_likeness(self._frames(rows, c), self._x[others]) for c in self._cells[piece])
        tried = [np.take_along_axis((each * apart) @ sounds, shifts, axis=1) for each in looks]
        return max(tried, key=lambda each: each.sum(axis=0).max())

    def _frames(self, rows: slice, cell: int) -> Array:
        return np.asarray(self._table.frames[rows, cell] * self._table.scales[rows, None])


def _likeness(frames: Array, others: Array) -> Array:
    """(frames, others): a Gaussian kernel, centred on the others."""
    sharpness = 1 / (_BANDWIDTH * 2 * others.var(axis=0).sum() + np.float32(1e-12))
    both = np.concatenate([frames, others[:: 1 + len(others) // _CENTRING]])
    kernel = both @ (2 * sharpness * others.T)
    kernel -= sharpness * np.square(both).sum(axis=1)[:, None]
    kernel -= sharpness * np.square(others).sum(axis=1)
    kernel, usual = np.split(np.exp(kernel, out=kernel), [len(frames)])
    kernel -= usual.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    return kernel


def _standardized(sums: Array, scenes: Array) -> Array:
    """Scores (moments, lags) in their spread over the lags, which a still moment's is not below."""
    sums = sums - sums.mean(axis=1, keepdims=True)
    variance = np.square(sums).mean(axis=1)
    for scene in np.unique(scenes[variance > 0]):
        within = (scenes == scene) & (variance >= 0)
        variance[within] = (variance[within] + np.median(variance[within & (variance > 0)])) / 2
    return np.asarray((sums / np.sqrt(variance + 1e-30)[:, None]).clip(-_WILD, _WILD))
