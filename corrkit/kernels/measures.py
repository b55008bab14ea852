"""The bases of measures on Gaussian kernels, and their fast forms."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, ValidationError, WrapValidator

from corrkit.interfaces.component import Array, State
from corrkit.interfaces.measure import (
    CorrespondenceMeasure,
    Side,
    Updater,
    batches,
    rotations,
    windows_of,
)
from corrkit.kernels.bands import scan_band
from corrkit.kernels.matrices import Kernels, WindowRule, mean_squared_distance, sharpness_of
from corrkit.kernels.rebuilding import RebuiltSums, cells_for
from corrkit.kernels.sliding import LANES, RunningSums, SlidingSums, Sums, lanes_for

_FOLDS = 16  # the fewest lanes that fill a vector
_LONGEST_REBUILT = 2000  # frames, since each cell holds two whole matrices
_FEW_CELLS = 64  # with more, embedding the moving side is a small part of a scan
_FEW_STEPS = 4  # too few to pay for setting up a running state
_HELD_VALUES = 1 << 24  # embeddings that a scan keeps at once, or entries of a tracker's kernels


def _explained(value: Any, validate: Any) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(
            "give a positive number, 'maxmin', 'median' or 'recording', or a pair of these"
        ) from None


Rule = PositiveFloat | Literal["maxmin", "median", "recording"]
Bandwidth = Annotated[Rule | tuple[Rule, Rule], WrapValidator(_explained)]


def cells_of(values: Array, cells: slice) -> Array:
    """Some cells of (..., cells, feature), unless it has the one cell that meets them all."""
    return values[..., cells, :] if values.shape[-2] > 1 else values


class KernelMeasure(CorrespondenceMeasure):
    """A measure on the kernels exp(-d² / epsilon) of both sides. Implement `score_batch`."""

    bandwidth: Bandwidth = Field(
        default="maxmin",
        description="Epsilon, for both sides or as a pair: a number; 'recording', a cell's mean "
        "squared distance; or a rule for each window, 'maxmin' (Dov et al.) or 'median'.",
    )
    scale: PositiveFloat | None = Field(
        default=None, description="Multiplies a rule's epsilon: 2 for 'maxmin', otherwise 1."
    )

    @property
    def gaussian(self) -> bool:
        """Override with False for the kernel minus-the-distance, which has no bandwidth."""
        return True

    def rule(self, side: Side) -> Rule:
        """The bandwidth of one side, as it was given."""
        return self.bandwidth[side] if isinstance(self.bandwidth, tuple) else self.bandwidth

    def epsilon(self, side: Side) -> tuple[Array | WindowRule | None, float]:
        """One side's bandwidth and scale, as `Kernels.of` takes them."""
        rule = self.rule(side)
        if not self.gaussian:
            return None, 1.0
        if not isinstance(rule, str):
            return np.array([rule]), 1.0
        scale = self.scale or (2.0 if rule == "maxmin" else 1.0)
        return self.state[f"epsilon_{side}"] if rule == "recording" else rule, scale

    def kernels(self, windows: Array, side: Side) -> Kernels:
        """The kernels of one side's windows (windows, frames, cells, feature)."""
        return Kernels.of(windows, *self.epsilon(side))

    @property
    def needs_calibration(self) -> bool:
        return "recording" in (self.rule(0), self.rule(1)) and not self.state

    def calibrate(self, x: Array, y: Array) -> State:
        return {"epsilon_0": mean_squared_distance(x), "epsilon_1": mean_squared_distance(y)}

    def score(self, x: Array, y: Array) -> float:
        dtype = np.result_type(x, y, np.float32)
        a, b = x[:, None].astype(dtype), y[:, None].astype(dtype)
        fitted = self.with_state(self.calibrate(a, b)) if self.needs_calibration else self
        return float(fitted.score_batch(a[None], b[None])[0, 0])

    @abstractmethod
    def score_batch(self, x: Array, y: Array) -> Array: ...


class InnerProductMeasure(KernelMeasure):
    """A kernel measure that is the inner product of one vector for each side's window.

    All shifts are then one matrix product. If the measure also follows from the `sums` of its
    kernels, it slides in O(N) a frame between one change of a bandwidth and the next.
    """

    @abstractmethod
    def embed(self, kernels: Kernels) -> Array:
        """The vectors (length, lanes) whose inner products are scores. May overwrite `kernels`."""

    @abstractmethod
    def by_frame(self, terms: Array, size: int) -> Array:
        """Share out the terms (length, lanes) of inner products among the frames: (size, lanes)."""

    @property
    def sums(self) -> Sums | None:
        """The totals that `from_sums` needs, if the measure can slide."""
        return None

    def from_sums(self, totals: Array, size: int) -> Array:
        """Scores from totals (kinds, ...) of windows of `size` frames."""
        raise NotImplementedError

    def pair_weight(self, size: int) -> float | None:
        """A factor, if the measure is linear in the pairs of the other side's kernel, each less 1.

        Their weights are then the first entries of this side's vector, times the factor.
        """
        return None

    def score_batch(self, x: Array, y: Array) -> Array:
        scores = [
            np.einsum("kwc,kwc->wc", *part._embed_both(a, b), dtype=np.float64)
            for part, a, b in self._tiles(x, y, self._tile_size(x))
        ]
        return np.concatenate(scores, axis=1).astype(x.dtype)

    def contributions(self, x: Array, y: Array) -> Array:
        return self._shares(x, y, lambda part, few, side: part._embedded(few[None], side))

    def contributions_above_chance(self, x: Array, y: Array) -> Array:
        def surprise(part: InnerProductMeasure, few: Array, side: Side) -> Array:
            chance = part._embedded(rotations(few), side).mean(axis=1, keepdims=True)
            return np.asarray(part._embedded(few[None], side) - chance)

        return self._shares(x, y, surprise)

    def _shares(self, x: Array, y: Array, embed_few: Callable[..., Array]) -> Array:
        """Share out inner products; `embed_few` makes the vectors of the side with fewer cells."""
        few: Side = 0 if x.shape[1] < y.shape[1] else 1
        many: Side = 1 if few == 0 else 0
        single = embed_few(self, (x, y)[few], few) if (x, y)[few].shape[1] == 1 else None
        shares = []
        for part, *tile in self._tiles(x, y, LANES):
            terms = part._embedded(tile[many][None], many)
            terms *= embed_few(part, tile[few], few) if single is None else single
            shares.append(self.by_frame(terms[:, 0], len(x)))
        return np.concatenate(shares, axis=1)

    def scan(
        self, x: Array, y: Array, window: int, starts: Array, shifts: int, moving: Side
    ) -> Array:
        cells = max(1, _HELD_VALUES * 2 // (window * window * len(starts)))
        if (x, y)[moving].shape[1] > 1:
            cells = 1
        tiles = self._tiles(x, y, cells)
        scans = [part._scan_cells(a, b, window, starts, shifts, moving) for part, a, b in tiles]
        return np.concatenate(scans, axis=2)

    def slide(self, x: Array, y: Array, window: int) -> Array:
        rebuilds = self.sums is not None and "median" not in (self.rule(0), self.rule(1))
        cells = max(x.shape[1], y.shape[1])
        rebuilds &= window <= _LONGEST_REBUILT and len(x) - window >= _FEW_STEPS
        if not (self._slides or rebuilds):
            return super().slide(x, y, window)
        folds = self._slides or cells_for(window) >= 3 * _FOLDS
        if folds and cells < _FOLDS and len(x) > 2 * _FOLDS * window:
            return np.hstack([p._slide_folded(a, b, window) for p, a, b in self._tiles(x, y, 1)])
        return self._slide_lanes(x, y, window)

    def _slide_lanes(self, x: Array, y: Array, window: int) -> Array:
        x, y = np.require(x, requirements=["C", "W"]), np.require(y, requirements=["C", "W"])
        lanes = lanes_for(window) if self._slides else cells_for(window)
        scores = [
            part._sliding(a[0], b[0], window).scores(x, y, tile * lanes)[window - 1 :]
            for tile, (part, a, b) in enumerate(self._tiles(x, y, lanes))
        ]
        return np.concatenate(scores, axis=1, dtype=x.dtype)

    def updater(self, x: Array, y: Array, window: int) -> Updater | None:
        cells = max(len(x), len(y))
        if "median" in (self.rule(0), self.rule(1)):  # it changes with every frame
            rebuilds = cells == 1 and window <= 100
        else:
            rebuilds = cells * window * max(window, 16) <= _HELD_VALUES
        if self._slides or (rebuilds and self.sums is not None):
            return self._sliding(x, y, window)
        return None

    @property
    def _slides(self) -> bool:
        fixed = not any(isinstance(self.epsilon(side)[0], str) for side in (0, 1))
        return fixed and self.sums is not None

    def _sliding(self, x: Array, y: Array, window: int) -> RunningSums:
        assert self.sums is not None
        epsilons = self.epsilon(0), self.epsilon(1)
        if not self._slides:
            return RebuiltSums((x, y), window, epsilons, self.sums, self.from_sums)
        a, b = (
            sharpness_of(scale * epsilon if isinstance(epsilon, np.ndarray) else 1.0, x.dtype)
            for epsilon, scale in epsilons
        )
        return SlidingSums((x, y), window, (a, b), self.gaussian, self.sums, self.from_sums)

    def _slide_folded(self, x: Array, y: Array, window: int) -> Array:
        """Slide one cell with stretches of its time laid side by side as lanes."""
        count = len(x) - window + 1
        lanes = LANES if count > 4 * LANES * window else _FOLDS
        each = -(-count // lanes)
        rows = np.arange(each + window - 1)[:, None] + each * np.arange(lanes)
        a, b = (values[:, 0].take(rows, axis=0, mode="clip") for values in (x, y))
        return self._slide_lanes(a, b, window).T.reshape(-1, 1)[:count]

    def _scan_cells(
        self, x: Array, y: Array, window: int, starts: Array, shifts: int, moving: Side
    ) -> Array:
        """Scan with a single cell on the moving side, embedding each of its windows once."""
        views = windows_of(x, window), windows_of(y, window)
        other: Side = 0 if moving else 1
        weight, (epsilon, scale) = self.pair_weight(window), self.epsilon(moving)
        if weight and isinstance(epsilon, np.ndarray) and views[other].shape[2] <= _FEW_CELLS:
            vectors = self._embedded(views[other][starts], other)[: window * (window - 1) // 2]
            frames, sharpness = (x, y)[moving][:, 0], sharpness_of(scale * epsilon, x.dtype)
            weights = weight * vectors.transpose(1, 2, 0)
            return scan_band(frames, sharpness, window, weights, starts, shifts)
        still = [self._embedded(views[other][start][None], other)[:, 0] for start in starts]
        scores = np.empty((len(starts), shifts, still[0].shape[1]), x.dtype)
        for some in batches(int(starts[-1]) + shifts, window * window // 4):
            moved = self._embedded(views[moving][some], moving)[:, :, 0].T
            for row, start in enumerate(starts):
                first, last = max(some.start, start), min(some.stop, start + shifts)
                if first < last:
                    met = moved[first - some.start : last - some.start]
                    np.matmul(met, still[row], out=scores[row, first - start : last - start])
        return scores

    def _embed_both(self, x: Array, y: Array) -> tuple[Array, Array]:
        return self._embedded(x, 0), self._embedded(y, 1)

    def _embedded(self, windows: Array, side: Side) -> Array:
        """The vectors (length, windows, cells) of one side's windows."""
        count, _, cells, _ = windows.shape
        size = self._tile_size(windows)
        vectors = [
            self.embed(self.for_cells(some).kernels(windows[:, :, some], side))
            for some in (slice(first, first + size) for first in range(0, cells, size))
        ]
        shaped = [some.reshape(len(some), count, -1) for some in vectors]
        return shaped[0] if len(shaped) == 1 else np.concatenate(shaped, axis=2)

    @staticmethod
    def _tile_size(windows: Array) -> int:
        """The cells whose windows (windows, frames, ...) stay in cache together."""
        return max(_FOLDS, (LANES if windows.shape[1] <= 60 else 48) // len(windows))

    def _tiles(
        self, x: Array, y: Array, size: int
    ) -> list[tuple[InnerProductMeasure, Array, Array]]:
        cells = max(x.shape[-2], y.shape[-2])
        tiles = (slice(first, first + size) for first in range(0, cells, size))
        return [(self.for_cells(some), cells_of(x, some), cells_of(y, some)) for some in tiles]
