import json
import tomllib
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit import UsageError, load_recipe
from corrkit.plugin.registry import installed
from corrkit.recipes.loading import load_recipes
from corrkit.recipes.schema import recipe_schema
from corrkit.recipes.writing import as_toml

BASE = """\
window = 25
head = "localize"

[x]
steps = [
    "motion",
    { name = "cells", size = 4 },
]

[y]
steps = ["mfcc"]

[measure]
name = "hsic"
unbiased = true
"""


@pytest.fixture(autouse=True)
def base(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write("base.toml", BASE)


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def child(text):
    return write("mine.toml", f'extends = "base"\n{text}\n')


class Unlisted(corrkit.CorrespondenceMeasure):
    name = "unlisted"
    power: int = 1

    def score(self, x, y):
        return 0.0


def test_extending_merges_tables_and_changes_steps_by_name_or_position():
    recipe = load_recipe(
        child("measure.bandwidth = 3\nx.steps.cells.size = 2\nx.steps.0.block = 8")
    )
    assert (recipe.name, recipe.window) == ("mine", 25)
    assert (recipe.measure.unbiased, recipe.measure.bandwidth) == (True, 3)
    assert (recipe.x.steps[0].block, recipe.x.steps[1].size) == (8, 2)


@pytest.mark.parametrize("text", ['measure = "trace"', 'measure = { scale = 2, name = "trace" }'])
def test_another_name_discards_the_old_parameters(text):
    assert load_recipe(child(text)).measure.name == "trace"


def test_the_same_name_keeps_them():
    assert load_recipe(child('measure.name = "hsic"')).measure.unbiased


def test_files_are_found_beside_the_recipe_that_names_them(tmp_path):
    write("a/one.toml", 'extends = "../base.toml"\ny.source = "voice.wav"\nx.source = "memory://k"')
    write("b/two.toml", 'extends = "../a/one"\nstreams.more.source = "~/more.wav"')
    recipe = load_recipe("b/two.toml", headless=True)
    assert Path(recipe.y.source).resolve() == tmp_path / "a/voice.wav"
    assert recipe.x.source == "memory://k"
    assert recipe.streams["more"].source == str(Path.home() / "more.wav")
    assert load_recipe("a/one.toml", {"y.source": Path("here.wav")}).y.source == "here.wav"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("window", "windw", "1: windw: unknown key; did you mean 'window'?"),
        ("window", "extend", "1: extend: unknown key; did you mean 'extends'?"),
        ("25", "true", "1: window: expected a number of frames"),
        ('"localize"', '"localise"', "2: head: unknown head 'localise'; did you mean 'localize'?"),
        ('"motion"', '"motoin"', "6: x.steps.0: unknown extractor 'motoin'; did you mean 'motion'"),
        ("size = 4", "sise = 4", "7: x.steps.1.sise: unknown key; did you mean 'size'?"),
        ("size = 4", "size = 0", "7: x.steps.1.size: expected a number greater than or equal to 1"),
        ("size = 4", "size = 1.5", "7: x.steps.1.size: expected a whole number, not 1.5"),
        ('name = "cells", ', "", "7: x.steps.1: expected the extractor's name"),
        ("[y]", "[serch]", "10: serch: unknown key; did you mean 'search'?"),
        ('["mfcc"]', '"mfcc"', "11: y.steps: expected a list, not 'mfcc'"),
        ('"hsic"', '"HSIC"', "14: measure: unknown measure 'HSIC'; did you mean 'hsic'?"),
        ("unbiased = true", "rate = 5", "15: measure.rate: unknown key here; a key of the whole"),
        ('head = "localize"', "", " head: it is missing"),
        (BASE, "# nothing yet", " the recipe is empty"),
    ],
)
def test_an_error_names_its_line(old, new, message):
    write("base.toml", BASE.replace(old, new))
    for source in "base.toml", child(""):
        with pytest.raises(UsageError) as error:
            load_recipe(source)
        assert str(error.value).partition(".toml:")[2].startswith(message)
        assert str(error.value).startswith("base.toml") or "missing" in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x.steps.cels.size = 2", "2: x.steps.cels.size: the list has no 'cels'; did you mean"),
        ("search.seed = 1\nwindow = 9\nsearch.levl = 1", "4: search.levl: unknown key"),
        ('x.steps.motion.method = "diss"', "2: x.steps.0.method: expected .*did you mean 'dis'"),
        ('[[y.steps]]\nname = "mel"\n[[y.steps]]\nname = "smoth"', "5: y.steps.1: unknown extra"),
        ('measure = ["trace", "hsic"]', "2: measure: to combine measures"),
        ('[measure]\nname = "sum"\nof = [\n"hsic",\n"trce"]', "6: measure.of.1: unknown measure"),
        ("[sweep]\nwindow = [\n10,\n-1]", "5: window: -1 is neither"),
        ("[sweep]\nwindow = 10", "3: sweep.window: give a list"),
        ('[[sweep]]\nname = "a"\n[[sweep]]\nname = "a"', "5: sweep: 'a' names two"),
        ("window.size = 3", "2: window.size: window is a single value"),
    ],
)
def test_an_error_in_a_change_names_the_file_that_made_it(text, message):
    with pytest.raises(UsageError, match=f"^mine.toml:{message}"):
        load_recipes(child(text))


@pytest.mark.parametrize(
    ("line", "message"),
    [("window = 2s", "durations need quotes"), ("rate =\xa05", r"line 2.*'rate =\\xa05'$")],
)
def test_bad_toml_is_shown_with_its_hidden_characters(line, message):
    with pytest.raises(UsageError, match=message):
        load_recipe(child(line))


def test_an_error_in_a_setting_blames_no_file(base):
    with pytest.raises(UsageError, match=r"^measure.unbiassed: unknown key; did you mean"):
        load_recipe(base, {"measure.unbiassed": True})


def test_a_missing_or_circular_parent_is_refused():
    with pytest.raises(UsageError, match=r"a.toml:1: extends: .* did you mean 'base.toml'"):
        load_recipe(write("a.toml", 'extends = "bsae.toml"'))
    write("a.toml", 'extends = "b.toml"')
    with pytest.raises(UsageError, match="extends itself"):
        load_recipe(write("b.toml", 'extends = "a.toml"'))


def test_a_file_saved_on_windows_reads_the_same(base):
    Path("windows.toml").write_bytes(BASE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_recipe("windows.toml", {"name": "base"}) == load_recipe(base)


def test_a_table_of_lists_sweeps_every_combination():
    recipes = load_recipes(child('[sweep]\nwindow = [10, "2s"]\nx.steps.cells.size = [2, 3]'))
    assert [(r.name, r.window, r.x.steps[1].size) for r in recipes] == [
        (f"mine[window={window}, x.steps.cells.size={size}]", window, size)
        for window in (10, "2s")
        for size in (2, 3)
    ]
    with pytest.raises(UsageError, match="a sweep of 4 recipes"):
        load_recipe("mine.toml")


def test_a_list_of_tables_sweeps_changes_that_go_together():
    tables = "", 'measure.name = "trace"\nwindow = 9', 'name = "b"\nrate = 5'
    recipes = load_recipes(child("".join(f"[[sweep]]\n{table}\n" for table in tables)))
    assert [r.name for r in recipes] == ["mine", "mine[measure=trace, window=9]", "mine[b]"]
    assert [(r.window, r.rate) for r in recipes] == [(25, None), (9, None), (25, 5)]


def test_a_later_setting_ends_the_sweep_of_its_key():
    source = child("[sweep]\nwindow = [10, 20]\nrate = [1, 2]")
    assert [r.name for r in load_recipes(source, {"window": 30})] == [
        "mine[rate=1]",
        "mine[rate=2]",
    ]
    swept = load_recipes(source, {"sweep.window": np.arange(7, 9), "rate": 5})
    assert [(r.name, r.window) for r in swept] == [("mine[window=7]", 7), ("mine[window=8]", 8)]


def test_too_large_a_sweep_is_refused_at_once(base):
    with pytest.raises(UsageError, match="more than 1000"):
        load_recipes(base, {"sweep.window": range(10**9)})


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "window": st.lists(st.sampled_from([9, 25, "1s"]), min_size=1, unique=True),
            "measure": st.permutations(["trace", {"name": "sum", "of": ["hsic", "trace"]}]),
            "search.level": st.lists(st.floats(0.01, 0.5), min_size=1, max_size=2, unique=True),
        },
    )
)
def test_a_sweep_has_distinct_names_and_prints_as_itself(sweep):
    recipes = load_recipes({"extends": "localize", "sweep": sweep})
    assert len({r.name for r in recipes}) == np.prod([len(values) for values in sweep.values()])
    again = load_recipes(tomllib.loads(as_toml(recipes)), {"name": "localize"})
    unnamed = {"name": ""} if len(recipes) == 1 else {}
    assert [r.describe() | unnamed for r in again] == [r.describe() | unnamed for r in recipes]


def test_a_dictionary_may_hold_objects_and_is_left_unchanged():
    ready = corrkit.extractor("standardize").with_state({"mean": np.zeros(1), "gain": np.ones(1)})
    table = {"extends": "base", "measure": Unlisted(), "y": corrkit.Chain(steps=["mel", ready])}
    recipe = load_recipe(table, {"measure.power": 2, "y.steps.mel.bands": 5})
    assert (recipe.measure, recipe.y.steps[0].bands) == (Unlisted(power=2), 5)
    assert recipe.y.steps[1] is ready
    assert load_recipe(table).measure == Unlisted()
    assert load_recipe(recipe, {"window": 9}, "sync").measure == Unlisted(power=2)
    swept = load_recipes({"extends": recipe, "sweep": {"measure": [Unlisted(), Unlisted(power=3)]}})
    assert [r.name for r in swept] == ["base[measure=unlisted]", "base[measure=unlisted(power=3)]"]


def test_a_command_lends_its_recipe_to_one_with_no_steps(base):
    usual = load_recipe("sync")
    short = load_recipe(write("short.toml", "x.steps.motion.block = 7"), default="sync")
    assert (short.name, short.x.steps[0].block, short.y) == ("short", 7, usual.y)
    whole = load_recipe(base, default="sync")
    assert (whole.head, whole.search, whole.max_rate) == (usual.head, usual.search, None)
    assert not load_recipe(child("head.overlay = true"), default="dov2018").head.raw
    assert load_recipe(base, default="localize").search == corrkit.Search()


@pytest.fixture(scope="module")
def editor():
    schema = json.loads(json.dumps(recipe_schema()))
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("name", installed().names("recipe"))
def test_an_installed_recipe_prints_as_itself_and_fits_the_schema(name, cli, editor):
    printed = cli("recipe", name).out
    copy = load_recipe(write("copy.toml", printed), {"name": name})
    assert copy.describe() == load_recipe(name).describe()
    editor.validate(tomllib.loads(printed))
    editor.validate(tomllib.loads(installed().entry("recipe", name).target.read_text("utf-8")))


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("x.steps.motion.block = 8", True),
        ("sweep.window = [1, 2]", True),
        ('measure = { name = "gate", measure = "hsic", by = { name = "trace", scale = 2 } }', True),
        ('measure = { name = "sum", of = [{ name = "trace", scael = 2 }] }', False),
        ('x.steps = ["motoin"]', False),
        ('measure = "motion"', False),
        ("search.level = 2", False),
        ("windw = 2", False),
    ],
)
def test_the_schema_tells_right_from_wrong(text, valid, editor):
    assert editor.is_valid(tomllib.loads(text)) == valid


def test_a_sweep_labels_its_results(cli, video):
    sweep = "sweep.search.max_lag=[0.2s, 0.4s]"
    lines = cli("sync", video, "--out", "out", "--json", "--workers", 1, "--set", sweep).lines
    assert [line["recipe"] for line in lines] == [f"sync[search.max_lag=0.{n}s]" for n in (2, 4)]
    assert len({line["output"] for line in lines}) == 2


def test_the_example_recipes_load():
    files = sorted(Path(__file__).parents[3].glob("examples/recipes/*.toml"))
    assert files
    assert all(load_recipes(file) for file in files)


@pytest.mark.parametrize("depth", [50, 5000])
@pytest.mark.parametrize(
    "nest",
    [
        lambda n: "measure = " + '{ name = "sum", of = ["hsic", ' * n + '"hsic"' + "] }" * n,
        lambda n: "window = " + "[" * n + "]" * n,
        lambda n: "x" + ".a" * min(n, 1500) + " = 1",
    ],
)
def test_too_deep_a_recipe_is_refused_in_one_line(cli, nest, depth):
    for call in [child(nest(depth))], ["base", "--set", nest(depth)]:
        outcome = cli("recipe", *call)
        assert (outcome.status, outcome.err.count("\n")) == (2, 1)
        assert "at most 40 deep" in outcome.err


def test_a_recipe_may_nest_up_to_the_limit_but_not_hold_itself():
    measure = "hsic"
    for _ in range(19):
        measure = {"name": "sum", "of": ["hsic", measure]}
    table = {"extends": "base", "measure": measure}
    assert as_toml(load_recipes(table)).count('"sum"') == 19
    table["extends"] = table
    for index in range(50):
        write(f"{index}.toml", f'extends = "{index + 1}"')
    for source in table, "0.toml":
        with pytest.raises(UsageError, match="at most 40 deep"):
            load_recipe(source)
