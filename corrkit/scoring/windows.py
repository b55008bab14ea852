"""The score of every sliding window."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import xarray as xr

from corrkit.execution import scheduling
from corrkit.interfaces.measure import CorrespondenceMeasure, as_measure
from corrkit.scoring.scorer import Scorer, calibration, label_scores, scores_template, told
from corrkit.scoring.whole import streams_whole, whole_scores
from corrkit.streams.alignment import Pair, window_frames
from corrkit.streams.blocks import SEGMENT_START, segment_starts
from corrkit.streams.cells import Pairing
from corrkit.streams.readers import Computed, Reader, widened
from corrkit.timebase.clock import window_centres
from corrkit.timebase.durations import Length, is_duration

_WINDOWS_PER_BLOCK = 8  # so that the overlap between blocks costs little
_SMALL_WORK = 1 << 22  # pairs of frames that are not worth sharing between workers


def correspond(
    x: Any,
    y: Any,
    measure: CorrespondenceMeasure | str = "trace",
    window: Length | None = 25,
    *,
    rate: float | None = None,
) -> xr.DataArray:
    """Score every window of two streams, in every cell.

    Parameters
    ----------
    x, y : DataArray, pandas object or array
        Shaped ``(time, *cells, feature)``. Cell dims broadcast by name. Streams with different
        times are first put on one clock.
    measure : CorrespondenceMeasure or str
        What scores a window; see `measure`.
    window : int, str or timedelta
        A number of frames, or a duration such as ``"2s"`` or ``"30d"``. None scores the whole
        recording at once; ``"pearson"`` does so in one pass, and leaves out missing frames.
    rate : float, optional
        Frames per second of plain arrays, whose times are otherwise row numbers. Streams are
        resampled to it.

    Returns
    -------
    DataArray
        ``(time, *cells)``: a row for each full window, labelled at its centre, by date if the
        inputs are dated. It is dask-backed if an input is. A window is NaN if it holds a NaN or
        reaches into another segment. With no window it is ``(*cells)``, in memory.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(100, 3))
    >>> correspond(x, np.stack([x**2, x[::-1]], axis=1), "trace", window=25).shape
    (76, 2)
    """
    chosen = as_measure(measure)
    pair = Pair.of(
        x, y, rate, even=chosen.needs_rate or (window is not None and is_duration(window))
    )
    if window is not None:
        return _scores(pair, chosen, window, pair.lazy)
    pair.require(chosen.shortest_window)
    if streams_whole(chosen):
        return _named(whole_scores(pair, chosen, chosen.shortest_window), chosen, len(pair))
    return _scores(pair, chosen, len(pair), lazy=False).isel(time=0, drop=True)


def window_scores(
    x: Any, y: Any, measure: CorrespondenceMeasure | str, window: Length, lag: int = 0
) -> xr.DataArray:
    """Score every window of two streams at a lag, lazily.

    Parameters
    ----------
    x, y, measure, window
        As for `correspond`.
    lag : int
        The frames by which y is late.

    Returns
    -------
    DataArray
        As from `correspond`, on the times of x, and always dask-backed.
    """
    chosen = as_measure(measure)
    return _scores(Pair.of(x, y).lagged(chosen.shift_for(lag)), chosen, window, lazy=True)


def _scores(pair: Pair, measure: CorrespondenceMeasure, window: Length, lazy: bool) -> xr.DataArray:
    size = window_frames(window, pair.step, measure)
    pair.require(size)
    if spread := told(measure, pair, size).spread_out():
        dim, measures = spread
        each = [_scores(pair, one, size, lazy) for one in measures.values()]
        joined = xr.concat(each, dim, coords="minimal", compat="override")
        return joined.assign_coords({dim: list(measures)}).transpose(..., dim)
    times, tiles = pair.labels(window_centres(pair.times, size)), _tiles(pair, measure, size)
    if tiles and size == len(pair) and streams_whole(measure):  # tiles would each read it all
        cut = (pair.x.segment_starts() | pair.y.segment_starts())[1:].any()
        whole = whole_scores(pair, measure, size + int(cut)).expand_dims(time=times)
        return _named(whole.chunk() if lazy else whole, measure, size)
    parts = (
        [
            pair.part(dict(zip(tiles, tile, strict=True)))
            for tile in itertools.product(*tiles.values())
        ]
        if tiles
        else [pair]
    )
    rows_each = _block_size(parts[0], size)
    scores = []
    for part in parts:
        scorer = calibration(part, measure, size, pair)
        inputs = scorer if lazy else scheduling.run(scorer), size, part.x, part.y
        clock = part.clock[: len(times)]
        reader = Computed(scores_template(part), clock, slide, inputs, (0, size - 1), 0, rows_each)
        scores.append(reader.to_stream(times) if lazy else reader.load().assign_coords(time=times))
    for dim, runs in reversed(tiles.items()):
        groups = (scores[some] for some in scheduling.blocks(len(scores), len(runs)))
        scores = [xr.concat(group, dim, coords="minimal", compat="override") for group in groups]
    return _named(scores[0], measure, size)


def _named(scores: xr.DataArray, measure: CorrespondenceMeasure, window: int) -> xr.DataArray:
    return scores.rename("score").assign_attrs(measure=measure.describe()["name"], window=window)


def _tiles(pair: Pair, measure: CorrespondenceMeasure, window: int) -> dict[Any, list[slice]]:
    """Equal runs along the longest cell dims, if a block cannot hold two windows of all cells."""
    sizes, tiles = dict(zip(pair.cells.dims, pair.cells.shape, strict=True)), {}
    excess = 2 * window * _row_bytes(pair) / scheduling.BLOCK_BYTES
    for dim in sorted(sizes, key=lambda dim: -sizes[dim]):
        if excess > 1 and sizes[dim] > 1 and not measure.state:
            run = max(1, math.floor(sizes[dim] / excess))
            tiles[dim], excess = scheduling.blocks(sizes[dim], run), excess * run / sizes[dim]
    return tiles


def _row_bytes(pair: Pair) -> int:
    return max(pair.row_bytes, 4 * pair.cells.size)


def _block_size(pair: Pair, window: int) -> int:
    count, fitting = len(pair) - window + 1, scheduling.BLOCK_BYTES // _row_bytes(pair) - window + 1
    small = count * pair.cells.size * window < _SMALL_WORK or count < _WINDOWS_PER_BLOCK * window
    return (
        count if small and count <= fitting else scheduling.block_size(count, max(fitting, window))
    )


def slide(scorer: Scorer, window: int, x: Reader, y: Reader, rows: slice) -> xr.DataArray:
    """The scores of the windows that begin at these rows."""
    a, b = (side.read(widened(rows, 0, window - 1)) for side in (x, y))
    return label_windows(scorer.slide(a.to_numpy(), b.to_numpy(), window), scorer.pairing, a, b)


def label_windows(scores: Any, pairing: Pairing, x: xr.DataArray, y: xr.DataArray) -> xr.DataArray:
    """Label the scores (windows, cells) of two blocks, and blank those that span two segments."""
    count, window = len(scores), len(x) - len(scores) + 1
    if SEGMENT_START in x.coords or SEGMENT_START in y.coords:
        segment = np.cumsum(segment_starts(x) | segment_starts(y))
        scores[segment[window - 1 :] > segment[:count]] = np.nan
    return label_scores(scores, pairing, x, y, slice(window // 2, window // 2 + count))
