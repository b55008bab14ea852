"""The sound of a video or of a sound file."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import av
import numpy as np
import xarray as xr
from pydantic import Field

from corrkit import Array, InputError, Signal
from corrkit_media.container import Track, opened, refuse_a_jump_back
from corrkit_media.frames import is_folder, sound_of
from corrkit_media.streaming import MediaModality, Receiver

_SEGMENT = 20  # seconds
_RECENT_BYTES = 40 << 20
_PREROLL = 0.25  # seconds; the first frames after a seek are inexact
_ROUNDING = 0.0015  # seconds by which a container may round a timestamp
_JITTER = 0.02  # seconds by which a frame's timestamp may stray and still follow on
_LONGEST_FILLED = 10  # seconds of lost live sound that become silence; more stay a gap
_SILENT = 1e-4  # of full scale


@dataclass(frozen=True)
class Samples:
    """Decodes fixed segments, each on its own, so no sample depends on where a read began."""

    track: Track
    rate: int
    layout: str
    channels: int
    frame_size: int
    frame_edge: int
    """A sample at which a frame begins."""
    rounded: bool = True
    """Whether the container's timestamps are coarser than the samples."""
    channel: int | None = None
    """The only channel that is kept, if not all are."""

    def __post_init__(self) -> None:
        if self.channel is not None and self.channel >= self.channels:
            raise InputError(
                f"no audio channel {self.channel}: it has {self.channels}, counted from 0"
            )

    @property
    def kept(self) -> int:
        """How many channels are read."""
        return self.channels if self.channel is None else 1

    def segment(self, number: int) -> Array:
        """Samples (time, channel). Where packets are lost there is silence, as a player has it."""
        first, count = number * _SEGMENT * self.rate, _SEGMENT * self.rate
        samples = np.zeros((count, self.kept), np.float32)
        decoder = _Placer(self)
        for frame in itertools.chain(self.track.frames(first / self.rate - _PREROLL), [None]):
            for place, values in decoder.take(frame):
                if place >= first + count:
                    return samples
                begin, end = max(place, first), min(place + len(values), first + count)
                if begin < end:
                    samples[begin - first : end - first] = values[begin - place : end - place]
        return samples

    def place(self, stamped: int, expected: int | None) -> int:
        """The sample at which a frame begins, given its timestamp and where the last one ended."""
        if expected is not None and abs(stamped - expected) <= _JITTER * self.rate:
            return expected
        if not self.rounded or stamped < self.frame_edge:
            return stamped
        on_grid = (
            self.frame_edge + round((stamped - self.frame_edge) / self.frame_size) * self.frame_size
        )
        return on_grid if abs(on_grid - stamped) <= _ROUNDING * self.rate else stamped


class _Placer:
    """Converts frames to the first one's layout and rate, which a broadcast may change."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self._form: tuple[Any, ...] = ()
        self._converter: Any = None
        self._expected: int | None = None

    def take(self, frame: Any) -> Iterator[tuple[int, Array]]:
        """The first sample's number, and the samples, of what a frame completes; None ends."""
        samples, converted = self.samples, list[Any]()
        form = () if frame is None else (frame.format.name, frame.layout.name, frame.rate)
        if form != self._form:
            converted += self._converter.resample(None) if self._converter else []
            self._form, self._converter = (
                form,
                av.AudioResampler("flt", samples.layout, samples.rate),
            )
        for each in converted + (self._converter.resample(frame) if form else []):
            if each.pts is None and self._expected is not None:  # as WMA's last frame is
                place = self._expected
            else:
                place = samples.place(
                    round(samples.track.time_of(each) * samples.rate), self._expected
                )
            self._expected = place + each.samples
            values = np.frombuffer(each.planes[0], np.float32, each.samples * samples.channels)
            first = samples.channel or 0
            yield place, values.reshape(-1, samples.channels)[:, first : first + samples.kept]


class _LiveSound:
    """Fills short losses with silence, and drops what overlaps, as in a file."""

    def __init__(self, track: Track, channel: int | None) -> None:
        self._track, self._channel = track, channel
        self._frames = 0
        self._placer: _Placer | None = None
        self._next: int | None = None

    def take(self, frame: Any) -> Iterator[xr.DataArray]:
        if self._placer is None:
            if frame is None:
                return
            edge = round(self._track.time_of(frame) * frame.rate) + frame.samples
            layout = frame.layout.name, frame.layout.nb_channels
            self._placer = _Placer(
                Samples(self._track, frame.rate, *layout, frame.samples, edge, True, self._channel)
            )
        self._frames += 1
        if self._frames == 2 and frame is not None:  # the first may have been cut short
            self._placer.samples = replace(self._placer.samples, frame_size=frame.samples)
        rate, track = self._placer.samples.rate, self._track
        for place, values in self._placer.take(frame):
            first = place if self._next is None else self._next
            refuse_a_jump_back(place / rate, first / rate)
            first = place if place - first > _LONGEST_FILLED * rate else first
            if place + len(values) > first:
                self._next = place + len(values)
                filled = np.pad(values, ((max(0, place - first), 0), (0, 0)))[
                    max(0, first - place) :
                ]
                yield _labelled(filled, first, rate).assign_attrs(
                    rate=float(rate),
                    track=track.number,
                    tracks=track.count,
                    channels=self._placer.samples.channels,
                )


def _labelled(values: Array, first: int, rate: float) -> xr.DataArray:
    times = np.arange(first, first + len(values), dtype=float) / rate
    return xr.DataArray(values, {"time": times}, ("time", "channel"))


@dataclass
class AudioSignal(Signal):
    """Samples (time, channel) of float32, at the file's own rate."""

    samples: Samples
    start: float
    stop: float
    rate: float
    other_files: tuple[str, ...]
    _recent: dict[int, Array] = field(default_factory=dict, repr=False, compare=False)
    """The segments last decoded: a head looks over a sound before it extracts features."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recent": {}}

    @property
    def track(self) -> int:
        """Its number among the file's sound tracks, from 0."""
        return self.samples.track.number

    @property
    def tracks(self) -> int:
        """How many sound tracks the file has."""
        return self.samples.track.count

    @property
    def channels(self) -> int:
        """How many channels the track has, even if only one is read."""
        return self.samples.channels

    def read(self, start: float, stop: float) -> xr.DataArray:
        return xr.concat(list(self.pieces(start, stop)), "time")

    def pieces(self, start: float, stop: float) -> Iterator[xr.DataArray]:
        first = math.ceil(np.clip(start, self.start, self.stop + 1) * self.rate - 1e-6)
        end = math.ceil(np.clip(stop, self.start, self.stop + 0.5 / self.rate) * self.rate - 1e-6)
        size = _SEGMENT * self.samples.rate
        if first >= end:
            yield _labelled(np.empty((0, self.samples.kept), np.float32), 0, self.rate)
            return
        for number in range(first // size, (end - 1) // size + 1):
            begin = max(first, number * size)
            values = self._segment(number)[begin - number * size : end - number * size]
            yield _labelled(values.copy(), begin, self.rate)

    def _segment(self, number: int) -> Array:
        if (values := self._recent.get(number)) is None:
            self._recent[number] = values = self.samples.segment(number)
            for old in list(self._recent)[: -max(1, _RECENT_BYTES // values.nbytes)]:
                self._recent.pop(old, None)
        return values


class Audio(MediaModality):
    """The sound of any file that FFmpeg reads, each sample placed by its timestamp."""

    name = "audio"
    track_kind = "audio"
    dims: ClassVar[tuple[str, ...]] = ("channel",)

    track: int | None = Field(default=None, ge=0, description="Which sound track, from 0.")
    channel: int | None = Field(
        default=None, ge=0, description="Read only this channel, from 0. Default: all."
    )

    def open(self, source: str) -> AudioSignal:
        source = sound_of(source) if is_folder(source) else source
        with opened(source) as container:
            track = Track.find(source, container, "audio", self.track).surveyed()
            rounded = container.streams[track.index].time_base > _ROUNDING / 10
        frames = list(itertools.islice(track.frames(), 2))
        if not frames:
            raise InputError("the file is truncated or damaged: no sound can be decoded")
        head, rate = frames[0], frames[0].rate
        first = round(track.time_of(head) * rate)
        layout = head.layout.name, head.layout.nb_channels
        size, edge = frames[-1].samples, first + head.samples
        samples = Samples(track, rate, *layout, size, edge, rounded, self.channel)
        last = max(first + head.samples, round(track.last[1] * rate)) - 1
        signal = AudioSignal(samples, first / rate, last / rate, float(rate), (source,))
        if not any(map(_audible, signal.pieces(signal.start, math.inf))):
            raise InputError("the audio is silent")
        return signal

    def receiver(self, track: Track, stream: Any) -> Receiver:
        return _LiveSound(track, self.channel)

    def save(
        self,
        path: Path,
        pieces: Iterable[xr.DataArray],
        along_with: Signal | None = None,
        *,
        clip: bool = False,
    ) -> None:
        """Write samples (time, channel) as a WAV file of floats, which cannot clip."""
        from corrkit_media.writing import write_sound

        write_sound(path, pieces)


def _audible(piece: xr.DataArray) -> bool:
    return any(np.ptp(channel) > _SILENT for channel in piece.to_numpy().T if len(channel))
