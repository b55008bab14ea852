"""The head that brings out the voice of a chosen part of the picture."""

from __future__ import annotations

import itertools
import tempfile
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

import corrkit
from corrkit import Answer, Chain, Column, Head, InputError, Job, Recipe, Signal, SoundEdit, Stretch
from corrkit_enhance.blocks import masked_blocks
from corrkit_enhance.methods import FixedFilter, Region, VoiceMask
from corrkit_enhance.review import Review

_SHORTEST = 1.0  # seconds
_LOWEST_RATE = 4000
_REFERENCE_SLACK = 0.5  # seconds


class Enhance(Head):
    """The voice of a region of the picture, as ``enhanced.wav``."""

    name = "enhance"
    columns = (
        Column("found", "Found"),
        Column("odds", "Odds"),
        Column("information", "Information (nats)", 3),
        Column("gain_db", "Gain (dB)", 1),
    )

    region: Region | None = Field(
        default=None, description="x0, y0, x1, y1 in fractions; by default, the whole picture."
    )
    source: int | None = Field(
        default=None, ge=1, description="In place of a region, a source that localize lists."
    )
    reference: corrkit.FileName | None = Field(
        default=None, description="The clean voice, to measure the gain against."
    )
    video: bool = Field(default=False, description="Also copy the video with the new sound.")
    method: Literal["mask", "filter"] = Field(
        default="mask", description="A mask that varies in time, or Eq. 4 of Fisher et al."
    )
    block_seconds: float = Field(
        default=12.0, ge=3, le=60, description="The longest stretch that is judged as one."
    )
    least_odds: float = Field(
        default=3.0, ge=0, description="The evidence for the face that a block's mask needs."
    )
    beta: float = Field(default=0.9, ge=0, le=1, description="The depth of the filter of Eq. 4.")

    @field_validator("region", mode="before")
    @classmethod
    def _is_a_box(cls, given: Any) -> Region | None:
        if given is None:
            return None
        try:
            corners = given.strip("[]() ").split(",") if isinstance(given, str) else given
            x0, y0, x1, y1 = map(float, corners)
        except (TypeError, ValueError):
            raise ValueError("give four numbers x0,y0,x1,y1, such as 0.5,0,1,1") from None
        if not (0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1):
            raise ValueError("give fractions of the picture from 0 to 1, with x0 < x1 and y0 < y1")
        return x0, y0, x1, y1

    @model_validator(mode="after")
    def _one_choice(self) -> Self:
        if self.region and self.source:
            raise ValueError("give a region or a source, not both")
        return self

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        if self.method == "filter":
            idle = ["window", "search", "head.least_odds"]
        else:
            test = (f"search.{key}" for key, _ in recipe.search if key not in ("max_lag", "seed"))
            idle = ["measure", "window", *test, "y.steps", "head.beta"]
        reason = f"does not use it with the method {self.method!r}"
        return {"streams": "reads only x and y"} | dict.fromkeys(idle, reason)

    def answer(self, job: Job) -> Answer:
        sound = job.open(job.recipe.y)
        job.require(_SHORTEST)
        if sound.rate < _LOWEST_RATE:
            raise InputError(
                f"the sound has {sound.rate:g} samples a second, and a voice needs {_LOWEST_RATE}"
            )
        review = Review(sound, self._clean_voice(job, sound))
        region = _listed(job, self.source) if self.source else self.region or (0.0, 0.0, 1.0, 1.0)
        method = (
            VoiceMask(job, region, self.least_odds)
            if self.method == "mask"
            else FixedFilter(job, region, self.beta)
        )
        pieces = itertools.starmap(review.add, masked_blocks(sound, self.block_seconds, method))
        corrkit.modality("audio").save(job.folder / "enhanced.wav", pieces)
        review.draw(job.folder / "spectrograms.png")

        sentence, values, charts = method.report()
        if self.reference:
            values |= review.gains()
            sentence += " It gains {gain_db} dB, and the Wiener filter {wiener_gain_db} dB.".format(
                **values
            )
        if self.video:
            remark, keys = _write_video(job, sound, changed=values.get("enhanced") != [])
            sentence, values = sentence + remark, values | keys
        return Answer(sentence, {**values, "region": region}, "spectrograms.png", charts)

    def _clean_voice(self, job: Job, sound: Signal) -> Signal | None:
        if self.reference is None:
            return None
        clean = job.open(Chain(modality=corrkit.modality("audio"), source=self.reference))
        theirs, ours = clean.stop - clean.start, sound.stop - sound.start
        if abs(theirs - ours) > _REFERENCE_SLACK:
            raise InputError(f"the reference lasts {theirs:.1f} s, but the sound {ours:.1f} s")
        return clean


def _listed(job: Job, number: int) -> Region:
    """The box of a source, as the command localize numbers them."""
    sources = {f"{side}.source": getattr(job.recipe, side).source for side in "xy"}
    recipe = corrkit.load_recipe("localize", sources)
    with tempfile.TemporaryDirectory() as folder:
        localizing = job.changed(**dict(recipe))
        localizing.folder = Path(folder)
        found = recipe.head.answer(localizing).values
    if number > (count := len(found["sources"])):
        raise InputError(f"there is no source {number}: localize lists {count}; give a region")
    x0, y0, x1, y1 = found["sources"][number - 1]["box"]
    return x0, y0, x1, y1


def _write_video(job: Job, sound: Signal, changed: bool) -> tuple[str, dict[str, Any]]:
    """Copy the video with the new sound, and give a sentence and keys."""
    picture, heard = (chain.source or job.source for chain in (job.recipe.x, job.recipe.y))
    # A WAV file has no start time: put its sound back where the original began.
    edit = SoundEdit(
        [Stretch(offset=-sound.start)],
        getattr(sound, "track", None) if heard == picture else None,
        str(job.folder / "enhanced.wav"),
        encode=True,
    )
    opener, target = job.recipe.x.modality or corrkit.modality("video"), job.folder / "enhanced.mp4"
    try:
        copy = opener.write_copy(picture, target, [edit] if changed or heard != picture else [])
    except InputError as error:
        job.run_again()
        return f" No video was written: {error}.", {"video": None, "video_error": str(error)}
    return f" The video is {copy.path.name}.{copy.remark}", {"video": copy.path.name}
