"""Cells follow a picture whose true motion is known, and shots begin where they were cut."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import corrkit
from corrkit.live import Calibration, Live, best_place
from corrkit_demo.scene import RATE, Scene

FPS, HEIGHT, WIDTH = 25, 120, 160


def texture(seed):
    noise = np.random.default_rng(seed).normal(size=(400, 400))
    layers = sum(s * ndimage.gaussian_filter(noise, s, mode="wrap") for s in (2, 5, 12))
    return 128 + 45 * layers / layers.std()


def filmed(seed, path):
    """The frames of a camera that looks at a texture from each (right, down) of a path."""
    world, grid = texture(seed), np.indices((HEIGHT, WIDTH), float)
    shifts = np.asarray(path)[:, ::-1, None, None]
    return np.stack(
        [ndimage.map_coordinates(world, grid + s, order=1, mode="wrap") for s in shifts]
    )


def followed(frames, **options):
    pixels = frames.clip(0, 255).astype(np.uint8)
    array = xr.DataArray(pixels, {"time": np.arange(len(frames)) / FPS}, ("time", "row", "column"))
    steps = corrkit.extractor("motion", follow=True), corrkit.extractor("follow", **options)
    return corrkit.extract(corrkit.ArraySignal(array, FPS), *steps).compute()


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_a_cell_stays_on_its_spot_under_a_shaking_camera(seed):
    path = ndimage.gaussian_filter1d(np.random.default_rng(seed).normal(size=(40, 2)), 2, axis=0)
    path = 12 * (path - path[0])
    cells = followed(filmed(seed, path + 100))[:, 4:-4, 5:-5]
    for axis, (dim, side) in enumerate((("x", WIDTH), ("y", HEIGHT))):
        moved = side * (cells[f"place_{dim}"] - cells[dim]).transpose("time", ...).to_numpy()
        assert np.abs(moved + path[: len(moved), axis, None, None]).max() < 3


@settings(max_examples=8)
@given(st.floats(0, 2 * np.pi), st.floats(0.2, 8))
def test_fast_motion_is_measured_in_every_block(angle, speed):
    step = speed * np.array([np.cos(angle), np.sin(angle)])
    cells = followed(filmed(4, 100 - np.outer(np.arange(3), step)))
    assert np.abs(cells[0, 2:-2, 2:-2] - step).max() < 0.25


def test_a_cell_stays_on_a_plain_thing_whose_edge_alone_shows_its_motion():
    rows, columns = np.indices((HEIGHT, WIDTH))
    radii = [np.hypot(columns - 45 - 1.5 * n, rows - 65) for n in range(41)]
    cells = followed(60 + 120 * np.clip(25 - np.array(radii), 0, 1))
    assert float(cells["place_x"][-1, 6, 4]) * WIDTH == pytest.approx(45 + 1.5 * 39, abs=12)


def test_a_read_that_begins_anywhere_gives_the_same_cells():
    pixels = filmed(5, np.outer(np.arange(70), [0.7, -0.4]) + 150).clip(0, 255).astype(np.uint8)
    array = xr.DataArray(pixels, {"time": np.arange(70) / FPS}, ("time", "row", "column"))
    steps = corrkit.extractor("motion", follow=True), corrkit.extractor("follow", span="1s")
    lazy = corrkit.extract(corrkit.ArraySignal(array, FPS), *steps)
    spans = [slice(start, start + 2) for start in (1, 24, 25, 26, 49, 60)]
    for rows, block in zip(spans, corrkit.in_blocks(lazy, spans), strict=True):
        xr.testing.assert_identical(block, lazy.compute()[rows].rename(None))


def test_a_thing_is_traced_across_anchors_and_mapped_back_to_the_picture():
    cells = followed(filmed(0, np.outer(np.arange(75), [-1, 0]) + 150), span="1s")[..., 0]
    assert cells["anchor"].sum() >= 3
    traced = corrkit.across_anchors(cells, 30)["place_x"][:, 6, 7].to_numpy() * WIDTH
    np.testing.assert_allclose(traced - traced[30], np.arange(len(traced)) - 30, atol=6)
    marked = xr.zeros_like(cells)
    marked[:, 6, 7] = 1
    peak = corrkit.peak_of(corrkit.on_picture(marked)[20].compute())
    assert peak[0] * WIDTH == pytest.approx(75 + 20, abs=3)


@pytest.mark.parametrize("dissolve", [1, 16])
def test_a_shot_begins_at_a_cut_and_in_the_middle_of_a_dissolve(dissolve):
    a, b = (filmed(seed, np.outer(np.arange(80), [0.05, 0]) + 50) for seed in (1, 2))
    share = ((np.arange(80) - 39.5) / dissolve + 0.5).clip(0, 1)[:, None, None]
    shots = corrkit.segments_of(followed(a + share * (b - a)))
    assert len(shots) == 2
    assert abs(shots[1].start - 40) <= 1 + dissolve / 4


def test_a_jolt_of_the_camera_is_no_cut():
    path = np.outer(np.arange(50) >= 25, [9, 5]) + 50
    assert len(corrkit.segments_of(followed(filmed(3, path)))) == 1


@pytest.mark.parametrize("speed", [0.17, 0.25])
def test_a_slow_pan_is_no_dissolve(speed):
    path = np.outer(np.arange(75), [-speed, 0]) + 100
    assert len(corrkit.segments_of(followed(filmed(4, path)))) == 1


def test_live_cells_follow_and_score_as_in_a_batch_run():
    scene = Scene(seconds=7, width=160, height=90, walks=True)
    frames = xr.concat(list(scene.pictures()), "time")[..., 1]
    frames[110:] = 255 - frames[110:].to_numpy()[:, ::-1]
    recipe = corrkit.load_recipe("localize", {"window": "1s", "x.steps.follow.span": "2s"})
    signals = corrkit.ArraySignal(frames, FPS), corrkit.ArraySignal(scene.sound(), RATE)
    calibration = Calibration.of(recipe, signals)
    live, each = Live(recipe, (FPS, RATE), calibration=calibration, lag=0), RATE // FPS
    rows = [
        live.push(frames[n : n + 5], scene.sound()[n * each : (n + 5) * each])
        for n in range(0, len(frames), 5)
    ]
    rows = xr.concat([some for some in (*rows, live.finish()) if len(some)], "time")
    fitted = calibration.applied(recipe)
    x, y = (
        corrkit.extract(signal, *chain.steps, clock=corrkit.Clock(0.02, 1 / FPS, len(frames) - 1))
        for signal, chain in zip(signals, (fitted.x, fitted.y), strict=True)
    )
    batch = corrkit.correspond(x, y, fitted.measure, "1s").compute()
    assert batch.isnull().any()  # across the cut
    np.testing.assert_allclose(rows, batch, atol=1e-4)
    np.testing.assert_allclose(rows["place_x"], batch["place_x"], atol=1e-5)
    best = rows[40][rows[40].argmax(...)]
    assert best_place(rows[40])[1] == {dim: float(best[f"place_{dim}"]) for dim in "yx"}
    assert best["place_x"] != best["x"]


@pytest.mark.parametrize(("side", "size"), [(80, 1920), (900, 640)])
def test_the_picture_is_read_larger_if_all_that_moves_is_small(tmp_path, side, size):
    still = np.kron(texture(0)[:270, :400], np.ones((4, 5)))[:, :1920]
    frames = np.repeat(still[None], 30, axis=0)
    for n, frame in enumerate(frames):
        moved = np.roll(still, round(6 * np.sin(n)), axis=0)
        frame[90 : 90 + side, 600 : 600 + side] = moved[:side, :side]
    pixels = frames.clip(0, 255).astype(np.uint8)[..., None].repeat(3, axis=-1)
    piece = xr.DataArray(pixels, {"time": np.arange(30) / FPS}, ("time", "row", "column", "color"))
    corrkit.modality("video").save(tmp_path / "wide.mp4", [piece])
    video = corrkit.modality("video", size="auto").open(str(tmp_path / "wide.mp4"))
    assert video.read(0, 0.1).shape[2] == size
