"""Time HSIC, distance correlation, CCA and KCCA beside NumPy and other libraries, on one core.

    python tests/benchmarks/measures.py [--float64]

One cell of 13 features meets 576 cells of 32. Times are CPU microseconds for one window of one
cell, the best of a few runs. NumPy works in the same precision, and must give the same scores.
"""

import sys
import time

import dcor
import numpy as np
from cca_zoo.linear import RidgeCCA
from cca_zoo.nonparametric import KCCA
from hyppo.independence import Hsic
from threadpoolctl import threadpool_limits

import corrkit

CELLS, EPSILON = 576, (26.0, 64.0)
DTYPE = np.float64 if "--float64" in sys.argv else np.float32


def timed(call, count):
    """Microseconds for each of the `count` scores of a call, and its result."""
    result, times = call(), []
    for _ in range(3):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1e6 * min(times) / count, result


def kernel(values, epsilon):
    squares = (values * values).sum(axis=-1)
    return np.exp((2 * values @ values.mT - squares[..., None] - squares[..., None, :]) / epsilon)


def centred(matrix):
    matrix = matrix - matrix.mean(axis=0)
    return matrix - matrix.mean(axis=1, keepdims=True)


def numpy_hsic(x, cells):
    ours, theirs = centred(kernel(x, EPSILON[0])), kernel(cells, EPSILON[1])
    return theirs.reshape(len(cells), -1) @ ours.ravel() / len(x) ** 2


def numpy_cca(x, y):
    def prepared(values):
        values = values - values.mean(axis=0)
        values /= np.linalg.norm(values, axis=0)
        size, features = values.shape
        ridge = (features - 1) / size * np.eye(features, dtype=values.dtype)
        return values, np.linalg.cholesky(values.T @ values + ridge)

    (a, lower_a), (b, lower_b) = prepared(x), prepared(y)
    cross = np.linalg.solve(lower_b, np.linalg.solve(lower_a, a.T @ b).T)
    return np.linalg.svdvals(cross)[0]


def numpy_kcca(x, y):
    ridge = 0.1 * len(x)
    a, b = centred(kernel(x, EPSILON[0])), centred(kernel(y, EPSILON[1]))
    values, vectors = np.linalg.eigh(a)
    root = vectors * np.sqrt(values.clip(0) / (values + ridge))
    smoothed = np.linalg.solve(b + ridge * np.eye(len(y), dtype=y.dtype), b @ root)
    return np.linalg.eigvalsh(root.T @ smoothed)[-1] ** 0.5


def compare(window):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(window + 999, 13)), rng.normal(size=(window + 999, CELLS, 32))
    x, y = x.astype(DTYPE), y.astype(DTYPE)
    first, cells = x[:window], np.ascontiguousarray(y[:window].swapaxes(0, 1))

    def loop(score, count):
        return lambda: [score(first, cell) for cell in cells[:count]], count

    def hyppo(a, b):
        widths = np.sqrt(EPSILON)  # in float64, the only precision that hyppo takes
        return Hsic(gamma=1.0).statistic(a / widths[0], b / widths[1])

    def zoo(model):
        return lambda a, b: model.fit([a, b]).score([a, b])

    gammas = [1 / epsilon for epsilon in EPSILON]
    contests = [
        (
            corrkit.measure("hsic", bandwidth=EPSILON),
            1000,
            {
                "NumPy, batched": (lambda: numpy_hsic(first, cells), CELLS),
                "hyppo": loop(hyppo, 40),
            },
        ),
        (corrkit.measure("dcor"), 500, {"dcor": loop(dcor.distance_correlation, 100)}),
        (
            corrkit.measure("cca"),
            30,
            {
                "NumPy loop": loop(numpy_cca, CELLS),
                "cca-zoo": loop(zoo(RidgeCCA(shrinkage=0.5)), 10),
            },
        ),
        (
            corrkit.measure("kcca", bandwidth=EPSILON),
            8,
            {
                "NumPy loop": loop(numpy_kcca, 100),
                "cca-zoo": loop(zoo(KCCA(kernel="rbf", gamma=gammas)), 5),
            },
        ),
    ]
    for measure, count, peers in contests:
        sides = x[: window + count - 1], y[: window + count - 1]
        ours, scores = timed(
            lambda s=sides, m=measure: corrkit.correspond(*s, m, window), count * CELLS
        )
        line = f"N = {window:<4}{measure.name:<5}{ours:8.3f} us"
        for name, peer in peers.items():
            theirs, expected = timed(*peer)
            if name not in ("hyppo", "cca-zoo"):  # these two normalise differently
                np.testing.assert_allclose(scores[0, : len(expected)], expected, rtol=1e-3)
            line += f" | {name} {theirs:.1f} us, {theirs / ours:.1f} x"
        print(line, flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        compare(25)
        compare(100)
