"""Extractors of how a fast signal behaves around each tick: its size, its spectrum, its rhythm."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Self

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from corrkit import (
    Array,
    Clock,
    FeatureExtractor,
    InputError,
    Length,
    Resample,
    batches,
    jit,
    peak_offset,
    seconds,
)

_FEWEST_SAMPLES = 4
_OCTAVES = 5
_RIVAL = 0.5  # of the highest peak: uneven cycles split the true one
_PLACES = 9
_SWING = 0.35  # how far one cycle may differ from those around it
_SAMPLES_A_CYCLE = 32  # enough for the fastest, once it is blurred
# Its series, which is exact within a quarter turn and, unlike the library's, is vectorised.
_COSINE = np.array([(-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1)])


class _Windowed(FeatureExtractor):
    """Describes each feature of each cell by the samples in a span centred on the tick."""

    span: Length

    def width(self, step: float, sample_step: float) -> float:
        """The span in seconds."""
        return max(seconds(self.span, step), _FEWEST_SAMPLES * sample_step)

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        reach = self.width(step, sample_step) / 2 + sample_step
        before, after = Resample().context(sample_step, sample_step)
        return reach + before, reach + after

    @abstractmethod
    def describe_series(self, series: xr.DataArray, clock: Clock, rate: float) -> Array:
        """From samples (time, feature) to (ticks, feature, ...)."""

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        cells = [dim for dim in block.dims[1:] if dim != "feature"]
        flat = block.to_numpy().reshape(len(block), math.prod(block.shape[1:]))
        series = xr.DataArray(flat, {"time": block["time"]}, ("time", "feature"), attrs=block.attrs)
        values = self.describe_series(series, clock, block.attrs["rate"])
        shaped = values.reshape(len(clock), *(block.sizes[dim] for dim in cells), -1)
        coords = {dim: block[dim].variable for dim in cells if dim in block.coords}
        return xr.DataArray(shaped, coords, ("time", *cells, "feature"))


@jit
def _local_deviation(times: Array, columns: Array, ticks: Array, width: float) -> Array:
    """The standard deviation under a Hann window, and the weight of the samples in it."""
    out, weights = np.zeros((2, len(ticks), len(columns))), np.empty(len(times))
    firsts = np.searchsorted(times, ticks - width / 2)
    lasts = np.searchsorted(times, ticks + width / 2)
    for tick in range(len(ticks)):
        first, count = np.uint64(firsts[tick]), np.uint64(lasts[tick] - firsts[tick])
        for k in range(count):
            square, cosine = (np.pi / width * (times[first + k] - ticks[tick])) ** 2, 0.0
            for term in range(len(_COSINE)):
                cosine = cosine * square + _COSINE[term]
            weights[k] = cosine**2
        for column in range(len(columns)):
            # From one of the samples, so that rounding gives a constant no envelope.
            mass, total, squares, zero = 0.0, 0.0, 0.0, 0.0
            for k in range(count):
                zero = columns[column, first + k]
                if np.isfinite(zero):
                    break
            for k in range(count):
                value = columns[column, first + k]
                mass += weights[k] if np.isfinite(value) else 0.0
                total += weights[k] * (value - zero) if np.isfinite(value) else 0.0
            mean = total / mass
            for k in range(count):
                value = columns[column, first + k]
                squares += weights[k] * (value - zero - mean) ** 2 if np.isfinite(value) else 0.0
            out[0, tick, column] = np.sqrt(squares / mass) if mass > 0 else np.nan
            out[1, tick, column] = mass
    return out


class Envelope(_Windowed):
    """How widely the samples swing around each tick: their standard deviation, as for an EMG."""

    name = "envelope"

    span: Length = Field(default=4, description="Of the Hann window; 4 frames leave no aliasing.")

    def describe_series(self, series: xr.DataArray, clock: Clock, rate: float) -> Array:
        width = self.width(clock.step, 1 / rate)
        times, parts = np.require(series["time"].data, float, ["C", "W"]), []
        for some in batches(series.shape[1], min(8 * len(times), 1 << 14)):  # to stay in the cache
            columns = np.require(series.data[:, some].T, float, ["C", "W"])
            parts.append(_local_deviation(times, columns, clock.times, width))
        deviation, mass = np.concatenate(parts, axis=2)
        return np.where(mass > 0.15 * width * rate, deviation, np.nan)  # whole: width * rate / 2


class _Spectral(_Windowed):
    """Works on evenly spaced windows. A tick in a gap, or with half its window missing, is NaN."""

    @abstractmethod
    def of_windows(self, windows: Array, rate: float) -> Array:
        """From centred windows (ticks, feature, samples), with NaN, to (ticks, feature, values)."""

    def describe_series(self, series: xr.DataArray, clock: Clock, rate: float) -> Array:
        reach = round(self.width(clock.step, 1 / rate) * rate / 2)
        centres = np.floor((clock.times - clock.origin) * rate + 0.501).astype(int)
        grid = Clock(clock.origin, 1 / rate, np.ptp(centres) + 2 * reach + 1, centres[0] - reach)
        even = Resample().extract(series, grid).to_numpy().astype(float)
        spans = np.lib.stride_tricks.sliding_window_view(even, 2 * reach + 1, axis=0)
        parts = []
        for some in batches(len(clock), spans[0].size):
            windows = spans[centres[some] - centres[0]]
            windows -= np.nan_to_num(windows[..., reach, None])  # so that a constant is exactly 0
            known = np.isfinite(windows)
            counts = known.sum(axis=-1, keepdims=True)
            means = windows.sum(axis=-1, keepdims=True, where=known) / counts.clip(1)
            values = self.of_windows(np.where(known, windows - means, np.nan), rate)
            parts.append(np.where(known[..., reach, None] & (counts > 0.9 * reach), values, np.nan))
        return np.concatenate(parts)


class BandPower(_Spectral):
    """The variance within each band of frequencies, in the signal's units squared."""

    name = "bandpower"

    span: Length = Field(default="1s", description="Of the Hann window.")
    bands: tuple[tuple[NonNegativeFloat, PositiveFloat], ...] = Field(
        default=(), description="Pairs of hertz; by default, the top five octaves, lowest first."
    )

    def of_windows(self, windows: Array, rate: float) -> Array:
        size = windows.shape[-1]
        taper, hertz = np.hanning(size), np.fft.rfftfreq(size, 1 / rate)
        octaves = [(rate / 2 ** (k + 1), rate / 2**k) for k in range(_OCTAVES, 0, -1)]
        bands = self.bands or [band for band in octaves if band[1] > hertz[1]]
        members = np.array([(low <= hertz) & (hertz < high) for low, high in bands])
        for (low, high), inside in zip(bands, members, strict=True):
            if not inside.any():
                raise InputError(
                    f"the band from {low:g} to {high:g} Hz is empty: this span and rate give "
                    f"steps of {hertz[1]:.3g} Hz up to {rate / 2:g} Hz"
                )
        power = np.abs(np.fft.rfft(np.nan_to_num(windows) * taper)) ** 2
        weight = (np.isfinite(windows) @ taper**2).clip(1e-9)
        return np.asarray(power @ members.T * (2 / (size * weight[..., None])))


@jit
def _local_likeness(slope: Array, centre: float, period: float) -> tuple[int, Array]:
    """The autocorrelation at the lags near a period, over the pairs centred within one of it."""
    shortest = int(period * (1 - _SWING))
    likeness = np.zeros(math.ceil(period * (1 + _SWING)) + 1 - shortest)
    for lag in range(shortest, shortest + len(likeness)):
        first, total = centre - lag / 2, 0.0
        end = min(len(slope) - lag, int(first + period) + 1)
        for at in range(max(0, int(first - period)), end):
            total += max(0.0, period - abs(at - first)) * slope[at] * slope[at + lag]
        likeness[lag - shortest] = total / period**2
    return shortest, likeness


@jit
def _best_period(slope: Array, periods: Array) -> float:
    """The period that fits best if each cycle may have its own length near it."""
    fits = np.zeros(len(periods))
    for index, period in enumerate(periods):
        for centre in np.linspace(0, len(slope), _PLACES):
            fits[index] += _local_likeness(slope, centre, period)[1].max()
    return float(periods[fits.argmax()])


def _cycle_length(slope: Array, centre: float, periods: Array) -> float:
    """The length of the cycle at `centre`, near the best of some periods."""
    usual = _best_period(slope, periods) if len(periods) > 1 else float(periods[0])
    lengths = []
    for place in centre - usual / 4, centre + usual / 4:  # one would jump from cycle to cycle
        shortest, curve = _local_likeness(slope, place, usual)
        if 0 < (top := int(curve.argmax())) < len(curve) - 1:
            lengths.append(shortest + top + peak_offset(curve, top))
    return sum(lengths) / len(lengths) if lengths else usual


def _rivals(curve: Array) -> Array:
    """The places of a curve's few highest peaks, if they are near the highest."""
    padded = np.pad(curve, 1)
    peaks = np.flatnonzero((curve >= padded[:-2]) & (curve > padded[2:]))
    peaks = peaks[curve[peaks] >= _RIVAL * curve.max()]
    return np.asarray(peaks[np.argsort(-curve[peaks])[:3]])


class Rhythm(_Spectral):
    """How often the signal repeats, in hertz: the heart rate of an ECG, the cadence of a walk.

    It follows each cycle, so a heart rate keeps the breathing in it.
    """

    name = "rhythm"

    span: Length = Field(default="4s", description="It must hold two of the slowest cycles.")
    each_cycle: bool = Field(default=True, description="False gives the mean rate over the span.")
    slowest_hz: PositiveFloat = Field(default=0.6, description="The lowest rate to consider.")
    fastest_hz: PositiveFloat = Field(default=3.0, description="The highest rate to consider.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.slowest_hz >= self.fastest_hz:
            raise ValueError("slowest_hz must be less than fastest_hz")
        return self

    def of_windows(self, windows: Array, rate: float) -> Array:
        size = windows.shape[-1]
        shortest, longest = math.ceil(rate / self.fastest_hz), math.ceil(rate / self.slowest_hz)
        if longest > size // 2 + 1 or shortest < 2:
            raise InputError(
                f"a span of {size / rate:.3g} s at {rate:g} Hz cannot show rhythms from "
                f"{self.slowest_hz:g} to {self.fastest_hz:g} Hz"
            )
        length = 1 << (size + longest).bit_length()
        # The slope, free of wander, and blurred so that sharp beats meet when their spacing varies.
        pace = (0.2 * np.pi * shortest * np.fft.rfftfreq(length)) ** 2
        spectra = np.fft.rfft(np.nan_to_num(np.diff(windows)), length)
        likeness = np.fft.irfft(np.abs(spectra) ** 2 * np.exp(-pace))
        curves = likeness[..., shortest : longest + 1].reshape(-1, longest + 1 - shortest)
        skip = max(1, shortest // _SAMPLES_A_CYCLE)
        slopes = np.fft.irfft(spectra * np.exp(-pace / 4))[..., : size - 1 : skip]
        periods = np.full(len(curves), np.nan)
        for index in np.flatnonzero(curves.max(axis=1) > 0):
            curve, slope = curves[index], slopes[np.unravel_index(index, slopes.shape[:-1])].copy()
            usual = shortest + np.array([top + peak_offset(curve, top) for top in _rivals(curve)])
            periods[index] = (
                skip * _cycle_length(slope, (size / 2 - 1) / skip, usual / skip)
                if self.each_cycle
                else usual[0]
            )
        return np.asarray(rate / np.reshape(periods, (*windows.shape[:-1], 1)))
