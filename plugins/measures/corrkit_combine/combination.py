"""A measure that asks its parts, by their own fast methods, and joins what they say."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field, PrivateAttr

from corrkit import Array, CorrespondenceMeasure, Side, State, Updater, UsageError, batches
from corrkit.kernels import KernelMeasure, sharing_kernels
from corrkit_combine.parts import On
from corrkit_combine.scales import Normalization, learnt_scale, rescaled, without_gaps

_MOST_SHARED = 1 << 25  # kernel entries kept for the next part


class Combination(CorrespondenceMeasure):
    """The base of the rules. Its state holds each part's, under the part's position."""

    normalize: Normalization = Field(
        default="z",
        description="Each part's scale, in each cell: 'z', standard deviations above chance; "
        "'rank', the share of chance scores that it beats; 'range', 0 to 1 over the recording; "
        "or 'none'.",
    )
    _window: int = PrivateAttr(default=25)
    _rate: float | None = PrivateAttr(default=None)

    @property
    @abstractmethod
    def parts(self) -> Sequence[CorrespondenceMeasure]:
        """The measures that are combined."""

    @abstractmethod
    def join(self, scores: list[Array]) -> Array:
        """One score from the parts' normalised scores, element by element."""

    @property
    def shortest_window(self) -> int:  # type: ignore[override]
        return max(part.shortest_window for part in self.parts)

    @property
    def longest_window(self) -> float:  # type: ignore[override]
        return min(part.longest_window for part in self.parts)

    @property
    def needs_calibration(self) -> bool:
        stateful = any(part.needs_calibration or part.state for part in self.parts)
        return not self.state and (stateful or self.normalize != "none")

    @property
    def signed(self) -> bool:  # type: ignore[override]
        return all(part.signed for part in self.parts)

    @property
    def directed(self) -> bool:  # type: ignore[override]
        return any(part.directed for part in self.parts)

    @property
    def lookback(self) -> int:
        return min(part.lookback for part in self.parts)

    @property
    def needs_rate(self) -> bool:
        return any(part.needs_rate for part in self.parts)

    @property
    def streams(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        x, y = (
            tuple(dict.fromkeys(name for part in self.parts for name in part.streams[side]))
            for side in (0, 1)
        )
        return x, y

    def for_features(self, x: Sequence[str], y: Sequence[str]) -> Self:
        def told(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(told, value))
            if not isinstance(value, CorrespondenceMeasure):
                return value
            part = value if isinstance(value, On | Combination) else On(measure=value)
            return part.for_features(x, y)

        return self.model_copy(update={key: told(value) for key, value in self})

    def for_rate(self, rate: float | None) -> Self:
        copy = self.model_copy()
        copy._rate = rate
        return copy

    def for_window(self, window: int) -> Self:
        copy = self.model_copy()
        copy._window = window
        return copy

    def calibrate(self, x: Array, y: Array) -> State:
        window, state = min(self._window, len(x)), State()
        whole = without_gaps(x), without_gaps(y)
        for index, given in enumerate(self.parts):
            part = given.for_rate(self._rate).for_window(window)
            if part.needs_calibration:
                part = part.with_state(part.calibrate(x, y))
            state |= {f"part{index}.{key}": value for key, value in part.state.items()}
            if self.normalize != "none":
                scale = learnt_scale(self.normalize, part, *whole, window)
                state |= {f"scale{index}.{key}": value for key, value in scale.items()}
        return state

    def score(self, x: Array, y: Array) -> float:
        dtype = np.result_type(x, y, np.float32)
        a, b = x[:, None].astype(dtype), y[:, None].astype(dtype)
        if self.needs_calibration:
            return self.with_state(self.for_window(len(x)).calibrate(a, b)).score(x, y)
        tree = _Tree.of(self)
        return float(tree.joined([np.array([leaf.score(x, y)]) for leaf in tree.leaves])[0])

    def score_batch(self, x: Array, y: Array) -> Array:
        tree = _Tree.of(self)
        with _sharing(tree.leaves, len(x) * (x.shape[2] + y.shape[2]), x.shape[1]):
            return tree.joined([leaf.score_batch(x, y) for leaf in tree.leaves])

    def slide(self, x: Array, y: Array, window: int) -> Array:
        tree = _Tree.of(self)
        # A measure with an updater slides faster than it could read shared kernels.
        afresh = {
            index: leaf
            for index, leaf in enumerate(tree.leaves)
            if isinstance(leaf, KernelMeasure) and leaf.updater(x[0], y[0], window) is None
        }
        shared = _slide_together(list(afresh.values()), x, y, window) if len(afresh) > 1 else []
        done = dict(zip(afresh, shared, strict=False))
        return tree.joined(
            [
                done[i] if i in done else leaf.slide(x, y, window)
                for i, leaf in enumerate(tree.leaves)
            ]
        )

    def scan(
        self, x: Array, y: Array, window: int, starts: Array, shifts: int, moving: Side
    ) -> Array:
        tree, moved, still = _Tree.of(self), (x, y)[moving], (x, y)[1 - moving]
        kernels = len(starts) * still.shape[1] + max(len(x), len(starts) * shifts) * moved.shape[1]
        with _sharing(tree.leaves, kernels, window):
            return tree.joined(
                [leaf.scan(x, y, window, starts, shifts, moving) for leaf in tree.leaves]
            )

    def contributions(self, x: Array, y: Array) -> Array:
        tree = _Tree.of(self)
        with _sharing(tree.leaves, x.shape[1] + y.shape[1], len(x)):
            shares = [leaf.contributions(x, y).astype(float) for leaf in tree.leaves]
        totals = [share.sum(axis=0) for share in shares]
        # A frame earns what the joined score gains by that frame's excess over an equal share.
        gains = tree.joined([s + t * (1 - 1 / len(x)) for s, t in zip(shares, totals, strict=True)])
        return np.asarray(gains - gains.mean(axis=0) + tree.joined(totals) / len(x), x.dtype)

    def updater(self, x: Array, y: Array, window: int) -> Updater | None:
        tree = _Tree.of(self)
        own = [leaf.updater(x, y, window) for leaf in tree.leaves]
        if not any(own):
            return None
        pairs = zip(own, tree.leaves, strict=True)
        return _Together(
            tree, [u.advance if u else leaf.tracker(window, self._rate).update for u, leaf in pairs]
        )


@dataclass(frozen=True)
class _Tree:
    """A combination with its state dealt out, so that parts at any depth can share kernels."""

    rule: Combination
    branches: list[_Tree | CorrespondenceMeasure]
    scales: list[State]
    leaves: list[CorrespondenceMeasure]

    @classmethod
    def of(cls, rule: Combination) -> _Tree:
        def under(prefix: str) -> State:
            return {
                k.removeprefix(prefix): v for k, v in rule.state.items() if k.startswith(prefix)
            }

        if rule.needs_calibration:
            raise UsageError(f"{rule.name!r} is not calibrated; corrkit.correspond does that")
        told = (part.for_rate(rule._rate).for_window(rule._window) for part in rule.parts)
        parts = [part.with_state(under(f"part{i}.")) for i, part in enumerate(told)]
        branches = [cls.of(part) if isinstance(part, Combination) else part for part in parts]
        leaves = [leaf for b in branches for leaf in (b.leaves if isinstance(b, _Tree) else [b])]
        return cls(rule, branches, [under(f"scale{i}.") for i in range(len(parts))], leaves)

    def joined(self, scores: list[Array]) -> Array:
        """The combination's scores (..., cells) from those of its leaves."""
        return self._folded(iter(scores)).astype(scores[0].dtype, copy=False)

    def _folded(self, scores: Iterator[Array]) -> Array:
        raw = [b._folded(scores) if isinstance(b, _Tree) else next(scores) for b in self.branches]
        return self.rule.join(list(map(rescaled, raw, self.scales)))


@dataclass(frozen=True)
class _Together:
    tree: _Tree
    steps: list[Callable[[Array, Array], Array]]

    def advance(self, x: Array, y: Array) -> Array:
        return self.tree.joined([step(x, y).reshape(-1) for step in self.steps])


def _sharing(
    measures: list[CorrespondenceMeasure], kernels: int, window: int
) -> contextlib.AbstractContextManager[Any]:
    """Share kernels if two measures may want the same, and all of them fit in memory."""
    users = sum(isinstance(measure, KernelMeasure) for measure in measures)
    fits = users * kernels * window**2 // 2 <= _MOST_SHARED
    return sharing_kernels() if users > 1 and fits else contextlib.nullcontext()


def _slide_together(
    measures: list[CorrespondenceMeasure], x: Array, y: Array, window: int
) -> list[Array]:
    cells, rows = x.shape[1] + y.shape[1], []
    for some in batches(len(x) - window + 1, cells * window**2):
        held = slice(some.start, some.stop + window - 1)
        with _sharing(measures, cells * (some.stop - some.start), window):
            rows.append([measure.slide(x[held], y[held], window) for measure in measures])
    return [np.concatenate(scores) for scores in zip(*rows, strict=True)]
