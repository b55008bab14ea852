"""Guesses at where a mouth is and how late its sound comes, each with its opening over time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from corrkit import Array

_SIZES = (1.0, 1.2), (2.0, 2.4)  # of a mouth, down and across, in blocks of motion
_PLACES = 60  # kept of each size
_SLOW = 0.08  # seconds: a blur this wide keeps the head's movements and loses the syllables
_LAG_STEP = 0.04
_STILL = 0.003  # pixels of opening for each block
_SAME_FACE = 0.5  # a correlation


def quick_part(values: Array, step: float) -> Array:
    """What changes as fast as syllables do, along the first axis."""
    return np.asarray(values - gaussian_filter1d(values, _SLOW / step, axis=0))


@dataclass(frozen=True)
class Mouths:
    """Openings (guesses, frames), and each guess's prior probability."""

    openings: Array
    prior: Array


def _busiest(stretch: Array, step: float) -> tuple[Array, Array]:
    """The standardised openings (time, places) of the places that open most, and their prior."""
    limit = 2 * stretch.std(axis=0) + 1e-12
    opening = quick_part(np.cumsum(limit * np.tanh(stretch / limit), axis=0), step)
    spread = opening.std(axis=0).astype(float)
    places = np.argsort(-spread)[:_PLACES]
    places = places[spread[places] > _STILL]
    prior = spread[places] ** 3
    return opening[:, places] / spread[places], prior / prior.sum()


def _lagged(openings: Array, prior: Array, ticks: Array, times: Array, max_lag: float) -> Mouths:
    reach = round(max_lag / _LAG_STEP)
    steps = np.arange(-reach, reach + 1)
    rows = [
        np.interp(times - steps[:, None] * _LAG_STEP, ticks, opening, left=0, right=0)
        for opening in openings.T
    ]
    joint = np.outer(prior, np.exp(-2 * (steps / max(1, reach)) ** 2)).ravel()
    return Mouths(np.array(rows, np.float32).reshape(-1, len(times)), joint / joint.sum())


def find_mouths(
    motion: xr.DataArray, inside: Array, times: Array, max_lag: float
) -> tuple[Mouths, Mouths]:
    """The guesses within a region and outside it, at the sound's `times`.

    `motion` is (time, y, x, feature) of right and down, and `inside` marks the region's blocks.
    A mouth opens where the picture stretches from top to bottom.
    """
    ticks = motion["time"].to_numpy()
    step, down = float(ticks[1] - ticks[0]), np.nan_to_num(motion.to_numpy()[..., 1])
    stretches = [gaussian_filter(down, (0, *size), order=(0, 1, 0)) for size in _SIZES]
    sides = []
    for blocks in (inside, ~inside):
        openings, priors = zip(*(_busiest(s[:, blocks], step) for s in stretches), strict=True)
        sides.append((np.hstack(openings), np.concatenate(priors)))
    (ours, our_prior), (others, other_prior) = sides
    # What moves with the region's mouth is the rest of the same face, and no second speaker.
    likeness = np.abs(others.T @ ours[:, np.argsort(-our_prior)[:10]]) / len(ticks)
    apart = likeness.max(axis=1, initial=0) < _SAME_FACE
    ends = ticks + step / 2  # an opening sums the motion up to the end of its tick
    return (
        _lagged(quick_part(ours, step), our_prior, ends, times, max_lag),
        _lagged(quick_part(others[:, apart], step), other_prior[apart], ends, times, max_lag),
    )
