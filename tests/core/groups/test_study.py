import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import corrkit
from corrkit.plugin.registry import installed

# One trial of plain correlations, which is quick.
QUICK = {
    "rate": 10,
    "measure": "pearson",
    "search.max_lag": "0.8s",
    "search.surrogates": 199,
    "x.steps": ["resample"],
    "y.steps": ["resample"],
}
OPTIONS = [f"--set={key}={json.dumps(value)}" for key, value in QUICK.items()]


@pytest.fixture
def plain():
    """A recipe whose head only tests, and so spares each row its picture."""

    @corrkit.register
    class Plain(corrkit.Head):
        name = "plain"

        def answer(self, job):
            return corrkit.Answer("Done.", {"found": job.evidence().found})

    yield {"head": "plain", "measure": "pearson", "window": 50}
    installed.cache_clear()


def table(count=400, start=0, **columns):
    times = start + np.arange(count) / 10
    return pd.DataFrame({"time": times, **{name: v[:count] for name, v in columns.items()}})


def test_a_study_gives_rows_then_the_group_and_goes_on_from_earlier_results(cli, tmp_path, rng):
    lines = ["id,x,y"]
    for number in range(5):
        x, idle, noise = rng.normal(size=(3, 400))
        channels = {"idle": idle, "hand": noise - 0.3 * np.roll(x, 3)}
        # Rows differ in length, in their start, and in the order of their columns.
        span = 400 - 20 * number, 1000 * number
        table(*span, force=x).to_csv(tmp_path / f"x{number}.csv", index=False)
        y = table(*span, **dict(sorted(channels.items(), reverse=number % 2)))
        y.to_csv(tmp_path / f"y{number}.csv", index=False)
        lines.append(f"0{number},x{number}.csv,y{number}.csv")
    manifest = tmp_path / "study.csv"
    manifest.write_text("\n".join([*lines, "lost,x0.csv,nowhere.csv"]))
    command = "study", manifest, "--out", tmp_path / "out", "--json", "--workers", 1, *OPTIONS
    outcome = cli(*command)
    *rows, lost, last = outcome.lines
    assert outcome.status == 1
    assert [row["id"] for row in rows] == ["00", "01", "02", "03", "04"]
    assert "nowhere.csv: no such file" in lost["error"]
    q_values = stats.false_discovery_control([row["p_value"] for row in rows])
    assert [row["q_value"] for row in rows] == pytest.approx(q_values)

    group = last["group"]
    assert (group["found"], group["null"], group["row_count"]) == (True, "pseudo-pairs", 5)
    assert group["best_cell"]["channel_y"] == "hand"
    assert group["lag_interval_ms"][0] < 300 < group["lag_interval_ms"][1] < 350
    assert group["effect"] == pytest.approx(-0.3 / np.hypot(1, 0.3), abs=0.06)
    result = corrkit.Result.open(group["output"])
    significant = (result.data["map_p_value"] <= 0.05).squeeze().to_series()
    assert significant.to_dict() == {"hand": True, "idle": False}
    assert result.rows["id"].tolist() == [*(row["id"] for row in rows), "lost"]
    assert "pseudo-pairs" in (tmp_path / "out/report.html").read_text()
    in_table = pd.read_csv(tmp_path / "out/summary.csv")["q_value"][:5]
    assert in_table.tolist() == pytest.approx(q_values)

    def written():
        return [
            Path(line["output"], "summary.json").stat().st_mtime_ns for line in (rows[0], group)
        ]

    before = written()
    assert cli(*command).lines == outcome.lines
    assert written() == before
    manifest.write_text("\n".join(lines[:4]))
    fewer = cli(*command).lines[-1]["group"]
    assert (fewer["row_count"], fewer["null"], fewer["output"]) == (3, "shifts", group["output"])
    assert written()[0] == before[0]


def test_a_study_takes_the_options_that_its_errors_name(cli, tmp_path, rng):
    for name in "x1", "y1":
        pd.DataFrame({"a": rng.normal(size=200)}).to_csv(tmp_path / f"{name}.csv", index=False)
    patterns = tmp_path / "x{id}.csv", tmp_path / "y{id}.csv"
    command = "study", *patterns, "--out", tmp_path / "out", "--json", "--workers", 1, *OPTIONS
    assert "--rate" in cli(*command).lines[0]["error"]
    assert "p_value" in cli(*command, "--rate", 10).lines[0]


def test_a_shared_stimulus_is_no_coupling(plain, rng):
    stimulus = rng.normal(size=400)
    rows = [
        {"id": number, **{side: table(a=stimulus + rng.normal(size=400)) for side in "xy"}}
        for number in range(5)
    ]
    result = corrkit.study(rows, recipe=plain, settings=QUICK, workers=1)
    assert result.rows["found"].all()
    assert result.shift_p_value <= 0.01
    assert not result.found
    assert "such as a stimulus" in repr(result)
    rows = [row | {"given": table(z=stimulus)} for row in rows[:3]]
    assert corrkit.study(rows, recipe=plain, settings=QUICK, workers=1).shift_p_value > 0.05


def test_copies_of_one_x_are_tested_by_shifts_and_conditions_are_contrasted(plain, rng):
    x = rng.normal(size=400)
    rows = [
        {"id": n, "condition": name, "x": table(a=x), "y": table(b=gain * x + rng.normal(size=400))}
        for n in range(4)
        for name, gain in (("rest", 0.0), ("task", 0.75))
    ]
    result = corrkit.study(rows, recipe=plain, settings=QUICK, workers=1)
    assert (result.found, result.null) == (True, "shifts")
    assert "the rows have the same X" in result.answer
    assert result.conditions["rest"]["effect"] == pytest.approx(0, abs=0.08)
    assert (result.contrast["of"], result.contrast["paired"]) == (["task", "rest"], True)
    assert result.contrast["difference"] == pytest.approx(0.6, abs=0.08)
    assert result.contrast["p_value"] < 0.01


@pytest.mark.parametrize("x_leads", [True, False])
def test_a_directed_measure_finds_the_group_only_where_x_leads(plain, rng, x_leads):
    rows = []
    for number in range(3):
        cause, noise = rng.normal(size=(2, 400))
        sides = table(a=cause), table(b=0.5 * np.roll(cause, 2) + noise)
        rows.append({"id": number, **dict(zip("xy" if x_leads else "yx", sides, strict=True))})
    settings = QUICK | {"measure": {"name": "granger", "order": 1}}
    result = corrkit.study(rows, recipe=plain, settings=settings, workers=1)
    assert result.found == x_leads
    assert not x_leads or result.lag_ms == pytest.approx(200, abs=20)


def test_a_head_that_tests_nothing_gives_the_means_of_its_numbers(plain):
    @corrkit.register
    class Level(corrkit.Head):
        name = "level"
        columns = (corrkit.Column("level", "Level"),)

        def ignores(self, recipe):
            return {"search": "tests nothing", "streams": "reads only x"}

        def answer(self, job):
            return corrkit.Answer("Done.", {"level": float(job.x.mean())})

    rows = [{"id": n, "x": table(a=np.full(400, level))} for n, level in enumerate([1.0, 2, 6])]
    recipe = plain | {"head": "level"}
    result = corrkit.study(rows, recipe=recipe, workers=1)
    assert result.p_value is None
    assert result.means["level"]["mean"] == 3
    with pytest.raises(corrkit.UsageError, match="given has no effect"):
        corrkit.study([row | {"given": row["x"]} for row in rows], recipe=recipe)


def test_a_row_whose_x_is_missing_names_the_file(tmp_path):
    rows = [{"id": name, "x": tmp_path / f"{name}.csv"} for name in "ab"]
    with pytest.raises(corrkit.InputError, match=r"^a: .*a\.csv: no such file"):
        corrkit.study(rows, workers=1)


@pytest.mark.parametrize("ambiguous", [False, True])
def test_the_group_is_no_surer_of_its_lag_than_its_rows(rng, ambiguous):
    class Doubting(corrkit.Head):
        name = "doubting"

        def answer(self, job):
            return corrkit.Answer("Done.", {"lag_ambiguous": ambiguous})

    rows = [
        {"id": number, "x": table(force=x), "y": table(hand=np.roll(x, 3) + noise)}
        for number, (x, noise) in enumerate(rng.normal(size=(5, 2, 400)))
    ]
    recipe = {"head": Doubting(), "window": 50}
    group = corrkit.study(rows, recipe=recipe, settings=QUICK, workers=1)
    assert group.lag_ambiguous is ambiguous
    assert ("Other lags may fit" in group.answer) is ambiguous
    assert ("(lag " in group.answer) is not ambiguous
