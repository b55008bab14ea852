"""Find what a logger or a filter did to both sides at once, which is no sign of a shared source.

Whatever its cause, such an artefact shows in one of two ways. Both sides stop moving freely
(padding, drop-out codes, held or interpolated values), or both break with their own habits
(spikes, transients, steps, resets, changes of gain). It does so on the very same frames, whereas
a source reaches the two with some lag, or goes on doing so.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from corrkit.interfaces.component import Array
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
_SAMPLE = 50_000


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


def runs_of(flags: Array, bridge: int = 0) -> Array:
    """(runs, 2): the start and the end of each run of true flags, bridging short breaks."""
    runs = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    apart = runs[1:, 0] - runs[:-1, 1] > bridge
    return np.column_stack(
        [runs[np.r_[True, apart][: len(runs)], 0], runs[np.r_[apart, True][: len(runs)], 1]]
    )


def _flags(runs: Array, count: int) -> Array:
    edges = np.bincount(runs.clip(0, count).ravel(), np.tile([1, -1], len(runs)), count + 1)
    return np.asarray(np.cumsum(edges[:-1]) > 0)


def _holding(runs: Array, flags: Array) -> Array:
    """How many true flags each run holds."""
    total = np.concatenate([[0], np.cumsum(flags)])
    return np.asarray(total[runs[:, 1]] - total[runs[:, 0]])


def _varies(values: Array) -> bool:
    known = values[np.isfinite(values)]
    return bool(known.size and known.min() < known.max())


def _most(judge: Callable[[Array], Array], columns: list[Array]) -> Array:
    """The judgement of each frame that at least half of a side's columns reach."""
    judged = [np.nan_to_num(judge(column)) for column in columns]
    return np.asarray(np.sort(judged, axis=0)[len(judged) // 2] if judged[1:] else judged[0])


def _found(x: list[Array], y: list[Array], count: int) -> Artefacts:
    nothing, few = np.zeros(count, bool), max(_FEW, count // _FEW_IN)
    if count < _FEWEST_FRAMES or not x or not y:
        return Artefacts(nothing, nothing)
    with np.errstate(all="ignore"):
        flat = [_most(_flat, side) for side in (x, y)]
        if any(_rests(side[0], own) for side, own in zip((x, y), flat, strict=True)):
            return Artefacts(nothing, nothing)
        free = ~(flat[0] & flat[1])
        held = len(runs_of(free)) * _CHOPPED > free.sum() >= _FEWEST_FRAMES / 2
        if held and _coincide(*flat) and _coincide(~flat[0], ~flat[1]):
            return _among_updates(x, y, free)
        stuck = _stuck(*flat)
        x, y = ([np.where(stuck, np.nan, v) for v in side] for side in (x, y))
        events = _disturbed(x, y, few)
        x, y = ([np.where(events, np.nan, v) for v in side] for side in (x, y))
        regained = _regained(x, y, few)
        spoilt, steps = stuck | events | regained, nothing.copy()
        runs = runs_of(spoilt)
        runs = runs[(runs[:, 0] > 0) & (runs[:, 1] < count)]
        leaps = [_most(lambda v: _leaps(v, runs), side) for side in (x, y)]
    steps[runs[(np.minimum(*leaps) > _LEAP) | (_holding(runs, regained) > 0), 1]] = True
    return Artefacts(spoilt, steps)


def _among_updates(x: list[Array], y: list[Array], free: Array) -> Artefacts:
    updates, steps = np.flatnonzero(free), np.zeros(len(free), bool)
    inner = _found([v[free] for v in x], [v[free] for v in y], len(updates))
    steps[updates] = inner.steps
    kept = updates if inner.updates is None else updates[inner.updates]
    return Artefacts(inner.spoilt[(np.cumsum(free) - 1).clip(0)], steps, kept)


def _leaps(values: Array, runs: Array) -> Array:
    """How far a column has moved across each run, in the steps of a random walk as long."""
    walk = _spread(np.diff(values))[1] * np.sqrt(runs[:, 1] - runs[:, 0] + 1)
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


def _coincide(a: Array, b: Array) -> bool:
    return bool((a & b).sum() > _ALIKE * (a | b).sum())


def _stuck(x: Array, y: Array) -> Array:
    """The stretches in which both sides are flat, from about the same frame to about the same."""
    runs = runs_of(x | y)
    sizes, shared = runs[:, 1] - runs[:, 0], _holding(runs, x & y)
    habit = max(x.mean(), y.mean()) > 0.3
    runs = runs[(shared >= 3) & (shared >= (1 if habit else _ALIKE) * sizes)]
    return _flags(runs + np.array([-1, 1]), len(x))  # the frames at either end are not free


def _spread(values: Array) -> tuple[float, float]:
    """The median and a robust standard deviation, which is infinite if most values are equal."""
    some = values[:: 1 + len(values) // _SAMPLE]
    if not (some := some[np.isfinite(some)]).size:
        return 0.0, np.inf
    centre = np.median(some)
    return centre, np.quantile(np.abs(some - centre), 0.7) / 1.036 or np.inf


def _deviations(values: Array) -> Array:
    centre, spread = _spread(values)
    return np.asarray(np.abs(values - centre) / spread)


def _disturbed(x: list[Array], y: list[Array], few: int) -> Array:
    """Where both sides are far out or jump: if that is rare, or else is too brief to be signal."""
    count = len(x[0])
    far = [_most(_deviations, side) for side in (x, y)]
    quick = [_most(lambda v: _deviations(np.diff(v, prepend=np.nan)), side) for side in (x, y)]
    out, jumps = np.minimum(*far), np.minimum(*quick) > _JUMP
    runs = runs_of(out > _SKIRT)
    runs = runs[(_holding(runs, out > _WILD) > 0) & (runs[:, 1] - runs[:, 0] < count / 5)]
    wild = _flags(runs, count)
    events = runs_of(wild | jumps, _NEAR)
    loose = runs_of(np.maximum(*far) > _SKIRT, 2)
    loose = loose[np.minimum(*(_holding(loose, side > _WILD) for side in far)) > 0]
    if len(loose) == 1 and len(events) <= 1 and np.ptp(loose) < count / 10:
        return _flags(loose, count) | _flags(events, count)  # one moment, with or without a lag
    if len(events) <= few:
        flags = _flags(events, count)
        return flags & (not _lagged(far, flags))
    spikes = jumps & np.roll(jumps, -1) & ~np.roll(jumps, 1) & ~np.roll(jumps, -2)
    spikes |= _flags(runs[runs[:, 1] - runs[:, 0] == 1], count) & jumps
    codes = wild & (_most(_repeated, x) & _most(_repeated, y))
    return np.asarray(spikes | codes | np.roll(codes, -1) & wild)


def _repeated(values: Array) -> Array:
    return np.asarray(np.diff(values, prepend=np.nan) == 0)


def _lagged(far: list[Array], events: Array) -> bool:
    """Whether some events fit each other far better with a lag than without."""
    rows = np.flatnonzero(_flags(runs_of(events) + np.array([-_NEAR, _NEAR]), len(events)))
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
    a, b = (_most(_gain_change, side) for side in (x, y))
    # The largest changes that chance gives grow with the root of the logarithm of their number.
    least = np.log(_GAIN) * max(1, np.log(count) / np.log(_GAIN_FRAMES)) ** 0.5
    runs = runs_of((a * b > 0) & (np.minimum(abs(a), abs(b)) > least), _NEAR)
    if len(runs) > few:
        return np.zeros(count, bool)
    tops = np.array([start + abs(a + b)[start:stop].argmax() for start, stop in runs], int)
    return _flags(tops[:, None] + np.array([-_NEAR // 2, _NEAR // 2]), count)
