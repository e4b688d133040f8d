"""Partition reassignment: the controller's decisions on moving replicas between brokers (KIP-455).

The new replicas are added first. `change_partition` removes the old ones once the new ones are in
the ISR.
"""

from collections.abc import Sequence

from wirebroker.controller.elections import change_partition, with_replicas
from wirebroker.controller.replica_placement import ReplicaPlacer
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import PartitionState
from wirebroker.protocol.errors import ApiError, ErrorCode


def reassign(
    delta: MetadataDelta,
    placer: ReplicaPlacer,
    state: PartitionState,
    target: Sequence[int],
    *,
    may_resize: bool,
) -> None:
    placer.check_assignment(target, len(target), is_new=False)
    size = len(state.replicas) - len(state.removing)
    if not may_resize and len(target) != size:
        message = f"The replication factor would change from {size} to {len(target)}."
        raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
    removing = sorted(each for each in state.replicas if each not in target)
    adding = sorted(each for each in target if each not in state.replicas or each in state.adding)
    replicas = (*target, *removing)
    directories = tuple(
        state.directory_of(each) if each in state.replicas else placer.choose_directory(each)
        for each in replicas
    )
    wanted = state._replace(
        replicas=replicas, directories=directories, adding=tuple(adding), removing=tuple(removing)
    )
    change_partition(delta, wanted)


def cancel(delta: MetadataDelta, state: PartitionState) -> None:
    if not state.is_reassigning:
        raise ApiError(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS, "It is not being reassigned.")
    reverted = with_replicas(state, [each for each in state.replicas if each not in state.adding])
    if not (reverted.isr or delta.topic_config(state.topic).unclean_leader_election_enable):
        raise ApiError(
            ErrorCode.INVALID_REPLICA_ASSIGNMENT,
            "None of the original replicas is in sync, so cancelling needs an unclean election.",
        )
    change_partition(delta, reverted)
