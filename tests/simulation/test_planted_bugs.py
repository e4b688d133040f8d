"""The runs are trusted only because they catch these.

Any change to the broker sends a seed down another path, so each test begins with a seed that has
caught its bug, and goes on through others whose plans give that bug a chance.
"""

import itertools

import pytest

from tests.support.simulator import planted
from tests.support.simulator.history import Invariant, Violation
from tests.support.simulator.plan import Cleanup, Plan
from tests.support.simulator.run import run_seed

LOSS = (Invariant.NO_LOSS, Invariant.ONE_HISTORY)
TORN = (Invariant.WHOLE_TRANSACTIONS,)
DELETED_RETURNS = (Invariant.REPLICAS_AGREE, Invariant.NO_COMMITTED_CUT)


def any_plan(plan):
    return True


def keeps_everything(plan):
    return plan.cleanup is Cleanup.NONE


def has_small_segments(plan):
    return keeps_everything(plan) and plan.segment_bytes < 1000


def loses_pages_as_all_crash(plan):
    return "crash_all" in plan.faults and plan.min_isr > 1 and not plan.syncs_every_write


def asks_for_the_watermark(plan):
    return not plan.reads_committed and plan.min_isr > 1 and plan.duration_s >= 2


def compacts_for_long(plan):
    return plan.is_long and Cleanup.COMPACTION in plan.cleanup


def case(bug, seed, invariants, suits=any_plan, marker=pytest.mark.slow):
    return pytest.param(bug, seed, invariants, suits, id=bug.__name__, marks=marker)


CASES = [
    case(planted.high_watermark_raised_early, 0, LOSS),
    case(planted.truncation_by_high_watermark, 44, LOSS),
    case(planted.joining_the_isr_early, 4, LOSS),
    case(planted.electing_from_outside_the_isr, 11, LOSS),
    case(planted.acks_all_does_not_wait, 5, LOSS),
    case(planted.follower_keeps_no_producer_state, 75, [Invariant.NO_DUPLICATE], keeps_everything),
    case(planted.last_batch_of_a_segment_is_skipped, 6, [Invariant.NO_SKIP], has_small_segments),
    case(planted.marker_before_its_prepare_commits, 0, TORN),
    case(planted.aborts_are_sought_in_one_segment, 6, TORN, has_small_segments),
    case(planted.new_coordinator_drops_prepared_transactions, 3, [Invariant.PROGRESS]),
    case(
        planted.new_leader_tells_of_its_lagging_watermark,
        219,
        [Invariant.MARKS],
        asks_for_the_watermark,
        pytest.mark.full,
    ),
    case(planted.unclean_restart_keeps_its_place, 17, LOSS, loses_pages_as_all_crash),
    case(planted.coordinator_replies_before_the_commit, 0, LOSS + TORN),
    case(
        planted.compaction_forgets_where_epochs_end, 4, [Invariant.EPOCHS_AGREE], compacts_for_long
    ),
    case(
        planted.follower_goes_on_past_a_purge,
        339,
        DELETED_RETURNS,
        compacts_for_long,
        pytest.mark.full,
    ),
    case(planted.compaction_ignores_replication, 339, DELETED_RETURNS, compacts_for_long),
]
_MOST_SEEDS = 150


def first_catch(first_seed, invariants, suits):
    suited = (seed for seed in itertools.count(first_seed) if suits(Plan.of(seed)))
    for seed in itertools.islice(suited, _MOST_SEEDS):
        try:
            run_seed(seed, quiet=True)
        except Violation as violation:
            if violation.invariant in invariants:
                return seed, violation
    pytest.fail(f"none of {_MOST_SEEDS} seeds has caught it")


@pytest.mark.parametrize(("bug", "first_seed", "invariants", "suits"), CASES)
def test_it_is_caught_by_a_seed_that_passes_without_it(bug, first_seed, invariants, suits):
    with pytest.MonkeyPatch.context() as patches:
        bug(patches.setattr)
        seed, violation = first_catch(first_seed, invariants, suits)
    print(f"Seed {seed} catches {bug.__name__}: {violation}")
    run_seed(seed)
