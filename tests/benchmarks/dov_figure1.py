"""Draw Fig. 1 of Dov, Talmon and Cohen (2018) again: the time to score 1000 new frames.

    python tests/benchmarks/dov_figure1.py [PICTURE.png]

One pair of streams, in float64, on one core. The slow methods are timed on fewer frames and
scaled to 1000. The three that compute the trace must agree with corrkit.
"""

import sys
import time
from collections import deque

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import TruncatedSVD
from threadpoolctl import threadpool_limits

import corrkit

NEW_FRAMES = 1000


def kernel(a, b):
    squared = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
    return np.exp(-squared / (2 * a.shape[1]))


def product(first, second):
    return (first / first.sum(axis=1)[:, None]) @ (second / second.sum(axis=1)[:, None]).T


def updated_kernels(x, y, window):
    """Both kernels of each window, computing only the new frame's row."""
    kernels = [kernel(values[:window], values[:window]) for values in (x, y)]
    yield kernels
    for end in range(window + 1, len(x) + 1):
        for matrix, values in zip(kernels, (x, y), strict=True):
            matrix[:-1, :-1] = matrix[1:, 1:]
            matrix[-1] = matrix[:, -1] = kernel(values[end - 1 : end], values[end - window : end])[
                0
            ]
        yield kernels


def naive(x, y, window):
    for start in range(len(x) - window + 1):
        a, b = x[start : start + window], y[start : start + window]
        yield np.trace(product(kernel(a, a), kernel(b, b)))


def single_modal_update(x, y, window):
    for kernels in updated_kernels(x, y, window):
        yield np.trace(product(*kernels))


def truncated_svd(x, y, window):
    for kernels in updated_kernels(x, y, window):
        yield TruncatedSVD(random_state=0).fit(product(*kernels)).singular_values_.sum()


def kcca(x, y, window):
    measure = corrkit.measure("kcca", bandwidth=2 * x.shape[1])
    for start in range(len(x) - window + 1):
        yield measure.score(x[start : start + window], y[start : start + window])


def tracker(x, y, window):
    live = corrkit.measure("trace", bandwidth=2 * x.shape[1]).tracker(window)
    for count, frame in enumerate(zip(x, y, strict=True), start=1):
        score = live.update(*frame)
        if count >= window:
            yield score


METHODS = {
    "naive": (naive, 40),
    "single-modal update": (single_modal_update, 40),
    "truncated SVD": (truncated_svd, 15),
    "KCCA": (kcca, 5),
    "corrkit, frame by frame": (tracker, NEW_FRAMES),
}


def seconds(window, features):
    """The CPU seconds that each method takes for 1000 frames, once its first window is scored."""
    x, y = np.random.default_rng(0).normal(size=(2, window + NEW_FRAMES, features))
    trace, times = corrkit.measure("trace", bandwidth=2 * features), {}
    expected = corrkit.correspond(x, y, trace, window)
    for name, (method, count) in METHODS.items():
        scores = method(x[: window + count], y[: window + count], window)
        next(scores)
        start = time.process_time()
        (last,) = deque(scores, maxlen=1)
        times[name] = (time.process_time() - start) * NEW_FRAMES / count
        if method not in (truncated_svd, kcca):
            np.testing.assert_allclose(last, expected[count], rtol=1e-9)
    start = time.process_time()
    corrkit.correspond(x, y, trace, window)
    return times | {"corrkit, all at once": time.process_time() - start}


def panel(axes, label, values, rows):
    print(f"\n{label:<26}", *(f"{value:>8}" for value in values))
    for name in rows[0]:
        axes.semilogy(values, [row[name] for row in rows], "o-", label=name)
        print(f"{name:<26}", *(f"{row[name]:8.3f}" for row in rows))
    axes.set(xlabel=label, ylabel="CPU seconds for 1000 frames")
    axes.grid(alpha=0.3)


if __name__ == "__main__":
    figure = Figure((10, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    features, windows = (10, 50, 100, 200, 300), (25, 50, 100, 200, 300)
    with threadpool_limits(1):
        panel(left, "features, at N = 100", features, [seconds(100, count) for count in features])
        panel(right, "N, at 200 features", windows, [seconds(size, 200) for size in windows])
    figure.legend(*left.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(sys.argv[1] if sys.argv[1:] else "dov_figure1.png", dpi=90)
