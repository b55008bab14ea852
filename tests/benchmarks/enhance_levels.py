"""What `enhance` gains or costs at each level of a second voice, and under the wrong faces.

    python tests/benchmarks/enhance_levels.py FOLDER [odd|even]

FOLDER holds videos of one talker each. An index.json in it or above it may give each one's "face"
as x0, y0, x1, y1. Every two talkers of one half, odd or even by name, are put side by side.
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import xarray as xr
from scipy.signal import resample_poly

import corrkit

RATE, FPS, SIDE, SECONDS = 16_000, 25, 240, 8
REGIONS = "0,0,0.5,1", "0.5,0,1,1"
AUDIO, VIDEO = corrkit.modality("audio"), corrkit.modality("video", size=1280)


def face_of(path):
    for folder in (path.parent, path.parent.parent):
        if (index := folder / "index.json").exists():
            return (
                json.loads(index.read_text())
                .get(path.relative_to(folder).as_posix(), {})
                .get("face")
            )
    return None


def talker(path):
    """Square frames around the face, and the voice."""
    frames, sound = VIDEO.open(str(path)).read(0, SECONDS), AUDIO.open(str(path))
    voice = resample_poly(sound.read(0, SECONDS).mean("channel"), RATE, round(sound.rate))
    ticks = sound.start + np.arange(len(voice) * FPS // RATE) / FPS
    frames = frames.sel(time=ticks, method="nearest").to_numpy()
    if box := face_of(path):
        size = np.array(frames.shape[:0:-1])
        side = int(min(1.5 * (box[3] - box[1]) * size[1], *size))
        x, y = (np.add(box[:2], box[2:]) / 2 * size - side / 2).clip(0, size - side).astype(int)
        frames = frames[:, y : y + side, x : x + side]
    tiles = [cv2.resize(frame, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for frame in frames]
    return np.array(tiles), voice


def timed(values, rate, *dims):
    return xr.DataArray(values, {"time": np.arange(len(values)) / rate}, ("time", *dims))


def snr(clean, heard):
    shared = min(np.corrcoef(clean, heard)[0, 1] ** 2, 1 - 1e-12)
    return 10 * np.log10(shared / (1 - shared))


def trial(film, side, voice, other, work):
    mixed = (voice + other).astype(np.float32)
    with tempfile.TemporaryDirectory(dir=work) as folder:
        AUDIO.save(sound := Path(folder, "in.wav"), [timed(mixed[:, None], RATE, "channel")])
        recipe = corrkit.load_recipe(
            "enhance", {"y.source": str(sound), "head.region": REGIONS[side]}
        )
        job = corrkit.Job(recipe, film, Path(folder), corrkit.Cache.at(work / "cache"))
        found = recipe.head.answer(job).values["found"]
        heard = AUDIO.open(f"{folder}/enhanced.wav").read(0, np.inf)[:, 0].to_numpy()
    gain = snr(voice, heard) - snr(voice, mixed)
    return {"gain": gain, "found": found, "changed": not np.array_equal(heard, mixed)}


def measure(paths, work):
    talkers, films = [talker(path) for path in paths], {}
    for pair in itertools.combinations(range(len(paths)), 2):
        count = min(len(talkers[n][0]) for n in pair)
        frames = np.concatenate([talkers[n][0][:count] for n in pair], axis=2)
        films[pair] = work / f"{paths[pair[0]].stem}-{paths[pair[1]].stem}.mp4"
        VIDEO.save(films[pair], [timed(frames, FPS, "row", "column")])
    for number, (pair, film) in enumerate(films.items()):
        count = min(len(talkers[n][1]) for n in pair)
        voices = [0.04 * voice / voice.std() for voice in (talkers[n][1][:count] for n in pair)]
        strangers = [films[others] for others in films if not set(others) & set(pair)]
        for side, (voice, other) in enumerate([voices, voices[::-1]]):
            cases = {"0 dB": (film, 1), "10 dB above": (film, 10**-0.5)}
            cases["0 dB, wrong faces"] = strangers[number % len(strangers)], 1
            if pair[1] - pair[0] in (1, len(paths) - 1):
                cases["alone"] = film, 0
            for case, (picture, level) in cases.items():
                yield {"case": case, **trial(picture, side, voice, level * other, work)}


def main(folder, halves=("odd", "even")):
    paths = sorted(Path(folder).absolute().glob("*.mp4"))
    for half in halves:
        with tempfile.TemporaryDirectory() as work:
            rows = pd.DataFrame(measure(paths[half == "even" :: 2], Path(work)))
        columns = {
            "cases": ("gain", "size"),
            "mean_db": ("gain", "mean"),
            "worst_db": ("gain", "min"),
        }
        counts = {key: (key, "sum") for key in ("found", "changed")}
        print(half, rows.groupby("case").agg(**columns, **counts).round(2), sep="\n", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        print(__doc__)
    else:
        main(sys.argv[1], sys.argv[2:] or ("odd", "even"))
