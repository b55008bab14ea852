"""Fisher et al. (2000), section 3.1: a drawn mouth picks its voice out of two.

The mouth is an ellipse. Its area follows the voice's power, and its eccentricity the entropy of
the voice's periodogram. A second voice, with an overlapping spectrum, is mixed in at 0 dB.

    python fisher_ellipse.py [SEEDS] [SECONDS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import corrkit

RATE, FPS = 11_025, 30
WINDOW_MS = 5.4
ROWS, COLUMNS = 90, 120


def babble(rng, seconds, pitches, vowels):
    """Syllables with gliding pitches and one resonance each, at a power of 0.01."""
    syllables = []
    while sum(map(len, syllables)) < seconds * RATE:
        along = np.linspace(0, 1, int(rng.uniform(0.12, 0.3) * RATE))
        pitch = np.interp(along, (0, 1), rng.uniform(*pitches, size=2))
        harmonics = np.arange(1, 21)[:, None] * pitch
        strength = 1 / (1 + ((harmonics - rng.uniform(*vowels)) / 300) ** 2)
        wave = (strength * np.sin(2 * np.pi * harmonics.cumsum(axis=1) / RATE)).sum(axis=0)
        syllables.append(rng.uniform(0.5, 1) * np.sin(np.pi * along) * wave / wave.std())
        syllables.append(np.zeros(int(rng.exponential(0.06) * RATE)))
    voice = np.concatenate(syllables)[: int(seconds * RATE)]
    return 0.1 * voice / voice.std() + rng.normal(scale=1e-3, size=len(voice))


def as_sound(wave):
    times = np.arange(len(wave)) / RATE
    return xr.DataArray(wave[:, None], {"time": times}, ("time", "channel"))


def faces(voice):
    clock = corrkit.Clock(0, 1 / FPS, int(len(voice) / RATE * FPS))
    periodogram = corrkit.extractor("periodogram", window_ms=WINDOW_MS)
    spectra = corrkit.extract(as_sound(voice), periodogram, clock=clock).to_numpy()
    power = spectra.sum(axis=1)
    shares = spectra / power[:, None]
    entropy = -(shares * np.log(shares + 1e-30)).sum(axis=1) / np.log(shares.shape[1])
    area, flatness = 700 * power / power.max() + 1, 1 + 2 * entropy
    y, x = np.ogrid[:ROWS, :COLUMNS]

    def oval(row, column, tall, wide):
        inside = 1 - np.hypot((y - row) / tall, (x - column) / wide)
        return (0.5 + inside * min(tall, wide)).clip(0, 1)

    head = 60 + 160 * oval(45, 60, 43, 38) - 180 * (oval(28, 46, 4, 5) + oval(28, 74, 4, 5))
    sizes = zip(np.sqrt(area / flatness / np.pi), np.sqrt(area * flatness / np.pi), strict=True)
    frames = np.array([head - 180 * oval(62, 60, *size) for size in sizes]).clip(0, 255)
    return xr.DataArray(frames.astype(np.uint8), {"time": clock.times}, ("time", "row", "column"))


def gains(folder, seed, seconds):
    """What each recipe, and the ideal fixed Wiener filter, adds to the SNR of one mixture."""
    rng = np.random.default_rng(seed)
    voice = babble(rng, seconds, pitches=(110, 190), vowels=(300, 1200))
    other = babble(rng, seconds, pitches=(130, 220), vowels=(700, 1600))
    video, mixed, clean = (folder / f"{seed}-{n}" for n in ("face.mp4", "mixed.wav", "clean.wav"))
    corrkit.modality("video").save(video, [faces(voice)])
    corrkit.modality("audio").save(mixed, [as_sound(voice + other)])
    corrkit.modality("audio").save(clean, [as_sound(voice)])
    found = {}
    for name in ("fisher2000", "fisher2000-flow", "enhance"):
        recipe = corrkit.load_recipe(name, {"y.source": str(mixed), "head.reference": str(clean)})
        result = corrkit.run(recipe, [video], folder / "results", workers=1).iloc[0]
        found |= {"Wiener filter": result["wiener_gain_db"], name: result["gain_db"]}
    return found


def main(seeds=1, seconds=6):
    with tempfile.TemporaryDirectory() as folder:
        runs = [gains(Path(folder), seed, seconds) for seed in range(seeds)]
    means = {name: np.mean([run[name] for run in runs]) for name in runs[0]}
    for name, gain in means.items():
        print(f"{name:16}{gain:5.2f} dB, {gain / means['Wiener filter']:4.0%} of the Wiener gain")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
