"""How often each combination finds a relation in unrelated signals, at the level 0.05."""

import sys

import numpy as np
from scipy.signal import lfilter

import corrkit

HSIC = {"name": "hsic", "unbiased": True, "bandwidth": "recording"}
TRACE = {"name": "trace", "corrected": True, "bandwidth": "recording"}
RULES = "sum", "product", "minimum", "maximum", "rank"
MEASURES = [
    HSIC,
    *({"name": name, "of": [HSIC, TRACE]} for name in RULES),
    {"name": "gate", "measure": HSIC, "by": TRACE},
]


def found(measure, seed):
    rng = np.random.default_rng(seed)
    x, y = (lfilter([1], [1, -0.7], rng.normal(size=s), axis=0) for s in ((300, 4, 2), (300, 2)))
    return corrkit.significance(x, y, measure, 25, max_lag=3, surrogates=199).found


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 300
    for measure in MEASURES:
        print(f"{measure['name']:8}{np.mean([found(measure, seed) for seed in range(trials)]):.3f}")
