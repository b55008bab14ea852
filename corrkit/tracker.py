"""Score frames as they come."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np
import xarray as xr

from corrkit.alignment import window_frames
from corrkit.cells import Pairing, with_distinct_cells
from corrkit.clock import Span, frames
from corrkit.errors import InputError
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure, Updater
from corrkit.scorer import Scorer, fill_missing, score_dtype
from corrkit.streams import as_stream


class _Afresh:
    """The updater of a measure that has none: it keeps the window and scores it whole."""

    def __init__(self, measure: CorrespondenceMeasure, x: Array, y: Array, window: int) -> None:
        self._measure, self._count, self._window = measure, 0, window
        # Each frame is kept twice, so that the window is always one slice.
        self._x, self._y = (np.zeros((1, 2 * window, *v.shape), v.dtype) for v in (x, y))

    def advance(self, x: Array, y: Array) -> Array:
        slot = self._count % self._window
        self._x[0, slot :: self._window], self._y[0, slot :: self._window] = x, y
        self._count += 1
        if self._count < self._window:
            return np.full(max(len(x), len(y)), np.nan)
        latest = slice(slot + 1, slot + 1 + self._window)
        scores: Array = self._measure.score_batch(self._x[:, latest], self._y[:, latest])[0]
        return scores


def _one_frame(frame: Any, what: str) -> xr.DataArray:
    if isinstance(frame, xr.DataArray):
        return as_stream(frame.drop_vars("time", errors="ignore").expand_dims("time"), what)
    return as_stream(np.asarray(frame)[None], what)


class Tracker:
    """The score of the latest window, in every cell, one frame at a time.

    Make one with ``measure.tracker(window)``. A measure that needs a calibration and has none
    takes it from the first `warmup` frames, and at least one window. A duration needs `rate`.
    """

    def __init__(
        self,
        measure: CorrespondenceMeasure,
        window: Span,
        rate: float | None = None,
        warmup: Span = 0,
    ) -> None:
        step = 1 / rate if rate else None
        self.measure = measure
        self.window = window_frames(window, step, measure)
        self._warmup = max(self.window, frames(warmup, step)) if measure.needs_calibration else 1
        self._early: deque[tuple[Array, Array]] = deque()
        self._updaters: list[Updater] = []
        self._count = 0

    def update(self, x: Any, y: Any) -> Array:
        """Take one frame (*cells, feature) of each side, and return the scores (*cells).

        A score is NaN until the window fills, and while it holds a missing frame.
        """
        a, b = np.asarray(x), np.asarray(y)
        if not self._updaters and not self._early:
            self._learn_shapes(x, y)
        if (a.shape, b.shape) != self._given:
            raise InputError(f"frames shaped {self._given} came before, not {a.shape, b.shape}")
        a = a.astype(self._dtype, copy=False).reshape(self._flat[0])
        b = b.astype(self._dtype, copy=False).reshape(self._flat[1])
        if self._updaters:
            return self._advance(a, b)
        self._early.append((a.copy(), b.copy()))
        scores = np.full(self._pairing.shape, np.nan, self._dtype)
        if len(self._early) == self._warmup:
            self._start()
            while self._early:
                scores = self._advance(*self._early.popleft())
        return scores

    def _learn_shapes(self, x: Any, y: Any) -> None:
        a, b = _one_frame(x, "x"), _one_frame(y, "y")
        self._given = np.shape(x), np.shape(y)
        self._flat = (-1, a.shape[-1]), (-1, b.shape[-1])
        self._dtype = score_dtype(a, b)
        self._pairing = Pairing.of(*with_distinct_cells(a, b))
        self._clean_from = np.full(self._pairing.size, self.window)
        self._all_clean_from = self.window

    def _start(self) -> None:
        x, y = ([np.stack(side)] for side in zip(*self._early, strict=True))
        sample = (x, y) if self.measure.needs_calibration else ([], [])
        self._scorer = Scorer.calibrated(self.measure, self._pairing, *sample)
        for measure, group in zip(self._scorer.measures, self._pairing.groups, strict=True):
            first = x[0][0][group.x], y[0][0][group.y], self.window
            self._updaters.append(measure.updater(*first) or _Afresh(measure, *first))

    def _advance(self, x: Array, y: Array) -> Array:
        self._count += 1
        (x, x_missing), (y, y_missing) = fill_missing(x), fill_missing(y)
        parts = []
        for updater, group in zip(self._updaters, self._pairing.groups, strict=True):
            parts.append(updater.advance(x[group.x], y[group.y]))
            for missing, cells in ((x_missing, group.x), (y_missing, group.y)):
                if missing is not None:
                    self._all_clean_from = self._count + self.window
                    before = self._clean_from[group.out]
                    self._clean_from[group.out] = np.where(
                        missing[cells], self._all_clean_from, before
                    )
        scores = self._scorer.assemble(parts).astype(self._dtype)
        if self._count < self._all_clean_from:
            scores[self._count < self._clean_from] = np.nan
        return scores.reshape(self._pairing.shape)
