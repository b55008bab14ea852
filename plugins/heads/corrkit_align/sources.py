"""One recording: the kinds of signal that it holds, and their features for a pairing."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

import xarray as xr

import corrkit
from corrkit import Cache, Chain, InputError, Job, Modality, Recording, Signal

Value = TypeVar("Value")

_LOWEST_SOUND_RATE = 4000  # a slower sound file holds a sensor's readings
_DATED = 3e8  # seconds: a later time is a date, counted from 1970


class Memo:
    """Computes each value once, however many threads ask for it. An `InputError` is kept too."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The value of a key."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                try:
                    self._values[key] = compute()
                except InputError as error:
                    self._values[key] = error
        if isinstance(value := self._values[key], InputError):
            raise InputError(str(value))
        return value  # type: ignore[no-any-return]


class Source:
    """A file or an array. `reading` holds parameters for whichever modality has them."""

    def __init__(self, recording: Recording, reading: dict[str, Any], cache: Cache | None) -> None:
        self.file, self.memo = recording.file, Memo()
        self.name: str = os.path.basename(corrkit.redacted(recording.id).rstrip("/"))
        self._reading, self.is_unreadable = reading, False
        self.job = Job(corrkit.load_recipe("align"), recording, Path(), cache)

    @property
    def kinds(self) -> dict[str, Modality]:
        """What it holds, of picture, sound, sensor and events; then its modality's own name."""
        try:
            return self.memo.get("kinds", self._kinds)
        except InputError:
            self.is_unreadable = True
            raise

    def _kinds(self) -> dict[str, Modality]:
        opener = self.job.recipe.x.modality or self._modality()
        if opener.name == "video":
            kinds, errors = {}, []
            for kind, each in ("sound", corrkit.modality("audio")), ("picture", opener):
                try:
                    self.job.open(Chain(modality=each))
                    kinds[kind] = each
                except InputError as error:
                    errors.append(error)
            if not kinds:
                raise errors[-1]
            return kinds
        signal = self.job.open(Chain(modality=opener))
        if opener.name in ("audio", "array") and signal.rate >= _LOWEST_SOUND_RATE:
            return {"sound": opener}
        return {"events" if hasattr(signal, "events") else "sensor": opener, opener.name: opener}

    def _modality(self) -> Modality:
        file = self.job.depends_on(self.job.source)
        opener = corrkit.modality("video") if self._is_frames(file) else corrkit.modality_for(file)
        fields = {} if opener.name == "video" else type(opener).model_fields
        own = {key: value for key, value in self._reading.items() if key in fields}
        return corrkit.modality(opener.name, **own) if own else opener

    @staticmethod
    def _is_frames(file: str) -> bool:
        return os.path.isdir(file) and not corrkit.suffix_of(file)

    def signal(self, kind: str | None = None) -> Signal:
        """The samples of one kind; by default, of the first."""
        return self.job.open(Chain(modality=self.kinds[kind or next(iter(self.kinds))]))

    @property
    def span(self) -> tuple[float, float]:
        """Its beginning and its end. Media and subtitles begin at 0, as in a player."""
        signals = [self.signal(kind) for kind in self.kinds]
        start = min(signal.start for signal in signals)
        from_zero = self.file and "sensor" not in self.kinds and start < _DATED
        return 0.0 if from_zero else start, max(s.stop + 1 / s.rate for s in signals)

    def job_for(self, kind: str, chain: Chain, rate: float) -> Job:
        """The job whose x is a chain's stream over the whole recording."""
        opener = self.kinds[kind]
        own = chain.modality if chain.modality and chain.modality.name == opener.name else opener
        chain = chain.model_copy(update={"modality": own})
        return self.job.changed(x=chain, y=chain, rate=rate)

    def stream(self, kind: str, chain: Chain, rate: float) -> xr.DataArray:
        """That stream, which is lazy."""
        key = kind, chain.model_dump_json(), rate
        return self.memo.get(key, lambda: self.job_for(kind, chain, rate).x)
