"""Streaming graph-based supervoxels, and how the picture moves within each."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Annotated, ClassVar

import cv2
import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

import corrkit
from corrkit import Array, ByName, Clock, FeatureExtractor, InputError, StreamStep, jit

_LEVELS = 4  # edge weights are whole quarters of a colour level, which sort in linear time

Slots = Annotated[int, Field(ge=1, le=4096, description="The most segments at one time.")]


@functools.lru_cache(maxsize=4)
def _edges(shape: tuple[int, ...]) -> Array:
    """(2, edges): every voxel with its next neighbour in time, down and across."""
    index = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    along = (np.moveaxis(index, axis, 0) for axis in range(3))
    return np.hstack([np.stack([each[:-1].ravel(), each[1:].ravel()]) for each in along])


@jit
def _distances(colours: Array, edges: Array) -> Array:
    weights = np.empty(edges.shape[1], np.uint16)
    for edge in range(len(weights)):
        total = 0.0
        for part in range(colours.shape[1]):
            total += (colours[edges[0, edge], part] - colours[edges[1, edge], part]) ** 2
        weights[edge] = min(_LEVELS * np.sqrt(total), 60_000.0)
    return weights


@jit
def _root(parent: Array, voxel: int) -> int:
    while parent[voxel] != voxel:
        parent[voxel] = parent[parent[voxel]]
        voxel = parent[voxel]
    return voxel


@jit
def _grow(
    edges: Array, weights: Array, slot: Array, free: Array, scale: float, smallest: float
) -> Array:
    """Felzenszwalb and Huttenlocher's merging along edges in order of weight.

    `slot` is -1 for a voxel, or the segment that it inherits; two such never merge (Xu et al.).
    New segments take the `free` slots, and grow until they are few enough to fit.
    """
    count = len(slot)
    parent, size, inner = np.arange(count), np.ones(count), np.zeros(count)
    first, new = np.full(slot.max() + 1, -1), 0
    for voxel in range(count):
        if slot[voxel] < 0:
            new += 1
        elif first[slot[voxel]] < 0:
            first[slot[voxel]] = voxel
        else:
            parent[voxel] = first[slot[voxel]]
            size[parent[voxel]] += 1
    least = 0.0  # the first pass goes by colour, and the later ones by size
    while least <= smallest or new > len(free):
        for edge in range(len(weights)):
            a, b = _root(parent, edges[0, edge]), _root(parent, edges[1, edge])
            if a == b or (slot[a] >= 0 and slot[b] >= 0):
                continue
            if slot[b] >= 0 or (slot[a] < 0 and size[b] > size[a]):
                a, b = b, a
            tolerance = inner[b] + scale / size[b]
            if slot[a] < 0:  # an inherited segment takes whatever finds it alike
                tolerance = min(tolerance, inner[a] + scale / size[a])
            if size[b] < least if least else weights[edge] <= tolerance:
                parent[b], inner[a] = a, weights[edge]
                size[a] += size[b]
                new -= 1
        least = max(2 * least, smallest)
    labels, taken = np.empty(count, np.int32), 0
    for voxel in range(count):
        root = _root(parent, voxel)
        if slot[root] < 0:
            slot[root] = free[taken]
            taken += 1
        labels[voxel] = slot[root]
    return labels


class Segmentation(FeatureExtractor):
    """Each block's motion and its supervoxel: (time, y, x, feature) of right, down and segment.

    Each clip of frames is segmented given the last frame before it. A slot is empty for at
    least a frame between two segments.
    """

    name = "segmentation"
    phase: ClassVar[float] = 0.5

    block: int = Field(default=4, ge=1, description="A voxel's side, in pixels.")
    slots: Slots = 48
    scale: PositiveFloat = Field(default=100.0, description="Larger merges less similar colours.")
    clip: int = Field(default=10, ge=1, description="Frames that are segmented together.")
    restart: int = Field(
        default=25, ge=2, description="All segments end after this many clips, to bound memory."
    )
    motion: Annotated[FeatureExtractor, ByName()] = Field(
        default_factory=lambda: corrkit.extractor("motion"),
        description="The extractor of motion; its block is set to this one's.",
    )

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        reach = max(max(part.context(step, sample_step)) for part in self._parts())
        return reach + self.clip * self.restart * step, reach + self.clip * step

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        pixels, motion = self._parts()
        # Runs and clips lie on a grid of absolute ticks, so the caller's cuts change nothing.
        run, stop = self.clip * self.restart, clock.first + len(clock)
        start = clock.first // run * run
        labels: list[Array] = []
        for first in range(start, stop, self.clip):
            goes_on = first % run > 0
            ticks = replace(clock, first=first - goes_on, size=self.clip + goes_on)
            colours = _colours(pixels.extract(_near(block, ticks, pixels), ticks).to_numpy())
            labels.append(self._clip(colours, labels[-1][-1] if goes_on else None))
        segments = np.concatenate(labels)[clock.first - start : stop - start].astype(np.float32)
        segments[np.arange(clock.first + 1, stop + 1) % run == 0] = np.nan
        moved = motion.extract(_grey(_near(block, clock, motion)), clock)
        values = np.concatenate([moved.to_numpy(), segments[..., None]], axis=-1)
        return xr.DataArray(values, {dim: moved[dim] for dim in "yx"}, moved.dims)

    def _parts(self) -> tuple[FeatureExtractor, FeatureExtractor]:
        size = {"block": self.block}
        return corrkit.extractor("pixels", **size), self.motion.model_copy(update=size)

    def _clip(self, colours: Array, before: Array | None) -> Array:
        """Label a clip, whose first frame is that of the labels `before` if there are any."""
        shape = colours.shape[:3]
        slot, free = np.full(shape, -1, np.int32), np.arange(self.slots)
        least_area = shape[1] * shape[2] / (2 * self.slots)
        if before is not None:
            area = np.bincount(before.ravel(), minlength=self.slots)
            slot[0] = np.where(area[before] >= least_area / 2, before, -1)  # slivers end
            free = free[area == 0]
        edges = _edges(shape)
        weights = _distances(colours.reshape(slot.size, -1), edges)
        # Edges in time come first and are favoured, or noise would shuffle flat regions' borders.
        weights[slot[1:].size :] += _LEVELS
        order = np.argsort(weights, kind="stable")
        limits = _LEVELS * self.scale, least_area * shape[0]
        labels = _grow(edges.take(order, axis=1), weights[order], slot.ravel(), free, *limits)
        return labels.reshape(shape)[-self.clip :]


def _near(block: xr.DataArray, clock: Clock, extractor: FeatureExtractor) -> xr.DataArray:
    sample_step = 1 / block.attrs["rate"]
    before, after = extractor.context(clock.step, sample_step)
    span = clock.start - before - sample_step, clock.stop + after + sample_step
    return block[slice(*np.searchsorted(block["time"].to_numpy(), span))]


def _colours(pixels: Array) -> Array:
    """Pictures in CIELAB, where distance follows perception, with lightness from 0 to 255."""
    pixels = np.nan_to_num(pixels)
    if pixels.shape[-1] != 3:
        return pixels
    rows = pixels.reshape(-1, *pixels.shape[2:]).astype(np.uint8)
    return cv2.cvtColor(rows, cv2.COLOR_RGB2Lab).reshape(pixels.shape).astype(np.float32)


def _grey(block: xr.DataArray) -> xr.DataArray:
    if block.ndim != 4:
        return block
    grey = np.empty(block.shape[:3], block.dtype)
    for index, image in enumerate(block.to_numpy()):
        grey[index] = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return block[..., 0].copy(data=grey)


class Supervoxels(StreamStep):
    """The variance of motion and of acceleration within each segment: (time, segment, feature).

    It follows `segmentation`. A slot is NaN while no segment holds it.
    """

    name = "supervoxels"

    slots: Slots = 48

    def margin(self, step: float) -> tuple[int, int]:
        return 1, 0

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values = block.to_numpy().reshape(len(block), -1, block.shape[-1])
        if values.shape[-1] < 3 or (values[..., 2] < 0).any():
            raise InputError("supervoxels must come straight after the step segmentation")
        if (values[..., 2] >= self.slots).any():
            raise InputError("supervoxels must have as many slots as segmentation has")
        variances = _variances(np.require(values, np.float32, ["C", "W"]), self.slots)
        coords = {"time": block["time"].variable, "segment": np.arange(self.slots)}
        return xr.DataArray(variances, coords, ("time", "segment", "feature"))


@jit
def _variances(values: Array, slots: int) -> Array:
    """A vector's variance is the sum of its components'. The first frame has no acceleration."""
    variances = np.full((len(values), slots, 2), np.nan, np.float32)
    for time in range(1, len(values)):
        counts, sums, squares = np.zeros(slots), np.zeros((slots, 2, 2)), np.zeros((slots, 2))
        for voxel in range(values.shape[1]):
            if np.isnan(values[time, voxel, 2]):
                continue
            slot = int(values[time, voxel, 2])
            counts[slot] += 1
            for axis in range(2):
                motion = np.float64(values[time, voxel, axis])
                for kind, value in enumerate((motion, motion - values[time - 1, voxel, axis])):
                    sums[slot, kind, axis] += value
                    squares[slot, kind] += value * value
        for slot in range(slots):
            for kind in range(2 if counts[slot] else 0):
                means = (sums[slot, kind, 0] ** 2 + sums[slot, kind, 1] ** 2) / counts[slot]
                variances[time, slot, kind] = abs(squares[slot, kind] - means) / counts[slot]
    return variances
