"""Paint a map over a picture."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from corrkit.interfaces.component import Array
from corrkit.interfaces.modality import Signal
from corrkit.streams.arrays import reader_for

_STOPS = np.array([(40, 10, 90), (150, 30, 110), (235, 90, 35), (250, 190, 40), (255, 255, 190)])
_SHADES = np.linspace(0, 1, 256)
_COLOURS = np.stack([np.interp(_SHADES, np.linspace(0, 1, 5), part) for part in _STOPS.T], axis=1)
_OPACITY = (0.75 * np.minimum(1, 1.5 * _SHADES))[:, None]
_ADDED = (_COLOURS * _OPACITY * 256).astype(np.uint16)
_KEPT = np.repeat((1 - _OPACITY) * 0.85 * 256, 3, axis=1).astype(np.uint16)


def frame_at(video: Signal, time: float) -> xr.DataArray:
    """The frame that a video shows at about a time, or else its first.

    Parameters
    ----------
    video : Signal
    time : float
        Seconds.

    Returns
    -------
    DataArray
        One frame, with its dim ``time``.
    """
    reach = 2 / video.rate
    frames = video.read(time, time + reach)
    return (frames if len(frames) else video.read(video.start, video.start + reach))[:1]


def _stretch(centres: Array, pixels: int) -> Array:
    """The matrix that interpolates from cell centres, given as fractions, to pixels."""
    places = (np.arange(pixels) + 0.5) / pixels
    columns = [np.interp(places, centres, unit) for unit in np.eye(len(centres))]
    return np.stack(columns, axis=1).astype(np.float32)


def _painted(picture: Array, heat: Array, down: Array, across: Array) -> Array:
    shade = (down @ np.nan_to_num(heat).clip(0, 1).astype(np.float32) @ across.T * 255).astype(
        np.uint8
    )
    blend = picture * _KEPT.take(shade, axis=0) + _ADDED.take(shade, axis=0)
    return np.asarray(blend >> 8, np.uint8)


def paint(picture: Array, heat: xr.DataArray) -> Array:
    """Paint a heat map over a picture.

    Parameters
    ----------
    picture : ndarray
        RGB, ``(rows, columns, 3)``.
    heat : DataArray
        ``(y, x)`` in fractions of the picture. 0 is clear, and 1 the brightest.

    Returns
    -------
    ndarray
        A new picture.
    """
    down, across = (
        _stretch(heat[d].to_numpy(), n) for d, n in zip("yx", picture.shape, strict=False)
    )
    return _painted(picture, heat.transpose("y", "x").to_numpy(), down, across)


def paint_frames(
    pieces: Iterable[xr.DataArray], maps: xr.DataArray, top: float
) -> Iterator[xr.DataArray]:
    """Paint each frame of a video with the heat map nearest in time.

    Parameters
    ----------
    pieces : iterable of DataArray
        RGB frames, as from `Signal.pieces`.
    maps : DataArray
        ``(time, y, x)``; it may be lazy.
    top : float
        The value that is painted brightest.

    Yields
    ------
    DataArray
        The painted pieces.
    """
    reader = reader_for(maps)
    for piece in filter(len, pieces):
        rows = maps.indexes["time"].get_indexer(piece["time"].to_numpy(), method="nearest")
        heats = reader.load(slice(rows[0], rows[-1] + 1)).to_numpy()[rows - rows[0]] / top
        down, across = (
            _stretch(maps[d].to_numpy(), n) for d, n in zip("yx", piece.shape[1:], strict=False)
        )
        frames = [_painted(*both, down, across) for both in zip(piece.data, heats, strict=True)]
        yield piece.copy(data=np.stack(frames))
