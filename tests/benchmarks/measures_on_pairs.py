"""Score every measure on the side-by-side pairs of score.py, with the default recipe's features.

    python tests/benchmarks/measures_on_pairs.py score.py DATA full|quick [LABEL...]

A trial is right when the best cell lies on the side that is heard. The control plays the sound's
features backwards. `full` is the search of `corrkit localize`, with fewer surrogates. `quick`
is for the slow measures: every other row and column, windows of 50 frames, and 25 shifts.
Each takes minutes.
"""

import runpy
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import corrkit

RECIPE = corrkit.load_recipe("localize")
KERNEL = {"bandwidth": RECIPE.measure.bandwidth}
MEASURES = {
    "hsic unbiased": ("hsic", KERNEL | {"unbiased": True}),
    "hsic": ("hsic", KERNEL),
    "hsic normalized": ("hsic", KERNEL | {"unbiased": True, "normalized": True}),
    "dcor": ("dcor", {}),
    "dcor unbiased": ("dcor", {"unbiased": True}),
    "trace": ("trace", KERNEL),
    "trace maxmin": ("trace", {}),
    "trace corrected": ("trace", KERNEL | {"corrected": True}),
    "trace unnormalized": ("trace", KERNEL | {"normalized": False}),
    "trace_forgetting": ("trace_forgetting", KERNEL),
    "trace_growing": ("trace_growing", KERNEL | {"corrected": True}),
    "trace_strongest": ("trace_strongest", KERNEL | {"corrected": True}),
    "ncca_squared": ("ncca_squared", KERNEL),
    "ncca": ("ncca", KERNEL),
    "cca": ("cca", {}),
    "kcca": ("kcca", KERNEL),
    "mkcca": ("mkcca", KERNEL),
    "gaussian_mi": ("gaussian_mi", {}),
    "gaussian_mi rank": ("gaussian_mi", {"rank": True}),
}


def full(x, y, measure):
    search = dict(RECIPE.search) | {"surrogates": 19}
    evidence = corrkit.significance(x, y, measure, RECIPE.window, **search)
    z = evidence.z.sel(lag=evidence.lag, method="nearest")
    return float(z.max("y").idxmax("x"))


def quick(x, y, measure, window=50, reach=12, max_lag=6):
    x = x[:, ::2, ::2]
    cells = np.nan_to_num(x.to_numpy()).reshape(len(x), -1, x.shape[-1])
    sound = np.pad(np.nan_to_num(y.to_numpy()), ((reach, reach), (0, 0)), "wrap")[:, None]
    window = min(window, len(x))
    starts = np.linspace(0, len(x) - window, round(len(x) / window)).astype(int)
    table = measure.scan(cells, sound, window, starts, 2 * reach + 1, 1)
    table -= table.mean(axis=1, keepdims=True)
    spread = table.std(axis=(0, 1))
    z = table.mean(axis=0) / (spread + np.percentile(spread, 90))
    best = z[reach - max_lag : reach + max_lag + 1].max(axis=0).argmax()
    return float(x["x"][best % x.sizes["x"]])


def trials(scorer, data):
    tools = runpy.run_path(scorer, run_name="scorer")
    tools["CACHE"].mkdir(exist_ok=True)
    for kind in ("talkers", "objects"):
        for a, b in tools["couples"](tools["clips"](Path(data), kind), (1, 2)):
            for side in (0, 1):
                path = tools["side_by_side"](a, b, f"[{side}:a]anull")
                job = corrkit.Job(RECIPE, str(path), Path())
                yield kind, side, job.x.compute(), job.y.compute()


def main(scorer, data, route, *labels):
    chosen = {label: MEASURES[label] for label in labels or MEASURES}
    peak, right, spent = (
        {"full": full, "quick": quick}[route],
        defaultdict(list),
        defaultdict(float),
    )
    for kind, side, x, y in trials(scorer, data):
        for label, (name, settings) in chosen.items():
            measure, start = corrkit.measure(name, **settings), time.process_time()
            right[label, kind].append((peak(x, y, measure) > 0.5) == side)
            spent[label] += time.process_time() - start
            backwards = y.copy(data=y.to_numpy()[::-1])
            right[label, f"{kind} back"].append((peak(x, backwards, measure) > 0.5) == side)
    columns = "talkers", "talkers back", "objects", "objects back"
    print(f"{'':<20}", *(f"{column:>12}" for column in (*columns, "CPU seconds")))
    for label in chosen:
        shares = (f"{np.mean(right[label, column]):12.2f}" for column in columns)
        print(f"{label:<20}", *shares, f"{spent[label]:12.1f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
