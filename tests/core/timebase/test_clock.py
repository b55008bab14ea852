from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corrkit
from corrkit import Clock
from corrkit.timebase.clock import common_clock


def extent(start, stop, rate):
    return SimpleNamespace(start=start, stop=stop, rate=rate)


@pytest.mark.parametrize(("span", "count"), [(7, 7), ("2s", 50), ("40 MS", 1), (".5min", 750)])
def test_spans_in_frames(span, count):
    assert corrkit.frames(span, 0.04) == count


@pytest.mark.parametrize("span", ["2", "fast", "-1s", 2.5, -3])
def test_other_spans_are_refused(span):
    with pytest.raises(corrkit.UsageError, match="duration"):
        corrkit.frames(span, 0.04)


@given(st.floats(-1e4, 1e5), st.floats(1e-3, 10), st.integers(0, 10**6), st.integers(1, 50))
def test_a_slice_keeps_its_ticks_and_is_found_again_by_its_times(origin, step, first, size):
    clock = Clock(origin, step, 2 * 10**6)
    part = clock[first : first + size]
    np.testing.assert_array_equal(part.times, origin + np.arange(first, first + size) * step)
    assert clock.between(part.start, part.stop) == part


def test_the_common_clock_follows_the_slower_side_where_both_are_known():
    clock = common_clock(extent(0.0, 10.0, 48_000), extent(1.0, 12.0, 25), phases=(0, 0.5))
    assert (clock.start, clock.stop, clock.rate) == pytest.approx((1.02, 9.98, 25))


@pytest.mark.parametrize(("own", "used"), [(60, 30), (50, 25), (29.97, 29.97), (120, 30)])
def test_a_fast_side_is_thinned_by_a_whole_number(own, used):
    assert common_clock(extent(0, 9, own), extent(0, 9, 8000), max_rate=32).rate == pytest.approx(
        used
    )


def test_signals_that_never_meet_say_so():
    with pytest.raises(corrkit.InputError, match="do not overlap"):
        common_clock(extent(0, 5, 10), extent(6, 9, 10))
