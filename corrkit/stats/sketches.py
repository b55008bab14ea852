"""A stream cut down to a few columns, whose cross-covariances the FFT gives at every lag."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import xarray as xr

from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array
from corrkit.stats.blur import blur
from corrkit.stats.lagged_hsic import BUSY, hsic_by_lag
from corrkit.stats.series import Series
from corrkit.streams.arrays import reader_for
from corrkit.streams.blocks import joined

Relation = Literal["alike", "linear", "kernel", "signed kernel"]

_LIMIT = 3.0  # standard deviations
_WHITENING = 0.9  # of each column's correlation with its last frame is taken out
_QUIET = 0.02  # of the greatest variance by chance: lags with less are not scaled up to it
_SLOW = 4.0  # frames: the standard deviation of the average that is taken from a length
_BLOCK = 1 << 16  # lags that are scored at once, unless the stream is longer


@dataclass(frozen=True)
class Sketch:
    """A small summary of a stream, to search very many lags in a time near T log T.

    Parameters
    ----------
    columns : ndarray
        ``(cells, columns, time)``, centred, and 0 where the stream is missing.
    relation : {"alike", "linear", "kernel", "signed kernel"}
        What it is searched for. With ``"alike"``, each feature rises with its namesake in the
        other stream. ``"linear"`` is any cross-covariance in the best pair of cells. ``"kernel"``
        is HSIC with Gaussian kernels over frames up to 64 apart, in the best pair or in pairs
        that take turns. ``"signed kernel"`` adds that the two first features rise together.
    """

    columns: Array
    relation: Relation = "linear"

    @classmethod
    def of(
        cls,
        stream: xr.DataArray,
        relation: Relation = "linear",
        components: int = 4,
        cells: int = 64,
        whitening: float = _WHITENING,
    ) -> Sketch:
        """Go once through a stream. Outliers are squeezed, so that no moment outweighs the rest.

        Parameters
        ----------
        stream : DataArray
            ``(time, *cells, feature)``, perhaps lazy.
        relation : {"alike", "linear", "kernel", "signed kernel"}
        components : int
            Keep so many principal components of each cell. ``"alike"`` keeps its features.
        cells : int
            Keep only so many, the busiest.
        whitening : float
            From 0 to 1: how much of each column's likeness to its last frame is taken out.

        Returns
        -------
        Sketch
        """
        series = Series.of(reader_for(stream))
        sketch = sketch_of(series, components, cells, relation, whitening)
        if relation == "linear":
            # Else any two quiet stretches would match, since both lie below their means throughout.
            lengths = np.where(series.usable, sketch.columns[:, -1], np.nan).T
            quick = lengths - blur(lengths, [_SLOW], average=True)
            sketch.columns[:, -1] = np.nan_to_num(quick.T)
        return sketch

    def __len__(self) -> int:
        return int(self.columns.shape[-1])

    def __getitem__(self, rows: slice | Array) -> Sketch:
        return replace(self, columns=self.columns[..., rows])

    def scores(self, other: Sketch, lags: Array) -> Array:
        """How well another sketch fits this one at each lag, wherever the two then overlap.

        Parameters
        ----------
        other : Sketch
        lags : ndarray
            Rising whole numbers. At the lag k, this one's row t meets the other's row t + k.

        Returns
        -------
        ndarray
            The strength of the relation, on a scale on which chance has about a Gaussian tail.
        """
        step = max(
            _BLOCK // 4 if "kernel" in self.relation else _BLOCK, 2 * min(len(self), len(other))
        )
        edges = np.linspace(lags[0], lags[-1], 2 + np.ptp(lags) // step)[1:-1]
        blocks = np.split(lags, np.searchsorted(lags, edges))
        return np.concatenate([_Products(self, other, b).scores() for b in blocks if len(b)])


class _Products:
    """The sums of two sketches' lagged products at some lags, from just the rows that meet."""

    def __init__(self, x: Sketch, y: Sketch, lags: Array) -> None:
        from scipy import fft

        self._whole = [np.einsum("cft,cft->c", s.columns, s.columns) for s in (x, y)]
        self._longer = max(len(x), len(y))
        first, start = max(0, -lags[-1]), max(0, lags[0])
        x, y = x[first : max(0, len(y) - lags[0])], y[start : max(0, len(x) + lags[-1])]
        lags = lags + first - start
        size = max(len(x) + lags[-1], len(y) - lags[0], len(x), len(y), 1)
        self._size = fft.next_fast_len(int(size), real=True)
        self._lags, self._places = lags, lags % self._size
        self._columns, self._relation = (x.columns, y.columns), x.relation

    def scores(self) -> Array:
        """As `Sketch.scores`."""
        if "kernel" in self._relation:
            return hsic_by_lag(*self._columns, self._lags, self._relation != "kernel")
        return self._alike() if self._relation == "alike" else self._linear()

    def _spectra(self, columns: Array) -> Array:
        from scipy import fft

        return np.asarray(fft.rfft(columns, self._size))

    def _at_lags(self, cross: Array) -> Array:
        from scipy import fft

        return np.asarray(fft.irfft(cross, self._size)[..., self._places])

    def _chance(self, energies: Array, whole: float) -> Array:
        chance = self._at_lags(energies).clip(0)
        return np.asarray(chance + _QUIET * whole / self._longer + 1e-30)

    def _alike(self) -> Array:
        """The sum over namesakes, in standard deviations of independent terms."""
        x, y = (each.reshape(each.shape[0] * each.shape[1], -1) for each in self._columns)
        cross = sum(self._spectra(a).conj() * self._spectra(b) for a, b in zip(x, y, strict=True))
        a, b = (self._spectra(np.einsum("ft,ft->t", each, each)) for each in (x, y))
        chance = self._chance(a.conj() * b, self._whole[0].sum() * self._whole[1].sum())
        return np.asarray(self._at_lags(np.asarray(cross)) / np.sqrt(chance / len(x)))

    def _linear(self) -> Array:
        """The norm of the cross-covariance in the best pair of cells, over its median."""
        x, y = self._columns
        best = np.zeros(len(self._places))
        others = [(self._spectra(cell), self._spectra((cell**2).sum(axis=0))) for cell in y]
        for cell, whole in zip(x, self._whole[0], strict=True):
            a, energy = self._spectra(cell).conj(), self._spectra((cell**2).sum(axis=0)).conj()
            for (b, other_energy), other_whole in zip(others, self._whole[1], strict=True):
                power = sum((self._at_lags(column * b) ** 2).sum(axis=0) for column in a)
                power = power / self._chance(energy * other_energy, whole * other_whole)
                usual = np.median(power[:: 1 + len(power) // 4096])
                best = np.maximum(best, power / (usual or np.inf))
        return np.sqrt(best)


def sketch_of(
    side: Series,
    components: int,
    most: int,
    relation: Relation = "linear",
    whitening: float = _WHITENING,
) -> Sketch:
    """`Sketch.of`, for the rows of one side of a search that may be used."""
    reader = side.blanked
    sample = scheduling.run(reader.sample()).to_numpy()
    sample = sample.reshape(len(sample), side.cells, -1)
    known = np.isfinite(sample)
    count = known.sum(axis=0).clip(1)
    centre = np.where(known, sample, 0).sum(axis=0, dtype=float) / count
    sample = np.where(known, sample - centre, 0)
    cells = np.argsort(-np.einsum("tcf,tcf->c", sample, sample))[:most]
    cells = np.sort(cells) if relation == "alike" else cells
    busy = sample[:, cells].transpose(1, 0, 2)
    covariances = busy.transpose(0, 2, 1) @ busy / count.max()
    axes = _axes(covariances, components, relation)
    how = cells, centre, axes, relation == "linear"
    calls = [Call(_projected, reader.call(rows), *how) for rows in reader.blocks]
    columns = joined(list(scheduling.gather(calls, "listing lags")))
    columns[~side.usable] = 0
    columns -= columns.sum(axis=0, dtype=float) / max(1, side.usable.sum())
    columns[~side.usable] = 0
    if whitening:
        power = np.einsum("tcf,tcf->cf", columns, columns).clip(1e-30)
        memory = np.einsum("tcf,tcf->cf", columns[1:], columns[:-1]) / power
        columns[1:] -= whitening * memory * columns[:-1]
        columns[~(side.usable & np.r_[False, side.usable[:-1]])] = 0
    return Sketch(np.ascontiguousarray(columns.transpose(1, 2, 0)), relation)


def _axes(covariances: Array, components: int, relation: Relation) -> Array:
    """(cells, features, columns): what a sketch keeps of each cell, scaled to suit its relation."""
    if relation == "signed kernel":
        axes = np.pad(_axes(covariances[:, 1:, 1:], components, "kernel"), ((0, 0), (1, 0), (1, 0)))
        axes[:, 0, 0] = 1 / np.sqrt(4 * np.quantile(covariances[:, 0, 0], BUSY) or np.inf)
        return axes
    if relation == "alike":
        powers = np.einsum("cff->cf", covariances)
        axes = np.broadcast_to(np.eye(powers.shape[1]), covariances.shape)
    else:
        powers, axes = np.linalg.eigh(covariances)
        powers, axes = powers[:, -components:].clip(0), axes[..., -components:]
    if relation == "kernel":  # the bandwidth: twice the mean squared distance in a busy cell
        spread = np.full_like(powers, np.sqrt(4 * np.quantile(powers.sum(axis=1), BUSY)))
    else:
        spread = (powers * powers.max(axis=1, keepdims=True)) ** 0.25  # half way to equal variances
    return np.asarray(axes / np.where(spread > 0, spread, np.inf)[:, None])


def _projected(block: Array, cells: Array, centre: Array, axes: Array, length: bool) -> Array:
    values = np.asarray(block).reshape(len(block), *centre.shape)[:, cells] - centre[cells]
    parts = np.where(np.isfinite(values), values, 0).transpose(1, 0, 2) @ axes
    parts = _LIMIT * np.tanh(parts.transpose(1, 0, 2) / _LIMIT)
    columns = np.dstack([parts, np.linalg.norm(parts, axis=2)]) if length else parts
    return np.asarray(columns, np.float32)
