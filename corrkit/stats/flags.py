"""Flag the frames of some columns, and turn flags into runs and back."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from corrkit.interfaces.component import Array

SAMPLE = 50_000
"""The most frames from which a column's habits are judged."""


def runs_of(flags: Array, bridge: int = 0) -> Array:
    """(runs, 2): the start and the end of each run of true flags, bridging short breaks."""
    runs = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    apart = runs[1:, 0] - runs[:-1, 1] > bridge
    return np.column_stack(
        [runs[np.r_[True, apart][: len(runs)], 0], runs[np.r_[apart, True][: len(runs)], 1]]
    )


def flags_of(runs: Array, count: int) -> Array:
    """The reverse of `runs_of`, for `count` frames."""
    edges = np.bincount(runs.clip(0, count).ravel(), np.tile([1, -1], len(runs)), count + 1)
    return np.asarray(np.cumsum(edges[:-1]) > 0)


def holding(runs: Array, flags: Array) -> Array:
    """How many true flags each run holds."""
    total = np.concatenate([[0], np.cumsum(flags)])
    return np.asarray(total[runs[:, 1]] - total[runs[:, 0]])


def by_most(judge: Callable[[Array], Array], columns: list[Array]) -> Array:
    """The judgement of each frame that at least half of a side's columns reach."""
    judged = [np.nan_to_num(judge(column)) for column in columns]
    return np.asarray(np.sort(judged, axis=0)[len(judged) // 2] if judged[1:] else judged[0])


def robust_spread(values: Array) -> tuple[float, float]:
    """The median and a robust standard deviation, which is infinite if most values are equal."""
    some = values[:: 1 + len(values) // SAMPLE]
    if not (some := some[np.isfinite(some)]).size:
        return 0.0, np.inf
    centre = np.median(some)
    return centre, np.quantile(np.abs(some - centre), 0.7) / 1.036 or np.inf


def overlap(a: Array, b: Array) -> float:
    """Of the frames that either flags, the share that both do."""
    return float((a & b).sum() / max(1, (a | b).sum()))
