"""Write the corrected copy, and measure it before calling it fixed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import corrkit
from corrkit import Chain, CorrkitError, InputError, Job, SoundEdit, Stretch


def write_fixed(
    job: Job, stretches: Sequence[Stretch], fault_of: Callable[[Job], str | None]
) -> tuple[str, dict[str, Any]]:
    """Take offsets out of the sound that was measured; give a sentence and the answer's keys.

    `fault_of` says what is still wrong in a job on the copy. A failure costs only the copy.
    """
    picture, sound = (chain.source or job.source for chain in (job.recipe.x, job.recipe.y))
    track = getattr(job.open(job.recipe.y), "track", None)
    edit = (
        SoundEdit(stretches, track)
        if sound == picture
        else SoundEdit(stretches, source=sound, source_track=track)
    )
    copy, target = None, job.folder / "fixed"
    try:
        opener = job.recipe.x.modality or corrkit.modality_for(picture)
        copy = opener.write_copy(picture, target, [edit])
        if fault := fault_of(_job_on(copy.path, job, edit.track)):
            raise InputError(f"the copy did not measure as in sync, as {fault}")
    except (CorrkitError, OSError) as error:
        if copy:
            copy.path.unlink()
        cause = (error.strerror or "").lower() if isinstance(error, OSError) else str(error)
        job.stamps[str(target)] = "not written"  # never current, so the next run tries again
        return f"No corrected copy was written: {cause}.", {"fixed": None, "fix_error": cause}
    sentence = f"The corrected copy is {copy.path.name}, among its results.{copy.remark}"
    return sentence, {"fixed": copy.path.name}


def _job_on(copy: Path, job: Job, track: int | None) -> Job:
    def moved(chain: Chain, **changes: Any) -> Chain:
        opener = chain.modality
        if opener is not None and changes.keys() <= type(opener).model_fields.keys():
            opener = opener.model_copy(update=changes)
        return chain.model_copy(update={"source": None, "modality": opener})

    sides = {"x": moved(job.recipe.x), "y": moved(job.recipe.y, track=track)}
    return Job(job.recipe.model_copy(update=sides), copy, job.folder, job.cache)
