"""What an enhancement did: spectrograms, and the gain against a clean voice (Eqs. 2 and 3)."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import xarray as xr
from scipy.signal import resample_poly

from corrkit import Array, InputError, Signal
from corrkit_enhance.blocks import length_of, masked_blocks, samples_of, transform

_BLOCK = 10.0  # seconds
_COLUMNS = 1000
_SHOWN_HZ = 4000
_RANGE_DB = 60


def snr_db(products: Array) -> float:
    """Eq. 3, from the matrix of products of a one, the clean sound and the heard sound."""
    (clean, shared), (_, heard) = (products - np.outer(products[0], products[0]) / products[0, 0])[
        1:, 1:
    ]
    rho_squared = np.clip(shared**2 / (clean * heard + 1e-300), 1e-12, 1 - 1e-12)
    return float(10 * np.log10(rho_squared / (1 - rho_squared)))


def _products(clean: Array, heard: Array) -> Array:
    columns = np.stack([np.ones(heard.size), clean.ravel(), heard.ravel()])
    return np.asarray(columns @ columns.T)


class Review:
    """Takes a sound's pieces before and after, and keeps only sums."""

    def __init__(self, sound: Signal, reference: Signal | None) -> None:
        self._sound, self._reference = sound, reference
        self._fourier = transform(sound.rate)
        hertz = self._fourier.f
        columns = min(_COLUMNS, length_of(sound) // self._fourier.hop - 1)
        self._pictures = np.zeros((2, columns, np.searchsorted(hertz, _SHOWN_HZ)))
        self._frames = np.zeros((columns, 1))
        self._products = np.zeros((2, 3, 3))  # before and after
        self._spectra = np.zeros((3, len(hertz)))  # of the voice, voice times mixture, and mixture

    def add(self, before: xr.DataArray, after: xr.DataArray) -> xr.DataArray:
        """Note the next piece, and pass `after` on."""
        sounds = np.stack([before.to_numpy().T, after.to_numpy().T])
        spectra = self._fourier.stft(sounds)  # sounds, channels, bins, frames
        _, columns, bins = self._pictures.shape
        times = float(before["time"][0]) - self._sound.start + self._fourier.t(len(before))
        at = (times * self._sound.rate / length_of(self._sound) * columns).clip(0, columns - 1)
        power = (np.abs(spectra[:, :, :bins]) ** 2).sum(axis=1).mT
        np.add.at(self._pictures.swapaxes(0, 1), at.astype(int), power.swapaxes(0, 1))
        np.add.at(self._frames, at.astype(int), 1)
        if self._reference is not None:
            clean = self._clean(before)
            self._products += [_products(clean, heard) for heard in sounds]
            voice, mixed = self._fourier.stft(clean), spectra[0]
            pairs = (voice, voice), (voice, mixed), (mixed, mixed)
            self._spectra += [(a * b.conj()).real.sum(axis=(0, 2)) for a, b in pairs]
        return after

    def _clean(self, piece: xr.DataArray) -> Array:
        """The reference (channel, time) during a piece, at its rate; both begin together."""
        assert self._reference is not None
        ours, theirs = round(self._sound.rate), round(self._reference.rate)
        begin, count = round((float(piece["time"][0]) - self._sound.start) * ours), len(piece)
        # Whole seconds fall on a sample at both rates.
        first, last = max(0, begin // ours - 1), (begin + count) // ours + 2
        values = samples_of(self._reference, first * theirs, last * theirs).to_numpy().mean(axis=1)
        clean = resample_poly(values, ours, theirs)[begin - first * ours :][:count]
        return np.tile(np.pad(clean, (0, count - len(clean))), (piece.shape[1], 1))

    def gains(self) -> dict[str, float]:
        """The SNR before, and what the enhancer and the ideal fixed Wiener filter add to it."""
        clean, shared, mixed = self._spectra
        if not clean.any():
            raise InputError("the reference is silent while the sound plays")
        scale = shared.sum() / clean.sum()
        voice = scale**2 * clean
        wiener = voice / (voice + (mixed - 2 * scale * shared + voice).clip(0) + 1e-300)
        pieces = masked_blocks(self._sound, _BLOCK, lambda *_: wiener[None])
        ideal = np.sum([_products(self._clean(p), p.to_numpy().T) for _, p in pieces], axis=0)
        before, after, best = map(snr_db, (*self._products, ideal))
        figures = {"snr_db": before, "gain_db": after - before, "wiener_gain_db": best - before}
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
