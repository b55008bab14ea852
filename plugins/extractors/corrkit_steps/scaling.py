"""Steps that set the scale of a stream's features."""

from __future__ import annotations

import warnings
from typing import Literal

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

from corrkit import Array, InputError, Length, State, StreamStep, blur, blur_reach, frames
from corrkit_steps.filters import floats

_BUSY = 90  # the percentile of cells that sets the floor


def _mean_of_known(values: Array) -> Array:
    mean = np.asarray(values.mean(axis=0, dtype=np.float64))
    if np.isfinite(mean).all():
        return mean
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        known = np.where(np.isfinite(values), values, np.nan)
        return np.nan_to_num(np.asarray(np.nanmean(known, axis=0, dtype=np.float64)))


class Standardize(StreamStep):
    """Zero mean and unit variance over the recording. What never varies becomes 0."""

    name = "standardize"

    per: Literal["feature", "cell"] = Field(
        default="feature", description="Scale each feature, or a cell's features together."
    )
    floor: float = Field(
        default=0.0,
        ge=0,
        description="Add this much of the busiest cells' variance, so that noise in still cells "
        "stays small.",
    )

    def calibrate(self, sample: xr.DataArray) -> State:
        values = floats(sample)
        mean = _mean_of_known(values).astype(values.dtype)
        deviations = values - mean
        variance = _mean_of_known(np.square(deviations, out=deviations))
        variance[variance <= (4 * np.finfo(values.dtype).eps * mean) ** 2] = 0
        if self.per == "cell":
            variance = np.broadcast_to(variance.sum(axis=-1, keepdims=True), mean.shape)
        by_cell = variance.reshape(-1, variance.shape[-1])
        variance = variance + self.floor * np.percentile(by_cell, _BUSY, axis=0)
        gain = np.divide(1, np.sqrt(variance), out=np.zeros(mean.shape), where=variance > 0)
        return {"mean": mean, "gain": gain.astype(values.dtype)}

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values = floats(block) - self.state["mean"]
        values *= self.state["gain"]
        return block.copy(deep=False, data=values)


class Autogain(StreamStep):
    """Divide each cell by its recent size, so that one wild moment does not outweigh the rest."""

    name = "autogain"

    span: Length = Field(default="0.3s", description="The standard deviation of the average.")
    floor: PositiveFloat = Field(default=0.2, description="Added to the mean squared length.")
    gate: float = Field(
        default=0.0,
        ge=0,
        description="A cell whose mean squared length is below this becomes 0, and costs nothing "
        "to score.",
    )

    def margin(self, step: float) -> tuple[int, int]:
        reach = blur_reach(frames(self.span, step))
        return reach, reach

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values = floats(block)
        energy = blur(
            np.einsum("...f,...f->...", values, values), [frames(self.span, step)], average=True
        )
        gain = 1 / np.sqrt(energy + self.floor)
        if self.gate:
            gain *= np.clip(energy / self.gate - 1, 0, 1)
        return block.copy(deep=False, data=values * gain[..., None])


class Decibels(StreamStep):
    """Powers in decibels against the recording's mean, so that its loudness does not matter."""

    name = "decibels"

    range_db: PositiveFloat = Field(
        default=30.0, description="How far below the mean a power still counts; silence lies there."
    )

    def calibrate(self, sample: xr.DataArray) -> State:
        return {"mean": np.array([_mean_of_known(floats(sample)).mean() or 1.0])}

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        relative = np.maximum(floats(block), 0) / float(self.state["mean"][0])
        return block.copy(data=10 * np.log10(relative + 10 ** (-self.range_db / 10)))


class Weigh(StreamStep):
    """Multiply the features by fixed weights."""

    name = "weigh"

    weights: tuple[float, ...] = Field(
        default=(1.0,), min_length=1, description="One for each feature, repeated if too few."
    )

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        values, count = floats(block), block.shape[-1]
        if count % len(self.weights):
            raise InputError(f"weigh has {len(self.weights)} weights for {count} features")
        weights = np.resize(np.array(self.weights, values.dtype), values[0].size)
        return block.copy(deep=False, data=values * weights.reshape(values.shape[1:]))
