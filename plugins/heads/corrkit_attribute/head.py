"""The head that shows a projection's video weights (Fisher et al., Figs. 4 and 5)."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
import xarray as xr
from pydantic import Field

import corrkit
from corrkit import Answer, Chain, Column, Head, InputError, Job, Recipe, UsageError

_SHORTEST = 2.0  # seconds
_CACHED_FRAMES = 4000
_BLUR = 0.015  # of the picture's longer side, before the peak is taken


class Attribute(Head):
    """The weights that a projection puts on each pixel, beside how much each pixel changes."""

    name = "attribute"
    columns = (
        Column("found", "Found"),
        Column("information", "Information (nats)", 3),
        Column("peak", "Peak (x, y)", 2),
    )

    pixels: bool = Field(default=False, description="Learn from streams.pixels in place of x.")

    def ignores(self, recipe: Recipe) -> dict[str, str]:
        others = (f"streams.{name}" for name in recipe.streams if name != "pixels")
        whole = dict.fromkeys(("window", "search"), "learns from the whole recording at one lag")
        return whole | dict.fromkeys(others, "reads only x, y and pixels")

    def answer(self, job: Job) -> Answer:
        recipe = job.recipe
        measure: Any = recipe.measure
        if measure.describe()["name"] != "mi_projection" or "pixels" not in recipe.streams:
            raise UsageError("attribute needs the measure mi_projection and a stream called pixels")
        job.require(_SHORTEST)
        chains = recipe.x, recipe.streams["pixels"]
        video, sound = corrkit.align(_stream(job, chains[self.pixels]), _sound(job))
        if video.dims[1:-1] != ("y", "x") or sound.ndim != 2:
            raise InputError("attribute needs a grid (y, x) as its x, and no cells in its y")
        sample = corrkit.sample_of(video)
        sample = corrkit.across_anchors(sample, middle := len(sample) // 2)
        heard = sound.sel(time=sample["time"], method="nearest").to_numpy()
        fitted = measure.fit(sample.to_numpy().reshape(len(sample), -1), heard)
        state = {key: value[0] for key, value in fitted.state.items()}
        grid = {dim: sample[dim].to_numpy() for dim in "yx"}
        signed = state["x_weights"].reshape(*sample.shape[1:], -1)
        sizes = sample[middle, ..., 0].copy(data=np.linalg.norm(signed, axis=(2, 3)))
        weights = xr.DataArray(corrkit.on_picture(sizes).to_numpy(), grid)

        flow, pixels = (
            corrkit.sample_of(_stream(job, chain.model_copy(update={"steps": chain.steps[:1]})))
            for chain in chains
        )
        changes = {
            "pixel_deviation": pixels.std("time").mean("feature"),
            "flow_energy": (flow[..., :2].astype(np.float32) ** 2).sum("feature").mean("time"),
        }
        maps = {name: v.reindex(grid, method="nearest") for name, v in changes.items()}
        job.save(
            xr.Dataset(
                {
                    "weights": weights,
                    "video_weights": (("y", "x", "feature", "unit"), signed),
                    "sound_weights": (("coefficient", "unit"), state["y_weights"]),
                    **maps,
                }
            )
        )
        fitted.save(job.folder / "projection.npz")
        peak, frame = (
            _peak(weights),
            pixels.sel(time=sample["time"][middle], method="nearest").mean("feature"),
        )
        learnt = f"weights_on_{'pixels' if self.pixels else 'flow'}"
        _draw(job, {"frame": frame, **changes, learnt: weights})

        information, found = float(state["information"]), bool(fitted.beats_chance()[0])
        values: dict[str, Any] = {"found": found, "information": information, "peak": peak}
        place = f"The weights peak at x {peak[0]:.2f}, y {peak[1]:.2f}"
        verdict = "and carry" if found else "but may be chance: they carry only"
        sentence = f"{place}, {verdict} {information:.3f} nats about the sound on held-out frames."
        return Answer(sentence, values, "attribution.png")


def _stream(job: Job, chain: Chain) -> xr.DataArray:
    """Of a long recording only a sample is read, so its frames are not worth caching."""
    return job.stream(chain, cached=len(job.clock) <= _CACHED_FRAMES)


def _sound(job: Job) -> xr.DataArray:
    """A WAV file has no start time: one as long as the video's own sound starts when that does."""
    chain = job.recipe.y
    sound = _stream(job, chain)
    with contextlib.suppress(InputError):  # the video may have no sound of its own
        given, own = job.open(chain), job.open(Chain(modality=chain.modality))
        late = own.start - given.start
        if late and abs(own.stop - given.stop - late) < 1 / own.rate:
            return sound.assign_coords(time=sound["time"] + late)
    return sound


def _peak(weights: xr.DataArray) -> list[float]:
    power = corrkit.blur(weights.to_numpy() ** 2, [_BLUR * max(weights.shape)] * 2, average=True)
    return corrkit.peak_of(weights.copy(data=power))


def _draw(job: Job, panels: dict[str, xr.DataArray]) -> None:
    from matplotlib.figure import Figure

    rows, columns = panels["frame"].shape
    scale = 9 / max(rows, columns)
    figure = Figure((columns * scale, rows * scale + 0.6), layout="constrained")
    for axes, (name, image) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        colours = "gray" if name == "frame" else "inferno"
        axes.imshow(image, colours, vmin=0, vmax=float(image.quantile(0.999)) or 1.0)
        axes.set_title(name.replace("_", " ").capitalize())
        axes.set_axis_off()
    figure.savefig(job.folder / "attribution.png", dpi=100)
