"""Find what a logger or a filter did to both sides at once, which is no sign of a shared source.

Whatever its cause, such an artefact shows in one of two ways. Both sides stop moving freely
(padding, drop-out codes, held, interpolated or copied values), or both break with their own habits
(spikes, transients, steps, resets, changes of gain). It does so on the very same frames, whereas
a source reaches the two with some lag, or goes on doing so.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from corrkit.interfaces.component import Array
from corrkit.stats.flags import by_most, flags_of, holding, overlap, robust_spread, runs_of
from corrkit.stats.schedules import coded, copied, jumping, stepping
from corrkit.stats.series import Series
from corrkit.streams.alignment import Pair

_FEWEST_FRAMES = 40
_FEW, _FEW_IN = 12, 1000  # more events than so many, or than one in so many frames, are the signal
_STRAIGHT = 1e-3  # of a slope: it bends less than this along an interpolated line
_ALIKE = 0.7  # the share of two stretches that must coincide
_CHOPPED = 16  # frames: with less between shared repeats, a log is one of held values
_WILD, _SKIRT, _JUMP, _LEAP = 5.0, 2.5, 4.0, 2.5  # robust standard deviations
_GAIN, _GAIN_SPAN = 1.8, 32  # a ratio of activity, between so many frames before and after
_GAIN_FRAMES = 2000  # in more, that ratio arises by chance
_NEAR = 8  # frames: closer disturbances are one event
_RARE = 0.15  # of the frames: events that fill more are beats, with no room to ring between them
_QUIET = 0.5  # of the usual move: a side that moves less while far out has lost its signal


@dataclass(frozen=True)
class Artefacts:
    """The frames that `shared_artefacts` rules out.

    Parameters
    ----------
    spoilt : ndarray of bool
        For each frame, whether both sides are disturbed there.
    steps : ndarray of bool
        Whether both go on from there at another level or gain.
    updates : ndarray of int, or None
        If both only repeat or interpolate their values between some frames, those frames.
    """

    spoilt: Array
    steps: Array
    updates: Array | None = None

    @property
    def spans(self) -> Array:
        """(spans, 2): the first frame and the end of each spoilt stretch."""
        return runs_of(self.spoilt)

    @classmethod
    def between(cls, x: Series, y: Series) -> Artefacts:
        """Those of two sides, on the frames where they overlap."""
        both = [side.probes[rows] for side, rows in zip((x, y), x.overlap(y), strict=True)]
        a, b = ([column for column in side.T if _varies(column)] for side in both)
        return _found(a, b, len(both[0]))


def shared_artefacts(x: Any, y: Any) -> Artefacts:
    """Find what a logger or a filter did to two streams alike.

    The search does this itself. A head that filters its streams first, and so would smear the
    artefacts, can look for them beforehand.

    Parameters
    ----------
    x, y : DataArray or array
        As for `correspond`. Up to eight of each side's columns are looked at.

    Returns
    -------
    Artefacts
        On the frames that `align` gives.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 300))
    >>> x[100:120] = y[100:120] = -999
    >>> shared_artefacts(x, y).spans
    array([[100, 121]])
    """
    pair = Pair.of(x, y)
    return Artefacts.between(Series.of(pair.x), Series.of(pair.y))


def _varies(values: Array) -> bool:
    known = values[np.isfinite(values)]
    return bool(known.size and known.min() < known.max())


def _found(x: list[Array], y: list[Array], count: int) -> Artefacts:
    nothing, few = np.zeros(count, bool), max(_FEW, count // _FEW_IN)
    if count < _FEWEST_FRAMES or not x or not y:
        return Artefacts(nothing, nothing)
    with np.errstate(all="ignore"):
        flat, codes = [by_most(_flat, side) for side in (x, y)], coded(x, y)
        rests = (_rests(side[0], own) for side, own in zip((x, y), flat, strict=True))
        if not codes.any() and any(rests):
            return Artefacts(nothing, nothing)
        if codes.any() and _chopped(~codes):
            found = _among_updates(x, y, ~codes)
            return replace(found, spoilt=found.spoilt | codes)
        free = ~(flat[0] & flat[1])
        if _chopped(free) and min(overlap(*flat), overlap(~flat[0], ~flat[1])) > _ALIKE:
            return _among_updates(x, y, free)
        stuck = _stuck(*flat) | codes | copied(x, y)
        x, y = ([np.where(stuck, np.nan, v) for v in side] for side in (x, y))
        jumps, nothing_else = jumping(x, y, few)
        if nothing_else and jumps.sum() >= _FEWEST_FRAMES / 2:
            return _among_updates(x, y, jumps)
        if (updates := stepping(x, y, few)).any():
            return _among_updates(x, y, updates)
        events = jumps | _disturbed(x, y, few)
        x, y = ([np.where(events, np.nan, v) for v in side] for side in (x, y))
        # Bursts that a source sets off show both as events and as changes of gain.
        taken = len(runs_of(events, _NEAR))
        regained = _regained(x, y, few - taken if taken <= few else few)
        spoilt, steps = stuck | events | regained, nothing.copy()
        runs = runs_of(spoilt)
        runs = runs[(runs[:, 0] > 0) & (runs[:, 1] < count)]
        leaps = [by_most(lambda v: _leaps(v, runs), side) for side in (x, y)]
    steps[runs[(np.minimum(*leaps) > _LEAP) | (holding(runs, regained) > 0), 1]] = True
    return Artefacts(spoilt, steps)


def _chopped(free: Array) -> bool:
    """Whether the free frames are enough to test, but lie in runs too short to hold a window."""
    return bool(len(runs_of(free)) * _CHOPPED > free.sum() >= _FEWEST_FRAMES / 2)


def _among_updates(x: list[Array], y: list[Array], free: Array) -> Artefacts:
    updates, steps = np.flatnonzero(free), np.zeros(len(free), bool)
    inner = _found([v[free] for v in x], [v[free] for v in y], len(updates))
    steps[updates] = inner.steps
    kept = updates if inner.updates is None else updates[inner.updates]
    return Artefacts(inner.spoilt[(np.cumsum(free) - 1).clip(0)], steps, kept)


def _leaps(values: Array, runs: Array) -> Array:
    """How far a column has moved across each run, in the steps of a random walk as long."""
    walk = robust_spread(np.diff(values))[1] * np.sqrt(runs[:, 1] - runs[:, 0] + 1)
    return np.asarray(np.abs(values[runs[:, 1]] - values[runs[:, 0] - 1]) / walk)


def _flat(values: Array) -> Array:
    """Whether each frame repeats the one before, or lies on the line between its neighbours."""
    before, after = np.diff(values, prepend=np.nan), np.diff(values, append=np.nan)
    return np.asarray((before == 0) | (np.abs(after - before) < _STRAIGHT * np.abs(before)))


def _rests(values: Array, flat: Array) -> bool:
    """Whether a side is by nature a train of events or a switch, and so mostly at a few values."""
    if flat.mean() < 0.5:
        return False
    _, counts = np.unique(values[runs_of(flat)[:, 0]], return_counts=True)
    return bool(counts.sum() > 2 and np.sort(counts)[-2:].sum() > max(2, _ALIKE * counts.sum()))


def _stuck(x: Array, y: Array) -> Array:
    """The stretches in which both sides are flat, from about the same frame to about the same."""
    runs = runs_of(x | y)
    sizes, shared = runs[:, 1] - runs[:, 0], holding(runs, x & y)
    habit = max(x.mean(), y.mean()) > 0.3
    runs = runs[(shared >= 3) & (shared >= (1 if habit else _ALIKE) * sizes)]
    return flags_of(runs + np.array([-1, 1]), len(x))  # the frames at either end are not free


def _deviations(values: Array) -> Array:
    centre, spread = robust_spread(values)
    return np.asarray(np.abs(values - centre) / spread)


def _disturbed(x: list[Array], y: list[Array], few: int) -> Array:
    """Where both sides are far out or jump: if that is rare, or else is too brief to be signal."""
    count = len(x[0])
    far = [by_most(_deviations, side) for side in (x, y)]
    quick = [by_most(lambda v: _deviations(np.diff(v, prepend=np.nan)), side) for side in (x, y)]
    out, jumps = np.minimum(*far), np.minimum(*quick) > _JUMP
    runs = runs_of(out > _SKIRT)
    runs = runs[(holding(runs, out > _WILD) > 0) & (runs[:, 1] - runs[:, 0] < count / 5)]
    wild = flags_of(runs, count)
    events = runs_of(wild | jumps, _NEAR)
    loose = runs_of(np.maximum(*far) > _SKIRT, 2)
    loose = loose[np.minimum(*(holding(loose, side > _WILD) for side in far)) > 0]
    if len(loose) == 1 and len(events) <= 1 and np.ptp(loose) < count / 10:
        return flags_of(loose, count) | flags_of(events, count)  # one moment, with or without a lag
    if len(events) <= few:
        # An event that an end cuts off has no onset to be timed by, and its noise passes for a lag.
        flags = flags_of(events, count)
        ends = flags_of(events[(events[:, 0] <= 1) | (events[:, 1] == count)], count)
        if (flags & ~ends).any() and _lagged(far, flags & ~ends):
            return ends
        # A filter that has spread an event also rings on beside it, too faintly to be seen here.
        rings = np.minimum(np.diff(runs) // 2, _NEAR) * np.array([-1, 1]) * (wild.mean() < _RARE)
        return np.asarray(flags | flags_of(runs + rings, count))
    spikes = jumps & np.roll(jumps, -1) & ~np.roll(jumps, 1) & ~np.roll(jumps, -2)
    spikes |= flags_of(runs[runs[:, 1] - runs[:, 0] == 1], count) & jumps
    inside = wild & np.roll(wild, 1)
    if inside.any() and all(np.median(side[inside]) < _QUIET * np.median(side) for side in quick):
        return np.asarray(spikes | wild)
    codes = wild & (by_most(_repeated, x) & by_most(_repeated, y))
    return np.asarray(spikes | codes | np.roll(codes, -1) & wild)


def _repeated(values: Array) -> Array:
    return np.asarray(np.diff(values, prepend=np.nan) == 0)


def _lagged(far: list[Array], events: Array) -> bool:
    """Whether some events fit each other far better with a lag than without."""
    rows = np.flatnonzero(flags_of(runs_of(events) + np.array([-_NEAR, _NEAR]), len(events)))
    x, y = (np.maximum(side[rows] - 1, 0) for side in far)
    if not (scale := np.sqrt((x @ x) * (y @ y))):
        return False
    misfit = np.array([1 - x @ np.roll(y, lag) / scale for lag in range(-_NEAR, _NEAR + 1)])
    return bool(misfit.min() < min(0.25, misfit[_NEAR] / 2))


def _gain_change(values: Array) -> Array:
    """The log of how much more a column moves in the frames after each than in those before."""
    moves = np.abs(np.diff(values, prepend=np.nan))
    known = np.isfinite(moves)
    total, count = (np.cumsum(v, dtype=float) for v in (np.where(known, moves, 0), known))
    level = (total[_GAIN_SPAN:] - total[:-_GAIN_SPAN]) / (count[_GAIN_SPAN:] - count[:-_GAIN_SPAN])
    change = np.log(level[_GAIN_SPAN:] / level[:-_GAIN_SPAN])
    return np.pad(np.where(np.isfinite(change), change, 0), _GAIN_SPAN)


def _regained(x: list[Array], y: list[Array], few: int) -> Array:
    """Where both sides grow or shrink by a large factor at once, if that is rare."""
    count = len(x[0])
    if count < 8 * _GAIN_SPAN:
        return np.zeros(count, bool)
    a, b = (by_most(_gain_change, side) for side in (x, y))
    # The largest changes that chance gives grow with the root of the logarithm of their number.
    least = np.log(_GAIN) * max(1, np.log(count) / np.log(_GAIN_FRAMES)) ** 0.5
    runs = runs_of((a * b > 0) & (np.minimum(abs(a), abs(b)) > least), _NEAR)
    if len(runs) > few:
        return np.zeros(count, bool)
    tops = np.array([start + abs(a + b)[start:stop].argmax() for start, stop in runs], int)
    return flags_of(tops[:, None] + np.array([-_NEAR // 2, _NEAR // 2]), count)
