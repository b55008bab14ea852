import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit.execution import cache as cache_module

KEY = "a" * 24


@given(st.integers(0, 40), st.integers(0, 40), st.floats(0, 1), st.integers(1, 255))
def test_a_block_with_any_byte_changed_is_read_right_or_not_at_all(
    tmp_path_factory, start, count, where, flip
):
    cache, rows = (
        corrkit.Cache.at(folder := tmp_path_factory.mktemp("c")),
        slice(start, start + count),
    )
    arrays = {"values": np.arange(120.0).reshape(40, 3), "name": np.array(["a", "bc"] * 20)}
    arrays["halves"] = np.arange(400, dtype=np.float16).reshape(40, 10) // 7
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache_module, "_MEMBER_BYTES", 200)
        cache.store(KEY, "block", arrays)
    expected = {name: values[rows] for name, values in arrays.items()}
    np.testing.assert_equal(cache.load(KEY, "block", rows), expected)
    (file,) = folder.rglob("*.zip")
    content = bytearray(file.read_bytes())
    content[round(where * (len(content) - 1))] ^= flip
    file.write_bytes(content)
    if (found := cache.load(KEY, "block", rows)) is not None:
        np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content, _: content[: len(content) // 2],
        lambda content, _: content[:500] + bytes(200) + content[700:],
        lambda _, other: other,
    ],
    ids=["cut short", "overwritten", "swapped"],
)
def test_damaged_features_are_extracted_again(video, tmp_path, damage):
    def streams():
        job = corrkit.Job(
            corrkit.load_recipe("dov2018"), video, tmp_path, corrkit.Cache.at(tmp_path)
        )
        return job.x.compute(), job.y.compute()

    before, files = streams(), list(tmp_path.rglob("*.zip"))
    contents = [file.read_bytes() for file in files]
    for file, content, other in zip(files, contents, contents[::-1], strict=True):
        file.write_bytes(damage(content, other))
    for found, expected in zip(streams(), before, strict=True):
        xr.testing.assert_identical(found, expected)
    assert [file.stat().st_size for file in files] == list(map(len, contents))


def test_two_writers_and_a_clear_never_raise_or_tear_a_block(tmp_path):
    cache, values, done = corrkit.Cache.at(tmp_path), np.arange(50_000.0), threading.Event()

    def write():
        for _ in range(150):
            cache.touch(KEY)
            cache.store(KEY, "block", {"values": values})
            found = cache.load(KEY, "block")
            assert found is None or np.array_equal(found["values"], values)

    def clear():
        while not done.is_set():
            cache.clear()

    with ThreadPoolExecutor(3) as pool:
        clearing, writing = pool.submit(clear), [pool.submit(write) for _ in range(2)]
        errors = [future.exception() for future in writing]
        done.set()
    assert [*errors, clearing.exception()] == [None] * 3
