"""The search for a lag that changes."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import corrkit
from corrkit import Line, Search, TimeSearch
from corrkit.execution import scheduling
from corrkit.execution.scheduling import ExecutionConfig
from corrkit.stats.lines import Shiftable
from corrkit.stats.pieces import PieceScorer

STEP, FRAMES = 0.04, 1200
HSIC = corrkit.measure("hsic", unbiased=True, bandwidth=(4, 4))


class Together(corrkit.Cues):
    def of_x(self, values, step):
        return values[None, ..., 0]

    def of_y(self, values, step):
        return values[:, :1]


def stream(values):
    dims = ("time", "cell", "feature") if values.ndim == 3 else ("time", "feature")
    return xr.DataArray(values.astype(np.float32), {"time": STEP * np.arange(len(values))}, dims)


def search_of(lags, rng, cells=5, cues=None, strength=1.0, checkpoint=None):
    """Cell 3 of x is what y holds `lags` frames later."""
    x, y = rng.normal(size=(FRAMES, cells, 2)), rng.normal(size=(FRAMES, 2))
    x[:, 3] += strength * y[(np.arange(FRAMES) + lags) % FRAMES]
    return TimeSearch.of(stream(x), stream(y), HSIC, 50, Search(), cues, checkpoint)


@pytest.mark.parametrize(("cells", "cues"), [(5, None), (100, Together())])
def test_each_window_shows_its_own_lag_and_cell(rng, cells, cues):
    lags = np.repeat([2, -5], FRAMES // 2)
    table = search_of(lags, rng, cells, cues, 2).table(Line(), 8)
    best = table.surprise[table.singles].argmax(axis=1)
    assert table.lags[best] == pytest.approx(STEP * lags[::50])
    assert (table.z_cells[:, 0] == 3).all()
    assert table.windows[[0, -1], [0, 1]] == pytest.approx(STEP * (np.array([0, FRAMES]) - 0.5))


@pytest.mark.parametrize(("cells", "cues"), [(5, None), (100, Together())])
def test_by_chance_a_surprise_is_exponential(rng, cells, cues):
    table = search_of(0, rng, cells, cues, 0).table(Line(), 25)
    assert table.surprise.mean() == pytest.approx(1, abs=0.15)
    assert (table.surprise > np.log(100)).mean() < 0.02
    assert table.repeats < 1.2


def test_a_loop_is_known_to_repeat_its_chance(rng):
    x, y = (np.tile(rng.normal(size=(150, n, 2)), (8, 1, 1)) for n in (20, 1))
    table = TimeSearch.of(stream(x), stream(y[:, 0]), HSIC, 50, Search()).table(Line(), 10)
    assert table.repeats == pytest.approx(8, abs=1)


def test_a_far_lag_at_another_speed_is_shortlisted(rng):
    x, noise = rng.normal(size=(2, 600, 3, 2))
    x, rows = corrkit.blur(x, [1]), (np.arange(800) - 130) / 1.04
    y = np.column_stack([np.interp(rows, np.arange(600), x[:, 1, k]) for k in (0, 1)])
    search = TimeSearch.of(stream(x + 0.1 * noise), stream(y), HSIC, 50, Search())
    line = search.shortlist(300, (1, 1.04, 0.96), search.pieces)
    assert (line.offset, line.drift) == pytest.approx((130 * STEP, 0.04), abs=STEP / 2)


def test_blocks_and_workers_change_nothing_and_finished_blocks_are_kept(tmp_path, monkeypatch):
    def table(checkpoint=None):
        search = search_of(3, np.random.default_rng(0), checkpoint=checkpoint)
        return search.table(Line(0.1, 0.001), 6)

    def keep(name, call):
        return corrkit.Cache.at(tmp_path).checkpoint("a" * 32, name, call)

    with ExecutionConfig("sync", 1).applied():
        whole = table()
    monkeypatch.setattr(scheduling, "BLOCK_BYTES", 1)
    monkeypatch.setattr("corrkit.stats.over_time._FEW_TASKS", 2)
    with ExecutionConfig("threads", 2).applied():
        in_blocks = table(keep)
        monkeypatch.setattr(PieceScorer, "table", None)
        resumed = table(keep)
    for other in (in_blocks, resumed):
        for name in ("surprise", "z", "frames", "activity"):
            np.testing.assert_array_equal(getattr(other, name), getattr(whole, name))


@settings(max_examples=30)
@given(st.integers(20, 3000), st.floats(-60, 60), st.floats(-0.05, 0.05), st.integers(0, 2500))
def test_the_part_that_a_task_is_sent_reads_like_the_whole(length, offset, drift, first):
    whole = Shiftable(np.arange(length, dtype=np.float32)[:, None], 0.0, STEP)
    times, line = STEP * np.arange(first, first + 400), Line(offset, drift)
    part = whole.around(times, line, 10)
    for some in (times[:150], times[250:]):
        rows = (some * (1 + drift) + offset) / STEP
        inside = (rows > 0.01) & (rows < length - 1.01)
        np.testing.assert_allclose(part.along(some, line)[inside, 0], rows[inside], atol=0.01)
        np.testing.assert_array_equal(*(y.unrelated(some, line, 10, 0) for y in (part, whole)))
