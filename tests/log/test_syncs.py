"""What each fsync outside an append's own path is for. `skipped_syncs` shows that none is spare."""

import logging
from contextlib import suppress
from dataclasses import replace
from itertools import count
from random import Random

import pytest

from tests.log import skipped_syncs
from tests.log.compacting import Compacted, build
from tests.log.test_crashes import CONFIGS, Life, appends
from tests.support.fake_disk import Crash, Fault
from tests.support.fake_log import DATA_DIR, LOG_PATH, PARTITION, TOPIC_ID, open_log
from wirebroker.log import checkpoint
from wirebroker.log.compaction import rewrite
from wirebroker.log.directory import LogDirectory
from wirebroker.log.future_log import FutureLog
from wirebroker.log.log import TOPIC_ID_FILE
from wirebroker.log.open_files import OpenFileCache
from wirebroker.log.purge_offset import reset_purge_offset
from wirebroker.log.steps import run_blocking
from wirebroker.log.truncation import truncate
from wirebroker.records.batch import Batch

pytestmark = pytest.mark.slow

SEEDS = range(24)
CHECKPOINT = f"{LOG_PATH}/{checkpoint.CHECKPOINT_FILE}"


def lives(*story):
    for seed in SEEDS:
        print(f"seed {seed}")
        life = Life(seed)
        life.play([*appends(0, 9), *story])
        yield life


def remove_durably(disk, suffix):
    for path in disk.contents(LOG_PATH):
        if path.endswith(suffix):
            disk.remove(path)
    disk.sync_directory(LOG_PATH)


def damage(life, segment):
    life.disk.overwrite(segment.path, b"?" + life.disk.contents()[segment.path][1:])
    life.model.synced = segment.base_offset


def test_a_tail_that_recovery_has_cut_off_stays_cut_off_and_set_aside():
    for life in lives((Life.sync,)):
        disk, path = life.disk, life.log.segments[-1].path
        whole = disk.contents()[path]
        disk.overwrite(path, whole + b"junk" * 50)
        life.reopen()
        disk.restart(power_cut=True)
        assert disk.contents()[path] == whole
        assert [*disk.contents(f"{DATA_DIR}/set-aside").values()] == [b"junk" * 50]


def test_a_snapshot_from_beyond_a_cut_does_not_come_back():
    for life in lives((Life.sync,)):
        damage(life, life.log.segments[1])
        life.reopen()
        life.disk.restart(power_cut=True)
        assert max(checkpoint.list_file_offsets(life.log, ".snapshot")) == life.model.end


def test_a_checkpoint_that_was_rejected_does_not_come_back():
    for life in lives((Life.checkpoint,)):
        remove_durably(life.disk, f"{life.model.end}.snapshot")
        life.reopen()
        life.disk.restart(power_cut=True)
        assert not life.disk.exists(CHECKPOINT)


def test_producers_outlive_segments_that_a_start_deletes_just_after_rebuilding_their_snapshot():
    for life in lives((Life.sync,)):
        start = life.model.start = life.model.greatest_start = life.log.segments[1].base_offset
        run_blocking(checkpoint.write_start_offset(life.log, start))
        remove_durably(life.disk, ".snapshot")
        life.reopen()
        life.reopen()
        assert life.log.segments[0].base_offset == start
        life.reopen(power_cut=True)


def test_a_restored_start_offset_lasts_without_the_checkpoint():
    for life in lives((Life.expire, 5), (Life.checkpoint,)):
        remove_durably(life.disk, ".start")
        life.reopen()
        life.disk.restart(power_cut=True)
        remove_durably(life.disk, CHECKPOINT)
        life.reopen()
        assert life.log.segments[0].base_offset > 0


def test_a_restored_topic_id_keeps_the_log_from_a_recreated_topic():
    for life in lives((Life.checkpoint,)):
        remove_durably(life.disk, TOPIC_ID_FILE)
        life.reopen()
        life.disk.restart(power_cut=True)
        assert open_log(life.disk, CONFIGS, topic_id=bytes(16)).end_offset == 0


@pytest.mark.parametrize("is_committed", [False, True], ids=["in place", "into a new file"])
def test_a_power_cut_in_a_truncation_leaves_a_prefix_and_no_damage(is_committed, caplog):
    for seed in range(6):
        for after in count():
            print(f"seed {seed}: operation {after}")
            life = Life(seed * 1000 + after)
            life.play([*appends(0, 13), (Life.checkpoint,)])
            first_dropped = next(
                entry.offset
                for entry in life.model.entries
                if entry.offset > life.log.segments[-2].base_offset
            )
            life.model.synced = first_dropped
            life.disk.plan(Fault.POWER_CUT, after)
            with suppress(Crash):
                run_blocking(truncate(life.log, first_dropped, life.model.end * is_committed, 0))
            had_ended = life.disk.fault is None
            life.reopen(power_cut=True)
            assert not [each for each in caplog.records if each.levelno >= logging.ERROR]
            aside = life.disk.contents().keys() - life.disk.contents(LOG_PATH).keys()
            assert not [path for path in aside if path.endswith(".log")]
            if had_ended:
                assert life.log.end_offset == first_dropped
                break


def test_a_sealed_copy_in_another_directory_is_whole():
    for life in lives((Life.checkpoint,)):
        disk = life.disk
        target = LogDirectory(disk, OpenFileCache(disk, 8), "/other", Random(0))
        run_blocking(target.ensure_formatted("cluster", 1))
        copy = FutureLog(life.log, target)
        life.log.close()
        for name in run_blocking(copy.outdated_files()):
            run_blocking(copy.copy_file(name, 2**20))
        run_blocking(copy.finish())
        written = [*disk.contents(LOG_PATH).values()]
        disk.restart(power_cut=True)
        arrived = disk.contents(target.future_path_of(PARTITION, TOPIC_ID))
        assert [*arrived.values()] == written


def test_a_deleted_partition_does_not_come_back_without_some_of_its_files():
    for life in lives((Life.checkpoint,)):
        life.log.close()
        life.log.directory.delete_partition(PARTITION)
        run_blocking(life.log.directory.remove_deleted())
        life.disk.restart(power_cut=True)
        assert not life.disk.exists(LOG_PATH)


def test_a_gap_that_a_follower_copied_is_not_taken_for_damage():
    for seed in SEEDS:
        stored = Compacted(seed=seed)
        stored.write("a=1")
        run_blocking(checkpoint.write_checkpoint(stored.log))
        batch = build([(b"b", b"2")])
        data = memoryview((5).to_bytes(8) + batch.data[8:])
        stored.log.append_as_follower(Batch(replace(batch.header, base_offset=5), data), 0)
        run_blocking(checkpoint.sync_log(stored.log))
        stored.restart(power_cut=True)
        assert stored.text() == "0:a=1 5:b=2"


def test_a_follower_remembers_its_leaders_purge_offset():
    for seed in SEEDS:
        stored = Compacted(seed=seed)
        stored.write("a=1 b=2 c=3")
        run_blocking(checkpoint.write_checkpoint(stored.log))
        reset_purge_offset(stored.log, 2, 0)
        stored.restart(power_cut=True)
        assert stored.log.purge_offset == 2


def test_a_start_after_a_cleaning_reads_no_segment():
    for seed in SEEDS:
        stored = Compacted(seed=seed)
        stored.write_in_transaction("a=1", producer=7)
        stored.end(7, commit=False)
        stored.write("b=1")
        stored.roll()
        stored.write("b=2")
        stored.roll()
        stored.write("c=1")
        run_blocking(checkpoint.write_checkpoint(stored.log))
        for turn in stored.turns():
            run_blocking(turn)
        stored.disk.bytes_read.clear()
        stored.restart(power_cut=True)
        assert len(stored.log.segments[0].transaction_index) == 1
        assert not [path for path in stored.disk.bytes_read if path.endswith(".log")]


def test_a_long_cleaning_syncs_as_it_goes_so_that_no_sync_is_long(monkeypatch):
    monkeypatch.setattr(rewrite, "_SYNC_EVERY_BYTES", 1)
    stored = Compacted()
    for key in "abcdd":
        stored.write(f"{key}=1")
        stored.roll()
    stored.clean()
    cleaned = [name for name, path in stored.disk.operations if path.endswith(".cleaned")]
    assert cleaned.count("append") > 3
    assert "append append append" not in " ".join(cleaned)


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_some_test_fails_without_each_sync():
    catchers = dict(skipped_syncs.catchers(skipped_syncs.call_sites()))
    assert catchers
    assert [site for site, test in catchers.items() if test is None] == []
