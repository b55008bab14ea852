"""A recording's folder of results: whole or absent, and never at the cost of somebody's files."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from corrkit.errors import InputError
from corrkit.sources import is_url, locate

Summary = dict[str, Any]

SUMMARY = "summary.json"
_OURS = ".corrkit-files"  # lists what corrkit wrote, and so may replace
_WORK = ".corrkit"


def safe_name(text: str, most: int) -> str:
    """Text cut down to what every file system and URL takes in a name."""
    return re.sub(r"[^\w.-]+", "_", text).encode()[:most].decode(errors="ignore").strip("._-")


def write_whole(target: str, content: bytes) -> None:
    """Replace a file in one step."""
    filesystem, path = locate(target)
    if is_url(target):
        filesystem.pipe_file(path, content)
        return
    draft = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(out: str, name: str) -> Iterator[None]:
    """Keep other runs out of one part of a local folder. The lock dies with its process."""
    if is_url(out):
        yield
        return
    Path(out, _WORK).mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(Path(out, _WORK, f"{name}.lock")):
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
    def workbench(self) -> Iterator[Path]:
        """An empty local folder, on the same disk if it can be. Hold the lock while it is used."""
        if is_url(self.out):
            with tempfile.TemporaryDirectory(prefix="corrkit-") as folder:
                yield Path(folder)
            return
        bench = Path(self.out, _WORK, self.name)
        shutil.rmtree(bench, ignore_errors=True)  # what a killed run left
        bench.mkdir(parents=True)
        try:
            yield bench
        finally:
            shutil.rmtree(bench, ignore_errors=True)

    def publish(self, bench: Path, summary: Summary) -> None:
        """Move the files of `bench` here. The summary comes last, and marks the result whole."""
        filesystem, path = locate(self.path)
        names = [*summary["corrkit"]["files"], SUMMARY]
        ledger = f"{path}/{_OURS}"
        ours = json.loads(filesystem.cat_file(ledger)) if filesystem.exists(ledger) else []
        for name in names:
            if name not in ours and filesystem.exists(f"{path}/{name}"):
                raise InputError(f"{self.path}/{name} exists and is not corrkit's; move it away")
        filesystem.makedirs(path, exist_ok=True)
        write_whole(f"{self.path}/{_OURS}", json.dumps(sorted({*ours, *names})).encode())
        for name in sorted(ours, key=lambda name: name != SUMMARY):
            if name == os.path.basename(name) and name.strip("."):
                self._discard(name, bench)
        for name in names[:-1]:
            self._move_in(bench / name)
        write_whole(f"{self.path}/{SUMMARY}", json.dumps(summary, indent=1).encode())
        if set(ours) - set(names):
            write_whole(f"{self.path}/{_OURS}", json.dumps(names).encode())

    def _discard(self, name: str, bench: Path) -> None:
        filesystem, path = locate(f"{self.path}/{name}")
        if not filesystem.exists(path):
            return
        if is_url(self.out):
            for file in sorted(filesystem.find(path), key=lambda file: file.count("/")):
                filesystem.rm_file(file)
        else:
            Path(path).rename(bench / f".old-{name}")

    def _move_in(self, item: Path) -> None:
        filesystem, path = locate(self.path)
        if not is_url(self.out):
            item.rename(Path(path, item.name))
            return
        # A store's root metadata goes last: until then the store does not open.
        files = [file for file in item.rglob("*") if file.is_file()] if item.is_dir() else [item]
        for file in sorted(files, key=lambda file: -len(file.parts)):
            filesystem.put_file(str(file), f"{path}/{file.relative_to(item.parent).as_posix()}")
