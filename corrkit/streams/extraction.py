"""Turn a signal into a stream, with a chain of extractors."""

from __future__ import annotations

import functools
import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import InputError
from corrkit.interfaces.component import Array, build
from corrkit.interfaces.extractor import FeatureExtractor
from corrkit.interfaces.modality import ArraySignal, Signal
from corrkit.streams.arrays import as_stream, in_seconds
from corrkit.streams.blocks import concatenated, row_bytes, template_of, times_of, zeros_like
from corrkit.streams.online import OnlineExtractor
from corrkit.streams.readers import Computed, Reader, reader_of
from corrkit.streams.resampling import Resample
from corrkit.streams.steps import run_steps, split_chain
from corrkit.timebase.clock import Clock, common_clock
from corrkit.timebase.dates import Epoch

_SAMPLE_TIME = "sample_time"
_MONTH = 27 * 86_400  # seconds


def _frames(online: OnlineExtractor, pieces: Any) -> xr.DataArray:
    frames = [*map(online.push, pieces), online.finish()]
    return concatenated([some for some in frames if some is not None])


def _signal_rows(
    extractor: FeatureExtractor, clock: Clock, signal: Signal, rows: slice
) -> xr.DataArray:
    online = OnlineExtractor(extractor, clock[rows], signal.rate)
    return _frames(online, signal.pieces(*online.wanted))


def _array_rows(
    extractor: FeatureExtractor, clock: Clock, rate: float, samples: Reader, rows: slice
) -> xr.DataArray:
    """`samples` is the part that `_sample_rows` chose, or all of them."""
    block = samples.read(samples.held)
    block = block.assign_coords(time=block[_SAMPLE_TIME].variable).drop_vars(_SAMPLE_TIME)
    return _frames(OnlineExtractor(extractor, clock[rows], rate), [block])


def _sample_rows(
    extractor: FeatureExtractor, clock: Clock, rate: float, times: Array, rows: slice
) -> slice:
    wanted = OnlineExtractor(extractor, clock[rows], rate).wanted
    return slice(*np.searchsorted(times, wanted).tolist())


def extracted(signal: Signal, extractor: FeatureExtractor, clock: Clock) -> Reader:
    """The reader of what one extractor makes of a signal. One frame is made, to see its shape."""
    samples_each = math.ceil(signal.rate * clock.step)
    if not isinstance(signal, ArraySignal) or type(signal).read is not ArraySignal.read:
        template = template_of(_signal_rows(extractor, clock, signal, slice(0, 1)))
        held = 0
        if type(signal).pieces is Signal.pieces:  # a block's samples then come all at once
            held = samples_each * row_bytes(signal.read(signal.start, signal.start))
        return Computed(template, clock, _signal_rows, (extractor, clock, signal), input_bytes=held)

    times = times_of(signal.samples)
    numbered = signal.samples.assign_coords({_SAMPLE_TIME: ("time", times)})
    samples = reader_of(numbered, Clock(0.0, 1.0, len(times)))
    reach = functools.partial(_sample_rows, extractor, clock, signal.rate, times)
    probe = signal.samples[reach(slice(0, 1))]
    if probe.chunks is not None:  # zeros show the shape as well, and compute nothing
        probe = zeros_like(template_of(probe), times_of(probe))
    with warnings.catch_warnings(action="ignore"):
        first = _frames(OnlineExtractor(extractor, clock[:1], signal.rate), [probe.compute()])
    inputs = extractor, clock, signal.rate, samples
    held = (samples_each - 1) * samples.row_bytes
    return Computed(template_of(first), clock, _array_rows, inputs, reach, held)


def _as_signal(given: Any, clock: Clock | None) -> Signal:
    """A signal whose dates, if it has any, count from the clock's epoch or else its own start."""
    epoch = clock.epoch if clock is not None else None
    if isinstance(given, Signal):
        if epoch is None or given.epoch == epoch:
            return given
        if not isinstance(given, ArraySignal) or given.epoch is None:
            raise InputError("the clock's times are dates and the signal's are not")
        given = given.samples.assign_coords(time=given.epoch.dates(times_of(given.samples)))
    samples = given if isinstance(given, xr.DataArray) else as_stream(given, "the signal")
    if "time" not in samples.indexes:
        raise InputError("the signal needs a coordinate called 'time', to say when each sample is")
    epoch = epoch or Epoch.of(samples.indexes["time"])
    signal = ArraySignal(in_seconds(samples.transpose("time", ...), epoch))
    signal.epoch = epoch
    return signal


def extract(
    signal: Signal | xr.DataArray, *steps: FeatureExtractor | str, clock: Clock | None = None
) -> xr.DataArray:
    """Turn a signal into a stream of features, with a chain of extractors.

    Parameters
    ----------
    signal : Signal, DataArray or pandas object
        From `Modality.open`, or samples with a ``time`` coordinate in seconds or dates.
    *steps : FeatureExtractor or str
        The chain, in order. Only the first may read samples; without such a step the samples
        are resampled. No step reaches across the start of a segment.
    clock : Clock, optional
        The times of the frames, such as `clock_of` another stream. By default, the signal's own.

    Returns
    -------
    DataArray
        Dask-backed, with dims ``(time, *cells, feature)``, and dated if the signal is. Only the
        sample that a step such as ``standardize`` calibrates on is computed now.

    Examples
    --------
    >>> samples = xr.DataArray([1.0, 2.0, 4.0, 8.0], {"time": [0.0, 0.1, 0.2, 0.3]})
    >>> extract(samples, "difference").values.ravel()
    array([1. , 1.5, 3. , 4. ])
    """
    first, rest = split_chain([build(FeatureExtractor, step) for step in steps])
    source = _as_signal(signal, clock)
    by_calendar = isinstance(source, ArraySignal) and source.epoch and source.rate < 1 / _MONTH
    if clock is None and by_calendar and isinstance(first, Resample):
        assert isinstance(source, ArraySignal)
        assert source.epoch
        # Months and years differ in length, and each is still one frame.
        if (own := Clock.fit(times := times_of(source.samples))) is not None:
            frames = reader_of(as_stream(source.samples), own)
            return run_steps(frames, rest)[0].to_stream(source.epoch.dates(times))
    ticks = clock or common_clock(source, source, phases=(first.phase, first.phase))
    ticks = replace(ticks, epoch=source.epoch)
    return run_steps(extracted(source, first, ticks), rest)[0].to_stream()
