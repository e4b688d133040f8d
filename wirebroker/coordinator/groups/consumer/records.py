"""A consumer group's records: two for the group, three per member, and one per pattern."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Final

from wirebroker.coordinator.groups.classic.members import ClientInfo, JoinParameters
from wirebroker.coordinator.groups.consumer.members import (
    CurrentAssignment,
    MemberMetadata,
    MemberState,
    PartitionEpochs,
    Subscription,
    by_topic_id,
)
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.messages import consumer_group_records as stored
from wirebroker.protocol.schema import Message
from wirebroker.protocol.topics import TopicIdPartition

EpochKey = stored.ConsumerGroupMetadataKey
EpochValue = stored.ConsumerGroupMetadataValue
AssignmentEpochKey = stored.ConsumerGroupTargetAssignmentMetadataKey
AssignmentEpochValue = stored.ConsumerGroupTargetAssignmentMetadataValue
MemberMetadataKey = stored.ConsumerGroupMemberMetadataKey
MemberMetadataValue = stored.ConsumerGroupMemberMetadataValue
TargetAssignmentKey = stored.ConsumerGroupTargetAssignmentMemberKey
TargetAssignmentValue = stored.ConsumerGroupTargetAssignmentMemberValue
CurrentAssignmentKey = stored.ConsumerGroupCurrentMemberAssignmentKey
CurrentAssignmentValue = stored.ConsumerGroupCurrentMemberAssignmentValue
PatternKey = stored.ConsumerGroupRegularExpressionKey
PatternValue = stored.ConsumerGroupRegularExpressionValue

Key = (
    EpochKey
    | AssignmentEpochKey
    | MemberMetadataKey
    | TargetAssignmentKey
    | CurrentAssignmentKey
    | PatternKey
)

VALUE_CLASSES: Final[Mapping[type[Message], type[Message]]] = {
    EpochKey: EpochValue,
    AssignmentEpochKey: AssignmentEpochValue,
    MemberMetadataKey: MemberMetadataValue,
    TargetAssignmentKey: TargetAssignmentValue,
    CurrentAssignmentKey: CurrentAssignmentValue,
    PatternKey: PatternValue,
}


def member_tombstones(group_id: str, member_id: str) -> list[CoordinatorRecord]:
    """In the order that Kafka requires, in case it loads this log."""
    keys = (CurrentAssignmentKey, TargetAssignmentKey, MemberMetadataKey)
    return [CoordinatorRecord(key(group_id, member_id), None) for key in keys]


def member_metadata_value(metadata: MemberMetadata) -> MemberMetadataValue:
    classic = None
    if parameters := metadata.classic:
        protocols = [stored.ClassicProtocol(*each) for each in parameters.protocols.items()]
        classic = stored.ClassicMemberMetadata(parameters.session_timeout_ms, protocols)
    return MemberMetadataValue(
        metadata.instance_id,
        metadata.rack_id,
        *metadata.client,
        subscribed_topic_names=sorted(metadata.subscription.names),
        subscribed_topic_regex=metadata.subscription.pattern,
        rebalance_timeout_ms=metadata.rebalance_timeout_ms,
        server_assignor=metadata.assignor,
        classic_member_metadata=classic,
    )


def read_member_metadata(value: MemberMetadataValue) -> MemberMetadata:
    parameters = None
    if classic := value.classic_member_metadata:
        protocols = {each.name: each.metadata for each in classic.supported_protocols}
        parameters = JoinParameters(
            protocols, classic.session_timeout_ms, value.rebalance_timeout_ms
        )
    return MemberMetadata(
        ClientInfo(value.client_id, value.client_host),
        value.instance_id,
        value.rack_id,
        Subscription(frozenset(value.subscribed_topic_names), value.subscribed_topic_regex or ""),
        value.server_assignor,
        value.rebalance_timeout_ms,
        parameters,
    )


def target_assignment_value(partitions: Iterable[TopicIdPartition]) -> TargetAssignmentValue:
    return TargetAssignmentValue(
        [stored.TopicPartition(*each) for each in by_topic_id(partitions).items()]
    )


def read_target_assignment(value: TargetAssignmentValue) -> frozenset[TopicIdPartition]:
    return frozenset((t.topic_id, index) for t in value.topic_partitions for index in t.partitions)


def current_assignment_value(current: CurrentAssignment) -> CurrentAssignmentValue:
    return CurrentAssignmentValue(
        current.epoch,
        current.previous_epoch,
        current.state,
        _stored_epochs(current.assigned),
        _stored_epochs(current.pending_revocation),
    )


def read_current_assignment(value: CurrentAssignmentValue) -> CurrentAssignment:
    return CurrentAssignment(
        value.member_epoch,
        value.previous_member_epoch,
        MemberState(value.state),
        _read_epochs(value.assigned_partitions, value.member_epoch),
        _read_epochs(value.partitions_pending_revocation, value.member_epoch),
    )


def _stored_epochs(partition_epochs: PartitionEpochs) -> list[stored.TopicPartitions]:
    return [
        stored.TopicPartitions(
            topic_id, indexes, [partition_epochs[topic_id, index] for index in indexes]
        )
        for topic_id, indexes in by_topic_id(partition_epochs).items()
    ]


def _read_epochs(topics: Sequence[stored.TopicPartitions], member_epoch: int) -> PartitionEpochs:
    partition_epochs = {}
    for topic in topics:
        # Records written before KIP-1251 have no per-partition epochs.
        epochs = topic.assignment_epochs or [max(member_epoch, 0)] * len(topic.partitions)
        for index, epoch in zip(topic.partitions, epochs, strict=True):
            partition_epochs[topic.topic_id, index] = epoch
    return partition_epochs
