import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from corrkit_localize.tracks import bridged, runs
from corrkit_localize.turns import posterior


@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 3))
def test_the_posterior_equals_a_sum_over_all_paths(seed, length, states):
    rng = np.random.default_rng(seed)
    evidence, change = 3 * rng.normal(size=(length, states)), rng.uniform(size=length)
    shares, expected = rng.dirichlet(np.ones(states)), np.zeros((length, states))
    for path in itertools.product(range(states), repeat=length):
        moves = [
            (1 - chance) * (before == after) + chance * shares[after]
            for chance, before, after in zip(change[1:], path, path[1:], strict=False)
        ]
        likelihood = np.exp(evidence[range(length), path].sum())
        expected[range(length), path] += shares[path[0]] * np.prod(moves) * likelihood
    np.testing.assert_allclose(posterior(evidence, change, shares), expected / expected[0].sum())


@given(st.lists(st.booleans(), min_size=10, max_size=60))
def test_no_short_turn_or_pause_is_left(active):
    edges = np.ravel(runs(bridged(np.array(active), 0.1)))
    assert (np.diff(edges) >= 4).all()
