"""How often the test fires on pairs of independent streams, beside hyppo's HSIC test.

python tests/benchmarks/false_alarms.py [--pairs 500] [--measure hsic] [--no-peer]
"""

import argparse

import numpy as np
from scipy.signal import lfilter

import corrkit


def autoregressive(phi):
    def make(rng, count):
        return lfilter([1], [1, -phi], rng.normal(size=(count + 200, 2)), axis=0)[200:]

    return make


def bursty(rng, count):
    """Faint noise with loud bursts that die away."""
    onsets = (rng.random(count + 50) < 0.03) * rng.exponential(size=count + 50)
    return (0.05 + lfilter([1], [1, -0.85], onsets)[50:, None]) * rng.normal(size=(count, 2))


def drifting(rng, count):
    """A random walk with a trend, under a little noise."""
    steps = rng.normal(loc=rng.normal(scale=0.1, size=2), size=(count, 2))
    return steps.cumsum(axis=0) + rng.normal(size=(count, 2))


def beating(rng, count):
    """Spikes at a nearly steady rate, within a tenth of every other such stream's."""
    phase = rng.random() + (rng.uniform(0.9, 1.1) / 20 * rng.normal(1, 0.1, count)).cumsum()
    return np.exp(4 * np.cos(2 * np.pi * phase) - 4)[:, None] + rng.normal(0, 0.05, (count, 2))


KINDS = {
    "AR(1), 0": autoregressive(0),
    "AR(1), 0.5": autoregressive(0.5),
    "AR(1), 0.95": autoregressive(0.95),
    "bursty": bursty,
    "drifting": drifting,
    "beating": beating,
}


def peer_rejects(x, y):
    from hyppo.independence import Hsic

    return Hsic().test(x.astype(float), y.astype(float), auto=True).pvalue <= 0.05


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--pairs", type=int, default=500)
    parser.add_argument("--measure", default="hsic")
    parser.add_argument("--frames", type=int, nargs="+", default=[120, 1500])
    parser.add_argument("--window", type=int, default=50)
    parser.add_argument("--max-lag", type=int, default=5)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    print("streams      frames  rejected  untestable  hyppo (lag 0, first 300 frames)")
    for name in given.kinds:
        make = KINDS[name]
        for count in given.frames:
            rng, rows = np.random.default_rng(count), []
            for _ in range(given.pairs):
                x, y = (make(rng, count).astype(np.float32) for _ in range(2))
                test = corrkit.significance(
                    x, y, given.measure, given.window, max_lag=given.max_lag
                )
                peer = np.nan if given.no_peer else peer_rejects(x[:300], y[:300])
                rows.append((test.found, bool(test.untestable), peer))
            ours, untestable, theirs = np.mean(rows, axis=0)
            print(f"{name:<12} {count:>6}  {ours:>8.3f}  {untestable:>10.3f}  {theirs:>5.3f}")


if __name__ == "__main__":
    main()
