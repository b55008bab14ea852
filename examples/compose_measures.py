"""Combine two measures that see different things.

A driver reaches one sensor weakly and linearly, and another through its size alone. A third
sensor is unrelated. Each row gives a measure's evidence in the three, and stars what beats chance.
"""

import numpy as np

import corrkit

rng = np.random.default_rng(0)
driver, noise = rng.normal(size=1500), rng.normal(size=(3, 1500))
sensors = np.stack([0.2 * driver + noise[0], np.abs(driver) + noise[1], noise[2]], axis=1)

linear = corrkit.measure("cca")
kernel = corrkit.measure("hsic", unbiased=True, bandwidth=0.5)
measures = {
    "cca": linear,
    "hsic": kernel,
    "either": corrkit.measure("maximum", of=[linear, kernel]),
    "sum": corrkit.measure("sum", of=[linear, kernel]),
}

print(f"{'':8}{'linear':>11}{'size':>11}{'unrelated':>11}")
for label, measure in measures.items():
    evidence = corrkit.significance(sensors[..., None], driver, measure, window=100)
    cells = zip(evidence.z.values[0], evidence.significant.values, strict=True)
    print(f"{label:8}" + "".join(f"{z:10.2f}{'*' if found else ' '}" for z, found in cells))
