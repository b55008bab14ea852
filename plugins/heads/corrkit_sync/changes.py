"""Place the point at which one stretch gives way to another, more finely than windows do."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array
from corrkit_sync.cues import KERNEL_WEIGHT
from corrkit_sync.sides import Piece, Sides
from corrkit_sync.stretches import Match

_SEEN = 2  # windows on either side of a change
_BUSY = 90  # the percentile of cells that sets the scale
_CLEAR = 3.0  # standard deviations by which a source must stand out, to show where it ends


def sharpened(sides: Sides, matches: list[Match]) -> list[Match]:
    """Move each end that lies within a shot to the frame where the evidence changes."""
    matches, cuts = list(matches), sides.edges[[shot.start for shot in sides.shots]]
    for k in range(1, len(matches)):  # a window that holds a change may fit neither side
        end, start = matches[k - 1].end, matches[k].start
        brief = 0 < start - end < 1.5 * sides.window * sides.step
        if brief and not ((end <= cuts) & (cuts <= start)).any():
            matches[k - 1] = replace(matches[k - 1], end=(end + start) / 2)
            matches[k] = replace(matches[k], start=(end + start) / 2)
    for time in sorted({end for match in matches for end in (match.start, match.end)}):
        before = [k for k, match in enumerate(matches) if match.end == time]
        after = [k for k, match in enumerate(matches) if match.start == time]
        left, right = (matches[some[0]] if some else None for some in (before, after))
        moved = _change(sides, time, left, right)
        for k in before:
            matches[k] = replace(matches[k], end=moved)
        for k in after:
            matches[k] = replace(matches[k], start=moved)
    return matches


def _change(sides: Sides, time: float, left: Match | None, right: Match | None) -> float:
    """The time that best parts the frames of `left` from those of `right`, or of nothing."""
    row, seen = int(np.abs(sides.edges - time).argmin()), _SEEN * sides.window
    shot = next((rows for rows in sides.shots if rows.start < row < rows.stop), None)
    if shot is None:
        return time
    first, end = max(shot.start, row - seen), min(shot.stop, row + seen)
    if left:
        first = max(first, int(np.searchsorted(sides.edges, left.start)))
    if right:
        end = min(end, int(np.searchsorted(sides.edges, right.end)))
    if min(row - first, end - row) < sides.window // 2:
        return time
    (piece,), split = sides.pieces([slice(first, end)]), row - first
    gains = np.zeros(end - first)
    for match, own, sign in ((left, slice(0, split), 1), (right, slice(split, None), -1)):
        if match:
            gains += sign * _gains(sides, piece, match, own)
    low, high = max(1, split - sides.window), min(len(gains) - 1, split + sides.window)
    totals = np.cumsum(gains)[low - 1 : high]
    return float(sides.edges[first + low + totals.argmax()]) if gains.any() else time


def _gains(sides: Sides, piece: Piece, match: Match, own: slice) -> Array:
    """Each frame's log odds of following a match, in the cell that does so best in `own`."""
    sound, coords = sides.heard(piece.times, match.line), {"time": piece.times}
    x = xr.DataArray(piece.values, coords, ("time", "cell", "feature"))
    y = xr.DataArray(sound[:, : sides.features], coords, ("time", "feature"))
    kernel = _scaled(corrkit.frame_scores(x, y, sides.measure, sides.window).to_numpy())
    shares = [
        _scaled(piece.cues[k] * cue[:, None]) + KERNEL_WEIGHT * kernel
        for k, cue in enumerate(sound[:, sides.features :].T)
    ]
    joint = np.hstack(shares or [kernel])
    best = joint[:, joint[own].mean(axis=0).argmax()]
    mean, spread = best[own].mean(), best.std() + 1e-9
    clear = mean * len(best[own]) ** 0.5 > _CLEAR * spread
    return np.asarray(clear * mean * (best - mean / 2) / spread**2)


def _scaled(shares: Array) -> Array:
    shares = np.nan_to_num(shares)
    return np.asarray(shares / (np.percentile(shares.std(axis=0), _BUSY) + 1e-9))
