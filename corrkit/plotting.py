"""Draw scores or evidence in one call."""

from __future__ import annotations

import numpy as np
import xarray as xr
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from corrkit.chance.evidence import Evidence
from corrkit.errors import UsageError


def plot(result: xr.DataArray | Evidence) -> Figure:
    """Draw scores (time, *cells) over time and by cell, or what `significance` found."""
    if isinstance(result, Evidence):
        figure, axes = _panels(2, result.best_z.rename("z"))
        _draw_evidence(result, *axes)
        figure.suptitle(repr(result).strip("<>"))
        return figure
    if not isinstance(result, xr.DataArray) or "time" not in result.dims:
        raise UsageError("plot takes scores with a dim called 'time', or the Evidence of a test")
    scores = result.compute()
    cells = [dim for dim in scores.dims if dim != "time"]
    figure, (over_time,) = _panels(1, scores.mean("time").rename("mean score"))
    over_time.plot(scores["time"], scores.max(cells))
    over_time.set(xlabel="time", ylabel="best cell's score" if cells else "score")
    return figure


def _panels(count: int, cells: xr.DataArray) -> tuple[Figure, list[Axes]]:
    """Empty panels, and after them one that shows the cells, if they lie in a row or a grid."""
    total = count + (cells.ndim in (1, 2))
    figure, grid = pyplot.subplots(
        1, total, figsize=(4.5 * total, 3.2), layout="constrained", squeeze=False
    )
    last = grid[0, -1]
    if cells.ndim == 1:
        last.bar(cells[cells.dims[0]], cells)
        last.set(xlabel=cells.dims[0], ylabel=cells.name)
    elif cells.ndim == 2:
        rows, columns = (cells[dim].to_numpy() for dim in cells.dims)
        figure.colorbar(last.pcolormesh(columns, rows, cells, shading="nearest"), label=cells.name)
        last.set(ylabel=cells.dims[0], xlabel=cells.dims[1])
        last.invert_yaxis()
    return figure, list(grid[0, :count])


def _draw_evidence(evidence: Evidence, by_lag: Axes, over_time: Axes) -> None:
    by_lag.plot(evidence.by_lag["lag"], evidence.by_lag, marker=".")
    if evidence.null.size:
        level = evidence.search.level
        threshold = float(np.quantile(evidence.null, 1 - level))
        by_lag.axhline(threshold, color="grey", linestyle="--", label=f"p = {level}")
        by_lag.legend()
    by_lag.set(xlabel=f"lag ({evidence.unit}); positive: y is late", ylabel="best cell's score")
    at_lag = evidence.over_time
    over_time.plot(at_lag["time"], at_lag, marker=".")
    over_time.set(xlabel=f"time ({evidence.unit})", ylabel="deviations above chance")
