"""Take the artefacts that two sides share out of them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from corrkit.execution import scheduling
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array
from corrkit.stats.artefacts import Artefacts
from corrkit.stats.series import Series
from corrkit.streams.readers import Computed, Reader, reader_of
from corrkit.timebase.clock import Clock

Sides = tuple[Series, Series]

_SUMMED = 1 << 21  # values at a time, of a side that is held in memory
_SLIGHT = 0.01  # of a side's variance
_FAR, _WANDERING = 16, 3.2  # frames, over which a wandering side bends so many times as over one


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
    first = scheduling.run(side.take(np.flatnonzero(side.usable)[:1])).ravel()
    origin = np.where(np.isfinite(first), first, 0)  # an offset would cost the squares precision
    size = min(side.reader.block_size, max(1, _SUMMED // sums.shape[2]))
    spans = side.reader.blocks if not side.reader.is_small else scheduling.blocks(len(side), size)
    calls = [Call(_sums, side.blanked.call(rows), edges, rows, origin) for rows in spans]
    for touched, part in scheduling.gather(calls, wave=2):
        sums[:, touched] += part
    count = sums[0].clip(1)
    t, v, tt, tv, vv = sums[1:] / count
    slope = (tv - t * v) / np.maximum(tt - t * t, 1e-12)
    variance = (vv - v * v - slope * (tv - t * v)).clip(0)
    usual = (variance * count).sum(axis=0) / count.sum(axis=0)
    power = (variance / np.where(usual > 0, usual, np.inf)).sum(axis=1) / max(1, (usual > 0).sum())
    gain = np.where(power > 1e-12, power, 1) ** -0.5
    explained = (v.var(axis=0) + (slope**2).max(axis=0) / 12).sum()
    if (
        side.probes.shape[1] < len(usual)
        and explained < _SLIGHT * usual.sum()
        and np.ptp(np.log(gain)) < 0.5
    ):
        return side  # only the few values that were probed took a step
    lines = np.stack([v - slope * t + origin, slope])
    near, far = (_bends(side, edges, reach) for reach in (1, _FAR))
    if np.mean(far > _WANDERING * near) >= np.mean(far >= 0) / 2 > 0:
        # A running total has no level to return to, and a line of its own would bend each of
        # its stretches into much the same bow.
        moves = pd.DataFrame(near).where(near > 0)
        gain = (moves.median() / moves).median(axis=1).fillna(1).to_numpy()
        lines = _joining(side, edges, slope, gain)
    lines = lines.reshape(2, -1, *shape)
    inputs = side.reader, edges, lines, gain
    return replace(side, reader=Computed(side.reader.template, side.reader.clock, _level, inputs))


def _sums(block: xr.DataArray, edges: Array, rows: slice, origin: Array) -> tuple[Array, Array]:
    """The stretches that some rows touch, and their sums of 1, t, v, t², tv and v²."""
    values, (stretch, along) = block.to_numpy().reshape(len(block), -1), _places(edges, rows)
    touched, firsts = np.unique(stretch, return_index=True)
    sums = np.zeros((6, len(touched), values.shape[1]))
    for part, some, t in zip(
        sums.swapaxes(0, 1), np.split(values, firsts[1:]), np.split(along, firsts[1:]), strict=True
    ):
        v = np.subtract(some, origin, dtype=float)  # a large step would drown float32 squares
        known, powers = np.isfinite(v), np.vander(t, 3, increasing=True).T
        v[~known] = 0
        part[[0, 1, 3]], part[[2, 4]] = powers @ known.astype(v.dtype), powers[:2] @ v
        part[5] = np.einsum("tv,tv->v", v, v)
    return touched, sums


def _bends(side: Series, edges: Array, reach: int) -> Array:
    """(stretches, probes): how far a frame lies from the mean of those `reach` before and after."""
    values = np.where(side.usable[:, None], side.probes, np.nan)
    stretch = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    bends = np.abs(values[2 * reach :] - 2 * values[reach:-reach] + values[: -2 * reach])
    within = stretch[2 * reach :] == stretch[: -2 * reach]
    means = pd.DataFrame(bends[within]).groupby(stretch[2 * reach :][within]).mean()
    return np.asarray(means.reindex(range(len(edges) - 1)))


def _joining(side: Series, edges: Array, rises: Array, gain: Array) -> Array:
    """The lines, all of one slope, without which each stretch goes on where the last one ended."""
    known, lengths = np.flatnonzero(side.usable), np.diff(edges)[:, None]
    places = np.searchsorted(known, edges)
    rows = known.take(np.stack([places[:-1], places[1:] - 1]), mode="clip")
    ends = scheduling.run(side.take(rows.ravel())).reshape(*rows.shape, -1).astype(float)
    slope = rises.sum(axis=0) / lengths.sum()
    ends = np.where(np.isfinite(ends), ends - slope * (rows - edges[:-1])[..., None], np.nan)
    climbs = np.nan_to_num(ends[1] - ends[0]) * (gain * (np.diff(places) > 0))[:, None]
    starts = np.nan_to_num(ends[0]) - (np.cumsum(climbs, axis=0) - climbs) / gain[:, None]
    return np.stack([starts, slope * lengths])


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
