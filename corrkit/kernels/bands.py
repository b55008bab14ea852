"""Scan a measure that is linear in the moving side's kernel, under a fixed bandwidth.

All windows of that side then read one band of affinities, and none needs a kernel of its own.
"""

import numpy as np

from corrkit.compilation import jit
from corrkit.interfaces.component import Array
from corrkit.kernels import loops
from corrkit.kernels.vectors import WIDTH, like, load, store

VECTORS_CHECKSUM = 1106061199

_SHIFTS = 4 * WIDTH


def scan_band(
    frames: Array, sharpness: Array, window: int, weights: Array, starts: Array, shifts: int
) -> Array:
    """Weighted sums (starts, shifts, cells) of the affinities, less 1, in each shifted window.

    `frames` are (time, feature), and `weights` (starts, cells, pairs) in the order of `Kernels`.
    """
    padded = shifts + -shifts % _SHIFTS
    length = int(starts.max()) + padded + window
    series = np.zeros((frames.shape[1], length + window), frames.dtype)
    series[:, : len(frames)] = frames[: series.shape[1]].T
    band = _squared_distances(series, window)
    loops.to_affinity(band, np.full(length, sharpness.item(), band.dtype), True)
    band -= 1
    scores = np.empty((*weights.shape[:2], padded), band.dtype)
    _correlate(band, np.ascontiguousarray(weights, band.dtype), starts.astype(np.intp), scores)
    return scores[..., :shifts].swapaxes(1, 2)


@jit
def _squared_distances(series: Array, window: int) -> Array:
    """Row k holds those from each frame of (feature, time) to the one k + 1 later."""
    band = np.zeros((window - 1, series.shape[1] - window), series.dtype)
    for k in range(window - 1):
        for feature in series:
            later = feature[k + 1 :]
            for t in range(band.shape[1]):
                band[k, t] += (later[t] - feature[t]) ** 2
    return band


@jit
def _correlate(band: Array, weights: Array, starts: Array, scores: Array) -> None:
    """Two cells at a time share each load, and their sums stay in registers."""
    count, cells, shifts = scores.shape
    for row in range(count):
        for shift in range(0, shifts, _SHIFTS):
            for one in range(0, cells, 2):
                other, pair = min(one + 1, cells - 1), np.uint64(0)
                ones, others = weights[row, one], weights[row, other]
                a = b = c = d = e = f = g = h = like(band, 0)
                for n in range(1, len(band) + 1):
                    for m in range(n):
                        k, t = n - m - 1, starts[row] + shift + m
                        p, q = load(band, (k, t)), load(band, (k, t + WIDTH))
                        r, s = load(band, (k, t + 2 * WIDTH)), load(band, (k, t + 3 * WIDTH))
                        u, v = ones[pair], others[pair]
                        a, b, c, d = a + p * u, b + q * u, c + r * u, d + s * u
                        e, f, g, h = e + p * v, f + q * v, g + r * v, h + s * v
                        pair += np.uint64(1)
                for at, sums in enumerate(((a, e), (b, f), (c, g), (d, h))):
                    store(scores, (row, one, shift + at * WIDTH), sums[0])
                    store(scores, (row, other, shift + at * WIDTH), sums[1])
