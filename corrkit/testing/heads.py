"""The contract of a head."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path

import xarray as xr

from corrkit import engine
from corrkit.cache import Cache
from corrkit.interfaces.head import Answer
from corrkit.job import Job
from corrkit.recipes.loading import RecipeSource, load_recipe
from corrkit.recipes.model import Recipe
from corrkit.sources import absolute, stamp
from corrkit.testing.promises import check_component, junk_like, promise, require, sent

_CORE_KEYS = {"input", "output", "recipe", "answer", "error", "corrkit"}


def check_head(recipe: RecipeSource, source: str | os.PathLike[str]) -> None:
    """Check a recipe's head: its answer is well formed, and the same on any worker.

    Parameters
    ----------
    recipe : str, path, mapping or Recipe
        As for `corrkit.load_recipe`.
    source : str or path
        A small recording. It is analysed twice, in a temporary folder.
    """
    chosen, name = load_recipe(recipe), absolute(source)
    head, before = chosen.head, stamp(name)
    check_component(head)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache.at(Path(scratch, "cache"))

        def answered(recipe: Recipe, source: str, workers: int) -> tuple[Answer, Path]:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            with engine.Setting("threads" if workers > 1 else "sync", workers).applied():
                return recipe.head.answer(Job(recipe, source, folder, cache)), folder

        with promise(head, "answer must give an Answer with a sentence"):
            answer, folder = answered(chosen, name, workers=1)
            require(isinstance(answer, Answer), f"it gave a {type(answer).__name__}")
            require(answer.sentence.strip(), "the sentence is empty")
        with promise(head, "its values must fit in a line of JSON"):
            line = _as_json(answer)
            taken = _CORE_KEYS & set(answer.values)
            require(not taken, f"the keys {sorted(taken)} are corrkit's own")
        with promise(head, "its files and charts must be usable"):
            _require_usable(answer, folder)
        with promise(head, "it must leave its input unchanged"):
            require(stamp(name) == before, "the file was written to")
        with promise(head, "a pickled copy with other workers must give the same answer"):
            again = _as_json(answered(sent(chosen), name, workers=2)[0])
            require(again == line, f"{line} became {again}")
        with promise(head, "a file it cannot use must raise InputError"), junk_like(name) as junk:
            answered(chosen, junk, workers=1)


def _as_json(answer: Answer) -> str:
    return json.dumps([answer.sentence, answer.values], default=lambda value: value.tolist())


def _require_usable(answer: Answer, folder: Path) -> None:
    require(not (folder / "summary.json").exists(), "summary.json is corrkit's to write")
    if answer.picture is not None:
        require((folder / answer.picture).is_file(), f"it did not write {answer.picture}")
    for chart in answer.charts:
        require(len(chart.x) == len(chart.y), f"x and y of {chart.title!r} differ in length")
    if (store := folder / "result.zarr").exists():
        with xr.open_zarr(store, consolidated=False, chunks=None) as result:
            require("recipe" in result.load().attrs, "result.zarr was not written by job.save")
