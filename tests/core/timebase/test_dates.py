import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit.timebase.dates import Epoch, to_seconds
from tests.core.scoring.test_correspond import Pearson


def dated(values, start, freq, calendar="standard"):
    cf = calendar != "standard"
    times = xr.date_range(start, periods=len(values), freq=freq, calendar=calendar, use_cftime=cf)
    return xr.DataArray(values, {"time": times})


@pytest.mark.parametrize("own_clock", [True, False])
def test_a_signal_that_begins_later_keeps_its_dates_through_extract(rng, own_clock):
    x = dated(rng.normal(size=1000), "2024-05-01T10:00", "40ms")
    a = corrkit.extract(x, "standardize")
    b = corrkit.extract(x[75:], "standardize", clock=None if own_clock else corrkit.clock_of(a))
    np.testing.assert_array_equal(a["time"], x["time"])
    evidence = corrkit.significance(a, b, max_lag="4s")
    assert (evidence.found, evidence.lag_frames) == (True, 0)
    assert evidence.by_time["time"].dt.year[0] == 2024


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "julian"])
@pytest.mark.parametrize("window", ["31d", pd.Timedelta(days=31), np.timedelta64(31, "D"), 31])
def test_scores_are_labelled_by_date_in_any_calendar(rng, calendar, window):
    x, y = (dated(rng.normal(size=1100), "1996-01-01", "D", calendar) for _ in range(2))
    scores = corrkit.correspond(corrkit.extract(x), y[40:], Pearson(), window)
    expected = x.to_series().rolling(31, center=True).corr(y.to_series()).to_xarray()
    xr.testing.assert_allclose(scores.sel(time="1997").compute(), expected.sel(time="1997"))


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_months_stay_months(rng, calendar):
    x = dated(rng.normal(size=240), "1990-01-01", "MS", calendar)
    change = corrkit.extract(x, "difference")
    np.testing.assert_allclose(change[:, 0], np.gradient(x))
    scores = corrkit.correspond(change, change[7:], Pearson(), 13)
    np.testing.assert_allclose(scores, np.ones(221))
    assert len(scores.sel(time="1997")) == 12


def test_other_rates_meet_by_date_centuries_from_1970():
    def wave(start, hours, count):
        times = np.datetime64(start, "s") + np.arange(count) * np.timedelta64(hours, "h")
        days = (times - np.datetime64("1200-01-01")) / np.timedelta64(1, "D")
        return xr.DataArray(np.sin(days / 5), {"time": times})

    x, y = corrkit.align(wave("1200-01-01", 6, 900), wave("1200-02-01", 24, 100))
    assert x["time"].data[0] == np.datetime64("1200-02-01")
    np.testing.assert_allclose(x, y, atol=2e-3)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (np.arange(50.0), "dates and the other's are not"),
        (xr.date_range("2000", periods=50, calendar="noleap", use_cftime=True), "calendars"),
    ],
)
def test_times_that_cannot_meet_are_refused(rng, times, cause):
    x = dated(rng.normal(size=50), "2000", "D")
    with pytest.raises(corrkit.InputError, match=cause):
        corrkit.correspond(x, x.assign_coords(time=times))


@given(st.datetimes(datetime.datetime(1, 1, 2)), st.lists(st.integers(0, 10**9), min_size=1))
def test_dates_survive_the_trip_through_seconds(start, milliseconds):
    dates = np.datetime64(start, "ms") + np.sort(milliseconds).astype("m8[ms]")
    epoch = Epoch.of(dates)
    np.testing.assert_array_equal(epoch.dates(to_seconds(dates, epoch)), dates)


def test_a_timedelta_is_a_length_in_a_recipe_too():
    recipe = corrkit.load_recipe("sync", {"search.max_lag": datetime.timedelta(milliseconds=1500)})
    assert recipe.describe()["search"]["max_lag"] == "1.5s"
    with pytest.raises(corrkit.UsageError, match="not a duration"):
        corrkit.seconds(np.timedelta64(1, "M"))
