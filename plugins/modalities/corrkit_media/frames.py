"""A folder of numbered pictures as a video, alone or in the layout of the STAViS data sets."""

from __future__ import annotations

import io
import math
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr
from PIL import Image, ImageOps, UnidentifiedImageError

from corrkit import Array, InputError, Signal, is_url, locate, open_source, suffix_of

_PICTURES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"}
_NUMBER = re.compile(r"(\d+)\.\w+$")
_PIECE = 32  # frames
_SAMPLED = 8  # frames that show how many bits are in use


def is_folder(source: str) -> bool:
    """Whether a source is a folder; a web address never is."""
    filesystem, path = locate(source)
    return not source.startswith(("http://", "https://")) and bool(filesystem.isdir(path))


def _names_in(folder: str) -> list[str]:
    filesystem, path = locate(folder)
    listed = filesystem.ls(path, detail=False) if filesystem.isdir(path) else []
    return sorted(name for name in map(posixpath.basename, listed) if not name.startswith("."))


def _slashed(source: str) -> str:
    """A path with forward slashes, which Windows takes too. Elsewhere a backslash is a letter."""
    return source if is_url(source) else source.replace(os.sep, "/")


def _data_set(folder: str) -> tuple[str, str, str]:
    """The root, the set and the clip of ``ROOT/video_frames/SET/CLIP``."""
    above, clip = posixpath.split(_slashed(folder).rstrip("/"))
    frames, name = posixpath.split(above)
    return posixpath.dirname(frames), name, clip


def sound_of(folder: str) -> str:
    """The WAV file among a folder's frames, or in ``video_audio`` beside ``video_frames``."""
    root, name, clip = _data_set(folder)
    for place in (folder, f"{root}/video_audio/{name}/{clip}"):
        sounds = [file for file in _names_in(place) if suffix_of(file) == ".wav"]
        if len(sounds) > 1:
            raise InputError(f"{place} holds several WAV files; choose one with --audio")
        if sounds:
            return posixpath.join(place, sounds[0])
    raise InputError("no audio stream: no WAV file goes with the folder; give one with --audio")


def _listed_rate(folder: str) -> tuple[float, str]:
    root, name, clip = _data_set(folder)
    for file in _names_in(f"{root}/fold_lists"):
        if file.lower().startswith(f"{name.lower()}_list") and file.endswith("_fps.txt"):
            with open_source(listing := f"{root}/fold_lists/{file}") as lines:
                for words in map(str.split, io.TextIOWrapper(lines, "utf-8-sig")):
                    if len(words) == 3 and words[0] == clip:
                        return float(words[2]), listing
    raise InputError("a folder of frames has no frame rate; give it: --set x.modality.rate=25")


@dataclass
class FrameFolder(Signal):
    """Frames as a video gives them. A missing number is a dropped frame."""

    files: list[str]
    times: Array
    rate: float
    size: tuple[int, int]
    full_size: tuple[int, int]
    """The width and height as displayed, before shrinking."""
    color: bool
    white: float
    """The value of white in pictures of more than 8 bits."""
    other_files: tuple[str, ...]

    def __post_init__(self) -> None:
        self.start, self.stop = float(self.times[0]), float(self.times[-1])

    @classmethod
    def open(cls, folder: str, longest: int, color: bool, rate: float | None) -> FrameFolder:
        """Frames are numbered from 1, or from 0."""
        pictures = (name for name in _names_in(folder) if suffix_of(name) in _PICTURES)
        numbered = sorted((int(m[1]), name) for name in pictures if (m := _NUMBER.search(name)))
        if not numbered:
            raise InputError("the folder holds no recordings")
        numbers = np.array([number for number, _ in numbered])
        if not np.diff(numbers).all():
            raise InputError("two of the folder's pictures have the same number")
        rate, listing = (rate, None) if rate else _listed_rate(folder)
        files = [posixpath.join(folder, name) for _, name in numbered]
        white = _white_of(files)
        whole = _picture(files[0], color, None, white).shape
        scale = min(1.0, longest / max(whole[:2]))
        size = math.ceil(whole[1] * scale - 0.5), math.ceil(whole[0] * scale - 0.5)
        times = (numbers - min(1, numbers[0])) / rate
        return cls(
            files,
            times,
            rate,
            size,
            (whole[1], whole[0]),
            color,
            white,
            (listing,) if listing else (),
        )

    def read(self, start: float, stop: float) -> xr.DataArray:
        return self._frames(*np.searchsorted(self.times, [start, stop]))

    def pieces(self, start: float, stop: float) -> Iterator[xr.DataArray]:
        first, end = np.searchsorted(self.times, [start, stop])
        for begin in range(first, max(end, first + 1), _PIECE):
            yield self._frames(begin, min(begin + _PIECE, end))

    def _frames(self, first: int, end: int) -> xr.DataArray:
        files, shape = self.files[first:end], (*self.size[::-1], 3)[: 2 + self.color]
        images = np.array([_picture(f, self.color, self.size, self.white) for f in files], np.uint8)
        dims = ("time", "row", "column", "color")[: 1 + len(shape)]
        return xr.DataArray(images.reshape(-1, *shape), {"time": self.times[first:end]}, dims)


def _upright(source: str) -> Image.Image:
    try:
        with open_source(source) as file, Image.open(file) as image:
            return ImageOps.exif_transpose(image)
    except (UnidentifiedImageError, OSError):
        raise InputError(f"{posixpath.basename(source)} is not a whole picture") from None


def _is_deep(image: Image.Image) -> bool:
    """Pillow itself brings deep colour down to 8 bits, but would clip deep grey."""
    return image.mode.startswith(("I", "F"))


def _white_of(files: list[str]) -> float:
    """One scale for all frames. Cameras store 10, 12 or 14 bits in 16, and floats end at 1."""
    if not _is_deep(_upright(files[0])):
        return 255.0
    some = files[:: math.ceil(len(files) / _SAMPLED)]
    most = max(float(np.nan_to_num(np.asarray(_upright(file))).max()) for file in some)
    return 1.0 if most <= 1 else 4.0 ** max(4, math.ceil(math.log(most + 0.5, 4))) - 1


def _picture(source: str, color: bool, size: tuple[int, int] | None, white: float) -> Array:
    image = _upright(source)
    if _is_deep(image):
        levels = np.nan_to_num(np.asarray(image, np.float32)) * (255 / white)
        image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    converted = image.convert("RGB" if color else "L")
    return np.asarray(converted.resize(size or converted.size, Image.Resampling.BILINEAR))
