import numpy as np
import pandas as pd
import pytest
import xarray as xr

import corrkit
from tests.core.scoring.test_correspond import stream

RECIPE = {"measure": "hsic", "window": 40, "head": "compare", "search": {"max_lag": 5}}


@pytest.fixture
def job(rng, tmp_path):
    """x is in memory, y is unrelated to it, and a faster z on file follows it after 20 s."""
    x, y = rng.normal(size=(2, 1000, 1))
    z = np.r_[rng.normal(size=500), np.roll(x, 3)[500:, 0]].repeat(2)
    pd.DataFrame({"time": np.arange(2000) / 50, "z": z}).to_csv(tmp_path / "z.csv", index=False)
    sources = {"x": stream(x).chunk(time=300), "y": stream(y), "z": tmp_path / "z.csv"}
    return corrkit.Job(corrkit.load_recipe(RECIPE), corrkit.Recording("take", sources), tmp_path)


def test_any_two_of_three_named_streams_can_be_tested(job):
    np.testing.assert_allclose(job.stream("z")["time"], job.x["time"])
    assert not job.evidence().found
    assert (job.evidence("x", "z").lag_frames, job.evidence("z", "x").lag_frames) == (3, -3)
    with pytest.raises(corrkit.UsageError, match="no stream 'w'"):
        job.stream("w")


def test_a_job_works_on_a_span_of_time(job):
    early, late = job.between(0, 19.5), job.between(20, np.inf)
    xr.testing.assert_identical(late.x.compute(), job.x.sel(time=slice(20, None)).compute())
    assert [part.evidence("x", "z").found for part in (early, late)] == [False, True]
    with pytest.raises(corrkit.InputError, match="no frame"):
        job.between(50, 60).require(1)


def test_a_recording_of_arrays_is_run_again_when_they_change(rng, tmp_path):
    x = pd.Series(rng.normal(size=600), pd.date_range("2024", periods=600, freq="100ms"))
    for lag in 2, 4:
        recording = corrkit.Recording("pump", {"x": x, "y": x.shift(lag).to_frame("flow")})
        result = corrkit.run("compare", recording, tmp_path).iloc[0]
        assert (result["input"], result["error"]) == ("pump", None)
        assert (result["lag_ms"], result["best_pair"][1]) == (
            pytest.approx(100 * lag, abs=20),
            "flow",
        )


def test_changes_to_a_modality_are_validated(video, tmp_path):
    job = corrkit.Job(corrkit.load_recipe("localize"), video, tmp_path)
    with pytest.raises(corrkit.UsageError, match="did you mean 'color'"):
        job.open(job.recipe.x, colour=True)
