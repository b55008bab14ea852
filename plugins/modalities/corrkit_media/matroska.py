"""Give a Matroska track the shape of its pixels, which PyAV cannot tell FFmpeg's muxer.

The track is written with `ROOM` after its title. Its header is then rewritten at the same length,
so that nothing else in the file moves.
"""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

ROOM = "[room for the width and height as displayed]"

# Element IDs, from RFC 9559.
_SEGMENT, _TRACKS, _ENTRY = b"\x18\x53\x80\x67", b"\x16\x54\xae\x6b", b"\xae"
_NAME, _VIDEO, _VOID, _CRC = b"\x53\x6e", b"\xe0", b"\xec", b"\xbf"
_WIDTH, _HEIGHT, _UNIT = b"\x54\xb0", b"\x54\xba", b"\x54\xb2"


def _number(file: IO[bytes]) -> bytes:
    """A number whose leading zero bits tell its length."""
    head = file.read(1)
    return head and head + file.read(8 - head[0].bit_length())


def _heads(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each element's ID and the size of its content, with the file at that content."""
    while name := _number(file):
        coded = _number(file)
        size, content = int.from_bytes(coded) - (1 << 7 * len(coded)), file.tell()
        yield name, size
        file.seek(content + size)


def _children(content: bytes) -> list[tuple[bytes, bytes]]:
    file = io.BytesIO(content)
    return [(name, file.read(size)) for name, size in _heads(file)]


def _element(name: bytes, content: bytes) -> bytes:
    length = next(n for n in range(1, 9) if len(content) < (1 << 7 * n) - 1)
    return name + (len(content) + (1 << 7 * length)).to_bytes(length) + content


def _entry(content: bytes, size: tuple[int, int]) -> bytes:
    parts = []
    for name, value in _children(content):
        if name == _VIDEO:
            kept = [each for each in _children(value) if each[0] not in (_WIDTH, _HEIGHT, _UNIT)]
            kept += [(_WIDTH, size[0].to_bytes(4)), (_HEIGHT, size[1].to_bytes(4))]
            parts.append(_element(name, b"".join(_element(*each) for each in kept)))
        elif name != _NAME:
            parts.append(_element(name, value))
        elif title := value.removesuffix(ROOM.encode()):
            parts.append(_element(name, title))
    return b"".join(parts)


def set_display_sizes(path: Path, sizes: Sequence[tuple[int, int]]) -> None:
    """Set the width and height at which each track that was given `ROOM` is displayed."""
    with path.open("r+b") as file:
        next(head for head in _heads(file) if head[0] == _SEGMENT)
        length = next(size for name, size in _heads(file) if name == _TRACKS)
        position, waiting = file.tell(), iter(sizes)
        entries = b"".join(
            _element(name, _entry(value, next(waiting)) if ROOM.encode() in value else value)
            for name, value in _children(file.read(length))
            if name == _ENTRY
        )
        spare = length - len(entries) - 6 - 9  # less the checksum, and the padding's own head
        entries += _VOID + (spare + (1 << 56)).to_bytes(8) + bytes(spare)
        file.seek(position)
        file.write(_element(_CRC, zlib.crc32(entries).to_bytes(4, "little")) + entries)
