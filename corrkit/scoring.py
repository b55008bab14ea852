"""Scores over time: of each window, and of each frame."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from corrkit import engine
from corrkit.alignment import Pair, window_frames
from corrkit.clock import Span, window_centres
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure, as_measure
from corrkit.scorer import Scorer, score_dtype
from corrkit.streams import frame_bytes, joined, lazy_stream

_WINDOWS_PER_BLOCK = 8  # so that the overlap between blocks costs little


def correspond(
    x: Any,
    y: Any,
    measure: CorrespondenceMeasure | str = "trace",
    window: Span = 25,
    *,
    rate: float | None = None,
) -> xr.DataArray:
    """Score every window of two streams, in every cell.

    Parameters
    ----------
    x, y : DataArray or array
        Shaped (time, *cells, feature). Cell dims broadcast by name. Streams with different
        times are first put on one clock. NaN spoils the windows that hold it, and no others.
    measure : CorrespondenceMeasure or str
    window : int or str
        A number of frames, or a duration such as ``"2s"``.
    rate : float, optional
        Frames per second of plain arrays, whose times are otherwise row numbers. Streams are
        resampled to it.

    Returns
    -------
    DataArray
        (time, *cells): a row for each full window, at its centre. Dask-backed if an input is.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(100, 3))
    >>> correspond(x, np.stack([x**2, x[::-1]], axis=1), "trace", window=25).shape
    (76, 2)
    """
    chosen = as_measure(measure)
    pair = Pair.of(x, y, rate, even=isinstance(window, str))
    size = window_frames(window, pair.step, chosen)
    pair.require(size)
    scores = _window_scores(pair, chosen, size)
    zero = {key: pair.x.attrs[key] for key in ("time_zero",) if key in pair.x.attrs}
    return scores.rename("score").assign_attrs(zero, measure=chosen.describe()["name"], window=size)


def _window_scores(pair: Pair, measure: CorrespondenceMeasure, window: int) -> xr.DataArray:
    most = engine.BLOCK_BYTES // pair.frame_bytes
    if most < 2 * window and pair.cells.size > 1 and not measure.state:
        # Too many cells for one block to hold a few windows: take half of them at a time.
        count, dim = max(zip(pair.cells.shape, pair.cells.dims, strict=True), key=lambda c: c[0])
        halves = [pair.part({dim: half}) for half in (slice(count // 2), slice(count // 2, None))]
        scores = [_window_scores(half, measure, window) for half in halves]
        return xr.concat(scores, dim, coords="minimal", compat="override")

    lazy = pair.x.chunks is not None or pair.y.chunks is not None
    scorer = (
        engine.lazy_task(pair.calibration(measure, window))
        if lazy
        else pair.scorer(measure, window)
    )
    count = len(pair) - window + 1
    tiny = count * pair.cells.size * window < 1 << 22 or count < _WINDOWS_PER_BLOCK * window
    blocks = (
        [slice(0, count)] if tiny else engine.blocks(count, max(most, _WINDOWS_PER_BLOCK * window))
    )
    tasks = [
        functools.partial(
            Scorer.slide, scorer, pair.x.variable[rows], pair.y.variable[rows], window
        )
        for rows in (slice(some.start, some.stop + window - 1) for some in blocks)
    ]
    if lazy:
        import dask.array as da

        dtype, cells = score_dtype(pair.x, pair.y), pair.cells.size
        values = da.concatenate(
            [
                da.from_delayed(engine.lazy_task(task), (rows.stop - rows.start, cells), dtype)
                for task, rows in zip(tasks, blocks, strict=True)
            ]
        )
    else:
        values = joined(list(engine.gather(tasks)))
    return pair.cells.label(values, time=window_centres(pair.times, window))


def _lagged(x: Any, y: Any, lag: int) -> Pair:
    """The pair with y moved `lag` frames earlier, on x's times."""
    pair = Pair.of(x, y, None)
    pair.require(abs(lag) + 1)
    here, there = (slice(max(0, shift), len(pair) + min(0, shift)) for shift in (-lag, lag))
    return replace(pair, x=pair.x[here], y=pair.y[there], times=pair.times[here])


def _blank_frame(pair: Pair) -> xr.DataArray:
    return pair.cells.label(np.zeros(pair.cells.size, score_dtype(pair.x, pair.y)))


def _slide_rows(scorer: Scorer, x: xr.Variable, y: xr.Variable, window: int, rows: slice) -> Array:
    span = slice(rows.start, rows.stop + window - 1)
    return scorer.slide(x[span], y[span], window).reshape(-1, *scorer.pairing.shape)


def window_scores(
    x: Any, y: Any, measure: CorrespondenceMeasure | str, window: Span, lag: int = 0
) -> xr.DataArray:
    """As `correspond` with y `lag` frames late, but computing only the rows that are read."""
    chosen, pair = as_measure(measure), _lagged(x, y, lag)
    size = window_frames(window, pair.step, chosen)
    pair.require(size)
    clock = replace(pair.clock, origin=window_centres(pair.times[:size], size)[0])
    sides = pair.x.variable, pair.y.variable
    compute = functools.partial(_slide_rows, pair.scorer(chosen, size), *sides, size)
    return lazy_stream(compute, clock[: len(pair) - size + 1], _blank_frame(pair))


def _windows_at(
    starts: Array, window: int, x: xr.Variable, y: xr.Variable
) -> Iterator[tuple[int, Array, Array]]:
    """Each start with both sides' windows, read a few at a time to bound the memory."""
    count = max(2, engine.BLOCK_BYTES // 3 // (window * (frame_bytes(x) + frame_bytes(y))))
    for first in range(0, len(starts), count):
        some = starts[first : first + count].tolist()
        a, b = (side[some[0] : some[-1] + window].to_numpy() for side in (x, y))
        for start in some:
            held = slice(start - some[0], start - some[0] + window)
            yield start, a[held], b[held]


def _contribution_rows(
    scorer: Scorer, x: xr.Variable, y: xr.Variable, window: int, rows: slice
) -> Array:
    hops = -(-(len(x) - window) // (3 * window // 4))
    starts = np.linspace(0, len(x) - window, hops + 1).round().astype(int)
    starts = starts[(starts < rows.stop) & (starts + window > rows.start)]
    span = slice(starts[0], starts[-1] + window)
    totals, weights = np.zeros((2, span.stop - span.start, scorer.pairing.size))
    taper = np.hanning(window + 2)[1:-1, None]
    for start, a, b in _windows_at(starts, window, x, y):
        held = slice(start - span.start, start - span.start + window)
        shares = scorer.contributions(a, b)
        known = np.isfinite(shares)
        totals[held] += np.where(known, shares, 0) * (taper * window)
        weights[held] += known * taper
    scores = np.divide(totals, weights, out=np.full_like(totals, np.nan), where=weights > 0)
    wanted: Array = scores[rows.start - span.start : rows.stop - span.start]
    return wanted.reshape(-1, *scorer.pairing.shape)


def frame_scores(
    x: Any, y: Any, measure: CorrespondenceMeasure | str, window: Span, lag: int = 0
) -> xr.DataArray:
    """Each frame's contribution to the windows around it, above chance, with y `lag` frames late.

    A lazy DataArray (time, *cells) on x's times, whose mean over a window is about that window's
    score less what a wrong lag would give. It is sharper in time than `correspond`. The window
    shrinks to fit a short recording.
    """
    chosen, pair = as_measure(measure), _lagged(x, y, lag)
    pair.require(chosen.shortest_window)
    size = min(len(pair), window_frames(window, pair.step, chosen))
    sides = pair.x.variable, pair.y.variable
    compute = functools.partial(_contribution_rows, pair.scorer(chosen, size), *sides, size)
    return lazy_stream(compute, pair.clock, _blank_frame(pair))
