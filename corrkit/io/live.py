"""Sources that are read while they are written: pipes, growing files, URLs and devices."""

from __future__ import annotations

import contextlib
import io
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from corrkit.errors import InputError
from corrkit.io.sources import absolute, is_url

_POLL = 0.02  # seconds
_REOPEN = 0.25  # seconds, at least, between two openings of a growing file


@dataclass(frozen=True)
class LiveSource:
    """What ``corrkit live`` reads.

    Parameters
    ----------
    name : str
        ``-`` for standard input, a path, a URL, or the name of a device.
    format : str, optional
        The format or kind of device, from ``--format``.
    options : dict
        For that format, from ``--option``.
    wait : float
        A file has ended when it has not grown for this many seconds.
    started : float
        The time of day at which the run began. Devices that stamp the time of day count from it.
    """

    name: str
    format: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    wait: float = 10.0
    started: float = field(default_factory=time.time)

    @property
    def path(self) -> Path | None:
        """The file, if the source is an ordinary one."""
        path = Path(absolute(self.name))
        return path if self.name != "-" and not is_url(self.name) and path.is_file() else None

    @property
    def label(self) -> str:
        """The name for messages. A URL may hold a password, so it is not repeated."""
        return (
            "the stream" if is_url(self.name) else {"-": "standard input"}.get(self.name, self.name)
        )

    @contextlib.contextmanager
    def open(self) -> Iterator[io.RawIOBase]:
        """Open a pipe or a file for its bytes. Reading waits for a file to grow."""
        try:
            file = (
                io.FileIO(0, closefd=False) if self.name == "-" else io.FileIO(absolute(self.name))
            )
        except OSError as error:
            raise InputError((error.strerror or "").lower()) from None
        with file:
            yield _Growing(file, _Growth(self.path, self.wait)) if self.path else file


class _Growth:
    """Watches the size of a file."""

    def __init__(self, path: Path, wait: float) -> None:
        self._path, self._wait, status = path, wait, os.stat(path)
        self._size = status.st_size
        self._grew = time.monotonic() - max(0.0, time.time() - status.st_mtime)

    def goes_on(self) -> bool:
        """Wait until the file has grown; False once it has been idle for too long."""
        while (size := os.stat(self._path).st_size) == self._size:
            if time.monotonic() - self._grew >= self._wait:
                return False
            time.sleep(_POLL)
        self._size, self._grew = size, time.monotonic()
        return True


class _Growing(io.RawIOBase):
    def __init__(self, file: io.FileIO, growth: _Growth) -> None:
        self._file, self._growth = file, growth

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._file.readinto(buffer)) and self._growth.goes_on():
            pass
        return count or 0


def follow_file(source: LiveSource, open_signal: Callable[[str], Any]) -> Iterator[Any]:
    """The samples of a file, which is opened again whenever it has grown."""
    if source.path is None:
        missing = source.name != "-" and not is_url(source.name) and not os.path.exists(source.name)
        raise InputError("no such file" if missing else "its modality can follow only a file")
    growth, latest, growing = _Growth(source.path, source.wait), -math.inf, True
    while True:
        began = time.monotonic()
        # A file in the making may not open yet, and its last sample may be half written.
        with contextlib.suppress(*[InputError] * growing):
            signal = open_signal(str(source.path))
            for piece in signal.pieces(latest, signal.stop if growing else math.inf):
                if len(new := piece[piece["time"].to_numpy() > latest]):
                    latest = float(new["time"][-1])
                    yield new.assign_attrs(rate=signal.rate)
        if not growing:
            return
        if growing := growth.goes_on():
            time.sleep(max(_REOPEN, time.monotonic() - began))
