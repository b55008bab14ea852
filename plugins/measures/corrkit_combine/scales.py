"""Put the scores of different measures on one scale, in each cell on its own."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from corrkit import Array, CorrespondenceMeasure, State

Normalization = Literal["z", "rank", "range", "none"]

_DRAWS = 192  # chance scores for each cell, if the sample is short
_MOST_WINDOWS, _FEW_SHIFTS = 256, 32
_KNOTS = (np.arange(16) + 0.5) / 16
_KNOT_WIDTH = 0.1  # standard deviations
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and fall in with no rhythm


def without_gaps(sample: Array) -> Array:
    """A sample (time, cells, feature) in which a cell's known frames stand in for its missing."""
    if (finite := np.isfinite(sample)).all():
        return sample
    missing = ~finite.all(axis=-1)
    rows, known = np.arange(len(sample))[:, None], np.maximum((~missing).sum(axis=0), 1)
    spare = np.take_along_axis(missing.argsort(axis=0, kind="stable"), rows % known, axis=0)
    filled = np.take_along_axis(sample, np.where(missing, spare, rows)[..., None], axis=0)
    return np.where(np.isfinite(filled), filled, 0)


def chance_scores(measure: CorrespondenceMeasure, x: Array, y: Array, window: int) -> Array:
    """Scores (draws, cells) of windows of x against y a quarter of the sample or more away."""
    count = len(x)
    starts = np.linspace(0, count - window, min(math.ceil(count / window), _MOST_WINDOWS))
    shifts = max(2, min(_DRAWS // len(starts), count // 2))
    span, first = np.arange(window + shifts - 1), np.zeros(1, int)
    scores = []
    for index, start in enumerate(starts.astype(int)):
        away = count // 4 + int(index * _GOLDEN % 1 * (count // 2 - shifts))
        a, b = x[(start + span) % count], y[(start + away + span) % count]
        if shifts < min(_FEW_SHIFTS, y.shape[1]):  # a scan would take y's cells one at a time
            scores += [
                measure.score_batch(a[None, :window], b[None, s : s + window])
                for s in range(shifts)
            ]
        else:
            scores.append(measure.scan(a, b, window, first, shifts, 1)[0])
    return np.concatenate(scores)


def learnt_scale(
    how: Normalization, measure: CorrespondenceMeasure, x: Array, y: Array, window: int
) -> State:
    """What `rescaled` needs, from a sample with no gaps. A cell that never varies scores 0."""
    if how == "range":
        scores = measure.slide(x, y, window).astype(float)
        zero, unit = scores.min(axis=0), np.ptp(scores, axis=0)
    else:
        scores = chance_scores(measure, x, y, window).astype(float)
        zero, unit = scores.mean(axis=0), scores.std(axis=0)
    # Without this, rounding errors would be magnified into scores.
    varies = (unit > 32 * np.finfo(x.dtype).eps * np.abs(zero)) & _varies(x) & _varies(y)
    varies &= unit > np.finfo(x.dtype).tiny
    gain = np.divide(1, unit, out=np.zeros_like(unit), where=varies)
    state = {"zero": zero, "gain": gain}
    if how == "rank":
        state["knots"] = np.quantile((scores - zero) * gain, _KNOTS, axis=0).T
    return {key: value.astype(x.dtype) for key, value in state.items()}


def _varies(sample: Array) -> Array:
    return np.asarray((sample != sample[0]).any(axis=0).any(axis=1))


def rescaled(scores: Array, scale: State) -> Array:
    """Scores (..., cells) on a learnt scale; with none, as they are."""
    if not scale:
        return scores
    z: Array = (scores - scale["zero"]) * scale["gain"]
    if "knots" not in scale:
        return z
    # Soft steps, so that scores beyond all of chance still keep their order.
    gaps = (z - knot for knot in scale["knots"].T)
    steps = sum(gap / np.sqrt(gap * gap + _KNOT_WIDTH**2) for gap in gaps)
    return np.asarray(0.5 + steps / (2 * len(_KNOTS)))
