"""When offsets and groups go, and which of two writes of an offset wins."""

import pytest

from tests.coordinator.stage import Stage
from wirebroker.metadata.image import TopicRemoved

RETENTION_MS, CHECK_MS = 60_000, 1000
LONG_MS = 1_000_000


@pytest.fixture
def stage():
    return Stage({"offsets.retention.minutes": 1, "offsets.retention.check.interval.ms": CHECK_MS})


def test_without_members_each_offset_expires_by_its_own_commit_and_then_the_group_goes(stage):
    stage.commit(1)
    stage.pass_time(CHECK_MS)
    stage.commit(2, "refunds")
    stage.pass_time(RETENTION_MS - CHECK_MS - 1)
    assert stage.offset() == 1
    stage.pass_time(1)
    assert (stage.offset(), stage.offset("refunds")) == (None, 2)
    stage.pass_time(CHECK_MS)
    assert stage.shard.groups == {}
    stage.crash()
    assert stage.shard.groups == {}


def test_a_live_group_loses_only_the_offsets_of_topics_it_no_longer_reads(stage):
    (member,) = stage.settle(None, session_ms=LONG_MS)
    stage.commit(1, by=member)
    stage.commit(2, "refunds", by=member)
    stage.pass_time(RETENTION_MS)
    assert (stage.offset(), stage.offset("refunds")) == (1, None)


@pytest.mark.parametrize("terms", [{"protocol_type": "connect"}, {"protocols": {"range": b"?"}}])
def test_a_live_group_whose_topics_are_unknown_loses_nothing(stage, terms):
    (member,) = stage.settle(None, session_ms=LONG_MS, **terms)
    stage.commit(2, "refunds", by=member)
    stage.pass_time(2 * RETENTION_MS)
    assert stage.offset("refunds") == 2


def test_retention_runs_from_when_the_group_emptied_also_across_a_crash(stage):
    (member,) = stage.settle(None, session_ms=LONG_MS)
    stage.commit(1, by=member)
    stage.pass_time(2 * RETENTION_MS)
    stage.leave(member)
    stage.pass_time(RETENTION_MS // 2)
    stage.crash()
    stage.pass_time(RETENTION_MS // 2 - 1)
    assert stage.offset() == 1
    stage.pass_time(1)
    assert (stage.offset(), stage.shard.groups) == (None, {})


@pytest.mark.parametrize("lifetime_ms", [5 * CHECK_MS, 2 * RETENTION_MS])
def test_a_commits_own_retention_overrides_the_brokers(stage, lifetime_ms):
    stage.commit(1, expiry_ms=stage.clock.now_ms + lifetime_ms)
    stage.crash()
    stage.pass_time(lifetime_ms - 1)
    assert stage.offset() == 1
    stage.pass_time(1)
    assert stage.offset() is None


def test_an_open_transaction_holds_off_expiry(stage):
    stage.commit(1)
    stage.commit(2, txn=7)
    stage.pass_time(2 * RETENTION_MS)
    assert (stage.offset(), stage.is_pending()) == (1, True)
    stage.end_transaction(7, committed=False)
    stage.pass_time(CHECK_MS)
    assert stage.shard.groups == {}


@pytest.mark.parametrize("crashes", [False, True])
def test_the_later_write_wins_whichever_commits_first(stage, crashes):
    stage.commit(1, txn=7)
    stage.commit(2)
    stage.commit(3, "refunds", txn=7)
    stage.commit(4, "refunds", txn=8)
    if crashes:
        stage.crash()
    stage.end_transaction(8, committed=True)
    assert stage.is_pending("refunds")
    stage.end_transaction(7, committed=True)
    assert (stage.offset(), stage.offset("refunds"), stage.is_pending()) == (2, 4, False)


@pytest.mark.parametrize("expiry_ms", [-1, 2**62])
def test_a_topic_deleted_just_before_a_crash_loses_its_offsets(stage, expiry_ms):
    stage.commit(1, expiry_ms=expiry_ms)
    stage.commit(2, "refunds", expiry_ms=expiry_ms)
    stage.crash(TopicRemoved("orders"))
    stage.create_topic("orders")
    assert (stage.offset(), stage.offset("refunds"), stage.shard.offsets.count) == (None, 2, 1)
    stage.change_metadata(TopicRemoved("refunds"), stage.new_topic("refunds"))
    assert stage.shard.offsets.count == 0


def test_a_topic_made_again_during_a_crash_does_not_inherit_offsets(stage):
    stage.commit(1)
    stage.commit(2, txn=7)
    stage.crash(TopicRemoved("orders"), stage.new_topic("orders"))
    stage.end_transaction(7, committed=True)
    assert (stage.offset(), stage.shard.offsets.count) == (None, 0)


def test_a_sweep_spares_what_was_committed_to_the_new_topic_meanwhile(stage):
    stage.commit(1, indexes=range(500))
    stage.change_metadata(TopicRemoved("orders"), stage.new_topic("orders"))
    assert stage.shard.offsets.count > 400
    assert stage.offset(index=499) is None
    stage.commit(2, indexes=[498])
    stage.commit(3, indexes=[499], txn=7)
    stage.pass_time(0)
    stage.end_transaction(7, committed=True)
    assert [stage.offset(index=index) for index in (498, 499)] == [2, 3]
    assert stage.shard.offsets.count == 2


@pytest.mark.parametrize("group_id", ["g", "g" * 30_000], ids=["short id", "long id"])
@pytest.mark.parametrize("way", ["expiry", "topic deleted", "group deleted"])
def test_many_offsets_go_in_small_batches(stage, way, group_id):
    for start in range(0, 200, 20):
        stage.commit(1, indexes=range(start, start + 20), group_id=group_id)
    log = stage.replica.log
    before = log.end_offset
    if way == "topic deleted":
        stage.delete_topic("orders")
    while way == "group deleted" and not stage.hosted.apply(stage.shard.delete_group(group_id)):
        pass
    stage.pass_time(RETENTION_MS if way == "expiry" else 0)
    headers = [batch.header for batch in log.batches(before)]
    assert stage.shard.offsets.count == 0
    assert max(header.record_count for header in headers) <= 64
    assert max(header.size for header in headers) <= 64 * 1024
