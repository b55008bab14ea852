"""Other uses of the kernel product: coordinates for what two streams share, and matching."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import linalg, optimize

import corrkit
from corrkit import Array, InputError, UsageError
from corrkit.kernels import KernelMeasure

MOST_FRAMES = 4000
"""Both functions hold whole N × N matrices."""


def alternating_diffusion(
    x: Any, y: Any, dimensions: int = 2, *, steps: int = 2, bandwidth: Any = "maxmin"
) -> xr.DataArray:
    """Coordinates for what two streams have in common, without what only one of them sees.

    Frames lie as far apart as their rows of ``(A B) ** steps``, for the row-normalised kernels A
    and B of the two sides, as nearly as so many dimensions allow.

    Parameters
    ----------
    x, y : DataArray or array
        As for `corrkit.correspond`, of at most 4000 frames. All cells count as features.
    dimensions : int
        How many coordinates, the widest first.
    steps : int
        Rounds of diffusion. More of them forget more of each side's own, and of fine detail.
    bandwidth
        As for the measure ``trace``.

    Returns
    -------
    DataArray
        A stream (time, feature). Frames that either side misses are left out, and are NaN.

    Examples
    --------
    >>> shared, own_x, own_y = np.random.default_rng(0).uniform(size=(3, 300))
    >>> found = alternating_diffusion(np.c_[shared, own_x], np.c_[shared, own_y], 1)
    >>> bool(abs(np.corrcoef(found[:, 0], shared)[0, 1]) > 0.95)
    True
    """
    for name, number in (("dimensions", dimensions), ("steps", steps)):
        if not isinstance(number, int | np.integer) or number < 1:
            raise UsageError(f"{name} must be a whole number from 1 up, not {number!r}")
    streams = corrkit.align(x, y, even=False)
    a, b = map(_rows, streams)
    known = np.isfinite(a).all(axis=1) & np.isfinite(b).all(axis=1)
    if (count := int(known.sum())) <= dimensions:
        raise InputError(f"{count} complete frames are too few for {dimensions} dimensions")
    first, second = (
        k / k.sum(axis=1, keepdims=True) for k in _kernels(a[known], b[known], bandwidth)
    )
    spread = np.linalg.matrix_power(first @ second, steps)
    spread -= spread.mean(axis=0)
    values, vectors = linalg.eigh(
        spread @ spread.T, subset_by_index=(count - dimensions, count - 1)
    )
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), range(dimensions)])  # fix the signs
    coordinates = np.full((len(a), dimensions), np.nan)
    coordinates[known] = (vectors * np.sqrt(values.clip(0)))[:, ::-1]
    times = {"time": streams[0]["time"]} if "time" in streams[0].coords else {}
    return xr.DataArray(coordinates, times, ("time", "feature"))


def match(x: Any, y: Any, known: Any, *, bandwidth: Any = "recording") -> Array:
    """Pair up shuffled samples of two sides, given a few pairs: Eq. 3 of Dov et al.

    Parameters
    ----------
    x, y : array
        Shaped (samples, feature), with equally many samples: at most 4000, and none missing.
    known : array
        Pairs (row of x, row of y) that go together. They are kept.
    bandwidth
        As for the measure ``trace``. It must be wide enough for each sample to reach known ones.

    Returns
    -------
    array
        For each row of x its row of y, so that ``y[order]`` goes with x.

    Examples
    --------
    >>> x = np.array([0.0, 1.0, 2.0, 3.0, 4.0])
    >>> match(x, -10 * x[[2, 0, 4, 3, 1]], known=[(0, 1), (4, 2)])
    array([1, 4, 0, 3, 2])
    """
    a, b = map(_rows, corrkit.align(np.asarray(x), np.asarray(y)))
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        raise InputError("samples with missing values cannot be matched; leave them out")
    pairs = np.asarray(known)
    if pairs.shape[1:] != (2,) or not len(pairs) or pairs.dtype.kind not in "iu":
        raise UsageError("known must list at least one pair (row of x, row of y)")
    if pairs.min() < 0 or pairs.max() >= len(a):
        raise UsageError(f"the rows in known must be from 0 to {len(a) - 1}")
    free_x, free_y = (np.setdiff1d(np.arange(len(a)), rows) for rows in pairs.T)
    if max(len(free_x), len(free_y)) > len(a) - len(pairs):
        raise UsageError("known uses a row twice")
    first, second = _kernels(a, b, bandwidth)
    density = first[np.ix_(free_x, pairs[:, 0])] @ second[np.ix_(free_y, pairs[:, 1])].T
    order = np.empty(len(a), np.intp)
    order[pairs[:, 0]] = pairs[:, 1]
    order[free_x] = free_y[optimize.linear_sum_assignment(density, maximize=True)[1]]
    return order


def _rows(stream: xr.DataArray) -> Array:
    if not 2 <= len(stream) <= MOST_FRAMES:
        raise InputError(f"from 2 to {MOST_FRAMES} frames are needed, and there are {len(stream)}")
    return np.asarray(stream, np.float64).reshape(len(stream), -1)


def _kernels(a: Array, b: Array, bandwidth: Any) -> tuple[Array, Array]:
    trace = corrkit.measure("trace", bandwidth=bandwidth)
    assert isinstance(trace, KernelMeasure)
    trace = trace.with_state(trace.calibrate(a[:, None], b[:, None]))
    first, second = trace.kernels(a[None, :, None], 0), trace.kernels(b[None, :, None], 1)
    return first.square()[..., 0], second.square()[..., 0]
