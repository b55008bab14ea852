"""Apply a calibrated measure to blocks of two streams, over their cells and around NaN."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import UsageError
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure, Side
from corrkit.streams.alignment import Pair
from corrkit.streams.blocks import SEGMENT_START, moving_coords, row_bytes, segment_starts, times_of
from corrkit.streams.cells import Pairing
from corrkit.streams.stacking import STREAM

Method = Callable[[CorrespondenceMeasure, Array, Array], Array]


def score_dtype(x: Any, y: Any) -> np.dtype[Any]:
    """float32 if both sides fit in it, otherwise float64."""
    fits = np.result_type(x.dtype, y.dtype, np.float32) == np.float32
    return np.dtype(np.float32 if fits else np.float64)


def flattened(x: Any, y: Any) -> tuple[Array, Array]:
    """Two blocks in memory, as (time, cells, feature) of one float dtype."""
    dtype = score_dtype(x, y)
    a, b = (np.asarray(v, dtype).reshape(len(v), -1, v.shape[-1]) for v in (x, y))
    if dtype == np.float32 and (_extreme(a) or _extreme(b)):
        return a.astype(float), b.astype(float)
    return a, b


def _extreme(values: Array) -> bool:
    """Whether values are in units so far from 1 that their squares would leave float32."""
    some = np.abs(values[:: max(1, len(values) // 8)])
    largest = some.max(initial=0, where=np.isfinite(some))
    return bool(largest > 1e15 or 0 < largest < 1e-15)


def fill_missing(values: Array) -> tuple[Array, Array | None]:
    """Zero the frames (..., feature) that hold NaN or infinity, and say which they were, if any."""
    flat = values.reshape(-1)
    with np.errstate(all="ignore"):
        if np.isfinite(flat.dot(flat)):  # the quickest pass that any bad value spoils
            return values, None
    missing: Array = np.asarray(~np.isfinite(values).all(axis=-1))
    return np.where(missing[..., None], 0, values), missing


def _spoilt(missing: Array, window: int) -> Array:
    seen = np.cumsum(np.concatenate([np.zeros_like(missing[:1]), missing]), axis=0, dtype=np.int32)
    spoilt: Array = seen[window:] > seen[:-window]
    return spoilt


def _sparing_zeros(method: Method, measure: CorrespondenceMeasure, x: Array, y: Array) -> Array:
    """Cells that hold only zeros, as a gated stream's still ones do, are scored once for all."""
    many = x if y.shape[1] == 1 else y
    if measure.state or min(x.shape[1], y.shape[1]) > 1 or many[0].any(axis=-1).mean() > 0.8:
        return method(measure, x, y)
    used = np.einsum("tcf,tcf->c", many, many) > 0
    kept = used | (np.arange(len(used)) == used.argmin())
    some = many.take(np.flatnonzero(kept), axis=1)
    scores = method(measure, some, y) if many is x else method(measure, x, some)
    places = np.cumsum(kept) - 1
    return np.asarray(scores.take(np.where(used, places, places[used.argmin()]), axis=-1))


@dataclass(frozen=True)
class Scorer:
    """Scores blocks (time, *cells, feature) of two streams; the results' last axis is the cells."""

    pairing: Pairing
    measures: list[CorrespondenceMeasure]
    """One for each of the pairing's groups."""

    @classmethod
    def calibrated(cls, measure: CorrespondenceMeasure, pairing: Pairing, *sample: Any) -> Scorer:
        """Calibrate on a sample of x and one of y, which are left out if the measure needs none."""
        if not sample:
            return cls(pairing, [measure] * len(pairing.groups))
        a, b = flattened(*sample)
        states = [measure.calibrate(a[:, g.x], b[:, g.y]) for g in pairing.groups]
        return cls(pairing, [measure.with_state(state) for state in states])

    def slide(self, x: Any, y: Any, window: int) -> Array:
        """Every full window: (windows, cells)."""
        return self._apply(x, y, window, lambda m, a, b: m.slide(a, b, window), (..., ...))

    def scan(self, x: Any, y: Any, window: int, starts: Array, shifts: int, moving: Side) -> Array:
        """Windows against shifted ones, as `CorrespondenceMeasure.scan`."""
        still, moved = starts[:, None], starts[:, None] + np.arange(shifts)
        return self._apply(
            x,
            y,
            window,
            lambda m, a, b: m.scan(a, b, window, starts, shifts, moving),
            (still, moved) if moving else (moved, still),
        )

    def contributions(self, x: Any, y: Any) -> Array:
        """Each frame's share of one window's score, above chance: (frames, cells)."""
        return self._apply(x, y, len(x), lambda m, a, b: m.contributions_above_chance(a, b), (0, 0))

    def _apply(
        self,
        x: Any,
        y: Any,
        window: int,
        method: Method,
        windows_used: tuple[Any, Any],
    ) -> Array:
        (a, a_missing), (b, b_missing) = map(fill_missing, flattened(x, y))
        parts = []
        for measure, group in zip(self.measures, self.pairing.groups, strict=True):
            scores = _sparing_zeros(method, measure, a[:, group.x], b[:, group.y])
            sides = zip((a_missing, b_missing), (group.x, group.y), windows_used, strict=True)
            for missing, cells, used in sides:
                if missing is not None:
                    scores = np.where(_spoilt(missing[:, cells], window)[used], np.nan, scores)
            parts.append(scores.astype(score_dtype(x, y), copy=False))
        return self.assemble(parts)

    def assemble(self, parts: list[Array]) -> Array:
        """Put each group's scores (..., its cells) in their places."""
        if len(parts) == 1:
            return parts[0]
        scores = np.empty((*parts[0].shape[:-1], self.pairing.size), parts[0].dtype)
        for part, group in zip(parts, self.pairing.groups, strict=True):
            scores[..., group.out] = part
        return scores


def told(measure: CorrespondenceMeasure, pair: Pair, window: int) -> CorrespondenceMeasure:
    """A measure that knows a pair's streams and rate, and its window."""
    names: list[list[str]] = [
        side.template[STREAM].to_numpy().tolist() if STREAM in side.template.coords else []
        for side in (pair.x, pair.y)
    ]
    measure = measure.for_features(*names) if any(names) else measure
    return measure.for_rate(1 / pair.step if pair.step else None).for_window(window)


def calibration(
    pair: Pair, measure: CorrespondenceMeasure, window: int, whole: Pair | None = None
) -> Call[Scorer]:
    """The task that calibrates a measure for a pair, which may hold some cells of `whole`."""
    measure = told(measure, pair, window)
    fitting = (1, pair.cells.size) if len(pair.cells.groups) == 1 else (1,)
    if measure.state and max(map(len, measure.state.values())) not in fitting:
        raise UsageError("the measure was calibrated on other cells than these")
    if not measure.needs_calibration:
        return Call(Scorer.calibrated, measure, pair.cells)
    size = sum(map(row_bytes, (whole or pair).streams))
    sample = pair.x.sample(size), pair.y.sample(size)
    return Call(Scorer.calibrated, measure, pair.cells, *sample, key=object())


def label_scores(
    scores: Array, pairing: Pairing, x: xr.DataArray, y: xr.DataArray, rows: slice
) -> xr.DataArray:
    """Label scores (time, cells) with the times and moving coordinates of some rows of x and y."""
    moving = {
        name: coord[rows]
        for name, coord in (moving_coords(y) | moving_coords(x)).items()
        if "feature" not in coord.dims
    }
    if SEGMENT_START in moving:
        moving[SEGMENT_START] = xr.Variable("time", (segment_starts(x) | segment_starts(y))[rows])
    result = pairing.label(scores, time=times_of(x)[rows])
    return result.assign_coords(moving) if moving else result


def scores_template(pair: Pair) -> xr.DataArray:
    """No rows of a pair's scores, with their labels."""
    x, y = pair.x.template, pair.y.template
    return label_scores(
        np.empty((0, pair.cells.size), score_dtype(x, y)), pair.cells, x, y, slice(0)
    )
