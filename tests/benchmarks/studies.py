"""How often the group test fires on made-up studies, and how often its intervals hold.

    python tests/benchmarks/studies.py KIND... [--count 100] [--rows 12] [--samples 1000] [--seed 0]

unrelated  no two signals have anything in common
stimulus   all signals follow one stimulus, and no row is coupled
one-x      all rows have the same X, and their Ys share another signal
weak       Y holds 0.2 of X, 100 ms late, in both of two conditions

The signals are smooth, at 50 Hz. The rows' own answers are not computed.
"""

import argparse
import sys
import tempfile

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import corrkit
from corrkit.batch.task import Task
from corrkit.execution.scheduling import ExecutionConfig
from corrkit.groups.group import Group
from corrkit.groups.manifest import rows_of

RATE = 50


def made_up(kind, count, samples, rng):
    def smooth():
        return lfilter([0.6], [1, -0.8], rng.normal(size=samples + 200))[200:]

    stimulus, other = smooth(), smooth()
    for number in range(count):
        own = smooth()
        x, shared = {
            "unrelated": (own, 0 * own),
            "stimulus": (stimulus + own, stimulus),
            "one-x": (stimulus, other),
            "weak": (own, 0.2 * own),
        }[kind]
        sides = {"x": x, "y": np.roll(shared, 5) + smooth()}
        labels = {"id": number // 2, "condition": "ab"[number % 2]} if kind == "weak" else {}
        timed = {side: pd.Series(v, np.arange(samples) / RATE) for side, v in sides.items()}
        yield {"id": number, **labels, **timed}


def group_values(records):
    rows, recipe = rows_of(records), corrkit.load_recipe("compare")
    with tempfile.TemporaryDirectory() as folder, ExecutionConfig("sync", workers=1).applied():
        tasks = [Task.of(recipe, row.recording, folder, corrkit.Cache.at(folder)) for row in rows]
        return Group.of(rows, tasks, None).values()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kinds", nargs="+", choices=["unrelated", "stimulus", "one-x", "weak"])
    for name, default in ("count", 100), ("rows", 12), ("samples", 1000), ("seed", 0):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    for kind in options.kinds:
        seen = []
        for _ in range(options.count):
            seen.append(group_values([*made_up(kind, options.rows, options.samples, rng)]))
            print("!" if seen[-1]["found"] else ".", end="", file=sys.stderr, flush=True)
        counts = {"found": sum(each["found"] for each in seen)}
        if kind == "weak":
            effect = np.mean([each["effect"] for each in seen])
            for key, truth in ("lag_interval_ms", 100), ("effect_interval", effect):
                counts[f"{key} holds"] = sum(e[key][0] <= truth <= e[key][1] for e in seen)
            counts["false contrasts"] = sum(e["contrast"]["p_value"] <= 0.05 for e in seen)
        print(f"{kind}, of {options.count}: {counts}", flush=True)


if __name__ == "__main__":
    main()
