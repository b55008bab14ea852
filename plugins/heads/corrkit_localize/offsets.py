"""Shots that were cut together from several sources may each have an offset of their own."""

from __future__ import annotations

import numpy as np
import xarray as xr

import corrkit
from corrkit import Evidence

_CLEAR = 3.0  # deviations above chance at a shot's own lag
_BETTER = 1.0  # deviations by which that must beat the recording's lag


def in_step_by_shot(x: xr.DataArray, y: xr.DataArray, evidence: Evidence) -> xr.DataArray:
    """The sound y, moved within each shot of x so that the recording's lag holds there too."""
    shots, times = corrkit.segments_of(x), x["time"].to_numpy()
    if len(shots) == 1:
        return y
    lags = np.rint(evidence.by_time["lag"].to_numpy() / corrkit.clock_of(x).step).astype(int)
    usual, moves = np.abs(lags - evidence.lag_frames).argmin(), np.zeros(len(y), int)
    centres, scores = evidence.by_time["time"].to_numpy(), evidence.by_time.fillna(0).to_numpy()
    for rows in shots:
        own = scores[slice(*np.searchsorted(centres, times[[rows.start, rows.stop - 1]]))]
        curve = own.sum(axis=0) / max(1, len(own)) ** 0.5
        if curve.max() >= max(_CLEAR, curve[usual] + _BETTER):
            heard = np.arange(rows.start, rows.stop) + evidence.lag_frames
            moves[heard.clip(0, len(y) - 1)] = lags[curve.argmax()] - lags[usual]
    if not moves.any():
        return y
    whole = y.compute()
    return whole.copy(data=whole.data[(np.arange(len(y)) + moves).clip(0, len(y) - 1)])
