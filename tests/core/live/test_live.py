import tracemalloc

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import corrkit
from corrkit.live import Calibration, Live, best_place
from corrkit.timebase.clock import common_clock

RATES = 20, 90
FILTERED = ["difference", {"name": "highpass", "span": 7}, "standardize"]
RECIPES = {
    "plain": {"measure": "trace", "window": 12},
    "steps": {
        "x": {"steps": FILTERED},
        "y": {"steps": [{"name": "smooth", "span": 1}, "standardize"]},
        "measure": {"name": "hsic", "bandwidth": "recording"},
        "window": "1s",
    },
    "thinned": {
        "y": {"steps": [*FILTERED, {"name": "smooth", "span": 1}]},
        "max_rate": 12,
        "measure": {"name": "trace", "bandwidth": 2.0},
        "window": 8,
    },
}


def recipe_of(name, **more):
    return Live({**RECIPES[name], **more}, RATES).recipe


def signals(seconds=12, late=0.0, seed=0):
    """Three channels of which "b" follows y, at two rates and with different starts."""
    rng = np.random.default_rng(seed)
    knots = np.arange(-2, seconds + 2, 0.1)
    source = rng.normal(size=len(knots))
    slow, fast = (
        np.arange(start, seconds, 1 / rate) for start, rate in zip((0.3, 0), RATES, strict=True)
    )
    x = rng.normal(size=(len(slow), 3))
    x[:, 1] = np.interp(slow, knots, source) + 0.1 * x[:, 1]
    return (
        xr.DataArray(x, {"time": slow, "channel": ["a", "b", "c"]}),
        xr.DataArray(np.interp(fast - late, knots, source), {"time": fast}),
    )


def without(stream, start, stop):
    return stream[(stream["time"] < start) | (stream["time"] >= stop)]


def streams(recipe, x, y):
    a, b = corrkit.ArraySignal(x, RATES[0]), corrkit.ArraySignal(y, RATES[1])
    clock = common_clock(a, b, recipe.rate, recipe.max_rate)
    return corrkit.extract(a, *recipe.x.steps, clock=clock), corrkit.extract(
        b, *recipe.y.steps, clock=clock
    )


def batch(recipe, x, y, lag=0):
    return corrkit.window_scores(
        *streams(recipe, x, y), recipe.measure, recipe.window, lag
    ).compute()


def pushes(x, y, seed=0, longest=1.5):
    """Both signals in pieces of random lengths, the side that is behind first."""
    rng, at, sides = np.random.default_rng(seed), [0, 0], (x, y)
    while left := [s for s in (0, 1) if at[s] < len(sides[s])]:
        side = min(left, key=lambda s: float(sides[s].time.data[at[s]]))
        count = rng.integers(1, 2 + longest * RATES[side])
        yield {"xy"[side]: sides[side][at[side] : at[side] + count]}
        at[side] += count


def joined(rows):
    return xr.concat([some for some in rows if len(some)], "time")


def played(live, work):
    return joined([*(live.push(**piece) for piece in work), live.finish()])


def assert_same(found, expected):
    assert found.dims == expected.dims
    np.testing.assert_allclose(found["time"], expected["time"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


@settings(max_examples=12)
@given(
    name=st.sampled_from(sorted(RECIPES)),
    seed=st.integers(0, 99),
    hop=st.sampled_from([1, 5]),
    lag=st.integers(-3, 3),
    gaps=st.booleans(),
)
def test_scores_equal_batch_however_the_pushes_are_cut(name, seed, hop, lag, gaps):
    recipe, (x, y) = recipe_of(name), signals(seed=seed)
    if gaps:
        x[70, 2] = np.nan
        x, y = without(x, 6, 7), without(y, 6.5, 8.2)
    taken = Calibration.of(recipe, signals(seed=seed + 1))
    step = Live(recipe, RATES).step
    live = Live(recipe, RATES, calibration=taken, hop=hop, lag=lag * step)
    expected = batch(taken.applied(recipe), x, y, lag)
    assert_same(played(live, pushes(x, y, seed)), expected)
    assert np.isnan(expected).any() == gaps


def test_a_calibration_taken_over_is_the_one_that_batch_makes():
    recipe, (x, y) = recipe_of("steps"), signals()
    live = Live(recipe, RATES, calibration=Calibration.of(recipe, (x, y)))
    assert_same(played(live, pushes(x, y)), batch(recipe, x, y))


def test_a_warmup_learns_from_the_start_alone_and_scores_it_too():
    recipe, (x, y) = recipe_of("steps", y={"steps": ["standardize"]}), signals()
    live = Live(recipe, RATES, warmup="3s")
    found = played(live, pushes(x, y))
    first = streams(recipe_of("plain"), x, y)[1][:60]
    assert live.calibration.steps[1][0]["mean"] == pytest.approx(float(first.mean()))
    assert_same(found, batch(live.calibration.applied(recipe), x, y))
    assert_same(played(Live(recipe, RATES, warmup="3s"), [{"x": x}, {"y": y}]), found)
    assert_same(played(Live(recipe, RATES, warmup="1h"), pushes(x, y)), batch(recipe, x, y))


def test_a_warmup_waits_for_a_silent_side():
    x, y = signals()
    found = played(Live(recipe_of("steps", x={}), RATES), pushes(x, y.where(y["time"] > 5, 0)))
    assert 4 < found["time"][0] < 6
    assert best_place(found.mean("time"))[1] == {"channel": "b"}


def test_crossed_channels_keep_a_calibration_for_each_pair():
    recipe, (x, y) = recipe_of("steps"), signals(6)
    y = xr.concat([y, 5 * y**2], "lead").transpose("time", ...)
    live = Live(recipe, RATES, calibration=Calibration.of(recipe, (x, y)))
    assert_same(played(live, pushes(x, y)), batch(recipe, x, y))


def test_the_search_follows_a_lag_that_changes():
    recipe = recipe_of("steps", x={"steps": ["standardize"]}, search={"max_lag": "0.3s"})
    (x, early), (_, late) = signals(30, -0.1), signals(30, 0.2)
    y = early.where(early["time"] < 8, late)
    live = Live(recipe, RATES, lag="search")
    found = played(live, pushes(x, y))
    assert found["lag"][[0, -1]].values == pytest.approx([-0.1, 0.2])
    assert np.diff(found["time"]) == pytest.approx(0.05)
    for lag, rows in found.groupby("lag"):
        expected = batch(live.calibration.applied(recipe), x, y, round(lag / live.step))
        assert_same(rows, expected.sel(time=rows["time"], method="nearest"))
    assert_same(played(Live(recipe, RATES, lag="search"), [{"x": x, "y": y}]), found)


@pytest.mark.parametrize(("name", "options"), [("plain", {}), ("steps", {"hop": 3, "lag": 0.1})])
def test_the_stated_delay_is_kept_and_is_close(name, options):
    live, (x, y) = Live(recipe_of(name), RATES, **options), signals(3.5)
    waits = []
    samples = [
        (t, side, v[None])
        for side, s in (("x", x), ("y", y))
        for t, v in zip(s.time.data, s.data, strict=True)
    ]
    for now, side, sample in sorted(samples, key=lambda each: each[0]):
        if len(rows := live.push(**{side: sample}, time=now)) and now > 2.5:
            waits.append(now - float(rows["time"][0]) - (live.window - 1) * live.step / 2)
    assert live.delay - 2 * live.step < max(waits) <= live.delay + 1e-9


def test_plain_arrays_and_dates_get_their_times():
    recipe, (x, y) = recipe_of("plain"), signals(4)
    expected, live = batch(recipe, x, y).rename(channel="cell_0"), Live(recipe, RATES)
    buffer = x.data[:30, :, None].copy()
    live.push(x=buffer, time=0.3)
    buffer[:] = 0
    assert_same(played(live, [{"y": y.data}, {"x": x.data[30:, :, None]}]), expected)

    noon = np.datetime64("2024-05-01T12:00", "ns")
    a, b = (
        v.assign_coords(time=noon + np.rint(v.time.data * 1e9).astype("m8[ns]")) for v in (x, y)
    )
    dated = played(Live(recipe, RATES), [{"y": b}, {"x": a}])
    np.testing.assert_allclose(dated, expected, rtol=1e-5)


def test_a_gap_of_years_is_passed_over():
    recipe, (x, y) = recipe_of("steps"), signals(8)

    def apart(seconds):
        return [v.assign_coords(time=v["time"] + seconds * (v["time"] > 4)) for v in (x, y)]

    live = Live(recipe, RATES, patience="2s")
    found = played(live, pushes(*apart(1e8), longest=0.5))
    expected = batch(live.calibration.applied(recipe), *apart(20))
    assert len(found) < 300
    assert_same(found.sel(time=slice(0, 5)), expected.sel(time=slice(0, 5)))
    assert np.isfinite(found[-50:]).all()
    np.testing.assert_allclose(found[-70:], expected[-70:], atol=1e-5)


def test_a_stalled_side_counts_as_missing_and_then_recovers():
    recipe, (x, y) = recipe_of("plain"), signals(14)
    live = Live(recipe, RATES, patience="2s")
    rows = [live.push(x=x.sel(time=slice(0, 3)), y=y.sel(time=slice(0, 3)))]
    rows += [live.push(x=x.sel(time=slice(t + 1e-6, t + 1))) for t in range(3, 10)]
    assert rows[-1]["time"][-1] > 6
    with pytest.warns(RuntimeWarning, match="y fell more than 2 s behind"):
        rows.append(live.push(y=y.sel(time=slice(3 + 1e-6, None))))
    rows += [live.push(x=x.sel(time=slice(10 + 1e-6, None))), live.finish()]
    kept = np.ones(len(y), bool)
    kept[(first := int((y["time"] <= 3).sum())) : first + live.dropped] = False
    assert live.dropped == pytest.approx(4 * RATES[1], abs=6)
    assert_same(joined(rows), batch(recipe, x, y[kept]))


def test_a_side_that_catches_up_after_one_long_push_loses_nothing():
    recipe, (x, y) = recipe_of("plain"), signals()
    work = [{"x": x}, *({"y": y[at : at + 90]} for at in range(0, len(y), 90))]
    assert_same(played(Live(recipe, RATES, patience="1s"), work), batch(recipe, x, y))


@pytest.mark.parametrize("other", ["goes on", "stalls", "never begins"])
def test_memory_is_bounded(other, rng):
    recipe = recipe_of("thinned", max_rate=2)
    live, wide = Live(recipe, RATES, patience="10s"), rng.normal(size=(200, 100))

    def held_after(count):
        for _ in range(count):
            live.push(x=wide, y=rng.normal(size=900) if other == "goes on" else None)
        return tracemalloc.get_traced_memory()[0]

    if other != "never begins":
        live.push(x=wide, y=rng.normal(size=900))
    held_after(3)
    tracemalloc.start()
    try:
        assert held_after(20) < 8 * wide.nbytes
    finally:
        tracemalloc.stop()


@settings(max_examples=10)
@given(stop=st.integers(0, 24), name=st.sampled_from(["plain", "steps"]), search=st.booleans())
def test_a_restored_run_carries_on_as_if_never_stopped(tmp_path_factory, stop, name, search):
    recipe, (x, y) = recipe_of(name, search={"max_lag": 2}), signals(7)
    work, file = (
        list(pushes(x, without(y, 3, 3.6), longest=1)),
        tmp_path_factory.mktemp("live") / "state",
    )
    live = Live(recipe, RATES, warmup="2s", hop=2, lag="search" if search else 0.05)
    for piece in work[:stop]:
        live.push(**piece)
    live.save(file)
    restored = played(Live.restore(file), work[stop:])
    xr.testing.assert_allclose(restored, played(live, work[stop:]), rtol=1e-9)


def test_a_saved_run_lends_its_calibration(tmp_path):
    recipe, (x, y) = recipe_of("steps"), signals(4)
    live = Live(recipe, RATES)
    live.save(file := tmp_path / "state.npz")
    with pytest.raises(corrkit.InputError, match="before its warm-up"):
        Calibration.of(recipe, file)
    first = played(live, pushes(x, y))
    live.save(file)
    taken = Calibration.of(recipe, file)
    assert_same(played(Live(recipe, RATES, calibration=taken), pushes(x, y)), first)
    with pytest.raises(corrkit.UsageError, match="steps for x"):
        Live(recipe_of("plain"), RATES, calibration=taken)
    with pytest.raises(corrkit.InputError, match=r"frames of x shaped \(3, 1\)"):
        Live(recipe, RATES, calibration=taken).push(x[:, :2], y)


@pytest.mark.parametrize(
    ("piece", "cause"),
    [
        ({"x": np.zeros((2, 4))}, "were shaped"),
        ({"x": np.zeros((2, 3)), "time": 0}, "must increase"),
        ({"x": np.zeros((2, 3)), "time": [5, np.nan]}, "finite"),
        ({"x": np.zeros((2, 3)), "time": [5, 6, 7]}, "2 samples, and 3 times"),
        ({"x": np.zeros((2, 3)), "time": np.datetime64("2024-05-01")}, "dates"),
        ({"x": signals(2)[0][20:, ::-1]}, "labels"),
        ({"x": signals(2)[0][20:], "y": ["loud"]}, "real numbers"),
    ],
)
def test_a_refused_push_changes_nothing(piece, cause):
    recipe, (x, y) = recipe_of("plain"), signals(2)
    live = Live(recipe, RATES)
    live.push(x=x[:20])
    with pytest.raises(corrkit.InputError, match=cause):
        live.push(**piece)
    assert_same(played(live, [{"x": x[20:], "y": y}]), batch(recipe, x, y))
    with pytest.raises(corrkit.UsageError, match="finished"):
        live.push(y=[1.0])
