"""The audio-visual map, and how far to trust it at each time."""

from __future__ import annotations

import functools
import math

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array, Evidence, InputError, Job, Length, UsageError
from corrkit_gaze.fusion import stretched
from corrkit_gaze.supervoxels import Segmentation

_SURE = 2.0  # standard deviations above chance at which a window counts in full


def sound_map(job: Job, evidence: Evidence | None, smoothing: Length) -> xr.DataArray:
    """Where the picture goes with the sound, as a lazy map (time, y, x) that is 0 elsewhere."""
    recipe, cells = job.recipe, job.x.dims[1:-1]
    if cells not in (("y", "x"), ("segment",)) or job.y.ndim != 2:
        raise InputError("gaze needs a grid (y, x) or supervoxels as its x, and no cells in its y")
    if cells == ("segment",):
        return _painted_segments(job, smoothing)
    evidence = evidence or job.evidence()
    scores = corrkit.frame_scores(job.x, job.y, recipe.measure, recipe.window, evidence.lag_frames)
    return evidence.standardized(job.keep("the map", scores), smoothing)


def _painted_segments(job: Job, smoothing: Length) -> xr.DataArray:
    recipe, clock, first = job.recipe, job.clock, job.recipe.x.steps[:1]
    if not first or not isinstance(first[0], Segmentation):
        raise UsageError("to map segments, the first step of x must be segmentation")
    if corrkit.frames(recipe.window, clock.step) >= (life := first[0].clip * first[0].restart) - 1:
        raise UsageError(
            f"no segment outlives {life} frames: shorten the window, "
            "or raise x.steps.segmentation.restart"
        )
    scores = job.keep("the map", corrkit.window_scores(job.x, job.y, recipe.measure, recipe.window))
    labels = job.stream(recipe.x.model_copy(update={"steps": first}))[..., -1]
    compute = functools.partial(painted_rows, scores.variable, labels.variable)
    painted = corrkit.lazy_stream(compute, clock, labels[0])
    smooth = corrkit.extractor("smooth", span=smoothing)
    return corrkit.extract(painted, smooth, clock=clock)[..., 0]


def painted_rows(scores: xr.Variable, labels: xr.Variable, rows: slice) -> Array:
    """Give each voxel its segment's score, stretched from 0 to 1 in each frame.

    The score is that of the window centred on the frame or, near a segment's beginning or end,
    of the nearest whole window that holds the frame. A segment shorter than a window gets 0.
    """
    window, frames = len(labels) - len(scores) + 1, np.arange(rows.start, rows.stop)
    first = max(0, rows.start - window + 1)
    held = scores[first : rows.stop].to_numpy()
    chosen = np.full((len(frames), held.shape[1]), np.nan, np.float32)
    for place in sorted(range(window), key=lambda place: abs(place - (window - 1) / 2)):
        starts = frames - place
        whole = ((starts >= 0) & (starts < len(scores)))[:, None]
        offered = held.take(starts - first, axis=0, mode="clip")
        np.copyto(chosen, offered, where=whole & np.isnan(chosen))
    slots = labels[rows].to_numpy()
    table = np.pad(stretched(chosen), ((0, 0), (0, 1)))  # the last column is for no segment
    columns = np.nan_to_num(slots, nan=-1).astype(int)
    return np.asarray(table[(frames - rows.start)[:, None, None], columns])


def belief(p_value: float | None) -> float:
    """From 0 to 1: how much likelier a visible source is than none, given even odds before.

    The odds against are -e p ln p, the bound of Sellke, Bayarri and Berger (2001).

    >>> [round(belief(p), 2) for p in (0.001, 0.05, 0.5, None)]
    [0.96, 0.42, 0.0, 0.0]
    """
    if p_value is None or p_value >= 1 / math.e:
        return 0.0
    against = -math.e * p_value * math.log(p_value)
    return (1 - against) / (1 + against)


def trust(evidence: Evidence, times: Array) -> Array:
    """From 0 to 1 at each time: the belief in a source, times the evidence for it just then."""
    at_lag = evidence.over_time
    now = np.interp(times, at_lag["time"], (at_lag.fillna(0) / _SURE).clip(0, 1))
    return np.asarray(belief(evidence.p_value) * now, np.float32)
