"""A recording's folder of results, which is either whole or has no summary."""

from __future__ import annotations

import contextlib
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from corrkit.io.files import claim_files, list_files, listed_files, write_bytes
from corrkit.io.sources import is_url, locate

Summary = dict[str, Any]

SUMMARY = "summary.json"
WORK = ".corrkit"


def safe_name(text: str, most: int) -> str:
    """Text cut down to what every file system and URL takes in a name."""
    return re.sub(r"[^\w.-]+", "_", text).encode()[:most].decode(errors="ignore").strip("._-")


@contextlib.contextmanager
def locked(out: str, name: str, wait: bool = True) -> Iterator[None]:
    """Keep other runs out of one part of a local folder. The lock dies with its process."""
    if is_url(out):
        yield
        return
    Path(out, WORK).mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(Path(out, WORK, f"{name}.lock"), timeout=-1 if wait else 0):
        yield


@dataclass(frozen=True)
class Folder:
    """The folder `name` in `out`, an absolute path or a URL."""

    out: str
    name: str

    @property
    def path(self) -> str:
        """Where it is."""
        return f"{self.out}/{self.name}"

    def summary(self) -> Summary | None:
        """What a finished analysis left here, if there is one and its files are all there."""
        filesystem, path = locate(self.path)
        try:
            summary: Summary = json.loads(filesystem.cat_file(f"{path}/{SUMMARY}"))
            whole = all(filesystem.exists(f"{path}/{name}") for name in summary["corrkit"]["files"])
        except Exception:  # absent, unreachable, or not corrkit's
            return None
        return summary if whole else None

    @contextlib.contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty local folder, on the same disk if it can be. Hold the lock while it is used."""
        if is_url(self.out):
            with tempfile.TemporaryDirectory(prefix="corrkit-") as folder:
                yield Path(folder)
            return
        staging = Path(self.out, WORK, self.name)
        shutil.rmtree(staging, ignore_errors=True)  # what a killed run left
        staging.mkdir(parents=True)
        try:
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def publish(self, staging: Path, summary: Summary) -> None:
        """Move the files of `staging` here. The summary comes last, and marks the result whole."""
        names, earlier = summary["corrkit"]["files"], listed_files(self.path)
        claim_files(self.path, [*names, SUMMARY])
        for name in sorted(earlier, key=lambda name: name != SUMMARY):
            self._discard(name, staging)
        for name in names:
            self._move_in(staging / name)
        self._write(summary)
        if set(earlier) - {*names, SUMMARY}:
            list_files(self.path, [*names, SUMMARY])

    def record_failure(self, summary: Summary) -> None:
        """Write a failure's summary. That of an earlier result is kept within it."""
        if earlier := self.summary():
            kept = earlier["corrkit"].get("earlier") if "error" in earlier else earlier
            summary = summary | {"corrkit": summary["corrkit"] | {"earlier": kept}}
        claim_files(self.path, [SUMMARY])
        self._write(summary)

    def _write(self, summary: Summary) -> None:
        write_bytes(f"{self.path}/{SUMMARY}", json.dumps(summary, indent=1).encode())

    def _discard(self, name: str, staging: Path) -> None:
        filesystem, path = locate(f"{self.path}/{name}")
        if not filesystem.exists(path):
            return
        if is_url(self.out):
            for file in sorted(filesystem.find(path), key=lambda file: file.count("/")):
                filesystem.rm_file(file)
        else:
            Path(path).rename(staging / f".old-{name}")

    def _move_in(self, item: Path) -> None:
        filesystem, path = locate(self.path)
        if not is_url(self.out):
            item.rename(Path(path, item.name))
            return
        # A store's root metadata goes last: until then the store does not open.
        files = [file for file in item.rglob("*") if file.is_file()] if item.is_dir() else [item]
        for file in sorted(files, key=lambda file: -len(file.parts)):
            filesystem.put_file(str(file), f"{path}/{file.relative_to(item.parent).as_posix()}")
