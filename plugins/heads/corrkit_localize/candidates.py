"""The places in a passage that may be sources, each followed through it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

import corrkit
from corrkit import Array
from corrkit_localize.passages import Passage

MOST = 6
_TURNS = 1.0, 3.0  # seconds: a source may be heard for only about so long either side of a moment
_BRIEF = 0.85  # the best of many moments counts for less than the whole passage would
_LEAST = 3.0  # deviations above chance, for any but the best
_EDGE = 0.5  # of a source's peak: where its box ends
_JOINED = 0.25  # of a further peak: ground this high joins it to a stronger one
_SAME_THING = 0.5  # the correlation of two joined places' scores, if they are one source
_SYLLABLE = 0.15  # seconds


@dataclass(frozen=True)
class Candidate:
    """A place that goes with the sound, over the frames of its passage."""

    strength: float
    """The deviations above chance of its best part of the passage, uncorrected for the search."""
    cells: Array
    """(time,): the cell that lies on it."""
    scores: Array
    """(time,): its frame scores, in deviations by chance."""
    centres: Array
    """(time, 2)."""
    extent: Array
    """Its box (x0, y0, x1, y1) about the centre."""
    moment: int
    """The frame at which it is clearest."""


def _strengths(scores: Array, step: float, rows: slice) -> tuple[Array, Array]:
    """Each path's deviations above chance, overall or near a moment in `rows`, and the weights."""
    frames, weights = np.arange(len(scores)), [np.ones(len(scores))]
    for seconds in _TURNS:
        if 4 * (sigma := seconds / step) < len(scores):
            moments = np.arange(rows.start, rows.stop, sigma / 2)
            weights += list(np.exp(-0.5 * (np.subtract.outer(moments, frames) / sigma) ** 2))
    table = np.array(weights, scores.dtype) / np.linalg.norm(weights, axis=1, keepdims=True)
    table[1:] *= _BRIEF
    return table @ scores, table


def find_candidates(passage: Passage) -> list[Candidate]:
    """The peaks of the evidence, strongest first, less those that are part of a stronger one."""
    shape, peaks = passage.scores.shape[1:], []
    for span, rows in enumerate(passage.spans):
        paths = corrkit.cell_paths(passage.scores, rows.start)
        maps, weights = _strengths(passage.along(paths) / passage.chance, passage.step, rows)
        best = maps.max(axis=0).reshape(shape)
        tops = np.flatnonzero(best == ndimage.maximum_filter(best, 3))
        for cell in tops[np.argsort(-best.flat[tops])][: 3 * MOST].tolist():
            when = maps[:, cell].argmax()
            peaks.append(
                (best.flat[cell], span, cell, paths, maps[when].reshape(shape), weights[when])
            )
    found: list[Candidate] = []
    for strength, span, cell, paths, heat, weights in sorted(peaks, key=lambda peak: -peak[0]):
        if found and (strength < _LEAST or len(found) == MOST):
            break
        scores = passage.along(paths[:, [cell]])[:, 0] / passage.chance
        row = (passage.spans[span].start + passage.spans[span].stop) // 2
        if not any(_part_of(other, passage, row, cell, heat, scores) for other in found):
            found.append(_candidate(passage, paths, cell, heat, scores, weights, row))
    return found


def _region(heat: Array, cell: int, share: float) -> Array:
    """The cells around one in which a map stays above a share of its height there."""
    labels, _ = ndimage.label(heat >= min(share * heat.flat[cell], heat.flat[cell]))
    return np.flatnonzero(labels == labels.flat[cell])


def _part_of(
    other: Candidate, passage: Passage, row: int, cell: int, heat: Array, scores: Array
) -> bool:
    apart = np.abs(other.centres[row] - passage.places[row, cell]) / passage.pitch
    if apart.max() < 2:
        return True
    # A body moves with its mouth: even at its own best time it is the slope of a higher peak.
    if heat.flat[other.cells[row]] > heat.flat[cell] and other.cells[row] in _region(
        heat, cell, _EDGE
    ):
        return True
    a, b = (corrkit.blur(v, [_SYLLABLE / passage.step]) for v in (scores, other.scores))
    alike = a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12)
    return bool(other.cells[row] in _region(heat, cell, _JOINED) and alike > _SAME_THING)


def _candidate(
    passage: Passage, paths: Array, cell: int, heat: Array, scores: Array, weights: Array, row: int
) -> Candidate:
    cells = paths[:, cell].copy()
    centres = passage.places[np.arange(len(passage)), cells].astype(float)
    # The cell that takes over at an anchor lies beside the last, and the box must not jump.
    for edge in (rows.start for rows in passage.spans[1:]):
        jump = centres[edge] - centres[edge - 1]
        centres[slice(edge, None) if edge > row else slice(edge)] += -jump if edge > row else jump
    near = passage.grid[_region(heat, cell, _EDGE)] - passage.grid[cell]
    extent = np.concatenate([near.min(axis=0) - passage.pitch, near.max(axis=0) + passage.pitch])
    index = np.unravel_index(cell, heat.shape)
    lines = (heat[index[0]], index[1]), (heat[:, index[1]], index[0])
    between = np.array([corrkit.peak_offset(line, int(top)) for line, top in lines]) * passage.pitch
    lately = corrkit.blur(scores, [_TURNS[0] / 2 / passage.step])
    moment = int((lately * weights).argmax())
    return Candidate(
        float(heat.flat[cell]),
        cells,
        scores,
        centres + between,
        extent - np.tile(between, 2),
        moment,
    )
