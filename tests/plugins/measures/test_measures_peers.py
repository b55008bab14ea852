"""The measures against other libraries, in float64."""

from unittest import mock

import numpy as np
import pytest
from cca_zoo.linear import CCA, RidgeCCA
from cca_zoo.nonparametric import KCCA
from scipy.spatial.distance import cdist

import corrkit

# Compiling these two takes half a minute, and their code runs as plain Python too.
with mock.patch("numba.config.DISABLE_JIT", True), mock.patch("numba.guvectorize"):
    import dcor
    from hyppo.independence import Hsic

EPSILON = (26.0, 64.0)
CELLS = 5


@pytest.fixture(params=[25, 60])
def sides(request, rng):
    x = rng.normal(size=(request.param + 2, 13))
    y = rng.normal(size=(len(x), CELLS, 32))
    y[:, :2, :13] += np.sin(2 * x)[:, None]
    return x, y


def assert_agrees(peer, x, y, name, **parameters):
    """The last window, through the one-window definition and through the fast route."""
    measure = corrkit.measure(name, **parameters)
    expected = [peer(x[2:], y[2:, cell]) for cell in range(CELLS)]
    assert measure.score(x[2:], y[2:, 0]) == pytest.approx(expected[0], abs=1e-10)
    scores = corrkit.correspond(x, y, measure, len(x) - 2)
    np.testing.assert_allclose(scores[-1], expected, rtol=0, atol=1e-10)


def kernels(x, y):
    return [np.exp(-cdist(v, v, "sqeuclidean") / e) for v, e in zip((x, y), EPSILON, strict=True)]


def test_hsic(sides):
    def biased(x, y):
        return dcor.mean_product(*map(dcor.double_centered, kernels(x, y)))

    def unbiased(x, y):
        return dcor.u_product(*(dcor.u_centered(1 - k) for k in kernels(x, y)))

    assert_agrees(biased, *sides, "hsic", bandwidth=EPSILON)
    assert_agrees(unbiased, *sides, "hsic", bandwidth=EPSILON, unbiased=True)


@pytest.mark.parametrize("unbiased", [False, True])
def test_normalized_hsic(sides, unbiased):
    def hyppo(x, y):
        peer = Hsic(gamma=1.0, bias=not unbiased)
        value = peer.statistic(x / EPSILON[0] ** 0.5, y / EPSILON[1] ** 0.5)
        return value if unbiased else value**2

    parameters = {"bandwidth": EPSILON, "normalized": True, "unbiased": unbiased}
    assert_agrees(hyppo, *sides, "hsic", **parameters)


def test_distance_correlation(sides):
    assert_agrees(dcor.distance_correlation, *sides, "dcor")
    assert_agrees(dcor.u_distance_correlation_sqr, *sides, "dcor", unbiased=True)


def test_plain_cca(sides):
    def peer(x, y):
        u, v = CCA(n_components=3).fit([x, y]).transform([x, y])
        return sum(np.corrcoef(a, b)[0, 1] for a, b in zip(u.T, v.T, strict=True))

    x, y = sides
    assert_agrees(peer, x[:, :4], y[..., :6], "cca", regularization=0, components=3)


def test_cca_at_its_defaults(sides):
    def peer(x, y):
        views = [(v - v.mean(axis=0)) / v.std(axis=0, ddof=1) for v in (x, y)]
        ridges = [(v.shape[1] - 1) / len(v) for v in views]
        model = RidgeCCA(shrinkage=[r / (1 + r) for r in ridges]).fit(views)
        u, v = (p[:, 0] for p in model.transform(views))
        # cca-zoo scores without the ridge, so put it back beside each projection's variance.
        a, b = (
            p @ p + (len(p) - 1) * r * (w**2).sum()
            for p, r, w in zip((u, v), ridges, model.weights_, strict=True)
        )
        return u @ v / np.sqrt(a * b)

    assert_agrees(peer, *sides, "cca")


def test_kcca(sides):
    def peer(x, y):
        ridge = corrkit.measure("kcca").regularization * len(x)
        gammas, shrinkage = [1 / e for e in EPSILON], ridge / (ridge + len(x) - 1)
        model = KCCA(kernel="rbf", gamma=gammas, shrinkage=shrinkage).fit([x, y])
        u, v = (p[:, 0] for p in model.transform([x, y]))
        a, b = (p @ p + ridge * w[:, 0] @ p for p, w in zip((u, v), model.weights_, strict=True))
        return u @ v / np.sqrt(a * b)

    assert_agrees(peer, *sides, "kcca", bandwidth=EPSILON)
