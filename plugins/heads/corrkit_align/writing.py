"""Write a recording again on the reference's clock, and the timeline for an editor."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import corrkit
from corrkit import Signal, SoundEdit, Stretch
from corrkit_align.clocks import TimeMap
from corrkit_align.placing import Placement
from corrkit_align.sources import Source

_FAR = 1e7  # seconds: an offset at which there is no sound
_PIECE = 100_000  # rows
_USUAL_RATE = 25.0


def write_aligned(placement: Placement, reference: Source, folder: Path) -> tuple[str, str] | None:
    """The name of the file that was written, and a remark on it; None for two videos."""
    other, times = placement.source, placement.place.match.times
    if "events" in other.kinds:
        suffix = corrkit.suffix_of(other.file or "")
        path = folder / f"aligned{suffix if suffix in ('.srt', '.vtt', '.tsv') else '.csv'}"
        events = other.signal().events  # type: ignore[attr-defined]
        moved = events.copy(data=events.data * times.speed)
        moved = moved.assign_coords(time=times(events["time"].to_numpy()))
        corrkit.modality("events").save(path, [moved])
        return path.name, ""
    if "sensor" in other.kinds:
        signal = placement.signal()
        names = _column_names(signal)
        corrkit.write_csv(folder / "aligned.csv", _rows(signal, names), names)
        return "aligned.csv", ""
    for video, sound, onto in (reference, other, times.inverse()), (other, reference, times):
        if "picture" in video.kinds and [*sound.kinds] == ["sound"] and video.file and sound.file:
            edit = SoundEdit(_stretches(onto, video.span[1]), source=sound.file)
            copy = video.kinds["picture"].write_copy(video.file, folder / "aligned", [edit])
            return copy.path.name, copy.remark
    return None


def _column_names(signal: Signal) -> list[str]:
    like = signal.read(signal.start, signal.start)
    labels = itertools.product(*(like[dim].to_numpy().tolist() for dim in like.dims[1:]))
    names = [" ".join(map(str, label)) or "value" for label in labels]
    return ["time", *("own time" if name == "time" else name for name in names)]


def _rows(signal: Signal, names: list[str]) -> Iterator[dict[str, float]]:
    edges = np.arange(signal.start, signal.stop, _PIECE / signal.rate)[1:]
    for start, stop in itertools.pairwise([-np.inf, *edges, np.inf]):
        piece = signal.read(start, stop)
        values = piece.to_numpy().reshape(len(piece), len(names) - 1)
        for row in np.column_stack([piece["time"].to_numpy().round(6), values]).tolist():
            yield dict(zip(names, row, strict=True))


def _stretches(onto: TimeMap, end: float) -> list[Stretch]:
    """Where the sound is found for each span of the picture. The rest is silent."""
    stretches, reached, drift = [], 0.0, onto.speed - 1
    for segment in onto.covering(0.0, end).segments:
        if (start := max(reached, segment.start)) < segment.end:
            stretches += [Stretch(reached, start, -_FAR)] if start > reached else []
            stretches.append(Stretch(start, segment.end, segment.offset + drift * start, drift))
            reached = segment.end
    return [*stretches, Stretch(reached, None, _FAR)]


def write_otio(path: Path, reference: Source, placed: Sequence[Placement]) -> None:
    """Write an OpenTimelineIO file with a track for each picture and each sound."""
    maps = {reference: TimeMap.identity(*reference.span)}
    maps |= {each.source: each.place.match.times.covering(*each.source.span) for each in placed}
    media = {s: times for s, times in maps.items() if {"picture", "sound"} & set(s.kinds)}
    rates = [source.signal("picture").rate for source in media if "picture" in source.kinds]
    rate = rates[0] if rates else _USUAL_RATE
    zero = min((m.span_of(each)[0] for m in media.values() for each in m.segments), default=0.0)
    tracks = [
        _node("Track.1", source.name, kind=name, children=_clips(source, times, zero, rate))
        for kind, name in (("picture", "Video"), ("sound", "Audio"))
        for source, times in media.items()
        if kind in source.kinds
    ]
    stack = _node("Stack.1", "tracks", children=tracks)
    about = {"corrkit": {"reference_start_s": -zero}}
    with corrkit.replacing(path) as file:
        timeline = _node("Timeline.1", reference.name, tracks=stack, metadata=about)
        file.write(json.dumps(timeline, indent=2).encode())


def _node(schema: str, name: str, **fields: Any) -> dict[str, Any]:
    return {"OTIO_SCHEMA": schema, "name": name, "metadata": {}, **fields}


def _range(start: float, length: float, rate: float) -> dict[str, Any]:
    first, count = (
        {"OTIO_SCHEMA": "RationalTime.1", "rate": rate, "value": seconds * rate}
        for seconds in (start, length)
    )
    return {"OTIO_SCHEMA": "TimeRange.1", "start_time": first, "duration": count}


def _clips(source: Source, times: TimeMap, reached: float, rate: float) -> list[dict[str, Any]]:
    file, (begins, ends) = source.file or source.name, source.span
    url = corrkit.redacted(file) if corrkit.is_url(file) else Path(file).absolute().as_uri()
    whole = _range(begins, ends - begins, rate)
    media = _node("ExternalReference.1", source.name, target_url=url, available_range=whole)
    warp = _node("LinearTimeWarp.1", "drift", effect_name="LinearTimeWarp")
    effects = [warp | {"time_scalar": 1 / times.speed}] if times.speed != 1 else []
    clips = []
    for segment in sorted(times.segments, key=times.span_of):
        start, end = times.span_of(segment)
        if start > reached:
            clips.append(_node("Gap.1", "", source_range=_range(0, start - reached, rate)))
        if (start := max(start, reached)) < end:
            used = _range((start - segment.offset) / times.speed, end - start, rate)
            fields = {"source_range": used, "media_reference": media, "effects": effects}
            clips.append(_node("Clip.1", source.name, **fields))
            reached = end
    return clips
