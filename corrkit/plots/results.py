"""Draw scores or evidence in one call."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from corrkit.errors import UsageError
from corrkit.plots.cells import draw_cells
from corrkit.stats.evidence import Evidence
from corrkit.timebase.durations import format_duration, unit_for

_POINTS = 2000


def plot(result: xr.DataArray | Evidence) -> Figure:
    """Draw scores over time and by cell, or the result of a significance test.

    Parameters
    ----------
    result : DataArray or Evidence
        Scores ``(time, *cells)``, or what `significance` returned.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if isinstance(result, Evidence):
        figure, axes = _panels(2, result.best_z.rename("z"))
        _draw_evidence(result, *axes)
        figure.suptitle(repr(result).strip("<>"), wrap=True)
        return figure
    if not isinstance(result, xr.DataArray) or "time" not in result.dims:
        raise UsageError("plot takes scores with a dim called 'time', or the Evidence of a test")
    scores = result.compute()
    cells = [dim for dim in scores.dims if dim != "time"]
    figure, (over_time,) = _panels(1, scores.mean("time").rename("mean score"))
    over_time.plot(_times(scores), scores.max(cells))
    over_time.set(xlabel="time", ylabel="best cell's score" if cells else "score")
    return figure


def _panels(count: int, cells: xr.DataArray) -> tuple[Figure, list[Axes]]:
    """Empty panels, and after them one that shows the cells, if they lie in a row or a grid."""
    from matplotlib import pyplot

    total = count + (cells.ndim in (1, 2))
    figure, grid = pyplot.subplots(
        1, total, figsize=(4.5 * total, 3.2), layout="constrained", squeeze=False
    )
    if total > count:
        draw_cells(grid[0, -1], cells)
    return figure, list(grid[0, :count])


def draw_lags(
    axes: Axes, evidence: Evidence, lag: float | None = None, level: float | None = None
) -> None:
    """Draw the evidence against the lag, with the best lag and the threshold of significance.

    Parameters
    ----------
    axes : matplotlib Axes
    evidence : Evidence
    lag : float, optional
        The lag to mark, if it is not the evidence's own.
    level : float, optional
        The false-alarm rate of the threshold, if it is not the search's own.
    """
    lags, best = evidence.by_lag["lag"].to_numpy(), evidence.lag if lag is None else lag
    unit, size = "frames", 1.0
    if evidence.unit == "s":
        furthest = max(map(abs, evidence.searched))
        unit, size = unit_for(furthest)
    if (quick := evidence.shortlist) is not None:  # as a backdrop, on no scale of its own
        shown = quick.coarsen(lag=-(-len(quick) // _POINTS), boundary="pad").max()
        heights = shown / (float(shown.max()) or 1) * max(1, float(evidence.by_lag.max()))
        axes.plot(shown["lag"] / size, heights, color="lightgrey", label="shortlist")
    axes.plot(lags / size, evidence.by_lag, color="C0", marker="." if len(lags) < 30 else "")
    label = format_duration(best) if evidence.unit == "s" else f"{best:.4g} frames"
    axes.axvline(best / size, color="C1", linewidth=1, label=label)
    if evidence.found:
        low, high = best - evidence.lag_error, best + evidence.lag_error
        axes.axvspan(low / size, high / size, color="C1", alpha=0.2, linewidth=0)
        if evidence.rival is not None:
            axes.axvline(evidence.rival / size, color="C1", linestyle=":", label="rival")
    if evidence.null.size:
        threshold = float(np.quantile(evidence.null, 1 - (level or evidence.search.level)))
        axes.axhline(threshold, color="grey", linestyle="--", label="chance")
    axes.set(xlabel=f"lag ({unit}); positive: y is late", ylabel="evidence")
    axes.legend(loc="upper left")


def _draw_evidence(evidence: Evidence, by_lag: Axes, over_time: Axes) -> None:
    draw_lags(by_lag, evidence)
    at_lag = evidence.over_time
    over_time.plot(_times(at_lag), at_lag, marker=".")
    over_time.set(xlabel="time", ylabel="deviations above chance")


def _times(scores: xr.DataArray) -> Any:
    """matplotlib cannot place the dates of other calendars, so those become years."""
    times = scores["time"]
    return times.dt.decimal_year if times.dtype.hasobject else times
