"""Read where viewers looked, from a CSV file or from the annotations of the STAViS layout."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from corrkit import Array, InputError, Signal, UsageError, modality_for, read_csv

_FIXATION_MAPS = "fixMap_*.mat"
_FAR_BEYOND = 50  # times the recording's length: milliseconds, or another clock


@dataclass(frozen=True)
class Fixations:
    """Each lasts while ``start <= time < end``, at fractions of the picture from its top left."""

    start: Array
    end: Array
    x: Array
    y: Array
    densities: tuple[Path, float] | None = None
    """The folder of the data set's own densities, and their frame rate."""

    def during(self, first: float, last: float) -> Fixations:
        """Those that are under way at some time from `first` to `last` inclusive."""
        some = (self.start <= last) & (first < self.end)
        start, end, x, y = (v[some] for v in (self.start, self.end, self.x, self.y))
        return Fixations(start, end, x, y, self.densities)

    def counts(self, shape: tuple[int, ...]) -> Array:
        """How many lie in each cell of a grid."""
        rows, columns = (
            np.minimum(place * size, size - 1).astype(int)
            for place, size in zip((self.y, self.x), shape, strict=True)
        )
        return np.bincount(rows * shape[1] + columns, minlength=math.prod(shape)).reshape(shape)

    def given_density(self, time: float, shape: tuple[int, ...]) -> Array | None:
        """The data set's own density at a time, on a grid, if it has any."""
        if self.densities is None:
            return None
        folder, rate = self.densities
        with Image.open(folder / f"eyeMap_{math.floor(time * rate) + 1:05}.jpg") as image:
            size = shape[1], shape[0]
            return np.asarray(image.convert("F").resize(size, Image.Resampling.BOX))


def is_video(file: Path) -> bool:
    """Whether the file's suffix is a video's."""
    try:
        return modality_for(str(file)).name == "video"
    except InputError:
        return False


def _of_one_recording(place: Path) -> bool:
    return not place.is_dir() or any(place.glob(_FIXATION_MAPS))


def refuse_shared(place: Path, inputs: list[str]) -> None:
    """One recording's fixations would give the others a wrong score."""
    if _of_one_recording(place) and (
        len(inputs) > 1 or sum(map(is_video, Path(inputs[0]).glob("**/[!.]*"))) > 1
    ):
        raise UsageError("for several videos, --fixations must be a folder with a file for each")


def find_fixations(place: Path, recording: Path) -> Path | None:
    """`place` itself if it holds one recording's fixations, or else this recording's within it."""
    if _of_one_recording(place):
        return place
    stem, name = recording.stem, recording.name
    inner = f"annotations/{recording.parent.name}/{name}", f"{recording.parent.name}/{name}", name
    tables = (place / f"{stem}{ending}" for ending in (".fixations.csv", ".csv"))
    folders = (place / folder for folder in inner if any((place / folder).glob(_FIXATION_MAPS)))
    return next(filter(Path.exists, (*tables, *folders)), None)


def read_fixations(path: Path, video: Signal) -> Fixations:
    """Read a CSV file or a folder of ``fixMap_00001.mat``, for the video that they belong to."""
    try:
        fixations = _from_maps(path, video.rate) if path.is_dir() else _from_table(path, video)
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    if not fixations.during(video.start, video.stop).x.size:
        raise InputError(
            f"{path}: no fixation lies within the picture's {video.start:.2f} to {video.stop:.2f} s"
        )
    return fixations


def _from_maps(folder: Path, rate: float) -> Fixations:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    found = []
    for file in sorted(folder.glob(_FIXATION_MAPS)):
        try:
            number, fixated = int(file.stem.removeprefix("fixMap_")), loadmat(file)["eyeMap"]
        except (KeyError, ValueError, IndexError, OSError, NotImplementedError, MatReadError):
            raise InputError(
                f"{file.name} is not a numbered MATLAB 5 file with an eyeMap"
            ) from None
        (rows, columns), (height, width) = fixated.nonzero(), fixated.shape
        shown = (np.full(len(rows), frame / rate) for frame in (number - 1, number))
        found.append([*shown, (columns + 0.5) / width, (rows + 0.5) / height])
    start, end, x, y = np.hstack(found)
    densities = (folder / "maps", rate) if (folder / "maps").is_dir() else None
    return Fixations(start, end, x, y, densities)


def _from_table(file: Path, video: Signal) -> Fixations:
    headings = {name.lower() for name in read_csv(str(file), ["x", "y"]).columns}
    lasting = {"start", "end"} <= headings
    if not lasting and "time" not in headings:
        raise InputError("the columns must be start, end, x and y, or time, x and y")
    names = ["start", "end", "x", "y"] if lasting else ["time", "time", "x", "y"]
    values = read_csv(str(file), dict.fromkeys(names))[names].to_numpy().T
    start, end, x, y = values[:, np.isfinite(values).all(axis=0)]
    seen = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
    if 2 * seen.sum() < len(seen):
        raise InputError("x and y must be fractions of the picture, from 0 to 1, and not pixels")
    if end.max(initial=0) > _FAR_BEYOND * (video.stop + 1):
        raise InputError(f"times must be seconds: they reach {end.max():g} in {video.stop:.1f} s")
    if (end < start).any():
        raise InputError("a fixation ends before it starts; end is a time, and not a duration")
    end = end if lasting else start + 1 / video.rate
    return Fixations(start[seen], end[seen], x[seen], y[seen])
