"""Write files in one step, and never over a file that corrkit did not write."""

from __future__ import annotations

import contextlib
import io
import json
import os
import posixpath
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from corrkit.errors import UsageError
from corrkit.io.sources import absolute, is_url, locate, shown

MANIFEST = ".corrkit-files"
"""A JSON list of the files in its folder that corrkit wrote."""

# Files that stand among the user's own say within their first bytes who wrote them.
_MARKS = b"input,recipe,output", b'<meta name="generator" content="corrkit">', b"corrkit.npy"
_HEAD_BYTES = 200


@contextlib.contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Write a file that takes the place of `target` only once it is whole.

    Parameters
    ----------
    target : str or path
        A path or URL. Its folder is made if need be.

    Yields
    ------
    binary file
    """
    filesystem, path = locate(name := absolute(target))
    if is_url(name):
        yield (content := io.BytesIO())
        filesystem.pipe_file(path, content.getvalue())
        return
    draft = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(target: str | os.PathLike[str], content: bytes) -> None:
    """Replace a file's content in one step."""
    with replacing(target) as file:
        file.write(content)


def listed_files(folder: str) -> list[str]:
    """The names in a folder's manifest."""
    filesystem, path = locate(f"{folder}/{MANIFEST}")
    try:
        names = json.loads(filesystem.cat_file(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return []
    plain = (n for n in names if isinstance(n, str)) if isinstance(names, list) else ()
    return [name for name in plain if name == os.path.basename(name) and name.strip(".")]


def list_files(folder: str, names: Iterable[str]) -> None:
    """Write a folder's manifest."""
    write_bytes(f"{folder}/{MANIFEST}", json.dumps(sorted(set(names))).encode())


def is_ours(target: str | os.PathLike[str]) -> bool:
    """Whether corrkit wrote a file: its folder's manifest lists it, or it begins with a mark."""
    filesystem, path = locate(name := absolute(target))
    folder, file = posixpath.split(name) if is_url(name) else os.path.split(name)
    if file in listed_files(folder):
        return True
    head = filesystem.cat_file(path, start=0, end=_HEAD_BYTES) if filesystem.isfile(path) else b""
    return any(mark in head for mark in _MARKS)


def check_replaceable(target: str | os.PathLike[str]) -> None:
    """Refuse a place that holds somebody else's file."""
    filesystem, path = locate(absolute(target))
    if filesystem.exists(path) and not is_ours(target):
        name = shown(os.fspath(target))
        raise UsageError(f"{name} exists and is not corrkit's; move it, or write elsewhere")


def claim_files(folder: str | os.PathLike[str], names: Iterable[str]) -> None:
    """Reserve names for files that corrkit writes into a folder, now and in later runs.

    Parameters
    ----------
    folder : str or path
        A folder or URL. It is made if need be.
    names : iterable of str
        The files' names.

    Raises
    ------
    UsageError
        If one of them exists, and corrkit did not write it.
    """
    place, wanted = absolute(folder), list(names)
    for name in wanted:
        check_replaceable(f"{place}/{name}")
    list_files(place, [*listed_files(place), *wanted])
