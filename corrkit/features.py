"""Run extractors: over a signal, and over a stream."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import xarray as xr

from corrkit.clock import Clock, common_clock
from corrkit.errors import InputError, UsageError
from corrkit.feed import Feed
from corrkit.interfaces.component import Array, build
from corrkit.interfaces.extractor import FeatureExtractor, StreamStep
from corrkit.interfaces.modality import ArraySignal, Signal
from corrkit.resampling import Resample
from corrkit.streams import (
    Rows,
    as_stream,
    first_date,
    in_seconds,
    joined,
    lazy_stream,
    like,
    sample_of,
)


def _extract_rows(
    signal: Signal, extractor: FeatureExtractor, clock: Clock, rows: slice
) -> list[xr.DataArray]:
    feed = Feed(extractor, clock[rows], signal.rate)
    frames = [feed.push(piece) for piece in signal.pieces(*feed.wanted)]
    assert feed.held is not None, "Signal.pieces must yield at least one piece"
    frames.append(feed.push(feed.held[:0], last=True))
    return [some for some in frames if some is not None]


def _extract_values(signal: Signal, step: FeatureExtractor, clock: Clock, rows: slice) -> Array:
    return joined(_extract_rows(signal, step, clock, rows))


def extracted(signal: Signal, extractor: FeatureExtractor, clock: Clock) -> xr.DataArray:
    """The lazy stream of one extractor over a signal."""
    frame = _extract_rows(signal, extractor, clock, slice(0, 1))[0][0]
    return lazy_stream(functools.partial(_extract_values, signal, extractor, clock), clock, frame)


def _transform_rows(source: Rows, steps: Sequence[StreamStep], rows: slice) -> xr.DataArray:
    step = source.clock.step
    before, after = (sum(sides) for sides in zip(*(s.margin(step) for s in steps), strict=True))
    block = source.read(slice(rows.start - before, rows.stop + after))
    for each in steps:
        block = each.transform(block, step)
    first = min(before, rows.start)
    return block[first : first + rows.stop - rows.start]


def _transformed(source: Rows, steps: Sequence[StreamStep]) -> xr.DataArray:
    if not steps:
        return like(source.frame, source.variable, source.clock.times)
    compute = functools.partial(_transform_rows, source, tuple(steps))
    return lazy_stream(compute, source.clock, compute(slice(0, 1))[0])


def calibrated(stream: xr.DataArray, steps: Iterable[StreamStep]) -> list[StreamStep]:
    """The steps of a chain, each calibrated on what the ones before it make of `stream`."""
    source, ready = Rows.of(stream), list[StreamStep]()
    for step in steps:
        sample = sample_of(_transformed(source, ready)) if step.needs_calibration else None
        ready.append(step if sample is None else step.with_state(step.calibrate(sample)))
    return ready


def transformed(stream: xr.DataArray, steps: Iterable[StreamStep]) -> xr.DataArray:
    """The lazy stream that a chain of steps makes of an evenly spaced one."""
    return _transformed(Rows.of(stream), calibrated(stream, steps))


def split_chain(steps: Sequence[FeatureExtractor]) -> tuple[FeatureExtractor, list[StreamStep]]:
    """The step that reads the signal, which is `Resample` unless one is given, and the others."""
    reads = bool(steps) and not isinstance(steps[0], StreamStep)
    rest = steps[1:] if reads else steps
    for step in rest:
        if not isinstance(step, StreamStep):
            raise UsageError(f"{step.name!r} reads the signal itself, so it must be the first step")
    return steps[0] if reads else Resample(), [s for s in rest if isinstance(s, StreamStep)]


def _as_signal(samples: Any) -> Signal:
    if not isinstance(samples, xr.DataArray):
        samples = as_stream(samples, "the signal")
    if "time" not in samples.indexes:
        raise InputError("the signal needs a coordinate called 'time', to say when each sample is")
    return ArraySignal(in_seconds(samples.transpose("time", ...), first_date(samples)))


def extract(
    signal: Signal | xr.DataArray, *steps: FeatureExtractor | str, clock: Clock | None = None
) -> xr.DataArray:
    """The lazy stream that a chain of extractors makes of a signal.

    Parameters
    ----------
    signal : Signal or DataArray
        From `Modality.open`, or samples with a ``time`` coordinate in seconds.
    steps : FeatureExtractor or str
        The chain, in order.
    clock : Clock, optional
        The frames' times, such as `clock_of` another stream. By default, the signal's own rate.
    """
    interface: Any = FeatureExtractor
    first, rest = split_chain([build(interface, step) for step in steps])
    source = signal if isinstance(signal, Signal) else _as_signal(signal)
    ticks = clock or common_clock(source, source, phases=(first.phase, first.phase))
    return transformed(extracted(source, first, ticks), rest)
