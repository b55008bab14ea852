"""Copy a file's packets with new timestamps, so that nothing is encoded again."""

from __future__ import annotations

import contextlib
import heapq
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av

from corrkit import InputError, open_source, suffix_of
from corrkit_sync.drift import Drift

# PyAV 18 refuses a file whose tags are not UTF-8 unless told not to.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}
_KEEP_OFFSETS = {".flv", ".m4v", ".mkv", ".mov", ".mp4", ".ts", ".webm"}
_FINE_TICKS = "90000"

Retiming = Callable[[float], float]


def write_corrected(picture: str, sound: str, drift: Drift, folder: Path) -> str:
    """Write a copy in which whichever of the two is early is delayed; return the copy's name.

    Drift is taken out of the picture's timestamps, as a sound cannot be stretched by its own.
    """
    suffix = suffix_of(picture)
    suffixes = [suffix, ".mkv"] if suffix in _KEEP_OFFSETS and suffix != ".mkv" else [".mkv"]
    cause: Exception | None = None
    for target in (folder / f"fixed{each}" for each in suffixes):
        try:
            _copy(picture, sound, drift, target)
        except (av.FFmpegError, ValueError) as error:  # this container cannot hold these streams
            target.unlink(missing_ok=True)
            cause = error
        else:
            return target.name
    raise InputError(f"its streams cannot be copied without re-encoding: {cause}")


def _copy(picture: str, sound: str, drift: Drift, target: Path) -> None:
    lead = max(0.0, -drift.at(0))
    sides: list[tuple[str, set[str], Retiming]] = [
        (picture, {"video", "subtitle"}, lambda time: time + drift.at(time) + lead),
        (sound, {"audio"}, lambda time: time + lead),
    ]
    with contextlib.ExitStack() as stack:
        quicktime = target.suffix in (".m4v", ".mov", ".mp4")
        options = (
            {"video_track_timescale": _FINE_TICKS, "movie_timescale": _FINE_TICKS}
            if quicktime
            else {}
        )
        out = stack.enter_context(av.open(str(target), "w", container_options=options))
        flows = []
        for source, kinds, retiming in sides:
            file: Any = stack.enter_context(open_source(source))
            container = stack.enter_context(av.open(file, "r", **_ANY_TAGS))
            copies = {
                s.index: _like(out, s)
                for s in container.streams
                if s.type in kinds and not _is_cover(s)
            }
            flows.append(_retimed(container, copies, retiming))
            if "video" in kinds:
                out.metadata.update(container.metadata)
        for _, packet in heapq.merge(*flows, key=lambda item: item[0]):
            out.mux(packet)


def _is_cover(stream: Any) -> bool:
    return bool(stream.disposition & av.stream.Disposition.attached_pic)


def _like(out: Any, stream: Any) -> Any:
    copy = out.add_stream_from_template(stream, opaque=True)
    copy.metadata.update(stream.metadata)
    copy.disposition = stream.disposition
    return copy


def _retimed(
    container: Any, copies: dict[int, Any], retiming: Retiming
) -> Iterator[tuple[float, Any]]:
    zero = (container.start_time or 0) / av.time_base
    for packet in container.demux([container.streams[index] for index in copies]):
        if not packet.size or (packet.pts is None and packet.dts is None):
            continue
        if packet.time_base.denominator < 1000 * packet.time_base.numerator:  # too coarse to move
            scale = int(int(_FINE_TICKS) * packet.time_base)
            packet.duration = (packet.duration or 0) * scale
            packet.pts, packet.dts = (
                None if t is None else t * scale for t in (packet.pts, packet.dts)
            )
            packet.time_base /= scale
        tick = float(packet.time_base)
        shown = packet.dts if packet.pts is None else packet.pts
        packet.pts, packet.dts = (
            None if stamp is None else round(retiming(stamp * tick - zero) / tick)
            for stamp in (shown, packet.dts)
        )
        packet.stream = copies[packet.stream.index]
        yield (packet.pts if packet.dts is None else packet.dts) * tick, packet
