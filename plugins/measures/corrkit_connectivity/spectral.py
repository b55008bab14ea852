"""Coherence, imaginary coherence and the phase-locking value, from Welch's overlapping segments."""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeFloat, PrivateAttr, model_validator

from corrkit import Array, InputError, Length, Side, UsageError, frames, jit
from corrkit_connectivity.series import SeriesMeasure

_FEW_BINS = 12  # up to here a plain sum is quicker than the FFT
_SHORTEST_SEGMENT = 4


@jit
def _cross_spectra(x: Array, y: Array) -> tuple[Array, Array]:
    """Sum (windows, cells, segments, bins) over the segments: x conj(y), and |x|² times |y|²."""
    count, cells, segments, bins = x.shape
    cross, power = np.empty((count, cells, bins), np.complex128), np.empty((count, cells, bins))
    for window in range(count):
        for cell in range(cells):
            for each in range(bins):
                xy, xx, yy = 0j, 0.0, 0.0
                for segment in range(segments):
                    a, b = x[window, cell, segment, each], y[window, cell, segment, each]
                    xy += a * b.conjugate()
                    xx += a.real**2 + a.imag**2
                    yy += b.real**2 + b.imag**2
                cross[window, cell, each], power[window, cell, each] = xy, xx * yy or np.inf
    return cross, power


def _summed(x: Array, y: Array) -> tuple[Array, Array]:
    shape = np.broadcast_shapes(x.shape, y.shape)
    return _cross_spectra(np.broadcast_to(x, shape), np.broadcast_to(y, shape))


class _Spectral(SeriesMeasure):
    """Cuts a window into half-overlapping segments, each centred and under a Hann taper."""

    shortest_window: ClassVar[int] = 16

    band: tuple[NonNegativeFloat, NonNegativeFloat] | None = Field(
        default=None,
        description="The lowest and highest hertz to average over. By default, all frequencies "
        "above 0 and below half the rate.",
    )
    segment: Length | None = Field(
        default=None,
        description="Frequencies lie 1 / segment apart. By default, a quarter of the window.",
    )
    by_frequency: bool = Field(
        default=False, description="Let `correspond` keep the band's frequencies along a dim."
    )
    symmetric: bool = Field(
        default=False, description="Use the symmetric Hann taper, as MNE does, and not SciPy's."
    )
    _rate: float | None = PrivateAttr(default=None)
    _window: int = PrivateAttr(default=0)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.band and self.band[0] > self.band[1]:
            raise ValueError("the band's lower frequency must come first")
        return self

    def for_rate(self, rate: float | None) -> Self:
        copy = self.model_copy()
        copy._rate = rate
        return copy

    def for_window(self, window: int) -> Self:
        if not _SHORTEST_SEGMENT <= (size := self._wanted(window)) <= 2 * window // 3:
            raise InputError(
                f"a segment must hold from {_SHORTEST_SEGMENT} frames to two thirds of the window "
                f"of {window}, and this one holds {size}"
            )
        if self.band and self._outside(size).min() > 0:
            hertz = self._hertz(size)
            raise InputError(
                f"the band from {self.band[0]:g} to {self.band[1]:g} Hz is empty: this segment "
                f"and rate give steps of {hertz[0]:.3g} Hz up to {hertz[-1]:.3g} Hz"
            )
        copy = self.model_copy()
        copy._window = window
        return copy

    def spread_out(self) -> tuple[str, dict[float, Self]] | None:
        if not self.by_frequency:
            return None
        size = self._wanted(self._window)
        return "frequency", {
            hertz: self.model_copy(update={"band": (hertz, hertz), "by_frequency": False})
            for hertz in self._hertz(size)[self._bins(size) - 1].tolist()
        }

    def _wanted(self, window: int) -> int:
        if self.segment is None:
            return window // 4
        return frames(self.segment, 1 / self._rate if self._rate else None)

    def _hertz(self, size: int) -> Array:
        if self._rate is None:
            raise UsageError("frequencies in hertz need a frame rate: pass rate=")
        return np.arange(1, (size + 1) // 2) * self._rate / size

    def _outside(self, size: int) -> Array:
        """How far each bin from the first on lies outside the band."""
        if self.band is None:
            return np.zeros((size - 1) // 2)
        hertz, (low, high) = self._hertz(size), self.band
        return np.asarray((np.maximum(low - hertz, hertz - high) - 1e-6 * hertz).clip(0))

    def _bins(self, size: int) -> Array:
        """Those in the band; or the nearest, in a window that a gap has cut short."""
        outside = self._outside(size)
        return 1 + np.flatnonzero(outside == outside.min())

    def prepared_size(self, window: int) -> int:
        return 8 * self._wanted(window)

    def prepare(self, series: Array, window: int, side: Side) -> Array:
        size = min(self._wanted(window), 2 * window // 3)
        hop, count = size - size // 2, len(series) - window + 1
        offsets = np.arange(0, window - size + 1, hop)
        segments = sliding_window_view(series, size, axis=0)
        if count < hop:
            return np.moveaxis(self.spectra(segments[np.arange(count)[:, None] + offsets]), 1, 2)
        spectra = self.spectra(segments[: count + offsets[-1]])  # shared by many windows
        return sliding_window_view(spectra, offsets[-1] + 1, axis=0)[..., ::hop].swapaxes(2, 3)

    def spectra(self, segments: Array) -> Array:
        """From (..., frames) to (..., bins)."""
        size = segments.shape[-1]
        bins, taper = self._bins(size), np.hanning(size + (not self.symmetric))[:size]
        values = np.subtract(segments, segments[..., :1], order="C")  # a constant becomes just 0
        if len(bins) > _FEW_BINS:
            values -= values.mean(axis=-1, keepdims=True)
            values *= taper
            return np.fft.rfft(values)[..., bins[0] : bins[-1] + 1]
        waves = taper[:, None] * np.exp(-2j * np.pi / size * np.outer(np.arange(size), bins))
        parts = values.reshape(-1, size) @ (waves - waves.mean(axis=0)).view(float)
        return np.asarray(parts.view(complex).reshape(*values.shape[:-1], len(bins)))


class Coherence(_Spectral):
    """Magnitude-squared coherence, from 0 to 1, averaged over a band of frequencies."""

    name = "coherence"

    squared: bool = Field(default=True, description="False gives the magnitude, as MNE does.")

    def compare(self, x: Array, y: Array) -> Array:
        cross, power = _summed(x, y)
        squared = (cross.real**2 + cross.imag**2) / power
        return np.asarray((squared if self.squared else np.sqrt(squared)).mean(axis=-1))


class ImaginaryCoherence(_Spectral):
    """The imaginary part of coherency, which no instant mixing of sources can give.

    It is positive where y lags x by less than half a cycle.
    """

    name = "imaginary_coherence"
    signed: ClassVar[bool] = True
    directed: ClassVar[bool] = True

    def compare(self, x: Array, y: Array) -> Array:
        cross, power = _summed(x, y)
        return np.asarray((cross.imag / np.sqrt(power)).mean(axis=-1))


class PhaseLocking(_Spectral):
    """The phase-locking value: how steady the difference of phase is from segment to segment."""

    name = "plv"

    def spectra(self, segments: Array) -> Array:
        spectra = super().spectra(segments)
        sizes = np.abs(spectra)
        return np.asarray(spectra * np.divide(1, sizes, out=sizes, where=sizes > 0))

    def compare(self, x: Array, y: Array) -> Array:
        return np.asarray(np.abs(_summed(x, y)[0]).mean(axis=-1) / x.shape[2])
