"""The lag between frames, and whether a rhythm leaves it in doubt."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array
from corrkit_compare.sides import sort_of
from corrkit_compare.trials import ASPECTS, SHARPER, CellIndex, Trial

_REFINING_FRAMES = 2000
_REFINING_SAMPLES = 1 << 21
_REPEATS = 0.45  # the autocorrelation, a period later, of a signal that counts as periodic
_FEWEST_CYCLES = 4
_IN_TUNE = 0.1  # how far two periods may be from a whole ratio
_APART = 1.5  # frames, or error bars: nearer lags are the same one
_SLOWEST = 0.15  # seconds a frame: a slower rhythm, such as a pulse or a stride, is itself a source
_AS_GOOD = 0.8  # of the best score


def _cell(stream: xr.DataArray, place: CellIndex) -> xr.DataArray:
    return stream.isel(place, missing_dims="ignore", drop=True)


def refined(trial: Trial, best: CellIndex, lag: float) -> float:
    """The best lag near `lag`, found by extracting the faster side anew on a moved clock."""
    from scipy.optimize import minimize_scalar

    job, recipe, step = trial.job, trial.job.recipe, trial.job.clock.step
    chains, streams = (recipe.x, recipe.y), trial.streams
    rates = [0 if sort_of(job, chain) == "video" else job.open(chain).rate for chain in chains]
    side = int(rates[1] >= rates[0])
    as_extracted = not (recipe.streams_read or recipe.measure.directed)
    if rates[side] * step < 1.5 or trial.at_the_edge or not as_extracted:
        return lag
    whole = job.clock.between(*streams[0]["time"].to_numpy()[[0, -1]])
    count = min(len(whole), _REFINING_FRAMES, int(_REFINING_SAMPLES / (rates[side] * step)))
    count = max(count, min(len(whole), 200))
    agreement = trial.evidence.by_time.sel(lag=lag, method="nearest")
    windows = max(1, len(agreement) * count // len(whole))
    first = np.convolve(agreement, np.ones(windows), "valid").argmax() / len(agreement)
    start = min(int(first * len(whole)), len(whole) - count)
    clock = whole[start : start + count]
    still = _cell(streams[1 - side][start : start + count], best).to_numpy()
    place = [best[dim] for dim in streams[side].dims[1:-1]]
    window = min(count // 2, corrkit.frames(recipe.window, step))

    def cost(candidate: float) -> float:
        moved = replace(
            clock, origin=clock.origin + (candidate if side else trial.shift - candidate)
        )
        stream = corrkit.extract(job.open(chains[side]), *chains[side].steps, clock=moved)
        cell = stream.isel(dict(zip(stream.dims[1:-1], place, strict=True))).to_numpy()
        x, y = (still, cell) if side else (cell, still)
        scores = corrkit.correspond(x, y, recipe.measure, window, rate=clock.rate)
        mean = float(scores.fillna(0).mean())
        return -abs(mean) if recipe.measure.signed else -mean

    options = {"xatol": max(0.2 / rates[side], step / 200), "maxiter": 8}
    bounds = lag - 0.75 * step, lag + 0.75 * step
    return float(minimize_scalar(cost, bounds=bounds, method="bounded", options=options).x)  # type: ignore[call-overload]


def _centred(trial: Trial, place: CellIndex) -> list[Array]:
    samples = (corrkit.sample_of(_cell(stream, place)) for stream in trial.streams)
    return [(sample - sample.mean("time")).fillna(0).to_numpy() for sample in samples]


def _period(values: Array) -> float | None:
    """The frames after which a centred series (time, feature) is much the same again."""
    power = (np.abs(np.fft.rfft(values, 2 * len(values), axis=0)) ** 2).sum(axis=1)
    likeness = np.fft.irfft(power)[: len(values) // _FEWEST_CYCLES]
    if not likeness.size or likeness.min() >= 0:
        return None
    later = np.where(np.minimum.accumulate(likeness) < 0, likeness / likeness[0], 0)
    peaks = (later > np.roll(later, 1)) & (later >= np.append(later[1:], np.inf))
    if not (tops := np.flatnonzero(peaks & (later > max(_REPEATS, 0.7 * later.max())))).size:
        return None
    return float(tops[0] + corrkit.peak_offset(likeness, int(tops[0])))


def shared_period(trial: Trial, pair: CellIndex) -> tuple[float, CellIndex] | None:
    """The seconds after which both cells of a pair repeat, if they do, and the aspects that do."""
    levels = pair | {
        dim: 0 for dim in ASPECTS if dim in pair
    }  # an envelope may repeat twice a cycle
    for place in (levels, pair):
        x, y = map(_period, _centred(trial, place))
        if x and y and abs((ratio := max(x, y) / min(x, y)) - round(ratio)) < _IN_TUNE:
            return max(x, y) * trial.job.clock.step, place
    return None


def _peaks(scores: Array) -> Array:
    """The places of the peaks that are about as high as the highest."""
    padded = np.pad(scores, 1, constant_values=np.inf)
    tops = np.flatnonzero((scores >= padded[:-2]) & (scores > padded[2:]))
    return np.asarray(tops[scores[tops] >= _AS_GOOD * scores.max()])


def own_rival(curve: xr.DataArray, lag: float) -> float | None:
    """Another lag at which one pair's own curve (lag,) peaks about as high."""
    lags, scores = curve["lag"].to_numpy(), curve.to_numpy()
    nearest = np.abs(lags - lag).argmin()
    others = [top for top in _peaks(scores) if abs(top - nearest) > _APART]
    return float(lags[max(others, key=scores.__getitem__)]) if others else None


def stands_out(trial: Trial, place: CellIndex) -> bool:
    """Whether one lag fits a pair clearly better than any other."""
    return len(_peaks(trial.evidence.z.isel(place).to_numpy())) < 2


def nearest_peak(trial: Trial, place: CellIndex) -> float:
    """Of lags that fit about equally well, the smallest; and in phase rather than upside down."""
    curve = trial.evidence.z.isel(place)
    lags, scores = curve["lag"].to_numpy(), curve.to_numpy()
    if not (tops := _peaks(scores)).size:
        return float(lags[scores.argmax()])
    x, y = _centred(trial, place)

    def rank(top: int) -> tuple[bool, float]:
        alike = (
            x.shape == y.shape
            and (
                x * np.roll(y, round((trial.shift - lags[top]) / trial.job.clock.step), axis=0)
            ).sum()
            > 0
        )
        return not alike, abs(lags[top])

    top = int(min(tops, key=rank))
    return float(lags[top] + corrkit.peak_offset(scores, top) * trial.job.clock.step)


def _channels(place: CellIndex) -> CellIndex:
    return {dim: at for dim, at in place.items() if dim not in ASPECTS}


def beneath_the_hum(
    trials: list[Trial], sharp: Trial, best: CellIndex, period: float
) -> Trial | None:
    """A trial that is too slow to hold a shared rhythm, and finds the same relation without it.

    The rhythm is then a hum on top of the source, and pulls any faster trial's lag to its own.
    """
    for trial in sorted(trials, key=lambda each: (each.job.clock.step, each.whitened)):
        evidence, step = trial.evidence, trial.job.clock.step
        found = (evidence.p_value or 1) * len(trials) <= evidence.search.level
        same = _channels(trial.best) == _channels(best)
        same &= abs(evidence.lag - sharp.evidence.lag) < period + step
        strong = found and trial.height >= SHARPER * sharp.height
        if period / 2 < step < _SLOWEST and strong and same:
            return trial
    return None


def rival(trials: list[Trial], reported: Trial, best: CellIndex, lag: float) -> float | None:
    """Another lag that fits the same channels nearly as well, in any trial about as strong."""
    level, own = reported.evidence.search.level / len(trials), reported.evidence
    others = [(own.lag, reported), (own.rival, reported)] + [
        (trial.evidence.lag, trial)
        for trial in trials
        if (trial.evidence.p_value or 1) <= level and trial.strength >= _AS_GOOD * reported.strength
    ]
    for other, trial in others:
        blur = max(trial.job.clock.step, reported.job.clock.step, trial.evidence.lag_error)
        if other is not None and abs(other - lag) > _APART * blur and _fits(trial, best, other):
            return other
    several = any(own.z.sizes[dim] > 1 for dim in _channels(best))
    return own_rival(own.z.isel(best), lag) if several else None


def _fits(trial: Trial, best: CellIndex, lag: float) -> bool:
    """Whether the evidence at a lag is that of some channels, and not of another pair."""
    z, channels = trial.evidence.z, _channels(best)
    if abs(z["lag"] - lag).min() > trial.job.clock.step:  # a far lag's scores are not kept
        return all(z.sizes[dim] == 1 for dim in channels)
    there = z.sel(lag=lag, method="nearest")
    return bool(there.isel(channels).max() >= _AS_GOOD * there.max())


def upright(trials: list[Trial], best: CellIndex, lag: float, period: float) -> float | None:
    """Within half a period of an inverse match, the lag at which two rhythms best rise together."""
    plain = next(trial for trial in trials if not trial.whitened)
    x, y = _centred(plain, best | {dim: 0 for dim in ASPECTS if dim in best})
    step, (low, high) = plain.job.clock.step, plain.evidence.searched
    ends = max(low, lag - period / 2), min(high, lag + period / 2)
    shifts = np.arange(*(round((end - plain.shift) / step) for end in ends))
    if x.shape != y.shape or len(shifts) < 3:
        return None
    likeness = np.array([(x * np.roll(y, -shift, axis=0)).sum() for shift in shifts])
    top = int(likeness.argmax())
    other = plain.shift + (shifts[top] + corrkit.peak_offset(likeness, top)) * step
    return float(other) if likeness[top] > 0 and abs(other - lag) > _APART * step else None
