"""All pairs of many channels: the time, what is found, and the false alarms.

python tests/benchmarks/all_pairs.py [--channels 256] [--count 60]
"""

import argparse
import resource
import time

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import corrkit


def smooth(rng, rows, channels):
    values = lfilter([0.6], [1, -0.8], rng.normal(size=(rows, channels)), axis=0)
    return pd.DataFrame(values, np.arange(rows) / 50)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--channels", type=int, default=256)
    parser.add_argument("--count", type=int, default=60, help="unrelated sets of 33 channels")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    table = smooth(rng, 2000, options.channels)
    for channel in range(0, 20, 2):
        table[channel + 1] += 0.3 * np.roll(table[channel], channel)
    began = time.process_time()
    found = corrkit.compare(table).pairs.query("p_value <= 0.05")
    seconds = time.process_time() - began
    true = (found["x"] < 20) & (found["x"] % 2 == 0) & (found["y"] == found["x"] + 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"{true.sum()} of 10 found, {(~true).sum()} false; {seconds:.1f} CPU s, {peak:.0f} MB")
    alarms = sum(corrkit.compare(smooth(rng, 450, 33)).found for _ in range(options.count))
    print(f"{alarms} false alarms in {options.count} unrelated sets")


if __name__ == "__main__":
    main()
