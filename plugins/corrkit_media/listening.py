"""Decode a pipe, a growing file or a capture device into timed samples, as they come."""

from __future__ import annotations

import contextlib
import heapq
import io
import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
import numpy as np

from corrkit import Array, InputError, UsageError, is_url
from corrkit_media.audio import Audio, Samples
from corrkit_media.container import ANY_TAGS, Track
from corrkit_media.video import Display, Video, usual_rate

_RATE_FRAMES = 16
_MOST_REORDERED = 8
_LONGEST_FILLED = 10  # seconds of lost sound that become silence, as in a file; more stay a gap
_NEAR_NOW = 600  # seconds within which a first timestamp is taken to be the time of day
_STREAMABLE = "Matroska, NUT, MPEG-TS and fragmented MP4 can be read while they are written"
_POLL = 0.02  # seconds


@dataclass(frozen=True)
class Piece:
    """Consecutive samples of one side."""

    side: str
    rate: float
    times: Array
    values: Array


class _Growing(io.RawIOBase):
    """A file that ends only when nothing has been written to it for `wait` seconds."""

    def __init__(self, file: io.FileIO, wait: float) -> None:
        self._file, self._wait = file, wait
        idle = max(0.0, time.time() - Path(file.name).stat().st_mtime)
        self._size, self._grew = Path(file.name).stat().st_size, time.monotonic() - idle

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._file.readinto(buffer)):
            if time.monotonic() - self._grew >= self._wait:
                return 0
            time.sleep(_POLL)
        if self._file.tell() > self._size:
            self._size, self._grew = self._file.tell(), time.monotonic()
        return count


@dataclass(frozen=True)
class Source:
    """``-``, a path or a URL; or a device's name, if `format` is one of FFmpeg's devices."""

    name: str
    format: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    wait: float = 10.0

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        """A PyAV container. What is read may not make FFmpeg fetch anything else."""
        with contextlib.ExitStack() as stack:
            # V4L2 would count from the machine's start, and sound devices use the time of day.
            options = {"timestamps": "abs"} if self.format in ("v4l2", "video4linux2") else {}
            file: Any = self.name
            if not self._is_device and not is_url(self.name):
                file, options["protocol_whitelist"] = self._bytes(stack), "none"
            try:
                container = av.open(
                    file,
                    format=self.format,
                    container_options=options | self.options,
                    **ANY_TAGS,
                )
            except (av.InvalidDataError, av.EOFError):
                raise InputError(f"not a media stream; {_STREAMABLE}") from None
            except av.FFmpegError as error:
                raise InputError(f"cannot be opened: {(error.strerror or '').lower()}") from None
            yield stack.enter_context(container)

    @property
    def _is_device(self) -> bool:
        if self.format is None:
            return False
        try:
            return bool(av.ContainerFormat(self.format, "r").no_file)
        except ValueError:
            raise UsageError(f"FFmpeg has no input format {self.format!r} here") from None

    def _bytes(self, stack: contextlib.ExitStack) -> io.RawIOBase:
        if self.name == "-":
            return io.FileIO(0, closefd=False)
        path = Path(self.name.removeprefix("file://"))
        try:
            file = stack.enter_context(io.FileIO(path))
        except OSError as error:
            raise InputError((error.strerror or "").lower()) from None
        if not path.is_file():
            return file
        head = file.read(1 << 16)
        file.seek(0)
        # An MP4 file that is not in fragments can be read only when whole, and only by seeking.
        whole = head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide") and b"mvex" not in head
        return file if whole and len(head) > 64 else _Growing(file, self.wait)


class _Pictures:
    """Holds back the first frames to see their rate, and others if stamped out of order."""

    def __init__(self, side: str, video: Video, track: Track, stream: Any) -> None:
        self._side, self._video, self._track, self._stream = side, video, track, stream
        self._pictures: deque[Array] = deque()
        self._times: list[float] = []
        self._display: Display | None = None
        self._rate, self._depth, self._latest = 0.0, 0, -math.inf
        self._recent: deque[float] = deque(maxlen=_MOST_REORDERED)

    def take(self, frame: Any) -> Iterator[Piece]:
        """The pieces that a frame completes; None ends the stream."""
        if frame is not None:
            if self._display is None:
                aspect = float(self._stream.sample_aspect_ratio or 1)
                self._display = Display.of(frame, aspect, self._video.size, self._video.color)
            shown = self._track.time_of(frame)
            self._depth = max(self._depth, sum(before > shown for before in self._recent))
            self._recent.append(shown)
            self._pictures.append(self._display.picture(frame))
            heapq.heappush(self._times, shown)
        if not self._rate:
            if frame is not None and len(self._times) < _RATE_FRAMES:
                return
            self._rate = usual_rate(np.unique(self._times), float(self._stream.guessed_rate or 25))
        while len(self._times) > (0 if frame is None else self._depth):
            shown, picture = heapq.heappop(self._times), self._pictures.popleft()
            _refuse_a_jump_back(shown, self._latest)
            if shown > self._latest:
                self._latest = shown
                yield Piece(self._side, self._rate, np.array([shown]), picture[None])


class _Sound:
    """Places each frame's samples as the modality does in a file."""

    def __init__(self, side: str, track: Track) -> None:
        self._side, self._track = side, track
        self._samples: Samples | None = None
        self._form: tuple[Any, ...] = ()
        self._converter: Any = None
        self._expected: int | None = None
        self._next: int | None = None

    def take(self, frame: Any) -> Iterator[Piece]:
        """The pieces that a frame completes; None ends the stream."""
        form = () if frame is None else (frame.format.name, frame.layout.name, frame.rate)
        if form != self._form and self._converter is not None:
            yield from self._placed(self._converter.resample(None))
        if frame is None:
            return
        if self._samples is None:
            edge = round(self._track.time_of(frame) * frame.rate) + frame.samples
            layout = frame.layout.name, frame.layout.nb_channels
            self._samples = Samples(self._track, frame.rate, *layout, frame.samples, edge)
        if form != self._form:
            self._converter = av.AudioResampler("flt", self._samples.layout, self._samples.rate)
            self._form = form
        yield from self._placed(self._converter.resample(frame))

    def _placed(self, frames: list[Any]) -> Iterator[Piece]:
        samples = self._samples
        assert samples is not None
        rate = samples.rate
        for frame in frames:
            place = samples.place(round(self._track.time_of(frame) * rate), self._expected)
            self._expected = end = place + frame.samples
            values = frame.to_ndarray().reshape(-1, samples.channels)
            first = place if self._next is None else self._next
            _refuse_a_jump_back(place / rate, first / rate)
            if place - first > _LONGEST_FILLED * rate:
                first = place
            if end > first:
                values = (
                    values[first - place :]
                    if first >= place
                    else np.pad(values, ((place - first, 0), (0, 0)))
                )
                self._next = end
                yield Piece(self._side, float(rate), np.arange(first, end) / rate, values)


def _refuse_a_jump_back(time: float, latest: float) -> None:
    if time < latest - 1:
        raise InputError(f"its timestamps jump back from {latest:.1f} s to {time:.1f} s")


def pieces(source: Source, sides: Mapping[str, Video | Audio], began: float) -> Iterator[Piece]:
    """The samples of some sides, in the order in which a source delivers them.

    Time counts from the source's start; for a device that stamps the time of day, from `began`,
    so that two devices agree.
    """
    with source.opened() as container:
        takers: dict[int, list[_Pictures | _Sound]] = {}
        for side, modality in sides.items():
            seen = isinstance(modality, Video)
            track = Track.find(source.name, container, "video" if seen else "audio", modality.track)
            if abs(track.zero - began) < _NEAR_NOW:
                track = Track(track.source, track.index, began)
            stream = container.streams[track.index]
            stream.codec_context.thread_count = 1
            taker = (
                _Pictures(side, modality, track, stream)
                if isinstance(modality, Video)
                else _Sound(side, track)
            )
            takers.setdefault(track.index, []).append(taker)
        decoded = False
        for index, frame in _frames(container, list(takers)):
            if not (decoded := decoded or frame is not None):
                raise InputError(f"nothing in it can be decoded; {_STREAMABLE}")
            for taker in takers[index]:
                yield from taker.take(frame)


def _frames(container: Any, indices: list[int]) -> Iterator[tuple[int, Any]]:
    """Each stream's frames as they come, and then None."""
    streams = [container.streams[index] for index in indices]
    try:
        for packet in container.demux(streams):
            if packet.size:
                yield from _decoded(packet.stream, packet)
    except (av.InvalidDataError, av.EOFError):
        pass  # cut off in the middle of a packet
    except av.FFmpegError as error:
        raise InputError(f"cannot be read any further: {(error.strerror or '').lower()}") from None
    for stream in streams:
        yield from _decoded(stream, None)
        yield stream.index, None


def _decoded(stream: Any, packet: Any) -> Iterator[tuple[int, Any]]:
    with contextlib.suppress(av.InvalidDataError, av.EOFError):  # a player skips damage too
        for frame in stream.codec_context.decode(packet):
            frame.time_base = stream.time_base
            yield stream.index, frame
