"""The best lag to a fraction of a frame, how sure it is, its rival, and the relation's sign."""

from __future__ import annotations

import numpy as np
import xarray as xr

from corrkit.execution import scheduling
from corrkit.interfaces.component import Array
from corrkit.stats.peaks import peak_offset
from corrkit.stats.plan import Plan
from corrkit.stats.statistics import Statistic
from corrkit.streams.cells import Pairing

RIVAL = 0.6
"""Another peak of this share of the best one's height is its rival."""

_SHOULDER = 0.65  # of a peak's height: where its fit ends
_VALLEY = 0.75  # of a rival's height: the curve must sink below this between it and the best
_RESAMPLES = 100
_ENOUGH_TO_RESAMPLE = 4
_FINEST = 0.1  # frames: what a parabola's misfit to the peak may cost
_FEWEST_TEETH, _COMB = 16, 0.4  # among all shifts; and their share of the curve's ups and downs
_PADDED = 4
_SIGN_FRAMES, _SIGN_PARTS, _SIGN_SURE = 4096, 16, 2.5


def centre_of_peak(curve: Array, top: int) -> float:
    """As `peak_offset`, but a broad peak is fitted whole, since its very top is mostly noise."""
    reach, high = 1, curve >= _SHOULDER * curve[top]
    while reach < min(top, len(curve) - 1 - top) and (high[top - reach] and high[top + reach]):
        reach += 1
    if reach == 1:
        return peak_offset(curve, top)
    steps, near = np.arange(-reach, reach + 1), curve[top - reach : top + reach + 1]
    bow = steps**2 - np.mean(steps**2)
    slope, bend = steps @ near / (steps @ steps), bow @ near / (bow @ bow)
    return float(np.clip(-slope / (2 * bend), -1, 1)) if bend < 0 else 0.0


def rival_of(curve: Array, top: int, base: float) -> int | None:
    """The highest other peak that comes near the best one, with heights counted from `base`."""
    heights = curve - base
    valleys = np.concatenate(
        [np.minimum.accumulate(heights[top::-1])[:0:-1], np.minimum.accumulate(heights[top:])]
    )
    rivals = (heights >= RIVAL * heights[top]) & (valleys < _VALLEY * heights)
    return int(np.where(rivals, heights, -np.inf).argmax()) if rivals.any() else None


def lag_error(statistic: Statistic, lags: slice, top: int, seed: int) -> float:
    """Half of a 95% interval of the lag within its own peak, in frames.

    It is the larger of two: how far the peak moves when the pieces are drawn anew, and when the
    scores at other shifts, which are chance, are added to it. It also spans the pull of a hum.
    """
    rng, count = np.random.default_rng([seed, 2]), lags.stop - lags.start
    parts = statistic.parts(lags.start + top)
    whole = parts.sum(axis=0)
    curve = whole[lags]
    low = np.flatnonzero(curve < curve[top] / 3)
    first, last = low[low < top].max(initial=0), low[low > top].min(initial=count - 1)
    away = np.delete(whole, np.s_[lags.start + first : lags.start + last + 1])
    starts = rng.integers(len(away), size=(_RESAMPLES, 1))
    trials = [curve + away.take(starts + np.arange(count), mode="wrap")]
    if (pieces := len(parts)) >= _ENOUGH_TO_RESAMPLE:
        weights = rng.multinomial(pieces, np.full(pieces, 1 / pieces), _RESAMPLES)
        # Widened as Student's t is, since the spread of so few pieces is itself uncertain.
        trials.append(curve + (1 + 2 / pieces) * (weights - 1) @ parts[:, lags])
    best, errors = top + centre_of_peak(curve, top), []
    for curves in trials:
        tops = first + curves[:, first : last + 1].argmax(axis=1)
        moved = tops + np.array(list(map(centre_of_peak, curves, tops))) - best
        errors.append(np.quantile(np.abs(moved), 0.95))
    errors.append(_pull_of_hum(parts, lags.start + best, rng))
    return float(np.hypot(max(errors), _FINEST))


def _pull_of_hum(parts: Array, peak: float, rng: np.random.Generator) -> float:
    """How far a peak may lie from the source's lag, if it is one tooth of a quick rhythm's comb.

    A hum lays its comb over the source's broad peak, and the highest tooth is the hum's own lag.
    Smoothing over a whole period takes the comb away.
    """
    from scipy.ndimage import uniform_filter1d

    whole, shifts = parts.sum(axis=0), np.arange(parts.shape[1])
    slopes = np.diff(whole) * (np.abs(shifts[1:] - peak) > len(shifts) / 16)
    power = np.abs(np.fft.rfft(slopes, _PADDED * len(shifts))) ** 2
    line = int(power.argmax())
    around = power[max(0, line - 3 * _PADDED) : line + 3 * _PADDED + 1]
    if line < _FEWEST_TEETH * _PADDED or around.sum() <= _COMB * power.sum():
        return 0.0
    period = max(2, round(2 * _PADDED * len(shifts) / line))  # a trough makes a tooth too
    smooth = uniform_filter1d(uniform_filter1d(parts, period), period, origin=period % 2 - 1)
    weights = rng.multinomial(len(parts), np.full(len(parts), 1 / len(parts)), _RESAMPLES)
    near = np.abs(shifts - peak) <= 3 * period
    humps = (weights @ smooth - np.median(smooth.sum(axis=0)))[:, near]
    humps = (humps - humps.max(axis=1, keepdims=True) / 2).clip(0) + 1e-30
    low, high = np.quantile(humps @ shifts[near] / humps.sum(axis=1) - peak, [0.025, 0.975])
    # Once the hump is off the tooth, the source may lie anywhere up to the next.
    return float(max(-low, high, period / 2 * (low * high > 0)))


def signs_at(plan: Plan, cells: Pairing, window: int, lag: int) -> Array:
    """(cells,): whether the sides rise together around a window: 1, -1, or 0 for neither."""
    x, y = plan.sides[0], plan.sides[1].earlier(lag)
    here, there = x.overlap(y)
    middle = plan.starts[window] + plan.still.first - x.first - here.start
    count = min(_SIGN_FRAMES, here.stop - here.start) // _SIGN_PARTS * _SIGN_PARTS
    if any(side.reader.template.shape[-1] > 1 for side in (x, y)) or count < 2 * _SIGN_PARTS:
        return np.zeros(cells.size, int)
    start = int(np.clip(middle - count // 2, 0, here.stop - here.start - count))
    blocks = []
    for side, rows in ((x, here), (y, there)):
        block = scheduling.run(
            side.blanked.call(slice(rows.start + start, rows.start + start + count))
        )
        values = block.to_numpy()[..., 0].astype(float).reshape(_SIGN_PARTS, -1, *block.shape[1:-1])
        known = np.isfinite(values)
        values = np.where(known, values, 0)
        values -= (
            known * values.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True).clip(1)
        )
        blocks.append(xr.DataArray(values, dims=("time", "feature", *block.dims[1:-1])))
    products = xr.dot(*blocks, dim="feature").transpose("time", *cells.dims).to_numpy()
    total = products.sum(axis=0)
    sure = np.abs(total) > _SIGN_SURE * np.sqrt(_SIGN_PARTS) * products.std(axis=0, ddof=1)
    return np.asarray(np.sign(total) * sure, int).ravel()
