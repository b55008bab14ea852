"""The compiled loops of `Resample`, apart from it so that numba is imported only when they run."""

import numpy as np

from corrkit.compilation import jit
from corrkit.interfaces.component import Array


@jit
def interpolated(times: Array, values: Array, ticks: Array, slack: float, gap: float) -> Array:
    """Straight lines between samples at most `gap` apart; a tick within `slack` takes one alone."""
    frames = np.empty((len(ticks), values.shape[1]))
    passed = after = 0
    for row in range(len(ticks)):
        tick = ticks[row]
        while passed < len(times) and times[passed] <= tick + slack:
            passed += 1
        while after < len(times) and times[after] < tick - slack:
            after += 1
        before = passed - 1
        if before < 0 or after == len(times) or times[after] - times[before] > gap:
            for c in range(values.shape[1]):
                frames[row, c] = np.nan
            continue
        apart = times[after] - times[before]
        share = (tick - times[before]) / apart if apart > 0 else 0.0
        for c in range(values.shape[1]):
            frames[row, c] = values[before, c] + share * (values[after, c] - values[before, c])
    return frames


@jit
def low_passed(fine: Array, taps: Array, factor: int) -> Array:
    """The weighted means of series (columns, time), at every `factor`-th place of the taps.

    One is NaN if half of its own step is missing, or most of its weight.
    """
    count, whole = (fine.shape[1] - len(taps)) // factor + 1, taps.sum()
    frames, middle = np.empty((count, len(fine))), len(taps) // 2
    for c in range(len(fine)):
        for row in range(count):
            span, total = fine[c, row * factor : row * factor + len(taps)], 0.0
            for k in range(len(taps)):
                total += taps[k] * span[k]
            if abs(total) < np.inf:
                frames[row, c] = total / whole
                continue
            total, weight, present = 0.0, 0.0, 0
            for k in range(len(taps)):
                if np.isfinite(span[k]):
                    total, weight = total + taps[k] * span[k], weight + taps[k]
                    present += 2 * abs(k - middle) <= factor
            enough = present >= (factor + 1) // 2 and weight > 0.4 * whole
            frames[row, c] = total / weight if enough else np.nan
    return frames
