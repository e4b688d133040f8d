"""Offsets in a transaction, when their partition changes owner (KIP-447)."""

import uuid

from compat_tests.harness.waiting import settled
from tests.txn.producers import RawProducer, both_protocols, new_topic
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    find_coordinator,
    join_group,
    leave_group,
    offset_fetch,
    sync_group,
    txn_offset_commit,
)


def join(client, group):
    """The generation and the member id."""
    request = join_group.Request(
        group_id=group,
        session_timeout_ms=60_000,
        rebalance_timeout_ms=60_000,
        protocol_type="consumer",
        protocols=[join_group.JoinGroupRequestProtocol("range", b"")],
    )
    joined = client.call(request, 3)
    synced = client.call(sync_group.Request(group, joined.generation_id, joined.member_id), 3)
    assert joined.error_code == synced.error_code == 0
    return joined.generation_id, joined.member_id


def commit(producer, group, member, topic, offset):
    assert producer.bumps or producer.add_offsets(group) == 0
    partitions = [txn_offset_commit.TxnOffsetCommitRequestPartition(0, offset)]
    topics = [txn_offset_commit.TxnOffsetCommitRequestTopic(topic, partitions=partitions)]
    request = txn_offset_commit.Request(
        producer.name, group, *producer.identity, *member, topics=topics
    )
    return producer.call(request, 5 if producer.bumps else 3).topics[0].partitions[0].error_code


def stable_offset(client, group, topic):
    topics = [offset_fetch.OffsetFetchRequestTopic(topic, [0])]
    reply = client.call(offset_fetch.Request(group, topics, require_stable=True), 7)
    (result,) = reply.topics[0].partitions
    return result.error_code, result.committed_offset


@both_protocols
def test_a_new_owner_waits_for_pending_offsets_and_the_old_one_may_send_no_more(
    broker, client, bumps
):
    topic, group = new_topic(broker), f"group-{uuid.uuid4().hex[:12]}"
    producer = RawProducer(broker, bumps=bumps).started()
    client.call(find_coordinator.Request(coordinator_keys=[group]))
    old_generation, old_id = old = join(client, group)
    assert commit(producer, group, old, topic, 5) == 0
    assert client.call(leave_group.Request(group, old_id), 2).error_code == 0
    _, new_id = join(client, group)

    assert stable_offset(client, group, topic) == (ErrorCode.UNSTABLE_OFFSET_COMMIT, -1)
    assert commit(producer, group, old, topic, 6) == ErrorCode.UNKNOWN_MEMBER_ID
    stale = old_generation, new_id
    assert commit(producer, group, stale, topic, 7) == ErrorCode.ILLEGAL_GENERATION

    assert producer.end(committed=True) == 0
    settled(lambda: stable_offset(client, group, topic) == (0, 5))
