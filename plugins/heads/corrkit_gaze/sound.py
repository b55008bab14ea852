"""The audio-visual map, and how far to trust it at each time."""

from __future__ import annotations

import math

import numpy as np
import xarray as xr

import corrkit
from corrkit import Array, Clock, Evidence, InputError, Job, Length, StreamStep, UsageError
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
    return corrkit.on_picture(evidence.standardized(job.keep("the map", scores), smoothing))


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
    window = corrkit.frames(recipe.window, clock.step)
    painted = xr.apply_ufunc(
        painted_segments,
        segment_scores(scores, window, clock),
        labels.reset_coords(drop=True),
        input_core_dims=[["segment"], ["y", "x"]],
        output_core_dims=[["y", "x"]],
        dask="parallelized",
        output_dtypes=[np.float32],
    )
    return corrkit.extract(painted, corrkit.extractor("smooth", span=smoothing), clock=clock)[
        ..., 0
    ]


class _NearestWindow(StreamStep):
    """Fills in a missing score from the nearest window that still holds the frame."""

    window: int

    def margin(self, step: float) -> tuple[int, int]:
        return (self.window - 1) // 2, self.window // 2

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        before, after = self.margin(step)
        padded = np.pad(block.to_numpy(), ((before, after), (0, 0), (0, 0)), constant_values=np.nan)
        chosen = np.full(block.shape, np.nan, block.dtype)
        for shift in sorted(range(self.window), key=lambda k: (abs(k - (self.window - 1) / 2), -k)):
            np.copyto(chosen, padded[shift : shift + len(block)], where=np.isnan(chosen))
        return block.copy(data=chosen)


def segment_scores(scores: xr.DataArray, window: int, clock: Clock) -> xr.DataArray:
    """Each frame's score (time, segment), from the scores of whole windows.

    It is that of the window centred on the frame or, near a segment's beginning or end, of the
    nearest whole window that holds the frame. A segment shorter than a window has none.
    """
    centred = scores.reset_coords(drop=True).pad(time=(window // 2, (window - 1) // 2))
    step = _NearestWindow(window=window)
    return corrkit.extract(centred.assign_coords(time=clock.times), step, clock=clock)[..., 0]


def painted_segments(scores: Array, labels: Array) -> Array:
    """Give each voxel (time, y, x) its segment's score, stretched from 0 to 1 in each frame."""
    table = np.pad(stretched(scores), ((0, 0), (0, 1)))  # the last column is for no segment
    columns = np.nan_to_num(labels, nan=-1).astype(int)
    return np.asarray(table[np.arange(len(labels))[:, None, None], columns])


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
