"""Decoded columns, kept on disk so that memory does not grow with the file."""

from __future__ import annotations

import bisect
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable

import numpy as np

from corrkit import Array


class Spill:
    """Blocks of rows in a nameless file. `decode(block, place)` gives those not yet there."""

    def __init__(
        self, sizes: Iterable[int] = (), decode: Callable[[int, int], Array] | None = None
    ) -> None:
        self.bounds = [0, *np.cumsum([*sizes], dtype=int).tolist()]
        self._decode, self._offsets = decode, dict[tuple[int, int], int]()
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, columns: Array) -> None:
        """Add a block, shaped (columns, rows)."""
        for place, series in enumerate(columns):
            self._write(len(self.bounds) - 1, place, series)
        self.bounds.append(self.bounds[-1] + columns.shape[1])

    def _write(self, block: int, place: int, series: Array) -> None:
        self._offsets[block, place] = self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(series, float).data)

    def values(self, rows: slice, places: list[int]) -> Array:
        """Some rows of some columns."""
        first, last, _ = rows.indices(self.bounds[-1])
        out = np.empty((len(places), max(0, last - first)))
        blocks = range(bisect.bisect(self.bounds, first) - 1, bisect.bisect_left(self.bounds, last))
        with self._lock:
            for block in blocks:
                low, high = max(first, self.bounds[block]), min(last, self.bounds[block + 1])
                for series, place in zip(out, places, strict=True):
                    if self._decode and (block, place) not in self._offsets:
                        self._write(block, place, self._decode(block, place))
                    self._file.seek(self._offsets[block, place] + 8 * (low - self.bounds[block]))
                    self._file.readinto(series[low - first : high - first].data)
        return out.T
