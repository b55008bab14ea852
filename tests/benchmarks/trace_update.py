"""The trace's O(N) update against NumPy's, and the default bandwidth against a fixed one.

python tests/benchmarks/trace_update.py
"""

import functools

import dask
import numpy as np
from threadpoolctl import threadpool_limits
from timing import best_cpu

import corrkit

BANDWIDTH = 26.0, 64.0


def numpy_update(x, y, window, by_products):
    """Algorithm 1, with distances from differences or, quicker and less exact, from products."""
    cells = y.shape[1]
    xs, ys = np.zeros((window, x.shape[1]), x.dtype), np.zeros((cells, window, y.shape[2]), y.dtype)
    norms = np.zeros((cells, window), y.dtype)
    kx, ky = np.ones((window, window), x.dtype), np.ones((window, cells, window), y.dtype)
    rows, cross = np.full((2, cells, window), window, y.dtype)
    for t in range(len(x)):
        slot = t % window
        xs[slot], ys[:, slot] = x[t], y[t]
        if by_products:
            norms[:, slot] = np.einsum("cf,cf->c", y[t], y[t])
            squared = norms + norms[:, slot, None] - 2 * (ys @ y[t, :, :, None])[..., 0]
        else:
            gaps = ys - y[t, :, None]
            squared = np.einsum("cnf,cnf->cn", gaps, gaps)
        a = np.exp(-((xs - x[t]) ** 2).sum(axis=1) / BANDWIDTH[0])
        b = np.exp(-squared / BANDWIDTH[1])
        both = a * b
        rows += b - ky[slot]
        cross += both - kx[slot] * ky[slot]
        rows[:, slot], cross[:, slot] = b.sum(axis=1), both.sum(axis=1)
        kx[slot] = kx[:, slot] = a
        ky[slot], ky[:, :, slot] = b, b.T
        scores = (cross / rows) @ (1 / kx.sum(axis=1))
    return scores


def track(trace, x, y, window):
    tracker = trace.tracker(window)
    for a, b in zip(x, y, strict=True):
        tracker.update(a, b)


def side_by_side(calls, y, rounds):
    """Nanoseconds for a cell and frame. The calls take turns, so that they meet the same load."""
    costs = [[best_cpu(call, 1) for call in calls] for _ in range(rounds)]
    return 1e9 * np.min(costs, axis=0) / len(y) / y.shape[1]


def defaults(label, x, y, window):
    fixed = functools.partial(corrkit.measure, bandwidth=BANDWIDTH)
    measures = fixed("trace"), "trace", fixed("hsic"), "hsic"
    calls = [functools.partial(corrkit.correspond, x, y, each, window) for each in measures]
    pairs = side_by_side(calls, y, 3).reshape(2, 2)
    print(f"{label:<40}{window:>4}", *(f"{a:>7.0f}{b:>6.0f}{b / a:>5.1f}" for a, b in pairs))


def compare(trace, x, y, window):
    last = corrkit.correspond(x, y, trace, window)[-1]
    np.testing.assert_allclose(numpy_update(x, y, window, True), last, rtol=1e-3)
    calls = [
        lambda: numpy_update(x, y, window, False),
        lambda: numpy_update(x, y, window, True),
        lambda: corrkit.correspond(x, y, trace, window),
        lambda: track(trace, x, y, window),
    ]
    plain, tuned, *ours = side_by_side(calls, y, 5)
    print(f"N = {window}: NumPy by differences {plain:.0f}, by products {tuned:.0f}")
    for name, cost in zip(("correspond", "tracker"), ours, strict=True):
        print(f"  {name} {cost:.0f}: {plain / cost:.1f} and {tuned / cost:.1f} times as fast")


def main():
    rng, trace = np.random.default_rng(0), corrkit.measure("trace", bandwidth=BANDWIDTH)
    x, y = (rng.standard_normal(shape, np.float32) for shape in ((4000, 13), (4000, 576, 32)))
    print("Nanoseconds for a cell and frame")
    for window in (25, 100):
        compare(trace, x[:1000], y[:1000], window)
    some = np.ascontiguousarray(y[:, :80])
    for window in (10, 25, 100, 300, 1000):
        cost = best_cpu(lambda n=window: corrkit.correspond(x, some, trace, n), 2) / len(x) / 80
        print(f"N = {window}: {1e9 * cost:.0f}, or {1e9 * cost / window:.1f} for each of the N")
    print("N; then for trace and for hsic: a fixed bandwidth, the default, and their ratio")
    x, y = x[:1000], y[:1000]
    long = rng.standard_normal((2, 100_000, 1, 3), np.float32)
    shapes = {
        "576 cells of 32 features": (x, y),
        "144 cells, in float64": (x.astype(float), y[:, :144].astype(float)),
        "144 cells, random walks": (x.cumsum(axis=0), y[:, :144].cumsum(axis=0)),
        "576 cells of 2 features": (x, y[..., :2].copy()),
        "one cell of 3 features, 100,000 frames": (long[0, :, 0], long[1]),
    }
    for label, sides in shapes.items():
        for window in (25, 100):
            defaults(label, *sides, window)


if __name__ == "__main__":
    with threadpool_limits(1), dask.config.set(scheduler="sync"):
        main()
