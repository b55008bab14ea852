"""What release 0.1.0 saved still opens.

The files in stored/ were made by it from `signals`; continued.npz is what it computed next.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import corrkit
from corrkit.live import Calibration, Live

STORED = Path(__file__).with_name("stored")
CONTINUED = dict(np.load(STORED / "continued.npz"))


@pytest.fixture
def signals():
    t = np.arange(240)
    x = np.stack([np.sin(0.7 * t * t), np.cos(0.3 * t * t)], axis=1)
    return x, np.roll(x[:, 0], 2) ** 2 + 0.1 * np.sin(t * t * 1.1)


def test_a_tracker_carries_on(signals):
    tracker = corrkit.Tracker.restore(STORED / "tracker.npz")
    scores = [tracker.update(*frame) for frame in list(zip(*signals, strict=True))[30:50]]
    np.testing.assert_allclose(scores, CONTINUED["tracker"], rtol=1e-9)


def test_a_live_run_carries_on_and_lends_its_calibration(signals):
    live = Live.restore(STORED / "live.npz")
    rows = live.push(*(side[150:] for side in signals))
    np.testing.assert_allclose(rows, CONTINUED["live"], rtol=1e-9)
    np.testing.assert_allclose(rows["time"], CONTINUED["live_time"])
    lent = Calibration.of(live.recipe, STORED / "live.npz")
    assert len(Live(live.recipe, (20, 20), calibration=lent).push(*signals))


def test_a_projection_projects(signals):
    fitted = corrkit.measure("mi_projection").load(STORED / "projection.npz")
    np.testing.assert_allclose(fitted.project(*signals)[0], CONTINUED["projection"], rtol=1e-9)


def test_a_folder_of_results_opens_and_takes_more(signals, tmp_path):
    with zipfile.ZipFile(STORED / "results.zip") as archive:
        archive.extractall(tmp_path)
    (store,) = tmp_path.glob("results/*/result.zarr")
    result = xr.open_zarr(store, consolidated=False).load()
    assert corrkit.load_recipe(json.loads(result.attrs["recipe"])).rate == 20
    x, y = signals
    pd.DataFrame({"time": np.arange(240) / 20, "a": x[:, 0], "b": y}).to_csv(tmp_path / "new.csv")
    corrkit.run("compare", tmp_path / "new.csv", tmp_path / "results")
    table = pd.read_csv(tmp_path / "results/summary.csv").set_index("input")
    assert (len(table), table.loc["pump.csv", "p_value"]) == (2, 0.02)
    assert "pump.csv" in (tmp_path / "results/report.html").read_text()
