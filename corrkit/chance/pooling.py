"""Put cells on one scale, and pool neighbours."""

from __future__ import annotations

import math

import numpy as np

from corrkit.interfaces.component import Array

_BUSY = 90  # the percentile of cells that sets the floor
_ROUNDING = 1e-5  # of a score: a spread below this is arithmetic, not signal
_RUN = 128  # rows smoothed by one matrix product


def spread_with_floor(table: Array, size: Array, floor: float) -> Array:
    """Each cell's spread over the shifts of a centred table (..., shifts, cells), never zero.

    `size` is the scores' own magnitude. A cell that does not vary gets an infinite spread.
    """
    spread = np.sqrt(np.einsum("...sc,...sc->...c", table, table) / table.shape[-2])[..., None, :]
    varies = spread > np.maximum(_ROUNDING * size, 1e-12 * spread.max(axis=-1, keepdims=True))
    if floor:
        spread = spread + floor * np.percentile(spread, _BUSY, axis=-1, keepdims=True)
    return np.where(varies, spread, np.inf).astype(table.dtype)


def pooled(values: Array, shape: tuple[int, ...], neighbours: float) -> Array:
    """Smooth (..., cells) with a Gaussian of `neighbours` cells along each axis of `shape`."""
    if not neighbours:
        return values
    result = values
    for axis, size in enumerate(shape):
        after = math.prod(shape[axis + 1 :])
        result = smoothed(result.reshape(-1, size, after), neighbours)
    return result.reshape(values.shape)


def smoothed(values: Array, sigma: float) -> Array:
    """A Gaussian along the middle axis of (before, size, after), with zeros beyond its ends."""
    size, reach = values.shape[1], math.ceil(4 * sigma)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    taps = np.append(bell / bell.sum(), 0).astype(values.dtype)
    result = np.empty_like(values)
    for start in range(0, size, _RUN):
        out, near = slice(start, start + _RUN), slice(max(0, start - reach), start + _RUN + reach)
        apart = np.subtract.outer(np.arange(size)[out], np.arange(size)[near])
        weights = taps[np.where(np.abs(apart) <= reach, apart + reach, -1)]
        if values.shape[2] == 1:
            result[:, out, 0] = values[:, near, 0] @ weights.T
        else:
            result[:, out] = weights @ values[:, near]
    return result
