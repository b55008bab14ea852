"""The contract of a head."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkit.batch.job import Job
from corrkit.errors import InputError
from corrkit.execution import scheduling
from corrkit.execution.cache import Cache
from corrkit.interfaces.head import Answer
from corrkit.io.sources import absolute, stamp
from corrkit.recipes.loading import RecipeSource, load_recipe
from corrkit.recipes.model import Recipe
from corrkit.testing.assertions import (
    check_component,
    promise,
    require,
    require_refusal,
    sent,
    small_blocks,
)

_BLOCKS = 4
_CORE_KEYS = {"input", "output", "recipe", "answer", "error", "corrkit"}


def check_head(recipe: RecipeSource, source: str | os.PathLike[str]) -> None:
    """Check a recipe's head: its answer is well formed, and the same on any worker.

    Parameters
    ----------
    recipe : str, path, mapping or Recipe
        As for `corrkit.load_recipe`.
    source : str or path
        A small recording. It is analysed three times, in a temporary folder.
    """
    chosen, name = load_recipe(recipe), absolute(source)
    head, before = chosen.head, stamp(name)
    check_component(head)
    with tempfile.TemporaryDirectory() as scratch:

        def answered(recipe: Recipe, source: str, workers: int) -> tuple[Answer, Path]:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            cache = Cache.at(tempfile.mkdtemp(dir=scratch))
            with scheduling.ExecutionConfig(
                "threads" if workers > 1 else "sync", workers
            ).applied():
                return recipe.head.answer(Job(recipe, source, folder, cache)), folder

        with promise(head, "answer must give an Answer with a sentence"):
            answer, folder = answered(chosen, name, workers=1)
            require(isinstance(answer, Answer), f"it gave a {type(answer).__name__}")
            require(answer.sentence.strip(), "the sentence is empty")
        with promise(head, "its values must fit in a line of JSON"):
            line = _as_json(answer)
            taken = _CORE_KEYS & set(answer.values)
            require(not taken, f"the keys {sorted(taken)} are corrkit's own")
        with promise(head, "it must give a verdict just if it sets gives_verdict"):
            require(bool(answer.verdict) == head.gives_verdict, f"it gave {answer.verdict}")
        with promise(head, "its files and charts must be usable"):
            _require_usable(answer, folder)
        with promise(head, "it must leave its input unchanged"):
            require(stamp(name) == before, "the file was written to")
        with promise(head, "a pickled copy with other workers must give the same answer"):
            with small_blocks(
                _block_bytes(Job(chosen, name, folder, Cache.at(Path(scratch, "probe"))))
            ):
                alone, shared = (_as_json(answered(sent(chosen), name, n)[0]) for n in (1, 2))
            require(shared == alone, f"{alone} became {shared}")
        with promise(head, "its answer must not depend on the size of blocks"):
            require(_alike(json.loads(alone)[1], json.loads(line)[1]), f"{line} became {alone}")
        with promise(head, "a file it cannot use must raise InputError"):
            require_refusal(name, lambda junk: answered(chosen, junk, workers=1))


def _block_bytes(job: Job) -> int:
    """A size at which the streams of this recording are cut into several blocks."""
    first = job.recipe.head.jobs(job)[0]
    try:
        return max(1, int(first.x.nbytes + first.y.nbytes) // _BLOCKS)
    except InputError:  # the head does not use the recipe's streams
        return scheduling.BLOCK_BYTES


def _alike(a: Any, b: Any) -> bool:
    """Whether two values from JSON are equal, but for rounding."""
    if isinstance(a, dict) and isinstance(b, dict):
        return _alike(sorted(a.items()), sorted(b.items()))
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_alike, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return bool(np.isclose(a, b, rtol=1e-3, atol=1e-3, equal_nan=True))
    return bool(a == b)


def _as_json(answer: Answer) -> str:
    return json.dumps([answer.sentence, answer.values], default=lambda value: value.tolist())


def _require_usable(answer: Answer, folder: Path) -> None:
    require(not (folder / "summary.json").exists(), "summary.json is corrkit's to write")
    clips = (name for preview in answer.previews for name in (preview.before, preview.after))
    for name in filter(None, (answer.picture, *clips)):
        require((folder / name).is_file(), f"it did not write {name}")
    for interval in answer.timeline:
        require(interval.start <= interval.end, f"{interval.label!r} ends before it starts")
    for chart in answer.charts:
        require(len(chart.x) == len(chart.y), f"x and y of {chart.title!r} differ in length")
    if (store := folder / "result.zarr").exists():
        with xr.open_zarr(store, consolidated=False, chunks=None) as result:
            require("recipe" in result.load().attrs, "result.zarr was not written by job.save")
