"""The correlation of very many pairs at every lag, with a test that needs no surrogates.

Each pair's autocorrelations give its number of independent frames (Bartlett's
formula), and Student's t test follows. So smoothness and a shared rhythm earn nothing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from corrkit import Array

_LAGGED_VALUES = 1 << 23
_ALMOST_ONE = 1 - 1e-6


@dataclass(frozen=True)
class Columns:
    """Series, centred and of unit length, with 0 where they are missing."""

    values: Array
    """(time, series)."""
    known: Array
    memory: Array
    """(lags, series): autocorrelations, weighted so that two's inner product is a variance."""

    @classmethod
    def of(cls, samples: Array) -> Columns:
        """From samples (time, series)."""
        known = np.isfinite(samples)
        values = np.where(known, samples, 0).astype(float)
        values -= known * (values.sum(axis=0) / known.sum(axis=0).clip(1))
        lengths = np.sqrt(np.einsum("ts,ts->s", values, values))
        values = (values / np.where(lengths > 0, lengths, np.inf)).astype(np.float32)
        count, size = len(values), fft.next_fast_len(2 * len(values), real=True)
        alike = fft.irfft(np.abs(fft.rfft(values, size, axis=0)) ** 2, size, axis=0)[:count]
        lags = np.arange(count)
        weights = (1 + (lags > 0)) / np.maximum(count - lags, count / 4)
        memory = alike * np.sqrt(weights, dtype=np.float32)[:, None]
        return cls(values, known.astype(np.float32), memory)

    def lagged(self, lags: Array) -> Array:
        """(time, lags, series): copies that are moved earlier by each lag."""
        count = len(self.values)
        copies = np.zeros((count, len(lags), self.values.shape[1]), np.float32)
        for place, lag in enumerate(lags):
            copies[max(0, -lag) : count - max(0, lag), place] = self.values[max(0, lag) :][
                : count - abs(lag)
            ]
        return copies


@dataclass(frozen=True)
class Correlations:
    """Each series of x with each of y, (x, y), at the lag where the correlation is largest."""

    r: Array
    """NaN where a side never changes."""
    lag: Array
    """Frames; positive when y is late."""
    t: Array
    """The size of Student's statistic."""
    p_value: Array
    """Two-sided, for that one pair and lag."""

    @classmethod
    def of(cls, x: Columns, y: Columns, reach: int) -> Correlations:
        """Search `reach` lags either way."""
        top, lag = _strongest(x, y, reach)
        count, squares = len(x.values), (x.values**2, y.values**2)
        counts = np.outer(x.known.sum(axis=0), y.known.sum(axis=0))
        share = x.known.T @ y.known / np.sqrt(counts.clip(1))
        variance = (x.memory.T @ y.memory).astype(float).clip(1 / count)
        varies = (np.outer(x.memory[0], y.memory[0]) > 0) & (share > 0)
        share, variance = np.where(varies, share, 1), np.where(varies, variance, np.inf)
        # Series that are loud, or missing, at the same times agree more by chance near no lag.
        alike = 1 + 2 * (x.values.T @ y.values / share).clip(-1, 1) ** 2
        variance *= np.maximum(1, count * (squares[0].T @ squares[1]) / alike)
        share = share * (1 - np.abs(lag) / count)
        r, frames = (top / share).clip(-_ALMOST_ONE, _ALMOST_ONE), share**2 / variance
        t = np.abs(r) * np.sqrt(np.maximum(frames - 2, 0) / (1 - r**2))
        # A few spikes may coincide: take the t law whose kurtosis is that of the sum.
        kurtosis = np.outer(*(count * (each**2).sum(axis=0) for each in squares))
        freedom = np.minimum(frames - 2, 4 + 6 * frames / np.maximum(kurtosis - 3, 1e-9))
        p_value = np.where(freedom > 1, 2 * special.stdtr(freedom.clip(1), -t), 1)
        return cls(np.where(varies, r, np.nan), lag, t, np.where(varies, p_value, np.nan))


def _strongest(x: Columns, y: Columns, reach: int) -> tuple[Array, Array]:
    """(x, y): the sum of products that is largest in size, and its lag."""
    shape = x.values.shape[1], y.values.shape[1]
    if shape[0] < shape[1]:
        top, lag = _strongest(y, x, reach)
        return top.T, -lag.T
    top, lag = np.zeros(shape, np.float32), np.zeros(shape, int)
    lags = np.arange(0 if x is y else -reach, reach + 1)
    each = max(1, _LAGGED_VALUES // (shape[1] * max(len(y.values), shape[0])))
    for some in np.split(lags, range(each, len(lags), each)):
        sums = y.lagged(some).reshape(len(y.values), -1).T @ x.values
        for at, table in zip(some, sums.reshape(len(some), *shape[::-1]), strict=True):
            better = np.abs(table.T) > np.abs(top)
            np.copyto(top, table.T, where=better)
            np.copyto(lag, at, where=better)
    if x is y:  # a pair's negative lags are those of its mirror image
        better = np.abs(top.T) > np.abs(top)
        return np.where(better, top.T, top), np.where(better, -lag.T, lag)
    return top, lag


def curve_of(x: Array, y: Array, reach: int) -> Array:
    """(lags,): the correlation of two single series."""
    a, b = (Columns.of(series[:, None]) for series in (x, y))
    size, lags = fft.next_fast_len(len(x) + reach), np.arange(-reach, reach + 1)
    spectra = (fft.rfft(side.values[:, 0], size) for side in (a, b))
    sums = fft.irfft(next(spectra).conj() * next(spectra), size)[lags]
    share = float(a.known[:, 0] @ b.known[:, 0]) / np.sqrt(a.known.sum() * b.known.sum())
    return np.asarray(sums / (share * (1 - np.abs(lags) / len(x))))
