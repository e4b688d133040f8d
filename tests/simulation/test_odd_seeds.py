"""Half of the seeds that every change must pass. Two files, so that two workers share them."""

import pytest

from tests.support.simulator.run import SEEDS_IN_TESTS, run_seed


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, SEEDS_IN_TESTS, 2))
def test_the_invariants_hold(seed):
    assert run_seed(seed).faults
