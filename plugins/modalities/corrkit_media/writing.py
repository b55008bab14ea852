"""Encode frames and samples, each at its own timestamp."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import xarray as xr

from corrkit import Signal, UsageError

_TICKS = 90_000
_AAC_RATE = 48_000


def _peeked(pieces: Iterable[xr.DataArray]) -> tuple[xr.DataArray, Iterator[xr.DataArray]]:
    filled = filter(len, pieces)
    if (first := next(filled, None)) is None:
        raise UsageError("there is nothing to write")
    return first, itertools.chain([first], filled)


def _rate_of(piece: xr.DataArray) -> float:
    times = piece["time"].to_numpy()
    return float((len(times) - 1) / (times[-1] - times[0])) if len(times) > 1 else 25.0


def sound_frames(pieces: Iterable[xr.DataArray], rate: int, layout: Any = None) -> Iterator[Any]:
    """Samples as frames of up to a second, by default in the usual layout of so many channels."""
    for piece in pieces:
        values = np.ascontiguousarray(piece.to_numpy().reshape(len(piece), -1), np.float32)
        layout = layout or av.AudioLayout(
            f"{values.shape[1]}c" if values.shape[1] <= 8 else f"{values.shape[1]}C"
        )
        for start in range(0, len(values), rate):
            frame = av.AudioFrame.from_ndarray(
                values[start : start + rate].reshape(1, -1), "flt", layout
            )
            frame.rate, frame.time_base = rate, Fraction(1, rate)
            frame.pts = round(float(piece["time"][start]) * rate)
            yield frame


def _picture_frames(pieces: Iterable[xr.DataArray], width: int, height: int) -> Iterator[Any]:
    for piece in pieces:
        for time, image in zip(piece["time"].to_numpy(), piece.to_numpy(), strict=True):
            even = np.ascontiguousarray(image[:height, :width])
            frame = av.VideoFrame.from_ndarray(even, "gray" if even.ndim == 2 else "rgb24")
            frame.pts, frame.time_base = round(time * _TICKS), Fraction(1, _TICKS)
            yield frame


def write_sound(path: Path, pieces: Iterable[xr.DataArray]) -> None:
    """Write consecutive pieces (time, channel) as a WAV file of floats."""
    first, pieces = _peeked(pieces)
    rate = round(_rate_of(first))
    frames = sound_frames(pieces, rate)
    head = next(frames)
    with (
        path.open("xb") as file,
        av.open(file, "w", "wav", container_options={"rf64": "auto"}) as out,
    ):
        stream = out.add_stream("pcm_f32le", rate, layout=head.layout)
        for frame in itertools.chain([head], frames, [None]):
            out.mux(stream.encode(frame))


def write_video(
    path: Path, pieces: Iterable[xr.DataArray], sound: Signal | None, clip: bool = False
) -> None:
    """Write consecutive pieces of frames as an MP4 file, with a sound in stereo if one is given.

    A `clip` begins at 0, and its sound ends with its last frame.
    """
    first, pieces = _peeked(pieces)
    height, width = (size // 2 * 2 for size in first.shape[1:3])
    zero = float(first["time"][0]) if clip else 0.0
    with path.open("xb") as file, av.open(file, "w", "mp4") as out:
        rate = Fraction(_rate_of(first)).limit_denominator(1001)
        video: Any = out.add_stream("libx264", rate, {"preset": "veryfast", "crf": "20"})
        encoder = video.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
        encoder.time_base, encoder.thread_count = Fraction(1, _TICKS), 1
        audio: Any = out.add_stream("aac", _AAC_RATE, layout="stereo") if sound else None
        heard = moved(filter(len, sound.pieces(zero, np.inf)), -zero) if sound else ()
        sounds = sound_frames(heard, round(sound.rate)) if sound else iter(())
        due, end = next(sounds, None), 0.0
        for frame in _picture_frames(moved(pieces, -zero), width, height):
            while due is not None and _end_of(due) <= frame.time:
                out.mux(audio.encode(due))
                due = next(sounds, None)
            end = frame.time + 1 / rate
            out.mux(video.encode(frame))
        out.mux(video.encode(None))
        rest = itertools.chain([due] if due else [], sounds)
        for frame in itertools.chain(_until(rest, end) if clip else rest, [None] if audio else []):
            out.mux(audio.encode(frame))


def moved(pieces: Iterable[xr.DataArray], seconds: float) -> Iterator[xr.DataArray]:
    """The same pieces, later by some seconds."""
    return (piece.assign_coords(time=piece["time"].to_numpy() + seconds) for piece in pieces)


def _end_of(frame: Any) -> float:
    return float(frame.time + frame.samples / frame.rate)


def _until(frames: Iterable[Any], end: float) -> Iterator[Any]:
    """Frames of sound, cut off at a time."""
    for frame in frames:
        if _end_of(frame) > end:
            if (count := round((end - frame.time) * frame.rate)) > 0:
                values = frame.to_ndarray()[:, : count * frame.layout.nb_channels]
                cut = av.AudioFrame.from_ndarray(values, "flt", frame.layout)
                cut.rate, cut.time_base, cut.pts = frame.rate, frame.time_base, frame.pts
                yield cut
            return
        yield frame
