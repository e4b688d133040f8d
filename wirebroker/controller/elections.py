"""Leader election, the ISR and eligible leader replicas (Kafka's PartitionChangeBuilder).

Every change to a partition goes through `change_partition`.

A committed record is on every replica in the ISR. Below min.insync.replicas nothing more is
committed, so a replica that leaves the ISR from then on has every committed record too, and stays
eligible to lead (KIP-966). After an unclean shutdown it may have lost its unflushed tail, so it is
only in the last known ELR.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum

from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import NO_LEADER, MetadataImage, PartitionState
from wirebroker.protocol.errors import ApiError, ErrorCode


class ElectionType(IntEnum):
    """As numbered in ElectLeaders."""

    PREFERRED = 0
    UNCLEAN = 1


def change_partition(
    delta: MetadataDelta,
    wanted: PartitionState,
    *,
    restarted: Collection[int] = (),
    maybe_truncated: Collection[int] = (),
    is_unclean: bool = False,
) -> PartitionState:
    """Record the valid state that is closest to `wanted`, unless the partition is already in it.

    `restarted` brokers have a new broker epoch. The `maybe_truncated` ones among them shut down
    uncleanly, and may have lost data.
    """
    image = delta.image
    before = image.topics[wanted.topic].partitions[wanted.partition]
    state = _with_reassignment_ended(_without_inactive_isr(image, wanted, maybe_truncated))
    complete = () if is_unclean else (*before.isr, *before.elr)
    state = _with_elr(delta, state, complete, maybe_truncated)
    if state.leader not in state.isr:
        state = _with_new_leader(delta, state)
        if state.is_reassigning:  # The reassignment may have been waiting for the new leader.
            state = _with_elr(delta, _with_reassignment_ended(state), state.elr, ())
    # A restarted leader may rewrite an offset, and readers detect that by the leader epoch.
    bumps_leader_epoch = (
        state.leader != before.leader
        or state.leader in restarted
        or any(replica not in state.replicas for replica in before.replicas)
    )
    if bumps_leader_epoch or state != before:
        state = state._replace(
            leader_epoch=before.leader_epoch + bumps_leader_epoch,
            partition_epoch=before.partition_epoch + 1,
        )
        delta.changes.append(state)
    return state


def _without_inactive_isr(
    image: MetadataImage, state: PartitionState, maybe_truncated: Collection[int]
) -> PartitionState:
    isr = tuple(
        each for each in state.isr if each not in maybe_truncated and image.is_active(state, each)
    )
    leader = state.leader
    if (
        not isr
        and leader in state.isr
        and leader not in maybe_truncated
        and image.is_online(state, leader)
    ):
        isr = (leader,)  # It is in controlled shutdown, but no other replica can lead.
    return state if isr == state.isr else state._replace(isr=isr)


def _with_reassignment_ended(state: PartitionState) -> PartitionState:
    if not state.is_reassigning:
        return state
    target = [each for each in state.replicas if each not in state.removing]
    # When the replication factor shrinks, no replica is removed until all the target replicas are
    # in sync.
    awaited = target if len(state.adding) < len(state.removing) else state.adding
    if all(each in state.isr for each in awaited) and any(each in state.isr for each in target):
        return with_replicas(state, target)
    return state


def with_replicas(state: PartitionState, replicas: Sequence[int]) -> PartitionState:
    """Keep only these of the partition's replicas, and clear any reassignment."""
    return state._replace(
        replicas=tuple(replicas),
        directories=tuple(map(state.directory_of, replicas)),
        isr=tuple(each for each in state.isr if each in replicas),
        adding=(),
        removing=(),
    )


def _with_elr(
    delta: MetadataDelta,
    state: PartitionState,
    complete: Sequence[int],
    maybe_truncated: Collection[int],
) -> PartitionState:
    """Recompute the ELR. `complete` replicas had every committed record before this change."""
    elr: tuple[int, ...] = ()
    last_known: tuple[int, ...] = ()
    if len(state.isr) < state.min_isr(delta.topic_config(state.topic)):
        outside = [each for each in state.replicas if each not in state.isr]
        elr = tuple(
            each
            for each in outside
            if each in complete
            and each not in maybe_truncated
            and not delta.image.is_directory_lost(state, each)
        )
        known = (*complete, *state.last_known_elr)
        last_known = tuple(each for each in outside if each in known and each not in elr)
    if (elr, last_known) == (state.elr, state.last_known_elr):
        return state
    return state._replace(elr=elr, last_known_elr=last_known)


def _with_new_leader(delta: MetadataDelta, state: PartitionState) -> PartitionState:
    """Leader election: from the ISR, else the eligible leader replicas, else unclean if enabled."""
    active = [each for each in state.replicas if delta.image.is_active(state, each)]
    if state.isr:
        return state._replace(leader=next(each for each in state.replicas if each in state.isr))
    eligible = [each for each in active if each in state.elr]
    if not eligible and len(last := recovery_candidates(delta.image, state)) == 1:
        eligible = last
    if eligible:
        return _with_elr(delta, with_sole_leader(state, eligible[0]), state.elr, ())
    if active and delta.topic_config(state.topic).unclean_leader_election_enable:
        return _with_unclean_leader(state, active[0])
    return state._replace(leader=NO_LEADER)


def recovery_candidates(image: MetadataImage, state: PartitionState) -> list[int]:
    """The replicas among which the longest log wins.

    Empty until no replica is known to be complete, and every one that may be is active again.
    """
    if state.isr or state.elr:
        return []
    last = [each for each in state.last_known_elr if not image.is_directory_lost(state, each)]
    return last if all(image.is_active(state, each) for each in last) else []


def with_sole_leader(state: PartitionState, leader: int) -> PartitionState:
    return state._replace(leader=leader, isr=(leader,))


def _with_unclean_leader(state: PartitionState, leader: int) -> PartitionState:
    """Unclean leader election: this replica's log becomes authoritative, whatever others hold."""
    return with_sole_leader(state, leader)._replace(elr=(), last_known_elr=())


def elect_leader(delta: MetadataDelta, state: PartitionState, election: ElectionType) -> None:
    """Run the preferred or unclean leader election that an ElectLeaders request asks for."""
    if election is ElectionType.PREFERRED:
        _elect_preferred(delta, state)
    else:
        _elect_uncleanly(delta, state)


def _elect_preferred(delta: MetadataDelta, state: PartitionState) -> None:
    preferred = state.replicas[0]
    if state.leader == preferred:
        raise ApiError(ErrorCode.ELECTION_NOT_NEEDED, f"Broker {preferred} is already the leader.")
    if preferred not in state.isr:
        message = f"The preferred leader, broker {preferred}, is not in the ISR."
        raise ApiError(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE, message)
    change_partition(delta, state._replace(leader=preferred))


def _elect_uncleanly(delta: MetadataDelta, state: PartitionState) -> None:
    if state.leader != NO_LEADER:
        raise ApiError(ErrorCode.ELECTION_NOT_NEEDED, f"Broker {state.leader} is the leader.")
    image = delta.image
    active = [each for each in state.replicas if image.is_active(state, each)]
    active.sort(key=lambda each: each not in state.last_known_elr)
    # The last resort is an empty log on a broker that has lost the replica's directory.
    emptied = [
        image.nodes[each]
        for each in state.replicas
        if image.is_directory_lost(state, each) and image.nodes[each].is_active
    ]
    if active:
        elected = _with_unclean_leader(state, active[0])
    elif emptied and emptied[0].uncordoned_directories:
        moved = state.with_directory(emptied[0].id, emptied[0].uncordoned_directories[0])
        elected = _with_unclean_leader(moved, emptied[0].id)
    else:
        raise ApiError(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE, "None of its replicas is online.")
    change_partition(delta, elected, is_unclean=True)


def restore_preferred_leaders(delta: MetadataDelta) -> None:
    for state in delta.image.partitions():
        if state.leader != state.replicas[0] and state.replicas[0] in state.isr:
            _elect_preferred(delta, state)
