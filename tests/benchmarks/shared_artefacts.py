"""How often unrelated signals are called related when one logger or filter marks them both.

python tests/benchmarks/shared_artefacts.py [--pairs 500] [--through localize compare] [--related]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import interpolate, signal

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


def own_noise(values):
    return np.random.default_rng(values[:2].view(np.uint64)).normal(size=ROWS)


def smoothed(values):
    return signal.filtfilt(*signal.butter(2, 0.15), values)


def restarted(values, marks):
    parts = np.split(values, np.flatnonzero(marks))
    return np.concatenate([signal.lfilter([0.4], [1, -0.6], part) for part in parts if part.size])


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
    "many steps": lambda v, r: v + 6 * own_noise(v)[since(some(r, 30))],
    "step in gain": lambda v, r: v * (1 + 4 * (r.integers(200, 800) < T)),
    "steps in gain": lambda v, r: v * (1 + 3 * ((T + r.integers(170)) // 170 % 2)),
    "resets": lambda v, r: (total := np.cumsum(v + 1)) - total[since(some(r, 5))],
    "resets of a walk": lambda v, r: (total := np.cumsum(own_noise(v))) - total[since(some(r, 5))],
    "sawtooth": lambda v, r: v + T % 125 / 20,
    "ramp": lambda v, r: v + T / 50,
    "fade": lambda v, r: v * np.minimum(1, np.minimum(T, T[::-1]) / 150),
    "warm-up": lambda v, r: v + 12 * np.exp(-T / 40),
    "moving average": lambda v, r: np.convolve(15 + v, np.ones(31) / 31, "same"),
    "low-pass": lambda v, r: signal.lfilter(*signal.butter(4, 0.1), 20 + v),
    "high-pass": lambda v, r: signal.lfilter(*signal.butter(2, 0.02, "high"), 20 + v),
    "block offsets": lambda v, r: v - block_means(v, 20),
    "hum": lambda v, r: v + 1.5 * np.sin(T * 2 * np.pi / 7.3),
    "hum, drop-outs": lambda v, r: np.where(some(r, 10, 12), -999, v + 2 * np.sin(T / 1.16)),
    "hum, steps": lambda v, r: v + 2 * np.sin(T / 2.9) + r.normal(0, 20, ROWS)[since(some(r, 8))],
    "taper": lambda v, r: (5 + v) * np.hanning(ROWS),
    "decay": lambda v, r: v * np.exp(-T / 250),
    "running mean": lambda v, r: np.cumsum(v) / (T + 1),
    "FFT resampling": lambda v, r: signal.resample(v[::4] + T[::4] / 40, ROWS),
    "splines": lambda v, r: interpolate.CubicSpline(T[::9], v[::9])(T),
    "held with noise": lambda v, r: v[T // 10 * 10] + 0.03 * own_noise(v),
    "held and smoothed": lambda v, r: signal.lfilter([0.5], [1, -0.5], v[since(some(r, 100))]),
    "held and averaged": lambda v, r: np.convolve(v[since(some(r, 100))], np.ones(5) / 5, "same"),
    "held and low-passed": lambda v, r: smoothed(v[T // 25 * 25]),
    "noisy drop-outs": lambda v, r: np.where(some(r, 18, 8), 0.1 * own_noise(v), 20 + v),
    "smoothed drop-outs": lambda v, r: smoothed(np.where(some(r, 5, 10), 0, 20 + v)),
    "mean for gaps": lambda v, r: np.where(some(r, 30, 3), v.mean(), v),
    "zeros between": lambda v, r: (5 + v) * (r.random(ROWS) < 0.6),
    "filter restarts": lambda v, r: restarted(10 + v, some(r, 20)),
    "epochs": lambda v, r: (10 + v) - (10 + v)[since(some(r, 12))],
    "lost rows": lambda v, r: smoothed(v)[(T + 97 * np.cumsum(some(r, 15))) % ROWS],
    "repeated block": lambda v, r: np.r_[v[:400], np.tile(v[400:450], 6), v[700:]],
    "looped": lambda v, r: np.tile(v[:250], 4),
    "rounded": lambda v, r: np.round(v / 1.5),
    "test pulses": lambda v, r: v + 10 * (T % 200 < 10),
    "small step": lambda v, r: v + 2.5 * (r.integers(200, 800) < T),
    "slow step": lambda v, r: v + 4 * np.tanh((T - r.integers(200, 800)) / 15),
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
