"""One score for a whole recording."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import xarray as xr

from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array
from corrkit.interfaces.measure import CorrespondenceMeasure
from corrkit.scoring.scorer import Scorer, calibration, flattened, score_dtype
from corrkit.streams.alignment import Pair


def streams_whole(measure: CorrespondenceMeasure) -> bool:
    """Whether a measure can score a recording block by block."""
    return type(measure).summary is not CorrespondenceMeasure.summary


def whole_scores(pair: Pair, measure: CorrespondenceMeasure, fewest: int) -> xr.DataArray:
    """(*cells), from one pass. A cell is NaN unless both sides have `fewest` frames in common."""
    scorer = scheduling.run(calibration(pair, measure, len(pair)))
    larger = max(pair.x, pair.y, key=lambda side: side.row_bytes)
    calls = [Call(_summary, scorer, pair.x.call(rows), pair.y.call(rows)) for rows in larger.blocks]
    summary = functools.reduce(measure.merged, scheduling.gather(calls, "scoring", wave=4))
    scores = np.where(summary[0] >= fewest, measure.from_summary(summary), np.nan)
    return pair.cells.label(scores.astype(score_dtype(*pair.streams)))


def _summary(scorer: Scorer, x: Any, y: Any) -> Array:
    (a, b), groups = flattened(x, y), zip(scorer.measures, scorer.pairing.groups, strict=True)
    return scorer.assemble([measure.summary(a[:, g.x], b[:, g.y]) for measure, g in groups])
