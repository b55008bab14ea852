"""What an enhancement did: spectrograms, and the gain against a clean voice (Eqs. 2 and 3)."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import xarray as xr
from scipy.signal import resample_poly

from corrkit import Array, InputError, Signal
from corrkit_enhance.blocks import length_of, samples_of, transform

_COLUMNS = 1000
_SHOWN_HZ = 4000
_RANGE_DB = 60


def snr_db(shared: float, clean: float, heard: float) -> float:
    """Eq. 3, from the product of the clean and the heard sound, and the energy of each."""
    rho_squared = np.clip(shared**2 / (clean * heard + 1e-300), 1e-12, 1 - 1e-12)
    return float(10 * np.log10(rho_squared / (1 - rho_squared)))


class Review:
    """Takes a sound's pieces before and after, and keeps only sums of their spectra."""

    def __init__(self, sound: Signal, reference: Signal | None) -> None:
        self._sound, self._reference, self._seen = sound, reference, 0
        self._fourier = transform(sound.rate)
        hertz = self._fourier.f
        columns = min(_COLUMNS, length_of(sound) // self._fourier.hop)
        self._pictures = np.zeros((2, columns, np.searchsorted(hertz, _SHOWN_HZ)))
        self._frames = np.zeros((columns, 1))
        self._cross = np.zeros((3, 3, len(hertz)))  # of the sound before, after, and clean

    def add(self, before: xr.DataArray, after: xr.DataArray) -> xr.DataArray:
        """Note the next piece, and pass `after` on."""
        sounds = [before.to_numpy(), after.to_numpy()]
        if self._reference is not None:
            clean = self._clean(self._reference, len(before))
            sounds.append(np.broadcast_to(clean[:, None], before.shape))
        spectra = self._fourier.stft(np.stack(sounds), axis=1)  # sounds, bins, channels, frames
        self._cross[: len(sounds), : len(sounds)] += np.einsum(
            "afct,bfct->abf", spectra, spectra.conj()
        ).real
        _, columns, bins = self._pictures.shape
        places = self._seen + self._fourier.t(len(before)) * self._sound.rate
        at = (places / length_of(self._sound) * columns).astype(int).clip(0, columns - 1)
        power = (np.abs(spectra[:2, :bins]) ** 2).sum(axis=2).mT
        np.add.at(self._pictures, (slice(None), at), power)
        np.add.at(self._frames, at, 1)
        self._seen += len(before)
        return after

    def _clean(self, reference: Signal, count: int) -> Array:
        """The reference at the sound's rate, first sample to first sample."""
        ours, theirs = round(self._sound.rate), round(reference.rate)
        # Whole seconds fall on a sample at both rates.
        first, last = max(0, self._seen // ours - 1), (self._seen + count) // ours + 2
        values = samples_of(reference, first * theirs, last * theirs).to_numpy().mean(axis=1)
        clean = resample_poly(values, ours, theirs)[self._seen - first * ours :][:count]
        return np.pad(clean, (0, count - len(clean)))

    def gains(self) -> dict[str, float]:
        """The SNR before, and what the enhancer and the ideal fixed Wiener filter add to it."""
        (mixed, _, shared), (_, after, kept), (*_, clean) = self._cross
        if not clean.any():
            raise InputError("the reference is silent while the sound plays")
        scale = shared.sum() / clean.sum()
        voice = scale**2 * clean
        wiener = voice / (voice + (mixed - 2 * scale * shared + voice).clip(0) + 1e-300)
        before = snr_db(shared.sum(), clean.sum(), mixed.sum())
        figures = {
            "snr_db": before,
            "gain_db": snr_db(kept.sum(), clean.sum(), after.sum()) - before,
            "wiener_gain_db": snr_db(wiener @ shared, clean.sum(), wiener**2 @ mixed) - before,
        }
        return {name: round(value, 2) for name, value in figures.items()}

    def draw(self, path: Path) -> None:
        """The spectrograms before and after, on one scale."""
        from matplotlib.figure import Figure

        decibels = 10 * np.log10(self._pictures / self._frames.clip(1) + 1e-20)
        top, figure = decibels[0].max(), Figure((10, 6), layout="constrained")
        extent = self._sound.start, self._sound.stop, 0, decibels.shape[2] * self._fourier.delta_f
        panels = figure.subplots(2, sharex=True)
        for axes, image, title in zip(panels, decibels, ("Before", "After"), strict=True):
            limits = {"vmin": top - _RANGE_DB, "vmax": top, "extent": extent}
            axes.imshow(image.T, "magma", origin="lower", aspect="auto", **limits)
            axes.set(title=title, ylabel="Hz")
        panels[-1].set_xlabel("seconds")
        figure.savefig(path, dpi=100)
