"""A stream whose blocks are kept in the cache as they are computed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from corrkit.execution import scheduling
from corrkit.execution.cache import Cache
from corrkit.execution.scheduling import Call
from corrkit.interfaces.component import Array
from corrkit.streams.blocks import SEGMENT_START, Columns, columns_of, joined, labelled
from corrkit.streams.readers import Reader


@dataclass(frozen=True, eq=False)
class Cached(Reader):
    """The rows of `source`. A block that is missing or damaged is computed again."""

    source: Reader
    cache: Cache
    key: str
    size: int
    """The rows in a stored block."""
    filled: bool = False
    """Whether every block has been stored, so that a task need not wait for one."""

    @classmethod
    def of(cls, source: Reader, cache: Cache, key: str) -> Cached:
        """Wrap a reader; nothing is computed yet."""
        cache.touch(key)
        return cls(source.template, source.clock, source, cache, key, source.block_size)

    @property
    def block_size(self) -> int:
        return self.size

    def fill(self, stage: str) -> Cached:
        """Compute the missing blocks now, in parallel."""
        missing = [rows for rows in self.blocks if not self.cache.has(self.key, _name(rows))]
        for _ in scheduling.gather(list(map(self._filling, missing)), stage):
            self.cache.touch(self.key)
        return replace(self, filled=True)

    def part(self, rows: slice) -> Reader | Call[Reader]:
        if self.filled:
            return self
        # Tasks of their own, so that no two readers of a block both compute it.
        return Call(_first, self, *map(self._filling, self._blocks_of(rows)))

    def read(self, rows: slice) -> xr.DataArray:
        parts = [self._fetch(block, rows) for block in self._blocks_of(rows)]
        parts = parts or [columns_of(self.template)]
        columns = {name: joined([part[name] for part in parts]) for name in parts[0]}
        return labelled(self.template, columns, self.clock[rows].times)

    def segment_starts(self) -> Array:
        if SEGMENT_START not in self.template.coords:
            return np.zeros(len(self), bool)
        self.fill("extracting features")
        parts = (self._fetch(block, block, SEGMENT_START) for block in self.blocks)
        return joined([part[SEGMENT_START] for part in parts])

    def _blocks_of(self, rows: slice) -> list[slice]:
        starts = range(rows.start // self.size * self.size, rows.stop, self.size)
        return [slice(start, min(start + self.size, len(self))) for start in starts]

    def _filling(self, rows: slice) -> Call[None]:
        task = self.cache, self.key, self.source.part(rows), rows
        return Call(_store_unless_stored, *task, key=(self.key, rows.start))

    def _fetch(self, block: slice, rows: slice, only: str | None = None) -> Columns:
        inner = slice(max(0, rows.start - block.start), rows.stop - block.start)
        if (stored := self.cache.load(self.key, _name(block), inner, only)) is not None:
            return stored
        columns = columns_of(self.source.call(block)())
        self.cache.store(self.key, _name(block), columns)
        return {name: values[inner] for name, values in columns.items()}


def _name(rows: slice) -> str:
    return f"{rows.start}-{rows.stop}"


def _first(reader: Reader, *_: Any) -> Reader:
    return reader


def _store_unless_stored(cache: Cache, key: str, source: Reader, rows: slice) -> None:
    if not cache.has(key, _name(rows)):
        cache.store(key, _name(rows), columns_of(source.read(rows)))
