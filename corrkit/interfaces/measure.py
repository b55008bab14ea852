"""Correspondence measures: one plain function, and the ways to make it fast."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import corrkit
from corrkit.interfaces.component import Array, Component, State, build
from corrkit.plugin.hooks import Kind
from corrkit.timebase.durations import Length

Side = Literal[0, 1]
"""0 for x and 1 for y."""

_ROTATIONS = 16
BATCH_VALUES = 1 << 21
"""About how many numbers a batch of windows should need, so that it stays in cache."""


class Updater(Protocol):
    """The running state behind a tracker."""

    def advance(self, x: Array, y: Array) -> Array:
        """Take one frame (cells, feature) of each side; score the latest window, (cells,)."""
        ...


def windows_of(values: Array, window: int) -> Array:
    """View every full window of a block, without copying.

    Parameters
    ----------
    values : ndarray
        ``(time, cells, feature)``.
    window : int
        Frames.

    Returns
    -------
    ndarray
        ``(windows, window, cells, feature)``.
    """
    return np.moveaxis(sliding_window_view(values, window, axis=0), -1, 1)


def rotations(window: Array) -> Array:
    """Copies (copies, frames, ...) of a window, each turned further round in time."""
    turns = np.unique(np.linspace(0, len(window), _ROTATIONS + 2)[1:-1].astype(int).clip(1))
    return np.asarray(window[(np.arange(len(window)) + turns[:, None]) % len(window)])


def batches(count: int, values_each: int) -> Iterator[slice]:
    """Cut items into runs that each stay in the processor's cache.

    Parameters
    ----------
    count : int
        The number of items.
    values_each : int
        The numbers that one item needs.

    Returns
    -------
    iterator of slice
    """
    size = max(1, BATCH_VALUES // max(1, values_each))
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


class CorrespondenceMeasure(Component):
    """How strongly two windows go together; higher is more.

    Only `score` is required. The other methods are built on it, and a fast measure overrides
    them with equal results. In them x and y have the same float dtype, and the same number of
    cells unless one has a single cell. Only `calibrate` and `summary` meet NaN: the core fills it
    in, and blanks the windows that held it.
    """

    kind: ClassVar[Kind] = "measure"
    shortest_window: ClassVar[int] = 2
    longest_window: ClassVar[float] = 10_000
    """Frames. Kernel measures hold half the square of this for each cell."""
    signed: ClassVar[bool] = False
    """Whether a score far below chance is a relation too. It is then tested on both sides."""
    directed: ClassVar[bool] = False
    """Whether the score tells x leading from y leading.

    No surrogate then runs backwards, and only lags with y late are searched; none, if the measure
    is also signed, since a lag would change its sign.
    """

    @abstractmethod
    def score(self, x: Array, y: Array) -> float:
        """Score one window of one cell.

        Parameters
        ----------
        x, y : ndarray
            ``(frames, features)``.

        Returns
        -------
        float
        """

    def calibrate(self, x: Array, y: Array) -> State:
        """Learn from a sample of the recording, each cell on its own. Read it back from `state`.

        Parameters
        ----------
        x, y : ndarray
            ``(time, cells, feature)``. They may hold NaN.

        Returns
        -------
        dict of ndarray
            The first axis of each runs over the cells, or has length one.
        """
        return {}

    @property
    def needs_calibration(self) -> bool:
        """Whether the core must still make a calibration pass for this measure."""
        return type(self).calibrate is not CorrespondenceMeasure.calibrate and not self.state

    def for_window(self, window: int) -> Self:
        """This measure, told before it is calibrated how many frames its windows will hold."""
        return self

    @property
    def needs_rate(self) -> bool:
        """Whether the measure counts on evenly spaced frames, as all do that use `for_rate`."""
        return type(self).for_rate is not CorrespondenceMeasure.for_rate

    def for_rate(self, rate: float | None) -> Self:
        """This measure, told its frames a second, or None if the streams have no times."""
        return self

    @property
    def lookback(self) -> int:
        """The frames by which a directed measure already takes y to be late. Lags include them."""
        return 0

    def shift_for(self, lag: int) -> int:
        """The frames by which y must be moved earlier, to be scored at a lag."""
        return max(0, lag - self.lookback) if self.lookback else lag

    @property
    def streams(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The recipe's streams that it reads on each side. Several come joined by `stacked`."""
        return ("x",), ("y",)

    def for_features(self, x: Sequence[str], y: Sequence[str]) -> Self:
        """This measure, told which stream each feature of a stacked side came from."""
        return self

    def spread_out(self) -> tuple[str, dict[float, Self]] | None:
        """A dim that `correspond` adds, such as frequency, and the measure for each label."""
        return None

    def for_cells(self, cells: slice) -> Self:
        """This measure with the calibration of some cells only."""
        if not self.state:
            return self
        return self.with_state({k: v[cells] if len(v) > 1 else v for k, v in self.state.items()})

    def score_batch(self, x: Array, y: Array) -> Array:
        """Score many windows and cells, one against one.

        Parameters
        ----------
        x, y : ndarray
            ``(windows, frames, cells, feature)``.

        Returns
        -------
        ndarray
            ``(windows, cells)``.
        """
        cells = max(x.shape[2], y.shape[2])
        scores = np.empty((len(x), cells), x.dtype)
        for cell in range(cells):
            score = self.for_cells(slice(cell, cell + 1)).score
            pairs = zip(x[:, :, cell % x.shape[2]], y[:, :, cell % y.shape[2]], strict=True)
            scores[:, cell] = [score(a, b) for a, b in pairs]
        return scores

    def slide(self, x: Array, y: Array, window: int) -> Array:
        """Score every full window of a block.

        Parameters
        ----------
        x, y : ndarray
            ``(time, cells, feature)``.
        window : int
            Frames.

        Returns
        -------
        ndarray
            ``(time - window + 1, cells)``.
        """
        return self._in_batches(windows_of(x, window), windows_of(y, window))

    def scan(
        self, x: Array, y: Array, window: int, starts: Array, shifts: int, moving: Side
    ) -> Array:
        """Score windows against shifted ones.

        Parameters
        ----------
        x, y : ndarray
            ``(time, cells, feature)``.
        window : int
            Frames.
        starts : ndarray
            The first row of each window.
        shifts : int
            At shift s, the moving side's window begins s rows later.
        moving : {0, 1}
            Whether x or y moves.

        Returns
        -------
        ndarray
            ``(starts, shifts, cells)``.
        """
        views = windows_of(x, window), windows_of(y, window)
        rows = []
        for start in starts:
            moved, still = views[moving][start : start + shifts], views[1 - moving][start]
            repeated = np.broadcast_to(still, (shifts, *still.shape))
            rows.append(self._in_batches(*((repeated, moved) if moving else (moved, repeated))))
        return np.stack(rows)

    def summary(self, x: Array, y: Array) -> Array:
        """Sum up a block, for a measure that can score a whole recording in one pass.

        Such a measure also has `merged` and `from_summary`.

        Parameters
        ----------
        x, y : ndarray
            ``(time, cells, feature)``. Frames that hold NaN must be left out.

        Returns
        -------
        ndarray
            ``(numbers, cells)``, of which the first is the count of frames.
        """
        raise NotImplementedError

    def merged(self, first: Array, second: Array) -> Array:
        """The `summary` of two blocks together."""
        raise NotImplementedError

    def from_summary(self, summary: Array) -> Array:
        """The scores (cells,) of the frames in a `summary`."""
        raise NotImplementedError

    def contributions(self, x: Array, y: Array) -> Array:
        """Share out one window's score among its frames; equally, by default.

        Parameters
        ----------
        x, y : ndarray
            ``(frames, cells, feature)``.

        Returns
        -------
        ndarray
            ``(frames, cells)``.
        """
        return np.repeat(self.score_batch(x[None], y[None]) / len(x), len(x), axis=0)

    def contributions_above_chance(self, x: Array, y: Array) -> Array:
        """The same, less their mean over `rotations` of the side with fewer cells.

        That takes out what each side's smoothness alone would earn at that moment.
        """
        if x.shape[1] < y.shape[1]:
            chance = [self.contributions(turned, y) for turned in rotations(x)]
        else:
            chance = [self.contributions(x, turned) for turned in rotations(y)]
        return np.asarray(self.contributions(x, y) - np.mean(chance, axis=0))

    def updater(self, x: Array, y: Array, window: int) -> Updater | None:
        """The running state for a tracker. Without one, a tracker scores each window afresh.

        Parameters
        ----------
        x, y : ndarray
            A frame ``(cells, feature)`` of each side, for its shape.
        window : int
            Frames.

        Returns
        -------
        Updater or None
        """
        return None

    def tracker(
        self, window: Length, rate: float | None = None, warmup: Length = 0
    ) -> corrkit.Tracker:
        """Score frames as they come.

        Parameters
        ----------
        window, rate, warmup
            As for `Tracker`.

        Returns
        -------
        Tracker
        """
        return corrkit.Tracker(self, window, rate, warmup)

    def _in_batches(self, x: Array, y: Array) -> Array:
        count, frames = x.shape[:2]
        size = frames * max(x.shape[2], y.shape[2]) * (frames + x.shape[3] + y.shape[3])
        return np.concatenate([self.score_batch(x[some], y[some]) for some in batches(count, size)])


def as_measure(given: CorrespondenceMeasure | str | dict[str, Any]) -> CorrespondenceMeasure:
    """Accept a measure, its name, or a table of its name and parameters."""
    return build(CorrespondenceMeasure, given)


def measure(name: str, /, **parameters: Any) -> CorrespondenceMeasure:
    """Make an installed measure. ``corrkit plugins`` lists them.

    Parameters
    ----------
    name : str
        Such as ``"hsic"``.
    **parameters
        Its own; ``corrkit plugins NAME`` describes them.

    Returns
    -------
    CorrespondenceMeasure

    Examples
    --------
    >>> measure("hsic", unbiased=True).unbiased
    True
    """
    return build(CorrespondenceMeasure, {"name": name, **parameters})
