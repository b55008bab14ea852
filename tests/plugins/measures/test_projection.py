import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.stats import norm

import corrkit
from corrkit_projection.learning import objective
from corrkit_projection.parzen import information_and_slopes
from corrkit_projection.perceptron import Perceptron

MEASURE = corrkit.measure("mi_projection")


def cosine(a, b):
    return abs(a @ b) / np.linalg.norm(a) / np.linalg.norm(b)


def test_the_estimate_is_parzens(rng):
    u, v = rng.uniform(-1, 1, (2, 40))
    a, b = (norm.pdf(w[:, None], w, 0.6 * 40 ** (-1 / 6)) for w in (u, v))
    expected = np.log((a * b).mean(axis=1) / a.mean(axis=1) / b.mean(axis=1)).mean()
    assert information_and_slopes(u[:, None], v[:, None], 1)[0] == pytest.approx(expected)


@given(st.integers(0, 99), st.sampled_from([20, 131]), st.integers(1, 3), st.sampled_from([0, 4]))
def test_gradients_match_finite_differences(seed, frames, outputs, hidden):
    rng = np.random.default_rng(seed)
    inputs = list(rng.normal(size=(2, frames, 5)))
    shapes = [(5, hidden), (1, hidden), (hidden, outputs)] if hidden else [(5, outputs)]
    layers = [[0.4 * rng.normal(size=shape) for shape in shapes] for _ in inputs]

    def evaluate():
        return objective([Perceptron(tuple(side)) for side in layers], inputs, 1.0)

    for side, gradients in zip(layers, evaluate()[1], strict=True):
        for layer, gradient in zip(side, gradients, strict=True):
            nudge = 1e-6 * rng.normal(size=layer.shape)
            layer += nudge
            above = evaluate()[0]
            layer -= 2 * nudge
            below = evaluate()[0]
            layer += nudge
            assert (above - below) / 2 == pytest.approx((gradient * nudge).sum(), 1e-5, 1e-14)


def test_it_finds_a_square_hidden_in_fifty_dimensions_where_cca_cannot(rng):
    x, y = rng.normal(size=(2, 1000, 50))
    hidden = np.linalg.qr(rng.normal(size=(50, 1)))[0][:, 0]
    y[:, 7] = ((x @ hidden) ** 2 - 1) / 2**0.5 + 0.2 * y[:, 7]
    state = MEASURE.fit(x, y).state
    assert cosine(state["x_weights"][0, :, 0], hidden) > 0.97
    assert cosine(state["y_weights"][0, :, 0], np.eye(50)[7]) > 0.95
    assert state["information"][0] > 0.2
    (qx, rx), (qy, _) = (np.linalg.qr(v - v.mean(axis=0)) for v in (x, y))
    assert cosine(np.linalg.solve(rx, np.linalg.svd(qx.T @ qy)[0][:, 0]), hidden) < 0.5


@pytest.mark.parametrize("memory", [0, 0.9])
def test_unrelated_wide_data_holds_no_information_out_of_sample(rng, memory):
    x, y = (lfilter([1], [1, -memory], rng.normal(size=(240, n)), axis=0) for n in (3000, 513))
    fitted = MEASURE.fit(x, y)
    assert abs(fitted.state["information"][0]) < 0.04
    assert corrkit.correspond(x, y, fitted, window=240).item() > 0.3


@pytest.mark.parametrize("options", [{}, {"outputs": 2}, {"hidden": 4}])
def test_a_saved_projection_applies_to_new_data(rng, tmp_path, options):
    x = rng.normal(size=(400, 2, 6))
    y = x[:, 0, :3] + 0.2 * rng.normal(size=(400, 3))
    x[5, 0, 0] = np.nan
    fitted = corrkit.measure("mi_projection", **options).fit(x[:200], y[:200])
    fitted.save(tmp_path / "maps.npz")
    loaded = MEASURE.load(tmp_path / "maps.npz")
    related, unrelated = corrkit.correspond(x[200:], y[200:], loaded, window=100).mean("time")
    assert related > 0.25 > 0.05 > abs(unrelated)
    np.testing.assert_array_equal(loaded.project(x, y)[0], fitted.project(x, y)[0])
    with pytest.raises(FileExistsError):
        fitted.save(tmp_path / "maps.npz")
    with pytest.raises(corrkit.InputError, match="fitted to 6"):
        loaded.project(x[..., :4], y)


def test_it_names_what_it_cannot_do(rng, tmp_path):
    x = rng.normal(size=(30, 2))
    (tmp_path / "notes.npz").write_text("notes")
    with pytest.raises(corrkit.InputError, match="not a saved projection"):
        MEASURE.load(tmp_path / "notes.npz")
    with pytest.raises(corrkit.UsageError, match="not been fitted"):
        MEASURE.project(x, x)
    with pytest.raises(corrkit.InputError, match="12 frames"):
        MEASURE.fit(x[:5], x[:5])


@pytest.mark.parametrize("flags", [[], ["--pixels"]])
def test_attribute_puts_its_weights_on_the_talker(cli, scene, video, tmp_path, flags):
    (line,) = cli("attribute", video, "--out", tmp_path, "--json", *flags).lines
    x0, y0, x1, y1 = scene.source_box
    assert line["found"]
    assert x0 < line["peak"][0] < x1
    assert y0 < line["peak"][1] < y1
    result = xr.open_zarr(f"{line['output']}/result.zarr", consolidated=False)
    for name in ("pixel_deviation", "flow_energy"):
        assert result[name].sel(x=slice(0.5)).sum() > result[name].sel(x=slice(0.5, 1)).sum()


def test_attribute_finds_nothing_with_a_wrong_sound(cli, scene, video, tmp_path):
    corrkit.modality("audio").save(tmp_path / "other.wav", [type(scene)(8, seed=5).sound()])
    outcome = cli("attribute", video, "--audio", tmp_path / "other.wav", "--out", tmp_path / "out")
    assert "may be chance" in outcome.out
