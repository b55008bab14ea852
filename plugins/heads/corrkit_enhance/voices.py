"""The default enhancer: a mask over time and frequency that keeps the chosen face's voice."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter
from scipy.special import expit, logit

from corrkit import Array
from corrkit_enhance.grouping import Grouping, group
from corrkit_enhance.mouths import Mouths
from corrkit_enhance.parts import TINY, Parts

_NEARBY = 0.04  # seconds over which a consonant goes with its vowel
_QUIET = 10  # the percentile of a bin's power that shows the steady noise
_NOISE_OVER_QUIET = 2.0

# Separating costs the voice something, so it is done only as far as there is something to remove.
# Each pair is where a measure begins to call for it, and where it calls for all of it.
_OVERLAP = 0.047, 0.075  # typically 0.07 for voices that are equally loud, and 0.02 at 10 dB apart
_TURNS = 2.5, 4.0  # nats; the halves of one voice seldom reach the first
_APART, _HEDGED = (0.3, 1.3), 0.7  # nats; and how far it goes below the first
_LISTENING = 0.6, 0.9  # of a mouth's motion: one that keeps moving has not given up its turn
_NOISE = 0.2, 0.3  # of the power; the room of a clear recording stays under the first


def _above_noise(power: Array) -> Array:
    """Wiener's gain against whatever never stops, as no voice is so steady."""
    local = uniform_filter(power, (3, 5)).clip(0)
    noise = _NOISE_OVER_QUIET * np.percentile(uniform_filter(local, (3, 9)), _QUIET, axis=0)
    return np.asarray((1 - noise / (local + TINY)).clip(0.1, 1))


def _rivalry(parts: Parts, grouping: Grouping) -> float:
    """From 0 to 1: whether another voice is about as loud at the same time, or takes turns."""
    at_once = np.interp(parts.overlap(grouping.owned), _OVERLAP, (0, 1))
    # If the mouth goes as well with the whole sound, much of the rest may be its own voice.
    apart = np.interp(grouping.better_apart[0], _APART, (0, 1))
    at_once *= _HEDGED + (1 - _HEDGED) * apart
    turns = np.interp(sum(grouping.better_apart) * (1 - parts.crowding.mean()), _TURNS, (0, 1))
    turns *= max(apart, np.interp(grouping.restlessness, _LISTENING, (1, 0)))
    return float(max(at_once, turns))


def _trust(grouping: Grouping, least_odds: float) -> float:
    """From 0 to 1: a face that barely passes may have been given the wrong voice."""
    odds = grouping.odds * np.exp(np.clip(grouping.second, 0, 50) / 2)
    return float(max(0, 1 - least_odds / (odds + TINY)))


def _voice_share(power: Array, parts: Parts, owned: Array, step: float) -> Array:
    """The face's share of each bin, if there are two voices."""
    ours, voiced = (
        gaussian_filter1d((parts.amplitudes * share).sum(axis=1), _NEARBY / step)
        for share in (owned, 1)
    )
    usual = (ours.sum() + TINY) / (voiced.sum() + 2 * TINY)
    remainder = (ours + 0.3 * usual) / (voiced + 0.3)
    share = np.repeat(remainder[:, None], power.shape[1], axis=1)
    low = np.einsum("ktf,tk->tf", parts.shares, np.column_stack([owned, remainder]))
    share[:, : low.shape[1]] = low[:, : share.shape[1]]
    # Where a moment is in doubt, a frequency that is mostly one speaker's is likely to be so again.
    spectrum = power.sum(axis=0) + TINY
    leaning = _log_odds(gaussian_filter1d((power * share).sum(axis=0) / spectrum, 3))
    return np.asarray(expit(_log_odds(share) + leaning - np.average(leaning, weights=spectrum)))


def _log_odds(share: Array) -> Array:
    return np.asarray(logit(share.clip(1e-4, 1 - 1e-4)))


def voice_mask(
    power: Array,
    bin_hz: float,
    step: float,
    mouths: tuple[Mouths, Mouths],
    seed: int,
    least_odds: float,
) -> tuple[Array | None, float]:
    """Gains for a spectrogram (frames, bins), and the odds that the face speaks in it.

    There are no gains if the voice is clear already.
    """
    parts, quiet = Parts.of(power, bin_hz, step), _above_noise(power)
    grouping = group(parts, *mouths, seed)
    noisy = np.interp(1 - np.average(quiet, weights=power), _NOISE, (0, 1))
    rivalry = _rivalry(parts, grouping) * _trust(grouping, least_odds)
    if not rivalry and not noisy:
        return None, grouping.odds
    share = _voice_share(power, parts, grouping.owned, step)
    return (1 - rivalry * (1 - share)) * (1 - noisy * (1 - quiet)), grouping.odds
