"""Read live sources in the background, and print a line of JSON for the latest window."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import os
import queue
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import xarray as xr

from corrkit.cli.console import say
from corrkit.errors import InputError, UsageError
from corrkit.interfaces.modality import Modality, modality_for
from corrkit.io.live import LiveSource
from corrkit.io.snapshots import check_writable
from corrkit.live import Calibration, Live, best_place
from corrkit.recipes.model import Recipe
from corrkit.streams.blocks import times_of
from corrkit.timebase.durations import Length

_QUEUED = 64  # pieces that a source may decode ahead
_GLANCE = 0.05  # seconds
_STALLED = 2.0  # seconds without a piece, after which the other source goes on alone


@dataclass(frozen=True)
class Piece:
    """Consecutive samples of one side."""

    side: str
    samples: xr.DataArray

    @property
    def times(self) -> Any:
        """The samples' times."""
        return times_of(self.samples)


def _of_sides(numbered: Iterator[tuple[int, xr.DataArray]]) -> Iterator[Piece]:
    return (Piece("xy"[number], samples) for number, samples in numbered if len(samples))


def _alone(number: int, modality: Modality, source: LiveSource) -> Iterator[tuple[int, Any]]:
    for samples in modality.stream(source):
        yield number, samples


class _Reader(threading.Thread):
    """Decodes a source in the background, so that waiting for it blocks nothing else."""

    def __init__(self, label: str, source: Iterator[Piece], ended: threading.Event) -> None:
        super().__init__(daemon=True)
        self.latest, self.heard, self.over = -math.inf, time.monotonic(), False
        self._label, self._source, self._ended = label, source, ended
        self._queue: queue.Queue[Piece | Exception | None] = queue.Queue(_QUEUED)
        self.start()

    def run(self) -> None:
        try:
            for piece in self._source:
                if not self._put(piece):
                    return
            self._put(None)
        except InputError as error:
            self._put(InputError(f"{self._label}: {error}"))
        except Exception as error:
            self._put(error)
        finally:
            del self._source  # closes it

    def _put(self, item: Piece | Exception | None) -> bool:
        while not self._ended.is_set():
            with contextlib.suppress(queue.Full):
                self._queue.put(item, timeout=_GLANCE)
                return True
        return False

    def get(self, timeout: float) -> Piece | None:
        """The next piece, if one comes in time."""
        try:
            item = self._queue.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(item, Exception):
            raise item
        self.over, self.heard = item is None, time.monotonic()
        self.latest = item.times[-1] if item else self.latest
        return item


def _in_turn(readers: Sequence[_Reader], ended: threading.Event) -> Iterator[Piece]:
    """Pieces from whichever source is behind, until one has ended and the other has caught up."""
    while not ended.is_set():
        behind, *others = sorted(readers, key=lambda reader: reader.latest)
        if behind.over:
            return
        # While one source stalls the other goes on, but a file must not race ahead of the clock.
        due = max(0.0, behind.latest) + time.monotonic() - behind.heard - _STALLED
        ahead = [other for other in others if not other.over and other.latest < due]
        if piece := behind.get(0 if ahead else _GLANCE) or (ahead and ahead[0].get(_GLANCE)):
            yield piece


@contextlib.contextmanager
def _until_interrupted() -> Iterator[threading.Event]:
    """Ctrl-C sets an event, so that it never cuts a push in half. A second one is not caught."""
    ended = threading.Event()
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def end(*_: Any) -> None:
        ended.set()
        for number, handler in before.items():
            signal.signal(number, handler)

    for number in before:
        signal.signal(number, end)
    try:
        yield ended
    finally:
        end()


def _line(live: Live, row: xr.DataArray) -> str:
    score, cell = best_place(row, live.recipe.search.neighbours)
    centre = float(row["time"])
    line: dict[str, Any] = {
        "time": round(centre, 4),
        "until": round(centre + (live.window - 1) * live.step / 2, 4),
        "score": float(f"{score:.6g}") if math.isfinite(score) else None,
    }
    if set(row.dims) == {"x", "y"}:
        line["peak"] = [round(cell["x"], 4), round(cell["y"], 4)] if cell else None
    elif row.dims:
        line["cell"] = cell or None
    if "lag" in row.coords:
        line["lag_ms"] = round(1000 * float(row["lag"]))
    return json.dumps(line)


@dataclass
class LiveCommand:
    """One run of ``corrkit live``."""

    recipe: Recipe
    source: LiveSource
    sound: LiveSource | None
    every: Length
    warmup: Length
    lag: float | Literal["search"]
    patience: float
    calibration: str | None
    save: str | None

    def run(self) -> None:
        """Print lines until the input ends, the output is closed or the user interrupts."""
        sources = self._sources()
        if self.save:
            check_writable(self.save)
        taken = Calibration.of(self.recipe, self.calibration) if self.calibration else None

        def begin(rates: tuple[float, float]) -> Live:
            pace: Any = {"warmup": self.warmup, "lag": self.lag, "hop": self.every}
            return Live(
                self.recipe, rates, calibration=taken, patience=f"{self.patience:f}s", **pace
            )

        with _until_interrupted() as ended, warnings.catch_warnings():
            warnings.showwarning = _show_warning
            readers = [_Reader(label, pieces, ended) for label, pieces in sources]
            try:
                lines = self._print(_in_turn(readers, ended), begin)
            except BrokenPipeError:
                # Python flushes standard output once more as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return
            finally:
                interrupted = ended.is_set()
                ended.set()
                for reader in readers:  # one that waits for input is left to the process's end
                    reader.join(4 * _GLANCE)
            if not lines and not interrupted:
                raise InputError(
                    f"{self.source.label}: it ended before it held a window of "
                    f"{self.recipe.window} in which both sides change"
                )

    def _sources(self) -> list[tuple[str, Iterator[Piece]]]:
        """Each source's name and pieces. Nothing is opened until the first piece is asked for."""
        sides: list[tuple[Modality, LiveSource]] = []
        for chain in (self.recipe.x, self.recipe.y):
            source = self.source
            if chain.source:
                source = LiveSource(chain.source, wait=source.wait)
            if self.sound and getattr(chain.modality, "name", None) == "audio":
                source = self.sound
            try:
                modality = chain.modality or modality_for(source.name)
            except InputError as error:
                raise InputError(f"{source.label}: {error}") from None
            sides.append((modality, replace(source, started=self.source.started)))
        (x, x_source), (y, y_source) = sides
        if x_source.name == y_source.name:
            if (both := x.stream_with(y, x_source)) is not None:
                return [(x_source.label, _of_sides(both))]
            if x_source.path is None and (x_source.name == "-" or os.path.exists(x_source.name)):
                raise UsageError(f"{x.name} and {y.name} cannot share one pipe; set y.source")
        return [(side[1].label, _of_sides(_alone(n, *side))) for n, side in enumerate(sides)]

    def _print(self, arriving: Iterator[Piece], begin: Callable[[Any], Live]) -> int:
        waiting: deque[Piece] = deque()
        rates: dict[str, float] = {}
        told = False
        for piece in arriving:
            rates[piece.side] = piece.samples.attrs["rate"]
            waiting.append(piece)
            if len(rates) == 2:
                break
            while waiting[0].times[-1] < piece.times[0] - self.patience:
                waiting.popleft()
                if not told:
                    say(f"Only {piece.side} has begun; waiting for the other side.", error=True)
                    told = True
        else:
            return 0
        live = begin((rates["x"], rates["y"]))
        lines, shown = 0, math.nan
        start = "Lines begin once both sides have changed for a window"
        say(f"{start}, and trail the input by up to {live.delay:.2f} s.", error=True)

        def show(scores: xr.DataArray) -> None:
            nonlocal lines, shown
            if not len(scores):
                return
            # Lines keep in step with the last row of a hop, which has waited least.
            times = scores["time"].to_numpy()
            shown = shown if lines else times[-1]
            for row in np.flatnonzero(np.rint((times - shown) / live.step) % live.hop == 0):
                print(_line(live, scores[row]), flush=True)
                lines += 1

        try:
            for piece in itertools.chain(_drained(waiting), arriving):
                show(live.push(**{piece.side: piece.samples}))
            show(live.finish())
        finally:
            if self.save and live.calibration:
                live.save(self.save)
        return lines


def _drained(waiting: deque[Piece]) -> Iterator[Piece]:
    while waiting:
        yield waiting.popleft()


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    say(f"corrkit: {message}", error=True)
