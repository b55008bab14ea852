"""Measure `corrkit align`: its speed beside its peers', drift, gait, subtitles and false alarms.

    python tests/benchmarks/align.py DATA TASK... [--peers FOLDER...] [--keep FOLDER]

DATA holds the recordings. Each of `--peers` is a virtual environment with any of
audio-offset-finder, audalign and ffsubsync.
"""

import argparse
import functools
import json
import tempfile
import wave
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage, signal
from timing import afresh, cost_of

import corrkit
from corrkit_align import place

RATE = 16_000
AUDALIGN = """
import sys, audalign
print(audalign.recognize(*sys.argv[1:], recognizer=audalign.CorrelationRecognizer())["match_info"])
"""


@functools.cache
def sound_of(path):
    source = corrkit.modality("audio").open(str(path))
    samples = source.read(0, 20).to_numpy().mean(axis=1)
    samples = signal.resample_poly(samples, RATE, round(source.rate))
    return (samples / samples.std()).astype(np.float32)


def clips(data, *patterns):
    return sorted(path for pattern in patterns for path in data.glob(pattern))


def minutes(data, count, rng):
    """Sound that never repeats: two tracks of short cuts from real clips, each at its own speed."""
    every = np.concatenate([sound_of(path) for path in clips(data, "talkers/*", "objects/*")])
    steps = np.arange(RATE // 2)
    for _ in range(count):
        starts = rng.integers(len(every) - RATE, size=(2, 120, 1))
        rows = starts + (steps * rng.uniform(0.8, 1.25, starts.shape)).astype(int)
        yield every[rows].sum(axis=0).ravel()


def write_wav(path, pieces):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for piece in pieces:
            file.writeframes((2000 * piece).clip(-32_000, 32_000).astype("<i2").tobytes())
    return path


def noisy(sound, rng):
    return sound + rng.standard_normal(len(sound), np.float32)


def program(peers, name, module=None):
    for peer in peers:
        if (peer / "bin" / name).exists() and (not module or any(peer.glob(f"lib/*/*/{module}"))):
            return [str(peer / "bin" / name)]
    return None


def report(name, cost, answer):
    print(f"{name}: {cost.cpu:.1f} CPU s, {cost.wall:.1f} s, {cost.megabytes:.0f} MB: {answer}")


def speed(data, folder, peers):
    """Ten minutes, from 7,380.25 s on, in three hours."""
    long, short, rng = folder / "long.wav", folder / "short.wav", np.random.default_rng(0)
    if not short.exists():
        write_wav(long, minutes(data, 180, rng))
        part = corrkit.modality("audio").open(str(long)).read(7380.25, 7980.25)
        write_wav(short, [noisy(part.to_numpy()[:, 0] * 32_768 / 2000, rng)])
    cost = afresh("align", long, short)
    report("corrkit", cost, json.loads(cost.out)["start_s"])
    if call := program(peers, "audio-offset-finder"):
        options = "--find-offset-of", short, "--within", long, "--trim", 10_800, "--json"
        report("audio-offset-finder", cost := cost_of(*options, program=call), cost.out.strip())
    if call := program(peers, "python", "audalign"):
        cost = cost_of("-c", AUDALIGN, short, long, program=call)
        report("audalign", cost, cost.out.partition("offset_seconds")[2][:30] or cost.status)


def drift(data, folder, peers):
    """A second recorder whose clock runs 50 ppm fast, for an hour."""
    rng = np.random.default_rng(1)
    sound = np.concatenate(list(minutes(data, 61, rng)))

    def second():
        for first in range(0, 3600 * RATE, 60 * RATE):
            rows = 12.345 * RATE + (first + np.arange(60 * RATE)) / (1 + 50e-6)
            near = slice(int(rows[0]), int(rows[-1]) + 2)
            yield noisy(np.interp(rows, np.arange(near.start, near.stop), sound[near]), rng)

    one = write_wav(folder / "one.wav", np.array_split(sound, 61))
    (found,) = place(one, write_wav(folder / "two.wav", second()))
    print(f"drift: {found.drift_ppm} ppm for 50, from {found.start_s} s for 12.345")


def walk(data):
    read = functools.partial(pd.read_csv, header=[0, 1], index_col=0)
    names = ("imu", 204.8), ("mocap", 100)
    return [(read(data / f"sensors/gaitmap_{n}_sample.csv").to_numpy(), rate) for n, rate in names]


def timed(values, rate):
    dims = ("time", "channel")[: values.ndim]
    return xr.DataArray(values, {"time": np.arange(len(values)) / rate}, dims)


def gait(data, folder, peers):
    """An IMU on each foot against markers, with up to 10 s cut from the start of either."""
    rng, sides, errors = np.random.default_rng(2), walk(data), []
    for trial in range(20):
        cuts = np.roll([rng.uniform(0, 10), 0], trial)
        rows = [round(cut * rate) for cut, (_, rate) in zip(cuts, sides, strict=True)]
        (found,) = place(*(timed(v[n:], rate) for n, (v, rate) in zip(rows, sides, strict=True)))
        true = rows[1] / sides[1][1] - rows[0] / sides[0][1]
        errors.append(1000 * abs(found.start_s - true) if found.reliable else np.inf)
    print(f"gait: median {np.median(errors):.0f} ms, worst {max(errors):.0f} ms of {len(errors)}")


def programme(data, rng):
    """Twenty minutes of utterances, pauses and other sounds, and a subtitle for each utterance."""
    voices = [sound_of(path) for path in clips(data, "talkers/*")]
    things = [sound_of(path) for path in clips(data, "objects/*")]
    parts, cues, now = [], [], 0.0

    def some(sounds, seconds):
        sound = sounds[rng.integers(len(sounds))]
        return sound[rng.integers(max(1, len(sound) - int(seconds * RATE))) :][
            : int(seconds * RATE)
        ]

    while now < 1200:
        gap = some(things, rng.exponential(2)) * rng.choice([0.0, 0.3, 0.7])
        speech = some(voices, rng.uniform(1, 4))
        now += len(gap) / RATE
        cues.append(now + np.array([0, len(speech) / RATE]) + rng.normal(0, 0.1, 2))
        now += len(speech) / RATE
        parts += [gap, speech]
    sound = np.concatenate(parts)
    return sound + 0.05 * rng.standard_normal(len(sound), np.float32), np.array(cues).clip(0)


def write_subtitles(path, cues):
    events = xr.DataArray(np.diff(cues)[:, 0], {"time": cues[:, 0]}, "time")
    corrkit.modality("events").save(path, [events.assign_coords(text=("time", ["A"] * len(cues)))])
    return path


def subtitles(data, folder, peers):
    """The share of subtitles that end up within 0.25 s, and their median error."""
    sound, cues = programme(data, np.random.default_rng(3))
    film = write_wav(folder / "film.wav", [sound])
    faults = {
        "12 s late": cues + 12.3,
        "another frame rate": cues * 25 / 23.976 + 4,
        "95 s late": cues + 95,
        "a break of 30 s": cues + 5 + 30 * (cues[:, :1] > 700),
    }

    def errors(path):
        if not path.exists():
            return "no answer"
        starts = corrkit.modality("events").open(str(path)).events["time"].to_numpy()
        misses = abs(starts - cues[-len(starts) :, 0])
        return f"{(misses < 0.25).sum() / len(cues):.2f}, {1000 * np.median(misses):.0f} ms"

    for fault, times in faults.items():
        wrong = write_subtitles(folder / "wrong.srt", times)
        with tempfile.TemporaryDirectory() as out:
            cost = cost_of("align", film, wrong, "--write", "--json", "--out", out, "--cache", out)
            report(
                f"{fault}, corrkit",
                cost,
                errors(Path(json.loads(cost.out)["output"], "aligned.srt")),
            )
            if call := program(peers, "ffs"):
                mended = Path(out, "mended.srt")
                cost = cost_of(film, "-i", wrong, "-o", mended, program=call)
                report(f"{fault}, ffsubsync", cost, errors(mended))


def unrelated(data, folder, peers):
    """Two hundred pairs of recordings of different events, of every kind."""
    rng = np.random.default_rng(4)
    videos = clips(data, "wild/*.mp4")[::4]
    sounds = clips(data, "talkers/*", "objects/*", "scenes/*.mp4")
    sensors = [timed(values, rate) for values, rate in walk(data)][:1]
    sensors += [
        data / "motion/drone.gyro.csv",
        timed(np.loadtxt(data / "sensors/daisy_foetal_ecg.dat")[:, 1:], 250),
    ]
    sensors += [timed(pd.read_csv(data / "sensors/emg_force_01.csv").to_numpy(float)[:30_000], 243)]
    sensors += [
        timed(pd.read_csv(data / "sensors/bidmc_bidmc_01_Signals.csv").to_numpy(float)[:, 1:5], 125)
    ]
    sensors += [timed(ndimage.gaussian_filter1d(rng.standard_t(2, (4000, 3)), 3, 0), 50)]
    lists = [
        np.cumsum(rng.uniform(0.3, 3, 2 * count)).reshape(-1, 2) for count in (10, 30, 90, 270)
    ]
    kinds = {
        "video": videos,
        "sound": [timed(sound_of(path), RATE) for path in sounds],
        "sensor": sensors,
        "events": [write_subtitles(folder / f"{n}.srt", cues) for n, cues in enumerate(lists)],
    }
    pairs, results = set(), []
    while len(pairs) < 200:
        x, y = sorted((str(k), int(rng.integers(len(kinds[k])))) for k in rng.choice([*kinds], 2))
        if x != y and (x, y) not in pairs:
            pairs.add((x, y))
            (found,) = place(kinds[x[0]][x[1]], kinds[y[0]][y[1]])
            results.append((f"{x[0]}, {y[0]}", found.reliable, found.p_value))
            if found.p_value < 0.01:
                print(x, y, found.pairing, found.p_value, found.sentence, flush=True)
    table = pd.DataFrame(results, columns=["kinds", "reliable", "p"])
    print(table.groupby("kinds").agg(pairs=("p", "size"), least_p=("p", "min")))
    print(f"unrelated: {table.reliable.sum()} reliable, {(table.p <= 0.05).sum()} with p <= 0.05")


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (speed, drift, gait, subtitles, unrelated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tasks", nargs="+", choices=tasks)
    parser.add_argument("--peers", nargs="*", type=Path, default=[])
    parser.add_argument("--keep", type=Path, help="a folder in which the made files stay")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.tasks:
            tasks[name](given.data, given.keep or Path(scratch), given.peers)
