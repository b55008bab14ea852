"""End a track of an MP4 or MOV file before its last packet, which FFmpeg's muxer cannot.

A clip that was trimmed without encoding keeps frames past its end, since those shown depend on
them. Only the length of its edit list hides them. Boxes are as in ISO/IEC 14496-12.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

TIMESCALE = 90_000
"""Ticks a second of the movie's own clock."""

Span = tuple[int, int]


def _boxes(file: IO[bytes], within: Span, wanted: bytes) -> Iterator[Span]:
    """Where the content of each box of one type begins and ends."""
    position, end = within
    while position + 8 <= end:
        file.seek(position)
        size, kind = int.from_bytes(file.read(4)), file.read(4)
        size = int.from_bytes(file.read(8)) if size == 1 else size or end - position
        if kind == wanted:
            yield file.tell(), position + size
        position += size


def _width(file: IO[bytes], box: Span) -> int:
    """Bytes in each time of a box, by its version."""
    file.seek(box[0])
    return 8 if file.read(1)[0] else 4


def _read(file: IO[bytes], position: int, width: int) -> int:
    file.seek(position)
    return int.from_bytes(file.read(width))


def _write(file: IO[bytes], position: int, width: int, value: int) -> None:
    file.seek(position)
    file.write(value.to_bytes(width))


def _end_edits(file: IO[bytes], track: Span, ticks: int) -> None:
    edits = next(_boxes(file, next(_boxes(file, track, b"edts")), b"elst"))
    width = _width(file, edits)
    *before, last = range(edits[0] + 8, edits[1], 2 * width + 4)
    _write(file, last, width, max(0, ticks - sum(_read(file, each, width) for each in before)))


def end_tracks(path: Path, ends: Mapping[int, float]) -> None:
    """Let some tracks, by their number from 0, end at a time in seconds."""
    with path.open("r+b") as file:
        movie, lengths = next(_boxes(file, (0, path.stat().st_size), b"moov")), []
        for number, track in enumerate(list(_boxes(file, movie, b"trak"))):
            width = _width(file, header := next(_boxes(file, track, b"tkhd")))
            length = header[0] + 12 + 2 * width, width
            if number in ends:
                _end_edits(file, track, ticks := math.floor(ends[number] * TIMESCALE))
                _write(file, *length, ticks)
            lengths.append(_read(file, *length))
        width = _width(file, header := next(_boxes(file, movie, b"mvhd")))
        _write(file, header[0] + 8 + 2 * width, width, max(lengths))
