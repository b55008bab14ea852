from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image


@pytest.fixture
def inspect(cli, tmp_path):
    return lambda *arguments: cli("inspect", *arguments, "--out", tmp_path / "out")


def test_it_says_how_a_table_was_understood(inspect, tmp_path, rng):
    rows = np.delete(np.arange(500), slice(100, 150))
    force = np.where(rows % 10, rng.uniform(-1, 2, 450), np.nan)
    table = {"packet": rows % 256, r"$\force$": force, "gain": 3, "note": "ok"}
    pd.DataFrame(table).to_csv(path := tmp_path / "rig.csv", index=False)
    facts = inspect(path, "--rate", 50, "--json").lines[0]
    assert (facts["rate_hz"], facts["start"], facts["stop"], facts["samples"]) == (50, 0, 9.98, 450)
    assert facts["gaps"] == [[pytest.approx(1.98), 3]]
    ends = {"min": pytest.approx(np.nanmin(force)), "max": pytest.approx(np.nanmax(force))}
    assert facts["channels"] == [{"name": r"$\force$", "missing": 0.1, **ends}]
    assert facts["passed_over"] == {
        "packet": "a counter",
        "gain": "constant or empty",
        "note": "text",
    }
    assert Image.open(facts["plot"]).width == 1000

    refused = inspect(path)
    assert refused.status == 1
    assert "rig.csv: its times are unknown: pass --rate" in refused.err


def test_it_takes_any_modality(inspect, video, tmp_path, rng):
    text = inspect(video).out
    assert "25 Hz" in text
    assert "200, each of row 180, column 320" in text

    months = xr.date_range("1961-01", periods=24, freq="MS", calendar="360_day")
    field = xr.DataArray(rng.random((24, 3, 4)), {"time": months}, ("time", "lat", "lon"), "sst")
    field.to_netcdf(tmp_path / "sst.nc")
    assert "1961-01-01 00:00:00 to 1962-12-01" in inspect(tmp_path / "sst.nc").out


def test_it_replaces_no_file_but_its_own(inspect, tmp_path):
    (path := tmp_path / "a.csv").write_text("time,v\n0,1\n1,5\n2,3\n")
    (tmp_path / "out").mkdir()
    Path(tmp_path, "out", "a.csv.png").write_text("mine")
    assert inspect(path).status == 2
    assert Path(tmp_path, "out", "a.csv.png").read_text() == "mine"
