"""``compare --given`` and ``--direction``."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import corrkit

ROWS = 460


@pytest.fixture(scope="module")
def columns():
    z, own, noise = signal.lfilter(
        [0.7], [1, -0.7], np.random.default_rng(0).normal(size=(3, ROWS))
    )
    y = np.roll(z, 7) ** 2 + np.roll(z, 7) + 0.7 * noise
    table = {"x": np.roll(z, 2) + 0.7 * own, "y": y, "tied": y - np.roll(own, 3), "z": z}
    return pd.DataFrame(table, pd.Index(np.arange(ROWS) / 50, name="time"))


def test_a_confound_goes_and_a_true_link_stays(columns):
    assert corrkit.compare(columns["x"], columns["y"]).found
    gone, kept = (
        corrkit.compare(columns["x"], columns[y], given=columns["z"], direction=True)
        for y in ("y", "tied")
    )
    assert (gone.found, gone.leads) == (False, None)
    assert (kept.found, kept.leads, kept.sign) == (True, "x", -1)
    assert kept.lag_ms == pytest.approx(60, abs=10)


def test_the_given_columns_of_the_same_file(columns, tmp_path, cli):
    columns.to_csv(file := tmp_path / "all.csv")
    words = "compare", file, file, "--x-columns=tied", "--y-columns=x", "--given", file, "--json"
    assert "--given-columns" in cli(*words, "--out", tmp_path / "refused").out
    result = cli(*words, "--given-columns=z", "--direction", "--out", tmp_path / "out")
    assert result.lines[0]["leads"] == "y"


def test_a_leader_is_told_by_an_influence_too_weak_for_the_search():
    x, y = np.random.default_rng(0).normal(size=(2, ROWS))
    y = signal.lfilter([1], [1, -0.8], y + 0.6 * np.abs(np.roll(x, 4)))
    result = corrkit.compare(y, x, direction=True)
    assert (result.found, result.leads) == (False, "y")


def test_a_signed_measure_reports_its_negative_score(columns):
    result = corrkit.compare(columns["x"], -columns["z"], settings={"measure": "spearman"})
    assert (result.found, result.sign) == (True, -1)
    assert result.score < -0.6
    assert result.lag_ms == pytest.approx(-40, abs=5)
