"""Score maps over time against fixations: by frame, by clip and overall, with intervals."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
import pandas as pd
import xarray as xr

import corrkit
from corrkit import InputError
from corrkit_gaze.fixations import Fixations
from corrkit_gaze.metrics import cc, nss, sauc

METRICS = ["sauc", "cc", "nss"]

_CELLS = 128  # along the longer side of the grid on which maps are scored
_SIGMA = 3  # cells: about a degree of view on a desktop screen
_BLOCK = 2.0  # seconds resampled together, since neighbouring frames score alike
_DRAWS = 2000


def frame_metrics(
    saliency: xr.DataArray, fixations: Fixations, elsewhere: list[Fixations] | None = None
) -> pd.DataFrame:
    """The metrics of each frame of a map (time, y, x) that has a fixation, indexed by time.

    sAUC's negatives are all the fixations `elsewhere`, or without them those of this clip's
    other frames.
    """
    longer, times = max(saliency.shape[1:]), saliency["time"].to_numpy()
    shape = tuple(round(size * _CELLS / longer) for size in saliency.shape[1:])
    negatives = sum(some.counts(shape) for some in elsewhere or ())
    own = fixations.during(times[0], times[-1]).counts(shape)
    scores = {}
    for block in corrkit.in_blocks(saliency):
        times = block["time"].to_numpy()
        near = fixations.during(times[0], times[-1])
        for time, coarse in zip(times, block.to_numpy(), strict=True):
            if not (here := near.during(time, time).counts(shape)).any():
                continue
            image = cv2.resize(coarse, (shape[1], shape[0]))
            if (density := near.given_density(time, shape)) is None:
                density = cv2.GaussianBlur(
                    here.astype(np.float32), (0, 0), _SIGMA, borderType=cv2.BORDER_REFLECT
                )
            others = np.asarray(negatives) if elsewhere else own - here
            scores[time] = sauc(image, here, others), cc(image, density), nss(image, here)
    if not scores:
        raise InputError("no fixation falls on a frame that has both picture and sound")
    return pd.DataFrame(list(scores.values()), pd.Index(list(scores), name="time"), METRICS)


def _summary(groups: Any) -> dict[str, float]:
    """Each metric's mean, with the 95% interval from resampling whole groups of rows."""
    sums, counts = groups.sum().to_numpy(), groups.count().to_numpy()
    size = len(sums)
    rng = np.random.default_rng(0)
    draws = (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(_DRAWS))
    with np.errstate(invalid="ignore"):
        means = sums.sum(axis=0) / counts.sum(axis=0)
        drawn = pd.DataFrame([taken @ sums / (taken @ counts) for taken in draws])
    low, high = drawn.quantile([0.025, 0.975]).to_numpy() * (1 if size > 1 else np.nan)
    return {
        name + ending: round(float(values[index]), 4)
        for index, name in enumerate(METRICS)
        for ending, values in (("", means), ("_low", low), ("_high", high))
    }


def clip_summary(frames: pd.DataFrame) -> dict[str, float]:
    """The means over a clip's frames; the intervals resample stretches of two seconds."""
    times = frames.index.to_numpy()
    return _summary(frames[METRICS].groupby((times - times[0]) // _BLOCK))


def overall_summary(clips: pd.DataFrame) -> dict[str, float]:
    """The means over clips, a row each; the intervals resample the clips."""
    return _summary(clips[METRICS].groupby(np.arange(len(clips))))
