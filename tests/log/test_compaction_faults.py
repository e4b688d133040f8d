"""Cleanings that meet a crash, a failing disk or damage, and random histories against a model."""

from contextlib import suppress
from itertools import count
from random import Random

import pytest

from tests.log.compacting import RETENTION_MS, Compacted
from tests.support.fake_disk import Crash, Fault
from tests.support.fake_log import LOG_PATH
from wirebroker.log.checkpoint import CHECKPOINT_FILE, needs_checkpoint, write_checkpoint
from wirebroker.log.compaction.swap import recover_interrupted_swap
from wirebroker.log.scan import CorruptBatch
from wirebroker.log.steps import SyncFailed, run_blocking


def staged(seed=0):
    """Its cleaning merges segments, rewrites an aborted index and drops an expired tombstone."""
    topic = Compacted({"internal.segment.bytes": 420}, seed)
    topic.write("a=1 b=1 gone=1")
    topic.write("gone")
    topic.clean()
    topic.now_ms += RETENTION_MS
    topic.write_in_transaction("a=draft", producer=1)
    topic.write_in_transaction("b=2 c=1", producer=2)
    topic.roll()
    topic.end(1, commit=False)
    topic.end(2, commit=True)
    for text in ("c=2 d=1", "d=2 e=1", "e", "f=1", "f=2 g=1", "g=2"):
        topic.write(text)
        topic.roll()
    topic.write("h=1")
    run_blocking(write_checkpoint(topic.log))
    return topic


def interrupted_cleanings(fault, seed=0):
    """A log for each file operation of a cleaning, with the fault begun at that operation."""
    for operations in count():
        topic = staged(seed * 1000 + operations)
        topic.disk.plan(fault, after=operations)
        try:
            for turn in topic.turns():
                run_blocking(turn)
        except (Crash, OSError) as error:
            yield topic, error
        else:
            if topic.disk.fault is None:
                assert operations > 50
                return


def check_whole(topic):
    """Nothing is lost, and a further cleaning arrives where an undisturbed one does."""
    topic.check_files()
    assert topic.latest() == LATEST
    assert (topic.log.start_offset, topic.log.end_offset) == (0, 19)
    assert topic.log.producers.last_stable_offset(19) == 19
    topic.clean()
    assert topic.text() == "0:a=1 5:b=2 9:c=2 11:d=2 13:e 15:f=2 17:g=2 18:h=1"


LATEST = staged().latest()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "seed"), [(Fault.KILL, 0), *((Fault.POWER_CUT, seed) for seed in range(3))]
)
def test_kill_in_a_cleaning_or_power_cut_at_every_operation(fault, seed):
    for topic, _ in interrupted_cleanings(fault, seed):
        topic.restart()
        check_whole(topic)


@pytest.mark.slow
def test_a_power_cut_while_a_start_finishes_a_killed_swap_loses_nothing():
    for topic, _ in interrupted_cleanings(Fault.KILL):
        topic.disk.restart()
        topic.disk.plan(Fault.POWER_CUT, after=topic.disk.random.randrange(14))
        with suppress(Crash):
            run_blocking(recover_interrupted_swap(topic.log))
        topic.restart(power_cut=True)
        check_whole(topic)


@pytest.mark.slow
def test_after_a_kill_outside_the_swap_a_start_reads_no_segment():
    outside = 0
    for topic, _ in interrupted_cleanings(Fault.KILL):
        if topic.disk.exists(f"{LOG_PATH}/{CHECKPOINT_FILE}"):
            outside += 1
            topic.disk.bytes_read.clear()
            topic.restart()
            assert not [path for path in topic.disk.bytes_read if path.endswith(".log")]
    assert outside > 20


@pytest.mark.slow
@pytest.mark.parametrize("fault", [Fault.NO_SPACE, Fault.NO_DESCRIPTORS])
def test_a_cleaning_that_runs_short_at_any_operation_leaves_a_working_log(fault):
    for topic, error in interrupted_cleanings(fault):
        assert not isinstance(error, SyncFailed)
        if fault is Fault.NO_DESCRIPTORS:
            topic.disk.heal()
        run_blocking(recover_interrupted_swap(topic.log))  # On a disk that is still full.
        topic.disk.heal()
        assert topic.disk.exists(f"{LOG_PATH}/{CHECKPOINT_FILE}") or needs_checkpoint(topic.log)
        check_whole(topic)
        topic.restart(power_cut=True)
        assert topic.latest() == LATEST


@pytest.mark.slow
@pytest.mark.parametrize("power_cut", [False, True])
def test_a_failed_sync_at_any_point_is_never_trusted(power_cut):
    failures = 0
    for operations in count():
        topic = staged(operations)
        topic.disk.plan(Fault.FAILED_SYNC, after=operations)
        try:
            for turn in topic.turns():
                run_blocking(turn)
        except SyncFailed:
            failures += 1
        else:
            assert not topic.disk.refusals
            break
        topic.restart(power_cut=power_cut)
        check_whole(topic)
    assert failures > 50


def test_an_old_value_goes_only_once_its_replacement_is_durable():
    for seed in range(20):
        topic = Compacted({"internal.segment.bytes": 80}, seed)
        topic.write("a=1")
        run_blocking(write_checkpoint(topic.log))
        topic.write("a=2")
        topic.roll()
        for turn in topic.turns():
            for step in turn:
                if step:
                    step()
                if topic.text() == "1:a=2":
                    break
            if topic.text() == "1:a=2":
                break

        topic.restart(power_cut=True)

        assert topic.text() in ("0:a=1 1:a=2", "1:a=2")


@pytest.mark.parametrize(("byte", "reason"), [(70, "CRC"), (7, "out of order")])
def test_damage_stops_a_cleaning_and_the_files_stay_as_they_were(byte, reason):
    topic = staged()
    path = topic.log.segments[0].path
    damaged = bytearray(topic.disk.contents(path)[path])
    damaged[byte] ^= 0x40
    topic.disk.overwrite(path, damaged)
    before = topic.disk.contents()

    with pytest.raises(CorruptBatch, match=f"{path}, byte 0: .*{reason}"):
        [run_blocking(turn) for turn in topic.turns()]
    run_blocking(recover_interrupted_swap(topic.log))

    assert topic.disk.contents() == before


class History:
    """Random writes to a log, and what a read_committed consumer should make of them."""

    def __init__(self, seed):
        self.random = Random(seed)
        segment_bytes = self.random.choice([150, 400, 2000])
        self.topic = Compacted({"internal.segment.bytes": segment_bytes}, seed)
        self.committed = {}
        self.open = {}

    def write(self):
        random = self.random
        pairs = [
            (random.choice("abcdefgh"), random.choice([None, *map(str, range(4))]))
            for _ in range(random.randint(1, 4))
        ]
        text = " ".join(f"{key}={value or ''}" for key, value in pairs)
        producer = random.choice([-1, 1, 2, 3])
        base = self.topic.write(text, producer=producer, transactional=producer > 1)
        written = self.open.setdefault(producer, {}) if producer > 1 else self.committed
        written.update(enumerate(((k.encode(), v and v.encode()) for k, v in pairs), base))

    def end(self, producer):
        commit, written = self.random.random() < 0.5, self.open.pop(producer, {})
        self.topic.end(producer, commit=commit)
        if commit:
            self.committed |= written

    def check(self):
        pending = {offset for written in self.open.values() for offset in written}
        records = self.topic.records(committed=True)
        seen = {offset: read[:2] for offset, read in records.items() if offset not in pending}
        assert seen.items() <= self.committed.items()
        assert live(seen) == live(self.committed)
        end = self.topic.log.end_offset
        assert self.topic.log.producers.last_stable_offset(end) == min(pending, default=end)
        self.topic.check_files()


def live(records):
    last = {key: (offset, value) for offset, (key, value) in sorted(records.items())}
    return {key: found for key, found in last.items() if found[1] is not None}


@pytest.mark.parametrize("seed", range(12))
def test_no_history_loses_a_value_revives_a_key_or_shows_an_aborted_record(seed):
    history = History(seed)
    topic, random = history.topic, history.random
    for _ in range(12):
        for _ in range(random.randint(1, 6)):
            history.write()
            if random.random() < 0.5:
                history.end(random.choice([2, 3]))
        if random.random() < 0.3:
            topic.forget_producers()
        topic.now_ms += random.choice([0, RETENTION_MS])
        for turn in topic.turns(random.choice([100, 2**20])):
            run_blocking(turn)
            if random.random() < 0.05:
                history.write()
        history.check()
        if random.random() < 0.4:
            topic.restart(without_checkpoint=random.random() < 0.5)
            history.check()

    for producer in list(history.open):
        history.end(producer)
    topic.clean()
    topic.clean_later(RETENTION_MS)

    remaining = {read.key: (offset, read.value) for offset, read in topic.records().items()}
    assert len(remaining) == len(topic.records())
    assert remaining == live(history.committed) | {b"other": (topic.log.end_offset - 1, b"x")}
