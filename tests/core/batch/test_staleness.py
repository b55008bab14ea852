"""A result counts as current only while all that it depends on is unchanged."""

import hashlib
import http.server
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import corrkit
from tests.core.batch.test_runner import rows_of


class Mean(corrkit.Head):
    name = "mean"

    offset: corrkit.FileName | None = None

    def answer(self, job):
        offset = float(Path(self.offset).read_text()) if self.offset else 0
        return corrkit.Answer("", {"x": float(job.x.mean()) + offset, "y": float(job.y.mean())})


class Scaled(corrkit.Resample):
    name = "scaled"

    weights: corrkit.FileName = "default.txt"

    def extract(self, block, clock):
        return super().extract(block, clock) * float(Path(self.weights).read_text())


def table(level):
    return pd.DataFrame({"time": np.arange(40) / 10, "v": level + np.arange(40) % 2}).to_csv(
        index=False
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text(table(0.5))


def means(source="a.csv", out="out", **recipe):
    return corrkit.run({"measure": "trace", "head": Mean(), **recipe}, source, out).iloc[0]


@pytest.mark.parametrize("step", [Scaled(), Scaled(weights="given.txt")], ids=["default", "given"])
def test_an_extractors_file_is_part_of_its_features(step):
    for weight, out in (2, "out"), (3, "out"), (4, "new"):
        Path(step.weights).write_text(str(weight))
        assert means(out=out, x={"steps": [step]})["x"] == pytest.approx(weight)


def test_a_heads_file_is_part_of_its_result():
    for offset in 1, 2:
        Path("offset.txt").write_text(str(offset))
        assert means(head=Mean(offset="offset.txt"))["x"] == pytest.approx(1 + offset)


def test_an_upgraded_modality_that_was_chosen_by_suffix_is_run_again():
    Path("logger-1.dist-info").mkdir()
    Path("logger-1.dist-info/METADATA").write_text("Name: logger\nVersion: 1\n")
    Path("logger-1.dist-info/entry_points.txt").write_text("[corrkit]\nlogger = logger\n")
    Path("a.log").write_text("1")
    plugin = """
        import corrkit, xarray
        class Logger(corrkit.Modality):
            name = "logger"
            def open(self, source):
                return corrkit.ArraySignal(xarray.DataArray([LEVEL] * 9, {"time": range(9)}))
        class First(corrkit.Head):
            name = "first"
            def answer(self, job):
                return corrkit.Answer(str(float(job.x[0, 0])), {})
        @corrkit.hookimpl
        def register_components():
            return [corrkit.Entry("modality", "logger", Logger, (".log",))]
        """
    # The head is in another package, so that only the modality's code changes.
    Path("first.py").write_text(textwrap.dedent(plugin))
    script = (
        "import corrkit, first\n"
        "print(corrkit.run({'measure': 'trace', 'head': first.First()}, 'a.log', 'out').answer[0])"
    )
    for level in "1.0", "2.0":
        Path("logger.py").write_text(textwrap.dedent(plugin).replace("LEVEL", level))
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        printed = subprocess.check_output(
            [sys.executable, "-c", script], env=environment, text=True
        )
        assert printed.strip() == level


def test_two_urls_that_differ_by_their_query_are_two_files():
    contents = {"/a.csv?id=1": table(0.5), "/a.csv?id=2": table(1.5)}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = contents[self.path].encode()
            self.send_response(200)
            self.send_header("Content-Length", len(body))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        x, y = (f"http://127.0.0.1:{server.server_port}{path}" for path in contents)
        try:
            assert means(x, y={"source": y})[["x", "y"]].tolist() == pytest.approx([1, 2])
            for path, expected in zip(contents, ([8, 2], [8, 8]), strict=True):
                contents[path] = table(7.5)
                assert means(x, y={"source": y})[["x", "y"]].tolist() == pytest.approx(expected)
        finally:
            server.shutdown()


@pytest.mark.parametrize("run_again", [True, False])
def test_a_file_that_broke_never_shows_its_old_success(run_again):
    assert means()["x"] == pytest.approx(1)
    Path("a.csv").write_text("broken")
    if run_again:
        assert means()["error"]
        Path("a.csv").unlink()
    Path("b.csv").write_text(table(1.5))
    means("b.csv")
    assert [(row["x"], bool(row["error"])) for row in rows_of("out")] == [
        ("", True),
        ("2.0", False),
    ]
