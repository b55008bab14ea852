"""One unit of a batch: a recipe on a recording, from the check for a result to its files."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
import os
import traceback
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corrkit.batch.folder import Folder, Summary, locked, safe_name
from corrkit.batch.job import Job
from corrkit.batch.recording import Recording
from corrkit.batch.signals import stamp_files, stamp_of
from corrkit.batch.store import FORMAT_VERSION
from corrkit.errors import CorrkitError
from corrkit.execution import scheduling
from corrkit.execution.cache import Cache
from corrkit.execution.fingerprints import Installation, code_of, digest
from corrkit.interfaces.component import files_in
from corrkit.interfaces.head import Answer, Column, Head
from corrkit.io import sources
from corrkit.io.secrets import each_text, redacted, redacted_error, shown, unsigned
from corrkit.plugin.hooks import Entry
from corrkit.plugin.registry import noting_uses, restore
from corrkit.recipes.model import Recipe

_log = logging.getLogger("corrkit")


def _cause_of(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower() + (f": {error.filename}" if error.filename else "")
    return str(error) if isinstance(error, CorrkitError) else f"{type(error).__name__}: {error}"


def _plain(values: Any) -> Any:
    """Values as JSON holds them: NumPy's become Python's, and NaN becomes null."""
    text = json.dumps(values, default=lambda value: value.tolist())
    return json.loads(text, parse_constant=lambda _: None)


def _for_review(head: Head, columns: tuple[Column, ...], answer: Answer) -> dict[str, Any]:
    """All that the tables and the report need, so that they are made without the head."""
    lists: dict[str, Any] = {
        key: getattr(answer, key) for key in ("charts", "timeline", "previews")
    }
    lists["columns"] = columns
    tables = {key: [dataclasses.asdict(item) for item in items] for key, items in lists.items()}
    return {"picture": answer.picture, "severity": answer.severity, "points": head.points, **tables}


def _stamp_name(source: str) -> str:
    """A file's name in a summary: with no secret, but unlike that of any other file."""
    name = shown(source)
    return name if name == source else f"{name}#{digest(unsigned(source))[:10]}"


@dataclass(frozen=True)
class Task:
    """What to analyse and where the result goes. It is sent whole to a worker."""

    recipe: Recipe
    recording: Recording
    folder: Folder
    cache: Cache

    @classmethod
    def of(cls, recipe: Recipe, recording: Recording, out: str, cache: Cache) -> Task:
        """The task for a recording. Other inputs or settings never share its folder."""
        recipe, file = recording.bind(recipe), recording.file or recording.id
        same_file = file if sources.is_url(file) else os.path.normpath(file)
        identity: list[Any] = [same_file, recipe.describe()]
        stem = Path(sources.file_name(same_file)).stem
        if sources.absolute(recording.id) != file:
            stem, identity = shown(recording.id), [*identity, recording.id]
        name = f"{safe_name(stem, 80) or 'recording'}-{safe_name(redacted(recipe.name), 60)}"
        key = digest(*each_text(unsigned, identity))
        return cls(recipe, recording, Folder(out, f"{name}-{key[:10]}"), cache)

    @property
    def label(self) -> str:
        """The input's name, less any secret."""
        return shown(self.recording.id)

    @property
    def _files(self) -> list[str]:
        named = (sources.absolute(name) for _, name in files_in(self.recipe))
        return [*filter(None, [self.recording.file]), *named]

    @property
    def _addresses(self) -> list[str]:
        return [self.recording.id, *self._files, self.folder.out, self.cache.root]

    def cause_of(self, error: BaseException) -> str:
        """An error in one line, with no secret."""
        return " ".join(redacted_error(_cause_of(error), self._addresses).split())

    def job(self, folder: Path) -> Job:
        """The job that writes into this folder."""
        return Job(self.recipe, self.recording, folder, self.cache)

    @property
    def columns(self) -> tuple[Column, ...]:
        """What the report's table shows of the answer."""
        return self.recipe.head.columns

    def answer(self, job: Job) -> Answer:
        """Do the analysis itself."""
        return self.recipe.head.answer(job)

    def finished(self) -> Summary | None:
        """The earlier result, if it is whole and nothing that it rests on has changed."""
        summary = self.folder.summary()
        if summary is None or "error" in summary:
            return None
        own, real = summary["corrkit"], {_stamp_name(file): file for file in self._files}
        with contextlib.suppress(Exception):  # the analysis will meet it again, and name it
            code = code_of(self.recipe, used=map(tuple, own["used"]))
            stamps = {name: stamp_of(real.get(name, name)) for name in own["stamps"]}
            return summary if (code, stamps) == (own["code"], own["stamps"]) else None
        return None

    def run(self) -> Summary:
        """Analyse the recording unless that is done. Whatever goes wrong becomes its result."""
        try:
            with locked(self.folder.out, self.folder.name):
                return self.finished() or self._analyse()
        except Exception as error:
            trace = redacted_error(traceback.format_exc(), self._addresses)
            _log.debug("%s failed\n%s", self.label, trace)
            return self.failed(error)

    def run_alone(self, registered: list[Entry], installation: Installation | None) -> Summary:
        """Run within one worker, given what the calling process has registered and installed."""
        restore(registered)
        if installation:
            installation.check()
        with scheduling.ExecutionConfig("sync", workers=1).applied():
            return self.run()

    def failed(self, error: BaseException) -> Summary:
        """Record a failure. An earlier result keeps its files, but no longer counts as current."""
        details = {"files": [], "lost_worker": isinstance(error, BrokenExecutor)}
        summary = self._summary({"error": f"{self.label}: {self.cause_of(error)}"}, details)
        # Whoever holds the lock, such as a worker that lost its scheduler, will write the summary.
        with contextlib.suppress(Exception), locked(self.folder.out, self.folder.name, wait=False):
            if self.finished() is None:  # another run may have done it meanwhile
                self.folder.record_failure(summary)
        return summary

    def _analyse(self) -> Summary:
        with self.folder.staging() as staging, scheduling.serial_libraries():
            job, head = self.job(staging), self.recipe.head
            stamp_files(job.stamps, head, self.recipe.measure, folders=False)
            with noting_uses() as used:
                answer = self.answer(job)
            for _, name in files_in([head, self.recipe.measure]):
                # Of a folder, the files that the head said it read are enough.
                folder = sources.absolute(name)
                if not any(Path(file).is_relative_to(folder) for file in job.stamps):
                    job.stamps[folder] = stamp_of(folder)
            details = {
                "files": sorted(file.name for file in staging.iterdir()),
                "stamps": {_stamp_name(name): stamp for name, stamp in job.stamps.items()},
                "code": code_of(self.recipe, used=used),
                "used": sorted(used),
                **_for_review(head, self.columns, answer),
            }
            verdict = {"verdict": answer.verdict} if answer.verdict else {}
            summary = self._summary(
                {"answer": answer.sentence, **answer.values, **verdict}, details
            )
            self.folder.publish(staging, summary)
            job.tidy()
        return summary

    def _summary(self, outcome: dict[str, Any], details: dict[str, Any]) -> Summary:
        about = {"input": self.label, "recipe": self.recipe.name}
        own = {"format": FORMAT_VERSION, **details}
        summary: Summary = redacted(_plain({**about, **outcome, "corrkit": own}), self._addresses)
        if "stamps" in own:  # their names hold no secret, and must stay distinct
            summary["corrkit"]["stamps"] = own["stamps"]
        return summary
