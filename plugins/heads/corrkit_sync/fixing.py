"""Write the corrected copy, and measure it before calling it fixed."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import corrkit
from corrkit import Chain, CorrkitError, InputError, Job, SoundEdit, Stretch
from corrkit_sync.matches import Match
from corrkit_sync.survey import Span
from corrkit_sync.verdict import Track, during, label

_KEPT = 0.5  # of the time that was verified must be so in the copy too
_OVERLAP = 2.0  # seconds that two stretches may share and still be mended, each up to the middle


def stretch_of(match: Match, start: float = 0.0, stop: float | None = None) -> Stretch:
    """What takes a match's offset out of a span; by default, out of the whole track."""
    return Stretch(start, stop, match.line.at(start), match.line.drift)


def stretches_to_mend(track: Track) -> list[Stretch]:
    """One for each stretch that does not pass and is surely off, unless it holds two sources.

    It takes in what could not be checked up to the next stretch, if that has the same offset,
    and up to an end of the recording.
    """
    survey, matches = track.survey, track.survey.matches
    faulty = [m for m in matches if track.tolerance.of(m) != "pass" and not _shared(m, matches)]
    faulty = [m for m in faulty if m.line.drift or abs(m.offset) > m.error]
    if faulty and track.reliable and all(survey.main.agrees(match) for match in matches):
        return [stretch_of(survey.main)]

    def free(span: Span) -> bool:
        return not any(start < span[1] and span[0] < end for start, end in survey.mismatched)

    starts, stops = [m.start for m in matches], list[float | None](m.end for m in matches)
    for k, (left, right) in enumerate(itertools.pairwise(matches)):
        if left.end > right.start or (left.agrees(right) and free((left.end, right.start))):
            starts[k + 1] = stops[k] = (left.end + right.start) / 2
    if matches and free((0, starts[0])):
        starts[0] = 0.0
    if matches and free((max(m.end for m in matches), survey.span[1])):
        stops[-1] = None
    return [
        stretch_of(*each) for each in zip(matches, starts, stops, strict=True) if each[0] in faulty
    ]


def _shared(match: Match, matches: list[Match]) -> bool:
    return any(
        other is not match
        and match.overlap(other) > min(_OVERLAP, match.seconds / 2, other.seconds / 2)
        for other in matches
    )


def write_fixed(
    job: Job, tracks: list[Track], measure: Callable[[Job], Track]
) -> tuple[str, dict[str, Any]]:
    """Mend what does not pass; give a sentence and the answer's keys.

    `measure` surveys a track of the copy. A failure costs only the copy.
    """
    plans = [(track, stretches) for track in tracks if (stretches := stretches_to_mend(track))]
    picture, sound = (chain.source or job.source for chain in (job.recipe.x, job.recipe.y))
    if sound != picture:  # one track of the other file is put in, even if it passes as it is
        plans = [*plans, *((t, list[Stretch]()) for t in tracks if t.verdict == "pass")][:1]
    if not plans:
        return _why_no_copy(tracks)
    edits = [SoundEdit(stretches, track.number) for track, stretches in plans]
    if sound != picture:
        edits = [replace(edits[0], track=None, source=sound, source_track=edits[0].track)]
    copy, target = None, job.folder / "fixed"
    try:
        opener = job.recipe.x.modality or corrkit.modality_for(picture)
        copy = opener.write_copy(picture, target, edits)
        for (track, _), edit in zip(plans, edits, strict=True):
            if fault := _fault_left(track, measure(_job_on(copy.path, track.job, edit.track))):
                raise InputError(f"the copy did not measure as in sync, as {fault}")
    except (CorrkitError, OSError) as error:
        if copy:
            copy.path.unlink()
        cause = (error.strerror or "").lower() if isinstance(error, OSError) else str(error)
        job.run_again()
        return f"No corrected copy was written: {cause}.", {"fixed": None, "fix_error": cause}
    left = " It still has the faults that no shift can mend." * any(map(_unmendable, tracks))
    sentence = f"The corrected copy is {copy.path.name}, among its results.{copy.remark}{left}"
    return sentence, {"fixed": copy.path.name}


def _unmendable(track: Track) -> str | None:
    if track.survey.mismatched:
        return "no shift can mend a sound that does not match"
    if any(_shared(match, track.survey.matches) for match in track.having("fail")):
        return "sources that share a track cannot be moved apart"
    return None


def _why_no_copy(tracks: list[Track]) -> tuple[str, dict[str, Any]]:
    if cause := next(filter(None, map(_unmendable, tracks)), None):
        return f"No corrected copy was written: {cause}.", {"fixed": None, "fix_error": cause}
    needless = all(track.verdict == "pass" for track in tracks)
    return f"No corrected copy {'is needed' if needless else 'was written'}.", {"fixed": None}


def _fault_left(before: Track, after: Track) -> str | None:
    """Why a corrected track cannot be called in sync, if it cannot."""
    known = [m for m in before.survey.matches if _shared(m, before.survey.matches)]
    for match in after.survey.matches:
        off = after.tolerance.excess(match) > 0 and abs(match.offset) > match.error
        if (off or after.tolerance.of(match) == "fail") and not any(
            match.overlap(m) > 0 for m in known
        ):
            return f"{during((match.start, match.end))} its sound is {label(match)}"
    shares = [track.survey.share(track.survey.matches) for track in (before, after)]
    return "too little of it could be checked" if shares[1] < _KEPT * shares[0] else None


def _job_on(copy: Path, job: Job, track: int | None) -> Job:
    def moved(chain: Chain, **changes: Any) -> Chain:
        opener = chain.modality
        if opener is not None and changes.keys() <= type(opener).model_fields.keys():
            opener = opener.model_copy(update=changes)
        return chain.model_copy(update={"source": None, "modality": opener})

    sides = {"x": moved(job.recipe.x), "y": moved(job.recipe.y, track=track)}
    return Job(job.recipe.model_copy(update=sides), copy, job.folder, job.cache)
