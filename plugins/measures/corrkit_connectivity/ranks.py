"""The ranks within each sliding window, kept up to date instead of sorted afresh."""

import numpy as np

from corrkit import Array, jit


@jit
def _first_ranks(values: Array, ranks: Array) -> None:
    order, size, low = np.argsort(values), len(values), 0
    while low < size:
        high = low + 1
        while high < size and values[order[high]] == values[order[low]]:
            high += 1
        for place in range(low, high):
            ranks[order[place]] = low + high - size
        low = high


@jit
def _next_ranks(values: Array, before: Array, after: Array) -> None:
    """`values` are a window and the frame that follows it."""
    old, new, own = values[0], values[-1], 0
    kept, ranks = values[1:-1], before[1:]
    for i in range(len(kept)):
        above = np.int32(kept[i] > new) - np.int32(kept[i] < new)
        after[i] = ranks[i] + above - np.int32(kept[i] > old) + np.int32(kept[i] < old)
        own -= int(above)
    after[-1] = own


@jit
def sliding_ranks(series: Array, window: int) -> Array:
    """From (time, cells) to (windows, cells, window): the frames below each, less those above.

    That is twice the usual rank, with ties averaged, less its mean.
    """
    count, cells = len(series) - window + 1, series.shape[1]
    ranks = np.empty((count, cells, window), np.int32)
    for cell in range(cells):
        values = series[:, cell].copy()
        _first_ranks(values[:window], ranks[0, cell])
        for at in range(1, count):
            _next_ranks(values[at - 1 : at + window], ranks[at - 1, cell], ranks[at, cell])
    return ranks


@jit
def sliding_spearman(x: Array, y: Array, window: int) -> Array:
    """Of series (cells, time), where either may have a single cell: (cells, windows)."""
    scores = np.empty((max(len(x), len(y)), x.shape[1] - window + 1))
    a, b = np.empty((2, window), np.int32), np.empty((2, window), np.int32)
    for cell in range(len(scores)):
        u, v = x[cell % len(x)], y[cell % len(y)]
        _first_ranks(u[:window], a[0])
        _first_ranks(v[:window], b[0])
        for at in range(scores.shape[1]):
            p, q = a[at % 2], b[at % 2]
            if at:
                _next_ranks(u[at - 1 : at + window], a[1 - at % 2], p)
                _next_ranks(v[at - 1 : at + window], b[1 - at % 2], q)
            pp = qq = pq = 0.0
            for i in range(window):
                one, other = float(p[i]), float(q[i])
                pp += one * one
                qq += other * other
                pq += one * other
            scores[cell, at] = pq / np.sqrt(pp * qq) if pp * qq else 0.0
    return scores
