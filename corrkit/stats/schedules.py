"""Find the frames on which one logger's schedule, and no source, decides what both sides do.

Such sides share when things happen, to the very frame, and nothing of what happens. Each side is
a list of columns.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from corrkit.interfaces.component import Array
from corrkit.stats.flags import SAMPLE, by_most, flags_of, holding, overlap, runs_of

_EXACT = 0.9  # the share of a code's frames that must coincide
_COMMONER = 4  # times as often as any other value: a code
_FEWEST_VALUES = 12  # with fewer, a column is a switch or a count
_RESTING = 0.75  # of the frames: a value that holds longer is the rest between events
_ORDER = 4  # of the prediction of a column's next move
_JUMP, _EITHER, _ALONE = 3.0, 4.0, 15.0  # deviations of the idle frames' surprise
_TOGETHER = 0.25  # the share of jumps that must show on both sides
_BESIDE, _SHARP = (-5, -3, -2, 2, 3, 5), 2.5  # lags at which jumps meet so many times less often
_CROWDED = 16  # frames from jump to jump
_IDLE, _SLIGHT = 0.2, 0.05  # of a large move: the most for the usual one, and the least for a step
_SAME_STEPS = 0.5  # the share of steps that must fall on the same frame
_SHORTEST_COPY = 16  # frames
_NOISELESS = 1e-3  # of a column's moves
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def coded(x: list[Array], y: list[Array]) -> Array:
    """Where both sides hold a value that stands in for a reading, however briefly or often."""
    a, b = by_most(_code, x), by_most(_code, y)
    return np.asarray(a & b & (overlap(a, b) > _EXACT))


def _code(values: Array) -> Array:
    some = values[:: 1 + len(values) // SAMPLE]
    kinds, counts = np.unique(some[np.isfinite(some)], return_counts=True)
    if len(kinds) < _FEWEST_VALUES:
        return np.zeros(len(values), bool)
    second, most = np.sort(counts)[-2:]
    stands_out = _COMMONER * second < most < _RESTING * len(some)
    return np.asarray((values == kinds[counts.argmax()]) & stands_out)


def _surprise(values: Array) -> Array:
    """What a column's last few moves do not foretell of each next one; 0 where that is unknown.

    This undoes a filter that came after the logger.
    """
    moves = np.diff(values, prepend=[np.nan] * (_ORDER + 1))
    some = sliding_window_view(moves, _ORDER + 1)[:: 1 + len(values) // SAMPLE]
    some = some[np.isfinite(some).all(axis=1)].astype(float)
    weights = np.linalg.lstsq(some[:, :-1], some[:, -1], 1e-6)[0]
    surprise = np.convolve(moves, np.r_[1, -weights[::-1]], "valid")
    return np.asarray(np.where(np.isfinite(surprise), surprise, 0))


def _size(surprise: Array) -> Array:
    """In deviations of the idle frames, which may be little over a third of all."""
    sizes = np.abs(surprise)
    if not (some := sizes[:: 1 + len(sizes) // SAMPLE]).any():
        return sizes
    # The second term covers what an imperfect prediction leaves of a jump in the next frames.
    return np.asarray(
        sizes / (np.quantile(some[some > 0], 0.35) / 0.454 + 0.06 * np.mean(some**2) ** 0.5)
    )


def jumping(x: list[Array], y: list[Array], few: int) -> tuple[Array, bool]:
    """Where both sides jump on the same frames, again and again, but each in its own direction.

    Also tells whether little else happens, so that the jumps are the updates of held values.
    """
    surprises = [[_surprise(column) for column in side] for side in (x, y)]
    a, b = (by_most(_size, side) for side in surprises)
    both, either = np.minimum(a, b) > _JUMP, np.hypot(a, b) > _EITHER
    # Bursts that one source sets off in both go together for longer than a frame.
    beside = np.mean([(np.minimum(a, np.roll(b, by)) > _JUMP).sum() for by in _BESIDE])
    if both.sum() < max(few / 2, _TOGETHER * either.sum(), _SHARP * beside):
        return np.zeros(len(both), bool), False
    if _agree(*([column[both] for column in side] for side in surprises)):
        return np.zeros(len(both), bool), False
    alone = min(np.median(a[both]), np.median(b[both])) > _ALONE
    return either, bool(alone or either.sum() * _CROWDED > len(either))


def _agree(ours: list[Array], theirs: list[Array]) -> bool:
    """Whether some two columns have the same sign, or the opposite, more often than by chance."""
    count, votes = len(ours[0]), np.abs(np.sign(ours) @ np.sign(theirs).T).max()
    return bool(votes > max(count / 2, min(0.9 * count, 3 * count**0.5)))


def _steepest(values: Array) -> Array:
    """The frames of a column's steps, if it does little between them."""
    from scipy.ndimage import maximum_filter1d

    moves = np.nan_to_num(np.abs(np.diff(values, prepend=np.nan)))
    usual, large = np.quantile(moves[:: 1 + len(moves) // SAMPLE], (0.5, 0.98))
    if usual > _IDLE * large:
        return np.zeros(len(values), bool)
    return np.asarray((moves == maximum_filter1d(moves, _CROWDED - 1)) & (moves > _SLIGHT * large))


def stepping(x: list[Array], y: list[Array], few: int) -> Array:
    """The updates of held values that were then smoothed both ways, so that no jump is left.

    Both sides are steepest on the same frames, but agree neither in direction nor in size.
    """
    a, b = by_most(_steepest, x), by_most(_steepest, y)
    both = a & b
    if both.sum() <= max(few, _SAME_STEPS * max(a.sum(), b.sum())):
        return np.zeros(len(both), bool)
    moves = [[np.diff(column, prepend=np.nan)[both] for column in side] for side in (x, y)]
    moves = [[np.nan_to_num(column) for column in side] for side in moves]
    sizes = ([np.abs(v) - np.median(np.abs(v)) for v in side] for side in moves)
    return np.asarray(both & (not _agree(*moves) and not _agree(*sizes)))


def copied(x: list[Array], y: list[Array]) -> Array:
    """Where both sides repeat an earlier stretch value for value, as a loop or a stuck buffer does.

    A made-up wave with no noise repeats too, and is left to the test of rhythms.
    """
    columns = np.array([x[len(x) // 2], y[len(y) // 2]], float)
    keys, count = columns[0].view(np.uint64) * _MIXER + columns[1].view(np.uint64), len(x[0])
    for reach in (1, 2):  # each key comes to stand for four frames
        keys = (keys ^ keys >> np.uint64(29)) * _MIXER + np.roll(keys, -reach)
    # A sample chosen by value holds the copies of its members, and is quick to look through.
    if pd.Index(keys[keys <= (2**64 - 1) // (1 + count // SAMPLE)]).is_unique:
        return np.zeros(count, bool)
    numbers = pd.factorize(keys)[0]
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    back = np.arange(count) - firsts[numbers]
    runs = runs_of((back > 0) & (np.diff(back, prepend=0) == 0))
    runs = runs[runs[:, 1] - runs[:, 0] >= _SHORTEST_COPY]
    for column in columns if runs.size else ():
        noisy = np.abs(_surprise(column)) > _NOISELESS * np.nanstd(np.diff(column))
        runs = runs[holding(runs, noisy) > 0.75 * (runs[:, 1] - runs[:, 0])]
    return flags_of(runs + np.array([-1, 3]), count)
