"""ISR changes: the controller's decision on a leader's AlterPartition request (KIP-497)."""

from collections.abc import Mapping

from wirebroker.controller.elections import change_partition
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import MetadataImage, PartitionState
from wirebroker.protocol.errors import ApiError, ErrorCode

ANY_EPOCH = -1


def alter_isr(
    delta: MetadataDelta,
    state: PartitionState,
    sender: int,
    leader_epoch: int,
    partition_epoch: int,
    isr: Mapping[int, int],
) -> PartitionState:
    """Validate and apply a leader's proposed ISR.

    `isr` maps each member to its broker epoch, so that a broker that has since restarted with an
    empty log cannot join.
    """
    if leader_epoch > state.leader_epoch or partition_epoch > state.partition_epoch:
        raise ApiError(ErrorCode.NOT_CONTROLLER, "The sender has seen a newer controller.")
    if leader_epoch < state.leader_epoch:
        raise ApiError(ErrorCode.FENCED_LEADER_EPOCH)
    if sender != state.leader:
        raise ApiError(ErrorCode.INVALID_REQUEST, "Only the leader may change the ISR.")
    if partition_epoch < state.partition_epoch:
        raise ApiError(ErrorCode.INVALID_UPDATE_VERSION)
    if sender not in isr or any(each not in state.replicas for each in isr):
        raise ApiError(ErrorCode.INVALID_REQUEST, "The ISR must be replicas, with the leader.")
    for follower, epoch in isr.items():
        if follower != sender and not is_eligible(delta.image, state, follower, epoch):
            raise ApiError(ErrorCode.INELIGIBLE_REPLICA)
    return change_partition(delta, state._replace(isr=tuple(isr)))


def is_eligible(
    image: MetadataImage, state: PartitionState, follower: int, broker_epoch: int
) -> bool:
    """Whether the follower may join the ISR. For a published broker epoch, False is final."""
    is_active = image.is_active(state, follower)
    return is_active and broker_epoch in (ANY_EPOCH, image.nodes[follower].epoch)
