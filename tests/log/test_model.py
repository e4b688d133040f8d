"""Any order of things that can happen to a log, against a plain list."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.log.model import KINDS, Model
from tests.support.fake_disk import FakeDisk, Fault
from tests.support.fake_log import open_log
from wirebroker.log import retention
from wirebroker.log.checkpoint import (
    needs_checkpoint,
    sync_log,
    write_checkpoint,
    write_start_offset,
)
from wirebroker.log.compaction.cleaner import clean
from wirebroker.log.steps import run_blocking
from wirebroker.protocol.errors import ApiError

RETENTION_MS = 1000
TIMES = st.integers(0, 12)
APPENDS = st.tuples(st.sampled_from(KINDS), st.integers(0, 1), st.integers(1, 3), TIMES)


class LogAgainstList(RuleBasedStateMachine):
    @initialize(
        seed=st.integers(0, 2**16),
        segment_bytes=st.sampled_from([300, 700, 2000]),
        index_interval=st.sampled_from([0, 150, 4096]),
    )
    def begin(self, seed, segment_bytes, index_interval):
        self.configs = {
            "cleanup.policy": "compact,delete",
            "internal.segment.bytes": segment_bytes,
            "index.interval.bytes": index_interval,
            "retention.ms": RETENTION_MS,
        }
        self.disk, self.model = FakeDisk(seed), Model()
        self.log = open_log(self.disk, self.configs)

    @rule(appends=st.lists(APPENDS, min_size=1, max_size=6), is_new_leader=st.booleans())
    def append(self, appends, is_new_leader):
        self.model.epoch += is_new_leader
        for kind, producer, count, timestamp in appends:
            self.model.append(self.log, kind, producer=producer, count=count, timestamp=timestamp)

    @rule(kind=st.sampled_from(KINDS))
    def append_to_a_full_disk(self, kind):
        self.disk.plan(Fault.NO_SPACE)
        with pytest.raises(ApiError, match="No space"):
            self.model.append(self.log, kind)
        self.model.forget_last()
        self.disk.heal()

    @precondition(lambda self: self.log.segments and self.log.segments[-1].size)
    @rule()
    def roll(self):
        self.log.roll(0)

    @rule()
    def sync(self):
        run_blocking(sync_log(self.log))
        self.model.synced = self.model.end

    @rule()
    def checkpoint(self):
        if needs_checkpoint(self.log):
            run_blocking(write_checkpoint(self.log))
        self.model.synced = self.model.end
        for segment in self.log.segments[:-1]:
            segment.unload_indexes()

    @rule(distance=st.integers(0, 8))
    def move_start(self, distance):
        offset = min(self.model.start + distance, self.model.end)
        run_blocking(write_start_offset(self.log, offset))
        self.model.start = self.model.greatest_start = offset

    @rule(before=TIMES)
    def expire(self, before):
        model = self.model
        bases = [segment.base_offset for segment in self.log.segments]
        young = (offset for offset, time, _ in model.records() if time >= before)
        oldest_young = next(young, model.end)
        run_blocking(retention.delete_old_segments(self.log, model.end, before + RETENTION_MS))
        start = self.log.start_offset
        assert start == model.start or start in [*bases, model.end]
        assert model.start <= start <= oldest_young
        model.start = model.greatest_start = start

    @precondition(lambda self: len(self.log.segments) > 1)
    @rule()
    def compact(self):
        stable = min(self.model.transactions()[1].values(), default=self.model.end)
        end = max((s.base_offset for s in self.log.segments if s.base_offset <= stable), default=0)
        if end > self.model.start:
            for turn in clean(self.log, range(self.model.start, end), 2**16, 0):
                run_blocking(turn)
            self.model.compact(end)

    @rule(ending=st.sampled_from(["stop", "kill", "power cut"]))
    def reopen(self, ending):
        end = self.model.end
        if ending == "stop":
            self.checkpoint()
        self.disk.restart(power_cut=ending != "kill")
        self.log = open_log(self.disk, self.configs)
        self.model.follow_crash(self.log)
        assert self.model.end == end or ending == "power cut"

    @invariant()
    def agrees_with_the_list(self):
        self.model.check(self.log)


@pytest.mark.parametrize(
    "examples",
    [pytest.param(60, marks=pytest.mark.slow), pytest.param(1000, marks=pytest.mark.full)],
)
def test_the_log_agrees_with_a_plain_list(examples):
    run_state_machine_as_test(
        LogAgainstList, settings=settings(max_examples=examples, stateful_step_count=30)
    )
