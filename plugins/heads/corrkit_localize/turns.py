"""Decide which of some places is heard at each time, with a hidden Markov model of turns.

Three things speak for a place: it goes with the sound, it moves as a mouth does, and the voice
sounds as it did when that place spoke before. Turns mostly change in pauses.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import corrkit
from corrkit import Array, jit

_CHANGES = 0.1, 1.25  # turns a second: within talk, and more in a pause
_ROUNDS = 3  # of learning each place's share of the turns, and its voice
_RARE = 0.03  # added to each share
_CEPSTRA = 20
_ALIKE_FRAMES = 15
_APART = 1.0  # seconds: nearer frames sound alike whoever speaks
_VOICE = 7.5  # independent opinions of the voice in a second
_SMOOTH = 0.08  # seconds


@dataclass(frozen=True)
class Voice:
    """The sound during a passage."""

    loudness: Array
    """(time,): from 0 in silence to 1 at the usual level."""
    timbre: Array
    """(time, cepstra), standardised."""
    step: float

    @classmethod
    def of(cls, power: Array, step: float, usual: float) -> Voice:
        """From power spectra (time, bands); `usual` is the recording's usual total power."""
        power = np.nan_to_num(power.astype(float)).clip(0) / usual
        loudness = corrkit.blur(power.sum(axis=1) ** 0.3, [_SMOOTH / step], average=True).clip(0, 1)
        bands = power.shape[1]
        basis = np.cos(
            np.pi / bands * np.outer(np.arange(bands) + 0.5, range(1, min(_CEPSTRA, bands)))
        )
        cepstra, weights = np.log(power + 1e-3 / bands) @ basis, loudness**2 + 1e-9
        cepstra -= np.average(cepstra, 0, weights)
        return cls(loudness, cepstra / (np.average(cepstra**2, 0, weights) + 1e-9) ** 0.5, step)

    def opinion(self, heard: Array) -> Array:
        """Log likelihood ratios (time, places), from who was `heard` in frames that sound alike."""
        frames, count = np.arange(len(heard)), heard.shape[1]
        usable = (np.abs(frames[:, None] - frames) * self.step >= _APART) & (self.loudness > 0.45)
        if usable.sum(axis=1).min() <= _ALIKE_FRAMES:
            return np.zeros_like(heard)
        distances = (self.timbre**2).sum(axis=1) - 2 * self.timbre @ self.timbre.T
        nearest = np.argpartition(np.where(usable, distances, np.inf), _ALIKE_FRAMES)
        hedged = 0.9 * heard + 0.1 / count
        usually = usable @ hedged / usable.sum(axis=1, keepdims=True)
        ratios = 0.75 * hedged[nearest[:, :_ALIKE_FRAMES]].mean(axis=1) / usually + 0.25
        return np.asarray(np.log(ratios) * (_VOICE * self.step * self.loudness**2)[:, None])


@jit
def posterior(evidence: Array, change: Array, shares: Array) -> Array:
    """The chance (time, states) of each state, given log likelihoods (time, states).

    At each frame the state is drawn anew from `shares`, with the chance `change`.
    """
    likely, result = np.empty_like(evidence), np.empty_like(evidence)
    belief = shares.copy()
    for t in range(len(evidence)):
        likely[t] = np.exp(evidence[t] - evidence[t].max())
        belief = ((1 - change[t]) * belief + change[t] * shares) * likely[t]
        result[t] = belief = belief / belief.sum()
    onward = np.ones_like(shares)
    for t in range(len(evidence) - 2, -1, -1):
        onward = onward * likely[t + 1]
        onward = (1 - change[t + 1]) * onward + change[t + 1] * (shares * onward).sum()
        onward /= onward.sum()
        result[t] *= onward / (result[t] * onward).sum()
    return result


def _change(voice: Voice) -> Array:
    return np.asarray(
        (voice.step * (_CHANGES[0] + _CHANGES[1] * (1 - voice.loudness) ** 2)).clip(0, 1)
    )


def who_is_heard(evidence: Array, voice: Voice, real: Array | float = 1.0) -> Array:
    """The chance (time, places) that each is the one heard, given their log likelihoods.

    `real` is the chance that each is a source at all.
    """
    evidence = np.ascontiguousarray(evidence, float)
    count, opinion = evidence.shape[1], np.zeros_like(evidence)
    shares, heard = np.ones(count), np.ones_like(evidence)
    for remaining in reversed(range(_ROUNDS if count > 1 else 0)):
        heard = posterior(evidence + opinion, _change(voice), real * shares / (real * shares).sum())
        shares = np.average(heard, 0, voice.loudness + 1e-9) + _RARE
        opinion = voice.opinion(heard) if remaining else opinion
    return heard


def is_heard(evidence: Array, voice: Voice) -> Array:
    """The chance (time, places) that each is heard at all, whatever the others do."""
    even = np.full(2, 0.5)
    pairs = (np.column_stack([own, np.zeros(len(own))]).astype(float) for own in evidence.T)
    return np.column_stack([posterior(pair, _change(voice), even)[:, 0] for pair in pairs])
