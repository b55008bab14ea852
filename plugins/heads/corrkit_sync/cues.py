"""Signed cues: a mouth opens as the sound swells, and a thing jolts as a sound begins.

A kernel cannot tell opening from closing, so alone it may settle half a syllable off.
"""

from __future__ import annotations

import math

import numpy as np

from corrkit import Array, Recipe, blur

KERNEL_WEIGHT = 0.6
"""What the recipe's measure counts for beside a cue."""

_VOWELS = 1 / 8, 3 / 4  # of the mel bands: from about 400 Hz to 4 kHz
_SLOW, _GAIN = 0.1, 0.45  # seconds: the deviations of the high-pass and of the gain control
_GAIN_FLOOR = 0.3
_CHIN = 2, 3  # cells below a mouth


def has_cues(recipe: Recipe) -> bool:
    """Whether x is square cells of motion, and y is mel bands followed by their differences."""
    x, y = ({step.name: step for step in chain.steps} for chain in (recipe.x, recipe.y))
    differences = getattr(y.get("difference"), "keep", False)
    return {"motion", "cells"} <= x.keys() and "mel" in y and bool(differences)


def picture_cues(values: Array, step: float) -> Array:
    """(cue, time, cells) of motion (time, cells, feature): vertical stretching, and jolts."""
    side = math.isqrt(values.shape[-1] // 2)
    stretching = np.zeros(values.shape[-1], values.dtype)
    stretching[1 : 2 * side**2 : 2] = np.repeat(np.arange(side) - (side - 1) / 2, side)
    change = np.diff(values, axis=0, prepend=values[:1])
    jolts = np.sqrt(np.einsum("tcf,tcf->tc", change, change))
    return np.stack([values @ stretching, _levelled(jolts, step)])


def sound_cues(values: Array, step: float) -> Array:
    """(time, cue) of a sound (time, feature): how its vowels swell, and its onsets."""
    rises = values[:, values.shape[1] // 2 :]
    low, high = (share * rises.shape[1] for share in _VOWELS)
    swelling = rises[:, int(low) : math.ceil(high)].mean(axis=1)
    return np.column_stack([swelling, _levelled(rises.clip(0).mean(axis=1, keepdims=True), step)])


def with_chin(opening: Array, shape: tuple[int, ...]) -> Array:
    """Add to each cell's opening (shifts, cells) how the picture is squeezed a little below it.

    A jaw that drops stretches the mouth and squeezes the throat. Half a syllable off, the throat
    alone would pass for a mouth, but nothing is squeezed below it.
    """
    grid = opening.reshape(-1, *shape)
    below = np.concatenate([grid, np.zeros_like(grid[:, :1]).repeat(max(_CHIN), axis=1)], axis=1)
    squeezed = np.minimum.reduce([below[:, k : k + shape[0]] for k in _CHIN])
    return np.asarray(grid - squeezed).reshape(opening.shape)


def _levelled(values: Array, step: float) -> Array:
    """The quick changes of (time, cells), with no moment and no cell far louder than the rest."""
    values = values - blur(values, [_SLOW / step], average=True)
    variance = values.var(axis=0)
    values /= np.sqrt(variance + np.percentile(variance, 90) + 1e-12)
    return np.asarray(values / np.sqrt(blur(values**2, [_GAIN / step], average=True) + _GAIN_FLOOR))
