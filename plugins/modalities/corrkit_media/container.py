"""Open a media file, find a track in it, and decode that from any time on."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import av

from corrkit import InputError, is_url, open_source, suffix_of
from corrkit_media.timeline import Index, Timeline, recounted

ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if av.__version__[:3] == "18." else {}
)
"""PyAV 18 refuses a file whose tags are not UTF-8 unless told not to; later ones take it."""
MP4_BOXES = b"ftyp", b"moov", b"mdat", b"wide"
_TAIL = 10.0  # seconds before the declared end at which the search for the last packet begins
_BACK_OFF = 0.0, 2.0, 10.0, 60.0  # seconds; in MPEG-TS a seek may land after its target
_WITHOUT_TIMESTAMPS = {"aac", "ac3", "aiff", "dts", "eac3", "w64", "wav"}
# A WAV file's packets are otherwise a few hundred samples, and each costs a Python call.
_LARGE_PACKETS = {"max_size": "65536", "max_probe_packets": "1"}
_LAYERED = {"h264"}  # codecs that say reliably which frames no other depends on
_HURRIED = 0.5  # seconds before the first frame that is wanted
_NO_BYTE_SEEKING = {"matroska,webm", "ogg"}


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
        options |= _LARGE_PACKETS if suffix_of(source) == ".wav" else {}
        yield stack.enter_context(open_container(file, options, lambda: _why_unreadable(source)))


def packets(container: Any, indices: list[int]) -> Iterator[Any]:
    """Some streams' packets from where the container stands, up to any damage in it."""
    try:
        yield from (p for p in container.demux([container.streams[i] for i in indices]) if p.size)
    except (av.InvalidDataError, av.EOFError):
        pass  # cut off in the middle of a packet
    except IndexError:
        pass  # after the last packet, PyAV trips over a stream that appeared on the way
    except av.FFmpegError as error:
        raise InputError(f"cannot be read any further: {(error.strerror or '').lower()}") from None


def _stamped(container: Any, indices: list[int] | None = None) -> Iterator[Any]:
    """The packets of some streams, or of all."""
    found = packets(container, indices or list(range(len(container.streams))))
    if _is_counted(container):
        return recounted(found, container.streams[0].codec_context.sample_rate)
    return found


def _timeline_of(container: Any) -> Timeline:
    return Timeline(bool(container.format.flags & av.format.Flags.ts_discont.value))


def played(container: Any, indices: list[int]) -> Iterator[Any]:
    """Some streams' packets from the beginning, with timestamps that run on where they restart."""
    followed = _timeline_of(container).follow(_stamped(container))
    return (p for p, _ in followed if p.stream_index in indices)


def decoded(
    streams: list[Any], arriving: Iterable[Any], from_key_frame: bool = False
) -> Iterator[tuple[int, Any]]:
    """The index and each frame of some streams. Devices mark no key frames to begin from."""
    by_index = {stream.index: stream for stream in streams}
    keyed = {stream.index for stream in streams if stream.type == "audio" or not from_key_frame}
    for stream in streams:
        stream.codec_context.thread_count = 1  # dask alone parallelises
    numbered = ((packet.stream_index, packet) for packet in arriving)
    for index, packet in itertools.chain(numbered, ((index, None) for index in by_index)):
        if packet is not None and packet.is_keyframe:
            keyed.add(index)
        try:
            frames = by_index[index].codec_context.decode(packet) if index in keyed else ()
        except av.FFmpegError:  # each decoder has its own codes for damage; a player goes on
            continue
        for frame in frames:
            frame.time_base = by_index[index].time_base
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
    last: tuple[float, float] = (0.0, 0.0)
    """When its last packet begins and when it ends, once it is `surveyed`."""
    places: Index | None = None
    """Where its packets are, if their own timestamps would lead a seek astray."""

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
                frames = self._decoded(container, start - back)
                first = next(frames, None)
                if first is not None and self.time_of(first) <= start:
                    yield first
                    yield from frames
                    return
        with opened(self.source) as container:
            yield from self._decoded(container, None)

    def packets(self, container: Any, start: float | None = None) -> Iterator[Any]:
        """Packets of a newly opened file from about `start`; none if that cannot be reached."""
        stream, entry = container.streams[self.index], None
        try:
            if self.places is not None and start is not None:
                entry = self.places.entry_before(start + self.zero)
                if entry is not None and container.format.name not in _NO_BYTE_SEEKING:
                    container.seek(entry, unsupported_byte_offset=True)
            elif start is not None:
                container.seek(int((start + self.zero) / stream.time_base), stream=stream)
        except av.FFmpegError:
            return iter(())
        found = _stamped(container, [self.index])
        return found if self.places is None else self.places.restamped(found, entry)

    def surveyed(self) -> Track:
        """The track with its `last` packet found, and its `places`. Refuses a truncated file."""
        with opened(self.source) as container:
            stream, timeline = container.streams[self.index], _timeline_of(container)
            whole = (container.duration or 0) / av.time_base
            indexed = "mp4" in container.format.name and stream.duration
            declared = float(stream.duration * stream.time_base) if indexed else 0.0
            counted, last = _is_counted(container), None
            if whole > _TAIL and not counted and not timeline.broadcast:
                last = Index.of(timeline.follow(self.packets(container, whole - _TAIL))).last
        places = None
        if last is None or timeline.mended:
            with opened(self.source) as container:
                timeline = _timeline_of(container)
                every = timeline.follow(_stamped(container))
                found = Index.of(each for each in every if each[0].stream_index == self.index)
            places, last = found if counted or timeline.mended else None, found.last
        begin, end = (last[0] - self.zero, last[1] - self.zero) if last else (0.0, 0.0)
        if end < min(declared, whole) - 1:
            raise InputError(f"the file is truncated: it holds {end:.1f} s of {declared:.1f} s")
        return replace(self, places=places, last=(begin, end))

    def _decoded(self, container: Any, start: float | None) -> Iterator[Any]:
        stream, arriving = container.streams[self.index], self.packets(container, start)
        if stream.type == "video" and stream.codec_context.name in _LAYERED:
            arriving = self._hurried(stream.codec_context, arriving, (start or 0) - _HURRIED)
        return (frame for _, frame in decoded([stream], arriving, from_key_frame=True))

    def _hurried(self, codec: Any, arriving: Iterator[Any], until: float) -> Iterator[Any]:
        """The packets, with the decoder told to skip early frames that no other depends on."""
        for packet in arriving:
            early = packet.pts is not None and self.time_of(packet) < until
            codec.skip_frame = "NONREF" if early else "DEFAULT"
            yield packet


def _is_counted(container: Any) -> bool:
    """Whether the file stores no timestamps, so that a seek would guess one from the byte rate."""
    if container.format.name not in _WITHOUT_TIMESTAMPS or len(container.streams) != 1:
        return False
    codec = container.streams[0].codec_context
    bits = re.fullmatch(r"pcm_[suf](\d+)(le|be)?", codec.name)
    return not bits or codec.bit_rate != int(bits[1]) * codec.sample_rate * codec.layout.nb_channels
