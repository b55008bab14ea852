"""One `tracker.update` for a single cell and N = 25, beside plain NumPy."""

import functools
import time

import numpy as np

import corrkit

N, EPSILONS, FRAMES = 25, (26.0, 64.0), 2000


def squared_distances(window):
    norms = np.einsum("nf,nf->n", window, window)
    return norms[:, None] + norms - 2 * window @ window.T


def maxmin(squared):
    return 2 * np.partition(squared, 1, axis=1)[:, 1].max()


def trace_of(k, l):  # noqa: E741
    return ((k * l).sum(axis=1) / (k.sum(axis=1) * l.sum(axis=1))).sum()


def hsic_of(k, l):  # noqa: E741
    a, b = k.sum(axis=1), l.sum(axis=1)
    return (np.vdot(k, l) - 2 * (a @ b) / N + a.sum() * b.sum() / N**2) / N**2


class FromScratch:
    """Both measures ignore the order of the frames, so a ring will do for the window."""

    def __init__(self, x, y, formula, fixed):
        self.windows, self.count = [np.zeros((N, len(v)), v.dtype) for v in (x, y)], 0
        self.formula, self.fixed = formula, fixed

    def update(self, x, y):
        a, b = self.windows
        a[self.count % N], b[self.count % N] = x, y
        self.count += 1
        k, l = squared_distances(a), squared_distances(b)  # noqa: E741
        p, q = EPSILONS if self.fixed else (maxmin(k) or 1, maxmin(l) or 1)
        return self.formula(np.exp(k / -p), np.exp(l / -q))


class Incremental:
    """O(N): one new row of each kernel, and running row sums of K, L and their product."""

    def __init__(self, x, y, formula):
        self.a, self.b = (np.zeros((N, len(v)), v.dtype) for v in (x, y))
        self.kernels, self.sums, self.count = np.ones((N, N, 3)), np.full((N, 3), float(N)), 0
        self.formula = formula

    def update(self, x, y):
        slot = self.count % N
        self.count += 1
        self.a[slot], self.b[slot] = x, y
        a, b, new = self.a - x, self.b - y, np.empty((N, 3))
        new[:, 0] = k = np.exp(np.vecdot(a, a) / -EPSILONS[0])
        new[:, 1] = l = np.exp(np.vecdot(b, b) / -EPSILONS[1])  # noqa: E741
        new[:, 2] = k * l
        self.sums += new - self.kernels[slot]
        self.sums[slot] = new.sum(axis=0)
        self.kernels[slot] = self.kernels[:, slot] = new
        k, l, both = self.sums.T  # noqa: E741
        if self.formula is trace_of:
            return (both / (k * l)).sum()
        return (both.sum() - 2 * (k @ l) / N + k.sum() * l.sum() / N**2) / N**2


def once(make, pairs):
    update = make().update
    for pair in pairs[:N]:
        update(*pair)
    began = time.process_time()
    scores = [update(a, b) for a, b in pairs]
    return (time.process_time() - began) / len(pairs) * 1e6, np.array(scores)


def main():
    rng = np.random.default_rng(0)
    print("microseconds a frame, 13 against 32 features (times corrkit's)")
    for dtype in (np.float32, np.float64):
        x, y = (rng.normal(size=(FRAMES, size)).astype(dtype) for size in (13, 32))
        pairs = list(zip(x, y, strict=True))
        for name, formula, fixed in (
            ("trace", trace_of, True),
            ("hsic", hsic_of, True),
            ("trace", trace_of, False),
        ):
            measure = corrkit.measure(name, bandwidth=EPSILONS if fixed else "maxmin")
            ways = {
                "corrkit": functools.partial(measure.tracker, N),
                "from scratch": functools.partial(FromScratch, x[0], y[0], formula, fixed),
            }
            if fixed:
                ways["O(N)"] = functools.partial(Incremental, x[0], y[0], formula)
            rounds = [{way: once(make, pairs) for way, make in ways.items()} for _ in range(5)]
            best = {way: min(each[way][0] for each in rounds) for way in ways}
            for _, scores in rounds[0].values():
                np.testing.assert_allclose(scores, rounds[0]["corrkit"][1], rtol=2e-3)
            costs = (
                f"{way} {cost:.1f} ({cost / best['corrkit']:.1f})" for way, cost in best.items()
            )
            print(
                f"{name:5} {'fixed' if fixed else 'maxmin':6} {dtype.__name__}:", ", ".join(costs)
            )


if __name__ == "__main__":
    main()
