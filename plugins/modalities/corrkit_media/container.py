"""Open a media file, find a track in it, and decode that from any time on."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import av

from corrkit import InputError, is_url, open_source

ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}
"""PyAV 18 refuses a file whose tags are not UTF-8 unless told not to; later ones take it."""
MP4_BOXES = b"ftyp", b"moov", b"mdat", b"wide"
_TAIL = 10.0  # seconds before the declared end at which the search for the last packet begins
_BACK_OFF = 0.0, 2.0, 10.0, 60.0  # seconds; in MPEG-TS a seek may land after its target


def open_container(
    file: Any, options: dict[str, str], why_unreadable: Callable[[], str], form: str | None = None
) -> Any:
    """A PyAV container, or an `InputError` with the cause."""
    try:
        return av.open(file, format=form, container_options=options, **ANY_TAGS)
    except (av.InvalidDataError, av.EOFError):
        raise InputError(why_unreadable()) from None
    except av.FFmpegError as error:
        raise InputError(f"cannot be opened: {(error.strerror or '').lower()}") from None


@contextlib.contextmanager
def opened(source: str) -> Iterator[Any]:
    """A PyAV container. A file may not make FFmpeg fetch anything else, as a playlist would."""
    with contextlib.ExitStack() as stack:
        if is_url(source):
            file: Any = stack.enter_context(open_source(source))
        else:
            file = str(Path(source).absolute())
        options = {"protocol_whitelist": "none" if is_url(source) else "file"}
        yield stack.enter_context(open_container(file, options, lambda: _why_unreadable(source)))


def packets(container: Any, indices: list[int]) -> Iterator[Any]:
    """Some streams' packets from where the container stands, up to any damage in it."""
    try:
        yield from (p for p in container.demux([container.streams[i] for i in indices]) if p.size)
    except (av.InvalidDataError, av.EOFError):
        pass  # cut off in the middle of a packet
    except av.FFmpegError as error:
        raise InputError(f"cannot be read any further: {(error.strerror or '').lower()}") from None


def decoded(
    container: Any, indices: list[int], from_key_frame: bool = False
) -> Iterator[tuple[int, Any]]:
    """The index and each frame of some streams. Devices mark no key frames to begin from."""
    streams = {index: container.streams[index] for index in indices}
    keyed = {
        index for index, stream in streams.items() if stream.type == "audio" or not from_key_frame
    }
    for stream in streams.values():
        stream.codec_context.thread_count = 1  # dask alone parallelises
    arriving = ((packet.stream_index, packet) for packet in packets(container, indices))
    for index, packet in itertools.chain(arriving, ((index, None) for index in indices)):
        if packet is not None and packet.is_keyframe:
            keyed.add(index)
        try:
            frames = streams[index].codec_context.decode(packet) if index in keyed else ()
        except (av.InvalidDataError, av.EOFError):  # a player skips a damaged packet too
            continue
        for frame in frames:
            frame.time_base = streams[index].time_base
            yield index, frame


def refuse_a_jump_back(time: float, latest: float) -> None:
    """Raise `InputError` if a timestamp lies far before the latest one."""
    if time < latest - 1:
        raise InputError(f"its timestamps jump back from {latest:.1f} s to {time:.1f} s")


def _why_unreadable(source: str) -> str:
    with open_source(source) as file:
        head = file.read(12)
    if not head:
        return "the file is empty"
    if head[4:8] in MP4_BOXES or head[:4] in (b"\x1aE\xdf\xa3", b"RIFF"):
        return "the file is truncated or damaged: its index is missing"
    return "not a media file"


@dataclass(frozen=True)
class Track:
    """One stream of a file; `zero` is the timestamp, in seconds, that a player shows as 0."""

    source: str
    index: int
    zero: float
    number: int
    count: int
    """It is `number`, from 0, among the file's `count` tracks of its kind."""

    @classmethod
    def find(
        cls, source: str, container: Any, kind: Literal["video", "audio"], number: int | None
    ) -> Track:
        """The `number`th stream of a kind, or the one that a player would choose."""
        flags = av.stream.Disposition
        streams = [s for s in container.streams if s.type == kind]
        streams = [s for s in streams if not s.disposition & flags.attached_pic]
        if not streams:
            raise InputError(
                f"no {kind} stream: it has no {'sound' if kind == 'audio' else 'picture'}"
            )
        if number is not None and number >= len(streams):
            raise InputError(f"no {kind} track {number}: it has {len(streams)}, counted from 0")
        preferred = max(
            streams,
            key=lambda s: (s.codec_context is not None, bool(s.disposition & flags.default)),
        )
        stream = preferred if number is None else streams[number]
        if stream.codec_context is None:
            raise InputError(f"its {kind} is in a format that cannot be decoded")
        zero = (container.start_time or 0) / av.time_base
        return cls(source, stream.index, zero, streams.index(stream), len(streams))

    def time_of(self, item: Any) -> float:
        """When a packet or frame is shown."""
        stamp = item.dts if item.pts is None else item.pts
        if stamp is None:
            raise InputError("it has no timestamps")
        base = item.time_base
        return float(stamp * base.numerator / base.denominator - self.zero)

    def frames(self, start: float | None = None) -> Iterator[Any]:
        """Decode from some frame at or before `start`, or from the first."""
        for back in _BACK_OFF:
            if start is None or start - back <= 0:
                break
            with opened(self.source) as container:
                frames = (
                    self._decoded(container) if self._seek(container, start - back) else iter(())
                )
                first = next(frames, None)
                if first is not None and self.time_of(first) <= start:
                    yield first
                    yield from frames
                    return
        with opened(self.source) as container:
            yield from self._decoded(container)

    def last_packet(self) -> tuple[float, float]:
        """When the last packet begins and when it ends. Refuses a file that stops short."""
        with opened(self.source) as container:
            stream = container.streams[self.index]
            whole = (container.duration or 0) / av.time_base
            indexed = "mp4" in container.format.name and stream.duration
            declared = float(stream.duration * stream.time_base) if indexed else 0.0
            sought = whole > _TAIL and self._seek(container, whole - _TAIL)
            last = self._latest(container) if sought else None
        if last is None:
            with opened(self.source) as container:
                last = self._latest(container) or (0.0, 0.0)
        if last[1] < min(declared, whole) - 1:
            raise InputError(f"the file is truncated: it holds {last[1]:.1f} s of {declared:.1f} s")
        return last

    def _latest(self, container: Any) -> tuple[float, float] | None:
        stamped = (
            p for p in packets(container, [self.index]) if p.pts is not None or p.dts is not None
        )
        spans = ((self.time_of(p), float((p.duration or 0) * p.time_base)) for p in stamped)
        return max(((begin, begin + length) for begin, length in spans), default=None)

    def _seek(self, container: Any, time: float) -> bool:
        stream = container.streams[self.index]
        try:
            container.seek(int((time + self.zero) / stream.time_base), stream=stream)
        except av.FFmpegError:
            return False
        return True

    def _decoded(self, container: Any) -> Iterator[Any]:
        return (frame for _, frame in decoded(container, [self.index], from_key_frame=True))
