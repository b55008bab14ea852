"""How often unrelated signals are called related when one logger or filter marks them both.

python tests/benchmarks/shared_artefacts.py [--pairs 500] [--through localize compare] [--related]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

import corrkit

ROWS, RATE = 1000, 50
T = np.arange(ROWS)


def smooth(rng):
    return signal.lfilter([0.6], [1, -0.8], rng.normal(size=ROWS + 100))[100:]


def some(rng, count, width=1):
    """Marks `count` stretches of `width` rows."""
    starts = rng.choice(ROWS - width, count, replace=False)
    return np.isin(T, starts[:, None] + np.arange(width))


def since(marks):
    """For each row, the latest marked one."""
    return np.maximum.accumulate(T * marks)


def bridged(values, missing):
    return np.interp(T, T[~missing], values[~missing])


def block_means(values, size):
    return np.repeat(values.reshape(-1, size).mean(axis=1), size)


# Each takes a signal, and a generator that gives both sides the same numbers.
ARTEFACTS = {
    "none": lambda v, r: v,
    "held": lambda v, r: v[T // 8 * 8],
    "held unevenly": lambda v, r: v[since(some(r, 150))],
    "interpolated": lambda v, r: bridged(v, T % 12 > 0),
    "frozen": lambda v, r: v[since(~some(r, 4, 30))],
    "zero padding": lambda v, r: np.where((T < 40) | (T > 970), 0, 9 + v),
    "drop-out codes": lambda v, r: np.where(some(r, 5, 12), -999, v),
    "many drop-outs": lambda v, r: np.where(some(r, 25, 2), 0, 30 + v),
    "gaps": lambda v, r: np.where(some(r, 6, 15), np.nan, v),
    "bridged gaps": lambda v, r: bridged(v, some(r, 5, 30)),
    "3 spikes": lambda v, r: v + 25 * some(r, 3),
    "20 spikes": lambda v, r: v + 8 * some(r, 20),
    "bumps": lambda v, r: v + np.convolve(some(r, 3), 10 * np.hanning(15), "same"),
    "bursts of noise": lambda v, r: v * (1 + 7 * some(r, 3, 20)),
    "clipped": lambda v, r: np.where(some(r, 4, 20), 2, v.clip(-2, 2)),
    "step": lambda v, r: v + 6 * (r.integers(200, 800) < T),
    "steps": lambda v, r: v + r.normal(0, 6, ROWS)[since(some(r, 6))],
    "step in gain": lambda v, r: v * (1 + 4 * (r.integers(200, 800) < T)),
    "steps in gain": lambda v, r: v * (1 + 3 * ((T + r.integers(170)) // 170 % 2)),
    "resets": lambda v, r: (total := np.cumsum(v + 1)) - total[since(some(r, 5))],
    "sawtooth": lambda v, r: v + T % 125 / 20,
    "ramp": lambda v, r: v + T / 50,
    "fade": lambda v, r: v * np.minimum(1, np.minimum(T, T[::-1]) / 150),
    "warm-up": lambda v, r: v + 12 * np.exp(-T / 40),
    "moving average": lambda v, r: np.convolve(15 + v, np.ones(31) / 31, "same"),
    "low-pass": lambda v, r: signal.lfilter(*signal.butter(4, 0.1), 20 + v),
    "high-pass": lambda v, r: signal.lfilter(*signal.butter(2, 0.02, "high"), 20 + v),
    "block offsets": lambda v, r: v - block_means(v, 20),
    "hum": lambda v, r: v + 1.5 * np.sin(T * 2 * np.pi / 7.3),
}


def pair(rng, artefact, gain=0.0):
    """Two recorded signals; y holds `gain` times x, a tenth of a second late."""
    x, seed = smooth(rng), rng.integers(1 << 32)
    sides = x, gain * np.roll(x, 5) + smooth(rng)
    return [ARTEFACTS[artefact](side, np.random.default_rng(seed)) for side in sides]


def hearts(rng):
    beats = np.cumsum(rng.normal(1, 0.03, (2, 32)), axis=1) / rng.uniform(1.18, 1.22, (2, 1))
    apart = T[:, None, None] / RATE - beats + rng.uniform(1, 3, (2, 1))
    return np.exp(-((apart / 0.025) ** 2)).sum(axis=2).T + rng.normal(0, 0.03, (2, ROWS))


def through_significance(x, y, **search):
    return corrkit.significance(x, y, rate=RATE, **search | {"max_lag": "0.2s"}).p_value


def through_localize(x, y):
    return through_significance(x, y, **dict(corrkit.load_recipe("localize").search))


def through_compare(x, y):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pair.csv")
        pd.DataFrame({"time": T / RATE, "x": x, "y": y}).to_csv(path, index=False)
        result = corrkit.run("compare", path, folder, workers=1).iloc[0]
    if result["error"]:
        raise SystemExit(result["error"])
    return result["p_value"]


def main():
    ways = {f.__name__[8:]: f for f in (through_significance, through_localize, through_compare)}
    parser = argparse.ArgumentParser()
    parser.add_argument("--pairs", type=int, default=500)
    parser.add_argument("--through", nargs="+", choices=ways, default=["significance"])
    parser.add_argument("--kinds", nargs="+", default=[*ARTEFACTS, "hearts"])
    parser.add_argument("--related", action="store_true", help="Measure the power instead.")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print("The share with p at most 0.05 and 0.005, and the share with none:", *given.through)
    for number, kind in enumerate(given.kinds):
        rng, gain = np.random.default_rng([given.seed, number]), 0.45 * given.related
        pairs = [
            hearts(rng) if kind == "hearts" else pair(rng, kind, gain) for _ in range(given.pairs)
        ]
        print(f"{kind:<16}", end="")
        for way in given.through:
            p = np.array([ways[way](x, y) for x, y in pairs], float)
            shares = np.mean([p <= 0.05, p <= 0.005, np.isnan(p)], axis=1)
            print("  ", *(f"{share:.3f}" for share in shares), end="", flush=True)
        print()


if __name__ == "__main__":
    main()
