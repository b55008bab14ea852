"""What a significance test found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

import corrkit
from corrkit.interfaces.extractor import StreamStep
from corrkit.interfaces.head import Chart
from corrkit.stats.blur import blur_over_time, blur_reach
from corrkit.stats.pooling import pooled
from corrkit.stats.search import Search
from corrkit.streams.arrays import clock_of
from corrkit.streams.readers import reader_of
from corrkit.streams.steps import transformed
from corrkit.timebase.durations import Length, format_duration, frames

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Evidence:
    """The result of `significance`. `found`, `p_value` and `lag` are the answer.

    Lags are in seconds, or in frames for arrays with no rate.
    """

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
    lag_error: float
    """Half of a 95% interval of `lag`, given that it is the right peak; infinite unless `found`."""
    rival: float | None
    """Another lag that fits nearly as well, if there is one."""
    searched: tuple[float, float]
    """The lowest and the highest lag: those asked for, as far as the recordings then overlap."""
    signs: xr.DataArray
    """(*cells): 1 where the sides rise together at `lag`, -1 where one falls, otherwise 0."""
    score: xr.DataArray
    """(lag, *cells): the measure's mean over the recording."""
    z: xr.DataArray
    """(lag, *cells): the score above chance, standardised and pooled; its size, if signed."""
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
    moments: tuple[Any, ...] = ()
    """The times that did not count: artefacts of both sides, or one moment that outweighed all."""
    shortlist: xr.DataArray | None = None
    """(lag,): a long search's quick score of every lag. `by_lag` then holds those near the best."""

    @property
    def found(self) -> bool:
        """Whether the correspondence beats chance at the test's level."""
        return self.p_value is not None and self.p_value <= self.search.level

    @property
    def sign(self) -> int:
        """`signs` in the best cell. It is 0 unless `found`, and for a side of several features."""
        return int(self.signs.to_numpy().flat[self.best_z.fillna(-np.inf).to_numpy().argmax()])

    @property
    def remark(self) -> str:
        """A sentence on the `moments`, if nothing else was found; otherwise empty."""
        return "" if self.found else _described(self.moments, self.unit)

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
        written = format_duration if self.unit == "s" else "{:.4g} frames".format
        lag = f"best lag {written(self.lag)}"
        if self.found:
            lag += f" ± {written(float(f'{self.lag_error:.2g}'))}"
            lag += "" if self.rival is None else f", or else {written(self.rival)}"
            lag += f"; sign {self.sign:+}" if self.sign else ""
        remark = f". {self.remark}" if self.remark else ""
        return f"<Evidence: {self.untestable or verdict}; {lag}; {cells}{remark}>"

    def plot(self) -> Figure:
        """Draw the score against lag with its threshold, the score over time, and the cells."""
        return corrkit.plot(self)

    def standardized(self, scores: xr.DataArray, smoothing: Length) -> xr.DataArray:
        """Put frame scores on the scale of `z`, and smooth them over time within each segment.

        Parameters
        ----------
        scores : DataArray
            ``(time, *cells)``, from `frame_scores`.
        smoothing : Length
            The standard deviation of the Gaussian.

        Returns
        -------
        DataArray
            Of the same shape, dask-backed.
        """
        clock = clock_of(scores)
        step = _Standardized(sigma=frames(smoothing, clock.step), neighbours=self.search.neighbours)
        ready = step.with_state({"spread": self.spread.to_numpy()})
        return transformed(reader_of(scores, clock), ready).to_stream(scores["time"].to_numpy())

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


def _described(times: Sequence[Any], unit: str) -> str:
    if not times:
        return ""
    form = "{:.10g} s" if unit == "s" else "frame {:.0f}"
    words = [form.format(round(t, 2)) if isinstance(t, float) else str(t) for t in times[:3]]
    when = ", ".join(words) + (" and later" if times[3:] else "")
    if len(times) == 1:
        return f"The two share one moment, at {when}, and that alone is no evidence."
    return f"The two are disturbed together {len(times)} times, at {when}; that is no evidence."


class _Standardized(StreamStep):
    """Divides scores by their cells' spread, and blurs them over time and neighbouring cells."""

    sigma: int
    neighbours: float

    def margin(self, step: float) -> tuple[int, int]:
        return blur_reach(self.sigma), blur_reach(self.sigma)

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        z = blur_over_time(block, self.sigma) / self.state["spread"].astype(block.dtype)
        known = np.isfinite(z)
        z = pooled(np.where(known, z, 0), z.shape[1:], self.neighbours)
        return block.copy(deep=False, data=np.where(known, z, np.nan))


def _rounded(x: Any, y: Any) -> tuple[list[float], list[float]]:
    a, b = (np.asarray(values, float).round(3).tolist() for values in (x, y))
    return a, b
