"""Follow up to two pitches at once through a spectrogram."""

from __future__ import annotations

import functools

import numpy as np

from corrkit import Array, jit

PITCHES = 70 * 2 ** (np.arange(122) / 48)
"""Hertz. The state after the last of them is silence."""

_BAND, _BANDS = 250.0, 7  # triangles this far apart, in hertz
_COMPRESSION = 0.4
_LEAP = 7  # steps of pitch that a voice can move in one frame
_TWIN = 2  # steps within which two pitches are one

# Costs, against a frame's score of about one for a perfect fit.
_VOICED, _SWITCH, _MOVE = 0.08, 0.15, 0.01
# A formant lifts one harmonic, which then passes for a second, high voice.
_HIGH, _MULTIPLE = 0.15, 0.15


def comb(pitches: Array, hertz: Array, width: float, widening: float) -> Array:
    """A bell at each harmonic of each pitch: (*pitches, hertz). High harmonics are less sure."""
    pitch = pitches[..., None]
    off = hertz - np.maximum(np.round(hertz / pitch), 1) * pitch
    return np.asarray(np.exp(-0.5 * off**2 / (width**2 + (widening * hertz) ** 2)), np.float32)


def near_multiple(a: Array, b: Array, tolerance: float) -> Array:
    """From 1, where one pitch is a whole multiple of the other, down to 0."""
    ratio = np.maximum(a / b, b / a)
    return np.asarray(np.exp(-0.5 * (np.log(ratio / np.round(ratio)) / tolerance) ** 2))


@functools.lru_cache(maxsize=4)
def _templates(bin_hz: float) -> tuple[Array, Array, Array]:
    """Each band's weights, its standardised combs under them, and those combs' correlations."""
    hertz = np.arange(0, _BAND * (_BANDS + 1), bin_hz)
    weights = (1 - np.abs(hertz / _BAND - np.arange(1, _BANDS + 1)[:, None])).clip(0)
    weights[0, hertz < _BAND] = hertz[hertz < _BAND] > 60
    weights /= weights.sum(axis=1, keepdims=True)
    combs = comb(PITCHES, hertz, 11, 0.006)
    centred = combs - (weights @ combs.T)[..., None]
    centred /= np.sqrt(centred**2 @ weights[..., None])
    weighted = centred * weights[:, None]
    return weights, weighted, (weighted @ centred.mT).astype(np.float32)


def _pair_costs() -> Array:
    alone = np.append(_VOICED + _HIGH * np.log2(PITCHES / 200).clip(0), 0)
    steps = np.arange(len(PITCHES))
    together = _MULTIPLE * near_multiple(PITCHES[:, None], PITCHES, 0.025)
    apart = np.abs(steps[:, None] - steps)
    together = np.where(apart <= _TWIN, 1e3, together * (apart > 24))
    return np.asarray(alone[:, None] + alone + np.pad(together, (0, 1)), np.float32)


def _move_costs() -> Array:
    steps = np.arange(len(PITCHES))
    apart = np.abs(steps[:, None] - steps)
    costs = np.pad(np.where(apart <= _LEAP, _MOVE * apart**1.3, np.inf), (0, 1))
    costs[-1, :-1] = costs[:-1, -1] = _SWITCH
    return costs.astype(np.float32)


@jit
def _explained(fits: Array, likeness: Array, weights: Array) -> Array:
    """How much of the bands' variance each pair of combs explains, with no negative amplitude."""
    frames, bands, count = fits.shape
    scores = np.zeros((frames, count + 1, count + 1), np.float32)
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1.0001)
    for t in range(frames):
        for band in range(bands):
            weight = weights[t, band]
            for p in range(count):
                a = fits[t, band, p]
                share = max(a, zero) ** 2
                scores[t, p, count] += weight * share / (one - half * share)
                for q in range(count):
                    b, r = fits[t, band, q], likeness[band, p, q]
                    u, v = a - r * b, b - r * a
                    both = (a * u + b * v) / (one - r * r)
                    share = both if (u > 0) & (v > 0) else max(max(a, b), zero) ** 2
                    scores[t, p, q] += weight * share / (one - half * share)
        scores[t, count] = scores[t, :, count]
    return scores


@jit
def _after_one_moves(best: Array, costs: Array) -> Array:
    """The best totals once the first voice has moved, transposed so that the second is next."""
    moved = np.full_like(best, -np.inf)
    for p in range(len(best)):
        for before in range(len(best)):
            cost = costs[p, before]
            if cost < np.inf:
                for q in range(len(best)):
                    moved[p, q] = max(moved[p, q], best[before, q] - cost)
    return moved.T.copy()


def _best_path(scores: Array) -> Array:
    """Viterbi's path (frames, 2) through pairs of pitches; it overwrites the scores."""
    costs = _move_costs()
    for t in range(1, len(scores)):
        scores[t] += _after_one_moves(_after_one_moves(scores[t - 1], costs), costs)
    path, onward = [], np.zeros_like(costs)
    for totals in scores[::-1]:
        p, q = divmod(int((totals - onward).argmax()), len(costs))
        path.append((p, q))
        onward = costs[p, :, None] + costs[q]
    return np.array(path[::-1])


def two_pitches(magnitudes: Array, bin_hz: float) -> Array:
    """Two tracks (frames, 2) in hertz, 0 where unvoiced. Either voice may be on either track."""
    bands, combs, likeness = _templates(bin_hz)
    level = magnitudes[:, : bands.shape[1]].astype(float) ** _COMPRESSION
    spread = np.sqrt((level**2 @ bands.T - (level @ bands.T) ** 2).clip(1e-20))
    fits = np.tensordot(level, combs, (1, 2)) / spread[..., None]
    loudness = spread.sum(axis=1, keepdims=True)
    weights = spread / (loudness**0.6 * loudness.mean() ** 0.4 + 0.1 * loudness.mean())
    scores = _explained(fits.astype(np.float32), likeness, weights.astype(np.float32))
    scores -= _pair_costs()
    return np.asarray(np.append(PITCHES, 0)[_best_path(scores)])
