"""Go through a sound of any length in overlapping blocks, each under its own mask."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.fft import next_fast_len
from scipy.signal import ShortTimeFFT

from corrkit import Array, Signal

_WINDOW, _HOP = 0.064, 0.02  # seconds
_MARGIN = 0.5  # seconds read beyond a block; neighbours cross-fade over the inner half of that


@dataclass(frozen=True)
class Spectrogram:
    """Power (frames, bins), summed over channels so that opposite phases do not cancel."""

    power: Array
    times: Array
    step: float
    bin_hz: float


Masker = Callable[[Spectrogram, tuple[float, float]], Array | None]
"""From a block's spectrogram and its own span of time to gains, or None to leave it alone."""


def transform(rate: float) -> ShortTimeFFT:
    """The same resolution in time and frequency at every sample rate."""
    size = round(_WINDOW * rate)
    window, length = np.hanning(size + 1)[:-1], next_fast_len(2 * size, real=True)
    return ShortTimeFFT(window, round(_HOP * rate), rate, mfft=length, phase_shift=None)


def length_of(sound: Signal) -> int:
    """In samples."""
    return round((sound.stop - sound.start) * sound.rate) + 1


def samples_of(sound: Signal, first: int, end: int) -> xr.DataArray:
    """Samples (time, channel), counted from the sound's first."""
    return sound.read(*(sound.start + (index - 0.5) / sound.rate for index in (first, end)))


def _masked(block: xr.DataArray, rate: float, masker: Masker, span: tuple[float, float]) -> Array:
    values, fourier = block.to_numpy(), transform(rate)
    spectra = fourier.stft(values.T)
    times = float(block["time"][0]) + fourier.t(len(values))
    power = (np.abs(spectra) ** 2).sum(axis=0).T
    mask = masker(Spectrogram(power, times, fourier.delta_t, fourier.delta_f), span)
    if mask is None:
        return values.copy()
    return np.asarray(fourier.istft(spectra * mask.T, k1=len(values)).T, np.float32)


def masked_blocks(
    sound: Signal, seconds: float, masker: Masker
) -> Iterator[tuple[xr.DataArray, xr.DataArray]]:
    """Consecutive pieces of the sound before and after, from equal blocks of at most `seconds`."""
    count, margin = length_of(sound), round(_MARGIN * sound.rate)
    edges = np.linspace(0, count, int(np.ceil(count / sound.rate / seconds)) + 1).astype(int)
    fade, tail = margin // 2, None
    rising = np.linspace(0, 1, 2 * fade, dtype=np.float32)[:, None]
    for first, end in itertools.pairwise(edges.tolist()):
        begin = max(0, first - margin)
        block = samples_of(sound, begin, end + margin)
        span = sound.start + first / sound.rate, sound.start + end / sound.rate
        values = _masked(block, sound.rate, masker, span)
        rows = slice(max(0, first - fade) - begin, end - fade - begin if end < count else None)
        after = values[rows]
        if tail is not None:
            after[: len(tail)] = tail + rising * (after[: len(tail)] - tail)
        tail = values[end - fade - begin :][: 2 * fade]
        yield block[rows], block[rows].copy(data=after)
