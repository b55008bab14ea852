"""Say which stretches of two pitch tracks are the chosen face's, by Gibbs sampling.

The unknowns are a label for each track in each frame, each speaker's usual pitch and timbre, and
each speaker's mouth. Averaging the samples hedges the answer by what is still in doubt.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logsumexp, softmax

from corrkit import Array, jit
from corrkit_enhance.mouths import Mouths
from corrkit_enhance.parts import TINY, Parts

_CHAINS, _SWEEPS, _BURN_IN = 16, 45, 15
_BLIND_SWEEPS = 4  # the sound groups itself before a guessed mouth can mislead it
_SIGHT = 0.2  # nats for each frame, for each unit of opening times level
_EXPECTED = 0.18  # the z-score of a speaker's own mouth, over the root of the number of frames
_TRAIT_WEIGHT = 0.09  # a frame counts for this much of an independent observation
_PITCH_PRIOR, _TIMBRE_PRIOR = 0.3, 6.0  # precisions of a speaker's usual traits
_TURNS = 0.5  # of the Beta prior on the face's share of turns, which may well be all of them
_SYLLABLE = 5  # frames
_UNSEEN = 0.1  # the prior odds that none of the guesses is the speaker's mouth


@jit
def draw_labels(odds: Array, keep: Array, fresh: Array, alike: Array, dice: Array) -> Array:
    """Draw each chain's labels (chains, frames, 2) from a Markov model of the pair of labels.

    `odds` favours label 1. A label carries over with the chance `keep` (frames, 2), and otherwise
    is 1 with the chance `fresh` (chains,). `alike` (frames,) weighs equal labels.
    """
    chains, frames, _ = odds.shape
    labels = np.empty((chains, frames, 2), np.float32)
    belief, moves = np.empty((frames, 4)), np.empty((frames, 4, 4))
    for chain in range(chains):
        for t in range(frames):
            for now in range(4):
                reached = 0.0
                for before in range(4):
                    move = 1.0
                    for track in range(2):
                        old, new = before >> track & 1, now >> track & 1
                        anew = fresh[chain] if new else 1 - fresh[chain]
                        move *= keep[t, track] * (old == new) + (1 - keep[t, track]) * anew
                    moves[t, before, now] = move
                    reached += move * (belief[t - 1, before] if t else 0.25)
                for track in range(2):
                    reached *= odds[chain, t, track] if now >> track & 1 else 1.0
                belief[t, now] = reached * (alike[t] if now in (0, 3) else 1.0)
            belief[t] /= belief[t].sum()
        state = 0
        for t in range(frames - 1, -1, -1):
            if t < frames - 1:
                belief[t] *= moves[t + 1, :, state]
            left, state = dice[chain, t] * belief[t].sum() - belief[t, 0], 0
            while left > 0 and state < 3:
                state += 1
                left -= belief[t, state]
            labels[chain, t, 0], labels[chain, t, 1] = state & 1, state >> 1
    return labels


class _Sight:
    """Weighs the guesses at a mouth, and a last one that the speaker cannot be seen."""

    def __init__(self, mouths: Mouths) -> None:
        self.openings = np.pad(gaussian_filter1d(mouths.openings, 0.8, axis=1), ((0, 1), (0, 0)))
        self._spectra = np.abs(np.fft.rfft(self.openings)[:, 1:]) ** 2
        self._prior = np.log(np.append(mouths.prior, _UNSEEN))

    def weigh(self, levels: Array) -> Array:
        """Each guess's log posterior (..., guesses), given a voice's levels (..., frames)."""
        frames = levels.shape[-1]
        levels = levels - levels.mean(axis=-1, keepdims=True)
        # By Parseval, this is the deviation of the product over all shifts of the sound.
        chance = np.sqrt(2 * np.abs(np.fft.rfft(levels)[..., 1:]) ** 2 @ self._spectra.T) / frames
        z, expected = levels @ self.openings.T / (chance + 1e-6), _EXPECTED * frames**0.5
        ratios = expected * z - expected**2 / 2
        ratios[..., -1] = 0
        return np.asarray(ratios + self._prior)


def _trait_scores(parts: Parts, held: Array, rng: np.random.Generator) -> Array:
    """Draw a speaker's usual traits given the frames it holds, and score every frame by them."""
    traits, weights = parts.traits, _TRAIT_WEIGHT * parts.weights
    prior = np.append(_PITCH_PRIOR, np.full(traits.shape[-1] - 1, _TIMBRE_PRIOR))
    precision = np.tensordot(held, weights)[:, None] + prior
    usual = np.tensordot(held * weights, traits) / precision
    usual += rng.normal(size=usual.shape) / np.sqrt(precision)
    fit = np.tensordot(usual, traits, (1, 2)) - (usual**2).sum(axis=1)[:, None, None] / 2
    return np.asarray(weights * fit)


@dataclass(frozen=True)
class Grouping:
    """What the samples say."""

    owned: Array
    """(frames, 2): the chance that each track is the face's."""
    odds: float
    """The Bayes factor for the face speaking: mostly below 1 if it has no part in the sound."""
    better_apart: tuple[float, float]
    """Nats by which the face's mouth, and another, go better with one voice than with the whole.

    One voice can be split too, but then the mouths go no better with its halves than with it.
    """
    second: float
    """Nats for a mouth elsewhere going with the other voice."""
    restlessness: float
    """How much the face's mouth moves under the other voice, against under its own."""


def _voices(labels: Array, levels: Array) -> Array:
    """The levels (2, ..., frames) of the face's voice and of the rest."""
    voice = (labels * levels[:, :2]).sum(axis=-1) + levels[:, 2] / 2
    return np.stack([voice, levels.sum(axis=1) - voice]).astype(np.float32)


def _fits(parts: Parts, owned: Array, sights: tuple[_Sight, _Sight]) -> Array:
    """(2, 2): the nats for each mouth going with its own voice, and with the whole sound."""
    return np.array(
        [
            [logsumexp(sight.weigh(levels)) for levels in (voice, parts.levels.sum(axis=1))]
            for sight, voice in zip(sights, _voices(owned, parts.levels), strict=True)
        ]
    )


def _restlessness(parts: Parts, owned: Array, sight: _Sight) -> float:
    chances = softmax(sight.weigh(_voices(owned, parts.levels)[0]))
    motion = gaussian_filter1d(chances @ sight.openings**2, _SYLLABLE)
    ours, theirs = (
        np.average(motion, weights=(parts.amplitudes**2 * share).sum(axis=1) + TINY)
        for share in (owned, 1 - owned)
    )
    return float(np.sqrt(theirs / (ours + TINY)))


def group(parts: Parts, face: Mouths, elsewhere: Mouths, seed: int) -> Grouping:
    """Share the tracks between the face and a second speaker, who may be seen elsewhere."""
    rng, levels = np.random.default_rng(seed), parts.levels.astype(np.float32)
    keep, alike = parts.continuity, parts.one_speaker
    sights = _Sight(face), _Sight(elsewhere)
    onsets = np.diff(parts.pitches > 0, axis=0, prepend=False) & (parts.pitches > 0)
    scores, fresh = np.zeros((_CHAINS, *keep.shape)), np.full(_CHAINS, 0.5)
    drawn, unseen = [], []
    for sweep in range(_SWEEPS):
        dice = rng.random(scores.shape[:2])
        labels = draw_labels(np.exp(scores.clip(-30, 30)), keep, fresh, alike, dice)
        ours, theirs = (sight.weigh(_voices(labels, levels)) for sight in sights)

        # The sound alone cannot tell the two speakers apart, so let them change places whole.
        stay, swap = logsumexp(ours, axis=2) + logsumexp(theirs, axis=2)[::-1]
        swapped = rng.random((_CHAINS, 1)) < expit(swap - stay)[:, None]
        labels = np.where(swapped[..., None], 1 - labels, labels)
        guesses = np.where(swapped, ours[1], ours[0]), np.where(swapped, theirs[0], theirs[1])
        drawn.append(labels.mean(axis=0))
        unseen.append(softmax(guesses[0], axis=1)[:, -1])

        scores = _trait_scores(parts, labels, rng) - _trait_scores(parts, 1 - labels, rng)
        if sweep >= _BLIND_SWEEPS:
            near, far = (
                sight.openings[(guess + rng.gumbel(size=guess.shape)).argmax(axis=1)]
                for guess, sight in zip(guesses, sights, strict=True)
            )
            scores += _SIGHT * (near - far)[..., None] * levels[:, :2]
        turns = (labels * onsets).sum(axis=(1, 2))
        fresh = rng.beta(_TURNS + turns, _TURNS + onsets.sum() - turns)
    doubt = max(float(np.mean(unseen[_BURN_IN:])), 1e-12)
    owned = np.mean(drawn[_BURN_IN:], axis=0)
    fits, odds = _fits(parts, owned, sights), _UNSEEN * (1 - doubt) / doubt
    near, far = (fits[:, 0] - fits[:, 1]).tolist()
    return Grouping(owned, odds, (near, far), fits[1, 0], _restlessness(parts, owned, sights[0]))
