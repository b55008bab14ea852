"""Paths and URLs: find them, open them, and tell when they have changed."""

from __future__ import annotations

import contextlib
import logging
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import fsspec

from corrkit.errors import InputError, UsageError
from corrkit.io.secrets import bare as bare
from corrkit.io.secrets import redact_log, redacted_error, unsigned
from corrkit.io.secrets import shown as shown

_LOGGERS = "fsspec", "fsspec.cached", "fsspec.http", "fsspec.local"
_STAMPS = (
    *("ETag", "etag", "generation", "md5Hash", "Content-MD5", "Digest"),
    *("mtime", "LastModified", "Last-Modified", "created"),
)


def is_url(source: str) -> bool:
    """Whether a source is something other than a file of this machine.

    Parameters
    ----------
    source : str
        A path or URL.

    Returns
    -------
    bool
    """
    return "://" in source and not source.startswith("file://")


def is_web(source: str) -> bool:
    """Whether a source is read over HTTP."""
    return source.lower().startswith(("http://", "https://"))


def absolute(source: str | os.PathLike[str]) -> str:
    """The name by which a worker in any directory finds the same thing."""
    name = os.fspath(source)
    return name if is_url(name) else str(Path(name.removeprefix("file://")).expanduser().absolute())


def locate(source: str) -> tuple[Any, str]:
    """Find the file system of a source. No character in its name is a wildcard.

    Parameters
    ----------
    source : str
        A path or URL.

    Returns
    -------
    filesystem : fsspec.AbstractFileSystem
    path : str
        The source's name there.
    """
    if not is_url(source):
        return fsspec.filesystem("file", auto_mkdir=True), absolute(source)
    if shown(source) != source:
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(redact_log)
    if is_web(source):
        from corrkit.io.web import WebFileSystem, WebStore

        address, _, query = source.partition("#")[0].partition("?")
        if (root := address.rstrip("/")).lower().endswith(".zarr"):
            return WebStore(root=root, query=query), root
        return WebFileSystem(), source
    try:
        filesystem, path = fsspec.core.url_to_fs(source, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise UsageError(redacted_error(f"cannot reach {source}: {error}", [source])) from None
    return filesystem, path


def file_name(source: str) -> str:
    """The last part of a path or URL."""
    if is_web(name := shown(source)):
        return unquote(name.partition("://")[2].partition("/")[2].rpartition("/")[2])
    return Path(name).name


def suffix_of(source: str) -> str:
    """The ending of a file's name.

    Parameters
    ----------
    source : str
        A path or URL.

    Returns
    -------
    str
        In lower case, with the dot.
    """
    return Path(file_name(source)).suffix.lower()


@contextlib.contextmanager
def open_source(source: str) -> Iterator[IO[bytes]]:
    """Open a source to read its bytes.

    Parameters
    ----------
    source : str
        A path or URL.

    Yields
    ------
    binary file
    """
    filesystem, path = locate(source)
    with filesystem.open(path, "rb") as file:
        yield file


def size_of(source: str) -> int:
    """Bytes in a file, or 0 if that cannot be told."""
    filesystem, path = locate(source)
    try:
        return int(filesystem.size(path) or 0)
    except Exception:  # the analysis will name the cause
        return 0


def stamp(source: str) -> list[Any]:
    """Something that changes whenever a file or folder does; it also checks that there is one."""
    filesystem, path = locate(source)
    try:
        info = filesystem.info(path)
    except (FileNotFoundError, NotADirectoryError) as error:
        # Within a chain such as simplecache::https://, fsspec calls every refusal a missing file.
        if (status := getattr(error.__cause__, "status", 404)) != 404:
            from corrkit.io.web import refusal

            raise InputError(refusal(status)) from None
        raise InputError("no such file") from None
    if info["type"] == "file" and info.get("size") == 0:
        raise InputError("the file is empty")
    if info["type"] == "directory" and is_web(source):  # no server tells when a chunk has changed
        return [unsigned(source), uuid.uuid4().hex]
    files = filesystem.find(path, detail=True) if info["type"] == "directory" else {path: info}
    if info["type"] == "directory":  # corrkit's own locks and drafts are not its content
        files = {name: file for name, file in files.items() if "/.corrkit" not in name[len(path) :]}
    if not is_url(source):
        # The change time also catches a file replaced by one with the same date and size.
        found = ((name, os.stat(name)) for name in sorted(files))
        return [[name, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in found]
    stamps = []
    for name, file in sorted(files.items()):
        state: Any = [str(file[key]) for key in _STAMPS if key in file]
        state = state or (filesystem.content_digest(name) if is_web(source) else uuid.uuid4().hex)
        stamps.append([unsigned(source), unsigned(name), file.get("size"), state])
    return stamps
