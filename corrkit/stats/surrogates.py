"""The null: what the search finds when each piece of the recording is shifted at random.

Shifting the whole recording gives only a handful of independent draws on a short clip. Shifting
its pieces separately gives any number, and keeps each side's smoothness, the likeness of
neighbouring cells and that of neighbouring lags. It loses only how the pieces agree with one
another, as periodic or slow signals do; `inflation` measures that and puts it back.

A recording of one or two windows has too few pieces. It is shifted instead along a long copy of
one side, made of that side's own stretches in random order.
"""

from __future__ import annotations

import numpy as np

from corrkit.compilation import jit
from corrkit.interfaces.component import Array

_STRETCHES = 5


def reshuffled_rows(frames: int, count: int, seed: int, forwards: bool = False) -> Array:
    """`count` rows of a recording, lap after lap, in stretches that may also run backwards."""
    rng, rows = np.random.default_rng([seed, 1]), []
    for _ in range(-(-count // frames)):
        stretches = np.array_split(np.roll(np.arange(frames), rng.integers(frames)), _STRETCHES)
        rows += [
            stretches[k][:: 1 if forwards else rng.choice([1, -1])]
            for k in rng.permutation(_STRETCHES)
        ]
    return np.concatenate(rows)[:count]


def draw_offsets(counts: Array, draws: int, seed: int) -> Array:
    """For each surrogate and piece, the shift that stands for the first lag."""
    pieces, shifts = counts.shape
    return np.random.default_rng(seed).integers(shifts, size=(draws, pieces))


@jit
def best_sums(table: Array, counts: Array, offsets: Array, lags: int) -> Array:
    """Sum table (pieces, shifts, cells) over its pieces, each from its own offset on.

    Gives the best cell's sum for each row of offsets and each lag. Sums that lack windows are
    scaled up to match.
    """
    pieces, shifts, cells = table.shape
    best, total = np.empty((len(offsets), lags)), np.empty(cells, table.dtype)
    for draw in range(len(offsets)):
        for lag in range(lags):
            total[:] = 0
            windows = 0.0
            for piece in range(pieces):
                shift = (offsets[draw, piece] + lag) % shifts
                windows += counts[piece, shift]
                for cell in range(cells):
                    total[cell] += table[piece, shift, cell]
            left = cells
            while left > 1:  # by halves, which the compiler turns into vector instructions
                half = left // 2
                low, high = total[:half], total[left - half : left]
                for cell in range(half):
                    low[cell] = max(low[cell], high[cell])
                left -= half
            best[draw, lag] = total[0] / np.sqrt(max(windows, 1e-9))
    return best


def inflation(table: Array, drawn_from: Array) -> float:
    """How much wider the true shifts' sums (shifts, cells) spread than the surrogates' do."""
    together, apart = table.var(axis=0).sum(), drawn_from.var(axis=1).sum()
    return max(1.0, float(np.sqrt(together / apart))) if apart > 0 else 1.0


def likeness(table: Array) -> tuple[float, float]:
    """Over how many shifts scores (pieces, shifts, cells) stay alike, and how nearly they recur."""
    shifts = table.shape[1]
    cells = np.linspace(0, table.shape[2] - 1, min(64, table.shape[2])).astype(int)
    power = (np.abs(np.fft.rfft(table[:, :, cells], axis=1)) ** 2).sum(axis=(0, 2))
    if not power.any():
        return 1.0, 0.0
    alike = np.fft.irfft(power, shifts)[: shifts // 2 + 1]
    alike /= alike[0]
    first_unlike = int(np.argmax(alike <= 0)) or len(alike)
    return float(2 * alike[:first_unlike].sum() - 1), float(alike[first_unlike:].max(initial=0))
