"""The parts of a Fetch response that are not records: errors, leader hints and their order."""

from collections.abc import Iterable

from wirebroker.api import leader_hints
from wirebroker.api.request_context import RequestContext
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import fetch as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.replica.idle_partitions import PartitionKey

_FIRST_WITH_STORAGE_ERROR, _FIRST_WITH_LEADER_HINTS = 6, 16
ABSENT = (  # Or hidden from this client.
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
)

PartitionResponses = dict[PartitionKey, wire.PartitionData]


def early_error(key: PartitionKey, code: ErrorCode) -> wire.PartitionData:
    """When Kafka fails before it reaches the log, its aborted list is empty rather than null."""
    # Clients expect records to be empty here, and some fail on null.
    return wire.PartitionData(key[1], code, -1, aborted_transactions=(), records=b"")


def log_error(context: RequestContext, key: PartitionKey, code: ErrorCode) -> wire.PartitionData:
    if code == ErrorCode.KAFKA_STORAGE_ERROR and context.version < _FIRST_WITH_STORAGE_ERROR:
        code = ErrorCode.NOT_LEADER_OR_FOLLOWER
    data = wire.PartitionData(key[1], code, -1, aborted_transactions=None, records=b"")
    takes_hint = leader_hints.has_leader_moved(code) and context.version >= _FIRST_WITH_LEADER_HINTS
    if takes_hint and (leader := leader_hints.leader_and_epoch(context, *key)):
        data.current_leader = wire.LeaderIdAndEpoch(*leader)
    return data


def leader_endpoints(
    context: RequestContext, responses: PartitionResponses
) -> list[wire.NodeEndpoint]:
    named = {data.current_leader.leader_id for data in responses.values() if data.current_leader}
    return [wire.NodeEndpoint(*address) for address in leader_hints.addresses_of(context, named)]


def in_kafka_order(
    requested: Iterable[PartitionKey], read: PartitionResponses, immediate: PartitionResponses
) -> PartitionResponses:
    """The request's order. With `immediate` ones, absent partitions go last, grouped by error."""
    responses = read | immediate if immediate else read
    keys = [key for key in requested if key in responses]  # A closed connection forgets some.
    if immediate:
        ranks = {int(code): rank for rank, code in enumerate(ABSENT)}
        keys.sort(key=lambda key: ranks.get(responses[key].error_code, -1))
    return {key: responses[key] for key in keys}


def by_topic(responses: PartitionResponses) -> list[wire.FetchableTopicResponse]:
    """Only adjacent partitions share a topic entry, since the read order must be preserved."""
    topics, last_topic = [], None
    for (topic, _), data in responses.items():
        if topic != last_topic:
            partitions, last_topic = [data], topic
            name, topic_id = ("", topic) if isinstance(topic, bytes) else (topic, NO_ID)
            topics.append(wire.FetchableTopicResponse(name, topic_id, partitions))
        else:
            partitions.append(data)
    return topics
