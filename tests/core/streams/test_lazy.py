"""Whatever is lazy is an ordinary dask array, in bounded and uniform blocks."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit.execution import scheduling
from corrkit.testing.assertions import small_blocks
from tests.core.scoring.test_correspond import stream

STEPS = "difference", corrkit.extractor("smooth", span=2)


def uniform(array):
    return all(len(set(sizes[:-1])) <= 1 and sizes[-1] <= sizes[0] for sizes in array.chunks)


def test_nothing_is_computed_while_a_pipeline_is_built(rng, no_compute):
    x, y = stream(rng.normal(size=(400, 2))), stream(rng.normal(size=(1600, 3)), rate=100)

    def pipeline(a, b):
        a, b = corrkit.extract(a, *STEPS) * 2, corrkit.extract(b, "envelope")
        measure = corrkit.measure("hsic", bandwidth="recording")
        return [
            *corrkit.align(a, b),
            corrkit.correspond(a, b, measure, 20),
            corrkit.window_scores(a, b, measure, 20, lag=2),
            corrkit.frame_scores(a, b, measure, 20, lag=-1),
        ]

    with no_compute(), small_blocks(3000):
        lazy = pipeline(x.chunk(time=37), y.chunk(time=(5, 1000, 595)))
    for found, expected in zip(lazy, pipeline(x, y), strict=True):
        assert isinstance(found.data, da.Array)
        assert found.data.numblocks[0] > 1
        xr.testing.assert_allclose(found.compute(), expected.compute(), rtol=1e-9, atol=1e-12)


@given(st.integers(1, 90), st.integers(200, 5000), st.integers(0, 80))
def test_any_rows_of_any_chunking_are_those_of_the_whole(chunk, block_bytes, start):
    x = stream(np.random.default_rng(chunk).normal(size=(90, 2)))
    expected = corrkit.extract(x, *STEPS).compute()
    with small_blocks(block_bytes):
        lazy = corrkit.extract(x.chunk(time=chunk), *STEPS)
        assert uniform(lazy)
        xr.testing.assert_allclose(
            xr.concat(corrkit.in_blocks(lazy[start:]), "time"), expected[start:]
        )
        early, late = [slice(0, 5), slice(start, start + 9)], [slice(1, 6), slice(80, 89)]
        products = corrkit.map_blocks(np.vdot, (lazy, early), (x, late))
        for product, a, b in zip(products, early, late, strict=True):
            assert product == pytest.approx(np.vdot(expected[a], x[b]))


def test_a_climate_field_gives_uniform_bounded_chunks(no_compute):
    field = da.zeros((7300, 180, 360, 1), chunks=(365, 90, 90, 1), dtype="f4")
    with no_compute():
        for window in (25, 365):
            scores = corrkit.correspond(field, da.zeros(7300, dtype="f4"), "trace", window)
            assert uniform(scores)
            assert np.prod(scores.data.chunksize) * 4 <= scheduling.BLOCK_BYTES


def test_scores_in_many_blocks_go_to_zarr(rng, tmp_path):
    x, y = rng.normal(size=(731, 7, 9, 1)), rng.normal(size=731)
    with small_blocks(8000):
        scores = corrkit.correspond(da.from_array(x, (100, 4, 4, 1)), y, "trace", 25)
    assert min(scores.data.numblocks[0], np.prod(scores.data.numblocks[1:])) > 2
    scores.to_dataset().to_zarr(tmp_path / "scores", consolidated=False)
    stored = xr.open_zarr(tmp_path / "scores", consolidated=False)["score"]
    np.testing.assert_allclose(stored, corrkit.correspond(x, y, "trace", 25), rtol=1e-9)


@pytest.mark.parametrize("chunks", [-1, 100])
def test_wide_features_are_cut_in_time(no_compute, chunks):
    x = da.zeros((4000, 200_000), chunks=(chunks, 1000), dtype="f4")
    with no_compute():
        scores = corrkit.correspond(x, np.zeros(4000, "f4"), "trace", 25)
    assert (scores.chunks[0][0] + 24) * x[0].nbytes <= scheduling.BLOCK_BYTES


def test_a_jobs_streams_are_extracted_only_where_they_are_read(video, tmp_path):
    recipe = corrkit.load_recipe("dov2018")
    with small_blocks(200_000):
        job = corrkit.Job(recipe, video, tmp_path, corrkit.Cache.at(tmp_path))
        assert job.x.data.numblocks[0] > 2
    assert not list(tmp_path.rglob("*.zip"))
    job.x[:3].compute()
    assert len(list(tmp_path.rglob("*.zip"))) == 1


def test_a_heads_own_compute_goes_where_the_run_was_sent():
    graphs = []

    def scheduler(graph, keys, **_):
        graphs.append(graph)
        return scheduling.ExecutionConfig("sync").get()(graph, keys)

    with scheduling.ExecutionConfig(scheduler).applied():
        assert da.ones(4, chunks=2).sum().compute() == 4
    da.ones(4).compute()
    assert len(graphs) == 1
