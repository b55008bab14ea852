"""A made-up recording whose true answer is known."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image, ImageDraw

import corrkit
from corrkit import Array

RATE = 16_000
_OVERSAMPLE = 3  # drawn large and shrunk, so that edges move by less than a pixel
_TALKER = 0.76, 0.42, 0.2  # centre x, centre y, and radius as a fraction of the height
_MIME = 0.3, 0.52, 0.33


def _syllables(rng: np.random.Generator, seconds: float) -> tuple[Array, Array]:
    """A babbling voice: its loudness and its waveform, sample by sample."""
    count = round(seconds * RATE)
    loudness, wave = np.zeros(count + RATE), rng.normal(scale=1e-3, size=count + RATE)
    start = 0
    while start < count:
        length = int(rng.uniform(0.14, 0.34) * RATE)
        shape = rng.uniform(0.4, 1) * np.sin(np.linspace(0, np.pi, length)) ** 2
        pitch, vowel = rng.uniform(110, 190), rng.uniform(400, 1400)
        harmonics = pitch * np.arange(1, 24)
        strengths = 1 / (1 + np.abs(harmonics - vowel) / 300)
        voice = strengths @ np.sin(2 * np.pi * np.outer(harmonics, np.arange(length) / RATE))
        loudness[start : start + length] = shape
        wave[start : start + length] += 0.5 * shape * voice / np.abs(voice).max()
        start += length + int(rng.exponential(0.1) * RATE)
    return loudness[:count], wave[:count].astype(np.float32)


@dataclass(frozen=True)
class Scene:
    """Two faces. The small one's mouth follows the voice; the large one sways and mimes.

    With `walks`, the small one roams over its half of the picture.
    """

    seconds: float = 10.0
    fps: float = 25.0
    width: int = 480
    height: int = 270
    seed: int = 0
    walks: bool = False

    @cached_property
    def _voices(self) -> list[tuple[Array, Array]]:
        rng = np.random.default_rng(self.seed)
        return [_syllables(rng, self.seconds) for _ in range(2)]

    def _talker(self, time: float) -> tuple[float, float, float]:
        x, y, radius = _TALKER
        far = float(self.walks)
        return x + 0.12 * far * np.sin(1.3 * time), y + 0.2 * far * np.sin(0.8 * time), radius

    @property
    def source_box(self) -> tuple[float, float, float, float]:
        """Around the mouth that talks, at the start."""
        return self.source_box_at(0)

    def source_box_at(self, time: float) -> tuple[float, float, float, float]:
        """Around the mouth that talks, in fractions of the picture."""
        x, y, radius = self._talker(time)
        half = 0.6 * radius * self.height / self.width
        return x - half, y - 0.1 * radius, x + half, y + radius

    def sound(self) -> xr.DataArray:
        """The voice, as (time, channel)."""
        wave = self._voices[0][1]
        return xr.DataArray(
            wave[:, None], {"time": np.arange(len(wave)) / RATE}, ("time", "channel")
        )

    def picture(self, time: float) -> Array:
        """The scene at one moment, in RGB."""
        width, height = self.width * _OVERSAMPLE, self.height * _OVERSAMPLE
        image = Image.new("RGB", (width, height), (52, 84, 110))
        pen, sway = ImageDraw.Draw(image), 0.03 * np.sin(2.1 * time)
        faces = (self._talker(time), 0.0, (240, 200, 150)), (_MIME, sway, (170, 205, 170))
        for ((x, y, radius), moved, skin), (loudness, _) in zip(faces, self._voices, strict=True):
            opening = 0.04 + 0.2 * loudness[min(round(time * RATE), len(loudness) - 1)]
            dark = (60, 25, 30)
            ovals: list[tuple[float, float, float, float, tuple[int, int, int]]] = [
                (0, 0, 0.9, 1, skin),
                (0, 0.45, 0.4, opening, dark),
            ]
            ovals += [(side, -0.25, 0.1, 0.12, dark) for side in (-0.35, 0.35)]
            for across, down, wide, tall, colour in ovals:
                centre = np.array([(x + moved) * width, y * height]) + radius * height * np.array(
                    [across, down]
                )
                half = radius * height * np.array([wide, tall])
                pen.ellipse([*(centre - half), *(centre + half)], colour)
        return np.asarray(image.reduce(_OVERSAMPLE))

    def pictures(self) -> Iterator[xr.DataArray]:
        """All frames, about a second at a time."""
        times = np.arange(int(self.seconds * self.fps)) / self.fps
        for some in np.array_split(times, max(1, int(self.seconds))):
            frames = np.stack([self.picture(time) for time in some])
            yield xr.DataArray(frames, {"time": some}, ("time", "row", "column", "color"))

    def save(self, path: Path) -> Path:
        """Write the scene as an MP4 file."""
        corrkit.modality("video").save(
            path, self.pictures(), corrkit.ArraySignal(self.sound(), RATE)
        )
        return path
