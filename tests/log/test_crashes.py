"""Every fault at every file operation of a log's life, and of its recovery."""

from contextlib import suppress
from itertools import count

import pytest

from tests.log.model import ABORT, COMMIT, IDEMPOTENT, PLAIN, TRANSACTIONAL, Model
from tests.support.fake_disk import Crash, FakeDisk, Fault
from tests.support.fake_log import DATA_DIR, LOG_PATH, PARTITION, open_log
from wirebroker.log import retention
from wirebroker.log.checkpoint import sync_log, write_checkpoint, write_start_offset
from wirebroker.log.steps import run_blocking
from wirebroker.protocol.errors import ApiError, ErrorCode

pytestmark = pytest.mark.slow

CONFIGS = {"internal.segment.bytes": 330, "index.interval.bytes": 50, "retention.ms": 1000}
QUICK = pytest.param(range(2), id="quick")
WIDE = pytest.param(range(2, 12), id="wide", marks=pytest.mark.full)


class Life:
    """A log on its disk beside its model. Each action notes what it promises, once it has ended."""

    def __init__(self, seed):
        self.disk, self.model = FakeDisk(seed), Model()
        self.log = open_log(self.disk, CONFIGS)
        self.checkpointed = 0

    def append(self, kind, timestamp):
        self.model.epoch = max(self.model.epoch, timestamp // 3)
        try:
            self.model.append(self.log, kind, count=1 + timestamp % 2, timestamp=timestamp)
        except ApiError:
            self.model.forget_last()
            raise

    def sync(self):
        self._run(sync_log(self.log))
        self.model.synced = self.model.end

    def checkpoint(self):
        if self.log.segments:
            self._run(write_checkpoint(self.log))
            self.checkpointed = self.model.synced = self.model.end

    def move_start(self, short_of_end):
        offset = max(self.model.end - short_of_end, self.model.start)
        self.model.greatest_start = max(offset, self.model.greatest_start)
        self._run(write_start_offset(self.log, offset))
        self.model.start = offset

    def expire(self, before):
        model = self.model
        kept = (e.offset for e in model.entries if e.timestamp >= before)
        model.greatest_start = max(next(kept, model.end), model.greatest_start)
        try:
            self._run(
                retention.delete_old_segments(self.log, model.end, before + CONFIGS["retention.ms"])
            )
        finally:
            assert model.start <= self.log.start_offset <= model.greatest_start
            model.start = self.log.start_offset

    def _run(self, steps):
        try:
            run_blocking(steps)
        except OSError as error:
            raise self.log.directory.storage_error(error) from None

    def play(self, story):
        for action, *arguments in story:
            action(self, *arguments)

    def reopen(self, *, power_cut=False):
        self.disk.restart(power_cut=power_cut)
        self.log = open_log(self.disk, CONFIGS)
        self.model.follow_crash(self.log)

    def carry_on(self):
        """What it promises from here on must hold as well."""
        self.play([*appends(20, 22), (Life.sync,), *appends(22, 23)])
        self.reopen(power_cut=True)


def appends(first, end):
    kinds = [TRANSACTIONAL, IDEMPOTENT, ABORT, TRANSACTIONAL, PLAIN, IDEMPOTENT, COMMIT]
    return [(Life.append, kinds[time % len(kinds)], time) for time in range(first, end)]


STORIES = {
    "rolls": appends(0, 9),
    "syncs": [step for append in appends(0, 7) for step in (append, (Life.sync,))],
    "checkpoints": [
        *(*appends(0, 3), (Life.checkpoint,), *appends(3, 10), (Life.checkpoint,)),
        *appends(10, 12),
    ],
    "start": [*appends(0, 6), (Life.move_start, 2), *appends(6, 8), (Life.move_start, 0)],
    "retention": [
        *(*appends(0, 4), (Life.checkpoint,), *appends(4, 11), (Life.expire, 9)),
        *(*appends(11, 12), (Life.move_start, 0), (Life.expire, 99)),
    ],
    "retention_alone": [*appends(0, 11), (Life.expire, 99), *appends(11, 12)],
}
every_story = pytest.mark.parametrize("story", STORIES.values(), ids=STORIES.keys())
every_seed = pytest.mark.parametrize("seeds", [QUICK, WIDE])


def at_every_operation(story, fault, seeds):
    """A new life for each, with the fault planned."""
    rehearsal = Life(0)
    before = len(rehearsal.disk.operations)
    rehearsal.play(story)
    operations = rehearsal.disk.operations[before:]
    for seed in seeds:
        for after, operation in enumerate([*operations, "the end"]):
            if fault is not Fault.FAILED_SYNC or operation[0].startswith("sync"):
                print(f"seed {seed}: {fault.name} at operation {after}, {operation}")
                life = Life(seed * 1000 + after)
                life.disk.plan(fault, after)
                yield life


@every_story
@every_seed
def test_a_power_cut_leaves_a_prefix_with_all_that_was_synced(story, seeds):
    for life in at_every_operation(story, Fault.POWER_CUT, seeds):
        with suppress(Crash):
            life.play(story)
        life.reopen(power_cut=True)
        assert life.log.recovery_point >= life.checkpointed
        life.carry_on()


@every_story
@every_seed
def test_a_kill_loses_nothing_acknowledged(story, seeds):
    for life in at_every_operation(story, Fault.KILL, seeds):
        with suppress(Crash):
            life.play(story)
        acknowledged = life.log.end_offset
        life.reopen()
        assert life.log.end_offset == acknowledged
        if life.disk.random.random() < 0.5:
            life.reopen(power_cut=True)  # What the killed run left unsynced is unsynced still.
        life.carry_on()


@every_story
@every_seed
@pytest.mark.parametrize("fault", [Fault.NO_SPACE, Fault.NO_DESCRIPTORS], ids=lambda f: f.name)
def test_a_shortage_refuses_writes_and_then_passes_without_a_restart(story, seeds, fault):
    for life in at_every_operation(story, fault, seeds[: len(seeds) // 2]):
        for step in story:
            try:
                life.play([step])
            except ApiError as error:
                refusal = error.code
            else:
                continue
            assert (refusal, life.log.directory.failure) == (ErrorCode.KAFKA_STORAGE_ERROR, None)
            if fault is Fault.NO_SPACE:
                life.model.check(life.log)
            life.disk.heal()
            life.play([step])
        life.disk.heal()
        life.model.check(life.log)
        life.carry_on()


@every_story
@every_seed
def test_a_kill_on_a_full_disk_does_not_stop_the_next_start(story, seeds):
    for life in at_every_operation(story, Fault.KILL, seeds[: len(seeds) // 2]):
        with suppress(Crash):
            life.play(story)
        life.disk.restart()
        life.disk.plan(Fault.NO_SPACE)
        life.log = open_log(life.disk, CONFIGS)
        life.model.follow_crash(life.log)
        life.disk.heal()
        life.carry_on()


@pytest.mark.parametrize("name", [name for name in STORIES if name != "rolls"])
@every_seed
def test_a_failed_sync_takes_the_directory_offline_and_promises_nothing(name, seeds):
    for life in at_every_operation(STORIES[name], Fault.FAILED_SYNC, seeds):
        with pytest.raises(ApiError, match="Input/output error"):
            life.play(STORIES[name])
        with pytest.raises(ApiError, match="offline"):
            life.log.directory.check_online()
        syncs = [each for each in life.disk.operations if each[0].startswith("sync")]
        assert life.disk.operations[-1] is syncs[-1]
        life.reopen(power_cut=True)
        life.carry_on()


@pytest.mark.parametrize("fault", list(Fault), ids=lambda fault: fault.name)
@pytest.mark.parametrize("name", ["checkpoints", "retention"])
@every_seed
def test_a_second_fault_during_recovery_costs_nothing_more(name, fault, seeds):
    story = [*STORIES[name], *appends(12, 19)]
    for seed in seeds:
        for after in count():
            print(f"seed {seed}: {fault.name} at operation {after}")
            life = Life(seed)
            life.play(story)
            life.disk.restart(power_cut=True)
            life.disk.random.seed(seed * 1000 + after)
            begun = len(life.disk.operations)
            life.disk.plan(fault, after)
            with suppress(Crash, OSError):  # An OSError is from opening the directory.
                open_log(life.disk, CONFIGS)
            if life.disk.fault is None and len(life.disk.operations) - begun <= after:
                break
            life.reopen()
            life.carry_on()


@every_seed
def test_bytes_that_are_being_set_aside_survive_a_power_cut(seeds):
    for seed in seeds:
        for after in count():
            life = Life(seed * 1000 + after)
            life.play([*appends(0, 9), (Life.sync,)])
            disk, damaged = life.disk, life.log.segments[1]
            disk.overwrite(damaged.path, b"?" + disk.contents()[damaged.path][1:])
            doomed = [disk.contents()[segment.path] for segment in life.log.segments[1:]]
            disk.restart()
            disk.plan(Fault.POWER_CUT, after)
            with suppress(Crash):
                open_log(disk, CONFIGS)
            had_ended = disk.fault is None
            life.model.synced = damaged.base_offset
            life.reopen(power_cut=True)
            assert life.log.end_offset == damaged.base_offset
            assert set(doomed) <= set(disk.contents(f"{DATA_DIR}/set-aside").values())
            if had_ended:
                break


def test_a_failed_append_that_a_power_cut_brings_back_costs_no_later_segment():
    revivals = 0
    for seed in range(30):
        life = Life(seed)
        life.play([*appends(0, 1), (Life.sync,)])
        life.disk.plan(Fault.NO_SPACE)
        with pytest.raises(ApiError):
            life.play(appends(1, 2))
        life.disk.heal()
        life.log.roll(0)
        life.play([*appends(1, 3), (Life.sync,)])
        life.reopen(power_cut=True)
        revivals += life.disk.exists(f"{DATA_DIR}/set-aside")
    assert revivals


def test_a_failed_roll_leaves_the_checkpoint_usable():
    life = Life(0)
    life.play([*appends(0, 9), (Life.checkpoint,)])
    life.disk.plan(Fault.NO_SPACE)
    with pytest.raises(OSError, match="No space"):
        life.log.roll(0)
    life.reopen()
    assert life.log.recovery_point == life.model.end


def test_retention_frees_a_full_disk():
    life = Life(0)
    life.play(appends(0, 11))
    active = life.log.segments[-1]
    life.disk.plan(Fault.NO_SPACE)
    life.expire(99)
    assert [path for path in life.disk.contents() if path.endswith(".log")] == [active.path]
    life.reopen(power_cut=True)
    assert life.log.start_offset == active.base_offset


@pytest.mark.parametrize("fault", list(Fault), ids=lambda fault: fault.name)
@every_seed
def test_a_deleted_partition_never_shows_through_its_successor(fault, seeds):
    new_id = bytes(16)
    for seed in seeds:
        for after in count():
            life, successor = Life(seed * 1000 + after), Model()
            life.play(STORIES["checkpoints"])
            disk, directory = life.disk, life.log.directory
            begun = len(disk.operations)
            disk.plan(fault, after)
            with suppress(Crash, OSError, ApiError):
                life.log.close()
                directory.delete_partition(PARTITION)
                log = open_log(disk, CONFIGS, topic_id=new_id, directory=directory)
                successor.append(log)
                run_blocking(directory.remove_deleted())
                run_blocking(sync_log(log))
                successor.synced = successor.end
            if disk.fault is None and len(disk.operations) - begun <= after:
                break
            disk.restart(power_cut=fault is not Fault.KILL)
            log = open_log(disk, CONFIGS, topic_id=new_id)
            successor.follow_crash(log)
            run_blocking(log.directory.remove_deleted())
            kept = (LOG_PATH, f"{DATA_DIR}/set-aside", f"{DATA_DIR}/meta", f"{DATA_DIR}/.lock")
            assert all(path.startswith(kept) for path in disk.contents())
