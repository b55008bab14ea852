"""From one row of scores to where the match is best."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr

from corrkit.chance.pooling import pooled


def best_place(scores: xr.DataArray, neighbours: float = 0.0) -> tuple[float, dict[str, Any]]:
    """The highest of a row of scores (*cells), and its cell's label along each dim.

    Each cell is first pooled with those within about `neighbours` cells, as a recipe's search
    does. If no cell has a score, the answer is NaN and no labels.

    >>> best_place(xr.DataArray([0.1, 0.7, np.nan], {"lead": ["I", "II", "V"]}))
    (0.7, {'lead': 'II'})
    """
    values = scores.to_numpy().ravel()
    if not (known := np.isfinite(values)).any():
        return np.nan, {}
    level = np.where(known, pooled(np.where(known, values, 0), scores.shape, neighbours), -np.inf)
    place = zip(scores.dims, np.unravel_index(level.argmax(), scores.shape), strict=True)
    return float(level.max()), {str(dim): scores[dim].to_numpy().item(at) for dim, at in place}
