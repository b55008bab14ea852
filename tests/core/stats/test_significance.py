import itertools

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.stats import binom

import corrkit
from corrkit.execution import scheduling
from corrkit.stats import surrogates
from tests.benchmarks.false_alarms import KINDS
from tests.core.scoring.test_correspond import Pearson


def hidden_source(rng, frames, lag, cells=6):
    """Noise in every cell of y, and in cell 2 also x's size, `lag` frames late."""
    x = lfilter([1], [1, -0.5], rng.normal(size=frames + 100))
    y = rng.normal(size=(frames, cells, 1))
    y[:, 2, 0] += 4 * np.abs(x[50 - lag : 50 - lag + frames])
    return x[50 : 50 + frames], y


@pytest.mark.parametrize("frames", [70, 110, 900])
@pytest.mark.parametrize("lag", [-4, 0, 3])
def test_a_source_is_found_in_its_cell_at_its_lag_from_either_side(rng, frames, lag):
    x, y = hidden_source(rng, frames, lag)
    evidence, mirrored = (
        corrkit.significance(x, y, max_lag=6),
        corrkit.significance(y, x, max_lag=6),
    )
    assert evidence.found
    assert (evidence.lag_frames, mirrored.lag_frames) == (lag, -lag)
    assert np.flatnonzero(evidence.significant).tolist() == [2]


def test_the_scan_gives_the_mean_of_the_windows_scores(rng):
    x, y = hidden_source(rng, 150, 0, cells=3)
    evidence = corrkit.significance(x, y, Pearson(), 50, max_lag=2)
    for lag in (-2, 0, 1):
        windows = corrkit.correspond(np.pad(x, 2, "reflect")[2 - lag :][:150], y, Pearson(), 50)[
            ::50
        ]
        np.testing.assert_allclose(evidence.score.sel(lag=lag), windows.mean("time"), atol=1e-9)


def test_a_lag_between_frames_is_found_to_a_fraction():
    slow = lfilter(np.hanning(30), [1], np.random.default_rng(0).normal(size=30_000))
    evidence = corrkit.significance(
        slow[23::10][:2900], slow[::10][:2900], Pearson(), max_lag=6, rate=100
    )
    assert evidence.lag == pytest.approx(0.023, abs=0.001)


def assert_valid(p_values, least):
    """Most pairs were tested, and at no level do more pass than a valid test would let through."""
    tested = np.array([p for p in p_values if p is not None])
    assert len(tested) >= least
    for level in (0.05, 0.2, 0.5):
        assert (tested <= level).sum() <= binom.ppf(0.995, len(tested), level), level


@pytest.mark.parametrize("kind", KINDS)
def test_independent_streams_seldom_pass(rng, kind):
    pairs = [(KINDS[kind](rng, n), KINDS[kind](rng, n)) for n in (100, 400, 400) for _ in range(80)]
    tests = (corrkit.significance(x, y, "hsic", 40, max_lag=2, surrogates=99) for x, y in pairs)
    assert_valid([evidence.p_value for evidence in tests], least=120)


def test_independent_grids_seldom_pass_the_search_that_localize_makes(rng):
    search = dict(corrkit.load_recipe("localize").search) | {"max_lag": 3, "surrogates": 99}
    grids = (lfilter([1], [1, -0.7], rng.normal(size=(200, 4, 6, 2)), axis=0) for _ in range(200))
    tests = (corrkit.significance(g[:, :, 1:], g[:, 0, 0], window=40, **search) for g in grids)
    assert_valid([evidence.p_value for evidence in tests], least=200)


def test_gaps_that_both_sides_share_are_no_evidence(rng):
    rejected = 0
    for _ in range(30):
        x, y = rng.normal(size=(2, 400))
        x[30::80] = y[30::80] = np.nan
        rejected += corrkit.significance(x, y, "hsic", 20, max_lag=2, surrogates=99).found
    assert rejected <= 4


def test_the_result_follows_the_seed_and_not_the_blocks(rng, monkeypatch):
    x, y = rng.normal(size=2000), rng.normal(size=(2000, 3, 2))
    whole = corrkit.significance(x, y, max_lag=3)
    monkeypatch.setattr(scheduling, "BLOCK_BYTES", 20_000)
    cut = corrkit.significance(
        x, xr.DataArray(y, dims=["time", "cell_0", "feature"]).chunk(time=17), max_lag=3
    )
    assert cut.p_value == whole.p_value
    xr.testing.assert_allclose(cut.to_dataset(), whole.to_dataset(), atol=1e-4)
    assert not corrkit.significance(x, y, max_lag=3, seed=1).null.equals(whole.null)


def test_a_source_that_keeps_moving_is_found_by_the_roving_search(rng):
    x, y = rng.normal(size=2000), rng.normal(size=(2000, 40, 1))
    for cell in range(40):
        y[50 * cell : 50 * cell + 50, cell, 0] += 0.9 * x[50 * cell : 50 * cell + 50]
    fixed, roving = (corrkit.significance(x, y, roving=choice) for choice in (False, True))
    assert roving.found
    assert roving.by_lag.max() > fixed.by_lag.max() + 3


def shots(rng, lengths, gain):
    """A grid in which another cell follows the sound, two frames late, in each shot."""
    edges = np.cumsum([0, *lengths])
    sound, grid = rng.normal(size=edges[-1]), rng.normal(size=(edges[-1], 6, 8, 1))
    for start, stop in itertools.pairwise(edges):
        grid[start:stop, rng.integers(6), rng.integers(8), 0] += (
            gain * np.roll(sound, 2)[start:stop]
        )
    return corrkit.segmented(grid, itertools.pairwise(edges)), sound


@pytest.mark.parametrize("lengths", [[200] * 3, [25] * 30, [400, 12, 30, 12, 90, 20, 20]])
def test_the_evidence_of_shots_adds_up_though_each_has_its_own_cell(rng, lengths):
    def search(grid, sound, roving=True):
        return corrkit.significance(
            grid, sound, window=40, max_lag=3, roving=roving, surrogates=199
        )

    film = shots(rng, lengths, 1)
    roving, fixed = search(*film), search(*film, roving=False)
    assert (roving.found, roving.lag_frames) == (True, -2)
    assert roving.by_lag.max() > fixed.by_lag.max()
    assert_valid([search(*shots(rng, lengths, 0)).p_value for _ in range(20)], least=20)


def test_short_windows_weigh_less_than_long_ones(rng):
    x, y = rng.normal(size=(2, 600))
    y[:400] += 0.35 * x[:400]
    spans = itertools.pairwise([0, *range(400, 601, 10)])
    alone = corrkit.significance(x[:400], y[:400], Pearson(), 100)
    cut_up = corrkit.significance(corrkit.segmented(x, spans), y, Pearson(), 100)
    assert cut_up.score.item() > 0.8 * alone.score.item()  # equal weights would leave a sixth


def test_a_few_periods_of_two_rhythms_are_too_short_to_test():
    beats = np.exp(4 * np.cos(np.arange(120) / 3))
    assert "repeat" in corrkit.significance(beats, beats, max_lag=3).untestable


def test_a_clip_too_short_to_test_says_so(rng):
    x = rng.normal(size=30)
    evidence = corrkit.significance(x, x)
    assert (evidence.found, evidence.p_value) == (False, None)
    assert "too short to test" in evidence.untestable


@pytest.mark.parametrize("measure", ["trace", "hsic"])
def test_a_constant_side_is_not_related(rng, measure):
    assert corrkit.significance(np.full(300, 0.1), rng.normal(size=300), measure).p_value == 1


@given(st.integers(5, 200), st.integers(1, 4), st.integers(0, 99))
def test_each_lap_of_a_reshuffled_copy_holds_every_frame_once(frames, laps, seed):
    rows = surrogates.reshuffled_rows(frames, frames * laps, seed).reshape(laps, frames)
    assert (np.sort(rows) == np.arange(frames)).all()
