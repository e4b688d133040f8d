"""Half of the seeds that every change must pass. Two files, so that two workers share them."""

import pytest

from tests.support.simulator.run import SEEDS_IN_TESTS, run_seed


def test_a_few_runs_get_work_done_under_faults():
    reports = [run_seed(seed) for seed in range(240, 245)]
    assert sum(each.acknowledged for each in reports) > 25
    assert sum(each.transactions for each in reports) > 0
    assert sum(each.losses for each in reports) > 0
    assert len({fault for each in reports for fault in each.faults}) > 5


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(0, SEEDS_IN_TESTS, 2))
def test_the_invariants_hold(seed):
    assert run_seed(seed).faults


@pytest.mark.full
@pytest.mark.parametrize("seed", range(SEEDS_IN_TESTS, 3 * SEEDS_IN_TESTS))
def test_the_invariants_hold_for_more_seeds(seed):
    assert run_seed(seed).faults
