"""Find where one shot ends and the next begins."""

from __future__ import annotations

import cv2
import numpy as np

from corrkit import Array
from corrkit_vision.flow import BlockFlow, Frame

REACH = 0.24
"""Seconds. A change is judged against those this near, and each is measured over as much again."""

_UNLIKE = 0.6  # frames that correlate less than this, seen coarsely, show different things
_CHANGE = 12.0  # grey levels by which a pixel must change to count
_CHANGED_SHARE = 0.1  # of the pixels, at a cut
_SUDDEN = 2.0  # times the change between any two frames nearby
_UNEXPLAINED = 0.5  # of a cut's change is left when the motion is taken out
_DISSOLVED = 0.1  # of a picture's variance is new after a stretch of a dissolve
_MIXED = 0.03  # of that change: what a mixture of both ends may leave unexplained in the middle


def thumbnail(image: Array) -> Array:
    """Some of a picture's pixels, evenly spread, as a row of floats."""
    every = max(1, max(image.shape) // 40)
    return image[every // 4 :: every, every // 4 :: every].astype(np.float32).ravel()


def unlike(a: Array, b: Array) -> bool:
    """Whether two thumbnails show different things, so that there is no motion between them."""
    if cv2.norm(a, b, cv2.NORM_L1) < _CHANGE * a.size:
        return False
    return not (a.std() and b.std() and np.corrcoef(a, b)[0, 1] > _UNLIKE)


def _leads(scores: Array, times: Array, index: int, factor: float) -> bool:
    near = np.flatnonzero(np.abs(times - times[index]) < REACH + 1e-3)
    return bool((factor * scores[near[near != index]] < scores[index]).all())


def moves(before: Frame, after: Frame, flow: BlockFlow) -> bool:
    """Whether motion explains the change between two frames, as after a jolt of the camera."""
    places = np.dstack(list(np.indices(before.small.shape, np.float32))[::-1])
    places += np.moveaxis(flow.of_small(before, after), 0, -1)
    back = cv2.remap(
        after.small,
        places[..., 0],
        places[..., 1],
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    left, whole = (cv2.norm(before.small, other, cv2.NORM_L1) for other in (back, after.small))
    return left < _UNEXPLAINED * whole


def _dissolving(thumbnails: Array, ends: tuple[Array, Array]) -> Array:
    """How much is new around each frame, if that frame is a mixture of an earlier and a later."""
    centred = thumbnails - thumbnails.mean(axis=1, keepdims=True)
    three = np.stack([centred[ends[0]], centred[ends[1]], centred], axis=1)
    (aa, ab, am), (_, bb, bm), (_, _, mm) = np.moveaxis((three @ three.mT).astype(float), 0, -1)
    apart = aa * bb - ab**2 + 1e-9
    first, second = (bb * am - ab * bm) / apart, (aa * bm - ab * am) / apart
    new, left = apart / (aa * bb + 1e-9), mm - first * am - second * bm
    mixed = (left < _MIXED * new * np.minimum(aa, bb)) & (np.minimum(first, second) > -0.05)
    # Beside a hard cut a frame is all of one end; the cut itself is found otherwise.
    gradual = np.maximum(first, second) < 0.85
    visible = np.minimum(aa, bb) > (_CHANGE / 2) ** 2 * thumbnails.shape[1]
    return np.asarray(new * (mixed & gradual & visible & (new > _DISSOLVED)))


def shot_starts(frames: list[Frame], thumbnails: Array, times: Array, flow: BlockFlow) -> list[int]:
    """The frames that begin a shot: the first after a cut, and the middle one of a dissolve."""
    steps = np.abs(np.diff(thumbnails, axis=0, prepend=thumbnails[:1]))
    ends = (
        np.searchsorted(times, times - REACH - 1e-3),
        np.searchsorted(times, times + REACH + 1e-3) - 1,
    )
    change, dissolving = steps.mean(axis=1), _dissolving(thumbnails, ends)
    cuts = [
        index
        for index in np.flatnonzero((steps > _CHANGE).mean(axis=1) > _CHANGED_SHARE).tolist()
        if _leads(change, times, index, _SUDDEN)
        and not moves(frames[index - 1], frames[index], flow)
    ]
    # The middle of a slow pan is such a mixture too.
    return cuts + [
        index
        for index in np.flatnonzero(dissolving).tolist()
        if _leads(dissolving, times, index, 1)
        and not moves(frames[ends[0][index]], frames[ends[1][index]], flow)
    ]
