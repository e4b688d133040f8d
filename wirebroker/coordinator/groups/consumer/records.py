"""A consumer group in the log: two records for the group, three per member, one per pattern."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Final

from wirebroker.coordinator.groups.classic.members import Client, Terms
from wirebroker.coordinator.groups.consumer.members import (
    Holdings,
    Phase,
    Profile,
    Progress,
    Subscription,
    by_topic_id,
)
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.messages import consumer_group_records as stored
from wirebroker.protocol.schema import Message
from wirebroker.protocol.topics import Place

EpochKey = stored.ConsumerGroupMetadataKey
EpochValue = stored.ConsumerGroupMetadataValue
TargetEpochKey = stored.ConsumerGroupTargetAssignmentMetadataKey
TargetEpochValue = stored.ConsumerGroupTargetAssignmentMetadataValue
ProfileKey = stored.ConsumerGroupMemberMetadataKey
ProfileValue = stored.ConsumerGroupMemberMetadataValue
TargetKey = stored.ConsumerGroupTargetAssignmentMemberKey
TargetValue = stored.ConsumerGroupTargetAssignmentMemberValue
ProgressKey = stored.ConsumerGroupCurrentMemberAssignmentKey
ProgressValue = stored.ConsumerGroupCurrentMemberAssignmentValue
PatternKey = stored.ConsumerGroupRegularExpressionKey
PatternValue = stored.ConsumerGroupRegularExpressionValue

Key = EpochKey | TargetEpochKey | ProfileKey | TargetKey | ProgressKey | PatternKey

VALUE_CLASSES: Final[Mapping[type[Message], type[Message]]] = {
    EpochKey: EpochValue,
    TargetEpochKey: TargetEpochValue,
    ProfileKey: ProfileValue,
    TargetKey: TargetValue,
    ProgressKey: ProgressValue,
    PatternKey: PatternValue,
}


def member_tombstones(group_id: str, member_id: str) -> list[CoordinatorRecord]:
    """In the order that Kafka needs, should it ever load this log."""
    keys = (ProgressKey, TargetKey, ProfileKey)
    return [CoordinatorRecord(key(group_id, member_id), None) for key in keys]


def stored_profile(profile: Profile) -> ProfileValue:
    classic = None
    if terms := profile.classic:
        protocols = [stored.ClassicProtocol(*each) for each in terms.protocols.items()]
        classic = stored.ClassicMemberMetadata(terms.session_timeout_ms, protocols)
    return ProfileValue(
        profile.instance_id,
        profile.rack_id,
        *profile.client,
        subscribed_topic_names=sorted(profile.subscription.names),
        subscribed_topic_regex=profile.subscription.pattern,
        rebalance_timeout_ms=profile.rebalance_timeout_ms,
        server_assignor=profile.assignor,
        classic_member_metadata=classic,
    )


def restored_profile(value: ProfileValue) -> Profile:
    terms = None
    if classic := value.classic_member_metadata:
        protocols = {each.name: each.metadata for each in classic.supported_protocols}
        terms = Terms(protocols, classic.session_timeout_ms, value.rebalance_timeout_ms)
    return Profile(
        Client(value.client_id, value.client_host),
        value.instance_id,
        value.rack_id,
        Subscription(frozenset(value.subscribed_topic_names), value.subscribed_topic_regex or ""),
        value.server_assignor,
        value.rebalance_timeout_ms,
        terms,
    )


def stored_target(partitions: Iterable[Place]) -> TargetValue:
    return TargetValue([stored.TopicPartition(*each) for each in by_topic_id(partitions).items()])


def restored_target(value: TargetValue) -> frozenset[Place]:
    return frozenset((t.topic_id, index) for t in value.topic_partitions for index in t.partitions)


def stored_progress(progress: Progress) -> ProgressValue:
    return ProgressValue(
        progress.epoch,
        progress.previous_epoch,
        progress.phase,
        _stored_holdings(progress.assigned),
        _stored_holdings(progress.revoking),
    )


def restored_progress(value: ProgressValue) -> Progress:
    return Progress(
        value.member_epoch,
        value.previous_member_epoch,
        Phase(value.state),
        _restored_holdings(value.assigned_partitions, value.member_epoch),
        _restored_holdings(value.partitions_pending_revocation, value.member_epoch),
    )


def _stored_holdings(holdings: Holdings) -> list[stored.TopicPartitions]:
    return [
        stored.TopicPartitions(topic_id, indexes, [holdings[topic_id, index] for index in indexes])
        for topic_id, indexes in by_topic_id(holdings).items()
    ]


def _restored_holdings(topics: Sequence[stored.TopicPartitions], member_epoch: int) -> Holdings:
    holdings = {}
    for topic in topics:
        # Records from before KIP-1251 have no epoch for each partition.
        epochs = topic.assignment_epochs or [max(member_epoch, 0)] * len(topic.partitions)
        for index, epoch in zip(topic.partitions, epochs, strict=True):
            holdings[topic.topic_id, index] = epoch
    return holdings
