"""A whole-record Pearson map of a large zarr store, beside xarray's.

    python tests/benchmarks/field_map.py [--gigabytes 2] [--repeats 2]

The store is (time, 180, 360) float32, in chunks of 100 days. It is made in a temporary folder, and
each method runs in a process of its own.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time

import dask.array
import numpy as np
import xarray as xr

import corrkit

GRID = {"lat": np.arange(-89.5, 90), "lon": np.arange(0.5, 360)}
METHODS = {
    "corrkit": lambda field, index: corrkit.correspond(field, index, "pearson", None),
    "xr.corr": lambda field, index: xr.corr(field, index, "time").compute(),
}


def make(store, gigabytes):
    days = xr.date_range("1980-01-01", periods=round(gigabytes * 1e9 / (4 * 180 * 360)))
    index = xr.DataArray(np.random.default_rng(0).normal(size=len(days)), {"time": days})
    noise = dask.array.random.default_rng(1).standard_normal(
        (len(days), 180, 360), chunks=(100, -1, -1), dtype=np.float32
    )
    field = xr.DataArray(noise, {"time": days, **GRID})
    field = field + (index * np.cos(np.radians(field["lat"]))).astype(np.float32) + 290
    data = xr.Dataset({"sst": field, "index": index.astype(np.float32)})
    data.to_zarr(store, consolidated=False)


def one(method, store):
    data = xr.open_zarr(store, consolidated=False)
    field, index = data["sst"], data["index"].load()
    METHODS[method](field[:100, :2, :2], index[:100])  # imports, and compiled code
    wall, cpu = time.perf_counter(), time.process_time()
    found = METHODS[method](field, index)
    figures = {
        "wall_s": time.perf_counter() - wall,
        "cpu_s": time.process_time() - cpu,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }
    np.save(f"{store}.{method}.npy", found)
    print(method, json.dumps({key: round(value, 2) for key, value in figures.items()}), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        step, store = options.one
        return make(store, options.gigabytes) if step == "make" else one(step, store)
    with tempfile.TemporaryDirectory() as folder:
        store, script = f"{folder}/field.zarr", [sys.executable, *sys.argv]
        for step in ["make", *[*METHODS] * options.repeats]:
            subprocess.run([*script, "--one", step, store], check=True)
        ours, theirs = (np.load(f"{store}.{method}.npy") for method in METHODS)
        return print(f"The maps differ by at most {np.abs(ours - theirs).max():.1g}")


if __name__ == "__main__":
    main()
