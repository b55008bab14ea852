"""Steps that ready a sensor's stream for a measure: tame its glitches, drift and rhythm."""

from __future__ import annotations

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

from corrkit import Array, Length, State, StreamStep, batches, frames, jit
from corrkit_steps.filters import floats

_BULK, _BULK_OF_NORMAL = 0.8, 1.2816  # a share of the values, and how many deviations hold it
_RINGING = 4  # deviations of the frames that the whole filter made
_STRETCH = 1024  # frames that are filtered together, in the cache
_ROUNDING = 64  # units in the last place: a smaller spread is arithmetic, not signal


def _quantiles(ordered: Array, first: Array | int, end: Array, share: float) -> Array:
    """Of each sorted row's values from `first` to `end`; NaN if it has none."""
    place = first + share * (end - first - 1)
    low, high = (
        ordered[np.arange(len(ordered)), at.clip(0, ordered.shape[1] - 1).astype(int)].astype(float)
        for at in (np.floor(place), np.ceil(place))
    )
    return np.where(end > first, low + (high - low) * (place % 1), np.nan)


def _centres_and_spreads(series: Array) -> Array:
    """(2, columns), of (columns, time)."""
    known = np.isfinite(series)
    ordered, count = np.sort(np.where(known, series, np.nan)), known.sum(axis=1)
    centre = np.nan_to_num(_quantiles(ordered, 0, count, 0.5)).astype(series.dtype)
    distances = np.sort(np.abs(ordered - centre[:, None]))
    noise = _ROUNDING * np.finfo(series.dtype).eps * np.abs(centre)
    bulk = _quantiles(distances, 0, count, _BULK) / _BULK_OF_NORMAL
    # A series that rests most of the time is scaled by its events.
    events = _quantiles(distances, (distances <= noise[:, None]).sum(axis=1), count, 0.5)
    return np.stack([centre, np.where(bulk > noise, bulk, np.where(events > 0, events, np.inf))])


class Robust(StreamStep):
    """Centre and scale each feature by the bulk of its values, and squeeze the rest.

    Up to a fifth of the values may be glitches of any size. What never varies becomes 0.
    """

    name = "robust"

    limit: PositiveFloat = Field(
        default=4.0, description="Values approach this many deviations, and never pass it."
    )
    per_cell: bool = Field(
        default=False, description="Give each cell, not each feature, a variance of about 1."
    )

    def calibrate(self, sample: xr.DataArray) -> State:
        columns = floats(sample).reshape(len(sample), -1).T
        parts = (columns[some].copy() for some in batches(len(columns), len(sample)))
        both = np.hstack([*map(_centres_and_spreads, parts)])
        centre, spread = both.reshape(2, *sample.shape[1:])
        varying = np.isfinite(spread).sum(axis=-1, keepdims=True).clip(1) if self.per_cell else 1
        return {"centre": centre, "spread": spread, "gain": np.ones_like(spread) / varying**0.5}

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values = floats(block)
        known = np.where(np.isfinite(values), values, np.nan)
        scaled = (known - self.state["centre"]) / (self.state["spread"] * self.limit)
        squeezed = np.tanh(scaled) * (self.limit * self.state["gain"])
        return block.copy(deep=False, data=squeezed.astype(np.float32))


@jit
def _even_filter(columns: Array, weights: Array) -> tuple[Array, Array]:
    """Sum weights[k - 1] * (x[t - k] - 2 x[t] + x[t + k]) over the k at which both are known.

    No offset or slope gets through, even beside a gap or an end. Also counts those k.
    `columns` and the results are (features, time).
    """
    width, count = columns.shape
    out, counts, terms = columns * 0, np.empty(columns.shape, np.int32), np.empty(count)
    for i in range(width):
        series, sums = columns[i], out[i]
        terms[:] = 0
        for start in range(0, count, _STRETCH):
            for k in range(1, len(weights) + 1):
                first, weight = max(start, k), weights[k - 1, i]
                for step in range(min(start + _STRETCH, count - k) - first):
                    t, reach = np.uint64(first + step), np.uint64(k)
                    bend = series[t - reach] - 2 * series[t] + series[t + reach]
                    known = abs(bend) < np.inf
                    sums[t] += weight * bend if known else 0.0
                    terms[t] += known
        for step in range(count):
            counts[i, step] = terms[step]
    return out, counts


def _rings(filtered: Array, whole: Array) -> Array:
    """Whether each row swings far wider where the filter was cut short than elsewhere."""
    cut = ~whole & np.isfinite(filtered)
    inner, outer = whole.sum(axis=1), cut.sum(axis=1)
    mean = filtered.sum(axis=1, where=whole) / inner.clip(1)
    distances = np.abs(filtered - mean[:, None])
    deviation = np.sqrt(np.square(distances).sum(axis=1, where=whole) / inner.clip(1))
    far = _quantiles(np.sort(np.where(cut, distances, np.nan)), 0, outer, 0.9)
    return np.asarray((inner >= outer / 4) & (far > _RINGING * deviation))


class Detrend(StreamStep):
    """Take away a centred moving average, with no jolt or fade at an end or a gap.

    Two signals that jolted together would seem related. So where a feature is too smooth for the
    filter to be cut short unnoticed, the frames near ends and gaps become NaN.
    """

    name = "detrend"

    reach: Length = Field(default=16, description="Of the filter, on each side.")

    def margin(self, step: float) -> tuple[int, int]:
        reach = max(2, frames(self.reach, step))
        return reach, reach

    def weights(self, values: Array, reach: int) -> Array:
        """The filter's taps (reach, features) on one side, for a sample (time, features)."""
        return np.full((reach, values.shape[1]), -1 / (2 * reach + 1))

    def edge_gain(self, terms: Array, reach: int) -> Array | float:
        """What keeps the output at its usual size where the filter has only so many terms."""
        return np.asarray(reach / terms.clip(1))

    def calibrate(self, sample: xr.DataArray) -> State:
        steps = np.diff(sample["time"])
        step = float(np.median(steps)) if steps.size else 1.0
        joins = np.flatnonzero(steps > 1.5 * step) + 1  # of the stretches that make the sample
        values = np.insert(_rows(sample), joins, np.nan, axis=0)
        weights, rings = [], []
        for some in batches(values.shape[1], 8 * len(values)):
            columns = values[:, some].T.copy()
            weights.append(np.ascontiguousarray(self.weights(columns.T, self.margin(step)[0])))
            filtered, terms = _even_filter(columns, weights[-1])
            rings.append(_rings(filtered, terms == len(weights[-1])))
        return {"weights": np.hstack(weights), "rings": np.concatenate(rings)}

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        rows, weights = block.to_numpy().reshape(len(block), -1), self.state["weights"]
        out = np.empty(rows.shape, np.result_type(block.dtype, np.float32))
        for some in batches(rows.shape[1], 8 * len(rows)):
            given = (np.require(v, float, ["C", "W"]) for v in (rows[:, some].T, weights[:, some]))
            values, terms = _even_filter(*given)
            cut = terms < len(weights)
            values[cut] *= self.edge_gain(terms[cut], len(weights))
            values[self.state["rings"][some, None] & cut] = np.nan
            out[:, some] = values.T
        return block.copy(deep=False, data=out.reshape(block.shape))


def _rows(block: xr.DataArray) -> Array:
    return np.require(block.to_numpy().reshape(len(block), -1), float, ["C", "W"])


class Whiten(Detrend):
    """Flatten each feature's spectrum, without delaying it.

    Drift and steady rhythms, which any two recordings may have in common, fade. What is left is
    what the signal's own course does not foretell, and only a true source shares that.
    """

    name = "whiten"

    reach: Length = Field(default=64, description="Of the filter, on each side.")
    range_db: PositiveFloat = Field(
        default=30.0, description="Frequencies further than this below the mean are not lifted."
    )

    def edge_gain(self, terms: Array, reach: int) -> Array | float:
        return 1.0  # the nearest taps do most

    def weights(self, values: Array, reach: int) -> Array:
        # Changes have no drift to leak across the spectrum, and a missing one counts as none.
        changes = np.diff(values.T)
        changes = np.pad(np.where(np.isfinite(changes), changes, 0), ((0, 0), (reach, 2 * reach)))
        pieces = np.lib.stride_tricks.sliding_window_view(changes, 2 * reach, axis=1)
        spectra = np.fft.rfft(pieces[:, :: reach // 2] * np.hanning(2 * reach))
        power = np.mean(spectra.real**2 + spectra.imag**2, axis=1)
        power += power.mean(axis=1, keepdims=True) * 10 ** (-self.range_db / 10)
        differencing = 2 * np.sin(np.pi * np.fft.rfftfreq(2 * reach))
        gain = np.divide(differencing, np.sqrt(power), out=np.zeros_like(power), where=power > 0)
        taps = np.fft.irfft(gain * (0.75 * reach) ** 0.5)[:, 1 : reach + 1]
        taps[:, -1] /= 2
        return np.asarray(taps.T)


class Delays(StreamStep):
    """Delay embedding: each frame gains the features of its neighbours, the earliest first.

    The copies are centred on the frame, so that lags stay true. Beyond the ends they are NaN.
    """

    name = "delays"

    count: int = Field(default=3, ge=1, le=256, description="Copies, the frame itself included.")
    spacing: Length = Field(default=1, description="Between one copy and the next.")

    def margin(self, step: float) -> tuple[int, int]:
        whole = (self.count - 1) * max(1, frames(self.spacing, step))
        return whole - whole // 2, whole // 2

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values, spacing = floats(block), max(1, frames(self.spacing, step))
        widths = [self.margin(step), *[(0, 0)] * (values.ndim - 1)]
        padded = np.pad(values, widths, constant_values=np.nan)
        copies = [padded[k * spacing :][: len(values)] for k in range(self.count)]
        coords = {name: c for name, c in block.coords.items() if "feature" not in c.dims}
        return xr.DataArray(np.concatenate(copies, axis=-1), coords, block.dims)
