"""The simulator's share group notices real bugs, or its passing would prove nothing."""

import pytest

from tests.support.simulator.history import Violation
from tests.support.simulator.plan import OtherGroup, Plan
from tests.support.simulator.run import run_seed
from wirebroker.share.in_flight_records import InFlightRecords
from wirebroker.share.persisted_state import PersistedState
from wirebroker.share.state_batches import RecordState

pytestmark = [pytest.mark.slow, pytest.mark.full]


def verdicts_are_not_stored(patch):
    with_update = PersistedState.with_update

    def without_verdicts(self, update):
        return with_update(self, update)._replace(start_offset=self.start_offset, state_batches=())

    patch(PersistedState, "with_update", without_verdicts)


def a_release_archives(patch):
    patch(InFlightRecords, "_release", lambda self, span: self._change(span, RecordState.ARCHIVED))


@pytest.mark.parametrize(
    ("plant", "complaint"),
    [(verdicts_are_not_stored, "delivers accepted"), (a_release_archives, "has passed")],
)
def test_a_planted_bug_is_found(monkeypatch, plant, complaint):
    def run_seeds():
        for seed in range(300):
            if Plan.of(seed).other_group is OtherGroup.SHARE:
                run_seed(seed, quiet=True)

    plant(monkeypatch.setattr)
    with pytest.raises(Violation, match=complaint):
        run_seeds()
