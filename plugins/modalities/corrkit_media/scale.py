"""Choose the size of a video's pictures by the size of what moves in them."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

import corrkit
from corrkit import Array, Clock

USUAL_SIZE = 640

_LARGEST = 3  # times the usual size
_ENOUGH = 7.5  # blocks across a moving thing: at the usual size, a head that a mouth can be seen in
_PROBES, _PROBE_FRAMES = 3, 36
_STILL = 0.04  # pixels a frame
_ABOVE_NOISE = 3.0  # times the motion of the calmer blocks


def _extent(motion: Array) -> float:
    """The side, in blocks, of the largest thing that moves (time, y, x, 2) unlike the camera."""
    grid = motion.shape[1:3]
    plane = np.column_stack([np.ones(np.prod(grid)), *np.indices(grid).reshape(2, -1)])
    series = np.moveaxis(motion, 0, 2).reshape(len(plane), -1)
    weights = np.ones((len(plane), 1))
    for _ in range(3):  # a robust fit of the pan, roll and zoom
        camera = plane @ np.linalg.lstsq(plane * weights, series * weights)[0]
        own = np.sqrt(np.square(series - camera).mean(axis=1, keepdims=True))
        weights = 1 / (own + np.median(own) + 1e-3)
    moving = own.reshape(grid) > max(_STILL, _ABOVE_NOISE * np.percentile(own, 25))
    areas = np.bincount(cv2.connectedComponents(moving.astype(np.uint8))[1].ravel())[1:]
    return float(np.sqrt(areas.max(initial=0)))


def size_for(video: Any) -> int:
    """The longer side for a video that is open at the usual size."""
    if max(video.full_size) < 1.5 * USUAL_SIZE:
        return USUAL_SIZE
    spread = np.linspace(video.start, video.stop, 2 * _PROBES + 1)[1::2].tolist()
    starts = set(map(getattr(video, "key_frame", float), spread))
    motion, count = (
        corrkit.extractor("motion", follow=True, damping=3),
        _PROBE_FRAMES // len(starts),
    )
    extents = []
    for start in starts:
        frames = video.read(start, start + (count + 2) / video.rate).assign_attrs(rate=video.rate)
        frames = frames[..., 1] if frames.ndim == 4 else frames
        # Not the step from the key frame, whose coding differs from that of the frames after it.
        ticks = Clock(start + 1.5 / video.rate, 1 / video.rate, count)
        extents.append(_extent(motion.extract(frames, ticks).to_numpy()[..., :2].astype(float)))
    seen = [extent for extent in extents if extent]
    return USUAL_SIZE * min(_LARGEST, int(np.ceil(_ENOUGH / max(seen))) if seen else 2)
