"""HSIC at every lag: the sum of two centred kernels' products, which the FFT gives at once."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from corrkit.interfaces.component import Array
from corrkit.stats.blur import blur
from corrkit.stats.peaks import TAIL_POWER

BUSY = 0.9
"""The quantile of cells that sets a kernel's bandwidth, and the floor of the cells' spreads."""

_REACH = 64  # frames: the furthest apart that a kernel compares, which is within a turn or so
_NEAR = 3  # frames: neighbours this near are alike anyway, and stay out of a kernel's means
_FLOOR = 0.2  # of the busy cells' variance, so that noise in still cells stays small
_QUIET = 0.05  # of the mean variance by chance: lags with less are not scaled up to it
_LOCAL = 60  # lags: the standard deviation of the average that gives the spread near a lag
_WILD = 4.0  # standard deviations: a peak counts as no more towards that spread
_TURN, _TURNS = 110, 8  # the fewest frames in a turn, and the most turns
_SWITCH = 0.3  # the chance that the next turn is another cell's
_AT_ONCE, _SUMS = 1 << 22, 1 << 25  # values of kernels that are transformed, and of sums kept


def hsic_by_lag(x: Array, y: Array, lags: Array, signed: bool) -> Array:
    """Score two sketches' columns, in pairs of cells that may take turns as speakers do.

    With `signed`, the first column of each side should rise with the other's, which counts too.
    """
    if x.shape[-1] > y.shape[-1]:
        x, y, lags = y, x, -lags
    if x.shape[-1] <= 2 * _NEAR:
        return np.ones(len(lags))
    most = min(_TURNS, _SUMS // (len(x) * len(y) * len(lags))) if len(x) * len(y) > 1 else 1
    tiles = _Tiles(x.shape[-1], max(1, min(most, round(x.shape[-1] / _TURN))), lags)
    reach, first = min(_REACH, x.shape[-1] - 1), int(signed)
    z = _gaussian(tiles.scores(x[:, first:], y[:, first:], lambda v: _kernels(v, reach), reach))
    if signed:
        z += tiles.scores(x[:, :1], y[:, :1], lambda v: v, 1) / 2
    evidence = _log_likelihood(z)
    evidence -= np.median(evidence)
    # A log-likelihood's tail is exponential, which this undoes for `outstanding_peaks`.
    return np.asarray(np.sign(evidence) * abs(evidence) ** (1 / TAIL_POWER))


def _gaussian(z: Array) -> Array:
    """A standardised sum of squares, in place, with its exponential tail made about Gaussian."""
    np.sqrt(np.maximum(z + 2, 0.5, out=z), out=z)
    z -= 1.35
    z *= 2
    return z


def _log_likelihood(z: Array) -> Array:
    """From (cells, turns, lags): that of a source that may change its cell at each turn."""
    shares, total = np.ones_like(z[:, 0]), np.zeros(z.shape[-1])
    for turn in z.transpose(1, 0, 2):
        shares = ((1 - _SWITCH) * shares + _SWITCH) * np.exp(2 * np.minimum(turn, 30))
        total += np.log(mean := shares.mean(axis=0))
        shares /= mean
    return total


class _Tiles:
    """Overlap-save: each turn of a short series is transformed whole, and a long one in tiles."""

    def __init__(self, short: int, turns: int, lags: Array) -> None:
        from scipy import fft

        self._turns, self._turn, self._first = turns, -(-short // turns), int(lags.min())
        self._places = lags - self._first + self._turn * np.arange(turns)[:, None]
        span = int(self._places.max()) + 1
        self._size = fft.next_fast_len(self._turn + min(span, max(self._turn, 256)), real=True)
        self._hop = self._size - self._turn
        self._count = -(-span // self._hop)

    def scores(
        self, short: Array, long: Array, expand: Callable[[Array], Array], width: int
    ) -> Array:
        """Standardised products of expanded columns: (pairs, turns, lags)."""
        sides, spectra = (short, long), (self._of_short, self._of_long)
        many, few = (0, 1) if len(short) >= len(long) else (1, 0)
        energies, parts = [np.zeros(side.shape[-1], np.float32) for side in sides], []
        group = max(1, _AT_ONCE // (width * 4 * sides[many].shape[-1]))

        def transformed(side: int, cells: slice) -> Array:
            values = expand(sides[side][cells])
            energies[side] += np.einsum("cdt,cdt->t", values, values)
            return spectra[side](values)

        for cell in range(len(sides[few])):
            one = transformed(few, np.s_[cell : cell + 1])
            for first in range(0, len(sides[many]), group):
                some = transformed(many, np.s_[first : first + group])
                parts.append(self._sums(*((some, one) if few else (one, some))))
        sums = np.concatenate(parts)
        del parts
        chance = self._sums(*(f(e[None, None]) for f, e in zip(spectra, energies, strict=True)))
        return _standardized(sums, chance)

    def _of_short(self, series: Array) -> Array:
        """From (cells, columns, time) to (frequencies, cells and turns, columns)."""
        room = self._turns * self._turn - series.shape[-1]
        turns = np.pad(series, ((0, 0), (0, 0), (0, room))).reshape(
            *series.shape[:2], -1, self._turn
        )
        return self._spectra(turns).conj()

    def _of_long(self, series: Array) -> Array:
        """The same with tiles for turns."""
        end = self._first + (self._count - 1) * self._hop + self._size
        room = max(0, -self._first), max(0, end - series.shape[-1])
        padded = np.pad(series, ((0, 0), (0, 0), room))[..., max(0, self._first) :]
        tiles = np.lib.stride_tricks.sliding_window_view(padded, self._size, axis=2)
        return self._spectra(tiles[:, :, :: self._hop][:, :, : self._count])

    def _spectra(self, pieces: Array) -> Array:
        from scipy import fft

        spectra = fft.rfft(pieces, self._size).transpose(3, 0, 2, 1)
        return np.ascontiguousarray(spectra).reshape(len(spectra), -1, pieces.shape[1])

    def _sums(self, short: Array, long: Array) -> Array:
        """(pairs, turns, lags) from the two sides' spectra."""
        from scipy import fft

        cross = (short @ long.transpose(0, 2, 1)).transpose(1, 2, 0)
        sums = fft.irfft(cross, self._size)[..., : self._hop]
        sums = sums.reshape(-1, self._turns, long.shape[1] // self._count, self._count * self._hop)
        by_turn = [sums[:, turn][..., places] for turn, places in enumerate(self._places)]
        return np.stack(by_turn, axis=2).reshape(-1, *self._places.shape)


def _standardized(sums: Array, chance: Array) -> Array:
    """In place: each pair of cells in its own standard deviations over the lags."""
    chance = chance.clip(0)
    sums /= np.sqrt(chance + _QUIET * chance.mean(axis=-1, keepdims=True) + 1e-30)
    sums -= sums.mean(axis=-1, keepdims=True)
    variances = np.einsum("...l,...l->...", sums, sums)[..., None] / sums.shape[-1]
    sums /= np.sqrt(variances + _FLOOR * np.quantile(variances, BUSY, axis=0) + 1e-30)
    # Some stretches, such as rhythmic ones, match anything more widely than the rest.
    spreads = blur(np.minimum(sums**2, _WILD**2).mean(axis=0).T, [_LOCAL], average=True).T
    sums /= np.sqrt(np.maximum(1, spreads / (spreads.mean() + 1e-30)))
    return sums


def _kernels(columns: Array, reach: int) -> Array:
    """(cells, reach, time): each frame's kernel with each later one, less what is usual there."""
    cells, _, count = columns.shape
    kernels, lengths = np.zeros((cells, reach, count), np.float32), (columns**2).sum(axis=1)
    totals, counts = np.zeros((cells, count), np.float32), np.zeros(count, np.float32)
    for apart in range(1, reach + 1):
        products = np.einsum("cft,cft->ct", columns[..., apart:], columns[..., :-apart])
        kernel = np.exp(2 * products - lengths[:, apart:] - lengths[:, :-apart])
        kernels[:, apart - 1, :-apart] = kernel
        for ends in (np.s_[:-apart], np.s_[apart:]) if apart > _NEAR else ():
            totals[:, ends] += kernel
            counts[ends] += 1
    means = totals / counts.clip(1)
    offsets = means - blur(means.T, [reach / 2], average=True).T / 2
    for apart in range(1, reach + 1):
        kernel = kernels[:, apart - 1, :-apart]
        kernel -= offsets[:, apart:] + offsets[:, :-apart]
        kernel -= kernel.mean(axis=1, keepdims=True)
    return kernels
