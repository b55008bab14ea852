"""Short keys that change whenever a source, a setting or the code behind a result does."""

from __future__ import annotations

import functools
import hashlib
import json
import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from corrkit.interfaces.component import Component

_LIBRARIES = (
    "corrkit-multimodal",
    "numpy",
    "scipy",
    "xarray",
    "zarr",
    "dask",
    "numba",
    "av",
    "librosa",
    "opencv-python-headless",
    "pandas",
)


def digest(*parts: Any) -> str:
    """A key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


@functools.cache
def library_versions() -> dict[str, str]:
    """The versions of corrkit and of the libraries that shape its results."""
    versions = {}
    for name in _LIBRARIES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            continue
    return versions


def components_in(value: Any) -> Iterator[Component]:
    """Every component in a recipe or any part of one, however deeply nested."""
    if isinstance(value, Component):
        yield value
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from components_in(inner)


@functools.cache
def _package_digest(name: str, _loaded: object = None) -> str:
    """Of a package's files. A class in `_loaded` has them read again once it is reloaded."""
    module = sys.modules[name]
    folders = [Path(folder) for folder in getattr(module, "__path__", ())]
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    text = b"".join(file.read_bytes() for file in files or [Path(str(module.__file__))])
    return hashlib.sha256(text).hexdigest()


def _code_digest(cls: type) -> str:
    package = cls.__module__.partition(".")[0]
    if package != "__main__" and "<locals>" not in cls.__qualname__ and package in sys.modules:
        return _package_digest(package, cls)
    import cloudpickle

    # A class from a notebook has no file; its members carry their code and what they refer to.
    bases = [base for base in cls.__mro__ if base.__module__ == cls.__module__]
    members = [
        member.func if isinstance(member, functools.cached_property) else member
        for base in bases
        for name, member in vars(base).items()
        if not name.startswith(("__", "model_", "_abc_"))
    ]
    return hashlib.sha256(cloudpickle.dumps(members)).hexdigest()


def code_of(*values: Any) -> list[Any]:
    """What identifies the code, libraries and calibrations of the components in `values`."""
    components = list(components_in(values))
    states = [
        hashlib.sha256(array.tobytes()).hexdigest()
        for c in components
        for array in c.state.values()
    ]
    code = sorted({_code_digest(type(component)) for component in components})
    return [library_versions(), _package_digest("corrkit"), code, states]
