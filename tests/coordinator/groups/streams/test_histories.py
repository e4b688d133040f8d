"""Seeded lives of a group, with lost replies, slow members, full disks, crashes and compaction."""

from collections import Counter
from contextlib import suppress
from random import Random

import pytest

from tests.coordinator.groups.streams.stage import SESSION_MS, StreamsStage, Thread
from wirebroker.config.settings import Settings
from wirebroker.coordinator.groups.capacity import GroupLimits
from wirebroker.coordinator.groups.shard import SERDE, GroupShard
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.record import read_records

_DROPPED = (ErrorCode.FENCED_MEMBER_EPOCH, ErrorCode.UNKNOWN_MEMBER_ID)


def beat(thread, **how):
    try:
        thread.beat(**how)
    except ApiError as error:
        if error.code not in _DROPPED:
            raise
        thread.join()


def check_ownership(stage, threads):
    live = [thread for thread in threads if thread.id in stage.group.members]
    assert max(Counter(t for each in live for t in each.owned.active).values(), default=1) == 1
    opened = Counter((each.process, t) for each in live for role in each.owned for t in role)
    assert max(opened.values(), default=1) == 1


def stored_state(group):
    members = {member.id: (member.metadata, member.current) for member in group.members}
    holders = {
        task: (group.members.active_processes(task), sorted(group.members.standby_processes(task)))
        for target in group.target_assignments.values()
        for task in target.active
    }
    epochs = group.epoch, group.assignment_epoch, group.assignment_timestamp_ms
    return (
        epochs,
        group.assignment_inputs,
        group.topology.subtopologies,
        members,
        group.target_assignments,
        holders,
    )


def load_compacted(stage, random):
    """As a cleaner leaves the log that has come part of the way, with or without tombstones."""
    log = [(r[2], r[3]) for batch in stage.replica.log.batches(0) for r in read_records(batch)]
    cleaned, keeps_tombstones = random.randint(0, len(log)), random.random() < 0.5
    last = {key: offset for offset, (key, _) in enumerate(log[:cleaned])}
    shard = GroupShard(Settings({}), stage.clock, random, GroupLimits())
    for offset, (key, value) in enumerate(log):
        if offset >= cleaned or (last[key] == offset and (value or keeps_tombstones)):
            shard.replay(SERDE.decode(key, value), offset, -1)
    shard.on_loaded()
    shard.on_metadata_update(stage.image)
    return shard


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.full) for n in range(4, 100))]
)
def test_no_task_is_open_twice_and_every_task_ends_up_running(seed):
    random = Random(seed)
    width = random.randint(1, 4)
    stage = StreamsStage(partitions=width)
    threads = [Thread(stage, name) for name in ("a1", "a2", "b1", "b2", "c1")]
    threads[0].join()
    for _ in range(150):
        thread, roll = random.choice(threads), random.random()
        if thread.id not in stage.group.members:
            thread.join()
        elif roll < 0.08:
            thread.leave()
        elif roll < 0.11:
            stage.configure("num.standby.replicas", random.randint(0, 2))
        elif roll < 0.13:
            width += 1
            for name in ("clicks", "shuffle", "counts"):
                stage.widen(name, width)
        elif roll < 0.15:
            before = stored_state(stage.group), stage.member_bytes
            stage.crash()
            assert (stored_state(stage.group), stage.member_bytes) == before
        elif roll < 0.2:
            stage.pass_time(random.randrange(SESSION_MS // 2))
        elif roll < 0.25:
            stage.fill_disk()
            with suppress(ApiError):
                thread.beat()
            stage.disk.heal()
        else:
            beat(thread, lets_go=random.random() < 0.7, hears=random.random() < 0.85)
        check_ownership(stage, threads)

    for thread in threads:
        if thread.id not in stage.group.members:
            thread.join()
    for thread in threads * 6:
        beat(thread)
        check_ownership(stage, threads)
    assert stage.state == "Stable"
    assert {thread.id: thread.owned for thread in threads} == stage.group.target_assignments
    assert sum(len(thread.owned.active) for thread in threads) == 2 * width
    assert stored_state(load_compacted(stage, random).groups["g"]) == stored_state(stage.group)

    for thread in threads:
        thread.leave()
    assert not stage.group.target_assignments
    stage.hosted.apply(stage.shard.delete_group("g"))
    assert (stage.member_bytes, load_compacted(stage, random).groups) == (0, {})
