"""Gaussian blur, as matrix products."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
import xarray as xr

from corrkit.interfaces.component import Array
from corrkit.streams.blocks import segment_rows
from corrkit.streams.moving import ANCHOR, relaid

_DEVIATIONS = 3
_RUN = 128  # rows blurred by one product


def blur_reach(sigma: float) -> int:
    """How far `blur` reaches.

    Parameters
    ----------
    sigma : float
        The Gaussian's standard deviation.

    Returns
    -------
    int
        The neighbours that count on either side: three standard deviations, rounded up.
    """
    return math.ceil(_DEVIATIONS * sigma)


@functools.lru_cache(maxsize=64)
def _weights(sigma: float, rows: int, columns: int, offset: int, dtype: np.dtype) -> Array:
    reach = blur_reach(sigma)
    apart = np.subtract.outer(np.arange(rows) + offset, np.arange(columns))
    bell = np.pad(np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2), 1)
    return np.asarray((bell / bell.sum()).astype(dtype).take(apart + reach + 1, mode="clip"))


def _along(values: Array, axis: int, sigma: float, only: slice = slice(None)) -> Array:
    """The blur along one axis, at `only` some of its places."""
    size, reach = values.shape[axis], blur_reach(sigma)
    first, stop, _ = only.indices(size)
    stacked = values.reshape(math.prod(values.shape[:axis]), size, -1)
    result = np.empty((len(stacked), stop - first, stacked.shape[2]), stacked.dtype)
    for start in range(first, stop, _RUN):
        count = min(_RUN, stop - start)
        out = slice(start - first, start - first + count)
        near = slice(max(0, start - reach), min(size, start + count + reach))
        weights = _weights(sigma, count, near.stop - near.start, start - near.start, values.dtype)
        if stacked.shape[2] == 1:
            result[:, out, 0] = stacked[:, near, 0] @ weights.T
        else:
            np.matmul(weights, stacked[:, near], out=result[:, out])
    return result.reshape(*values.shape[:axis], stop - first, *values.shape[axis + 1 :])


def blur(values: Array, sigmas: Sequence[float], average: bool = False) -> Array:
    """Blur an array with a Gaussian.

    Parameters
    ----------
    values : ndarray of float
    sigmas : sequence of float
        The standard deviation along each leading axis; 0 leaves an axis alone.
    average : bool
        If false, the array counts as 0 beyond its ends, and must be finite. If true, each value
        becomes the weighted mean of its finite neighbours, and what was missing stays NaN.

    Returns
    -------
    ndarray
        Of the same shape and dtype.
    """
    if average and values.size:
        known = np.isfinite(values)
        if known.all():
            line = [n if sigma else 1 for n, sigma in zip(values.shape, sigmas, strict=False)]
            ones = np.ones(line + [1] * (values.ndim - len(line)), values.dtype)
            return np.asarray(blur(values, sigmas) / blur(ones, sigmas))
        total, mass = (
            blur(v, sigmas) for v in (np.where(known, values, 0), known.astype(values.dtype))
        )
        return np.asarray(np.divide(total, mass, out=np.full_like(total, np.nan), where=known))
    for axis, sigma in enumerate(sigmas):
        values = _along(values, axis, sigma) if sigma and values.size else values
    return values


def blur_over_time(block: xr.DataArray, sigma: float) -> Array:
    """The Gaussian mean over time of a block (time, *cells), along each moving cell's path.

    Where the cells are laid anew, the frames on the other side are carried across.
    """
    values, reach = block.to_numpy(), blur_reach(sigma)
    spans = segment_rows(block[ANCHOR].to_numpy()) if ANCHOR in block.coords and reach else []
    if len(spans) < 2:
        return blur(values, [sigma], average=True)
    before, after = [values[:0]], [values[:0]]
    for rows in spans[:-1]:
        tail = np.concatenate([before[-1], values[rows]])[-reach:]
        before.append(relaid(tail, block[rows.stop - 1]))
    for rows in spans[:0:-1]:
        head = np.concatenate([values[rows], after[-1]])[:reach]
        after.append(relaid(head, block[rows.start - 1], backwards=True))
    blurred = np.empty_like(values)
    for rows, tail, head in zip(spans, before, after[::-1], strict=True):
        whole = np.concatenate([tail, values[rows], head])
        own = slice(len(tail), len(whole) - len(head))
        if np.isfinite(whole).all():
            ones = np.ones((len(whole), *[1] * (whole.ndim - 1)), whole.dtype)
            blurred[rows] = _along(whole, 0, sigma, own) / _along(ones, 0, sigma, own)
        else:
            blurred[rows] = blur(whole, [sigma], average=True)[own]
    return blurred
