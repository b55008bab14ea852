"""Write tracks into a new container: packets as they are, or a sound that is encoded anew."""

from __future__ import annotations

import contextlib
import errno
import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from corrkit import Signal, suffix_of
from corrkit_media import matroska, quicktime
from corrkit_media.container import opened, packets, played
from corrkit_media.forms import Copier, Encoder, Form, encoders, fits, is_cover
from corrkit_media.timeline import exact, is_stamped, shown_at, span_of
from corrkit_media.writing import moved, sound_frames

_FINE = Fraction(1, 90_000)
_PRIMING = 0.1  # seconds of hidden sound that a decoder may need before the first that is heard
_DISK_ERRORS = errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EIO, errno.EROFS, errno.EACCES
_MUXERS_TAGS = {"major_brand", "minor_version", "compatible_brands", "encoder", "duration"}


class UnfitError(Exception):
    """A container cannot hold what must be kept."""


@dataclass(frozen=True)
class Line:
    """A change of time: t becomes ``speed * t + shift``."""

    shift: float = 0.0
    speed: float = 1.0

    def __call__(self, time: float) -> float:
        """The new time."""
        return self.speed * time + self.shift


@dataclass(frozen=True)
class Part:
    """One track of a copy."""

    like: int | None
    """The stream of the original whose place and tags it takes."""
    source: str
    index: int
    """The stream that it is made from."""
    line: Line
    samples: Signal | None = None
    """What to encode in place of that stream's packets."""


def is_made_by_muxer(container: Any, stream: Any) -> bool:
    """Whether a track only carries the chapters or the time code, and is written from those."""
    if stream.type != "data" or "mp4" not in container.format.name:
        return False
    return stream.discard == av.stream.Discard.all or "timecode" in stream.metadata


def own_tags(owner: Any) -> dict[str, str]:
    """The tags of a file or stream, without those that describe the writing of it."""
    return {key: value for key, value in owner.metadata.items() if key.lower() not in _MUXERS_TAGS}


def zero_of(container: Any) -> float:
    """The timestamp that a player shows as 0."""
    return float((container.start_time or 0) / av.time_base)


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    """Tell a muxer's refusal from a fault of the disk, which no other container would cure."""
    try:
        yield
    except av.FFmpegError as error:
        if error.errno in _DISK_ERRORS:
            raise OSError(error.errno, error.strerror) from None
        raise UnfitError((error.strerror or "").lower()) from None


def _retimed(packet: Any, line: Line, zero: float) -> Any:
    if _needs_finer_ticks(exact(packet.time_base), line):
        scale = exact(packet.time_base) / _FINE
        packet.pts, packet.dts, packet.duration = (
            ticks and round(ticks * scale) for ticks in (packet.pts, packet.dts, packet.duration)
        )
        packet.time_base = _FINE
    shift = (line.shift - line.speed * zero) / exact(packet.time_base)
    shown = packet.dts if packet.pts is None else packet.pts
    packet.pts, packet.dts = (
        None if ticks is None else round(ticks * line.speed) + round(shift)
        for ticks in (shown, packet.dts)
    )
    packet.duration = round((packet.duration or 0) * line.speed)
    return packet


def _needs_finer_ticks(tick: Fraction, line: Line) -> bool:
    return tick > Fraction(1, 1000) or line.speed != 1


@dataclass
class Written:
    """What went into a file."""

    shown: int = 0
    """How many frames are meant to be seen."""
    hidden: int = 0
    waiting: set[int | None] = field(default_factory=set)
    """The original's streams that have their place in the file, but no packet yet."""
    encoded: dict[int, str] = field(default_factory=dict)
    """The codec of each part that was encoded, by its number."""


class _Ends:
    """Where the packets of each stream end: those that are played, and all."""

    def __init__(self) -> None:
        self._played, self._stored = defaultdict[int, float](float), defaultdict[int, float](float)

    def note(self, packet: Any) -> None:
        if not is_cover(packet.stream):
            for ends in (self._stored, self._played)[: 2 - packet.is_discard]:
                ends[packet.stream.index] = max(ends[packet.stream.index], span_of(packet)[1])

    def trimmed(self) -> dict[int, float]:
        """The end of each track whose last packets are hidden, by its number in the file."""
        tracks = enumerate(sorted(self._stored))
        return {n: self._played[i] for n, i in tracks if 0 < self._played[i] < self._stored[i]}


class Muxer:
    """Writes the parts of a copy of `source` in one form. Chapters are moved by `line`."""

    def __init__(self, source: str, parts: Sequence[Part], line: Line, form: Form) -> None:
        self._source, self._parts, self._line, self.form = source, parts, line, form

    def write(self, path: Path, most: int | None = None) -> Written:
        """Write the file, or its first `most` packets."""
        written, sizes = Written(), list[tuple[int, int]]()
        with _refusals(), contextlib.ExitStack() as stack:
            names = {self._source, *(part.source for part in self._parts)}
            inputs = {name: stack.enter_context(opened(name)) for name in sorted(names)}
            original, out = inputs[self._source], stack.enter_context(self.form.open(str(path)))
            self._describe(out, original)
            copies: dict[str, dict[int, tuple[Part, Any]]] = {name: {} for name in inputs}
            flows, owners = [], {}
            for number, part in enumerate(self._parts):
                stream = inputs[part.source].streams[part.index]
                like = stream if part.like is None else original.streams[part.like]
                if is_cover(stream) and self.form.muxer == "matroska":
                    _attach(out, part)
                    continue
                if (copy := self._add(out, part, stream, like)) is None:
                    continue
                if part.samples is not None:
                    written.encoded[number] = copy.codec_context.codec.canonical_name
                    flows.append(_encoded(part.samples, part.line, copy))
                elif stream.type != "attachment":
                    copies[part.source][part.index], owners[copy.index] = (part, copy), part.like
                    sizes += self._make_room(stream, copy)
            flows += [self._copied(inputs[name], some) for name, some in copies.items() if some]
            latest, ends = dict[int, int](), _Ends()
            out.start_encoding()
            for packet in itertools.islice(heapq.merge(*flows, key=_due), most):
                _keep_in_order(packet, latest)
                owners.pop(packet.stream.index, None)
                ends.note(packet)
                if packet.stream.type == "video" and not is_cover(packet.stream):
                    written.hidden += packet.is_discard
                    written.shown += not packet.is_discard
                out.mux(packet)
        written.waiting = set(owners.values())
        if self.form.hides and (trimmed := ends.trimmed()):
            quicktime.end_tracks(path, trimmed)
        if sizes:
            matroska.set_display_sizes(path, sizes)
        return written

    def _describe(self, out: Any, original: Any) -> None:
        out.metadata.update(own_tags(original))
        chapters, zero = original.chapters(), zero_of(original)
        for chapter in chapters:
            tick = exact(chapter["time_base"])
            for edge in ("start", "end"):
                chapter[edge] = max(0, round(self._line(chapter[edge] * tick - zero) / tick))
        out.set_chapters(chapters)

    def _add(self, out: Any, part: Part, stream: Any, like: Any) -> Any:
        """The part's new stream; None if the form has no place for it, and it can be spared."""
        same_form = self.form.suffix == suffix_of(self._source)
        ways: Sequence[Copier | Encoder] = (
            [Copier(stream, keep_tag) for keep_tag in (True, False)]
            if part.samples is None
            else encoders(part.samples, like, same_form, self.form)
        )
        if part.samples is None and not same_form and self.form.is_unusual_for(stream):
            ways = []
        if (way := next((way for way in ways if fits(way, self.form)), None)) is None:
            if stream.type in ("video", "audio") and stream.codec_context and not is_cover(stream):
                codec = stream.codec_context.name
                raise UnfitError(f"no container takes its {stream.type}, which is {codec}")
            return None
        copy = way.add(out)
        copy.metadata.update(own_tags(like))
        if self.form.hides and "name" in like.metadata:  # FFmpeg reads a title under this key
            copy.metadata.setdefault("title", like.metadata["name"])
        copy.disposition = like.disposition
        if same_form and self.form.muxer == "mpegts":
            copy.id = like.id
        if stream.type == "video" and _needs_finer_ticks(exact(stream.time_base), part.line):
            copy.time_base = _FINE
        return copy

    def _make_room(self, stream: Any, copy: Any) -> list[tuple[int, int]]:
        """The size at which a picture is displayed, if it must be put into the file afterwards."""
        if (
            self.form.muxer not in ("matroska", "webm")
            or stream.type != "video"
            or is_cover(stream)
        ):
            return []
        if (stream.sample_aspect_ratio or 1) == 1:
            return []
        copy.metadata["title"] = copy.metadata.get("title", "") + matroska.ROOM
        codec, aspect = stream.codec_context, exact(stream.sample_aspect_ratio)
        width = codec.width * aspect
        return [(width.numerator, codec.height * width.denominator)]

    def _copied(self, container: Any, copies: dict[int, tuple[Part, Any]]) -> Iterator[Any]:
        zero, ends = zero_of(container), dict[int, int]()
        container.flags |= av.container.Flags.gen_pts.value
        for packet in played(container, list(copies)):
            part, copy = copies[index := packet.stream_index]
            if not is_stamped(packet):
                packet.pts = ends.get(index, round(zero / exact(packet.time_base)))
            begin, end = (time - zero for time in span_of(packet))
            ends[index] = round((end + zero) / exact(packet.time_base))
            if copy.type == "audio":
                revealed = packet.is_discard and part.line.shift and not -_PRIMING < end <= 0.001
                needless = part.line(end) < -_PRIMING if self.form.hides else part.line(begin) < 0
                if revealed or (needless and part.source != self._source):
                    continue
            _retimed(packet, part.line, zero).stream = copy
            yield packet


def _attach(out: Any, cover: Part) -> None:
    """In Matroska a cover is an attachment, though FFmpeg reads it as a picture."""
    with opened(cover.source) as container:
        stream = container.streams[cover.index]
        picture, codec = bytes(next(packets(container, [cover.index]))), stream.codec_context.name
        kind = codec.replace("mjpeg", "jpeg")
        tags = {"filename": f"cover.{kind}", "mimetype": f"image/{kind}"} | stream.metadata
        out.add_attachment(tags["filename"], tags["mimetype"], picture).metadata.update(tags)


def _encoded(samples: Signal, line: Line, stream: Any) -> Iterator[Any]:
    pieces = moved(filter(len, samples.pieces(0, float("inf"))), line.shift)
    for frame in itertools.chain(
        sound_frames(pieces, round(samples.rate), stream.codec_context.layout), [None]
    ):
        yield from stream.encode(frame)


def _due(packet: Any) -> float:
    return shown_at(packet) if packet.dts is None else float(packet.dts * exact(packet.time_base))


def _keep_in_order(packet: Any, latest: dict[int, int]) -> None:
    """Muxers refuse a packet that is due before the last, as where two recordings are joined."""
    if packet.dts is None or packet.stream.type not in ("video", "audio"):
        return
    tick = max(1, round(exact(packet.stream.time_base) / exact(packet.time_base)))
    if (before := latest.get(packet.stream.index)) is not None and packet.dts < before + tick:
        packet.dts = before + tick
        packet.pts = max(packet.pts, packet.dts)
    latest[packet.stream.index] = packet.dts
