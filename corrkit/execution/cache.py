"""The cache of finished blocks.

A block is one zip file, written in one step. Its checksums are tested as it is read, and a block
that is missing or damaged counts as absent. So the cache may be shared or cleared at any moment.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from corrkit.errors import UsageError
from corrkit.execution.scheduling import Call, blocks
from corrkit.interfaces.component import Array, State
from corrkit.io.files import replacing
from corrkit.io.sources import absolute, is_url, locate

_MEMBER_BYTES = 1 << 20  # the least that a read of a few rows must check
_KEY = re.compile("[0-9a-f]{24}")
_IN_USE = 600  # seconds for which trimming spares an entry
_DEFAULT_LIMIT_GB = 20.0


def byte_limit() -> float:
    """The size beyond which the cache is trimmed."""
    given = os.environ.get("CORRKIT_CACHE_GB") or _DEFAULT_LIMIT_GB
    try:
        return float(given) * 1e9
    except ValueError:
        raise UsageError(f"CORRKIT_CACHE_GB must be a number, not {given!r}") from None


@dataclass(frozen=True)
class Cache:
    """Where features are kept. Make one with `Cache.at`.

    Parameters
    ----------
    root : str
        An absolute path or a URL.
    """

    root: str

    @classmethod
    def at(cls, root: str | os.PathLike[str] | None = None) -> Cache:
        """The cache at `root`; by default ``$CORRKIT_CACHE``, or in the user's cache folder."""
        chosen = root or os.environ.get("CORRKIT_CACHE") or platformdirs.user_cache_dir("corrkit")
        return cls(absolute(chosen).rstrip("/"))

    def touch(self, key: str) -> None:
        """Note that an entry is in use."""
        if not is_url(self.root):  # features tell much of a recording: keep them private
            Path(self.root, "features").mkdir(mode=0o700, parents=True, exist_ok=True)
        filesystem, path = locate(self._path(key, "used"))
        with contextlib.suppress(FileNotFoundError, FileExistsError):  # cleared just now
            filesystem.pipe_file(path, b"1")

    def has(self, key: str, name: str) -> bool:
        """Whether a block has been stored. It may still prove damaged."""
        filesystem, path = locate(self._path(key, f"{name}.zip"))
        return bool(filesystem.isfile(path))

    def store(self, key: str, name: str, arrays: State) -> None:
        """Keep a block of arrays."""
        index = {}
        with (
            contextlib.suppress(FileNotFoundError, FileExistsError),  # cleared just now
            replacing(self._path(key, f"{name}.zip")) as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
            for number, (label, given) in enumerate(arrays.items()):
                values = np.ascontiguousarray(given.astype(str) if given.dtype.hasobject else given)
                size = max(1, _MEMBER_BYTES // max(1, values[:1].nbytes))
                index[label] = number, values.dtype.str, values.shape, size
                for rows in blocks(len(values), size):
                    archive.writestr(f"{number}/{rows.start}", _content(values[rows]))
            archive.writestr(f"{key}/{name}", json.dumps(index))

    def load(
        self, key: str, name: str, rows: slice = slice(None), only: str | None = None
    ) -> State | None:
        """Some rows of a block's arrays, or of `only` one; None if it is missing or damaged."""
        filesystem, path = locate(self._path(key, f"{name}.zip"))
        try:
            with filesystem.open(path, "rb") as file, zipfile.ZipFile(file) as archive:
                index = json.loads(archive.read(f"{key}/{name}"))
                wanted = [only] if only else index
                return {label: _rows(archive, rows, *index[label]) for label in wanted}
        except Exception:  # damage shows as almost any error; the caller computes the block again
            return None

    def checkpoint(self, key: str, name: str, call: Call[State]) -> Call[State]:
        """A task that gives the stored result of `call`, or else runs it and stores that."""
        return Call(self._stored_or_run, key, name, call.function, *call.arguments)

    def entries(self) -> list[tuple[float, int, str]]:
        """The time of last use, the bytes and the path of each entry, least recently used first."""
        filesystem, path = locate(f"{self.root}/features")
        sizes: dict[str, int] = {}
        used: dict[str, float] = {}
        for name, info in filesystem.find(path, detail=True).items():
            key, _, inner = name[len(path) + 1 :].partition("/")
            if _KEY.fullmatch(key):
                sizes[key] = sizes.get(key, 0) + info["size"]
                if inner == "used":
                    with contextlib.suppress(FileNotFoundError):
                        used[key] = filesystem.modified(name).timestamp()
        return sorted((used.get(key, 0.0), size, f"{path}/{key}") for key, size in sizes.items())

    def trim(self) -> None:
        """Drop the least recently used entries beyond ``$CORRKIT_CACHE_GB``."""
        entries = self.entries()
        excess = sum(size for _, size, _ in entries) - byte_limit()
        for used, size, path in entries:
            if excess > 0 and time.time() - used > _IN_USE:
                self._remove(path)
                excess -= size

    def clear(self) -> None:
        """Drop every entry, and nothing else that the folder may hold."""
        for _, _, path in self.entries():
            self._remove(path)

    def drop(self, key: str) -> None:
        """Drop one entry."""
        self._remove(locate(f"{self.root}/features/{key}")[1])

    def _remove(self, path: str) -> None:
        filesystem, _ = locate(self.root)
        with contextlib.suppress(OSError):  # another run is removing or refilling it
            for name in filesystem.find(path):
                filesystem.rm_file(name)
            if not is_url(self.root):
                filesystem.rm(path, recursive=True)

    def _path(self, key: str, name: str) -> str:
        return f"{self.root}/features/{key}/{name}"

    def _stored_or_run(
        self, key: str, name: str, function: Callable[..., State], *arguments: Any
    ) -> State:
        if (arrays := self.load(key, name)) is None:
            self.touch(key)
            self.store(key, name, arrays := function(*arguments))
        return arrays


def stored_bytes(arrays: State) -> int:
    """About how much room a block takes."""
    return sum(len(_content(np.ascontiguousarray(values))) for values in arrays.values())


def _content(values: Array) -> Any:
    content = values.reshape(-1).view(np.uint8).data
    return _codec().encode(content) if _is_packed(values.dtype) else content


def _is_packed(dtype: np.dtype[Any]) -> bool:
    """Whether to compress: wider numbers end in noise, and hardly shrink."""
    return dtype.itemsize <= 2


@functools.cache
def _codec() -> Any:
    import numcodecs

    return numcodecs.Zstd(level=1)


def _rows(
    archive: zipfile.ZipFile, rows: slice, number: int, dtype: str, shape: list[int], size: int
) -> Array:
    first, stop, _ = rows.indices(shape[0])
    values = np.empty((stop - first, *shape[1:]), dtype)
    for start in range(first // size * size, stop, size):
        content = archive.read(f"{number}/{start}")
        member = np.frombuffer(
            _codec().decode(content) if _is_packed(values.dtype) else content, dtype
        )
        held = member.reshape(min(size, shape[0] - start), *shape[1:])
        wanted = held[max(0, first - start) : stop - start]
        values[max(0, start - first) :][: len(wanted)] = wanted
    return values
