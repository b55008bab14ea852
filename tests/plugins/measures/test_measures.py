"""The measures against their formulas, on awkward data, and at what they are for."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats
from scipy.spatial.distance import cdist

import corrkit
from corrkit.testing import check_measure

SETTINGS = [
    ("hsic", {"normalized": True, "bandwidth": 3.0}),
    ("hsic", {"normalized": True, "unbiased": True, "bandwidth": "recording"}),
    ("dcor", {}),
    ("dcor", {"unbiased": True}),
    ("cca", {"components": 2}),
    ("cca", {"regularization": 0}),
    ("kcca", {"bandwidth": "recording", "components": 2}),
    ("mkcca", {"bandwidth": 3.0}),
    ("gaussian_mi", {}),
    ("gaussian_mi", {"rank": True}),
    ("trace", {"normalized": False, "corrected": True, "bandwidth": 3.0}),
    ("ncca", {"bandwidth": "recording"}),
    ("ncca_squared", {}),
    ("trace_forgetting", {"half_life": 4}),
    ("trace_growing", {"shortest": 4, "bandwidth": "recording", "corrected": True}),
    ("trace_strongest", {"corrected": True, "bandwidth": "recording"}),
]
every_measure = pytest.mark.parametrize(
    "measure",
    [corrkit.measure(name, **settings) for name, settings in SETTINGS],
    ids=lambda m: m.name,
)
seeds = st.integers(0, 2**32 - 1)


def kernel(values, epsilon=3.0):
    return np.exp(-cdist(values, values, "sqeuclidean") / epsilon)


def markov(values):
    return kernel(values) / kernel(values).sum(axis=1, keepdims=True)


def score(name, x, y, **settings):
    """Through the route for many cells, of which y is the last."""
    cells = np.stack([y[::-1], y**2, np.roll(y, 1, axis=0), y], axis=1)
    return float(corrkit.correspond(x, cells, corrkit.measure(name, **settings), len(x))[0, -1])


def related(seed, frames=18):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(frames, 3))
    return x, np.abs(x[:, :2]) + 0.5 * rng.normal(size=(frames, 2))


@every_measure
def test_contract(measure):
    check_measure(measure, window=12)


@every_measure
@pytest.mark.parametrize(("cells", "moving"), [((1, 37), 0), ((37, 1), 1), ((1, 5), 1)])
def test_scan_of_many_cells_equals_sliding(measure, cells, moving, rng):
    x, y = rng.normal(size=(30, cells[0], 5)), rng.normal(size=(30, cells[1], 2))
    ready = measure.with_state(measure.calibrate(x, y))
    starts = np.array([0, 5, 14])
    table = ready.scan(x, y, 12, starts, 4, moving)
    for shift in (0, 3):
        a, b = (x[: 30 - shift], y[shift:]) if moving else (x[shift:], y[: 30 - shift])
        np.testing.assert_allclose(table[:, shift], ready.slide(a, b, 12)[starts], atol=1e-9)


@every_measure
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_awkward_cells_get_the_score_they_get_alone(measure, dtype, rng):
    x, y = rng.normal(size=(20, 3)).astype(dtype), rng.normal(size=(20, 6, 4)).astype(dtype)
    y[:, 0] = 0.1  # constant
    y[:, 1] = y[:, 1].round()  # tied
    y[:, 2] = y[:, 2, :1] * [1, 2, -4, 0]  # of rank one
    y[:, 3] = y[:10, 3].repeat(2, axis=0)  # each frame twice
    y[:, 4, :3] = x  # a copy
    y[2, 5, 0] = np.nan
    scores = corrkit.correspond(x, y, measure, 16).to_numpy()
    np.testing.assert_array_equal(np.argwhere(~np.isfinite(scores)), [(0, 5), (1, 5), (2, 5)])
    alone = [measure.with_state(measure.calibrate(x[:, None], y[:, [c]])) for c in range(6)]
    expected = [each.score(x[4:], y[4:, c]) for c, each in enumerate(alone)]
    tolerance = 1e-8 if dtype is np.float64 else 2e-3
    np.testing.assert_allclose(scores[-1], expected, atol=tolerance, rtol=tolerance)
    neutral = 1 if measure.name == "trace_forgetting" else 0
    if not measure.name.startswith("ncca"):  # these two depend on the other side's kernel
        np.testing.assert_allclose(scores[:, 0], neutral, atol=tolerance)


@every_measure
def test_significance_finds_the_cell_and_the_lag(measure, rng):
    x, y = rng.normal(size=(96, 1)), rng.normal(size=(96, 4, 1))
    y[:, 2] = np.roll(x, 2, axis=0) + 0.2 * y[:, 2]
    evidence = corrkit.significance(x, y, measure, 16, max_lag=3, surrogates=99)
    assert (evidence.found, evidence.lag_frames) == (True, 2)
    assert evidence.cell_p_values.to_numpy().argmin() == 2
    assert corrkit.frame_scores(x, y, measure, 16, lag=2).mean("time").to_numpy().argmax() == 2


@pytest.mark.parametrize("unbiased", [False, True])
def test_sliding_dcor_is_zero_once_both_sides_fall_still(unbiased, rng):
    x, y = 100 * rng.normal(size=(2, 60, 1, 2)) * rng.uniform(size=(2, 1, 90, 1))
    x[30:], y[30:] = 1, 2
    scores = corrkit.measure("dcor", unbiased=unbiased).slide(x, y, 12)
    assert not scores[30:].any()


@pytest.mark.parametrize("name", ["cca", "kcca", "mkcca", "gaussian_mi"])
def test_defaults_tell_dependence_from_none_in_25_frames(name, rng):
    source = rng.normal(size=(25, 100, 1))
    x, y, other = (rng.normal(size=(25, 100, features)) for features in (13, 32, 32))
    measure = corrkit.measure(name)
    shared = measure.slide(x + source, y + source, 25)[0]
    apart = measure.slide(x + source, other + source[::-1, ::-1], 25)[0]
    assert (shared[:, None] > apart).mean() > 0.95


@given(seeds)
def test_relatives_of_the_trace(seed):
    x, y = related(seed)
    values = linalg.svdvals(markov(x) @ markov(y).T)
    assert score("ncca", x, y, bandwidth=3) == pytest.approx(values.sum(), abs=1e-10)
    assert score("ncca_squared", x, y, bandwidth=3) == pytest.approx(values @ values, abs=1e-10)
    plain = score("trace", x, y, bandwidth=3, normalized=False)
    assert plain == pytest.approx(np.trace(kernel(x) @ kernel(y)), abs=1e-10)


def test_corrected_unnormalized_trace_is_zero_over_all_reorderings():
    x, y = related(0, frames=5)
    measure = corrkit.measure("trace", normalized=False, corrected=True)
    scores = [measure.score(x, y[list(order)]) for order in itertools.permutations(range(5))]
    assert abs(np.mean(scores)) < 1e-12 < np.std(scores)


@given(seeds)
def test_gaussian_mi(seed):
    def by_determinants(x, y):
        a, b, both = (np.linalg.slogdet(np.cov(v.T))[1] for v in (x, y, np.c_[x, y]))
        return (a + b - both) / 2

    x, y = related(seed)
    y = y.round(1)
    assert score("gaussian_mi", x, y, regularization=0) == pytest.approx(by_determinants(x, y))
    normal = [stats.norm.ppf(stats.rankdata(v, axis=0) / (len(v) + 1)) for v in (x, y)]
    ranked = score("gaussian_mi", x**3, np.exp(y), regularization=0, rank=True)
    assert ranked == pytest.approx(by_determinants(*normal))


@given(seeds)
def test_single_features_need_no_ridge(seed):
    x, y = (values[:, :1] for values in related(seed))
    r = np.corrcoef(x.T, y.T)[0, 1]
    assert score("cca", x, y) == pytest.approx(abs(r), abs=1e-8)
    assert score("gaussian_mi", x, y) == pytest.approx(-np.log(1 - r**2) / 2, abs=1e-10)
    assert score("gaussian_mi", x, 2 * x) == pytest.approx(13.8, abs=0.1)


@given(seeds, st.integers(4, 40), st.integers(1, 20), st.sampled_from([1, 2, 7, 40, 100]))
def test_cca_is_the_top_of_its_eigenproblem_in_any_units(seed, frames, p, q):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(frames, p)), rng.normal(size=(frames, q))
    joint = np.corrcoef(x.T, y.T)
    own = linalg.block_diag(joint[:p, :p], joint[p:, p:])
    expected = linalg.eigvalsh(joint - own, own + 0.3 * np.eye(p + q))[-1]
    found = score("cca", x * 1e6 + 5, y * np.logspace(-6, 3, q), regularization=0.3)
    assert found == pytest.approx(expected, abs=1e-9)


@given(seeds)
def test_mkcca_is_a_distance_between_projections(seed):
    x, y = related(seed)
    size = len(x)
    centre, ridge = np.eye(size) - 1 / size, 0.1 * size
    a, b = (
        centre @ np.mean([kernel(v, 3 * width) for width in (0.25, 1, 4)], axis=0) @ centre
        for v in (x, y)
    )
    first, second = (np.linalg.solve(g + ridge * np.eye(size), g) for g in (a, b))
    values, vectors = np.linalg.eig(first @ second)
    u = vectors[:, np.argsort(-values.real)[:2]].real
    distances = np.linalg.norm(stats.zscore(u) - stats.zscore(second @ u), axis=1)
    assert score("mkcca", x, y, bandwidth=3) == pytest.approx(1 - distances.mean() / 2, abs=1e-8)


@given(seeds)
def test_forgetting_is_the_trace_with_newer_frames_repeated(seed):
    x, y = related(seed, frames=5)
    a, b = (values.repeat([1, 2, 4, 8, 16], axis=0) for values in (x, y))
    found = score("trace_forgetting", x, y, bandwidth=3, half_life=1)
    assert found == pytest.approx(np.trace(markov(a) @ markov(b).T), abs=1e-10)


@given(seeds)
def test_contributions_and_the_strongest_of_them(seed):
    x, y = related(seed)
    diagonal = np.diag(markov(x) @ markov(y).T)
    shares = corrkit.measure("trace", bandwidth=3).contributions(x[:, None], y[:, None])
    np.testing.assert_allclose(shares[:, 0], diagonal, atol=1e-12)
    found = score("trace_strongest", x, y, bandwidth=3, fraction=1 / 3)
    assert found == pytest.approx(3 * np.sort(diagonal)[-6:].sum(), abs=1e-10)


@pytest.mark.parametrize("steady", [12, 24, 48])
@pytest.mark.parametrize(("gain", "offset"), [(10, 0), (0.1, 0), (1, 10)])
def test_the_window_grows_back_to_a_change(steady, gain, offset, rng):
    x, y = rng.normal(size=(2, 48, 3))
    y[:-steady] = y[:-steady] * gain + offset
    expected = np.trace(markov(x[-steady:]) @ markov(y[-steady:]).T)
    assert score("trace_growing", x, y, bandwidth=3) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("name", ["kcca", "mkcca", "ncca", "trace_strongest"])
def test_a_window_too_long_for_whole_kernels_is_refused(name):
    with pytest.raises(corrkit.UsageError, match="at most 1000 frames"):
        corrkit.correspond(np.arange(1001.0), np.arange(1001.0), name, 1001)
