"""Decode a pipe, a growing file or a capture device into timed samples, as they come."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Protocol

import av
import xarray as xr

from corrkit import InputError, LiveSource, Modality, UsageError, is_url
from corrkit_media.container import MP4_BOXES, Track, decoded, open_container, played

_NEAR_NOW = 600  # seconds within which a first timestamp is taken to be the time of day
_STREAMABLE = "Matroska, NUT, MPEG-TS and fragmented MP4 can be read while they are written"


class Receiver(Protocol):
    """Turns the decoded frames of one track into pieces of its signal."""

    def take(self, frame: Any) -> Iterator[xr.DataArray]:
        """The pieces that a frame completes; None ends the track."""
        ...


class MediaModality(Modality):
    """A modality that reads one track of whatever FFmpeg opens."""

    track_kind: ClassVar[Literal["video", "audio"]]

    def receiver(self, track: Track, stream: Any) -> Receiver:
        """What turns this modality's frames into samples."""
        raise NotImplementedError

    def stream(self, source: LiveSource) -> Iterator[xr.DataArray]:
        return (piece for _, piece in _pieces(source, [self]))

    def stream_with(
        self, other: Modality, source: LiveSource
    ) -> Iterator[tuple[int, xr.DataArray]] | None:
        return _pieces(source, [self, other]) if isinstance(other, MediaModality) else None


def _is_device(source: LiveSource) -> bool:
    try:
        return source.format is not None and bool(av.ContainerFormat(source.format, "r").no_file)
    except ValueError:
        raise UsageError(f"FFmpeg has no input format {source.format!r} here") from None


def _needs_seeking(source: LiveSource) -> bool:
    """An MP4 file that is not in fragments can be read only when whole, and only by seeking."""
    if source.path is None:
        return False
    with source.path.open("rb") as file:
        head = file.read(1 << 16)
    return head[4:8] in MP4_BOXES and b"mvex" not in head and len(head) > 64


@contextlib.contextmanager
def _opened(source: LiveSource) -> Iterator[Any]:
    """A PyAV container. What is read may not make FFmpeg fetch anything else."""
    with contextlib.ExitStack() as stack:
        # V4L2 would count from the machine's start, and sound devices use the time of day.
        options = {"timestamps": "abs"} if source.format in ("v4l2", "video4linux2") else {}
        file: Any = source.name
        if not _is_device(source) and not is_url(source.name):
            whole = source.path if _needs_seeking(source) else None
            file = stack.enter_context(whole.open("rb") if whole else source.open())
            options["protocol_whitelist"] = "none"
        cause = f"not a media stream; {_STREAMABLE}"
        yield stack.enter_context(
            open_container(file, options | source.options, lambda: cause, source.format)
        )


def _pieces(
    source: LiveSource, modalities: Sequence[MediaModality]
) -> Iterator[tuple[int, xr.DataArray]]:
    """Each modality's number and samples, in the order in which the source delivers them."""
    with _opened(source) as container:
        receivers: dict[int, list[tuple[int, Receiver]]] = {}
        for number, modality in enumerate(modalities):
            track = Track.find(source.name, container, modality.track_kind, dict(modality)["track"])
            if abs(track.zero - source.started) < _NEAR_NOW:  # so that two devices agree
                track = replace(track, zero=source.started)
            receiver = modality.receiver(track, container.streams[track.index])
            receivers.setdefault(track.index, []).append((number, receiver))
        any_frame = False
        streams = [container.streams[index] for index in receivers]
        for index, frame in decoded(streams, played(container, list(receivers))):
            any_frame = True
            for number, receiver in receivers[index]:
                yield from ((number, piece) for piece in receiver.take(frame))
        if not any_frame:
            raise InputError(f"nothing in it can be decoded; {_STREAMABLE}")
        for number, receiver in (each for some in receivers.values() for each in some):
            yield from ((number, piece) for piece in receiver.take(None))
