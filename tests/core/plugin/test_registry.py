import ast
import importlib
import importlib.metadata
import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import corrkit
from corrkit import UsageError
from corrkit.plugin.registry import installed

PUBLIC = {
    "corrkit",
    "corrkit.cli",
    "corrkit.kernels",
    "corrkit.kernels.vectors",
    "corrkit.live",
    "corrkit.testing",
}
HEAVY = {"numpy", "pydantic", "xarray", "dask", "numba", "av", "cv2", "pandas", "rich", "fsspec"}
ROOT = Path(__file__).parents[3]

HOOKS = """
from corrkit import Entry, hookimpl

@hookimpl
def register_components():
    return [Entry({!r}, {!r}, {!r})]
"""
COMMAND = """
from corrkit import hookimpl

def {0}():
    print("hello")

@hookimpl
def register_commands():
    return [{0}]
"""


@pytest.fixture(autouse=True)
def fresh_registry():
    installed.cache_clear()
    yield
    installed.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay out a distribution as pip would."""

    def add(name, code):
        (tmp_path / f"{name}.py").write_text(code)
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[corrkit]\n{name} = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)
        sys.modules.pop(name, None)

    return add


def test_two_plugins_that_claim_one_name_are_both_named(install):
    install("rival", HOOKS.format("measure", "trace", "rival:Trace"))
    with pytest.raises(UsageError, match="'trace' is claimed by both corrkit_trace and rival"):
        corrkit.measure("trace")
    assert corrkit.measure("hsic").name == "hsic"


def test_a_common_format_yields_its_name_and_its_suffix(install):
    install("mine", HOOKS.format("modality", "edf", "mine:Edf").replace(")]", ", ('.mat',))]"))
    assert installed().entry("modality", "edf").target == "mine:Edf"
    assert installed().opening(".mat") == ["edf"]
    assert installed().opening(".parquet") == ["parquet"]


def test_two_plugins_that_claim_one_command_are_both_named(install, cli):
    install("rival", COMMAND.format("sync"))
    install("friend", COMMAND.format("say_hello"))
    assert "claimed by both corrkit_sync and rival" in cli("sync").err
    assert cli("say-hello").out == "hello\n"
    assert cli("--help").status == 0


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import no_such_library", "No module named 'no_such_library'"),
        (COMMAND.format("hi").replace("register_commands", "register_command"), "unknown hook"),
        (HOOKS.format("mesure", "mine", "broken:Mine"), "did you mean 'measure'"),
    ],
)
def test_a_plugin_that_fails_to_load_is_named_and_leaves_the_rest(code, cause, install, cli):
    install("broken", code)
    listed = cli("plugins", "--json")
    assert (listed.status, "trace" in listed.lines[0]["measures"]) == (0, True)
    assert "the plugin broken failed to load" in listed.err
    assert cause in listed.err
    with pytest.raises(UsageError, match="plugin broken failed to load"):
        corrkit.measure("mine")


@pytest.mark.parametrize(
    ("target", "cause"),
    [("absent:Mine", "No module named 'absent'"), ("corrkit:Resample", 'name = "mine"')],
)
def test_a_component_that_fails_to_load_is_named_when_it_is_used(target, cause, install, cli):
    install("lazy", HOOKS.format("measure", "mine", target))
    assert cause in cli("plugins", "mine").err
    assert "mine" not in json.loads(cli("schema").out)["$defs"]["measure"]["anyOf"][0]["enum"]


def test_registering_again_replaces_but_never_takes_a_plugins_name():
    def define(label, value):
        class Mine(corrkit.CorrespondenceMeasure):
            name = label

            def score(self, x, y):
                return value

        return corrkit.register(Mine)

    define("mine", 1)
    define("mine", 2)
    assert corrkit.measure("mine").score(None, None) == 2
    with pytest.raises(UsageError, match="claimed by both corrkit_trace and Mine"):
        define("trace", 3)
    assert type(corrkit.measure("trace")).__name__ == "Trace"
    with pytest.raises(UsageError, match="Lazy must define score"):
        corrkit.register(type("Lazy", (corrkit.CorrespondenceMeasure,), {"name": "lazy"}))


NOTEBOOK = """
    import os
    import distributed, numpy as np, xarray as xr
    import corrkit

    @corrkit.register(suffixes=["NUM"])
    class Numbers(corrkit.Modality):
        name = "numbers"
        rate: float = 10

        def open(self, source):
            values = np.loadtxt(source)
            times = np.arange(len(values)) / self.rate
            return corrkit.ArraySignal(xr.DataArray(values, {"time": times}))

    @corrkit.register
    class Doubled(corrkit.StreamStep):
        name = "doubled"

        def transform(self, block, step):
            return 2 * block

    @corrkit.register
    class Dot(corrkit.CorrespondenceMeasure):
        name = "dot"

        def score(self, x, y):
            return (x * y).sum()

    @corrkit.register
    class Best(corrkit.Head):
        name = "best"

        def answer(self, job):
            best = corrkit.correspond(job.x, job.y, "dot", 5).max()
            return corrkit.Answer("Done.", {"best": float(best), "pid": os.getpid()})

    for size in 1, 2:
        np.savetxt(f"{size}.num", np.full(20, size))
    recipe = {"x": {"steps": ["doubled"]}, "measure": "dot", "head": "best"}

    def check(out, **where):
        table = corrkit.run(recipe, ["1.num", "2.num"], out, cache=f"{out}-cache", **where)
        assert table["error"].isna().all(), table["error"].tolist()
        assert table["best"].tolist() == [10, 40] and os.getpid() not in table["pid"].tolist()

    check("local", scheduler="processes", workers=1)
    with distributed.Client(
        host="127.0.0.1",
        n_workers=1,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as client:
        check("cluster", scheduler=client)
        lazy = xr.DataArray(np.ones(20), dims="time").chunk(time=7)
        assert corrkit.correspond(lazy, lazy, "dot", 5).values.tolist() == [5] * 16
"""


def python(code, folder=None):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_classes_from_a_notebook_reach_processes_and_a_cluster(tmp_path):
    python(NOTEBOOK, tmp_path)
    assert len(list(tmp_path.glob("*/*/summary.json"))) == 4


def test_help_and_the_list_of_plugins_import_nothing_heavy():
    printed = python("""
        import contextlib, sys
        from corrkit.cli.app import main
        for arguments in ["--help"], ["localize", "--help"], ["plugins"]:
            with contextlib.suppress(SystemExit):
                main(arguments)
            print("loaded", *sys.modules)
    """)
    assert all(word in printed for word in ("Commands:", "--overlay", "modalities:"))
    loaded = [HEAVY & set(line.split()) for line in printed.splitlines() if line[:6] == "loaded"]
    assert loaded[0] == set()
    assert loaded[2] <= {"pydantic"}  # typer reads options with it


def test_an_unknown_command_gets_the_nearest_one(cli):
    wrong = cli("localise")
    assert (wrong.status, "did you mean 'localize'" in wrong.err) == (2, True)
    assert (cli().status, cli("--version").status) == (2, 0)


def core_names(file):
    """Each (module, name) that a file takes from the core."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "corrkit":
            yield "corrkit", node.attr


def is_public(module, name):
    if module not in PUBLIC:
        return module.partition(".")[0] != "corrkit"
    return name in (None, *importlib.import_module(module).__all__) or f"{module}.{name}" in PUBLIC


def test_plugins_and_examples_use_only_public_names(tmp_path):
    def private_names(files):
        return [(f.name, *used) for f in files for used in core_names(f) if not is_public(*used)]

    assert private_names([*ROOT.glob("plugins/**/*.py"), *ROOT.glob("examples/**/*.py")]) == []
    sly = tmp_path / "sly.py"
    sly.write_text("import corrkit.job\nfrom corrkit import engine, Job\ncorrkit.scorer")
    assert len(private_names([sly])) == 3


def test_plugins_describes_a_component(cli):
    assert "unbiased = false" in cli("plugins", "hsic").out
    assert [line["kind"] for line in cli("plugins", "sync", "--json").lines] == ["head", "recipe"]
    assert cli("plugins", "gate", "--json").lines[0]["parameters"]["by"]["required"]
    wrong = cli("plugins", "hsci")
    assert (wrong.status, "did you mean 'hsic'" in wrong.err) == (2, True)


def test_the_version_is_the_distributions():
    assert corrkit.__version__ == importlib.metadata.version("corrkit-multimodal")
