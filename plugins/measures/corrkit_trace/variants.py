"""The traces that Dov et al. leave as future work: which frames count, and how much."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from pydantic import Field, PositiveFloat

from corrkit import Array, Side, batches, windows_of
from corrkit.kernels import FactoredMeasure, Kernels
from corrkit_trace.trace import RowByRow, Trace, TraceSettings


class Forgetting(RowByRow):
    """The trace with older frames counting for less, so that it follows a change sooner."""

    name = "trace_forgetting"

    half_life: PositiveFloat | None = Field(
        default=None,
        description="The age, in frames, at which a frame counts half; a third of the window "
        "if not given.",
    )

    def embed(self, kernels: Kernels) -> Array:
        size, matrices = kernels.size, kernels.square()
        halvings = np.arange(size)[::-1] / (self.half_life or size / 3)
        weights = (0.5 ** halvings.clip(max=40)).astype(matrices.dtype)  # never quite zero
        roots = np.sqrt(weights)[:, None]
        matrices *= (roots / (weights @ matrices))[:, None]
        matrices *= roots
        return matrices.reshape(size * size, -1)


class Strongest(FactoredMeasure, TraceSettings):
    """The trace as it would be if all frames did as well as its strongest: for brief events."""

    name = "trace_strongest"

    fraction: float = Field(default=0.25, gt=0, le=1, description="Of the frames, those to keep.")

    def factor(self, windows: Array, side: Side) -> Array:
        count, size, cells, _ = windows.shape
        matrices = self.matrices(self.kernels(windows, side))
        return np.moveaxis(matrices, -1, 0).reshape(count, cells, size, size)

    def compare(self, a: Array, b: Array) -> Array:
        return self._of_strongest(np.einsum("...nm,...nm->...n", a, b))

    def against(self, ones: Array, windows: Array, side: Side) -> Array:
        shares = np.ascontiguousarray(ones.swapaxes(0, 1), windows.dtype) @ self.matrices(
            self.kernels(windows, side)
        )
        return self._of_strongest(np.moveaxis(shares, 0, -1)).reshape(len(ones), len(windows), -1)

    def contributions(self, x: Array, y: Array) -> Array:
        shares, kept = _plain(self).contributions(x, y), self._kept(len(x))
        np.put_along_axis(shares, np.argsort(shares, axis=0, kind="stable")[:-kept], 0, axis=0)
        return shares * (len(x) / kept)

    def _kept(self, size: int) -> int:
        return max(1, round(self.fraction * size))

    def _of_strongest(self, shares: Array) -> Array:
        size = shares.shape[-1]
        strongest = np.sort(np.ascontiguousarray(shares))[..., -self._kept(size) :]
        scores: Array = strongest.mean(axis=-1) * size
        return scores


class Growing(TraceSettings):
    """The trace of the latest frames, taking in more of the window where both sides are steady."""

    name = "trace_growing"

    shortest: int = Field(default=12, ge=2, description="The fewest frames to score.")
    tolerance: float = Field(
        default=4.0,
        gt=1,
        description="Older frames join while their mean squared distance from the newer ones' "
        "mean is within this factor of the newer ones' own.",
    )

    def lengths(self, windows: Array) -> Array:
        """How many frames are steady, in windows (windows, frames, cells, feature) of one side."""
        lengths = self._choices(windows.shape[1])
        steady = np.full((len(windows), windows.shape[2]), lengths[0])
        for some in batches(len(windows), windows[0].size):
            values = windows[some] - windows[some, -1:]  # a constant is then exactly zero
            for short, long in pairwise(lengths):
                gaps = values[:, -long:] - values[:, -short:].mean(axis=1, keepdims=True)
                squares = np.einsum("wncf,wncf->wnc", gaps, gaps)
                old, new = squares[:, :-short].mean(axis=1), squares[:, -short:].mean(axis=1)
                alike = np.maximum(old, new) <= self.tolerance * np.minimum(old, new)
                steady[some][alike & (steady[some] == short)] = long
        return steady

    def score_batch(self, x: Array, y: Array) -> Array:
        lengths, trace = np.minimum(self.lengths(x), self.lengths(y)), _plain(self)
        return _at(lengths, lambda n: trace.score_batch(x[:, -n:], y[:, -n:]), x)

    def slide(self, x: Array, y: Array, window: int) -> Array:
        a, b = (self.lengths(windows_of(values, window)) for values in (x, y))
        trace = _plain(self)
        return _at(np.minimum(a, b), lambda n: trace.slide(x[window - n :], y[window - n :], n), x)

    def scan(
        self, x: Array, y: Array, window: int, starts: Array, shifts: int, moving: Side
    ) -> Array:
        views, trace = (windows_of(x, window), windows_of(y, window)), _plain(self)
        moved = self.lengths(views[moving])[starts[:, None] + np.arange(shifts)]
        still = self.lengths(views[1 - moving][starts])[:, None]
        return _at(
            np.minimum(moved, still),
            lambda n: trace.scan(x[window - n :], y[window - n :], n, starts, shifts, moving),
            x,
        )

    def contributions(self, x: Array, y: Array) -> Array:
        lengths, trace = np.minimum(self.lengths(x[None]), self.lengths(y[None])), _plain(self)
        return _at(
            np.repeat(lengths, len(x), axis=0),
            lambda n: np.pad(trace.contributions(x[-n:], y[-n:]), ((len(x) - n, 0), (0, 0))),
            x,
        )

    def _choices(self, window: int) -> list[int]:
        """The window and its repeated halves, shortest first."""
        halvings = max(1, (window // self.shortest).bit_length())
        return [window >> k for k in reversed(range(halvings))]


def _plain(measure: TraceSettings) -> Trace:
    """The trace with a measure's own parameters and calibration."""
    settings = {key: getattr(measure, key) for key in TraceSettings.model_fields}
    return Trace.model_construct(**settings).with_state(measure.state)


def _at(lengths: Array, compute: Callable[[int], Array], like: Array) -> Array:
    """Take each score from those computed with its own length."""
    scores = np.empty(lengths.shape, like.dtype)
    for length in np.unique(lengths).tolist():
        np.copyto(scores, compute(length), where=lengths == length)
    return scores
