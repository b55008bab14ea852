"""Take out of a stream what other signals explain, at any lags and not only linearly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import InputError
from corrkit.execution import scheduling
from corrkit.interfaces.component import Array
from corrkit.interfaces.modality import ArraySignal
from corrkit.stats.regression import Model, Predictors, components, without_glitches
from corrkit.streams.arrays import as_stream, in_seconds
from corrkit.streams.blocks import joined, times_of
from corrkit.streams.extraction import extracted
from corrkit.streams.readers import Computed, Reader, reader_of
from corrkit.streams.resampling import Resample
from corrkit.timebase.clock import Clock
from corrkit.timebase.dates import Epoch

_MOST_GIVEN, _GIVEN_COMPONENTS = 16, 8  # a signal with more columns counts by its components
_MOST_ALONE = 64  # columns that each choose their own terms; more share those of their components
_FIT_VALUES, _FIT_ROWS = 1 << 24, (1024, 1 << 16)
_RUN = 128  # rows in each stretch of a long recording that is fitted
_FEWEST_ROWS = 32
_EXACT = 1e-5  # of a column's spread: a smaller remainder is rounding


def residuals(x: Any, given: Any, *, rate: float | None = None) -> xr.DataArray:
    """What is left of a stream once other signals have explained what they can.

    Each column is regressed on curved functions of the given signals, at the lags that fit it,
    early or late. It is then divided by the size that they predict for the remainder.

    Parameters
    ----------
    x : DataArray, pandas object or array
        Shaped ``(time, *cells, feature)``.
    given : the same, or a list of them
        Any rates and shapes. Those with no times meet `x` row by row.
    rate : float, optional
        Frames per second of plain arrays.

    Returns
    -------
    DataArray
        A stream like `x`, dask-backed if that is. It is NaN where a given signal that it needs is
        missing, as at the ends by their lags.

    Examples
    --------
    >>> z, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> round(float(residuals(np.roll(z, 3) ** 2 + 0.1 * noise, given=z).std()), 1)
    0.1
    """
    stream = as_stream(x, "x")
    several = isinstance(given, list | tuple) and not any(map(np.isscalar, given[:1]))
    others = [as_stream(each, "given") for each in (given if several else [given])]
    timed = [each for each in (stream, *others) if "time" in each.coords]
    if "time" not in stream.coords:
        times = timed[0].indexes["time"] if timed else np.arange(len(stream)) / (rate or 1)
        stream = _timed(stream, times, "x", "given")
    others = [_timed(each, stream.indexes["time"], "given", "x") for each in others]
    epoch = Epoch.of(*(each.indexes["time"] for each in (stream, *others)))
    own, *signals = (ArraySignal(in_seconds(each, epoch)) for each in (stream, *others))
    if even := Clock.fit(times_of(own.samples)):
        reader, times = reader_of(own.samples, even), stream.indexes["time"]
    else:
        clock = Clock(own.start, 1 / own.rate, 1).between(own.start, own.stop)
        reader, times = extracted(own, Resample(), clock), replace(clock, epoch=epoch).labels
    left = unexplained(reader, [signal.samples for signal in signals])
    result = (left.load() if stream.chunks is None else left.to_stream()).assign_coords(time=times)
    return result if timed or rate else result.drop_vars("time")


def _timed(stream: xr.DataArray, times: Any, what: str, other: str) -> xr.DataArray:
    if "time" in stream.coords:
        return stream
    if len(stream) != len(times):
        counts = f"{what} has {len(stream)} frames and {other} has {len(times)}"
        raise InputError(f"{counts}, with no times to align by")
    return stream.assign_coords(time=times)


def unexplained(reader: Reader, given: Sequence[xr.DataArray]) -> Reader:
    """The reader of `residuals`. The given streams' times are seconds, as its clock's are."""
    if not given:
        raise InputError("given holds no signal")
    columns = np.hstack([_columns(each, reader.clock) for each in given])
    if np.isfinite(columns).all(axis=1).sum() < _FEWEST_ROWS:
        raise InputError(
            f"the given signals share fewer than {_FEWEST_ROWS} frames with the recording"
        )
    predictors = Predictors.of(columns)
    rows, values = _sample(reader)
    alone = values.shape[1] <= _MOST_ALONE
    groups = [slice(at, at + 1) for at in range(values.shape[1])] if alone else [slice(None)]
    fits = [_Fit.of(predictors, rows, values, group) for group in groups]
    terms = {term for fit in fits for model in (fit.level, fit.size) for term in model.terms}
    reach = max((abs(lag) for term in terms for _, lag in term), default=0)
    curves = {curve: predictors.curve(curve) for term in terms for curve, _ in term}
    table = np.column_stack([*curves.values(), np.zeros(len(reader), np.float32)])
    held = reader_of(xr.DataArray(table, dims=("time", "feature")), reader.clock)
    dtype = np.result_type(reader.template.dtype, np.float32)
    inputs = reader, held, list(curves), fits
    return Computed(reader.template.astype(dtype), reader.clock, _left, inputs, (reach, reach))


@dataclass(frozen=True)
class _Fit:
    """The models of some columns' level, and of the logarithm of their remainder's size."""

    columns: slice
    level: Model
    size: Model
    exact: Array

    @classmethod
    def of(cls, predictors: Predictors, rows: Array, sample: Array, columns: slice) -> _Fit:
        values = without_glitches(sample[:, columns])
        level = predictors.fit(rows, values)
        left = np.abs(values - level.predict(predictors.curve, rows))
        usual = _mean(left)
        exact = usual <= _EXACT * _mean(np.abs(values - _mean(values)))
        size = predictors.fit(rows, np.log(np.where(exact, 1, left + 0.02 * usual)))
        return cls(columns, level, size, exact)


def _mean(values: Array) -> Array:
    known = np.isfinite(values)
    return np.asarray(values.sum(axis=0, where=known) / known.sum(axis=0).clip(1))


def _left(
    reader: Reader, held: Reader, names: list[Any], fits: list[_Fit], rows: slice
) -> xr.DataArray:
    block, span = reader.read(rows), held.held
    curves = dict(zip(names, held.read(span).to_numpy().T, strict=False))
    values = block.to_numpy().reshape(len(block), -1).astype(np.result_type(block, np.float32))
    places = np.arange(rows.start, rows.stop) - span.start
    for fit in fits:
        left = values[:, fit.columns] - fit.level.predict(curves.__getitem__, places)
        scale = np.exp(fit.size.predict(curves.__getitem__, places) - fit.size.mean)
        values[:, fit.columns] = left / scale * ~fit.exact
    return block.copy(deep=False, data=values.reshape(block.shape))


def _sample(reader: Reader) -> tuple[Array, Array]:
    """The rows that are fitted, and their values: all, or many short stretches."""
    most = int(np.clip(_FIT_VALUES // np.prod(reader.template.shape[1:]), *_FIT_ROWS))
    rows = np.arange(len(reader))
    if len(reader) > most:
        rows = np.ravel(
            np.linspace(0, len(reader) - _RUN, most // _RUN).astype(int)[:, None] + rows[:_RUN]
        )
    parts = []
    for span, block in zip(reader.blocks, reader.each_block(), strict=True):
        wanted = rows[slice(*np.searchsorted(rows, [span.start, span.stop]))] - span.start
        parts.append(block.to_numpy().reshape(len(block), -1)[wanted])
    return rows, joined(parts).astype(float)


def _columns(given: xr.DataArray, clock: Clock) -> Array:
    """(ticks, few): a signal's values; for a faster one also its swings about its mean."""
    signal = ArraySignal(given)
    reader = reader_of(given, Clock(0.0, 1.0, len(given)))
    sample = scheduling.run(reader.sample()).to_numpy()
    sample = sample.reshape(len(sample), -1).astype(float)
    blocks = (block.to_numpy().reshape(len(block), -1) for block in reader.each_block())
    if sample.shape[1] > _MOST_GIVEN:
        centre, axes = components(sample, _GIVEN_COMPONENTS)
        blocks = (
            np.where(
                np.isfinite(block).any(axis=1)[:, None],
                np.nan_to_num(block - centre, posinf=0, neginf=0) @ axes,
                np.nan,
            )
            for block in blocks
        )
    values = without_glitches(joined(list(blocks)).astype(float))
    if not (values := values[:, np.isfinite(values).any(axis=0)]).size:
        raise InputError("a given signal holds only missing values")
    if signal.rate > 2 * clock.rate:
        values = np.hstack([values, np.abs(values - _mean(values))])
    narrow = xr.DataArray(values, {"time": times_of(given)}, ("time", "feature"))
    return extracted(ArraySignal(narrow, signal.rate), Resample(), clock).load().to_numpy()
