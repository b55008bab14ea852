"""One unit of an archive's work: a recipe on a recording, from the check for an earlier result
to the files in place."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
import os
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corrkit import engine, sources
from corrkit.archive.folder import Folder, Summary, locked, safe_name
from corrkit.cache import Cache
from corrkit.errors import CorrkitError
from corrkit.fingerprints import code_of, digest
from corrkit.interfaces.head import Answer
from corrkit.job import FORMAT_VERSION, Job
from corrkit.recipes.model import Recipe

_log = logging.getLogger("corrkit")


def cause_of(error: BaseException) -> str:
    """An error in one line."""
    if isinstance(error, OSError) and error.strerror:
        cause = error.strerror.lower() + (f": {error.filename}" if error.filename else "")
    else:
        cause = (
            str(error) if isinstance(error, CorrkitError) else f"{type(error).__name__}: {error}"
        )
    return " ".join(cause.split())


def _plain(values: Any) -> Any:
    """Values as JSON holds them: NumPy's become Python's, and NaN becomes null."""
    text = json.dumps(values, default=lambda value: value.tolist())
    return json.loads(text, parse_constant=lambda _: None)


@dataclass(frozen=True)
class Order:
    """What to analyse and where the result goes. It is sent whole to a worker."""

    recipe: Recipe
    given: str
    """The input as the user wrote it."""
    source: str
    folder: Folder
    cache: Cache
    code: str
    """A digest of the code, so that a result of other code is not taken as finished."""

    @classmethod
    def all_of(cls, recipe: Recipe, inputs: list[str], out: str, cache: Cache) -> list[Order]:
        """An order for each input. Other inputs or settings never share a folder."""
        settings, code = recipe.describe(), digest(code_of(recipe))
        orders = []
        for given in inputs:
            source = sources.absolute(given)
            same_file = source if sources.is_url(source) else os.path.normpath(source)
            stem = safe_name(Path(sources.file_name(same_file)).stem, 80) or "recording"
            name = f"{stem}-{safe_name(recipe.name, 60)}-{digest(same_file, settings)[:10]}"
            orders.append(cls(recipe, given, source, Folder(out, name), cache, code))
        return orders

    @property
    def _sources(self) -> list[str]:
        return [self.source, *(chain.source for chain in self.recipe.chains if chain.source)]

    def finished(self) -> Summary | None:
        """The earlier result, if it is whole and nothing that it rests on has changed."""
        summary = self.folder.summary()
        if summary is None or "error" in summary or summary["corrkit"]["code"] != self.code:
            return None
        stamps: dict[str, str] = summary["corrkit"]["stamps"]
        real = {sources.shown(source): source for source in self._sources}
        with contextlib.suppress(Exception):  # the analysis will meet it again, and name it
            now = {name: digest(sources.stamp(real.get(name, name))) for name in stamps}
            return summary if now == stamps else None
        return None

    def carry_out(self) -> Summary:
        """Analyse the recording unless that is done. Whatever goes wrong becomes its result."""
        try:
            with locked(self.folder.out, self.folder.name):
                return self.finished() or self._analyse()
        except Exception as error:
            _log.debug("%s failed", sources.shown(self.given), exc_info=True)
            return self.failed(error)

    def failed(self, error: BaseException) -> Summary:
        """Note a failure, unless that would destroy an earlier result."""
        shown = sources.shown(self.given)
        cause = cause_of(error)
        for source in self._sources:
            cause = cause.replace(source, sources.shown(source))
        details = {"files": [], "lost_worker": isinstance(error, BrokenExecutor)}
        summary = self._summary({"error": f"{shown}: {cause}"}, details)
        with contextlib.suppress(Exception), locked(self.folder.out, self.folder.name):
            earlier = self.folder.summary()
            if earlier is None or "error" in earlier:
                with self.folder.workbench() as bench:
                    self.folder.publish(bench, summary)
        return summary

    def _analyse(self) -> Summary:
        with self.folder.workbench() as bench, engine.serial_libraries():
            job = Job(self.recipe, self.source, bench, self.cache)
            answer: Answer = self.recipe.head.answer(job)
            details = {
                "files": sorted(file.name for file in bench.iterdir()),
                "stamps": {sources.shown(name): stamp for name, stamp in job.stamps.items()},
                "picture": answer.picture,
                "charts": [dataclasses.asdict(chart) for chart in answer.charts],
            }
            summary = self._summary({"answer": answer.sentence, **answer.values}, details)
            self.folder.publish(bench, summary)
        return summary

    def _summary(self, outcome: dict[str, Any], details: dict[str, Any]) -> Summary:
        about = {"input": sources.shown(self.given), "recipe": self.recipe.name}
        own = {"format": FORMAT_VERSION, "code": self.code, **details}
        summary: Summary = _plain({**about, **outcome, "corrkit": own})
        return summary
