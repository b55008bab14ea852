"""Run recipes over a data set with fixations, and write the paper's table and figure for it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import corrkit
from corrkit import InputError, Recipe, UsageError
from corrkit.cli import say
from corrkit_gaze.evaluation import METRICS, clip_summary, frame_metrics, overall_summary
from corrkit_gaze.fixations import Fixations, find_fixations, is_video, read_fixations
from corrkit_gaze.head import Gaze

_HEADINGS = {"sauc": "sAUC", "cc": "CC", "nss": "NSS"}


def clips_in(data: Path) -> dict[Path, Path]:
    """Each recording of a data set, with its fixations."""
    if not data.is_dir():
        raise UsageError(f"{data}: no such folder")
    if (data / "video_frames").is_dir():
        sets = sorted((data / "video_frames").glob("[!.]*/"))
        if len(sets) != 1:
            raise UsageError(f"give one of the data sets: {', '.join(map(str, sets)) or 'none'}")
        data = sets[0]
    if data.parent.name == "video_frames":
        place, recordings = data.parents[1], sorted(data.glob("[!.]*/"))
    else:
        place, recordings = data, list(filter(is_video, sorted(data.glob("[!.]*"))))
    clips = {clip: found for clip in recordings if (found := find_fixations(place, clip))}
    if not clips:
        raise UsageError(
            f"{data} holds no video with NAME.fixations.csv beside it, and no STAViS annotations"
        )
    for clip in sorted(set(recordings) - set(clips)):
        say(f"{clip}: left out, as it has no fixations", error=True)
    return clips


@dataclass
class Study:
    """A data set, and the folder in which its runs and results are kept."""

    fixations: dict[str, Fixations]
    out: Path
    control: bool
    workers: int | None
    same_clip: bool
    failed: set[str] = field(default_factory=set)

    @classmethod
    def of(
        cls, data: Path, out: Path, control: bool, workers: int | None, same_clip: bool = False
    ) -> Study:
        """Read all the fixations, so that a bad file is named before any long work."""
        study = cls({}, out.expanduser(), control, workers, same_clip)
        for clip, file in clips_in(Path(os.path.abspath(data.expanduser()))).items():
            try:
                video = corrkit.modality("video").open(str(clip))
                study.fixations[str(clip)] = read_fixations(file, video)
            except InputError as error:
                study._fail(str(clip), f"{clip}: {error}")
        return study

    def reserve(self, *names: str) -> list[Path]:
        """The paths of files to write. Refuses any that corrkit did not write itself."""
        corrkit.claim_files(self.out, names)
        return [self.out / name for name in names]

    def scores(self, key: str, recipes: dict[Any, Recipe]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The metrics of each recipe and sound: for each clip, and overall.

        A clip that fails with any recipe is left out of all, so that the rows compare.
        """
        rows = []
        for label, recipe in recipes.items():
            for sound, variant in self._variants(recipe).items():
                say(f"Running {key} {label}, {sound} sound", error=True)
                labels = {key: label, "sound": sound}
                rows += [labels | row for row in self._clip_scores(variant)]
        clips = pd.DataFrame([row for row in rows if row["clip"] not in self.failed])
        if clips.empty:
            raise InputError("no clip could be scored")
        overall = [
            {key: label, "sound": sound, "clips": len(group), **overall_summary(group)}
            for (label, sound), group in clips.groupby([key, "sound"], sort=False)
        ]
        clips["clip"] = [Path(clip).name for clip in clips["clip"]]
        return clips, pd.DataFrame(overall)

    def _variants(self, recipe: Recipe) -> dict[str, Recipe]:
        assert isinstance(recipe.head, Gaze)
        if not (self.control and recipe.head.sound):
            return {"own": recipe}
        backwards = corrkit.modality("reversed", of=recipe.y.modality or "audio")
        y = recipe.y.model_copy(update={"modality": backwards})
        return {"own": recipe, "reversed": recipe.model_copy(update={"y": y})}

    def _clip_scores(self, recipe: Recipe) -> list[dict[str, Any]]:
        if not (clips := [clip for clip in self.fixations if clip not in self.failed]):
            return []
        results, rows = corrkit.run(recipe, clips, self.out / "runs", workers=self.workers), []
        for result in results.to_dict("records"):
            clip = result["input"]
            if isinstance(result["error"], str):
                self._fail(clip, result["error"])
                continue
            others = [some for name, some in self.fixations.items() if name != clip]
            store = Path(result["output"], "result.zarr")
            saliency = xr.open_zarr(store, consolidated=False, chunks=None)["saliency"]
            try:
                frames = frame_metrics(
                    saliency, self.fixations[clip], None if self.same_clip else others
                )
                rows.append({"clip": clip, "frames": len(frames), **clip_summary(frames)})
            except (InputError, OSError) as error:
                self._fail(clip, f"{clip}: {error}")
        return rows

    def _fail(self, clip: str, cause: str) -> None:
        self.failed.add(clip)
        say(cause, error=True)


def _write(path: Path, table: pd.DataFrame) -> None:
    corrkit.write_csv(path, table.to_dict("records"), list(table))


def write_table(study: Study, names: list[str]) -> None:
    """Write ``table.md``, ``table.csv`` and ``clips.csv``, and show the first."""
    recipes = {name: corrkit.load_recipe(name, default="gaze") for name in names}
    page, table, by_clip = study.reserve("table.md", "table.csv", "clips.csv")
    clips, overall = study.scores("recipe", recipes)
    _write(by_clip, clips)
    _write(table, overall)
    lines = [["Recipe", "Sound", *_HEADINGS.values()], ["---"] * 5]
    for row in overall.to_dict("records"):
        figures = [
            f"{row[m]:.3f} ({row[f'{m}_low']:.2f} to {row[f'{m}_high']:.2f})" for m in METRICS
        ]
        known = [figure.removesuffix(" (nan to nan)") for figure in figures]
        lines.append([f"`{row['recipe']}`", row["sound"], *known])
    alone = study.same_clip or len(study.fixations) < 2
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines) + (
        f"\n\nMeans over {overall['clips'][0]} clips, with 95% bootstrap intervals. sAUC's "
        f"negatives come from {'the same clip' if alone else 'the other clips'}.\n"
    )
    with corrkit.replacing(page) as file:
        file.write(text.encode())
    for line in (*text.splitlines(), f"The results are in {study.out}"):
        say(line)


def draw_windows(study: Study, name: str, windows: list[int]) -> None:
    """Write ``window.png`` and ``window.csv``: NSS against the frames in a window."""
    from matplotlib.figure import Figure

    recipes = {size: corrkit.load_recipe(name, {"window": size}, "gaze") for size in windows}
    if windows[0] < (least := recipes[windows[0]].measure.shortest_window):
        raise UsageError(f"a window must hold at least {least} frames")
    picture, table = study.reserve("window.png", "window.csv")
    _, overall = study.scores("window", recipes)
    _write(table, overall)
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for sound, curve in overall.groupby("sound"):
        axes.plot(curve["window"], curve["nss"], ".-", label=f"{sound} sound")
        axes.fill_between(curve["window"], curve["nss_low"], curve["nss_high"], alpha=0.15)
    own = overall[overall["sound"] == "own"]
    best = own.iloc[int(own["nss"].argmax())]
    axes.plot(best["window"], best["nss"], "o", color="red", fillstyle="none", markersize=11)
    axes.set(xlabel="N, the frames in a window", ylabel="NSS, with its 95% interval")
    axes.set_title(recipes[windows[0]].name, parse_math=False)
    axes.legend()
    figure.savefig(picture, dpi=150)
    say(f"NSS is highest, {best['nss']:.2f}, at N = {best['window']}. See {picture}")
