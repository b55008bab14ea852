"""Put cells on one scale, and pool neighbours."""

from __future__ import annotations

import numpy as np

from corrkit.interfaces.component import Array
from corrkit.stats.blur import blur

_BUSY = 90  # the percentile of cells that sets the floor
_ROUNDING = 1e-5  # of a score: a spread below this is arithmetic, not signal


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
    """Blur (..., cells) with a Gaussian of `neighbours` cells along each axis of `shape`."""
    grids = values.reshape(-1, *shape)
    return blur(grids, [0, *[neighbours] * len(shape)]).reshape(values.shape)
