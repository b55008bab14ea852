"""CPU seconds and peak memory to open and read a long table, beside pandas' parsing alone.

Usage: python tests/benchmarks/table_speed.py [ROWS]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.csv
import pyarrow.parquet

MEASURED = """
import sys, time, numpy, pandas, xarray, corrkit
path, modality = sys.argv[1], corrkit.modality_for(sys.argv[1])
began = time.process_time()
%s
peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(f"{time.process_time() - began:.1f} s, {int(peak) / 1000:.0f} MB", end="")
"""
WAYS = {
    "pandas": "pandas.read_csv(path) if path.endswith('csv') else pandas.read_parquet(path)",
    "corrkit": "signal = modality.open(path)\n"
    "for start in numpy.arange(signal.start, signal.stop, 100): signal.read(start, start + 100)",
}

if __name__ == "__main__":
    count, rng = int(float([*sys.argv, 1e7][1])), np.random.default_rng(0)
    times = np.arange(count) / 1000
    late = np.maximum.accumulate(1.7e9 + times + rng.exponential(0.002, count)).round(4)
    a, b = rng.normal(size=(2, count)).round(5)
    with tempfile.TemporaryDirectory() as folder:
        for name, clock in {"even.csv": times, "arrivals.csv": late, "even.parquet": times}.items():
            write = pyarrow.csv.write_csv if name.endswith("csv") else pyarrow.parquet.write_table
            write(pyarrow.table({"time": clock, "a": a, "b": b}), path := Path(folder, name))
            for way, code in WAYS.items():
                cost = subprocess.check_output(
                    [sys.executable, "-c", MEASURED % code, path], text=True
                )
                print(f"{name}, {way}: {cost}")
