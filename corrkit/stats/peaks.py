"""Find the peak of a curve or of a map."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from corrkit.interfaces.component import Array
from corrkit.stats.pooling import pooled

_TAIL_PEAKS = 8, 256  # the fewest and the most that a tail is fitted to
TAIL_POWER = 1.5  # of a score: between an exponential tail's 1 and a Gaussian one's 2
_SMALLEST = 1e-12


def best_place(scores: xr.DataArray, neighbours: float = 0.0) -> tuple[float, dict[str, Any]]:
    """The best cell in one row of scores.

    Parameters
    ----------
    scores : DataArray
        ``(*cells)``, such as a row from `Live.push`.
    neighbours : float
        First pool each cell with those within about this many cells, as a recipe's search does.

    Returns
    -------
    score : float
        NaN if no cell has a score.
    cell : dict
        Its label along each dim or, if the cells move, its place just then.

    Examples
    --------
    >>> best_place(xr.DataArray([0.1, 0.7, np.nan], {"lead": ["I", "II", "V"]}))
    (0.7, {'lead': 'II'})
    """
    values = scores.to_numpy().ravel()
    if not (known := np.isfinite(values)).any():
        return np.nan, {}
    level = np.where(known, pooled(np.where(known, values, 0), scores.shape, neighbours), -np.inf)
    place = zip(scores.dims, np.unravel_index(level.argmax(), scores.shape), strict=True)
    cell = {str(dim): scores[dim].to_numpy().item(at) for dim, at in place}
    for dim in (dim for dim in cell if f"place_{dim}" in scores.coords):
        cell[dim] = float(np.clip(scores[f"place_{dim}"].to_numpy().item(level.argmax()), 0, 1))
    return float(level.max()), cell


def peak_offset(curve: Array, top: int) -> float:
    """Place a peak between samples, by the parabola through it and its two neighbours.

    Parameters
    ----------
    curve : ndarray
    top : int
        The index of the peak.

    Returns
    -------
    float
        Steps from `top`, between -0.5 and 0.5.
    """
    if not 0 < top < len(curve) - 1:
        return 0.0
    before, at, after = curve[top - 1 : top + 2]
    bend = before - 2 * at + after
    return float(np.clip((before - after) / (2 * bend), -0.5, 0.5)) if -np.inf < bend < 0 else 0.0


def peak_of(heat: xr.DataArray) -> list[float]:
    """The highest point of a map, placed between its cells.

    Parameters
    ----------
    heat : DataArray
        With the dims ``y`` and ``x``. NaN is passed over.

    Returns
    -------
    list of float
        ``[x, y]``, to four decimals.
    """
    values = np.nan_to_num(heat.transpose("y", "x").to_numpy(), nan=-np.inf, neginf=-np.inf)
    row, column = map(int, np.unravel_index(values.argmax(), values.shape))
    return [
        round(float(np.interp(top + peak_offset(line, top), range(len(line)), heat[dim])), 4)
        for dim, line, top in (("x", values[row], column), ("y", values[:, column], row))
    ]


def best_lag(by_lag: Array) -> int:
    """The index of the highest of some scores by lag, and of equals the nearest to the middle."""
    tied = np.flatnonzero(by_lag == by_lag.max())
    return int(tied[np.abs(tied - len(by_lag) // 2).argmin()])


def outstanding_peaks(curve: Array, apart: int = 1) -> tuple[Array, Array]:
    """The highest peaks of a curve of scores by lag, each tested against the curve's other peaks.

    Most lags of a long search are wrong, so their peaks show what chance does in these very
    signals, rhythms and all. An exponential tail is fitted to the spacings of the higher ones,
    leaving out the highest eighth, which may be true.

    Parameters
    ----------
    curve : ndarray
        Scores on a scale like that of standard deviations, as from `Sketch.scores`.
    apart : int
        The fewest steps between two peaks.

    Returns
    -------
    peaks : ndarray
        Their indices, highest first.
    p_values : ndarray
        For each, the chance of so high a peak anywhere in the curve; 1 if peaks are too few.

    Examples
    --------
    >>> curve = np.random.default_rng(0).normal(size=5000)
    >>> curve[1234] = 9
    >>> peaks, p_values = outstanding_peaks(curve)
    >>> int(peaks[0]), (p_values < 0.01).sum().item()
    (1234, 1)
    """
    from scipy.ndimage import maximum_filter1d

    tops = np.flatnonzero(curve == maximum_filter1d(curve, 2 * apart + 1))
    tops = tops[np.diff(tops, prepend=-apart - 1) > apart]  # a level stretch is one peak
    tops = tops[np.argsort(-curve[tops], kind="stable")]
    heights = (curve[tops] - np.median(curve)).clip(0) ** TAIL_POWER
    count = min(_TAIL_PEAKS[1], int(np.count_nonzero(heights)) // 2)
    if count < _TAIL_PEAKS[0]:
        return tops[:1], np.ones(1)
    ranks = np.arange(count // 8 + 1, count + 1)
    spread = ranks @ (heights[ranks - 1] - heights[ranks]) + 1e-30
    expected = count * (1 + (heights[:count] - heights[count]) / spread) ** -len(ranks)
    return tops[:count], (-np.expm1(-expected)).clip(_SMALLEST)
