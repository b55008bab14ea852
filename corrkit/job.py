"""One recipe on one recording: all that a head works with."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkit import sources
from corrkit.cache import Cache
from corrkit.chance.evidence import Evidence
from corrkit.chance.weighing import significance
from corrkit.clock import Clock
from corrkit.errors import InputError
from corrkit.features import extracted, split_chain, transformed
from corrkit.fingerprints import code_of, digest, library_versions
from corrkit.interfaces.modality import Modality, Signal, modality
from corrkit.recipes.model import Chain, Recipe
from corrkit.registry import installed
from corrkit.streams import block_rows, clock_of

FORMAT_VERSION = 1
_CHUNK_VALUES = 1 << 19


def modality_for(source: str) -> Modality:
    """The modality that opens files with this suffix."""
    suffix, entries = sources.suffix_of(source), installed().entries("modality")
    names = sorted({entry.name for entry in entries if suffix in entry.suffixes})
    if len(names) > 1:
        raise InputError(f"{' and '.join(names)} both open {suffix} files; name one in the recipe")
    if not names:
        known = " ".join(sorted({known for entry in entries for known in entry.suffixes}))
        raise InputError(
            f"no modality opens {suffix or 'such'} files; those installed open {known}"
        )
    return modality(names[0])


@dataclass
class Job:
    """Opens, extracts and caches on demand, so a head pays only for what it uses."""

    recipe: Recipe
    source: str
    """The input's path or URL."""
    folder: Path
    """An empty local folder for the head's files; the core moves them into place."""
    cache: Cache = field(default_factory=Cache.at)
    stamps: dict[str, str] = field(default_factory=dict)
    """The files that the answer depends on, with a digest of the state each was in."""
    _signals: dict[str, Signal] = field(default_factory=dict, repr=False)

    def changed(self, **settings: Any) -> Job:
        """This job with other values for some of the recipe's fields."""
        return replace(self, recipe=self.recipe.model_copy(update=settings))

    def depends_on(self, source: str) -> str:
        """Check a file that the head reads itself, and redo the work if it changes later."""
        name = sources.absolute(source)
        if name not in self.stamps:
            try:
                self.stamps[name] = digest(sources.stamp(name))
            except InputError as error:
                raise self._named(error, name) from None
        return name

    def open(self, chain: Chain, **changes: Any) -> Signal:
        """The signal that a chain begins with; `changes` are to its modality's parameters."""
        source = self.depends_on(chain.source or self.source)
        try:
            opener = (chain.modality or modality_for(source)).model_copy(update=changes)
            key = digest(source, opener.describe())
            if key not in self._signals:
                self._signals[key] = opener.open(source)
            for other in self._signals[key].other_files:
                self.depends_on(other)
        except InputError as error:
            raise self._named(error, source) from None
        return self._signals[key]

    @functools.cached_property
    def clock(self) -> Clock:
        """The times of every stream of this job."""
        return self.recipe.clock(self.open(self.recipe.x), self.open(self.recipe.y))

    def require(self, seconds: float) -> None:
        """Refuse a recording shorter than this."""
        if (length := len(self.clock) * self.clock.step) < seconds:
            needed = f"{length:.2f} s, and {seconds:g} s is needed"
            raise InputError(f"the recording is too short: {needed}")

    def stream(self, chain: Chain) -> xr.DataArray:
        """The lazy stream of any chain. What its first step makes of the signal is cached."""
        first, rest = split_chain(chain.steps)
        source, clock = sources.absolute(chain.source or self.source), self.clock
        raw = extracted(signal := self.open(chain), first, clock)
        opener = chain.modality or modality_for(source)
        steps = opener.describe(), first.describe(), code_of(opener, first)
        stamps = [self.stamps[file] for file in (source, *signal.other_files)]
        key = digest(stamps, steps, repr(clock))
        return transformed(self.cache.stream(key, raw, clock, f"extracting {first.name}"), rest)

    @functools.cached_property
    def x(self) -> xr.DataArray:
        """The first side's stream."""
        return self.stream(self.recipe.x)

    @functools.cached_property
    def y(self) -> xr.DataArray:
        """The second side's stream."""
        return self.stream(self.recipe.y)

    def evidence(self) -> Evidence:
        """The recipe's search over cells and lags, with its significance."""
        recipe, x, y = self.recipe, self.x, self.y
        checkpoint = functools.partial(self.cache.checkpoint, self._key("evidence"))
        search = dict(recipe.search)
        return significance(x, y, recipe.measure, recipe.window, checkpoint=checkpoint, **search)

    def keep(self, name: str, stream: xr.DataArray) -> xr.DataArray:
        """Compute a costly lazy stream once, in parallel; `name` tells it from any others."""
        if len(block_rows(stream)) == 1:
            return stream.compute()
        return self.cache.stream(self._key(name), stream, clock_of(stream), f"computing {name}")

    def save(self, result: xr.Dataset) -> None:
        """Write ``result.zarr``. Variables that begin with ``time`` are written block by block."""
        store = self.folder / "result.zarr"
        recipe = self.recipe.describe()
        for chain in (recipe["x"], recipe["y"], *recipe["streams"].values()):
            chain.update({"source": sources.shown(chain["source"])} if "source" in chain else {})
        result = result.assign_attrs(
            corrkit_format=FORMAT_VERSION,
            recipe=json.dumps(recipe),
            versions=json.dumps(library_versions()),
        )
        text = {name: v.astype(object) for name, v in result.coords.items() if v.dtype.kind == "U"}
        result = result.assign_coords(text)
        timed = [name for name, v in result.data_vars.items() if v.dims[:1] == ("time",)]
        count = result.sizes.get("time", 0)
        widest = max((result[name].size // max(1, count) for name in timed), default=1)
        rows = int(np.clip(_CHUNK_VALUES // widest, 1, max(1, count)))
        chunks = {name: {"chunks": (rows, *result[name].shape[1:])} for name in timed}
        first = result.isel(time=slice(rows), missing_dims="ignore")
        first.to_zarr(store, mode="w-", consolidated=False, encoding=chunks)
        others = [name for name, v in result.variables.items() if "time" not in v.dims]
        for start in range(rows, count, rows):
            block = result.drop_vars(others).isel(time=slice(start, start + rows))
            block.to_zarr(store, append_dim="time", consolidated=False)

    def _key(self, name: str) -> str:
        recipe = self.recipe
        return digest(name, self.source, self.stamps, recipe.describe(), code_of(recipe))

    def _named(self, error: InputError, source: str) -> InputError:
        """The caller names the input, so only another file needs naming here."""
        own = source == sources.absolute(self.source)
        return error if own else InputError(f"{sources.shown(source)}: {error}")
