"""The papers' formulas, written plainly, for the fast code to be held against."""

import numpy as np


def kernel(frames, bandwidth):
    frames = np.asarray(frames, np.float64)
    squared = ((frames[:, None] - frames[None]) ** 2).sum(axis=-1)
    if bandwidth == "maxmin":
        bandwidth = 2 * (squared + np.diag(np.full(len(frames), np.inf))).min(axis=1).max()
    return np.exp(-squared / bandwidth) if bandwidth else (squared == 0).astype(float)


def trace(x, y, bandwidth):
    """Eq. 6 of Dov et al., as the trace of a product of matrices."""
    a, b = (kernel(side, epsilon) for side, epsilon in zip((x, y), bandwidth, strict=True))
    return np.trace((a / a.sum(axis=1, keepdims=True)) @ (b / b.sum(axis=1, keepdims=True)).T)


def sliding_trace(x, y, bandwidth, window):
    """Of x (time, feature) against y (time, cells, feature)."""
    spans = [slice(start, start + window) for start in range(len(x) - window + 1)]
    cells = range(y.shape[1])
    return np.array([[trace(x[span], y[span, c], bandwidth) for c in cells] for span in spans])


def hsic(x, y, bandwidth):
    """tr(KHLH) / N²."""
    centring = np.eye(len(x)) - 1 / len(x)
    return (
        np.trace(kernel(x, bandwidth[0]) @ centring @ kernel(y, bandwidth[1]) @ centring)
        / len(x) ** 2
    )
