"""Score frames as they come."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import xarray as xr

from corrkit.errors import InputError, UsageError
from corrkit.interfaces.component import Array, State, build
from corrkit.interfaces.measure import CorrespondenceMeasure, Updater
from corrkit.io import snapshots
from corrkit.scoring.scorer import Scorer, fill_missing, score_dtype
from corrkit.streams.alignment import window_frames
from corrkit.streams.arrays import as_stream
from corrkit.streams.cells import Pairing, with_distinct_cells
from corrkit.timebase.durations import Length, frames


class _WholeWindow:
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


def plain(values: Any) -> Array:
    """Anything like an array as an array in memory; what is masked becomes NaN."""
    masked = isinstance(values, np.ma.MaskedArray)
    try:
        return np.asarray(values.astype(float).filled(np.nan) if masked else values)
    except (TypeError, ValueError) as error:
        raise InputError(f"expected an array of numbers: {error}") from None


def _one_frame(frame: Any, what: str) -> xr.DataArray:
    if isinstance(frame, xr.DataArray):
        return as_stream(frame.drop_vars("time", errors="ignore").expand_dims("time"), what)
    return as_stream(plain(frame)[None], what)


def _numbered(frame: Any) -> Any:
    """A frame that holds the place of each of its values."""
    places = np.arange(np.size(frame)).reshape(np.shape(frame))
    return frame.copy(data=places) if isinstance(frame, xr.DataArray) else places


class Tracker:
    """The score of the latest window, in every cell, one frame at a time.

    ``measure.tracker(window)`` makes one too.

    Parameters
    ----------
    measure : CorrespondenceMeasure
    window : Length
        Frames, or a duration if `rate` is given.
    rate : float, optional
        Frames per second.
    warmup : Length
        A measure that needs a calibration and has none takes it from this many first
        frames, and at least one window.
    calibration : sequence of dict
        That of another tracker, for frames of the same shapes.
    """

    def __init__(
        self,
        measure: CorrespondenceMeasure,
        window: Length,
        rate: float | None = None,
        warmup: Length = 0,
        *,
        calibration: Sequence[State] = (),
    ) -> None:
        if rate is not None and not 0 < rate < math.inf:
            raise UsageError(f"the rate must be a positive number of frames a second, not {rate}")
        step = 1 / rate if rate else None
        self.window = window_frames(window, step, measure)
        self.rate = rate
        self.measure = measure.for_rate(rate).for_window(self.window)
        self.calibration = list(calibration)
        """The measure's state for each group of cells; empty until the warm-up is over."""
        self._learns = measure.needs_calibration and not calibration
        self._warmup = max(self.window, frames(warmup, step)) if self._learns else 1
        self._first: list[Any] = []
        self._shapes: tuple[Any, ...] = ()
        self._updaters: list[Updater] = []
        self._count = 0

    @property
    def started(self) -> bool:
        """Whether a first frame has come, and so ``cells`` tells how the cells are paired."""
        return bool(self._shapes)

    def update(self, x: Any, y: Any) -> Array:
        """Take the next frame of each side.

        Parameters
        ----------
        x, y : array or DataArray
            ``(*cells, feature)``.

        Returns
        -------
        ndarray
            The scores ``(*cells)``: NaN until the window fills, and while it holds a NaN.
        """
        a = x if type(x) is np.ndarray else plain(x)
        b = y if type(y) is np.ndarray else plain(y)
        if (a.shape, b.shape) != self._shapes:
            if self._shapes:
                raise InputError(
                    f"frames shaped {self._shapes} came before, not {a.shape, b.shape}"
                )
            self._prepare(x, y)
        slot = self._count % len(self._ring)
        row, x_given, y_given, _, _ = self._slots[slot]
        x_given[...], y_given[...] = a, b
        if self._order is not None:
            row[:] = row[self._order]
        return self._take(slot)

    def save(self, file: snapshots.File) -> None:
        """Write all that `restore` needs to carry on from here."""
        snapshots.write(file, "tracker", self.snapshot())

    @classmethod
    def restore(cls, file: snapshots.File) -> Self:
        """The tracker that was saved. Its measure must be installed or registered."""
        with snapshots.reading(file, "tracker") as snapshot:
            return cls.from_snapshot(snapshot)

    def snapshot(self) -> snapshots.Snapshot:
        """The measure, its calibration and the latest frames: all else follows from those."""
        kept = self.window if self._updaters else self._warmup
        latest = np.arange(max(0, self._count - kept), self._count)
        return {
            "measure": self.measure.describe(),
            "state": self.measure.state,
            "calibration": self.calibration,
            "window": self.window,
            "rate": self.rate,
            "warmup": self._warmup,
            "first": self._first,
            "frames": self._ring[latest % len(self._ring)] if self._count else [],
        }

    @classmethod
    def from_snapshot(cls, saved: snapshots.Snapshot) -> Self:
        """Replay the frames of a `snapshot`."""
        interface: Any = CorrespondenceMeasure
        measure = build(interface, saved["measure"])
        measure = measure.with_state(saved["state"]) if saved["state"] else measure
        tracker = cls(
            measure,
            saved["window"],
            saved.get("rate"),
            saved["warmup"],
            calibration=saved["calibration"],
        )
        if saved["first"]:
            tracker._prepare(*saved["first"])
        for slot, row in enumerate(saved["frames"]):
            tracker._ring[slot] = row
            tracker._take(slot)
        return tracker

    def _prepare(self, x: Any, y: Any) -> None:
        """Learn the shapes, and make a ring in which each row holds a frame of both sides."""
        self._dtype = score_dtype(_one_frame(x, "x"), _one_frame(y, "y"))
        a, b = with_distinct_cells(_one_frame(_numbered(x), "x"), _one_frame(_numbered(y), "y"))
        self.cells = Pairing.of(a, b)
        lengths = {len(values) for values in self.measure.state.values()}
        groups = len(self.cells.groups)
        if lengths - {1, self.cells.size} or len(self.calibration) not in (0, groups):
            raise UsageError("the measure was calibrated on another number of cells")
        # Labelled frames may have their dims, or their channels, in another order.
        order = np.concatenate([a.data.ravel(), a.size + b.data.ravel()])
        self._order = None if (np.diff(order) == 1).all() else order
        self._first = [v.copy() if isinstance(v, xr.DataArray) else plain(v).copy() for v in (x, y)]
        self._shapes = np.shape(x), np.shape(y)
        self._ring = np.zeros((max(self.window, self._warmup), len(order)), self._dtype)
        shapes = *self._shapes, (-1, a.shape[-1]), (-1, b.shape[-1])
        self._slots = [
            (row, *map(np.reshape, 2 * (row[: a.size], row[a.size :]), shapes))
            for row in self._ring
        ]
        self._clean_from = np.full(self.cells.size, self.window)
        self._all_clean_from = self.window

    def _take(self, slot: int) -> Array:
        if self._updaters:
            return self._advance(slot)
        self._count += 1
        if self._count < self._warmup:
            return np.full(self.cells.shape, np.nan, self._dtype)
        self._start()
        self._count = 0
        return [self._advance(each) for each in range(self._warmup)][-1]

    def _start(self) -> None:
        pairing = self.cells
        x, y = (np.stack([views[side] for views in self._slots[: self._warmup]]) for side in (3, 4))
        if self.calibration:
            self._scorer = Scorer(pairing, list(map(self.measure.with_state, self.calibration)))
        else:
            sample = (x, y) if self._learns else ()
            self._scorer = Scorer.calibrated(self.measure, pairing, *sample)
            self.calibration = [m.state for m in self._scorer.measures if m.state]
        for measure, group in zip(self._scorer.measures, pairing.groups, strict=True):
            first = x[0][group.x], y[0][group.y], self.window
            self._updaters.append(measure.updater(*first) or _WholeWindow(measure, *first))

    def _advance(self, slot: int) -> Array:
        self._count += 1
        row, _, _, x, y = self._slots[slot]
        if not math.isfinite(np.vdot(row, row)):  # the quickest pass that any bad value spoils
            x, y = self._without_missing(x, y)
        if len(self._updaters) == 1:
            scores = self._updaters[0].advance(x, y)
        else:
            work = zip(self._updaters, self.cells.groups, strict=True)
            scores = self._scorer.assemble([each.advance(x[g.x], y[g.y]) for each, g in work])
        scores = scores.astype(self._dtype)
        if self._count < self._all_clean_from:
            scores[self._count < self._clean_from] = np.nan
        return scores.reshape(self.cells.shape)

    def _without_missing(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Zero the cells that are missing, and note until when they spoil the scores."""
        (x, x_missing), (y, y_missing) = fill_missing(x), fill_missing(y)
        self._all_clean_from = until = self._count + self.window
        for group in self.cells.groups:
            for missing, cells in ((x_missing, group.x), (y_missing, group.y)):
                if missing is not None:
                    before = self._clean_from[group.out]
                    self._clean_from[group.out] = np.where(missing[cells], until, before)
        return x, y
