"""Find the recordings in a folder."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Collection, Iterator

from corrkit.batch.folder import WORK
from corrkit.errors import InputError
from corrkit.io.files import MANIFEST, is_ours, listed_files
from corrkit.io.sources import is_url, is_web, locate, suffix_of
from corrkit.plugin.registry import installed


def files_to_open(source: str) -> list[str]:
    """A file itself or, for a folder, each recording below it that some modality opens.

    Parameters
    ----------
    source : str
        A path or URL.

    Returns
    -------
    list of str
        Without hidden files and corrkit's own results.
    """
    suffixes = {suffix for entry in installed().entries("modality") for suffix in entry.suffixes}
    return recordings_in(source, suffixes, source)


def recordings_in(source: str, suffixes: Collection[str], leave_out: str) -> list[str]:
    """A source itself or, for a folder, what lies below it with one of these suffixes.

    Hidden files, the folder `leave_out` and the files that corrkit wrote are passed over. A folder
    whose own name has such a suffix, or which holds nothing that has, is one recording.
    """
    filesystem, root = locate(source)
    if is_web(source) or suffix_of(source) in suffixes or not filesystem.isdir(root):
        return [source]
    found, skipped = [], locate(leave_out)[1].rstrip("/")
    for folder, folders, files in filesystem.walk(root) if is_url(source) else _walk(root):
        inner = folder[len(root.rstrip("/")) :].replace(os.sep, "/").strip("/")
        if inner and folder.rstrip("/") == skipped:
            folders.clear()
            continue
        here = posixpath.join(source, inner)
        ours = set(listed_files(here) if MANIFEST in files else ())
        if "summary.csv" in files and (WORK in folders or is_ours(f"{here}/summary.csv")):
            ours.add("summary.csv")
        named = [name for name in (*files, *folders) if suffix_of(name) in suffixes]
        found += [posixpath.join(here, n) for n in named if n[0] != "." and n not in ours]
        folders[:] = [name for name in folders if name[0] != "." and name not in {*named, *ours}]
    return sorted(found) or [source]


def _walk(root: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Follow links, each folder once, and never pass over a folder in silence."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot list {error.filename}: {error.strerror}")

    seen = set()
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield folder, folders, files
