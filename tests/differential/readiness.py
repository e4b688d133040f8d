"""Waits out what a broker goes on doing after it has replied, so that no story races it.

Only Kafka is given time to load a coordinator or to learn of a topic: wirebroker promises to be
ready when it replies. Both may write a transaction's markers in their own time.
"""

import time
import uuid

from tests.differential.comparison import error_codes
from tests.differential.connection import Outcome
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    add_partitions_to_txn,
    alter_configs,
    create_partitions,
    create_topics,
    delete_topics,
    describe_configs,
    end_txn,
    find_coordinator,
    incremental_alter_configs,
    init_producer_id,
    join_group,
    metadata,
    offset_fetch,
    produce,
    write_txn_markers,
)
from wirebroker.protocol.topics import INTERNAL_TOPICS

COORDINATOR_SHARDS = 5

_BARRIER_TOPIC = "barrier"
_TOPIC_RESOURCE, _BROKER_RESOURCE = 2, 4
_SET, _DELETE = 0, 1
_LOADING = {
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
}
_IN_FLIGHT = {ErrorCode.CONCURRENT_TRANSACTIONS}
_CHANGES_METADATA = (
    alter_configs.Request,
    create_partitions.Request,
    create_topics.Request,
    delete_topics.Request,
    incremental_alter_configs.Request,
)
# Consecutive letters hash to consecutive shards.
_KEY_OF_EACH_SHARD = [chr(ord("a") + shard) for shard in range(COORDINATOR_SHARDS)]


def prepare(side):
    """Brings a new broker to where every story starts."""
    side.call(create_topics.Request([create_topics.CreatableTopic(_BARRIER_TOPIC, 1, 1)]), 7)
    patience = _LOADING if side.is_kafka else set()
    for key_type in (0, 1):
        side.call_until(find_coordinator.Request("a", key_type), 3, _free_of(patience))
    if side.is_kafka:
        _await_group_shards(side)
        for key in _KEY_OF_EACH_SHARD:
            side.call_until(end_txn.Request(key), 3, _free_of(_LOADING))
    else:  # Kafka does this by itself, when it first runs with eligible leaders (KIP-966).
        _set_config(side, _BROKER_RESOURCE, "", "min.insync.replicas", "1")


def remove_topics(side):
    """Leaves no story's topics for the next to list."""
    names = {topic.name for topic in side.call(metadata.Request(None), 9).topics}
    if doomed := sorted(names - INTERNAL_TOPICS - {_BARRIER_TOPIC}):
        request = delete_topics.Request(topic_names=doomed, timeout_ms=60_000)
        settle(side, request, 5, side.call(request, 5))


def settle(side, request, version, reply):
    """Returns the broker's last word on the request, once all its effects can be seen."""
    if isinstance(reply, Outcome):
        return reply
    if side.is_kafka:
        reply = _settle_kafka(side, request, version, reply)
    if isinstance(request, init_producer_id.Request):
        not_yet = _IN_FLIGHT | _LOADING if side.is_kafka else _IN_FLIGHT
        if reply.error_code in not_yet:
            reply = side.call_until(request, version, _free_of(not_yet))
    if isinstance(request, end_txn.Request) and not reply.error_code:
        _await_markers(side, request, reply if version >= 5 else request)
    if _may_have_stamped_a_batch(request, reply):
        time.sleep(0.002)  # Or the next stamp might tie with it on one broker only.
    return reply


def _settle_kafka(side, request, version, reply):
    if isinstance(request, metadata.Request) and (version < 4 or request.allow_auto_topic_creation):
        being_made = {ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.LEADER_NOT_AVAILABLE}
        if being_made & set(error_codes(reply)):
            reply = side.call_until(request, version, _free_of(being_made))
            _await_metadata(side)
    changed = isinstance(request, _CHANGES_METADATA) and ErrorCode.NONE in _entry_codes(reply)
    if changed and not getattr(request, "validate_only", False):
        _await_metadata(side)
    if isinstance(request, delete_topics.Request | join_group.Request):
        _await_group_shards(side)
    return reply


def _entry_codes(reply):
    return [entry.error_code for entry in getattr(reply, reply.FIELDS[-1].name)]


def _free_of(codes):
    return lambda reply: codes.isdisjoint(error_codes(reply))


def _set_config(side, resource_type, name, key, value):
    wire = incremental_alter_configs
    change = wire.AlterableConfig(key, _DELETE if value is None else _SET, value)
    reply = side.call(wire.Request([wire.AlterConfigsResource(resource_type, name, [change])]), 1)
    assert not any(error_codes(reply)), reply


def _await_metadata(side):
    """Kafka shows a change in its cache first, and only then tells its logs and coordinators.

    It takes changes in order, several at a time. Once a change of ours shows, the earlier one is
    at least under way; once a second shows, it is done.
    """
    key = "retention.bytes"
    read = describe_configs.Request(
        [describe_configs.DescribeConfigsResource(_TOPIC_RESOURCE, _BARRIER_TOPIC, [key])]
    )
    for _ in range(2):
        mark = str(uuid.uuid4().int >> 66)
        _set_config(side, _TOPIC_RESOURCE, _BARRIER_TOPIC, key, mark)
        side.call_until(
            read, 4, lambda reply, mark=mark: [c.value for c in reply.results[0].configs] == [mark]
        )


def _await_group_shards(side):
    """A stable read waits for its shard's earlier writes, which other reads may not yet see."""
    groups = [offset_fetch.OffsetFetchRequestGroup(key) for key in _KEY_OF_EACH_SHARD]
    request = offset_fetch.Request(groups=groups, require_stable=True)
    side.call_until(request, 8, _free_of(_LOADING))


def _await_markers(side, request, producer):
    wire = add_partitions_to_txn
    check = wire.AddPartitionsToTxnTransaction(
        request.transactional_id,
        producer.producer_id,
        producer.producer_epoch,
        verify_only=True,
        topics=[wire.AddPartitionsToTxnTopic(_BARRIER_TOPIC, [0])],
    )
    side.call_until(wire.Request([check]), 4, _free_of(_IN_FLIGHT))


def _may_have_stamped_a_batch(request, reply):
    if isinstance(request, produce.Request):
        partitions = (each for topic in reply.responses for each in topic.partition_responses)
        return any(partition.log_append_time_ms >= 0 for partition in partitions)
    return isinstance(
        request, end_txn.Request | init_producer_id.Request | write_txn_markers.Request
    )
