"""Whether the offset changes steadily over a recording."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr

_SHORTEST = 45.0  # seconds
_MOST_PARTS = 48
_MOST_LAGS = 101
_RESAMPLES = 200
_SURE = 0.975  # of resamples must agree on the drift's sign
_LEAST = 1.5  # frames over the whole recording; less cannot be told from none


@dataclass(frozen=True)
class Drift:
    """The offset in seconds at a recording's `middle`, and its growth per second."""

    offset: float
    middle: float
    slope: float
    """0 unless the drift is beyond doubt."""

    def at(self, time: float) -> float:
        """The offset at a time."""
        return self.offset + self.slope * (time - self.middle)


def find_drift(by_time: xr.DataArray) -> Drift | None:
    """The straight path through scores (time, lag) that gathers most; None if too short to tell."""
    times, lags = by_time["time"].to_numpy(), by_time["lag"].to_numpy()
    if times[-1] - times[0] < _SHORTEST or len(lags) < 3:
        return None
    parts = np.array_split(np.arange(len(times)), min(len(times), _MOST_PARTS))
    centres = np.array([times[part].mean() for part in parts])
    along = (centres - centres[0]) / (centres[-1] - centres[0])
    ends = np.linspace(lags[0], lags[-1], min(2 * len(lags) - 1, _MOST_LAGS))
    first, last = (grid.ravel() for grid in np.meshgrid(ends, ends))
    scores = by_time.to_numpy()
    gathered = np.stack(
        [
            np.interp(first + share * (last - first), lags, scores[part].sum(axis=0))
            for part, share in zip(parts, along, strict=True)
        ]
    )
    best = int(gathered.sum(axis=0).argmax())
    change = last[best] - first[best]
    weights = np.random.default_rng(0).multinomial(
        len(parts), np.full(len(parts), 1 / len(parts)), _RESAMPLES
    )
    agreeing = np.mean((last - first)[(weights @ gathered).argmax(axis=1)] * change > 0)
    real = agreeing >= _SURE and abs(change) >= _LEAST * (lags[1] - lags[0])
    slope = float(change / (centres[-1] - centres[0])) if real else 0.0
    return Drift(float(first[best] + last[best]) / 2, float(centres[0] + centres[-1]) / 2, slope)
