"""Split a sound blindly into two harmonic tracks and a remainder, and describe each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import dct
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter, uniform_filter1d

from corrkit import Array
from corrkit_enhance.mouths import quick_part
from corrkit_enhance.pitch import comb, near_multiple, two_pitches

TINY = 1e-20
_TOP = 4000.0  # hertz; harmonics are not told apart above this
_VOWELS = 625.0, 3125.0  # hertz: where an opening mouth shows most
_CEPSTRA = 8
_CROWD_FRAMES = 100  # over which overlap is judged
_OVERLAPS = 0.04, 0.11  # of the voiced energy, as tracked in one voice and in two at once
_CALM = 0.003  # how much rarer a change of speaker is where nobody overlaps
_TIE = 0.2  # nats a frame that hold the two tracks to one speaker there
_PITCH_RANGE = 0.22  # octaves: the standard deviation of one speaker's pitch


def _shares(magnitudes: Array, hertz: Array, pitches: Array) -> Array:
    """Fit each track as a comb under a smooth envelope, and the remainder as an envelope alone."""

    def smooth(values: Array) -> Array:
        return np.asarray(uniform_filter(uniform_filter(values, (1, 3, 21)), (1, 1, 21)).clip(0))

    combs = (comb(pitches.T.clip(1), hertz, 12, 0.01) + 0.03) * (pitches.T > 0)[..., None]
    shapes = np.concatenate([combs, np.ones_like(combs[:1])])
    gains, models = shapes / (smooth(shapes) + 1e-6), shapes.copy()
    models[2] = 0.3
    for _ in range(6):
        models = gains * smooth(models * (magnitudes / (models.sum(axis=0) + TINY)))
    models = models**1.4
    models[2] += TINY
    return np.asarray(models / models.sum(axis=0))


def _own_powers(power: Array, hertz: Array, pitches: Array) -> Array:
    """What stands above the floor at each track's harmonics, away from those of the other track.

    Shares will not do for this: a track that follows noise or an echo gets a share as well.
    """

    def smooth(values: Array) -> Array:
        return np.asarray(uniform_filter1d(uniform_filter1d(values, 45), 31).clip(0))

    voiced, tracks = (pitches.T > 0)[..., None], pitches.T.clip(1)
    clear = (1 - comb(tracks, hertz, 20, 0.012) * voiced) ** 2
    between = clear.prod(axis=0)
    floor = smooth(power * between) / (smooth(between) + 1e-4)
    own = comb(tracks, hertz, 11, 0.006) * voiced * clear[::-1]
    return np.asarray(((power - floor) * own).mean(axis=2).clip(0).T)


@dataclass(frozen=True)
class Parts:
    """Arrays over (frames, tracks) unless they say otherwise."""

    shares: Array
    """(3, frames, bins): what each track and the remainder hold of each bin up to 4 kHz."""
    pitches: Array
    amplitudes: Array
    """Against the whole sound's root mean square."""
    own_powers: Array
    """What is beyond doubt a track's own, against the whole sound's mean power."""
    levels: Array
    """(frames, 3): the vowels' loudness, whose sum has a quick part of unit variance."""
    traits: Array
    """(frames, 2, traits): pitch, then timbre, each in about one speaker's deviations."""

    @classmethod
    def of(cls, power: Array, bin_hz: float, step: float) -> Parts:
        """From a spectrogram (frames, bins) with frames `step` seconds apart."""
        hertz = np.arange(0, _TOP, bin_hz)
        power = np.pad(power, ((0, 0), (0, max(0, len(hertz) - power.shape[1]))))[:, : len(hertz)]
        power = (power / (power.mean() + TINY)).astype(np.float32)
        pitches = two_pitches(np.sqrt(power), bin_hz)
        shares = _shares(np.sqrt(power), hertz, pitches)
        powers = (power * shares**2).swapaxes(0, 1)
        amplitudes = np.sqrt(powers[:, :2].mean(axis=2))

        vowels = slice(*np.searchsorted(hertz, _VOWELS))
        levels, whole = (v[..., vowels].sum(axis=-1) ** 0.3 for v in (powers, power))
        whole /= quick_part(gaussian_filter1d(whole, 0.8), step).std() + 1e-6
        levels *= (whole / (levels.sum(axis=1) + TINY))[:, None]

        edges = np.searchsorted(hertz, np.geomspace(230, _TOP + 150, 21)[:-1] - 150)
        cepstra = dct(np.log(np.add.reduceat(powers[:, :2], edges, axis=2) + 1e-4))
        traits = np.dstack([np.log2(pitches.clip(1)), cepstra[..., 1 : 1 + _CEPSTRA]])
        weights = _weights(amplitudes) / (_weights(amplitudes).sum() + TINY)
        traits -= np.tensordot(weights, traits)
        spreads = np.sqrt(np.tensordot(weights, traits**2)) + 1e-3
        spreads[0] = _PITCH_RANGE
        own_powers = _own_powers(power, hertz, pitches)
        return cls(shares, pitches, amplitudes, own_powers, levels, traits / spreads)

    @property
    def weights(self) -> Array:
        """How far a frame's traits can be trusted: not at all in silence."""
        return _weights(self.amplitudes)

    @cached_property
    def crowding(self) -> Array:
        """(frames,): from 0 where one voice is heard at a time to 1 where two talk at once."""
        energy = self.amplitudes**2
        distinct = 1 - self._related(0.06)
        both, either = (
            gaussian_filter1d(v, _CROWD_FRAMES)
            for v in (energy.min(axis=1) * distinct, energy.sum(axis=1))
        )
        return np.asarray(np.interp(both / (either + TINY), _OVERLAPS, (0, 1)))

    def overlap(self, owned: Array) -> float:
        """How loud the weaker speaker is while both speak, given each track's chance to be one's.

        It is a root mean square of powers, so the loud moments count, and it falls with the ratio
        of the two voices.
        """
        first, second = owned.T
        apart = (first * (1 - second) + second * (1 - first)) * (1 - self._related(0.06))
        weaker, whole = self.own_powers.min(axis=1), (self.amplitudes**2).sum(axis=1)
        return float(np.sqrt(apart @ weaker**2 / (whole @ whole + TINY)))

    @property
    def continuity(self) -> Array:
        """The chance that a track's speaker carries over from the frame before.

        Speakers take over from one another where the track grows faint or its pitch jumps. Those
        who do not overlap take whole turns, or one voice would be split by its vowels.
        """
        before, after = (maximum_filter1d(self.amplitudes, 5, 0, origin=o) for o in (2, -2))
        dip = 1 - self.amplitudes / (np.minimum(before, after) + TINY)
        jump = np.diff(np.log2(self.pitches.clip(1)), axis=0, prepend=0)
        unbroken = np.exp(-0.008 - 0.6 * dip - (jump / 0.19) ** 2) * (self.pitches > 0)
        return np.asarray(1 - (1 - unbroken) * _CALM ** (1 - self.crowding[:, None]))

    @property
    def one_speaker(self) -> Array:
        """(frames,): the odds that both tracks are one speaker's."""
        distinct = 1 - self._related(0.03)
        return np.asarray(
            np.exp(_TIE * (1 - self.crowding) - 0.7 * self.weights.min(axis=1) * distinct)
        )

    def _related(self, tolerance: float) -> Array:
        """Whether one track may be just a harmonic of the other."""
        first, second = self.pitches.T.clip(1)
        return near_multiple(first, second, tolerance)


def _weights(amplitudes: Array) -> Array:
    return np.asarray(amplitudes.clip(max=1) ** 0.75)
