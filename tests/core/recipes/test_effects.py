"""A setting that the head would ignore is refused."""

import json
import tomllib
from pathlib import Path

import pytest

import corrkit
from corrkit import UsageError, load_recipe, load_recipes
from corrkit.live import Live
from corrkit.plugin import registry


class Picky(corrkit.Head):
    name = "picky"
    scores: bool = False

    def ignores(self, recipe):
        idle = ["search.level"] if self.scores else ["search.level", "measure", "window"]
        return dict.fromkeys(idle, "scores nothing")

    def answer(self, job):
        return corrkit.Answer("", {})


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corrkit.register(Picky)
    Path("own.toml").write_text('extends = "localize"\nhead = "picky"\n')
    yield
    registry.installed.cache_clear()


@pytest.mark.parametrize(
    "setting",
    [
        "window=2s",
        "measure=trace",
        "measure.unbiased=false",
        "search={ seed = 1, level = 0.1 }",
        "sweep.window=[1s, 2s]",
    ],
)
def test_an_ignored_setting_is_a_wrong_call(cli, setting):
    outcome = cli("run", "own", "a.mp4", "--out", "out", "--set", setting)
    assert outcome.status == 2
    assert "it has no effect, as picky scores nothing" in outcome.err


def test_the_line_of_the_users_file_is_named_and_an_installed_recipe_is_not_blamed():
    assert load_recipe("own", {"search.seed": 1}).window == load_recipe("localize").window
    Path("more.toml").write_text('extends = "own"\n[search]\nseed = 1\nlevel = 0.1')
    with pytest.raises(UsageError, match=r"^more.toml:4: search.level: it has no effect"):
        load_recipe({"extends": "more"})


def test_the_heads_own_parameters_decide_and_one_recipe_of_a_sweep_is_enough():
    assert load_recipe("own", {"window": 9, "head.scores": True}).window == 9
    assert len(load_recipes("own", {"window": 9, "sweep.head.scores": [False, True]})) == 2


def test_the_measure_that_every_recipe_needs_may_be_named():
    assert load_recipe({"measure": "hsic", "head": "picky"})
    with pytest.raises(UsageError, match=r"measure\.unbiased: it has no effect"):
        load_recipe({"measure": {"name": "hsic", "unbiased": True}, "head": "picky"})


@pytest.mark.parametrize("sweep", [[], ["--set", "sweep.search.seed=[1, 2]"]])
def test_a_resolved_recipe_loads_in_every_form_but_takes_no_idle_change(cli, sweep):
    Path("copy.toml").write_text(printed := cli("recipe", "own", *sweep).out)
    assert printed.startswith("# No effect with this head: search.level, measure, window.")
    recipe = load_recipes("copy.toml")[0]
    for source in (
        "copy.toml",
        tomllib.loads(printed),
        json.loads(json.dumps(recipe.stored())),
        recipe,
    ):
        assert load_recipes(source, {"rate": 5})[0].window == recipe.window
        with pytest.raises(UsageError, match="no effect"):
            load_recipes({"extends": source, "window": 9})


def test_a_live_run_has_no_head_to_ignore_anything(cli):
    assert Live({"measure": "hsic", "head": "picky"}, (10, 10), {"window": 9}).window == 9
    Path("live.toml").write_text('extends = "own"\nx.steps = ["motion"]\nwindow = 9')
    assert "no such file" in cli("live", "gone.mp4", "--recipe", "live.toml").err


@pytest.mark.parametrize(
    ("recipe", "setting", "heeded_by"),
    [
        ("enhance", {"measure.ridge": 5}, "fisher2000"),
        ("enhance", {"head.beta": 0.5}, "fisher2000"),
        ("enhance", {"window": "2s"}, "sync"),
        ("fisher2000", {"search.max_lag": "1s"}, "enhance"),
        ("attribute", {"search.level": 0.01}, "compare"),
        ("gaze-visual", {"measure": "trace"}, "gaze"),
        ("dov2018", {"head.memory": "2s"}, "localize"),
        ("sync", {"streams.motion.steps": ["speed"]}, "gaze"),
    ],
)
def test_the_installed_heads_say_what_they_ignore(recipe, setting, heeded_by):
    with pytest.raises(UsageError, match="no effect"):
        load_recipe(recipe, setting)
    assert load_recipe(heeded_by, setting) != load_recipe(heeded_by)
