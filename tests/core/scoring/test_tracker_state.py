import json

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit import Tracker


def tracked(tracker, x, y):
    return np.array([tracker.update(a, b) for a, b in zip(x, y, strict=True)])


@given(
    stop=st.integers(0, 35),
    name=st.sampled_from(["trace", "hsic"]),
    bandwidth=st.sampled_from([3.0, "maxmin", "recording"]),
)
def test_a_restored_tracker_carries_on(tmp_path_factory, stop, name, bandwidth):
    rng, file = np.random.default_rng(stop), tmp_path_factory.mktemp("tracker") / "state"
    x, y = rng.normal(size=(40, 3, 2)), rng.normal(size=(40, 4))
    x[20, 1] = np.nan
    tracker = corrkit.measure(name, bandwidth=bandwidth).tracker(6, warmup=11)
    tracked(tracker, x[:stop], y[:stop])
    tracker.save(file)
    found = tracked(Tracker.restore(file), x[stop:], y[stop:])
    np.testing.assert_allclose(found, tracked(tracker, x[stop:], y[stop:]), atol=1e-12)
    assert np.isfinite(found[-1]).all()


def test_labelled_frames_are_paired_as_in_batch(rng, tmp_path):
    x = xr.DataArray(
        rng.normal(size=(12, 2, 3)), {"lead": list("abc")}, ("time", "feature", "lead")
    )
    y = xr.DataArray(rng.normal(size=(12, 3)), {"lead": list("cab")}, ("time", "lead"))
    tracker = corrkit.measure("hsic").tracker(5)
    tracked(tracker, x[:7], y[:7])
    tracker.save(tmp_path / "state")
    found = tracked(Tracker.restore(tmp_path / "state"), x[7:], y[7:])
    np.testing.assert_allclose(found, corrkit.correspond(x, y, "hsic", 5)[3:])


def test_masked_values_are_missing(rng):
    x = np.ma.masked_array(rng.normal(size=(12, 2)), np.arange(24) == 12)
    scores = tracked(corrkit.measure("trace").tracker(3), x, rng.normal(size=12))
    assert np.flatnonzero(np.isnan(scores)).tolist() == [0, 1, 6, 7, 8]


def test_saving_spares_other_files(tmp_path):
    tracker = corrkit.measure("trace").tracker(5)
    np.savez(file := tmp_path / "mine.npz", data=[1, 2])
    with pytest.raises(corrkit.UsageError, match="exists"):
        tracker.save(file)
    with pytest.raises(corrkit.InputError, match="not a state"):
        Tracker.restore(file)
    assert np.load(file)["data"].tolist() == [1, 2]
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (json.dumps({"version": 2}), "version 2"),
        (json.dumps({"version": 1, "kind": "live recipe"}), "not of a tracker"),
        (json.dumps({"version": 1, "kind": "tracker", "state": {}}), "damaged"),
        (np.array([{"pickled": 1}]), "damaged.*allow_pickle"),
    ],
)
def test_files_that_do_not_fit_are_refused(tmp_path, header, cause):
    np.savez(file := tmp_path / "state.npz", corrkit=header)
    with pytest.raises(corrkit.InputError, match=cause):
        Tracker.restore(file)


@pytest.mark.parametrize("bandwidth", ["maxmin", "median", ("recording", "maxmin"), (2.0, 3.0)])
@pytest.mark.parametrize(("name", "more"), [("trace", {"corrected": True}), ("hsic", {})])
def test_a_single_cell_scores_as_in_batch(rng, name, more, bandwidth):
    x, y = rng.normal(size=(30, 3)), rng.normal(size=(30, 2))
    x[10:20] = x[10]
    measure = corrkit.measure(name, bandwidth=bandwidth, **more)
    scores = tracked(measure.tracker(7, warmup=30), np.r_[x, x], np.r_[y, y])
    np.testing.assert_allclose(scores[36:], corrkit.correspond(x, y, measure, 7), atol=1e-12)
