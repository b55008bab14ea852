"""Signed cues: a mouth opens as the sound swells, and a thing jolts as a sound begins.

A thing that is rubbed or bowed is as loud as it is fast, which those two would read as early.
A kernel cannot tell opening from closing, so alone it may settle half a syllable off.
"""

from __future__ import annotations

import math

import numpy as np

from corrkit import Array, Cues, Recipe, blur

OPENING = 0
"""The cue of a mouth."""

_VOWELS = 1 / 8, 3 / 4  # of the mel bands: from about 400 Hz to 4 kHz
_SLOW, _GAIN = 0.1, 0.45  # seconds: the deviations of the high-pass and of the gain control
_GAIN_FLOOR = 0.3
_SPEED = 0.7
_CHIN = 2, 3  # cells below a mouth


def has_cues(recipe: Recipe) -> bool:
    """Whether x is square cells of motion, and y is mel bands followed by their differences."""
    x, y = ({step.name: step for step in chain.steps} for chain in (recipe.x, recipe.y))
    differences = getattr(y.get("difference"), "keep", False)
    return {"motion", "cells"} <= x.keys() and "mel" in y and bool(differences)


class OpeningAndJolts(Cues):
    """Stretching against the swell of vowels, jolts against onsets, and speed against level."""

    weights = 0.43, 0.6, 1.0
    deference = 0.65, 0.65, 0.85  # the edge of a thing that slides may pass for a faint mouth

    def of_x(self, values: Array, step: float) -> Array:
        side = math.isqrt(values.shape[-1] // 2)
        stretching = np.zeros(values.shape[-1], values.dtype)
        stretching[1 : 2 * side**2 : 2] = np.repeat(np.arange(side) - (side - 1) / 2, side)
        # The length of each step, without a second copy of the values.
        power = np.einsum("tcf,tcf->tc", values, values)
        jolts = np.zeros_like(power)
        jolts[1:] = power[1:] + power[:-1] - 2 * np.einsum("tcf,tcf->tc", values[1:], values[:-1])
        jolts = np.sqrt(jolts.clip(0))
        # A blow is sudden, and comes while the thing is fast.
        jolts += np.diff(jolts, axis=0, prepend=jolts[:1]).clip(0) + _SPEED * np.sqrt(power)
        opening = (values.reshape(-1, values.shape[-1]) @ stretching).reshape(power.shape)
        return np.stack([opening, _levelled(jolts, step), _levelled(np.sqrt(power), step)])

    def of_y(self, values: Array, step: float) -> Array:
        rises = values[:, values.shape[1] // 2 :]
        low, high = (share * rises.shape[1] for share in _VOWELS)
        swelling = rises[:, int(low) : math.ceil(high)].mean(axis=1)
        onsets = _levelled(rises.clip(0).mean(axis=1, keepdims=True), step)
        loudness = _levelled(values[:, : rises.shape[1]].mean(axis=1, keepdims=True), step)
        return np.column_stack([swelling, onsets, loudness])

    def pooled(self, cue: int, scores: Array) -> Array:
        """Add to each cell's opening how the picture is squeezed a little below it.

        A jaw that drops stretches the mouth and squeezes the throat. Half a syllable off, the
        throat alone would pass for a mouth, but nothing is squeezed below it.
        """
        if cue != OPENING:
            return scores
        below = np.pad(scores, ((0, 0), (0, max(_CHIN)), (0, 0)))
        rows = scores.shape[1]
        return np.asarray(scores - np.minimum(*(below[:, k : k + rows] for k in _CHIN)))


def _levelled(values: Array, step: float) -> Array:
    """The quick changes of (time, cells), with no moment and no cell far louder than the rest."""
    values = values - blur(values, [_SLOW / step], average=True)
    variance = values.var(axis=0)
    values /= np.sqrt(variance + np.percentile(variance, 90) + 1e-12)
    return np.asarray(values / np.sqrt(blur(values**2, [_GAIN / step], average=True) + _GAIN_FLOOR))
