"""Reconciliation: moves a member's current assignment one step towards its target assignment.

No partition ever has two owners. The member first revokes the partitions that are not in its
target. Once it acknowledges that, it moves to the assignment epoch, and gets each new partition as
soon as no other member holds it. This is Kafka's CurrentAssignmentBuilder.
"""

from collections.abc import Callable, Container, Set

from wirebroker.coordinator.groups.consumer.members import (
    CurrentAssignment,
    MemberState,
    PartitionEpochs,
)
from wirebroker.protocol.topics import TopicIdPartition

# The partitions that a member reports owning. None means unchanged since its last report.
OwnedPartitions = Set[TopicIdPartition] | None


def next_assignment(
    current: CurrentAssignment,
    target_epoch: int,
    target: Set[TopicIdPartition],
    held: Container[TopicIdPartition],
    owned: OwnedPartitions,
) -> CurrentAssignment:
    """For a member with no revocation pending. `held` is the partitions of all members."""
    kept, to_revoke = _split(current.assigned, target.__contains__)
    if may_own(owned, to_revoke):
        return CurrentAssignment(
            current.epoch, current.epoch, MemberState.UNREVOKED_PARTITIONS, kept, to_revoke
        )
    missing = [each for each in target if each not in kept]
    free = [each for each in missing if each not in held or each in current.pending_revocation]
    state = MemberState.STABLE if len(free) == len(missing) else MemberState.UNRELEASED_PARTITIONS
    return CurrentAssignment(
        target_epoch, current.epoch, state, kept | dict.fromkeys(free, target_epoch)
    )


def revoke_unsubscribed(
    current: CurrentAssignment,
    is_subscribed: Callable[[TopicIdPartition], bool],
    owned: OwnedPartitions,
) -> CurrentAssignment:
    """Revoke unsubscribed topics immediately, without waiting for a new target assignment."""
    kept, dropped = _split(current.assigned, is_subscribed)
    if not dropped:
        return current
    revoking = {**current.pending_revocation, **dropped}
    if may_own(owned, revoking):
        return CurrentAssignment(
            current.epoch, current.epoch, MemberState.UNREVOKED_PARTITIONS, kept, revoking
        )
    return current._replace(previous_epoch=current.epoch, assigned=kept)


def may_own(owned: OwnedPartitions, partitions: PartitionEpochs) -> bool:
    return bool(partitions) and (owned is None or not owned.isdisjoint(partitions))


def _split(
    partition_epochs: PartitionEpochs, stays: Callable[[TopicIdPartition], bool]
) -> tuple[dict[TopicIdPartition, int], dict[TopicIdPartition, int]]:
    kept = {each: epoch for each, epoch in partition_epochs.items() if stays(each)}
    return kept, {each: epoch for each, epoch in partition_epochs.items() if each not in kept}
