"""The default enhancer: a mask over time and frequency that keeps the chosen face's voice."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter

from corrkit import Array
from corrkit_enhance.grouping import group
from corrkit_enhance.mouths import Mouths
from corrkit_enhance.parts import TINY, Parts

_NEARBY = 0.04  # seconds over which a consonant goes with its vowel
_QUIET = 10  # the percentile of a bin's power that shows the steady noise
_NOISE_OVER_QUIET = 2.0


def _above_noise(power: Array) -> Array:
    """Wiener's gain against whatever never stops, as no voice is so steady."""
    local = uniform_filter(power, (3, 5)).clip(0)
    noise = _NOISE_OVER_QUIET * np.percentile(uniform_filter(local, (3, 9)), _QUIET, axis=0)
    return np.asarray((1 - noise / (local + TINY)).clip(0.1, 1))


def voice_mask(
    power: Array, bin_hz: float, step: float, mouths: tuple[Mouths, Mouths], seed: int
) -> tuple[Array, float]:
    """Gains for a spectrogram (frames, bins), and the odds that the face speaks in it."""
    parts = Parts.of(power, bin_hz, step)
    grouping = group(parts, *mouths, seed)
    owned = 1 - grouping.second_voice * (1 - grouping.owned)
    ours, voiced = (
        gaussian_filter1d((parts.amplitudes * share).sum(axis=1), _NEARBY / step)
        for share in (owned, 1)
    )
    usual = (ours.sum() + TINY) / (voiced.sum() + 2 * TINY)
    remainder = (ours + 0.3 * usual) / (voiced + 0.3)
    mask = np.repeat(remainder[:, None], power.shape[1], axis=1)
    low = np.einsum("ktf,tk->tf", parts.shares, np.column_stack([owned, remainder]))
    mask[:, : low.shape[1]] = low[:, : mask.shape[1]]
    return mask * _above_noise(power), grouping.odds
