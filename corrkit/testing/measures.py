"""The contract of a correspondence measure: every way to a score agrees with `score`."""

from __future__ import annotations

import functools
from collections.abc import Callable

import dask.array
import numpy as np

from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure, Side, as_measure, windows_of
from corrkit.scoring import windows
from corrkit.testing.assertions import (
    check_component,
    promise,
    require,
    require_equal,
    require_plain,
    sent,
    small_blocks,
)

_MANY_CELLS = 83  # more than a fast measure handles at once
_SINGLE_PRECISION = 5e-3


def check_measure(
    measure: CorrespondenceMeasure | str,
    *,
    window: int | None = None,
    features: tuple[int, int] = (3, 2),
    rate: float = 25.0,
    tolerance: float = 1e-6,
    formula: Callable[[Array, Array], float] | None = None,
) -> None:
    """Check the batch, sliding, scanning and live forms against the one-window `score`.

    Parameters
    ----------
    measure : CorrespondenceMeasure or str
    window : int, optional
        Frames; by default 16, or the measure's shortest window if that is longer.
    features : (int, int)
        How many features each side of the made-up streams has.
    rate : float
        Their frames a second.
    tolerance : float
        How far two float64 scores may differ, as a fraction of the largest.
    formula : callable, optional
        The score of one window, written on its own. Give it for a `KernelMeasure`, whose `score`
        is made from its `score_batch`, and so cannot show that to be wrong.
    """
    chosen = as_measure(measure).with_state({})
    check_component(chosen)
    size = window or max(16, chosen.shortest_window)
    chosen = chosen.for_rate(rate).for_window(size)
    if formula is not None:
        x, y = _related(size, (1, 1), features)
        with promise(chosen, "score must equal the formula"):
            found = _calibrated(chosen, x, y).score(x[:, 0], y[:, 0])
            require_equal(found, formula(x[:, 0], y[:, 0]), tolerance)
    for cells in (3, 1), (1, 2), (2, 2):
        x, y = _related(2 * size + 5, cells, features)
        _check_methods(_calibrated(chosen, x, y), x, y, size, rate, tolerance)

    x, y = _related(size + 1, (_MANY_CELLS, 1), features)
    ready, last = _calibrated(chosen, x, y), slice(_MANY_CELLS - 2, _MANY_CELLS)
    with promise(chosen, "a cell's scores must not depend on the other cells"):
        alone = _calibrated(chosen, x[:, last], y).slide(x[:, last], y, size)
        require_equal(ready.slide(x, y, size)[:, last], alone, tolerance)

    x, y = _related(3 * size, (3, 1), features)
    _check_in_use(chosen, x, np.roll(y, int(chosen.directed), axis=0), size, rate, tolerance)


def _related(count: int, cells: tuple[int, int], features: tuple[int, int]) -> tuple[Array, Array]:
    """Two streams with one source, whose cells differ in scale."""
    rng = np.random.default_rng(0)
    source = rng.normal(size=(count, 1, 1))
    x, y = (
        (source + 0.3 * rng.normal(size=(count, *shape))) * np.linspace(0.7, 1.4, shape[0])[:, None]
        for shape in zip(cells, features, strict=True)
    )
    return x, y


def _calibrated(measure: CorrespondenceMeasure, x: Array, y: Array) -> CorrespondenceMeasure:
    if not measure.needs_calibration:
        return measure
    with promise(measure, "calibrate must give plain arrays whose first axis is the cells"):
        state = measure.calibrate(x, y)
        require_plain(state)
        for key, value in state.items():
            fits = value.shape[:1] in ((1,), (max(x.shape[1], y.shape[1]),))
            require(fits, f"{key!r} is shaped {value.shape}")
    return measure.with_state(state)


def _by_definition(measure: CorrespondenceMeasure, x: Array, y: Array) -> Array:
    """One window's score in each cell."""
    return np.array(
        [
            measure.for_cells(slice(cell, cell + 1)).score(
                x[:, cell % x.shape[1]].copy(), y[:, cell % y.shape[1]].copy()
            )
            for cell in range(max(x.shape[1], y.shape[1]))
        ]
    )


def _slid_by_definition(measure: CorrespondenceMeasure, x: Array, y: Array, window: int) -> Array:
    pairs = zip(windows_of(x, window), windows_of(y, window), strict=True)
    return np.stack([_by_definition(measure, a, b) for a, b in pairs])


def _scanned_by_definition(
    measure: CorrespondenceMeasure, x: Array, y: Array, window: int, starts: Array, moving: Side
) -> Array:
    a, b = windows_of(x, window), windows_of(y, window)
    return np.array(
        [
            [
                _by_definition(measure, a[at + s * (1 - moving)], b[at + s * moving])
                for s in range(3)
            ]
            for at in starts
        ]
    )


def _check_methods(
    measure: CorrespondenceMeasure, x: Array, y: Array, window: int, rate: float, tolerance: float
) -> None:
    with promise(measure, "score must give one finite number, the same each time"):
        expected = _slid_by_definition(measure, x, y, window)
        require(expected.ndim == 2, f"it is shaped {expected.shape[2:]}")
        require(np.isfinite(expected).all(), "it is NaN or infinite for ordinary data")
        require_equal(_by_definition(measure, x[:window], y[:window]), expected[0], tolerance)

    def agrees(wording: str, method: Callable[[Array, Array], Array], wanted: Array) -> None:
        a, b = x.copy(), y.copy()
        with promise(measure, f"{wording}, for {x.shape[1]} cells against {y.shape[1]}"):
            require_equal(method(a, b), wanted, tolerance)
        with promise(measure, "it must leave x and y unchanged"):
            require(np.array_equal(a, x) and np.array_equal(b, y), "it wrote to them")

    def batch(a: Array, b: Array) -> Array:
        return measure.score_batch(windows_of(a, window), windows_of(b, window))

    def shares(a: Array, b: Array) -> Array:
        found = measure.contributions(a[:window], b[:window])
        require(len(found) == window, f"they are shaped {found.shape}")
        return np.asarray(found.sum(axis=0))

    def live(a: Array, b: Array) -> Array:
        tracker = measure.tracker(window, rate)
        return np.stack([tracker.update(*frame) for frame in zip(a, b, strict=True)])[window - 1 :]

    agrees("score_batch must equal score", batch, expected)
    agrees("slide must equal score", lambda a, b: measure.slide(a, b, window), expected)
    agrees("contributions must sum to score", shares, expected[0])
    starts = np.array([0, window // 2, window + 3])
    sides: tuple[Side, Side] = 0, 1
    for moving in sides:
        agrees(
            f"scan with moving={moving} must equal score",
            lambda a, b, side=moving: measure.scan(a, b, window, starts, 3, side),  # type: ignore[misc]
            _scanned_by_definition(measure, x, y, window, starts, moving),
        )
    agrees(
        "a tracker must equal score", lambda a, b: live(a, b).reshape(len(expected), -1), expected
    )


def _check_in_use(
    measure: CorrespondenceMeasure, x: Array, y: Array, window: int, rate: float, tolerance: float
) -> None:
    """What users see: the measure under the core's handling of chunks, NaN and precision."""
    ready = _calibrated(measure, x, y)
    expected = ready.slide(x, y, window)
    correspond = functools.partial(windows.correspond, rate=rate)
    with promise(measure, "related streams must score higher than unrelated ones"):
        chance = ready.slide(x, np.random.default_rng(1).permutation(y), window).mean()
        require(expected.mean() > chance, f"they score {expected.mean():.4g} and {chance:.4g}")
    with promise(measure, "a pickled copy must give the same scores"):
        require_equal(sent(ready).slide(x, y, window), expected, tolerance)
    with promise(measure, "scores must not depend on chunking"):
        parts = (
            ready.slide(x[: window + 4], y[: window + 4], window),
            ready.slide(x[5:], y[5:], window),
        )
        require_equal(np.concatenate(parts), expected, tolerance)
        chunked = dask.array.from_array(x, chunks=(7, 2, -1))
        with small_blocks(2 * window * (x[0].nbytes + y[0].nbytes)):
            lazy = correspond(chunked, y, measure, window)
        require(lazy.data.numblocks[0] > 1, "time was not cut into blocks")
        require_equal(lazy, expected, tolerance)
    with promise(measure, "float32 must give nearly the same scores"):
        single = correspond(x.astype(np.float32), y.astype(np.float32), ready, window)
        require_equal(single, expected, max(tolerance, _SINGLE_PRECISION))
    with promise(measure, "a side that never varies must give finite scores"):
        for a, b in (np.zeros_like(x), y), (x, np.ones_like(y)):
            still = correspond(a[: window + 2], b[: window + 2], measure, window)
            require(np.isfinite(still).all(), "some are NaN or infinite")

    holed, spoilt = x.copy(), expected.copy()
    holed[window + 2, 1, 0], spoilt[3 : window + 3, 1] = np.nan, np.nan
    with promise(measure, "NaN must spoil the windows that hold it, and no others"):
        require_equal(correspond(holed, y, ready, window), spoilt, tolerance)
        tracker = ready.tracker(window, rate)
        tracked = [tracker.update(*frame) for frame in zip(holed, y, strict=True)]
        require_equal(tracked[window - 1 :], spoilt, tolerance)
    with promise(measure, "calibrate must pass over NaN"):
        require_equal(np.isnan(correspond(holed, y, measure, window)), np.isnan(spoilt), 0)
        holed[:, 1] = np.nan
        require_equal(correspond(holed, y, measure, window)[:, ::2], expected[:, ::2], tolerance)
