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
def _local_deviation(times: Array, values: Array, ticks: Array, width: float) -> Array:
    """The standard deviation under a Hann window, and the weight of the samples in it."""
    count = values.shape[1]
    out = np.zeros((2, len(ticks), count))
    firsts = np.searchsorted(times, ticks - width / 2)
    lasts = np.searchsorted(times, ticks + width / 2)
    for tick in range(len(ticks)):
        first, last = firsts[tick], lasts[tick]
        weights = np.cos(np.pi / width * (times[first:last] - ticks[tick])) ** 2
        for column in range(count):
            mass = total = squares = 0.0
            for row in range(first, last):
                if np.isfinite(values[row, column]):
                    mass += weights[row - first]
                    total += weights[row - first] * values[row, column]
            for row in range(first, last):
                if mass > 0 and np.isfinite(values[row, column]):
                    squares += weights[row - first] * (values[row, column] - total / mass) ** 2
            out[0, tick, column] = np.sqrt(squares / mass) if mass > 0 else np.nan
            out[1, tick, column] = mass
    return out


class Envelope(_Windowed):
    """How widely the samples swing around each tick: their standard deviation, as for an EMG."""

    name = "envelope"

    span: Length = Field(default=4, description="Of the Hann window; 4 frames leave no aliasing.")

    def describe_series(self, series: xr.DataArray, clock: Clock, rate: float) -> Array:
        width = self.width(clock.step, 1 / rate)
        times, values = (
            np.require(v, float, ["C", "W"]) for v in (series["time"].data, series.data)
        )
        deviation, mass = _local_deviation(times, values, clock.times, width)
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


class Rhythm(_Spectral):
    """How often the signal repeats, in hertz: the heart rate of an ECG, the cadence of a walk."""

    name = "rhythm"

    span: Length = Field(default="4s", description="It must hold two of the slowest cycles.")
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
        power = np.abs(np.fft.rfft(np.nan_to_num(np.diff(windows)), length)) ** 2
        likeness = np.fft.irfft(power * np.exp(-pace))
        curves = likeness[..., shortest : longest + 1].reshape(-1, longest + 1 - shortest)
        periods = [
            shortest + top + peak_offset(curve, top) if curve[top] > 0 else np.nan
            for curve, top in zip(curves, curves.argmax(axis=1), strict=True)
        ]
        return np.asarray(rate / np.reshape(periods, (*windows.shape[:-1], 1)))
