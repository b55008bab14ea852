"""Running state as a file: JSON and plain arrays in a NumPy archive, so loading runs no code."""

from __future__ import annotations

import contextlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkit.errors import CorrkitError, InputError, UsageError
from corrkit.io.files import check_replaceable, replacing
from corrkit.io.secrets import redacted

VERSIONS = {"tracker": 1, "live recipe": 2}
Snapshot = dict[str, Any]
"""What JSON holds, with arrays and DataArrays among it."""
File = str | os.PathLike[str]

_HEADER = "corrkit"
_UPGRADED_VOTES = 5  # the windows that an older state's votes count for


def is_snapshot(file: File) -> bool:
    """Whether corrkit saved this file."""
    if not Path(file).is_file() or not zipfile.is_zipfile(file):
        return False
    with zipfile.ZipFile(file) as archive:
        return f"{_HEADER}.npy" in archive.namelist()


def check_writable(file: File) -> None:
    """Refuse a place that has no folder, or that holds anything but an earlier snapshot."""
    if not Path(file).parent.is_dir():
        raise UsageError(f"cannot save {file}: its folder does not exist")
    check_replaceable(file)


def write(file: File, kind: str, snapshot: Snapshot) -> None:
    """Save a snapshot. An earlier one stays whole until the new one is."""
    check_writable(file)
    arrays: dict[str, Any] = {}

    def encoded(value: Any) -> Any:
        if isinstance(value, xr.DataArray):
            return {"$labelled": value.drop_attrs().to_dict(data="array")}
        if isinstance(value, np.generic):
            return value.item()
        array = np.asarray(value)
        arrays[name := str(len(arrays))] = array.astype(str) if array.dtype.hasobject else array
        return {"$array": name}

    header = json.dumps(
        {"version": VERSIONS[kind], "kind": kind, "state": redacted(snapshot)}, default=encoded
    )
    with replacing(file) as draft:
        np.savez(draft, allow_pickle=False, **{_HEADER: header}, **arrays)


@contextlib.contextmanager
def reading(file: File, kind: str) -> Iterator[Snapshot]:
    """Load a snapshot of this kind. Whatever then proves not to fit is blamed on the file."""
    if not is_snapshot(file):
        cause = "not a state that corrkit saved" if Path(file).exists() else "no such file"
        raise InputError(f"{file}: {cause}")
    try:
        with np.load(file, allow_pickle=False) as archive:

            def decoded(table: dict[str, Any]) -> Any:
                if "$labelled" in table:
                    return xr.DataArray.from_dict(table["$labelled"])
                return np.asarray(archive[table["$array"]]) if "$array" in table else table

            header = json.loads(str(archive[_HEADER]), object_hook=decoded)
        if header.get("kind", kind) != kind:
            raise InputError(f"{file}: it holds the state of a {header['kind']}, not of a {kind}")
        if header["version"] not in range(1, VERSIONS[kind] + 1):
            raise InputError(
                f"{file}: its format is version {header['version']}, and this corrkit "
                f"reads up to version {VERSIONS[kind]}"
            )
        if (kind, header["version"]) == ("live recipe", 1):
            _upgrade_live_state(header["state"])
        yield header["state"]
    except CorrkitError:
        raise
    except (LookupError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{file}: the saved state is damaged ({error})") from error


def _upgrade_live_state(state: Snapshot) -> None:
    """Version 1 held the votes for each lag as raw scores, and version 2 holds standard scores."""
    if run := state["run"]:
        votes = run["votes"] - run["votes"].mean()
        run |= {"votes": _UPGRADED_VOTES * votes / (votes.std() or 1), "recent": None}
