"""A file at a glance: its first channels over time, its gaps, and the steps of its clock."""

from __future__ import annotations

from typing import IO

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from corrkit import Signal, unit_for
from corrkit_inspect.survey import BINS, Survey

_MOST_TRACES = 12


@rc_context({"text.parse_math": False})  # a column's name is no formula
def draw(file: IO[bytes], title: str, begins: str, signal: Signal, found: Survey) -> None:
    """Write a PNG picture."""
    shown, pictured = found.names[:_MOST_TRACES], found.picture is not None
    heights = [3] * pictured + [1] * (len(shown) + 1)
    figure = Figure((10, 1.2 + 0.85 * sum(heights)), layout="constrained")
    axes = list(figure.subplots(len(heights), height_ratios=heights))
    more = f" (the first {len(shown)} of {len(found.names)})" * (len(shown) < len(found.names))
    figure.suptitle(title + more)
    if (picture := found.picture) is not None:
        plane = picture.isel(dict.fromkeys(picture.dims[2:], 0))
        plane = plane if plane.ndim == 2 else plane.expand_dims("sample")
        top = axes.pop(0)
        down = plane[plane.dims[0]].to_numpy()
        origin = "lower" if str(plane.dims[0]).startswith("lat") and down[0] < down[-1] else "upper"
        top.imshow(
            plane.astype(float),
            cmap="gray",
            origin=origin,
            aspect="equal" if len(plane) > 1 else "auto",
        )
        top.set(xticks=[], yticks=[], ylabel=str(plane.dims[0]), xlabel=str(plane.dims[1]))

    span = signal.stop - signal.start
    unit, size = unit_for(span)
    step_unit, step_size = unit_for(1 / signal.rate)
    times = (np.arange(BINS) + 0.5) / BINS * span / size
    bands = [*zip(found.low.T, found.high.T, strict=True)][: len(shown)]
    bands.append(tuple(found.steps / step_size))
    # A bin between two samples is empty too, so only true gaps and missing values break a line.
    held = np.isfinite(found.steps[1]) | (np.arange(BINS) == 0)
    for first, last in (np.array(found.gaps).reshape(-1, 2) - signal.start) / size:
        held[slice(*np.searchsorted(times, [first + times[0], last - times[0]]))] = True
    for plot, name, (low, high) in zip(axes, [*shown, f"step, {step_unit}"], bands, strict=True):
        colour = "0.3" if plot is axes[-1] else "C0"
        plot.fill_between(times[held], low[held], high[held], color=colour, linewidth=0.8)
        gaps = [((a - signal.start) / size, (b - a) / size) for a, b in found.gaps]
        plot.broken_barh(gaps, (0, 1), transform=plot.get_xaxis_transform(), color="C3", alpha=0.25)
        plot.set_ylabel(name[-24:], rotation=0, ha="right", va="center")
        plot.set_xlim(0, max(span / size, 1e-9))
        plot.tick_params(labelbottom=plot is axes[-1], labelsize=8)
    axes[-1].set_ylim(0, 1.15 * np.nanmax(np.append(bands[-1][1], 1 / signal.rate / step_size)))
    axes[-1].set_xlabel(f"time from {begins} ({unit})" + "; gaps are red" * bool(found.gaps))
    figure.savefig(file, format="png", dpi=100)
