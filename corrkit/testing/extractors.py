"""The contract of a feature extractor."""

from __future__ import annotations

import itertools

import numpy as np
import xarray as xr

from corrkit.interfaces.component import Array, build
from corrkit.interfaces.extractor import FeatureExtractor, StreamStep
from corrkit.interfaces.modality import ArraySignal, Signal
from corrkit.streams.arrays import as_stream, clock_of
from corrkit.streams.extraction import extracted
from corrkit.streams.online import OnlineExtractor
from corrkit.streams.readers import reader_of
from corrkit.streams.steps import transformed
from corrkit.testing.assertions import (
    check_component,
    promise,
    require,
    require_equal,
    require_plain,
    sent,
)
from corrkit.timebase.clock import Clock, common_clock

_RATE = 25.0
_FRAMES = 40  # beyond the context on either side


def check_extractor(
    extractor: FeatureExtractor | str,
    signal_or_stream: Signal | xr.DataArray | None = None,
    *,
    tolerance: float = 1e-4,
) -> None:
    """Check that frames depend on their stated context alone, however the samples arrive.

    Parameters
    ----------
    extractor : FeatureExtractor or str
    signal_or_stream : Signal or DataArray, optional
        A few seconds of what it reads. By default positive noise: a grid
        ``(time, y, x, feature)`` at 25 Hz for a `StreamStep`, otherwise ``(time, channel)``
        at 200 Hz.
    tolerance : float
        How far two computations of a frame may differ, as a fraction of the largest value.
    """
    chosen = build(FeatureExtractor, extractor)
    check_component(chosen)
    given = _noise_for(chosen) if signal_or_stream is None else signal_or_stream
    signal = ArraySignal(given) if isinstance(given, xr.DataArray) else given
    if isinstance(chosen, StreamStep):
        samples = as_stream(signal.read(-np.inf, np.inf))
        clock, chosen = clock_of(samples), _calibrated(chosen, samples)
    else:
        clock = common_clock(signal, signal, max_rate=_RATE, phases=(chosen.phase,) * 2)
        with promise(chosen, "context must give two numbers of seconds, neither below 0"):
            context = chosen.context(clock.step, 1 / signal.rate)
            require(len(context) == 2 and min(context) >= 0, f"it gave {context}")
        clock = clock[: _FRAMES + 2 * round(sum(context) / clock.step)]
        samples = signal.read(-np.inf, clock.stop + context[1] + 1)
    _check_frames(chosen, samples, signal.rate, clock, tolerance)


def _noise_for(extractor: FeatureExtractor) -> xr.DataArray:
    rng, stream = np.random.default_rng(0), isinstance(extractor, StreamStep)
    rate = _RATE if stream else 8 * _RATE
    seconds = 2 * sum(extractor.context(1 / _RATE, 1 / rate)) + _FRAMES / _RATE
    times = np.arange(round(seconds * rate)) / rate
    if not stream:
        values = rng.uniform(0.1, 2, (len(times), 3))
        return xr.DataArray(values, {"time": times, "channel": ["a", "b", "c"]})
    values = rng.uniform(0.1, 2, (len(times), 5, 6, 4))
    grid = {"time": times, "y": (np.arange(5) + 0.5) / 5, "x": (np.arange(6) + 0.5) / 6}
    return xr.DataArray(values, grid, ("time", "y", "x", "feature"))


def _with_gap(samples: xr.DataArray, row: int) -> xr.DataArray:
    holed = samples.to_numpy().copy()
    holed[row] = np.nan
    return samples.copy(data=holed)


def _calibrated(step: StreamStep, stream: xr.DataArray) -> StreamStep:
    if not step.needs_calibration:
        return step
    with promise(step, "calibrate must give plain arrays, and leave its sample unchanged"):
        sample = stream.copy(deep=True)
        ready = step.with_state(step.calibrate(sample))
        require_plain(ready.state)
        require_equal(sample, stream, 0)
    with promise(step, "calibrate must pass over NaN"):
        holed = step.with_state(step.calibrate(_with_gap(stream.astype(float), len(stream) // 2)))
        source = reader_of(stream, clock_of(stream))
        clean, found = (np.isfinite(transformed(source, s).load().values) for s in (ready, holed))
        require(found[clean].all(), "one missing frame in the sample spoils the others")
    return ready


def _frames(extractor: FeatureExtractor, samples: xr.DataArray, rate: float, clock: Clock) -> Array:
    """The frames in one call, which sees all the samples."""
    frames = as_stream(extractor.extract(samples.assign_attrs(rate=rate), clock), "the result")
    require(len(frames) == len(clock), f"it gave {len(frames)} frames for {len(clock)} ticks")
    return frames.to_numpy()


def _check_frames(
    extractor: FeatureExtractor, samples: xr.DataArray, rate: float, clock: Clock, tolerance: float
) -> None:
    with promise(extractor, "it must give a frame for each tick"):
        block = samples.copy(deep=True)
        whole = _frames(extractor, block, rate, clock)
        require(np.isfinite(whole).any(), "every value is missing")
    with promise(extractor, "it must leave its block unchanged"):
        require_equal(block, samples, 0)
    with promise(extractor, "a pickled copy must give the same frames"):
        require_equal(_frames(sent(extractor), samples, rate, clock), whole, tolerance)

    count = len(clock)
    with promise(extractor, "frames must not depend on chunking (is the context too short?)"):
        lazy = (
            transformed(reader_of(samples, clock), extractor)
            if isinstance(extractor, StreamStep)
            else extracted(ArraySignal(samples, rate), extractor, clock)
        )
        cuts = sorted({0, 1, count // 3, count // 2, count // 2 + 1, count - 1, count})
        chunks = [
            lazy.load(slice(start, stop)).to_numpy() for start, stop in itertools.pairwise(cuts)
        ]
        require_equal(np.concatenate(chunks), whole, tolerance)
    with promise(extractor, "live frames must equal batch frames"):
        online, size = (
            OnlineExtractor(extractor, clock, rate),
            max(1, round(2.6 * clock.step * rate)),
        )
        pushed = [online.push(samples[at : at + size]) for at in range(0, len(samples), size)]
        pushed.append(online.finish())
        require_equal(np.concatenate([p for p in pushed if p is not None]), whole, tolerance)

    if samples.dtype.kind == "f":
        with promise(extractor, "NaN must spoil only the frames whose context holds it"):
            times = samples["time"].to_numpy()
            row = int(np.searchsorted(times, clock.times[count // 2]))
            before, after = extractor.context(clock.step, 1 / rate)
            ahead = times[row] - clock.times
            away = (ahead > after + 0.5 / rate) | (-ahead > before + 0.5 / rate)
            holed = _frames(extractor, _with_gap(samples, row), rate, clock)
            require_equal(holed[away], whole[away], tolerance)
    if not isinstance(extractor, StreamStep):
        with promise(extractor, "a block with no samples, as in a gap, must still give frames"):
            shape = _frames(extractor, samples[:0], rate, clock[:2]).shape[1:]
            require(shape == whole.shape[1:], f"each is shaped {shape}, not {whole.shape[1:]}")
