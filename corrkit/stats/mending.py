"""Take the artefacts that two sides share out of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import xarray as xr

from corrkit.execution import scheduling
from corrkit.interfaces.component import Array
from corrkit.stats.artefacts import Artefacts
from corrkit.stats.series import Series
from corrkit.streams.readers import Computed, Reader, reader_of
from corrkit.timebase.clock import Clock

Sides = tuple[Series, Series]


def mended(x: Series, y: Series) -> tuple[Sides, float, Array]:
    """Both sides without their shared artefacts.

    Also gives the frames from one of their rows to the next, which is more than 1 if only the
    updates of held values are left, and the middle time of each stretch that was ruled out.
    """
    found, stride = Artefacts.between(x, y), 1.0
    if (updates := found.updates) is not None:
        x, y = (_only(s, at.start + updates) for s, at in zip((x, y), x.overlap(y), strict=True))
        found = Artefacts(found.spoilt[updates], found.steps[updates])
        stride = float(np.diff(updates).mean())
    if not found.spoilt.any():
        return (x, y), stride, np.empty(0)
    here, there = x.overlap(y)
    times = x.times[here][(found.spans.sum(axis=1) - 1) // 2]
    return (_without(x, here, found), _without(y, there, found)), stride, times


def _only(side: Series, rows: Array) -> Series:
    template = side.reader.template
    fixed = {name: c for name, c in template.coords.items() if "time" not in c.dims}
    stream = xr.DataArray(scheduling.run(side.take(rows)), fixed, template.dims)
    reader = reader_of(stream, Clock(0.0, 1.0, len(rows)))
    marks = np.diff(np.cumsum(side.marks)[rows], prepend=0) > 0
    return Series(reader, 0, side.times[rows], side.usable[rows], marks, side.probes[rows])


def _without(side: Series, rows: slice, found: Artefacts) -> Series:
    usable, steps = side.usable.copy(), np.zeros(len(side), bool)
    usable[rows] &= ~found.spoilt
    steps[rows] = found.steps
    side = replace(side, usable=usable)
    return _levelled(side, np.flatnonzero(steps)) if steps.any() else side


def _levelled(side: Series, steps: Array) -> Series:
    """Bring the stretches between steps to one level, slope and gain, to compare them."""
    edges = np.concatenate([[0], steps, [len(side)]])
    shape = side.reader.template.shape[1:]
    sums = np.zeros((6, len(edges) - 1, int(np.prod(shape))))
    origin = None
    for rows, block in zip(side.reader.blocks, side.blanked.each_block(), strict=True):
        values = block.to_numpy().reshape(len(block), -1).astype(float)
        known = np.isfinite(values)
        if origin is None:  # a large offset would cost the squares their precision
            origin = np.where(known, values, 0).sum(axis=0) / known.sum(axis=0).clip(1)
        stretch, along = _places(edges, rows)
        v, t = np.where(known, values - origin, 0), along[:, None] * known
        touched, firsts = np.unique(stretch, return_index=True)
        for total, term in zip(sums, (known * 1.0, t, v, t * t, t * v, v * v), strict=True):
            total[touched] += np.add.reduceat(term, firsts)
    count = sums[0].clip(1)
    t, v, tt, tv, vv = sums[1:] / count
    slope = (tv - t * v) / np.maximum(tt - t * t, 1e-12)
    variance = (vv - v * v - slope * (tv - t * v)).clip(0)
    usual = (variance * count).sum(axis=0) / count.sum(axis=0)
    power = (variance / np.where(usual > 0, usual, np.inf)).sum(axis=1) / max(1, (usual > 0).sum())
    gain = np.where(power > 1e-12, power, 1) ** -0.5
    lines = np.stack([v - slope * t + origin, slope]).reshape(2, -1, *shape)
    inputs = side.reader, edges, lines, gain
    return replace(side, reader=Computed(side.reader.template, side.reader.clock, _level, inputs))


def _places(edges: Array, rows: slice) -> tuple[Array, Array]:
    """The stretch of each row, and how far along it the row lies, from 0 to 1."""
    numbers = np.arange(rows.start, rows.stop)
    stretch = np.searchsorted(edges, numbers, "right") - 1
    return stretch, (numbers - edges[stretch]) / np.diff(edges)[stretch]


def _level(reader: Reader, edges: Array, lines: Array, gain: Array, rows: slice) -> xr.DataArray:
    block, (stretch, along) = reader.read(rows), _places(edges, rows)
    upright = (-1, *[1] * (block.ndim - 1))
    line = lines[0, stretch] + lines[1, stretch] * along.reshape(upright)
    values = (block.to_numpy() - line) * gain[stretch].reshape(upright)
    return block.copy(deep=False, data=values.astype(np.result_type(block.dtype, np.float32)))
