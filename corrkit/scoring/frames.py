"""Each frame's share of the scores of the windows around it."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from corrkit.execution import scheduling
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure, as_measure
from corrkit.scoring.scorer import Scorer, calibration, label_scores, score_dtype, scores_template
from corrkit.streams.alignment import Pair, window_frames
from corrkit.streams.blocks import concatenated, segment_rows
from corrkit.streams.readers import Computed, Reader
from corrkit.timebase.durations import Length


def frame_scores(
    x: Any, y: Any, measure: CorrespondenceMeasure | str, window: Length, lag: int = 0
) -> xr.DataArray:
    """Score each frame by what it adds to the windows around it, above chance.

    This is sharper in time than `correspond`. The mean over a window is about that window's
    score, less what a wrong lag would give.

    Parameters
    ----------
    x, y, measure, window
        As for `correspond`. The window shrinks to fit a short recording or segment.
    lag : int
        The frames by which y is late.

    Returns
    -------
    DataArray
        ``(time, *cells)`` on the times of x, dask-backed. NaN where no window is free of NaN.
    """
    chosen = as_measure(measure)
    pair = Pair.of(x, y).lagged(chosen.shift_for(lag))
    pair.require(chosen.shortest_window)
    size = min(len(pair), window_frames(window, pair.step, chosen))
    segments = segment_rows(pair.x.segment_starts() | pair.y.segment_starts())
    windows = np.concatenate([_overlapping(rows, size) for rows in segments])
    inputs = calibration(pair, chosen, size), windows, pair.x, pair.y
    reader = Computed(scores_template(pair), pair.clock, _contributions, inputs, (size, size))
    return reader.to_stream(pair.labels(pair.times))


def _overlapping(segment: slice, window: int) -> Array:
    """The (start, stop) of windows that cover a segment, and overlap by a quarter or more."""
    size = min(window, segment.stop - segment.start)
    hops = -(-(segment.stop - segment.start - size) // max(1, 3 * size // 4))
    starts = np.linspace(segment.start, segment.stop - size, hops + 1).round().astype(int)
    return np.stack([starts, starts + size], axis=1)


def _contributions(
    scorer: Scorer, windows: Array, x: Reader, y: Reader, rows: slice
) -> xr.DataArray:
    windows = windows[(windows[:, 0] < rows.stop) & (windows[:, 1] > rows.start)]
    first = int(windows[0, 0])
    totals, weights = np.zeros((2, windows[-1, 1] - first, scorer.pairing.size))
    # A few windows at a time, to bound the memory. Only their labels are kept.
    window_bytes = np.ptp(windows, axis=1).max() * (x.row_bytes + y.row_bytes)
    labels, labelled_until = [], first
    for some in scheduling.blocks(
        len(windows), max(2, scheduling.BLOCK_BYTES // 3 // window_bytes)
    ):
        span = slice(int(windows[some][0, 0]), int(windows[some][-1, 1]))
        a, b = x.read(span), y.read(span)
        for start, stop in windows[some].tolist():
            if stop - start >= scorer.measures[0].shortest_window:
                held = slice(start - span.start, stop - span.start)
                shares = scorer.contributions(a.data[held], b.data[held])
                known, taper = np.isfinite(shares), np.hanning(stop - start + 2)[1:-1, None]
                totals[start - first : stop - first] += np.where(known, shares, 0) * (
                    taper * len(taper)
                )
                weights[start - first : stop - first] += known * taper
        blank = np.zeros((span.stop - labelled_until, scorer.pairing.size), score_dtype(a, b))
        new = slice(labelled_until - span.start, None)
        labels.append(label_scores(blank, scorer.pairing, a, b, new))
        labelled_until = span.stop
    result = concatenated(labels)
    scores = np.divide(totals, weights, out=np.full_like(totals, np.nan), where=weights > 0)
    result = result.copy(deep=False, data=scores.astype(result.dtype).reshape(result.shape))
    return result[rows.start - first : rows.stop - first]
