import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import kstest

import corrkit
from corrkit import UsageError, correspond, measure
from corrkit.kernels import Kernels
from corrkit.testing import check_measure

SLIDING = {"name": "hsic", "bandwidth": "recording"}
PARTS = ["trace", SLIDING]


def related(rng, count=120):
    y = rng.normal(size=(count, 2))
    return np.stack([y + 0.3 * rng.normal(size=y.shape), rng.normal(size=y.shape)], axis=1), y


@pytest.mark.parametrize(
    "table",
    [
        {"name": "sum", "of": PARTS, "weights": [2, -0.5]},
        {"name": "product", "of": ["trace", "hsic"], "normalize": "range"},
        {"name": "minimum", "of": PARTS, "normalize": "none"},
        {"name": "maximum", "of": [{"name": "rank", "of": PARTS}, "hsic"]},
        {"name": "gate", "measure": SLIDING, "by": "trace", "softness": 0.5},
    ],
    ids=lambda table: table["name"],
)
def test_contract(table):
    check_measure(table)


@given(st.integers(0, 99), st.floats(0.1, 3), st.floats(0.1, 3))
def test_each_rule_is_its_formula(seed, u, v):
    x, y = related(np.random.default_rng(seed), 20)
    unbiased = measure("hsic", unbiased=True)
    a, b = (correspond(x, y, part, 10).values for part in ("trace", unbiased))
    weighted = {"of": ["trace", unbiased], "weights": [u, v]}
    gated = {"measure": "trace", "by": unbiased, "threshold": v / 100}
    for name, parameters, expected in [
        ("sum", weighted, u * a + v * b),
        ("product", weighted, a**u * b.clip(0) ** v),
        ("minimum", weighted, np.minimum(u * a, v * b)),
        ("maximum", weighted, np.maximum(u * a, v * b)),
        ("gate", gated, np.where(b > v / 100, a, 0)),
        ("gate", gated | {"softness": u}, a * expit((b - v / 100) / u)),
    ]:
        found = correspond(x, y, measure(name, normalize="none", **parameters), 10)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("window", [8, 60])
def test_chance_has_mean_0_and_deviation_1_at_any_window(window, rng):
    x, y = rng.normal(size=(2, 3000, 2))
    z = measure("sum", of=[SLIDING])
    tracker = z.tracker(window, warmup=1500)
    live = [tracker.update(a, b) for a, b in zip(x, y, strict=True)][1500:]
    for scores in correspond(x, y, z, window), corrkit.window_scores(x, y, z, window), live:
        assert np.mean(scores) == pytest.approx(0, abs=0.35)
        assert np.std(scores) == pytest.approx(1, abs=0.35)
    assert abs(corrkit.significance(x, y, z, window).chance) < 0.35


def test_ranks_of_chance_are_uniform_and_keep_their_order(rng):
    x, y = rng.normal(size=(2, 3000, 2))
    y[-100:] = x[-100:]
    ranks = correspond(x, y, measure("rank", of=[SLIDING]), 10).values
    assert kstest(ranks[:-100:10], "uniform").statistic < 0.15
    assert 0 < ranks.min() < ranks.max() < 1
    assert (ranks.argsort() == correspond(x, y, SLIDING, 10).values.argsort()).all()


def test_range_spans_the_recording(rng):
    x, y = related(rng)
    raw = correspond(x, y, "trace", 10).values
    found = correspond(x, y, measure("sum", of=["trace"], normalize="range"), 10)
    np.testing.assert_allclose(found, (raw - raw.min(axis=0)) / np.ptp(raw, axis=0), atol=1e-12)


def test_a_still_cell_scores_0_and_a_rare_event_counts(rng):
    y = rng.normal(size=(1000, 1)).astype(np.float32)
    x = np.full((1000, 2, 1), 0.1, np.float32)
    x[610:640, 1] = y[610:640]
    scores = correspond(x, y, measure("sum", of=PARTS), 25).values
    assert not scores[:, 0].any()
    assert 600 < scores[:, 1].argmax() < 630


@pytest.mark.parametrize("name", ["sum", "product", "minimum", "rank"])
def test_a_combination_is_tested_for_significance(name, rng):
    x, y = related(rng, 400)
    both = measure(name, of=PARTS)
    evidence = corrkit.significance(x, np.roll(y, 2, axis=0), both, 25, max_lag=4)
    assert (evidence.lag_frames, evidence.significant.values.tolist()) == (2, [True, False])
    assert not corrkit.significance(x, y[::-1], both, 25, max_lag=4).found


def test_a_sums_contributions_are_those_of_its_parts(rng):
    x, y = related(rng, 20)
    parts = [measure("trace"), measure("hsic")]
    a, b = (part.contributions(x, y[:, None]) for part in parts)
    both = measure("sum", of=parts, weights=[1, 3], normalize="none")
    np.testing.assert_allclose(both.contributions(x, y[:, None]), a + 3 * b, atol=1e-12)


def test_a_part_keeps_the_calibration_it_came_with(rng):
    x, y = related(rng)
    part = measure("hsic", bandwidth="recording")
    part = part.with_state(part.calibrate(5 * x, y[:, None]))
    alone = measure("sum", of=[part], normalize="none")
    np.testing.assert_allclose(correspond(x, y, alone, 10), correspond(x, y, part, 10))


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x, y: m.slide(x, y, 10),
        lambda m, x, y: m.scan(x, y, 10, np.array([0, 10]), 5, 1),
        lambda m, x, y: m.score_batch(x[None], y[None]),
        lambda m, x, y: m.contributions(x, y),
    ],
)
def test_parts_at_any_depth_share_their_kernels(call, rng, monkeypatch):
    made, compute = [], Kernels._computed
    monkeypatch.setattr(Kernels, "_computed", lambda *given: made.append(1) or compute(*given))
    x, y = related(rng, 30)
    rule = {"bandwidth": "median"}  # under the others, each part slides on its own
    call(trace := measure("trace", **rule), x, y[:, None])
    alone, plain = len(made), {"normalize": "none"}
    hsics = [measure("hsic", unbiased=unbiased, **rule) for unbiased in (False, True)]
    call(measure("sum", of=[trace, measure("maximum", of=hsics, **plain)], **plain), x, y[:, None])
    assert len(made) == 2 * alone > 0


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("sum", {"of": []}, "at least one"),
        ("sum", {"of": PARTS, "weights": [1]}, "1 weights for 2 measures"),
        ("product", {"of": PARTS, "weights": [1, -1]}, "negative"),
        ("sum", {"of": PARTS, "normalize": "ranks"}, "did you mean 'rank'"),
        ("sum", {"of": ["trace", {"name": "hsic", "scal": 1}]}, "sum.of.1.scal: unknown key"),
        ("gate", {"measure": "trace", "by": "hsic", "normalize": "rank"}, "needs a threshold"),
    ],
)
def test_a_wrong_combination_is_refused(name, parameters, message):
    with pytest.raises(UsageError, match=message):
        measure(name, **parameters)
