"""Digests that change whenever a file, a parameter or the code behind a result does."""

from __future__ import annotations

import functools
import hashlib
import json
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from corrkit.errors import UsageError
from corrkit.interfaces.component import Component
from corrkit.plugin.registry import Use, installed

_DISTRIBUTION = "corrkit-multimodal"
_LIBRARIES = "av dask numba numpy opencv-python-headless pandas pillow scipy xarray zarr"
_CODE = {".py", ".pyd", ".so", ".toml"}


def digest(*parts: Any) -> str:
    """A key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def _versions(names: Iterable[str]) -> dict[str, str]:
    versions = {}
    for name in names:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            continue
    return versions


@functools.cache
def library_versions() -> dict[str, str]:
    """The versions of corrkit and of the libraries that shape its results."""
    return _versions([_DISTRIBUTION, *_LIBRARIES.split()])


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
def _package_digest(name: str, _loaded: object = None) -> str | None:
    """A digest of a package's code and of the versions that it requires; None if it is absent.

    With a class as `_loaded`, the files are read again once that class has been reloaded.
    """
    spec = getattr(sys.modules.get(name), "__spec__", None) or find_spec(name)
    if spec is None:
        return None
    folders = map(Path, spec.submodule_search_locations or ())
    files = sorted(file for folder in folders for file in folder.rglob("*") if file.suffix in _CODE)
    code = hashlib.sha256()
    for file in files or [Path(str(spec.origin))]:
        code.update(file.read_bytes())
    owner = installed().distributions.get(name)
    if owner is None or owner.name == _DISTRIBUTION:
        return code.hexdigest()
    needed = (re.split(r"[^\w.-]", line)[0] for line in owner.requires or ())
    return digest(code.hexdigest(), owner.version, _versions(needed))


def _package_of(cls: type) -> str | None:
    """The package that holds a class's code; None for a class from a notebook or a function."""
    package = cls.__module__.partition(".")[0]
    importable = getattr(sys.modules.get(package), "__spec__", None) and package != "__main__"
    return package if importable and "<locals>" not in cls.__qualname__ else None


def _class_digest(cls: type) -> list[str | None]:
    """The digests of a class's own code and of its bases'."""
    bases = [base for base in cls.__mro__ if issubclass(base, Component)]
    packages = {package: base for base in bases[::-1] if (package := _package_of(base))}
    digests = [
        _package_digest(name, None if name == "corrkit" else c) for name, c in packages.items()
    ]
    if not (fileless := [base for base in bases if not _package_of(base)]):
        return digests
    import cloudpickle

    # A class from a notebook has no file; its members carry their code and what they refer to.
    members = [
        member.func if isinstance(member, functools.cached_property) else member
        for base in fileless
        for name, member in vars(base).items()
        if not name.startswith(("__", "model_", "_abc_"))
    ]
    return [*digests, hashlib.sha256(cloudpickle.dumps(members)).hexdigest()]


def _use_digest(kind: Any, name: str) -> Any:
    """A digest of whatever a name or a suffix stands for now."""
    registry = installed()
    if kind == "suffix":
        return registry.opening(name)
    try:
        if kind == "recipe":
            return digest(Path(str(registry.entry(kind, name).target)).read_text("utf-8"))
        return _class_digest(registry.load(kind, name))
    except (UsageError, OSError):
        return None


def code_of(*values: Any, used: Iterable[Use] = ()) -> str:
    """A digest of the code and calibrations of the components in `values` or `used`."""
    components = list(components_in(values))
    states = [
        [key, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
        for component in components
        for key, array in component.state.items()
    ]
    classes = sorted({digest(_class_digest(type(component))) for component in components})
    by_name = [_use_digest(*use) for use in sorted(used)]
    return digest(library_versions(), _package_digest("corrkit"), classes, by_name, states)


@dataclass(frozen=True)
class Installation:
    """The libraries and plugins of the process that starts a run, which its workers must match."""

    libraries: dict[str, str]
    packages: dict[str, str | None]
    needed: list[str]
    """The packages that a worker cannot do without."""

    @classmethod
    def here(cls, *values: Any) -> Installation:
        """This process's, for the components in `values`."""
        sent = {entry.target for entry in installed().registered()}
        classes = {type(component) for component in components_in(values)} - sent
        needed = sorted({"corrkit", *filter(None, map(_package_of, classes))})
        packages = {name: _package_digest(name) for name in (*needed, *installed().distributions)}
        return cls(library_versions(), packages, needed)

    def differences(self) -> list[str]:
        """The libraries and packages of which the calling process has another version."""
        libraries = [n for n, v in self.libraries.items() if library_versions().get(n, v) != v]
        return libraries + [
            n for n, v in self.packages.items() if _package_digest(n) not in (v, None)
        ]

    def check(self) -> None:
        """Refuse to work in a process that runs other code."""
        if other := self.differences():
            raise UsageError(f"a worker runs another version of {', '.join(other)}")
