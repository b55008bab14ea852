"""sAUC, CC and NSS of one map, as pysaliency defines them.

Fixations are arrays of the map's shape that count how many fell in each cell. A frame with no
fixation scores NaN, and a constant map scores chance.
"""

from __future__ import annotations

import numpy as np

from corrkit import Array


def _standard(values: Array) -> Array:
    values = np.asarray(values, float)
    return (values - values.mean()) / values.std() if np.ptp(values) else np.zeros_like(values)


def nss(saliency: Array, fixations: Array) -> float:
    """The mean of the standardised map at the fixations.

    >>> nss(np.array([[0, 1]]), np.array([[1, 3]]))
    0.5
    """
    return float(np.average(_standard(saliency), weights=fixations)) if fixations.any() else np.nan


def cc(saliency: Array, density: Array) -> float:
    """Pearson's correlation of the map with the fixations' density."""
    return float(np.mean(_standard(saliency) * _standard(density))) if np.ptp(density) else np.nan


def sauc(saliency: Array, fixations: Array, negatives: Array) -> float:
    """The chance that the map is higher at a fixation than at a negative; a tie counts half."""
    if not fixations.any() or not negatives.any():
        return np.nan
    fixated, other = fixations > 0, negatives > 0
    ours = np.sort(np.repeat(saliency[fixated], fixations[fixated].astype(int)))
    beaten = ours.searchsorted(saliency[other], "left") + ours.searchsorted(
        saliency[other], "right"
    )
    return float(1 - np.average(beaten, weights=negatives[other]) / (2 * len(ours)))
