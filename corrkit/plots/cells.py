"""Draw one value for each cell: bars for channels, a matrix for pairs, a map for a grid."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis

_MOST_LABELS = 32
_MOST_DOTS = 2500  # cells; among more, an outline marks the chosen ones


def literal(text: str) -> str:
    """A user's text as a short label, which matplotlib will not read as a formula.

    Parameters
    ----------
    text : str

    Returns
    -------
    str
    """
    return (text if len(text) <= 24 else f"{text[:23]}…").replace("$", r"\$")


def _places(axis: Axis, labels: xr.DataArray) -> Any:
    """Numbers in order stand at their values, and anything else in a row with its name."""
    index = labels.to_index()
    axis.set_label_text(literal(str(labels.name)))
    in_order = index.is_monotonic_increasing or index.is_monotonic_decreasing
    if labels.dtype.kind in "iuf" and in_order:
        return labels.to_numpy()
    shown = range(0, len(index), -(-len(index) // _MOST_LABELS))
    upright = 90 if axis.axis_name == "x" and len(index) > 4 else 0  # type: ignore[attr-defined]
    axis.set_ticks(shown, [literal(str(index[at])) for at in shown], fontsize=7, rotation=upright)
    return np.arange(len(index))


def _edges(centres: Any) -> Any:
    """Halfway between the cells. A lone one gets a width too."""
    steps = np.diff(centres) if len(centres) > 1 else np.ones(1)
    return np.r_[centres - np.r_[steps[0], np.diff(centres)] / 2, centres[-1] + steps[-1] / 2]


def draw_cells(axes: Axes, values: xr.DataArray, marked: xr.DataArray | None = None) -> None:
    """Draw values along one or two cell dims, at their coordinates.

    Parameters
    ----------
    axes : matplotlib Axes
    values : DataArray
        Its name labels the scale. NaN is left grey.
    marked : DataArray, optional
        The cells to mark, such as the significant ones.
    """
    chosen = np.zeros(values.shape, bool) if marked is None else marked.to_numpy()
    if values.ndim == 1:
        across = _places(axes.xaxis, values[values.dims[0]])
        axes.bar(across, values, 0.8 * np.abs(np.diff(across)).min(initial=1 / 0.8))
        axes.plot(across[chosen], values[chosen], "k.")
        axes.set_ylabel(str(values.name))
        return
    if str(values.dims[0]).lower().startswith("lon"):
        values, chosen = values.T, chosen.T
    down, across = (
        _places(axes.yaxis, values[values.dims[0]]),
        _places(axes.xaxis, values[values.dims[1]]),
    )
    top = float(abs(values).fillna(0).max()) or 1.0
    signed = bool(values.min() < -0.1 * top)
    scale: dict[str, Any] = {"cmap": "RdBu_r" if signed else "Blues", "vmin": -top * signed}
    mesh = axes.pcolormesh(_edges(across), _edges(down), values, vmax=top, **scale)
    axes.figure.colorbar(mesh, ax=axes, label=str(values.name))
    axes.set_facecolor("0.85")
    if values.size <= _MOST_DOTS or chosen.sum() < _MOST_DOTS / 10:
        rows, columns = np.nonzero(chosen)
        size = 6 if values.size <= _MOST_DOTS / 4 else 2.5
        axes.plot(across[columns], down[rows], "k.", markersize=size, mec="white", mew=size / 12)
    elif min(values.shape) > 1 and not chosen.all():
        axes.contour(across, down, chosen, [0.5], colors="black", linewidths=0.5)
    if not str(values.dims[0]).lower().startswith(("lat", "north")):
        axes.invert_yaxis()
