"""Make timestamps run on as a player has them, and find a place in a file where they mislead."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

_JUMP = 1.0  # seconds; a smaller step is reordering or jitter
_LONGEST_GAP = 600.0  # seconds; a broadcast that skips more has changed its clock
_SAME_CLOCK = 30.0  # seconds by which the tracks of one programme may be apart
_MOST_HELD = 64  # packets
_SPACING = 1.0  # seconds between the anchors of an index


def exact(ratio: Any) -> Fraction:
    """PyAV 19's own rationals have 32 bits, and cannot be rounded."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def shift(packet: Any, seconds: float) -> Any:
    """Move a packet's timestamps, and return it."""
    if seconds:
        ticks = round(seconds / _seconds(packet, 1))
        packet.pts, packet.dts = (t if t is None else t + ticks for t in (packet.pts, packet.dts))
    return packet


def _seconds(packet: Any, ticks: int | None) -> float:
    base = packet.time_base
    return float((ticks or 0) * base.numerator / base.denominator)


def _decoded_at(packet: Any) -> float:
    return _seconds(packet, packet.pts if packet.dts is None else packet.dts)


def shown_at(packet: Any) -> float:
    """A packet's timestamp in seconds."""
    return _seconds(packet, packet.dts if packet.pts is None else packet.pts)


def span_of(packet: Any) -> tuple[float, float]:
    """When a packet begins and when it ends."""
    return (begin := shown_at(packet)), begin + _seconds(packet, packet.duration)


def is_stamped(packet: Any) -> bool:
    """Whether a packet has any timestamp."""
    return packet.pts is not None or packet.dts is not None


def recounted(packets: Iterable[Any], rate: int) -> Iterator[Any]:
    """Stamp packets of sound by counting their samples. FFmpeg adds up rounded durations."""
    count = None
    for packet in packets:
        count = round(shown_at(packet) * rate) if count is None else count
        packet.pts = packet.dts = round(count / _seconds(packet, rate))
        count += round(_seconds(packet, packet.duration) * rate)
        yield packet


@dataclass
class _Clock:
    """Where one track stands, in mended time."""

    due: float
    """When its next packet should be decoded."""
    end: float
    offset: float
    held: list[Any] = field(default_factory=list)
    """The packets since a jump, until it is clear whether the jump lasts."""


class Timeline:
    """Joins the parts of a stream whose timestamps restart, and mends stray timestamps.

    The tracks of a part are all moved alike, so they stay in step. Only in a `broadcast` format
    may a jump forwards be anything but a gap.
    """

    def __init__(self, broadcast: bool) -> None:
        self.broadcast = broadcast
        self._clocks: dict[int, _Clock] = {}
        self._newest = 0.0
        self.mended = False
        """Whether any timestamp has been changed."""

    def follow(self, packets: Iterable[Any]) -> Iterator[tuple[Any, float]]:
        """Each packet with its new timestamps, and the seconds by which it was moved."""
        for packet in packets:
            if packet.stream.type in ("video", "audio") and is_stamped(packet):
                yield from self._take(packet)
            elif (own := self._clocks.get(packet.stream_index)) and own.held:
                yield from self._settle(own)
                yield packet, own.offset
            else:
                yield shift(packet, self._newest), self._newest
        for clock in self._clocks.values():
            if clock.held:
                yield from self._settle(clock)

    def _take(self, packet: Any) -> Iterator[tuple[Any, float]]:
        time = _decoded_at(packet)
        if (clock := self._clocks.get(packet.stream_index)) is None:
            start = time + self._newest
            clock = self._clocks[packet.stream_index] = _Clock(start, start, self._newest)
        if clock.held:
            first, last = _decoded_at(clock.held[0]), _decoded_at(clock.held[-1])
            if abs(time - last) > _JUMP and abs(time + clock.offset - clock.due) <= 2 * _JUMP:
                yield from self._release(clock, clock.due - first)  # it is back: they were strays
            elif abs(time - first) > _JUMP or len(clock.held) >= _MOST_HELD:
                yield from self._settle(clock)
        step = time + clock.offset - clock.due
        if clock.held or step < -_JUMP or (step > _JUMP and self.broadcast):
            clock.held.append(packet)
        else:
            yield self._placed(packet, clock, clock.offset)

    def _settle(self, clock: _Clock) -> Iterator[tuple[Any, float]]:
        """Take a jump that has lasted for a gap, or for the beginning of a new part."""
        time, others = _decoded_at(clock.held[0]), self._clocks.values()
        step = time + clock.offset - clock.due
        joined = time + self._newest - clock.due
        if clock.offset != self._newest and -2 * _JUMP < joined < _SAME_CLOCK:
            clock.offset = self._newest  # another track has begun this part
        elif step < 0 or all(time + clock.offset - other.due > _LONGEST_GAP for other in others):
            end = max(other.end for other in others if other.end < clock.end + _SAME_CLOCK)
            clock.offset = self._newest = end - shown_at(clock.held[0])
        yield from self._release(clock, clock.offset)

    def _release(self, clock: _Clock, offset: float) -> Iterator[tuple[Any, float]]:
        held, clock.held = clock.held, []
        return iter([self._placed(packet, clock, offset) for packet in held])

    def _placed(self, packet: Any, clock: _Clock, offset: float) -> tuple[Any, float]:
        self.mended |= bool(offset)
        shift(packet, offset)
        length = _seconds(packet, packet.duration)
        clock.due = _decoded_at(packet) + length
        clock.end = max(clock.end, shown_at(packet) + length)
        return packet, offset


@dataclass
class Index:
    """The true times of some packets of one track, by their position in the file."""

    times: dict[int, float] = field(default_factory=dict)
    entries: list[tuple[float, int]] = field(default_factory=list)
    """The time and position of key frames, in order."""
    last: tuple[float, float] | None = None
    """The span of the last packet."""

    @classmethod
    def of(cls, packets: Iterable[tuple[Any, float]]) -> Index:
        """From all of a track's packets, as `Timeline.follow` gives them."""
        index, before, position = cls(), 0.0, None
        for packet, offset in packets:
            if not is_stamped(packet):
                continue
            span = span_of(packet)
            index.last = max(index.last or span, span)
            if packet.pos in (None, position):  # not the first of those that are stored together
                continue
            position = packet.pos
            spaced = not index.entries or span[0] >= index.entries[-1][0] + _SPACING
            if packet.is_keyframe and spaced:
                index.entries.append((span[0], packet.pos))
                index.times[packet.pos] = span[0]
            elif offset != before:
                index.times[packet.pos] = span[0]
            before = offset
        return index

    def entry_before(self, time: float) -> int | None:
        """The position of the last key frame at or before a time, unless that is the first."""
        number = bisect.bisect_right(self.entries, time, key=lambda entry: entry[0]) - 1
        return self.entries[number][1] if number > 0 else None

    def restamped(self, packets: Iterable[Any], entry: int | None) -> Iterator[Any]:
        """The track's packets from an entry on, at their true times."""
        offset, position = 0.0, None
        for packet in packets:
            if entry is not None and packet.pos != entry:
                if (packet.pos or 0) > entry:
                    return
                continue
            entry = None
            if packet.pos != position and packet.pos in self.times:
                offset = self.times[packet.pos] - shown_at(packet)
            position = packet.pos
            yield shift(packet, offset)
