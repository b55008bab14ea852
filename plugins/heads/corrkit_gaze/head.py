"""The head that predicts where viewers look."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import xarray as xr
from PIL import Image
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

import corrkit
from corrkit import Answer, Chain, Chart, Column, Head, InputError, Job, Length, Recipe, UsageError
from corrkit_gaze.evaluation import clip_summary, frame_metrics
from corrkit_gaze.fixations import Fixations, find_fixations, read_fixations
from corrkit_gaze.fusion import blank_map, each_frame, fused, on_grid, stretched, weighed_by_size
from corrkit_gaze.sound import sound_map, trust

_SHOWN_SIZE = 640
_CHART_POINTS = 200
_BLOCK_FRAMES = 1500


class Gaze(Head):
    """A saliency map from the audio-visual map and visual cues, scored if there are fixations."""

    name = "gaze"
    columns = (
        Column("nss", "NSS", 2),
        Column("cc", "CC", 2),
        Column("sauc", "sAUC", 2),
        Column("sound_weight", "Weight of the sound", 2),
        Column("p_value", "p-value"),
    )

    sound: NonNegativeFloat = Field(default=1.0, description="The audio-visual map's weight.")
    smoothing: Length = Field(default="2s", description="Of the audio-visual map over time.")
    by_evidence: bool = Field(
        default=True,
        description="Weight that map by the evidence, at each time, that a source is visible.",
    )
    by_size: NonNegativeFloat = Field(
        default=0.5, description="Weight each source by this power of its area."
    )
    cues: dict[str, NonNegativeFloat] = Field(
        default={}, description="The recipe's streams that are added, each with its weight."
    )
    gates: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(
        default={},
        description="The streams, from 0 to 1, that multiply the sum, each with the share that "
        "it takes away where it is 0.",
    )
    centre: NonNegativeFloat = Field(
        default=0.0,
        description="A Gaussian centre bias's deviation, as a fraction of each side; 0 is none.",
    )
    blur: NonNegativeFloat = Field(
        default=0.02, description="Of every map, as a fraction of the longer side."
    )
    power: PositiveFloat = Field(default=1.0, description="Above 1, sharpens the result's peaks.")
    fixations: corrkit.FileName | None = Field(
        default=None, description="A CSV file, or a folder that holds each recording's fixations."
    )
    overlay: bool = Field(default=False, description="Also write overlay.mp4.")

    @field_validator("fixations")
    @classmethod
    def _local(cls, given: str | None) -> str | None:
        if given and corrkit.is_url(given):
            raise ValueError("give a local file or folder, not a URL")
        return given

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        others = (
            f"streams.{name}" for name in recipe.streams if name not in self.cues | self.gates
        )
        idle = dict.fromkeys(others, "has no cue or gate of that name")
        if not self.sound:
            own = (f"head.{key}" for key in ("smoothing", "by_evidence", "by_size"))
            idle |= dict.fromkeys(
                ("measure", "window", "search", *own), "gives the sound no weight"
            )
        elif not self.by_evidence and "supervoxels" in (step.name for step in recipe.x.steps):
            idle["search"] = "tests supervoxels only with by_evidence"
        return idle

    def answer(self, job: Job) -> Answer:
        video = job.open(job.recipe.x, color=True, size=_SHOWN_SIZE)
        fixations = self._fixations(job, video)
        if not (audible := self._audible(job)):
            job = job.changed(y=job.recipe.x)
        clock, still = job.clock, corrkit.frame_at(video, (job.clock.start + job.clock.stop) / 2)
        if len(clock) < 2:
            raise InputError("the recording is too short: it holds a single step between frames")
        frame = blank_map(*still.shape[1:3])

        evidence = job.evidence() if self.sound and self.by_evidence else None
        weight = trust(evidence, clock.times) if evidence else np.ones(len(clock), np.float32)
        terms = [
            share * each_frame(stretched, cue) for share, cue in self._maps(job, frame, self.cues)
        ]
        if self.sound and weight.any():
            heard = on_grid(sound_map(job, evidence, self.smoothing), clock.times, frame, self.blur)
            heard = each_frame(stretched, heard)
            heard = each_frame(weighed_by_size, heard, self.by_size) if self.by_size else heard
            terms.append(heard * xr.DataArray(self.sound * weight, dims="time"))
        gates = [
            1 - share * (1 - gate.clip(0, 1)) for share, gate in self._maps(job, frame, self.gates)
        ]
        blank = frame.chunk().expand_dims(time=clock.times).chunk(time=_BLOCK_FRAMES)
        saliency = job.keep("the saliency", fused(terms, gates, blank, self.centre) ** self.power)
        weight = weight * self.sound
        job.save(xr.Dataset({"saliency": saliency, "sound_weight": ("time", weight)}))

        picture = next(_shown([still], saliency, fixations))[0].to_numpy()
        Image.fromarray(picture).save(job.folder / "saliency.png", compress_level=1)
        if self.overlay:
            frames = _shown(video.pieces(-np.inf, np.inf), saliency, fixations)
            voice = job.open(job.recipe.y) if audible else None
            corrkit.modality("video").save(job.folder / "overlay.mp4", frames, voice)

        values: dict[str, Any] = {"sound_weight": round(float(weight.mean()), 3)}
        charts = [_chart("The sound's weight", clock.times, weight)] if evidence else []
        if evidence:
            values |= {"found": evidence.found, "p_value": evidence.p_value}
        if fixations:
            scores = frame_metrics(saliency, fixations)
            table = scores.round(4).reset_index()
            corrkit.write_csv(job.folder / "metrics.csv", table.to_dict("records"), list(table))
            values |= {**clip_summary(scores), "frames": len(scores)}
            charts.append(_chart("NSS", scores.index, scores["nss"]))
        return Answer(_sentence(values), values, "saliency.png", charts)

    def _audible(self, job: Job) -> bool:
        """Whether there is a sound. Only a recipe that does not listen may go without."""
        try:
            job.open(job.recipe.y)
        except InputError as error:
            if self.sound:
                raise InputError(f"{error} (the recipe gaze-visual needs no sound)") from None
            return False
        return True

    def _fixations(self, job: Job, video: corrkit.Signal) -> Fixations | None:
        if self.fixations is None:
            return None
        if (path := find_fixations(Path(self.fixations).expanduser(), Path(job.source))) is None:
            stem = Path(job.source).stem
            raise InputError(
                f"{self.fixations} holds neither {stem}.fixations.csv nor its STAViS annotations"
            )
        return read_fixations(Path(job.depends_on(str(path))), video)

    def _maps(
        self, job: Job, frame: xr.DataArray, weights: dict[str, float]
    ) -> list[tuple[float, xr.DataArray]]:
        layers, chains = [], job.recipe.streams
        for name in filter(weights.get, weights):
            if name not in chains:
                raise UsageError(f"there is no stream {name!r}; {corrkit.suggest(name, chains)}")
            stream = job.stream(_like_x(job, chains[name]))
            if stream.dims[1:-1] != ("y", "x") or stream.shape[-1] != 1:
                raise UsageError(f"the stream {name!r} must be a grid (y, x) with one feature")
            layers.append(
                (
                    weights[name],
                    on_grid(corrkit.on_picture(stream[..., 0]), job.clock.times, frame, self.blur),
                )
            )
        return layers


def _like_x(job: Job, chain: Chain) -> Chain:
    """A cue sees the picture that x does: its source, track and rate, unless it gives its own.

    With no modality and no step that reads the signal, it goes on from x's cached first step.
    """
    x, opener, steps = job.recipe.x, chain.modality, chain.steps
    if chain.source:
        return chain
    if opener is None and all(isinstance(step, corrkit.StreamStep) for step in steps):
        steps = (*x.steps[:1], *steps)
    if opener and x.modality and opener.name == x.modality.name:
        given = opener.model_dump(exclude_unset=True, exclude_none=True)
        opener = x.modality.model_copy(update={key: getattr(opener, key) for key in given})
    return Chain(modality=opener or x.modality, steps=steps, source=x.source)


def _shown(
    pieces: Iterable[xr.DataArray], saliency: xr.DataArray, fixations: Fixations | None
) -> Iterator[xr.DataArray]:
    """Frames under their maps, with a ring at each fixation."""
    for piece in corrkit.paint_frames(pieces, saliency, 1.0):
        for time, image in zip(piece["time"].to_numpy(), piece.data, strict=True):
            if fixations:
                now = fixations.during(time, time)
                for x, y in zip(now.x * image.shape[1], now.y * image.shape[0], strict=True):
                    cv2.circle(image, (int(x), int(y)), 3, (0, 255, 255), 1, cv2.LINE_AA)
        yield piece


def _chart(title: str, times: Any, values: Any) -> Chart:
    parts = np.array_split(np.stack([times, values]), min(len(times), _CHART_POINTS), axis=1)
    x, y = np.transpose([part.mean(axis=1) for part in parts]).round(3).tolist()
    return Chart(title, "seconds", x, y)


def _sentence(values: dict[str, Any]) -> str:
    weight = values["sound_weight"]
    basis = f"the picture and the sound (weight {weight:.2g})" if weight else "the picture alone"
    if "nss" not in values:
        return f"Predicted gaze from {basis}."
    return (
        f"Predicted gaze from {basis}: NSS {values['nss']:.2f}, CC {values['cc']:.2f} and "
        f"sAUC {values['sauc']:.2f} over {values['frames']} frames."
    )
