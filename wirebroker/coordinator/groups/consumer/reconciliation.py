"""One member's next step towards its target, such that no partition ever has two holders.

First it gives up what is no longer meant for it. Once it has confirmed that, it enters the
target's epoch, and takes each new partition as soon as nobody else holds it.
"""

from collections.abc import Callable, Container, Set

from wirebroker.coordinator.groups.consumer.members import (
    CurrentAssignment,
    MemberState,
    PartitionEpochs,
)
from wirebroker.protocol.topics import TopicIdPartition

Owned = (
    Set[TopicIdPartition] | None
)  # What a member says it is using. None: the same as it last said.


def advance(
    progress: CurrentAssignment,
    target_epoch: int,
    target: Set[TopicIdPartition],
    held: Container[TopicIdPartition],
    owned: Owned,
) -> CurrentAssignment:
    """For a member that has nothing left to revoke. `held` is what any member holds."""
    kept, surplus = _split(progress.assigned, target.__contains__)
    if may_own(owned, surplus):
        return CurrentAssignment(
            progress.epoch, progress.epoch, MemberState.REVOKING, kept, surplus
        )
    missing = [each for each in target if each not in kept]
    free = [each for each in missing if each not in held or each in progress.revoking]
    phase = MemberState.STABLE if len(free) == len(missing) else MemberState.WAITING
    return CurrentAssignment(
        target_epoch, progress.epoch, phase, kept | dict.fromkeys(free, target_epoch)
    )


def narrow(
    progress: CurrentAssignment, is_wanted: Callable[[TopicIdPartition], bool], owned: Owned
) -> CurrentAssignment:
    """A member loses the topics that it has dropped at once, without waiting for a new target."""
    kept, dropped = _split(progress.assigned, is_wanted)
    if not dropped:
        return progress
    revoking = {**progress.revoking, **dropped}
    if may_own(owned, revoking):
        return CurrentAssignment(
            progress.epoch, progress.epoch, MemberState.REVOKING, kept, revoking
        )
    return progress._replace(previous_epoch=progress.epoch, assigned=kept)


def may_own(owned: Owned, partitions: PartitionEpochs) -> bool:
    return bool(partitions) and (owned is None or not owned.isdisjoint(partitions))


def _split(
    holdings: PartitionEpochs, stays: Callable[[TopicIdPartition], bool]
) -> tuple[dict[TopicIdPartition, int], dict[TopicIdPartition, int]]:
    kept = {each: epoch for each, epoch in holdings.items() if stays(each)}
    return kept, {each: epoch for each, epoch in holdings.items() if each not in kept}
