"""Damage small tables and subtitles at random: each must be read or refused, quickly.

Usage: python tests/benchmarks/fuzz_tables.py [CASES] [SEED]
"""

import logging
import resource
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import corrkit

PIECES = [
    *(bytes([mark]) for mark in b',;\t\n\r"#%-:.\0\xff 0(['),
    *b"|1e308|-1e308|1e-300|nan|inf|-->|\n\n|2024-03-14|0001-01-01|9999-12-31T23:59".split(b"|"),
    *b"12:00|+99:99|CST|1700000000|time|frame|id|onset| since 2024-01-01|rate: 0\n".split(b"|"),
    *(b"fs=1e8\n", b"9" * 30, b"x" * 9000),
]


def samples(rng):
    """Sound files of each kind, by their suffixes."""
    rows, v = np.arange(120), rng.normal(size=120).round(3)
    dates = pd.Timestamp("2024-03-14") + pd.to_timedelta(40 * rows, "ms")
    late = 1.7e9 + np.maximum.accumulate(rows / 50 + rng.exponential(0.03, 120)).round(3)
    tables = [
        {"time": rows / 10, "a": v, "b": v[::-1]},
        {"Time (CET)": dates, "millis": 40 * rows, "a": v},
        {"day": dates.strftime("%d/%m/%Y"), "clock": dates.strftime("%H:%M:%S.%f"), "a": v},
        {"timestamp": late, "n": rows % 16, "a": v},
        {"time": rows // 3 / 25, "sensor": np.tile([*"pqr"], 40), "a": v},
        {"onset": np.cumsum(abs(v)), "duration": abs(v), "trial_type": "go"},
        {"year": 2000 + rows // 12, "month": rows % 12 + 1, "a": v},
    ]
    texts = [pd.DataFrame(table).to_csv(index=False) for table in tables]
    counted = pd.DataFrame({"frame": rows // 4, "sub": rows % 4, "a": v}).to_csv(
        sep=";", decimal=","
    )
    texts += [f"# rate: 50 Hz\n# start: 2024-03-14 12:00 UTC\n{counted}"]
    texts += ["1700000000.0\n4.0\n" + "\n".join(map(str, v))]
    cues = "".join(f"{n}\n00:00:{n:02},100 --> 00:00:{n:02},900\nword\n\n" for n in range(9))
    return [(".csv", text.encode()) for text in texts] + [(".srt", cues.encode())]


def damaged(content, rng):
    """With a few pieces put in, taken out or repeated, above all near the top."""
    for _ in range(rng.integers(1, 4)):
        at = int(len(content) * rng.random() ** rng.choice([1, 6]))
        piece, cut = (
            PIECES[rng.integers(len(PIECES))],
            int(rng.choice([0, 1, 1, 4, 4, 30, 30, 9000])),
        )
        piece = content[max(0, at - 300) : at] if rng.random() < 0.1 else piece
        content = content[:at] + piece + content[at + cut :]
    return content


def outcome(path, lenient):
    """Whether a file is read or refused. Anything else raises."""
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            signal = (
                corrkit.modality_for(str(path)).model_validate({"lenient": lenient}).open(str(path))
            )
            times = signal.read(-np.inf, np.inf)["time"].to_numpy()
    except corrkit.InputError as error:
        if "cannot be read as" in str(error):  # a failure that was not foreseen
            raise
        return "refused"
    assert (np.diff(times) > 0).all()
    assert (signal.stop - signal.start) * signal.rate < 1e7
    return "read"


if __name__ == "__main__":
    cases, seed = map(int, [*sys.argv[1:], *["5000", "0"][len(sys.argv) - 1 :]])
    logging.disable()
    rng, counts, slowest = np.random.default_rng(seed), Counter(), 0.0
    sound, folder = samples(rng), Path(tempfile.mkdtemp())
    for case in range(cases):
        suffix, content = sound[case % len(sound)]
        (path := folder / f"{case}{suffix}").write_bytes(damaged(content, rng))
        began = time.process_time()
        try:
            counts[outcome(path, rng.random() < 0.7)] += 1
            path.unlink()
        except Exception as error:
            counts["failed"] += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(path, f"{Path(place.filename).name}:{place.lineno}", repr(error)[:150])
        slowest = max(slowest, time.process_time() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(dict(counts), f"slowest {slowest:.2f} CPU s, peak {peak:.0f} MB")
