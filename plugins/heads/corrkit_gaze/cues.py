"""Visual cues: steps that turn motion or pixels into a map with one feature."""

from __future__ import annotations

import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

from corrkit import Array, InputError, StreamStep

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_CR_GAIN = 0.713


def _on_a_grid(block: xr.DataArray, name: str) -> Array:
    if block.ndim != 4:
        raise InputError(f"{name} needs a grid of cells (y, x), but the dims are {block.dims}")
    return np.asarray(block, np.float32)


def _as_map(values: Array, block: xr.DataArray) -> xr.DataArray:
    coords = {dim: block[dim].variable for dim in block.dims[:-1] if dim in block.coords}
    return xr.DataArray(values[..., None].astype(np.float32), coords, block.dims)


def _grey(pixels: Array) -> Array:
    return pixels @ _LUMA if pixels.shape[-1] == 3 else pixels.mean(axis=-1)


class Speed(StreamStep):
    """The length of each cell's motion, which is its first two features."""

    name = "speed"

    relative: bool = Field(
        default=False, description="First take away each frame's median motion: the camera's."
    )
    power: PositiveFloat = Field(
        default=1.0, description="Below 1, moving at all counts for more than moving fast."
    )

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        motion = np.moveaxis(_on_a_grid(block, self.name), -1, 0)[:2].astype(np.float32)
        if len(motion) < 2:
            raise InputError("speed needs motion, with the features right and down")
        if self.relative:
            motion = motion - np.median(motion, axis=(2, 3), keepdims=True)
        return _as_map(np.square(motion).sum(axis=0) ** (self.power / 2), block)


class SpectralResidual(StreamStep):
    """What is unexpected in each picture's spectrum (Hou and Zhang 2007), for about 64 pixels."""

    name = "spectral-residual"

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        from scipy.ndimage import uniform_filter

        grey = _grey(_on_a_grid(block, self.name))
        spectrum = np.fft.fft2(grey)
        # Adding one grey level keeps the logarithm of an absent frequency from ruling its mean.
        usual = uniform_filter(np.log1p(np.abs(spectrum)), (1, 3, 3), mode="wrap")
        return _as_map(np.abs(np.fft.ifft2(spectrum * np.exp(-usual))) ** 2, block)


class Warmth(StreamStep):
    """How much redder each pixel is than its surroundings, from 0 to 1; 0 in a grey picture.

    Skin is redder than most backgrounds. A contrast, unlike a range of skin colours, does not
    move with the lighting's tint.
    """

    name = "warmth"

    surround: PositiveFloat = Field(
        default=0.1, description="The surroundings' radius, as a fraction of the longer side."
    )
    contrast: PositiveFloat = Field(
        default=8.0, description="The levels of Cr, out of 255, at which the map nears 1."
    )

    def transform(self, block: xr.DataArray, step: float) -> xr.DataArray:
        from scipy.ndimage import gaussian_filter

        pixels = _on_a_grid(block, self.name)
        red = _CR_GAIN * (pixels[..., 0] - _grey(pixels))
        sigma = self.surround * max(red.shape[1:])
        excess = red - gaussian_filter(red, (0, sigma, sigma), mode="nearest")
        return _as_map(np.tanh(excess.clip(0) / self.contrast), block)
