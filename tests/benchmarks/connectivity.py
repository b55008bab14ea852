"""Time the measures of two series beside their peers, on one core.

Each scores every window of 100 frames in 256 pairs of 5,000 frames. A slow peer is given a part of
that work.
"""

import time
import warnings

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_limits

import corrkit
from corrkit.execution.scheduling import ExecutionConfig

WINDOW, RATE, SEGMENT, BAND, ORDER = 100, 100, 20, (10, 30), 4


def windows(values, count):
    """(windows, pairs, frames) of the first pairs."""
    return sliding_window_view(values[:, :count], WINDOW, axis=0)


def by_pandas(x, y):
    return pd.DataFrame(x).rolling(WINDOW).corr(pd.DataFrame(y)).to_numpy()[WINDOW - 1 :]


def ranks_by_scipy(x, y):
    from scipy.stats import pearsonr, rankdata

    return pearsonr(*(rankdata(windows(v, 8), axis=-1) for v in (x, y)), axis=-1).statistic


def coherence_by_scipy(x, y):
    from scipy.signal import coherence

    hertz, values = coherence(windows(x, 8), windows(y, 8), RATE, nperseg=SEGMENT)
    return values[..., (BAND[0] <= hertz) & (hertz <= BAND[1])].mean(axis=-1)


def by_mne(method):
    def peer(x, y):
        from mne_connectivity import spectral_connectivity_epochs

        pairs, rows = np.arange(x.shape[1]), []
        for start in range(20):
            both = np.hstack([x, y])[start : start + WINDOW]
            epochs = sliding_window_view(both, SEGMENT, axis=0)[:: SEGMENT // 2]
            result = spectral_connectivity_epochs(
                epochs, method=method, indices=(pairs, pairs + len(pairs)), sfreq=RATE,
                mode="fourier", fmin=BAND[0], fmax=BAND[1], faverage=True, verbose="error",
            )  # fmt: skip
            rows.append(result.get_data()[:, 0])
        return np.array(rows)

    return lambda x, y: peer(x[:200], y[:200])


def by_statsmodels(x, y):
    from statsmodels.tsa.stattools import grangercausalitytests

    pairs = zip(windows(y, 1)[:200, 0], windows(x, 1)[:, 0], strict=False)
    tests = [grangercausalitytests(np.column_stack(pair), [ORDER])[ORDER][0] for pair in pairs]
    return np.array([[test["lrtest"][0] / (WINDOW - ORDER)] for test in tests])


def by_frites(ranked):
    def peer(x, y):
        from frites.core import cmi_nd_ggg, copnorm_nd

        a, b = (sliding_window_view(windows(v, 4), WINDOW - ORDER, axis=-1) for v in (x, y))
        a, b = (copnorm_nd(v, axis=-1) if ranked else v for v in (a, b))
        bits = cmi_nd_ggg(
            a[..., :-1, :], b[..., -1:, :], b[..., :-1, :], -2, -1, ranked, ranked, False
        )
        return bits if ranked else 2 * np.log(2) * bits

    return peer


SPECTRAL = {"band": BAND, "segment": SEGMENT}
CASES = [
    ("pearson", {}, "pandas", by_pandas),
    ("spearman", {}, "SciPy", ranks_by_scipy),
    ("coherence", SPECTRAL, "SciPy", coherence_by_scipy),
    ("coherence", SPECTRAL | {"symmetric": True, "squared": False}, "MNE", by_mne("coh")),
    ("imaginary_coherence", SPECTRAL | {"symmetric": True}, "MNE", by_mne("imcoh")),
    ("plv", SPECTRAL | {"symmetric": True}, "MNE", by_mne("plv")),
    ("granger", {"order": ORDER}, "statsmodels", by_statsmodels),
    ("granger", {"order": ORDER}, "frites", by_frites(False)),
    ("transfer_entropy", {"order": ORDER}, "frites", by_frites(True)),
]


def timed(function, *arguments, **options):
    """The scores, and the least CPU nanoseconds for each in three runs."""
    times = []
    for _ in range(3):
        began = time.process_time()
        scores = np.asarray(function(*arguments, **options))
        times.append(time.process_time() - began)
    return scores, 1e9 * min(times) / scores.size


def sliding():
    x, y = np.random.default_rng(0).normal(size=(2, 5000, 256))
    y += np.roll(x, 1, axis=0)
    for name, parameters, peer_name, peer in CASES:
        measure = corrkit.measure(name, **parameters)
        with threadpool_limits(1), ExecutionConfig("sync", workers=1).applied():
            ours, own = timed(
                corrkit.correspond, x[..., None], y[..., None], measure, WINDOW, rate=RATE
            )
            theirs, other = timed(peer, x, y)
        gap = np.abs(ours[: len(theirs), : theirs.shape[1]] - theirs).max()
        print(
            f"{name}: {own:.1f} ns a window; {peer_name} {other:.0f}, {other / own:.1f} times as "
            f"long; they differ by {gap:.0e}",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sliding()
