"""`corrkit compare` on a long table, beside reading it and beside pandas' parsing alone.

Usage: python tests/benchmarks/table_speed.py [ROWS]
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

from timing import afresh, cost_of

PARSE = """
import sys, pandas
table = pandas.read_csv(sys.argv[1], parse_dates=["time"] * ("dates" in sys.argv[1]) or None)
"""
READ = """
import sys, numpy, corrkit
signal = corrkit.modality_for(sys.argv[1]).open(sys.argv[1])
for start in numpy.arange(signal.start, signal.stop, 100): signal.read(start, start + 100)
"""


def write_tables(folder, count):
    """At 1 kHz, with b following a by 20 ms."""
    import numpy as np
    import pyarrow.csv

    rng, times = np.random.default_rng(0), np.arange(count) / 1000
    a, noise = rng.normal(size=(2, count))
    values = {"a": a.round(5), "b": (noise + np.roll(a, 20) / 2).round(5)}
    clocks = {
        "even": times,
        "dates": np.datetime_as_string(np.datetime64("2024-01-01", "ms") + np.arange(count)),
        "arrivals": np.maximum.accumulate(1.7e9 + times + rng.exponential(0.002, count)).round(4),
    }
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    for name, clock in clocks.items():
        table = pyarrow.table({"time": clock, **values})
        pyarrow.csv.write_csv(table, Path(folder, f"{name}.csv"), options)


def main(rows="1e7"):
    print("CPU seconds and MB of whole processes: pandas' parsing, corrkit's reading, compare")
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, since a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write_tables, args=(folder, int(float(rows))))
        writer.start()
        writer.join()
        for path in sorted(Path(folder).iterdir()):
            costs = [cost_of("-c", code, path, program=[sys.executable]) for code in (PARSE, READ)]
            costs.append(afresh("compare", path))
            assert not any(cost.status for cost in costs), costs
            assert '"found": true' in costs[-1].out
            shown = "".join(f"{cost.cpu:>8.1f}{cost.megabytes:>6.0f}" for cost in costs)
            ratio = costs[-1].cpu / costs[0].cpu
            print(f"{path.stem:<9}{shown}   {ratio:.1f} times the parsing", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
