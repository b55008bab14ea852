"""The features that pairings need beyond the usual steps."""

from __future__ import annotations

import numpy as np
import xarray as xr
from pydantic import Field

import corrkit
from corrkit import Clock, FeatureExtractor, InputError, StreamStep, blur, blur_reach, frames

_SYLLABLE = "0.1s"
_SLOWEST = 1.0  # pixels a second: less is noise


def _motion() -> FeatureExtractor:
    return corrkit.extractor("motion", block=16, damping=1, follow=True)


class Camera(FeatureExtractor):
    """A camera's own motion during each tick, in pixels: right, down, roll and zoom.

    The fifth feature is how much else moves. Medians keep things that move from counting as the
    camera.
    """

    name = "camera"

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        return _motion().context(step, sample_step)

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        block = _motion().extract(block, clock)
        rows, columns = np.indices(block.shape[1:3]).reshape(2, -1)
        places = (columns - columns.mean() + 1j * (rows - rows.mean())).astype(np.complex64)
        flow = block.to_numpy()[..., :2].astype(np.float32).view(np.complex64)
        flow = flow.reshape(len(block), -1)
        # A shift is alike in two opposite blocks, and a roll or a zoom is opposite.
        far = abs(places) >= np.median(abs(places))
        turns = (flow - flow[:, ::-1])[:, far] / (2 * places[far] + 1e-9)
        shifts = (flow + flow[:, ::-1]) / 2
        right, down, zoom, roll = np.array(
            [np.median(part, axis=1) for each in (shifts, turns) for part in (each.real, each.imag)]
        )
        rest = flow - (right + 1j * down)[:, None] - (zoom + 1j * roll)[:, None] * places
        size, activity = abs(places).mean(), np.log(abs(rest).mean(axis=1) / clock.step + _SLOWEST)
        values = np.column_stack([right, down, roll * size, zoom * size, activity])
        return xr.DataArray(values, dims=("time", "feature"))


class Contrast(StreamStep):
    """Put one more feature first: the mean of some features, less that of others."""

    name = "contrast"

    plus: tuple[int, ...] = Field(default=(0,), min_length=1, description="Their places, from 0.")
    minus: tuple[int, ...] = Field(default=(), description="The same for those taken away.")

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values = block.to_numpy()
        if (most := max(self.plus + self.minus)) >= values.shape[-1]:
            raise InputError(f"contrast takes the feature {most}, but there are {values.shape[-1]}")
        weights = np.zeros((values.shape[-1], 1), np.result_type(values.dtype, np.float32))
        weights[[*self.plus]] += 1 / len(self.plus)
        weights[[*self.minus]] -= 1 / max(1, len(self.minus))
        coords = {name: c for name, c in block.coords.items() if "feature" not in c.dims}
        return xr.DataArray(np.concatenate([values @ weights, values], axis=-1), coords, block.dims)


class Magnitude(StreamStep):
    """Append the length of each cell's features, which stays the same as a sensor turns."""

    name = "magnitude"

    keep: bool = Field(default=True, description="False gives the length alone.")

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values = block.to_numpy()
        length = np.linalg.norm(values, axis=-1, keepdims=True)
        coords = {name: c for name, c in block.coords.items() if "feature" not in c.dims}
        both = np.concatenate([values, length], axis=-1) if self.keep else length
        return xr.DataArray(both, coords, block.dims)


class Speech(StreamStep):
    """From a spectrum in decibels to one feature that rises with speech: loud, and changing."""

    name = "speech"

    def margin(self, step: float) -> tuple[int, int]:
        reach = blur_reach(frames(_SYLLABLE, step)) + 1
        return reach, reach

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values = block.to_numpy().reshape(len(block), -1)
        change = np.abs(np.gradient(values, axis=0)) if len(values) > 1 else 0 * values
        busy = blur(change.mean(axis=1), [frames(_SYLLABLE, step)], average=True)
        return xr.DataArray((values.mean(axis=1) + 3 * busy)[:, None], dims=("time", "feature"))
