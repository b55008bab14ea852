"""Write ``result.zarr``."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from corrkit.execution import scheduling
from corrkit.execution.fingerprints import library_versions
from corrkit.recipes.model import Recipe

FORMAT_VERSION = 1
_CHUNK_VALUES = 1 << 19


def write_result(store: Path, result: xr.Dataset, recipe: Recipe) -> None:
    """Write a result with its recipe. Arrays over time are stored in chunks of equal length."""
    result = result.drop_encoding().assign_attrs(
        corrkit_format=FORMAT_VERSION,
        recipe=json.dumps(recipe.stored()),
        versions=json.dumps(library_versions()),
    )
    text = {name: v.astype(object) for name, v in result.coords.items() if v.dtype.kind == "U"}
    result, encoding = result.assign_coords(text), {}
    for name, variable in list(result.variables.items()):
        if variable.dims[:1] == ("time",) and variable.size and name != "time":
            rows = int(np.clip(_CHUNK_VALUES // (variable.size // len(variable)), 1, len(variable)))
            encoding[name] = {"chunks": (rows, *variable.shape[1:])}
            if variable.chunks:  # so that each task writes whole chunks
                whole = max(1, variable.chunks[0][0] // rows) * rows
                result[name] = variable.chunk((whole, *variable.shape[1:]))
    # The store is on this machine's disk, which other machines cannot write to.
    config = scheduling.current_config()
    local = "sync" if config.scheduler == "sync" else "threads"
    workers = min(config.workers, scheduling.ExecutionConfig().workers)
    with replace(config, scheduler=local, workers=workers).applied():
        result.to_zarr(store, mode="w-", consolidated=False, encoding=encoding)
