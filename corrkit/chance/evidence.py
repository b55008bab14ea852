"""What a significance test found."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from corrkit.chance.pooling import pooled, smoothed
from corrkit.chance.settings import Search
from corrkit.clock import Span, frames
from corrkit.interfaces.component import Array
from corrkit.interfaces.head import Chart
from corrkit.streams import Rows, lazy_stream

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Evidence:
    """What `significance` found. Lags are in seconds, or in frames for arrays with no rate."""

    p_value: float | None
    """The chance of so good a best cell and lag in unrelated streams; None if `untestable`."""
    untestable: str | None
    """Why no test was possible, if so."""
    search: Search
    lag: float
    """The best lag, to a fraction of a frame; positive when y is late."""
    unit: str
    """Of lags and times: "s", or "frames"."""
    lag_frames: int
    """The same to the nearest frame."""
    score: xr.DataArray
    """(lag, *cells): the measure's mean over the recording."""
    z: xr.DataArray
    """(lag, *cells): the score above chance, standardised and pooled."""
    cell_p_values: xr.DataArray
    """(*cells): each cell's p-value at its best lag, corrected for the whole search."""
    spread: xr.DataArray
    """(*cells): what z divides the score by; infinite where a cell never varies."""
    chance: xr.DataArray
    """(*cells): the score's mean over all shifts."""
    by_lag: xr.DataArray
    """(lag,): the statistic of the best cell at each lag."""
    by_time: xr.DataArray
    """(time, lag): each window's best cell, in that window's standard deviations over shifts."""
    null: xr.DataArray
    """(surrogate,): the largest statistic in each surrogate, to set against `by_lag`."""

    @property
    def found(self) -> bool:
        """Whether the correspondence beats chance at the test's level."""
        return self.p_value is not None and self.p_value <= self.search.level

    @property
    def significant(self) -> xr.DataArray:
        """(*cells): the cells that beat chance on their own."""
        return self.cell_p_values <= self.search.level

    @property
    def best_z(self) -> xr.DataArray:
        """(*cells): `z` at the best lag."""
        return self.z.sel(lag=self.lag, method="nearest", drop=True)

    @property
    def over_time(self) -> xr.DataArray:
        """(time,): `by_time` at the best lag."""
        return self.by_time.sel(lag=self.lag, method="nearest")

    def __repr__(self) -> str:
        verdict = f"{'found' if self.found else 'not found'}, p = {self.p_value}"
        cells = f"{int(self.significant.sum())} of {self.significant.size} cells significant"
        lag = f"best lag {self.lag:.3g} {self.unit}"
        return f"<Evidence: {self.untestable or verdict}; {lag}; {cells}>"

    def plot(self) -> Figure:
        """Draw the score against lag with its threshold, the score over time, and the cells."""
        from corrkit.plotting import plot

        return plot(self)

    def standardized(self, scores: xr.DataArray, smoothing: Span) -> xr.DataArray:
        """Put `frame_scores` on the scale of `z`, and blur them over time, lazily."""
        source = Rows.of(scores)
        sigma = frames(smoothing, source.clock.step)
        scale = self.spread.to_numpy(), self.search.neighbours
        compute = functools.partial(_standardized_rows, source, *scale, sigma)
        return lazy_stream(compute, source.clock, source.frame)

    def to_dataset(self) -> xr.Dataset:
        """The arrays worth storing with a result."""
        arrays = {name: getattr(self, name) for name in ("z", "cell_p_values", "by_lag", "null")}
        by_time = self.by_time.rename(time="window")
        return xr.Dataset({**arrays, "significant": self.significant, "by_window": by_time})

    def charts(self) -> list[Chart]:
        """The evidence over time, and the null with what was seen marked on it."""
        at_lag = self.over_time
        over_time = at_lag.coarsen(time=-(-len(at_lag) // 200), boundary="pad").mean()
        charts = [Chart("Score over time", "seconds", *_rounded(over_time["time"], over_time))]
        if self.null.size:
            counts, edges = np.histogram(self.null, bins=24)
            points = _rounded((edges[1:] + edges[:-1]) / 2, counts)
            charts.append(Chart("Chance", "best score", *points, mark=float(self.by_lag.max())))
        return charts


def _standardized_rows(
    source: Rows, spread: Array, neighbours: float, sigma: int, rows: slice
) -> Array:
    margin = 4 * sigma
    block = source.read(slice(rows.start - margin, rows.stop + margin)).to_numpy()
    z = (block / spread).astype(block.dtype).reshape(1, len(block), -1)
    known = np.isfinite(z)
    present = known[..., :1] if known.all() else known
    total, mass = (
        smoothed(v, sigma or 0.1) for v in (np.where(known, z, 0), present.astype(z.dtype))
    )
    mean = pooled(
        np.divide(total, mass, out=np.zeros_like(z), where=known), spread.shape, neighbours
    )
    first = min(margin, rows.start)
    return np.where(known, mean, np.nan).reshape(block.shape)[
        first : first + rows.stop - rows.start
    ]


def _rounded(x: Any, y: Any) -> tuple[list[float], list[float]]:
    a, b = (np.asarray(values, float).round(3).tolist() for values in (x, y))
    return a, b
