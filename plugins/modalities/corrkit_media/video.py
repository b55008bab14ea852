"""The picture of a video, as it is displayed."""

from __future__ import annotations

import contextlib
import heapq
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import cv2
import numpy as np
import xarray as xr
from pydantic import Field, PositiveFloat

from corrkit import Array, Copy, InputError, Signal, SoundEdit, jit
from corrkit_media.container import Track, opened, refuse_a_jump_back
from corrkit_media.frames import FrameFolder, is_folder
from corrkit_media.scale import USUAL_SIZE, size_for
from corrkit_media.streaming import MediaModality, Receiver

_PIECE_BYTES = 16 << 20
_LARGEST = 8192  # pixels across that H.264 allows
_REORDER = 8  # frames by which a badly muxed file's timestamps may be out of place
_RATE_PACKETS, _LIVE_RATE_FRAMES = 240, 16
_LUMA_FIRST = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray"}


@dataclass(frozen=True)
class Display:
    """How a stored frame becomes the picture that is shown, at the size that is wanted."""

    width: int
    height: int
    """The size before any turning."""
    transposed: bool
    row_step: int
    column_step: int
    color: bool
    full_size: tuple[int, int]
    """The width and height as displayed, before shrinking."""

    @classmethod
    def of(cls, frame: Any, pixel_aspect: float, longest: int, color: bool) -> Display:
        """Follow a first frame's display matrix and the shape of its pixels."""
        width = frame.width * pixel_aspect
        scale = min(1.0, longest / max(width, frame.height))
        stored = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(stored, np.int32)[:5].tolist() if stored else (1, 0, 0, 0, 1)
        turned = abs(b) > abs(a)
        down, across = (-1 if sign < 0 else 1 for sign in ((b, c) if turned else (d, a)))
        size = max(2, round(width * scale)), max(2, round(frame.height * scale))
        full = (frame.height, round(width)) if turned else (round(width), frame.height)
        return cls(*size, turned, down, across, color, full)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a picture."""
        size = (self.width, self.height) if self.transposed else (self.height, self.width)
        return (*size, 3) if self.color else size

    def picture(self, frame: Any) -> Array:
        """A frame as grey levels (row, column), or as RGB."""
        if self.color:
            image = frame.to_ndarray(
                format="rgb24", width=self.width, height=self.height, interpolation="AREA"
            )
        else:
            # The luma plane as it is: asking FFmpeg for grey costs as much as decoding did.
            plane = (
                frame if frame.format.name in _LUMA_FIRST else frame.reformat(format="yuv420p")
            ).planes[0]
            lines = np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size)
            image = _resized(lines, plane.width, self.width, self.height)
        turned: Array = image.swapaxes(0, 1) if self.transposed else image
        return turned[:: self.row_step, :: self.column_step]


@jit
def _halve(lines: Array, out: Array) -> None:
    """Average squares of four pixels; `lines` holds two pixels in each 16-bit number."""
    for row in range(out.shape[0]):
        upper, lower, target = lines[2 * row], lines[2 * row + 1], out[row]
        for i in range(len(target)):
            a, b = upper[i], lower[i]
            target[i] = np.uint16((a & 255) + (a >> 8) + (b & 255) + (b >> 8) + 2) >> 2


def _resized(lines: Array, used: int, width: int, height: int) -> Array:
    """Halve the first `used` columns while that is not too much, and interpolate what is left."""
    while used >= 2 * width and len(lines) >= 2 * height:
        even = lines if lines.shape[1] % 2 == 0 else lines[:, :-1].copy()
        used //= 2
        lines = np.empty((len(lines) // 2, used), np.uint8)
        _halve(even.view(np.uint16), lines)
    image = lines[:, :used]
    return image if image.shape == (height, width) else cv2.resize(image, (width, height))


class FrameOrder:
    """Frames come in the order shown even where their timestamps do not: this sorts those alone.

    It holds back `depth` frames, and more once it has seen timestamps further out of place.
    """

    def __init__(self, depth: int) -> None:
        self._depth, self._latest = depth, -np.inf
        self._waiting: deque[Any] = deque()
        self._recent: deque[float] = deque(maxlen=_REORDER)
        self.times: list[float] = []
        """Those of the frames held back, as a heap."""

    def add(self, time: float, frame: Any) -> None:
        """Take the next frame, or whatever stands for it, with its timestamp."""
        self._depth = max(self._depth, sum(before > time for before in self._recent))
        self._recent.append(time)
        self._waiting.append(frame)
        heapq.heappush(self.times, time)

    def ready(self, last: bool) -> Iterator[tuple[float, Any]]:
        """The frames whose times are settled: all of them after the `last`."""
        while len(self.times) > (0 if last else self._depth):
            time, oldest = heapq.heappop(self.times), self._waiting.popleft()
            refuse_a_jump_back(time, self._latest)
            if time > self._latest:
                self._latest = time
                yield time, oldest


class _LivePictures:
    """Holds back the first frames, to see their rate."""

    def __init__(self, video: Video, track: Track, stream: Any) -> None:
        self._video, self._track, self._stream = video, track, stream
        self._order, self._rate = FrameOrder(0), 0.0
        self._display: Display | None = None

    def take(self, frame: Any) -> Iterator[xr.DataArray]:
        if frame is not None:
            aspect, video = float(self._stream.sample_aspect_ratio or 1), self._video
            self._display = self._display or Display.of(frame, aspect, video.longest, video.color)
            self._order.add(self._track.time_of(frame), self._display.picture(frame))
        if not self._rate and (frame is None or len(self._order.times) >= _LIVE_RATE_FRAMES):
            stated = float(self._stream.guessed_rate or 25)
            self._rate = usual_rate(np.unique(self._order.times), stated)
        for time, picture in self._order.ready(frame is None) if self._rate else ():
            dims = ("time", *Video.dims[: picture.ndim])
            attrs = {"rate": self._rate, "full_size": self._display and self._display.full_size}
            yield xr.DataArray(picture[None], {"time": [time]}, dims, attrs=attrs)


@dataclass
class VideoSignal(Signal):
    """Frames (time, row, column) of uint8, with a last dim ``color`` if that was asked for."""

    track: Track
    display: Display
    start: float
    stop: float
    rate: float

    @property
    def full_size(self) -> tuple[int, int]:
        """The width and height as displayed, before shrinking."""
        return self.display.full_size

    def key_frame(self, time: float) -> float:
        """The time of a frame, at or before this one, that needs no earlier frame decoded."""
        with opened(self.track.source) as container:
            keyed = (p for p in self.track.packets(container, time) if p.is_keyframe)
            first = next(keyed, None)
            return time if first is None else max(self.start, self.track.time_of(first))

    def read(self, start: float, stop: float) -> xr.DataArray:
        return xr.concat(list(self.pieces(start, stop)), "time")

    def pieces(self, start: float, stop: float) -> Iterator[xr.DataArray]:
        dims = ("time", "row", "column", "color")[: 1 + len(self.display.shape)]
        most = max(1, _PIECE_BYTES // int(np.prod(self.display.shape)))
        with contextlib.closing(self._pictures(start, stop)) as pictures:
            while True:
                images, times = np.empty((most, *self.display.shape), np.uint8), list[float]()
                for time, picture in itertools.islice(pictures, most):
                    images[len(times)] = picture
                    times.append(time)
                yield xr.DataArray(images[: len(times)], {"time": np.array(times)}, dims)
                if len(times) < most:
                    return

    def _pictures(self, start: float, stop: float) -> Any:
        if start > self.stop + 1:
            return
        order, brief = FrameOrder(_REORDER), stop - start < _REORDER / self.rate
        for frame in itertools.chain(self.track.frames(start), [None]):
            if frame is not None:  # shrunk now, while it is in cache, if it is likely wanted
                early = (time := self.track.time_of(frame)) < start - _REORDER / self.rate
                order.add(time, frame if early or brief else self.display.picture(frame))
            for time, kept in order.ready(frame is None):
                if time >= stop:
                    return
                if time >= start:
                    yield time, kept if isinstance(kept, np.ndarray) else self.display.picture(kept)


class Video(MediaModality):
    """The picture of any file that FFmpeg reads: upright, with square pixels, by timestamp."""

    name = "video"
    track_kind = "video"
    dims: ClassVar[tuple[str, ...]] = ("row", "column", "color")

    size: Annotated[int, Field(ge=8)] | Literal["auto"] = Field(
        default=USUAL_SIZE,
        description="Shrink the longer side to this many pixels. 'auto' is 640, or up to 1920 if "
        "all that moves is small.",
    )
    color: bool = Field(default=False, description="RGB in place of grey.")
    track: int | None = Field(default=None, ge=0, description="Which video track, from 0.")
    rate: PositiveFloat | None = Field(
        default=None, description="Frames a second, for a folder of numbered pictures."
    )

    @property
    def longest(self) -> int:
        """The size, unless the content asks for another."""
        return USUAL_SIZE if self.size == "auto" else self.size

    def open(self, source: str) -> Signal:
        video = self._open(source, self.longest)
        size = size_for(video) if self.size == "auto" else self.longest
        return video if size == self.longest else self._open(source, size)

    def _open(self, source: str, size: int) -> VideoSignal | FrameFolder:
        if is_folder(source):
            return FrameFolder.open(source, size, self.color, self.rate)
        with opened(source) as container:
            track = Track.find(source, container, "video", self.track).surveyed()
            stream = container.streams[track.index]
            some = itertools.islice(track.packets(container), _RATE_PACKETS)
            times = np.unique([track.time_of(p) for p in some if (p.pts, p.dts) != (None, None)])
            stated, pixel_aspect = stream.guessed_rate, float(stream.sample_aspect_ratio or 1)
        if (first := next(track.frames(), None)) is None:
            raise InputError("the file is truncated or damaged: no frame can be decoded")
        display = Display.of(first, pixel_aspect, size, self.color)
        start, rate = track.time_of(first), usual_rate(times, float(stated or 25))
        return VideoSignal(track, display, start, max(start, track.last[0]), rate)

    def receiver(self, track: Track, stream: Any) -> Receiver:
        return _LivePictures(self, track, stream)

    def save(
        self,
        path: Path,
        pieces: Iterable[xr.DataArray],
        along_with: Signal | None = None,
        *,
        clip: bool = False,
    ) -> None:
        """Write grey or RGB frames as H.264 at their own times, with a sound if one is given."""
        from corrkit_media.writing import write_video

        write_video(path, pieces, along_with, clip)

    def write_copy(self, source: str, target: Path, edits: Sequence[SoundEdit]) -> Copy:
        """Copy a file packet by packet. A folder of frames is encoded, with one sound."""
        from corrkit_media import copying

        if not is_folder(source):
            return copying.write_copy(source, target, edits)
        frames = FrameFolder.open(source, _LARGEST, True, self.rate).pieces(-np.inf, np.inf)
        sound = copying.edited_sound(source, edits[0] if edits else SoundEdit())
        self.save(path := target.with_suffix(".mp4"), frames, sound)
        return Copy(path, encoded=("h264", "aac"))


def usual_rate(times: Array, stated: float) -> float:
    """The rate that most frames keep. The stated one is more exact, when it is about right."""
    if len(times) < 3:
        return stated
    steps = np.diff(times)
    middle = np.quantile(steps, 0.5, method="lower")
    seen = 1 / float(steps[np.abs(steps - middle) <= 0.25 * middle].mean())
    return stated if abs(seen / stated - 1) < 0.02 else seen
