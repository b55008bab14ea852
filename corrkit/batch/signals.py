"""Open a recording's signals, and note the state of each file that they rest on."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from corrkit.batch.recording import HeldSamples
from corrkit.errors import InputError
from corrkit.execution.fingerprints import code_of, components_in, digest
from corrkit.interfaces.component import build, files_in
from corrkit.interfaces.modality import Modality, Signal, modality_for
from corrkit.io import sources
from corrkit.plugin.registry import Use, noting_uses
from corrkit.recipes.model import Chain

Stamps = dict[str, str]
"""Files by their absolute names, each with a digest of its state."""

_ABSENT = "absent"


def stamp_of(name: str) -> str:
    """A digest of a file's state. One that does not exist has a stamp too."""
    try:
        return digest(sources.stamp(name))
    except InputError:
        return _ABSENT


def stamp_files(stamps: Stamps, *components: Any, folders: bool = True) -> list[str]:
    """Add each file that the parameters of some components name, and give those files' stamps."""
    names = [sources.absolute(given) for _, given in files_in(components)]
    names = [name for name in names if folders or not os.path.isdir(name)]
    stamps |= {name: stamp_of(name) for name in names if name not in stamps}
    return [stamps[name] for name in names]


class Signals:
    """The signals of the input `source`, and of the files beside it. Each is opened once.

    Errors name their file, but for the input if it is `labelled`: the caller names that.
    """

    def __init__(self, source: str, labelled: bool = True) -> None:
        self.stamps: Stamps = {}
        self._source, self._labelled = source, labelled
        self._opened: dict[str, tuple[Signal, set[Use]]] = {}

    def depends_on(self, source: str) -> str:
        """Stamp a file that must exist, and give its absolute name."""
        name = sources.absolute(source)
        if self.stamps.get(name, _ABSENT) == _ABSENT:
            try:
                self.stamps[name] = digest(sources.stamp(name))
            except InputError as error:
                raise self._named(error, name) from None
        return name

    def open(self, chain: Chain, changes: Mapping[str, Any] | None = None) -> tuple[Signal, str]:
        """A chain's signal, and a digest of all that its samples depend on."""
        opener = chain.modality
        if opener and any(isinstance(each, HeldSamples) for each in components_in(opener)):
            return opener.open(self._source), digest(opener.describe())
        source = self.depends_on(chain.source or self._source)
        try:
            opener = opener or modality_for(source)
            if changes:
                opener = build(Modality, {**dict(opener), "name": type(opener), **changes})
            files = stamp_files(self.stamps, opener)
            if (key := digest(source, opener.describe())) not in self._opened:
                with noting_uses() as used:
                    self._opened[key] = opener.open(source), used
            signal, used = self._opened[key]
            files += [self.stamps[self.depends_on(file)] for file in (source, *signal.other_files)]
        except InputError as error:
            raise self._named(error, source) from None
        return signal, digest(key, files, code_of(opener, used=used))

    def _named(self, error: InputError, source: str) -> InputError:
        if self._labelled and source == self._source:
            return error
        return InputError(f"{sources.shown(source)}: {error}")
