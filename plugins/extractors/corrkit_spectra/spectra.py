"""Spectra of a sound: one for each tick, from a window centred on it."""

from __future__ import annotations

import functools
from typing import Self

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, PositiveFloat, model_validator
from scipy import fft

from corrkit import Array, Clock, FeatureExtractor, InputError

_BLEED = 0.25  # of another microphone's power: the most that is taken to reach this one
_QUIETEST = 1e-10  # power; librosa's floor


@functools.lru_cache(maxsize=16)
def _mel_filters(rate: float, length: int, bands: int, top: float) -> Array:
    """Slaney's triangles (frequencies, bands) of unit area, on a scale linear up to 1 kHz."""
    growth = np.log(6.4) / 27
    mels = np.linspace(
        0, top * 0.015 if top < 1000 else 15 + np.log(top / 1000) / growth, bands + 2
    )
    edges = np.where(mels < 15, mels / 0.015, 1000 * np.exp(growth * (mels - 15)))
    hertz = np.fft.rfftfreq(length, 1 / rate)
    triangles = [np.interp(hertz, edges[band : band + 3], (0, 1, 0)) for band in range(bands)]
    return np.asarray(np.transpose(triangles) * 2 / (edges[2:] - edges[:-2]), np.float32, order="C")


def _rows_from(firsts: Array, size: int, times: Array, rate: float) -> Array:
    """Where windows that begin at these sample numbers lie in a block padded by `size` zeros.

    Each window's first row or, if the block's times have gaps, every one of its rows.
    """
    if round((times[-1] - times[0]) * rate) + 1 == len(times):
        return np.asarray(firsts - round(times[0] * rate) + size).clip(0, len(times) + size)
    numbers, wanted = np.rint(times * rate), firsts[:, None] + np.arange(size)
    rows = np.searchsorted(numbers, wanted).clip(max=len(times) - 1)
    return np.where(numbers[rows] == wanted, rows + size, 0)


class _Spectrum(FeatureExtractor):
    """Channels add by their power, so that two in opposite phase do not cancel."""

    window_ms: PositiveFloat = Field(default=64.0, le=10_000, description="Each spectrum's span.")
    microphone: int | None = Field(
        default=None,
        ge=0,
        description="Take this channel alone, from 0, less what bleeds into it from the others.",
    )

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        reach = self.window_ms / 2000 + 2 * sample_step
        return reach, reach

    def size(self, rate: float) -> int:
        """The samples in a window."""
        return max(2, round(self.window_ms * rate / 1000))

    def power(self, block: xr.DataArray, ticks: Array, length: int, taper: Array) -> Array:
        """The squared spectra (ticks, length // 2 + 1); beyond the sound's ends is silence."""
        if block.ndim > 2:
            raise InputError(f"expected a sound, but the samples have the dims {block.dims}")
        power, size = np.zeros((len(ticks), length // 2 + 1), np.float32), len(taper)
        if not len(block):
            return power
        rate, channels = block.attrs["rate"], block.to_numpy().reshape(len(block), -1).T
        # Each window's place is rounded by itself, so that 29.97 frames a second do not drift.
        firsts = np.floor(ticks * rate + 0.501).astype(np.int64) - size // 2
        rows = _rows_from(firsts, size, block["time"].to_numpy(), rate)
        if (self.microphone or 0) >= len(channels):
            raise InputError(
                f"no channel {self.microphone}: it has {len(channels)}, counted from 0"
            )
        bleed = np.zeros_like(power)
        for number, channel in enumerate(channels):
            padded = np.pad(channel.astype(np.float32, copy=False), size)
            windows = sliding_window_view(padded, size)[rows] if rows.ndim == 1 else padded[rows]
            spectra = fft.rfft(windows * taper.astype(np.float32), length)
            total = power if self.microphone in (None, number) else bleed
            total += spectra.real**2 + spectra.imag**2
        return (
            power / len(channels) if self.microphone is None else (power - _BLEED * bleed).clip(0)
        )


class Periodogram(_Spectrum):
    """The power at each frequency, under a Hamming window (Fisher et al.)."""

    name = "periodogram"

    coefficients: int = Field(default=513, ge=2, description="Frequencies, evenly spaced from 0.")
    top_hz: PositiveFloat | None = Field(
        default=None, description="The last of them; by default, half the sound's rate."
    )

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        rate = block.attrs["rate"]
        top, taper = min(self.top_hz or rate / 2, rate / 2), np.hamming(self.size(rate))
        length = round(rate * (self.coefficients - 1) / top)
        finer = -(-len(taper) // length)  # a long window is never cut to fit the transform
        power = self.power(block, clock.times, length * finer, taper) / np.float32(taper @ taper)
        hertz = np.arange(self.coefficients) * rate / length
        values = power[:, ::finer][:, : self.coefficients]
        return xr.DataArray(values, {"feature": hertz}, ("time", "feature"))


class Mel(_Spectrum):
    """The power in each mel band, as librosa's ``melspectrogram``."""

    name = "mel"

    bands: int = Field(default=40, ge=1, le=512)
    top_hz: PositiveFloat = Field(default=8000.0, description="Or half the sound's rate, if lower.")

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        rate = block.attrs["rate"]
        size = self.size(rate)
        length = 1 << (size - 1).bit_length()
        filters = _mel_filters(rate, length, self.bands, min(self.top_hz, rate / 2))
        power = self.power(block, clock.times, length, np.hanning(size + 1)[:-1])
        return xr.DataArray(power @ filters, dims=("time", "feature"))


class Mfcc(Mel):
    """Mel-frequency cepstral coefficients, as librosa's, with no clipping below the loudest."""

    name = "mfcc"

    coefficients: int = Field(default=13, ge=1)

    @model_validator(mode="after")
    def _fits_the_bands(self) -> Self:
        if self.coefficients > self.bands:
            raise ValueError(f"{self.bands} bands give at most {self.bands} coefficients")
        return self

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        decibels = 10 * np.log10(np.maximum(super().extract(block, clock).to_numpy(), _QUIETEST))
        cepstra = fft.dct(decibels, norm="ortho")[:, : self.coefficients]
        return xr.DataArray(cepstra, dims=("time", "feature"))
