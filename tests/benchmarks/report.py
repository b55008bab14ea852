"""The report of a large archive: the time to write it, to open it and to use it.

python -m tests.benchmarks.report [ROWS]

Each made-up result has a timeline and two charts of 200 points.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from corrkit.batch import summary
from tests.core.batch.test_report import chromium

CLICK = """
const [selector, done] = arguments, began = performance.now();
document.querySelector(selector).click();
requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
"""


def made_up(number, rng):
    verdict = str(rng.choice(["pass", "fail", "unknown"], p=[0.8, 0.1, 0.1]))
    edges = np.sort(rng.uniform(0, 3600, 7)).round(1).tolist()
    timeline = [
        {"start": start, "end": end, "label": "40 ms late", "verdict": each, "lane": ""}
        for start, end, each in zip(edges, edges[1:], ["pass", verdict] * 3, strict=False)
    ]
    chart = {"title": "Score", "x_label": "ms", "x": list(range(200)), "mark": 100}
    charts = [chart | {"y": rng.normal(size=200).round(2).tolist()} for _ in range(2)]
    values = {"verdict": verdict, "offset_ms": rng.normal(0, 200), "p_value": rng.random() ** 4}
    details = {"files": [], "severity": rng.random(), "timeline": timeline, "charts": charts}
    about = {"input": f"archive/{number}.mp4", "recipe": "made-up", "answer": "An answer."}
    return about | values | {"corrkit": details}


def main(rows, work):
    rng = np.random.default_rng(0)
    for number in range(rows):
        (folder := work / "out" / str(number)).mkdir(parents=True)
        (folder / "summary.json").write_text(json.dumps(made_up(number, rng)))
    began = time.process_time()
    summary.write(str(work / "out"), {})
    page = work / "out/report.html"
    print(f"Written in {time.process_time() - began:.1f} CPU s: {page.stat().st_size / 1e6:.0f} MB")
    with chromium(work / "profile") as browser:
        began = time.perf_counter()
        browser.get(page.as_uri())
        print(f"Opened in {time.perf_counter() - began:.2f} s")
        for name, selector in [
            ("Sort by name", "th.name button"),
            ("Next page", "#next"),
            ("Filter", "#fail"),
            ("Open a row", "td.name button"),
        ]:
            print(f"{name}: {browser.execute_async_script(CLICK, selector):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000, Path(scratch))
