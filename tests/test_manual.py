"""Every code block of the README and the manual runs, and so does every example."""

import contextlib
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

from corrkit.plugin import registry

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
STATED = re.compile(r"^\s*print\(.*\)  # (.*)$", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def fresh_folder(video, tmp_path, monkeypatch):
    (tmp_path / "videos").mkdir()
    for name in ("talk.mp4", "videos/one.mp4", "videos/two.mp4"):
        shutil.copy(video, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    matplotlib.use("agg")
    yield
    registry.installed.cache_clear()  # of what a page registered


def run_shell(script, cli):
    for line in script.replace("\\\n", " ").splitlines():
        if line.startswith("corrkit ") and not re.search(r"[|<>&$*]", line):
            outcome = cli(*shlex.split(line, comments=True)[1:])  # spares a process's start
            assert not outcome.status, f"{line}\n{outcome.err}"
        else:
            subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, cli):
    """A comment after a call of print states its output."""
    names = {"__name__": "__main__"}
    for language, title, code in BLOCK.findall(page.read_text("utf-8")):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(code, "utf-8")
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, page.name, "exec"), names)
            for stated in STATED.findall(code):
                assert stated in printed.getvalue().splitlines()
        elif language == "sh":
            run_shell(code, cli)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
