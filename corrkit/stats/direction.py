"""Which of two series leads: whose past foretells what the other's own past cannot."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from corrkit.errors import InputError, UsageError
from corrkit.interfaces.component import Array
from corrkit.stats.confounds import residuals
from corrkit.stats.regression import standardized, without_glitches
from corrkit.streams.alignment import Pair
from corrkit.streams.blocks import joined
from corrkit.streams.readers import Reader
from corrkit.timebase.durations import Length, frames

_REACH = 24  # lags at each time scale
_COARSER = 4  # from one scale to the next
_FEWEST_ROWS, _MOST_ROWS = 100, 200_000
_ORDERS = 1, 2, 3, 4, 6, 8, 12, 16, 24
_BLOCKS = 100
_FAR, _STANDS_OUT = 96, 1.5  # lags beyond the reach, and by how much a link must beat them
_RISE = 3.0  # standard errors by which a peak must stand above some shorter lag
_ECHO = 0.1  # of the strongest link: noise in a driver gives a reverse link of less


@dataclass(frozen=True)
class Direction:
    """The result of `direction`. Each pair holds x's influence on y, then y's on x.

    Parameters
    ----------
    leads : {"x", "y", "both", None}
    p_values : (float, float)
        Corrected for the lags and time scales that were tried.
    strengths : (float, float)
        The share of the other's unforeseen variance that each explains, at its best lag.
    lags : (float, float)
        Those lags, in seconds, or in frames for arrays with no rate.
    """

    leads: Literal["x", "y", "both"] | None
    p_values: tuple[float, float]
    strengths: tuple[float, float]
    lags: tuple[float, float]

    @property
    def sentence(self) -> str:
        """The answer in plain words."""
        words = {"x": "X leads Y.", "y": "Y leads X.", "both": "Each leads the other."}
        return words.get(self.leads or "", "Neither is seen to lead.")


def direction(
    x: Any,
    y: Any,
    *,
    given: Any = None,
    max_lag: Length = _REACH,
    rate: float | None = None,
    level: float = 0.05,
) -> Direction:
    """Tell which of two series leads the other, through linear or curved influences.

    Parameters
    ----------
    x, y : DataArray, pandas object or array
        One cell each. Several features count as their mean.
    given : optional
        Signals whose part in both is taken out first, as by `residuals`.
    max_lag : Length
        The longest delay of an influence.
    rate : float, optional
        As for `correspond`.
    level : float
        The chance allowed of naming a leader among unrelated series.

    Returns
    -------
    Direction

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 600))
    >>> direction(x, np.abs(np.roll(x, 3)) + noise).leads
    'x'
    """
    if not 0 < level < 1:
        raise UsageError(f"the level must lie between 0 and 1, not {level}")
    if given is not None:
        x, y = (residuals(side, given, rate=rate) for side in (x, y))
    pair = Pair.of(x, y, rate)
    if pair.cells.size > 1:
        raise InputError(f"direction takes one cell of each side, and these make {pair.cells.size}")
    pair.require(_FEWEST_ROWS)
    if (reach := frames(max_lag, pair.step)) < 1:
        raise UsageError("direction needs a max_lag of at least one frame")
    both = without_glitches(np.column_stack([_series(pair.x), _series(pair.y)]))
    both[1:][(pair.x.segment_starts() | pair.y.segment_starts())[1:]] = np.nan
    scales = [1]
    while _REACH * scales[-1] < reach and len(both) >= _FEWEST_ROWS * _COARSER * scales[-1]:
        scales.append(_COARSER * scales[-1])
    results = [
        _at_scale(
            both[: len(both) // scale * scale].reshape(-1, scale, 2).mean(axis=1)[:_MOST_ROWS],
            min(_REACH, -(-reach // scale)),
            scale * (pair.step or 1),
            len(scales),
            level,
        )
        for scale in scales
    ]
    return max(results, key=lambda each: (each.leads is not None, -min(each.p_values)))


def _series(reader: Reader) -> Array:
    blocks = (block.to_numpy().reshape(len(block), -1) for block in reader.each_block())
    return joined([block.mean(axis=1, dtype=float) for block in blocks])


def _innovations(series: Array) -> Array:
    """(time, 3): what its own past cannot foretell of a series, its size, and a bend of it."""
    plain = np.where(np.isfinite(series), standardized(series)[0], np.nan)
    shapes = np.column_stack([plain, np.abs(plain), np.tanh(2 * plain)])
    orders = [order for order in _ORDERS if order == 1 or 25 * order <= len(series)]
    while True:  # scattered gaps allow only a short past
        runs = sliding_window_view(shapes, orders[-1] + 1, axis=0)
        whole = np.isfinite(runs[:, 0]).all(axis=1)
        if len(orders) == 1 or 2 * whole.sum() >= np.isfinite(series).sum():
            break
        orders.pop()
    innovations, count = np.full(shapes.shape, np.nan), int(whole.sum())
    if count < _FEWEST_ROWS // 2:
        return innovations
    # The present, then each earlier frame in turn.
    table = runs[whole][..., ::-1].swapaxes(1, 2).reshape(count, -1)
    table -= table.mean(axis=0)
    gram, best = table.T @ table, np.inf
    for order in orders:
        past = slice(3, 3 * order + 3)
        weights = np.linalg.lstsq(gram[past, past], gram[past, :3], 1e-13)[0]
        errors = table[:, :3] - table[:, past] @ weights
        # Akaike's criterion.
        if (cost := count * np.log((errors**2).mean(axis=0) + 1e-30).sum() + 18 * order) < best:
            best, innovations[orders[-1] :][whole] = cost, errors
    scaled = standardized(innovations)[0].clip(-6, 6)
    return np.where(np.isfinite(innovations), scaled - scaled.mean(axis=0), np.nan)


def _met(source: Array, target: Array, lag: int) -> tuple[Array, Array]:
    """One side's innovations and, `lag` rows later, the other's plain ones, if known."""
    a, b = source[: len(source) - lag], target[lag:, 0]
    known = np.isfinite(a[:, 0] + b)
    return a[known], b[known]


def _strength(source: Array, target: Array, lag: int) -> float:
    a, b = _met(source, target, lag)
    if len(b) < _FEWEST_ROWS // 2 or not b.any():
        return 0.0
    return float(b @ a @ np.linalg.lstsq(a.T @ a, b @ a, 1e-6)[0] / (b @ b))


def _influence(source: Array, target: Array, reach: int) -> tuple[Array, Array, int]:
    """At each lag from 0 on, the p-value and strength of one side's innovations in the other's."""
    from scipy.special import fdtrc

    p_values, strengths, count = np.ones(reach + 1), np.zeros(reach + 1), 1
    for lag in range(reach + 1):
        strengths[lag] = _strength(source, target, lag)
        if not strengths[lag]:
            continue
        a, b = _met(source, target, lag)
        products, count = a * b[:, None], len(b)
        total = products.sum(axis=0)
        # Hotelling's test on sums over stretches, which holds however the variance changes.
        blocks = min(_BLOCKS, count // 4)
        sums = np.add.reduceat(products, np.arange(blocks) * count // blocks)
        solved, _, rank, _ = np.linalg.lstsq(np.cov(sums.T), total, 1e-6)
        ratio = total @ solved / blocks * (blocks - rank) / (max(1, rank) * (blocks - 1))
        p_values[lag] = fdtrc(max(1, rank), blocks - rank, max(0, ratio))
    return p_values, strengths, count


def _at_scale(both: Array, reach: int, step: float, tries: int, level: float) -> Direction:
    x, y = map(_innovations, both.T)
    reach = min(reach, len(both) // 4)
    sides = _influence(x, y, reach), _influence(y, x, reach)
    floor = _ECHO * max(strengths.max() for _, strengths, _ in sides)
    far = range(reach + 1, min(reach + 1 + _FAR, len(both) // 2))
    # Unrelated rhythms go together at some lags, and then at far ones too.
    recurring = min(max(_strength(a, b, lag) for lag in far) for a, b in ((x, y), (y, x)))
    floor = max(floor, _STANDS_OUT * recurring)
    found = []
    for p_values, strengths, count in sides:
        # A source that both share at once, seen through noise, only fades away from lag 0.
        heights = np.sqrt(strengths * count)
        peaks = heights - np.minimum.accumulate(heights) > _RISE
        corrected = np.where(peaks & (strengths >= floor), p_values, 1) * reach * tries
        lag = 1 + int(np.lexsort((-strengths[1:], corrected[1:] > level / 2))[0])
        found.append((min(1.0, float(f"{corrected[lag]:.3g}")), float(strengths[lag]), lag * step))
    (forth, back), shares, lags = zip(*found, strict=True)
    verdicts: Any = (None, "y"), ("x", "both")
    leads = verdicts[forth <= level / 2][back <= level / 2]
    return Direction(leads, (forth, back), shares, lags)
