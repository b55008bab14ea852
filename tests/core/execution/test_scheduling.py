import pytest
from hypothesis import given
from hypothesis import strategies as st

from corrkit.execution import scheduling


@given(st.integers(1, 5000), st.integers(1, 2000))
def test_blocks_cover_every_row_once_and_none_is_too_long(count, most):
    blocks = [
        range(count)[rows] for rows in scheduling.blocks(count, scheduling.block_size(count, most))
    ]
    assert [row for block in blocks for row in block] == list(range(count))
    assert len({len(block) for block in blocks[:-1]}) <= 1
    assert all(0 < len(block) <= most for block in blocks)


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
def test_results_come_in_order_and_each_block_moves_the_progress(scheduler):
    seen, tasks = [], [scheduling.Call(abs, -number) for number in range(40)]
    with scheduling.ExecutionConfig(
        scheduler, 2, lambda _, done, total: seen.append(done)
    ).applied():
        assert list(scheduling.gather(tasks, "working")) == list(range(40))
    assert seen == sorted(seen)
    assert set(seen) == set(range(41))
