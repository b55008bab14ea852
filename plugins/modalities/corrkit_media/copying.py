"""Copy a video with some of its sound moved or replaced, and with all else as it was."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import corrkit
from corrkit import Copy, InputError, Signal, SoundEdit, Stretch, UsageError, suffix_of
from corrkit_media.container import Track, opened, packets
from corrkit_media.forms import Form, is_cover
from corrkit_media.frames import is_folder, sound_of
from corrkit_media.muxing import (
    Line,
    Muxer,
    Part,
    UnfitError,
    Written,
    is_made_by_muxer,
    own_tags,
    zero_of,
)
from corrkit_media.timeline import exact

_TRIAL = 200  # packets that show what a container keeps
# Containers in which tracks can begin at any time; in AVI and MXF they cannot.
_MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".3gp": "3gp", ".flv": "flv"}
_MUXERS |= {".mkv": "matroska", ".webm": "webm", ".wmv": "asf", ".nut": "nut"}
_MUXERS |= dict.fromkeys((".ts", ".mts", ".m2ts"), "mpegts")
_OTHERS = (".mkv", ".mov"), (".nut",)
_CONTAINERS_TAGS = {"handler_name", "vendor_id"}


def edited_sound(source: str, edit: SoundEdit) -> Signal:
    """The samples that an edit asks for."""
    sound = corrkit.modality("audio", track=edit.source_track if edit.source else edit.track)
    retimed = corrkit.modality("retimed", modality=sound, stretches=tuple(edit.stretches))
    return retimed.open(edit.source or source)


def _one_line(edit: SoundEdit) -> Stretch | None:
    """The stretch that covers the whole track, if one does."""
    first, *others = edit.stretches or [Stretch()]
    whole = first.start == 0 and first.stop is None and first.channel is None
    return first if whole and not others and not edit.encode else None


@dataclass(frozen=True)
class _Plan:
    """The tracks of a copy, and the change of time for all that goes with the picture."""

    source: str
    parts: list[Part]
    line: Line
    early: float
    """Seconds by which the file's own sound now begins before 0."""

    @classmethod
    def of(cls, source: str, edits: Sequence[SoundEdit]) -> _Plan:
        with opened(source) as container:
            streams = [s for s in container.streams if not is_made_by_muxer(container, s)]
            sounds, zero = len(container.streams.audio), zero_of(container)
            starts = {
                s.index: float((s.start_time or 0) * exact(s.time_base)) - zero for s in streams
            }
            places = [
                Track.find(source, container, "audio", edit.track).index
                if sounds or not edit.source
                else None
                for edit in edits
            ]
        if len(set(places)) < len(places):
            raise UsageError("two edits are for the same sound track")
        # Sound cannot be stretched by its timestamps, but a picture that has no other sound can.
        only = _one_line(edits[0]) if len(edits) == 1 and sounds <= 1 else None
        line, early = Line(speed=1 + only.drift if only else 1.0), 0.0
        parts: dict[int | None, Part] = {i: Part(i, source, i, line) for i in starts}
        for place, edit in zip(places, edits, strict=True):
            part = parts[place] = _edited(source, place, edit, stretched=only is not None)
            if place is not None and not edit.source and part.samples is None:
                early = max(early, -part.line(max(0.0, starts[place])))
        return cls(source, list(parts.values()), line, early)

    def muxer(self, form: Form) -> Muxer:
        """Where no edit list can hold the early sound, everything is delayed: nothing is cut."""

        def later(line: Line) -> Line:
            return line if form.hides else replace(line, shift=line.shift + self.early)

        parts = [replace(part, line=later(part.line)) for part in self.parts]
        return Muxer(self.source, parts, later(self.line), form)


def _edited(source: str, place: int | None, edit: SoundEdit, stretched: bool) -> Part:
    if edit.source is None:
        assert place is not None
        origin, index = source, place
    else:
        origin = sound_of(edit.source) if is_folder(edit.source) else edit.source
        with opened(origin) as container:
            index = Track.find(origin, container, "audio", edit.source_track).index
    if (whole := _one_line(edit)) and (stretched or not whole.drift):
        return Part(place, origin, index, Line(-whole.offset))
    return Part(place, origin, index, Line(), edited_sound(source, edit))


def _forms(suffix: str) -> list[Form]:
    if suffix not in _MUXERS:
        return []
    plain = Form(suffix, _MUXERS[suffix])
    # QuickTime's usual tags are a fixed few. The other kind takes any, but no cover.
    return [plain, *[replace(plain, options={"movflags": "use_metadata_tags"})] * plain.hides]


def _contents(container: Any, without: Collection[int | None] = ()) -> Counter[str]:
    """What a file holds, in words."""
    found = Counter(f"the chapter {c['metadata'].get('title', '')!r}" for c in container.chapters())
    streams = [
        stream
        for stream in container.streams
        if stream.index not in without and not is_made_by_muxer(container, stream)
    ]
    for stream in streams:
        kind = "cover" if is_cover(stream) else stream.type
        found[{"cover": "a cover", "attachment": "an attachment"}.get(kind, f"a {kind} track")] += 1
        if kind == "video" and (aspect := stream.sample_aspect_ratio or 1) != 1:
            found[f"the pixel aspect {float(aspect):.2f}"] = 1
    for owner in (container, *streams):
        for key, value in own_tags(owner).items():
            if key.lower() not in _CONTAINERS_TAGS and value not in ("", "und"):
                found[f"the tag {key.lower()}"] = 1
    return found


def _left_out(source: str, path: Path, written: Written) -> list[str]:
    """What a copy lacks. Raises `UnfitError` if it shows other frames than its original."""
    with opened(source) as original, opened(str(path)) as copy:
        lacking = list(_contents(original, written.waiting) - _contents(copy))
        if written.hidden:
            pictures = [s.index for s in copy.streams.video if not is_cover(s)]
            if sum(not packet.is_discard for packet in packets(copy, pictures)) != written.shown:
                raise UnfitError("its edit list hides frames that a copy would show")
    return lacking


def _best_muxer(plan: _Plan, wished: str, drafts: Path) -> Muxer:
    """Of the first group of containers that takes picture and sound, the one that keeps most."""
    own, causes = suffix_of(plan.source), []
    for suffixes in ([wished] * (wished != own), [own], *_OTHERS):
        tried = []
        for form in (form for suffix in suffixes for form in _forms(suffix)):
            muxer, path = plan.muxer(form), drafts / f"trial{form.suffix}"
            try:
                tried.append((len(_left_out(plan.source, path, muxer.write(path, _TRIAL))), muxer))
            except UnfitError as error:
                causes.append(error)
            if tried and not tried[-1][0]:
                return muxer
        if tried and suffixes != [wished] * (wished != own):
            return min(tried, key=lambda trial: trial[0])[1]
    raise causes[0]


def _picture_start(source: str) -> float:
    with opened(source) as container:
        stream = container.streams[Track.find(source, container, "video", None).index]
        return float((stream.start_time or 0) * exact(stream.time_base)) - zero_of(container)


def write_copy(source: str, target: Path, edits: Sequence[SoundEdit]) -> Copy:
    """See `corrkit.Modality.write_copy`."""
    plan, start = _Plan.of(source, edits), _picture_start(source)
    try:
        with tempfile.TemporaryDirectory(prefix=".corrkit-", dir=target.parent) as folder:
            muxer = _best_muxer(plan, target.suffix.lower(), Path(folder))
            path = target.with_suffix(muxer.form.suffix)
            if path.exists():
                raise InputError(f"{path} exists already")
            written = muxer.write(draft := Path(folder, path.name))
            left_out, delay = _left_out(source, draft, written), _picture_start(str(draft)) - start
            draft.rename(path)
    except UnfitError as error:
        raise InputError(f"it cannot be copied without encoding its picture: {error}") from None
    except OSError as error:
        raise InputError(f"the copy cannot be written: {(error.strerror or '').lower()}") from None
    return Copy(path, delay, tuple(written.encoded.values()), tuple(left_out))
