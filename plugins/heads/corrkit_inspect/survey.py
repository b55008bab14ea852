"""One pass over a signal, in bounded memory: its gaps, and each channel's range over time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from corrkit import GAP, Array, InputError, Signal

BINS = 1200
_PIECE = 1 << 21  # values
_MOST_SERIES = 2000
_LISTED_GAPS = 1000


@dataclass
class Survey:
    """A picture or a field counts as one series, its mean."""

    names: list[str]
    sizes: dict[str, int]
    low: Array
    high: Array
    """(bin, series), as is `low`."""
    missing: Array
    steps: Array
    """(2, bin): the shortest and the longest step that ends in each."""
    count: int = 0
    gap_count: int = 0
    gap_seconds: float = 0.0
    gaps: list[tuple[float, float]] = field(default_factory=list)
    """The first ones, each by the samples on either side."""
    picture: xr.DataArray | None = None
    """A sample from the middle, if it has two dims or more."""


def _pieces(signal: Signal, size: int) -> Iterator[xr.DataArray]:
    if type(signal).pieces is not Signal.pieces:
        yield from signal.pieces(-math.inf, math.inf)
        return
    length = max(1, _PIECE // size) / signal.rate
    for start in (
        signal.start + length * n for n in range(int((signal.stop - signal.start) / length) + 2)
    ):
        yield signal.read(start, start + length)


def _names(sample: xr.DataArray) -> list[str] | None:
    """A name for each series; None for a picture or a field."""
    if sample.ndim == 1:
        return ["samples"]
    if set(sample.dims[2:]) - {"feature"} or math.prod(sample.shape[1:]) > _MOST_SERIES:
        return None
    cells = [str(label) for label in sample[sample.dims[1]].to_numpy()]
    if sample.ndim == 2:
        return cells
    return [f"{cell} [{n + 1}]" for cell in cells for n in range(sample.shape[2])]


def survey(signal: Signal) -> Survey:
    """Read every sample once."""
    sample = next(iter(signal.pieces(signal.start, signal.start + 1 / signal.rate)))
    series = _names(sample)
    names, span = series or ["mean"], max(signal.stop - signal.start, 1 / signal.rate)
    found = Survey(
        names,
        {str(dim): size for dim, size in list(sample.sizes.items())[1:]},
        np.full((BINS, len(names)), np.nan),
        np.full((BINS, len(names)), np.nan),
        np.zeros(len(names)),
        np.full((2, BINS), np.nan),
    )
    latest = math.nan
    for piece in _pieces(signal, math.prod(sample.shape[1:])):
        piece = piece[piece["time"].to_numpy() > latest] if found.count else piece
        if not len(times := piece["time"].to_numpy()):
            continue
        values = piece.to_numpy().reshape(len(times), -1)
        found.missing += np.isnan(values).sum(axis=0) if series else np.isnan(values).mean(1).sum()
        if not series:
            if found.picture is None or times[0] <= signal.start + span / 2:
                found.picture = piece[0].copy()
            known = np.isfinite(values).sum(axis=1)
            values = (np.nansum(values, axis=1) / np.where(known, known, np.nan))[:, None]
        steps = np.diff(times, prepend=latest)
        every = ((times - signal.start) / span * BINS).astype(int).clip(0, BINS - 1)
        bins, firsts = np.unique(every, return_index=True)
        for extreme, held, step in zip(
            (np.fmin, np.fmax), (found.low, found.high), found.steps, strict=True
        ):
            held[bins] = extreme(held[bins], extreme.reduceat(values, firsts))
            step[bins] = extreme(step[bins], extreme.reduceat(steps, firsts))
        wide = np.flatnonzero(steps > GAP / signal.rate)
        found.gap_count += len(wide)
        found.gap_seconds += float(steps[wide].sum())
        room = _LISTED_GAPS - len(found.gaps)
        found.gaps += [(float(times[at] - steps[at]), float(times[at])) for at in wide[:room]]
        found.count, latest = found.count + len(times), times[-1]
    if not found.count:
        raise InputError("it has no samples")
    return found
