"""What `compare` says of real sensor files: known relations, injected lags, unrelated pairs.

Usage: python tests/benchmarks/sensors.py DATA/sensors [related] [lags] [unrelated]
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import corrkit

IMU, MOCAP, BIDMC = (
    "gaitmap_imu_sample.csv",
    "gaitmap_mocap_sample.csv",
    "bidmc_bidmc_01_Signals.csv",
)
DAISY, EMG, EDF = "daisy_foetal_ecg.dat", "emg_force_01.csv", "actiwave_sample_actiwave.edf"
RECORDINGS = {
    "gait": [
        (IMU, {"rate": 204.8, "columns": ["*_sensor"]}),
        (MOCAP, {"rate": 100, "columns": ["left=L_*", "right=R_*"]}),
    ],
    "bidmc": [(BIDMC, {"columns": ["II"]}), (BIDMC, {"columns": ["PLETH"]})],
    "daisy": [
        (DAISY, {"time": "1", "columns": [*"23456"]}),
        (DAISY, {"time": "1", "columns": [*"789"]}),
    ],
    "emg": [(EMG, {"rate": 243, "columns": ["emg*"]}), (EMG, {"rate": 243, "columns": ["Fz"]})],
    "actiwave": [(EDF, {"columns": ["ECG0"]}), (EDF, {"columns": [*"XYZ"]})],
}


def compare(x, y, **settings):
    settings = {"y.source": str(y[0]), "head.x": x[1], "head.y": y[1], **settings}
    with tempfile.TemporaryDirectory() as out:
        result = corrkit.run("compare", x[0], out, settings=settings, workers=1).iloc[0]
    if result["error"]:
        raise SystemExit(result["error"])
    return result


def saved(side, folder, late=0.0, part=slice(None)):
    """A side, or a part of it, as an array file whose times begin at `late`."""
    signal = corrkit.modality_for(str(side[0])).model_validate(side[1]).open(str(side[0]))
    samples = signal.read(-np.inf, np.inf)[part]
    path = Path(tempfile.mkdtemp(dir=folder), "side.nc")
    samples = samples.assign_coords(time=samples["time"] - samples["time"][0] + late)
    samples.to_netcdf(path, engine="h5netcdf")
    return path, {}


def related(recordings, folder):
    for name, sides in recordings.items():
        began, result = time.process_time(), compare(*sides)
        print(f"{name} ({time.process_time() - began:.1f} CPU s, {result['rate_hz']:.4g} Hz)")
        print(" ", result["answer"], *result["matches"][: 2 * (name == "gait")], sep="\n  ")


def lags(recordings, folder):
    """Delay Y against X, and X against itself, which has one true lag whatever its rhythm."""
    for name, (x, y) in recordings.items():
        first = saved(x, folder)
        own = compare(first, saved(y, folder))["lag_ms"]
        for what, side, usual, late in (
            ("Y", y, own, 0.137),
            ("Y", y, own, -0.42),
            ("X", x, 0, 0.137),
        ):
            result = compare(first, saved(side, folder, late))
            error, frame = result["lag_ms"] - usual - 1000 * late, 1000 / result["rate_hz"]
            print(f"{name}, {what} by {late} s: off by {error:.1f} ms; a frame is {frame:.0f}")


def unrelated(recordings, folder):
    pairs = {
        f"{a} X, {b} Y": (recordings[a][0], recordings[b][1])
        for a, b in itertools.permutations(recordings, 2)
    }
    for name, (x, y) in recordings.items():  # the same body and rhythm, at another time
        counts = [
            corrkit.modality("netcdf").open(str(saved(s, folder)[0])).timeline.count for s in (x, y)
        ]
        first, second = slice(counts[0] // 2), slice(counts[1] // 2, None)
        pairs[f"{name}, two halves"] = saved(x, folder, 0, first), saved(y, folder, 0, second)
    found = 0
    for name, sides in pairs.items():
        result = compare(*sides, **{"head.align": "start"})
        found += result["found"]
        print(
            f"{name}: p = {result['p_value']}", result["answer"] * int(result["found"]), flush=True
        )
    print(f"{found} of {len(pairs)} unrelated pairs are called related")


if __name__ == "__main__":
    data, *parts = sys.argv[1:]
    recordings = {
        name: [(Path(data, file), options) for file, options in sides]
        for name, sides in RECORDINGS.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        for part in parts or ["related"]:
            {"related": related, "lags": lags, "unrelated": unrelated}[part](recordings, folder)
