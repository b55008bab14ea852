"""Supervoxels, the visual cues and their fusion."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import corrkit
from corrkit.testing import check_extractor, check_modality
from corrkit_gaze.fusion import blank_map, each_frame, fused, on_grid, stretched, weighed_by_size
from corrkit_gaze.sound import painted_segments, segment_scores


def film(frames):
    times = np.arange(len(frames)) / 25
    return xr.DataArray(
        frames.astype(np.uint8), {"time": times}, ("time", "row", "column", "color")
    )


def grid(values):
    sizes = zip("yx", values.shape[1:], strict=False)
    coords = {"time": np.arange(len(values)) / 25} | {d: (np.arange(n) + 0.5) / n for d, n in sizes}
    return xr.DataArray(values, coords, ("time", "y", "x", "feature")[: values.ndim])


def cue(name, values, **parameters):
    return corrkit.extractor(name, **parameters).transform(grid(values), 0.04).to_numpy()[..., 0]


def passing_square():
    """A red square appears at frame 12, moves right and is gone from frame 36."""
    frames = np.full((60, 48, 96, 3), (40, 90, 140))
    for time in range(12, 36):
        frames[time, 16:32, 2 * time : 2 * time + 16] = 220, 40, 40
    return film(frames)


def test_a_segment_begins_follows_its_object_and_ends():
    labels = corrkit.extract(passing_square(), "segmentation").to_numpy()[..., 2]
    square = {labels[time, 5, time // 2 + 2] for time in range(12, 36)}
    assert len(square) == 1
    assert set(labels[:, 0, 0]) == {0}
    alive = (labels == square.pop()).any(axis=(1, 2))
    assert np.flatnonzero(alive).tolist() == list(range(12, 36))


def test_segmentation_is_the_same_however_time_is_cut(rng):
    frames = passing_square()[:, ::2, ::2]
    noisy = frames + rng.integers(20, size=frames.shape, dtype=np.uint8)
    check_extractor(corrkit.extractor("segmentation", clip=4, restart=3), noisy)


@given(seed=st.integers(0, 99), slots=st.integers(1, 12))
def test_slots_bound_the_segments_and_rest_between_runs(seed, slots):
    frames = np.random.default_rng(seed).integers(256, size=(20, 6, 8, 3)).repeat(4, 1).repeat(4, 2)
    step = corrkit.extractor("segmentation", slots=slots, clip=3, restart=4, scale=1)
    labels = corrkit.extract(film(frames), step).to_numpy()[..., 2]
    assert np.isnan(labels[11]).all()
    assert np.isin(np.delete(labels, 11, axis=0), range(slots)).all()


def test_variances_of_motion_and_acceleration(rng):
    motion, labels = rng.normal(size=(5, 6, 7, 2)), rng.choice([0, 2], size=(5, 6, 7, 1))
    step = corrkit.extractor("supervoxels", slots=3)
    found = step.transform(grid(np.concatenate([motion, labels], axis=-1)), 0.04)
    assert found.dims == ("time", "segment", "feature")
    assert found[:, 1].isnull().all()
    inside = labels[3, ..., 0] == 2
    expected = [v[inside].var(axis=0).sum() for v in (motion[3], motion[3] - motion[2])]
    np.testing.assert_allclose(found[3, 2], expected, rtol=1e-5)
    with pytest.raises(corrkit.InputError, match="as many slots"):
        step.transform(grid(np.concatenate([motion, labels + 1], axis=-1)), 0.04)


@given(cut=st.integers(1, 11))
def test_a_frame_takes_the_nearest_whole_window_of_its_segment(cut):
    # Windows of 3. Slot 2 holds one segment in frames 0 to 4, and another in frames 6 to 11.
    scores = np.tile([0.0, 10, 0], (10, 1))
    scores[:, 2] = 1, 2, 3, np.nan, np.nan, np.nan, 6, 7, 8, 9
    windows = xr.DataArray(scores, dims=("time", "segment")).chunk(time=cut)
    by_frame = segment_scores(windows, 3, corrkit.Clock(0, 0.04, 12))
    painted = painted_segments(by_frame.to_numpy(), np.full((12, 1, 1), 2.0))
    np.testing.assert_allclose(10 * painted.ravel(), [1, 1, 2, 3, 3, 0, 6, 6, 7, 8, 9, 9], 1e-5)


def test_relative_speed_ignores_a_pan():
    motion = np.full((1, 5, 5, 2), (3.0, 4.0))
    motion[0, 2, 2] = 3, 0
    assert cue("speed", motion)[0, 0, 0] == 5
    assert cue("speed", motion, relative=True, power=0.5)[0, 2].tolist() == [0, 0, 2, 0, 0]


def test_the_spectral_residual_finds_a_faint_object_among_bright_clouds(rng):
    picture = 128 + 600 * ndimage.gaussian_filter(rng.normal(size=(64, 64)), 5, mode="wrap")
    picture[20:24, 44:48] -= 20
    found = ndimage.gaussian_filter(cue("spectral-residual", picture[None, ..., None])[0], 2)
    assert np.unravel_index(found.argmax(), found.shape) == pytest.approx((21.5, 45.5), abs=2)


@pytest.mark.parametrize("skin", [(240, 200, 170), (110, 70, 50)], ids=["light", "dark"])
def test_warmth_finds_skin_under_any_tint(skin):
    picture = np.full((1, 36, 64, 3), 120.0)
    assert cue("warmth", picture).max() < 1e-4
    picture[0, 10:16, 20:26] = skin
    plain = cue("warmth", picture)
    assert plain[0, 12, 22] > 0.9 > 0.01 > plain[0, 25, 50]
    np.testing.assert_allclose(cue("warmth", picture + np.array([15, 0, -20])), plain, atol=1e-4)


def test_of_two_equal_sources_the_larger_weighs_more():
    maps = np.zeros((1, 36, 64), np.float32)
    maps[0, 10:12, 10:12] = maps[0, 10:14, 40:44] = 1
    assert weighed_by_size(maps, 0.5)[0, 10, [10, 40]] == pytest.approx([0.5, 1], abs=1e-4)


def test_fusion_is_the_weighted_sum_with_the_sound_as_trusted():
    frame, clock = blank_map(90, 160), corrkit.Clock(0, 0.04, 3)

    def spot(column, weight):
        values = np.zeros((3, 36, 64), np.float32)
        values[:, 18, column] = 7 * column
        return weight * each_frame(stretched, on_grid(grid(values), clock.times, frame, 0.02))

    trust = xr.DataArray([1, 0.5, 0], dims="time")
    total = fused([spot(10, trust), spot(30, 0.4)], [], frame.expand_dims(time=clock.times), 0)
    np.testing.assert_allclose(total[:, 18, [10, 30]], [[1, 0.4], [1, 0.8], [0, 1]], atol=1e-4)


def test_the_reversed_sound(video):
    check_modality("reversed", video)
    forwards, backwards = (
        corrkit.modality(name).open(str(video)).read(-np.inf, np.inf)
        for name in ("audio", "reversed")
    )
    np.testing.assert_array_equal(backwards, forwards[::-1])
    np.testing.assert_allclose(backwards["time"], forwards["time"], atol=1e-9)
