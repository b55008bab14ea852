"""Shortlist a few lags among very many, by cross-covariances that the FFT gives all at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array
from corrkit.stats.series import Series
from corrkit.streams.blocks import joined

_COMPONENTS = 4
_LIMIT = 3.0  # standard deviations
_WHITENING = 0.9  # of each column's correlation with its last frame is taken out
_WORK = 1 << 26  # pairs of columns times frames
_QUIET = 0.02  # of the greatest variance by chance: lags with less are not scaled up to it


@dataclass(frozen=True)
class Shortlist:
    """A quick score at every lag at which two sides overlap enough."""

    lags: Array
    scores: Array
    """Those of the best pair of cells, less their median over the lags."""

    @classmethod
    def of(cls, x: Series, y: Series, lags: Array) -> Shortlist:
        """Score some lags by squared cross-covariances, in a time near T log T however many."""
        from scipy import fft

        size = fft.next_fast_len(len(x) + len(y), real=True)
        places = (lags + x.first - y.first) % size
        widths = [min(_COMPONENTS, side.reader.template.shape[-1]) + 1 for side in (x, y)]
        pairs = max(1, _WORK // (size * widths[0] * widths[1]))
        fewer = min(x.cells, y.cells, int(pairs**0.5))
        counts = (fewer, pairs // fewer) if x.cells < y.cells else (pairs // fewer, fewer)
        a, b = (fft.rfft(_summary(s, n), size) for s, n in zip((x, y), counts, strict=True))

        def products(first: Array, second: Array) -> Array:
            return np.asarray(fft.irfft(first.conj() * second, size)[..., places])

        best = np.zeros(len(lags))
        for *cell, energy in a:
            for other in b:
                power = np.sum([(products(one, other[:-1]) ** 2).sum(axis=0) for one in cell], 0)
                chance = products(energy, other[-1])
                power = power / (chance + _QUIET * chance.max() + 1e-30)
                usual = np.median(power[:: 1 + len(power) // 4096])
                best = np.maximum(best, power / (usual or np.inf))
        return cls(lags, best - np.median(best))

    def candidates(self, count: int, apart: int, hopeless: float) -> list[int]:
        """The best lags, more than `apart` from each other, down to `hopeless` of the first."""
        scores, chosen = self.scores.copy(), list[int]()
        while not chosen or (len(chosen) < count and scores.max() > hopeless * self.scores.max()):
            chosen.append(int(self.lags[scores.argmax()]))
            scores[abs(self.lags - chosen[-1]) <= apart] = -np.inf
        return chosen


def _summary(side: Series, most: int) -> Array:
    """(cells, columns, time): the busiest cells' main components, their size, their power."""
    reader = side.blanked
    sample = scheduling.run(reader.sample()).to_numpy()
    sample = sample.reshape(len(sample), side.cells, -1)
    known = np.isfinite(sample)
    count = known.sum(axis=0).clip(1)
    centre = np.where(known, sample, 0).sum(axis=0, dtype=float) / count
    sample = np.where(known, sample - centre, 0)
    cells = np.argsort(-np.einsum("tcf,tcf->c", sample, sample))[:most]
    busy = sample[:, cells].transpose(1, 0, 2)
    powers, axes = np.linalg.eigh(busy.transpose(0, 2, 1) @ busy / count.max())
    powers, axes = powers[:, -_COMPONENTS:].clip(0), axes[..., -_COMPONENTS:]
    spread = (powers * powers[:, -1:]) ** 0.25  # half way to equal variances
    axes = axes / np.where(spread > 0, spread, np.inf)[:, None]
    calls = [Call(_projected, reader.call(rows), cells, centre, axes) for rows in reader.blocks]
    columns = joined(list(scheduling.gather(calls, "listing lags")))
    columns[side.usable] -= columns[side.usable].mean(axis=0)
    columns[~side.usable] = 0
    power = np.einsum("tcf,tcf->cf", columns, columns).clip(1e-30)
    memory = np.einsum("tcf,tcf->cf", columns[1:], columns[:-1]) / power
    columns[1:] -= _WHITENING * memory * columns[:-1]
    columns[~(side.usable & np.r_[False, side.usable[:-1]])] = 0
    energy = np.einsum("tcf,tcf->tc", columns, columns)
    return np.ascontiguousarray(np.dstack([columns, energy]).transpose(1, 2, 0))


def _projected(block: Array, cells: Array, centre: Array, axes: Array) -> Array:
    values = np.asarray(block).reshape(len(block), *centre.shape)[:, cells] - centre[cells]
    parts = np.where(np.isfinite(values), values, 0).transpose(1, 0, 2) @ axes
    parts = _LIMIT * np.tanh(parts.transpose(1, 0, 2) / _LIMIT)
    return np.dstack([parts, np.linalg.norm(parts, axis=2)]).astype(np.float32)
