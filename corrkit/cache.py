"""Finished blocks, kept in zarr so that nothing is computed twice.

A block is its own small store, followed by a marker. Only a marked block is read, and one that
is missing is computed again, so the cache may be cleared or shared at any moment.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import xarray as xr
import zarr

from corrkit import engine
from corrkit.clock import Clock
from corrkit.errors import UsageError
from corrkit.interfaces.component import Array, State
from corrkit.sources import absolute, is_url, locate
from corrkit.streams import Rows, block_rows, joined, lazy_stream, like

_CHUNK_BYTES = 1 << 21
_KEY = re.compile("[0-9a-f]{24}")
_IN_USE = 600  # seconds for which trimming spares an entry
_DEFAULT_LIMIT_GB = 20.0


def cache_folder() -> str:
    """``$CORRKIT_CACHE``, or else corrkit's folder in the user's cache."""
    return os.environ.get("CORRKIT_CACHE") or platformdirs.user_cache_dir("corrkit")


def byte_limit() -> float:
    """The size beyond which the cache is trimmed."""
    given = os.environ.get("CORRKIT_CACHE_GB") or _DEFAULT_LIMIT_GB
    try:
        return float(given) * 1e9
    except ValueError:
        raise UsageError(f"CORRKIT_CACHE_GB must be a number, not {given!r}") from None


@dataclass(frozen=True)
class Cache:
    """The cache in a folder or at a URL."""

    root: str

    @classmethod
    def at(cls, root: str | os.PathLike[str] | None = None) -> Cache:
        """The cache at `root`, or the default one."""
        return cls(absolute(root or cache_folder()).rstrip("/"))

    def stream(self, key: str, stream: xr.DataArray, clock: Clock, doing: str) -> xr.DataArray:
        """Compute a lazy stream's missing blocks in parallel, and read from the cache after."""
        source, blocks = Rows.of(stream, clock), block_rows(stream)
        self._touch(key)
        if len(blocks) == 1:
            return like(source.frame, self._rows(key, source, blocks, blocks[0]), clock.times)
        missing = [rows for rows in blocks if not self._has(key, _name(rows))]
        tasks = [functools.partial(self._fill, key, source, rows) for rows in missing]
        for _ in engine.gather(tasks, doing):
            self._touch(key)
        return lazy_stream(functools.partial(self._rows, key, source, blocks), clock, source.frame)

    def checkpoint(self, key: str, name: str, task: engine.Task[State]) -> engine.Task[State]:
        """A task that returns the stored result of `task`, or runs it and stores that."""
        self._touch(key)
        return functools.partial(self._fetch, key, name, task, slice(None))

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

    def _remove(self, path: str) -> None:
        filesystem, _ = locate(self.root)
        with contextlib.suppress(OSError):  # another run is removing or refilling it
            # Markers first, so that a block is never marked once it has begun to go.
            for name in sorted(filesystem.find(path), key=lambda name: not name.endswith(".done")):
                filesystem.rm_file(name)
            if not is_url(self.root):
                filesystem.rm(path, recursive=True)

    def _path(self, key: str, name: str) -> str:
        return f"{self.root}/features/{key}/{name}"

    def _touch(self, key: str) -> None:
        if not is_url(self.root):  # features tell much of a recording: keep them private
            Path(self.root, "features").mkdir(mode=0o700, parents=True, exist_ok=True)
        filesystem, path = locate(self._path(key, "used"))
        filesystem.pipe_file(path, b"1")

    def _has(self, key: str, name: str) -> bool:
        filesystem, path = locate(self._path(key, f"{name}.done"))
        return bool(filesystem.isfile(path))

    def _fill(self, key: str, source: Rows, rows: slice) -> None:
        self._store(key, _name(rows), _block(source, rows))

    def _rows(self, key: str, source: Rows, blocks: list[slice], rows: slice) -> Array:
        pieces = []
        for block in blocks:
            if block.start < rows.stop and rows.start < block.stop:
                inner = slice(max(0, rows.start - block.start), rows.stop - block.start)
                compute = functools.partial(_block, source, block)
                pieces.append(self._fetch(key, _name(block), compute, inner)["values"])
        return joined(pieces)

    def _fetch(self, key: str, name: str, compute: engine.Task[State], rows: slice) -> State:
        filesystem, marker = locate(self._path(key, f"{name}.done"))
        with contextlib.suppress(FileNotFoundError):
            names = filesystem.cat_file(marker).decode().split("\n")
            if names.pop() == "whole":
                stores = [self._path(key, f"{name}/{label}") for label in names]
                return {n: _read(store, rows) for n, store in zip(names, stores, strict=True)}
        arrays = compute()
        self._store(key, name, arrays)
        return {n: array[rows] for n, array in arrays.items()}

    def _store(self, key: str, name: str, arrays: State) -> None:
        for label, values in arrays.items():
            rows = int(np.clip(_CHUNK_BYTES // max(1, values[0].nbytes), 1, len(values)))
            store = zarr.open_array(
                self._path(key, f"{name}/{label}"),
                mode="a",
                shape=values.shape,
                chunks=(rows, *values.shape[1:]),
                dtype=values.dtype,
                codecs=[{"name": "bytes", "configuration": {"endian": "little"}}],
                config={"write_empty_chunks": True},
            )
            store[...] = values
        filesystem, marker = locate(self._path(key, f"{name}.done"))
        filesystem.pipe_file(marker, "\n".join([*arrays, "whole"]).encode())


def _read(store: str, rows: slice) -> Array:
    array = zarr.open_array(store, mode="r", zarr_format=3)
    values = np.asarray(array[rows])
    # zarr reads a chunk that has been removed as zeros, and says nothing.
    filesystem, path = locate(store)
    first, stop, _ = rows.indices(array.shape[0])
    for chunk in range(first // array.chunks[0], (stop - 1) // array.chunks[0] + 1):
        filesystem.info(f"{path}/c/{chunk}{'/0' * (array.ndim - 1)}")
    return values


def _name(rows: slice) -> str:
    return f"{rows.start}-{rows.stop}"


def _block(source: Rows, rows: slice) -> State:
    return {"values": source.variable[rows].to_numpy()}
