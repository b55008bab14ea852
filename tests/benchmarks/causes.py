"""How often the signed and directed tests, `given` and `direction` fire on made-up signals.

python tests/benchmarks/causes.py [nulls] [given] [direction]
"""

import collections
import sys

import numpy as np
from numpy import roll
from scipy import signal

import corrkit

rng = np.random.default_rng(0)


def faded(values, memory):
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], values)


def smooth(memory=0.8, rows=1000):
    return faded(rng.normal(size=rows + 500), memory)[500:]


def nulls():
    """Unrelated signals, long and short; for a directed measure, also y driving x."""
    for name in [
        "pearson",
        "spearman",
        "coherence",
        "imaginary_coherence",
        "plv",
        "granger",
        "transfer_entropy",
    ]:
        kinds = {
            rows: [(smooth(rows=rows), smooth(rows=rows)) for _ in range(count)]
            for rows, count in ((1000, 100), (100, 400))
        }
        if corrkit.measure(name).lookback:
            kinds["reverse"] = [(roll(y, 3) + x, y) for x, y in kinds[1000]]
        shares = {
            kind: float(np.mean([corrkit.significance(*p, name, max_lag=10).found for p in pairs]))
            for kind, pairs in kinds.items()
        }
        print(name, shares, flush=True)


CONFOUNDS = {
    "square": lambda z, a, b: (roll(z, 2) + a, roll(z, 7) ** 2 + roll(z, 7) + b, z),
    "sine": lambda z, a, b: (np.tanh(2 * z) + a / 3, np.sin(2 * roll(z, 7)) + b / 3, z),
    "filtered": lambda z, a, b: (faded(z, 0.8) + a, faded(roll(z, 3), 0.9) + b, z),
    "filtered, then bent": lambda z, a, b: (
        np.tanh(faded(z, 0.6)) + a / 3,
        faded(z, 0.6) ** 2 + b,
        z,
    ),
    "far": lambda z, a, b: (2 * roll(z, 100) + a, 2 * roll(z, 104) + b, z),
    "size": lambda z, a, b: (np.exp(z) * a, np.exp(roll(z, 3)) * b, z),
    "two": lambda z, a, b: ((both := z + (w := smooth()) + z * w) + a, roll(both, 4) + b, [z, w]),
    "noisy": lambda z, a, b: (z + a, roll(z, 4) + b, z + 0.5 * smooth()),
}


def given(count=25):
    for kind, make in CONFOUNDS.items():
        found = np.zeros(3)
        for _ in range(count):
            z, a, b = smooth(), smooth(), smooth()
            cases = make(z, a, b), make(z, a, (b + 0.6 * roll(a, 5)) / 1.17)
            found += [
                corrkit.significance(x, y, given=each, max_lag=10).found
                for x, y, each in ((*cases[0][:2], None), *cases)
            ]
        print(f"{kind}: without given, with it, and with a true link: {found / count}", flush=True)


def noisy(source, lag):
    return source + 0.5 * smooth(0), roll(source, lag) + 0.5 * smooth(0)


def pulses():
    beats = np.cumsum(1 + 0.03 * rng.normal(size=30)) * 42 - rng.uniform(0, 100)
    return np.exp(-((np.arange(1000)[:, None] - beats) ** 2)).sum(axis=1) + 0.03 * smooth(0)


LEADERS = {
    "x, curved": lambda: (x := smooth(), np.abs(roll(x, 4)) + smooth()),
    "x, through noise": lambda: noisy(smooth(0.95), 5),
    "x, by 60 frames": lambda: noisy(smooth(), 60),
    "none, mixed at once": lambda: noisy(smooth(0.95), 0),
    "none, random walks": lambda: (np.cumsum(smooth(0)), np.cumsum(smooth(0))),
    "none, two pulses": lambda: (pulses(), pulses()),
}


def direction(count=100):
    for kind, make in LEADERS.items():
        answers = [corrkit.direction(*make(), max_lag=96).leads for _ in range(count)]
        print(kind, dict(collections.Counter(answers)), flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["nulls", "given", "direction"]:
        {"nulls": nulls, "given": given, "direction": direction}[part]()
