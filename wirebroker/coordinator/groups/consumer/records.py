"""A consumer group in the log: two records for the group, three per member, one per pattern."""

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
TargetEpochKey = stored.ConsumerGroupTargetAssignmentMetadataKey
TargetEpochValue = stored.ConsumerGroupTargetAssignmentMetadataValue
MemberMetadataKey = stored.ConsumerGroupMemberMetadataKey
MemberMetadataValue = stored.ConsumerGroupMemberMetadataValue
TargetKey = stored.ConsumerGroupTargetAssignmentMemberKey
TargetValue = stored.ConsumerGroupTargetAssignmentMemberValue
CurrentAssignmentKey = stored.ConsumerGroupCurrentMemberAssignmentKey
CurrentAssignmentValue = stored.ConsumerGroupCurrentMemberAssignmentValue
PatternKey = stored.ConsumerGroupRegularExpressionKey
PatternValue = stored.ConsumerGroupRegularExpressionValue

Key = EpochKey | TargetEpochKey | MemberMetadataKey | TargetKey | CurrentAssignmentKey | PatternKey

VALUE_CLASSES: Final[Mapping[type[Message], type[Message]]] = {
    EpochKey: EpochValue,
    TargetEpochKey: TargetEpochValue,
    MemberMetadataKey: MemberMetadataValue,
    TargetKey: TargetValue,
    CurrentAssignmentKey: CurrentAssignmentValue,
    PatternKey: PatternValue,
}


def member_tombstones(group_id: str, member_id: str) -> list[CoordinatorRecord]:
    """In the order that Kafka needs, should it ever load this log."""
    keys = (CurrentAssignmentKey, TargetKey, MemberMetadataKey)
    return [CoordinatorRecord(key(group_id, member_id), None) for key in keys]


def stored_profile(profile: MemberMetadata) -> MemberMetadataValue:
    classic = None
    if terms := profile.classic:
        protocols = [stored.ClassicProtocol(*each) for each in terms.protocols.items()]
        classic = stored.ClassicMemberMetadata(terms.session_timeout_ms, protocols)
    return MemberMetadataValue(
        profile.instance_id,
        profile.rack_id,
        *profile.client,
        subscribed_topic_names=sorted(profile.subscription.names),
        subscribed_topic_regex=profile.subscription.pattern,
        rebalance_timeout_ms=profile.rebalance_timeout_ms,
        server_assignor=profile.assignor,
        classic_member_metadata=classic,
    )


def restored_profile(value: MemberMetadataValue) -> MemberMetadata:
    terms = None
    if classic := value.classic_member_metadata:
        protocols = {each.name: each.metadata for each in classic.supported_protocols}
        terms = JoinParameters(protocols, classic.session_timeout_ms, value.rebalance_timeout_ms)
    return MemberMetadata(
        ClientInfo(value.client_id, value.client_host),
        value.instance_id,
        value.rack_id,
        Subscription(frozenset(value.subscribed_topic_names), value.subscribed_topic_regex or ""),
        value.server_assignor,
        value.rebalance_timeout_ms,
        terms,
    )


def stored_target(partitions: Iterable[TopicIdPartition]) -> TargetValue:
    return TargetValue([stored.TopicPartition(*each) for each in by_topic_id(partitions).items()])


def restored_target(value: TargetValue) -> frozenset[TopicIdPartition]:
    return frozenset((t.topic_id, index) for t in value.topic_partitions for index in t.partitions)


def stored_progress(progress: CurrentAssignment) -> CurrentAssignmentValue:
    return CurrentAssignmentValue(
        progress.epoch,
        progress.previous_epoch,
        progress.phase,
        _stored_holdings(progress.assigned),
        _stored_holdings(progress.revoking),
    )


def restored_progress(value: CurrentAssignmentValue) -> CurrentAssignment:
    return CurrentAssignment(
        value.member_epoch,
        value.previous_member_epoch,
        MemberState(value.state),
        _restored_holdings(value.assigned_partitions, value.member_epoch),
        _restored_holdings(value.partitions_pending_revocation, value.member_epoch),
    )


def _stored_holdings(holdings: PartitionEpochs) -> list[stored.TopicPartitions]:
    return [
        stored.TopicPartitions(topic_id, indexes, [holdings[topic_id, index] for index in indexes])
        for topic_id, indexes in by_topic_id(holdings).items()
    ]


def _restored_holdings(
    topics: Sequence[stored.TopicPartitions], member_epoch: int
) -> PartitionEpochs:
    holdings = {}
    for topic in topics:
        # Records from before KIP-1251 have no epoch for each partition.
        epochs = topic.assignment_epochs or [max(member_epoch, 0)] * len(topic.partitions)
        for index, epoch in zip(topic.partitions, epochs, strict=True):
            holdings[topic.topic_id, index] = epoch
    return holdings
