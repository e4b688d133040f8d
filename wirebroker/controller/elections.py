"""Who leads a partition, and who may lead it next. Every change to a partition ends in `settle`.

A committed record is on every replica of the ISR. Below min.insync.replicas nothing more is
committed, so whoever leaves the ISR from then on has every committed record too, and stays
eligible to lead (KIP-966). One that may have lost its unsynced tail is only "last known".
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


def settle(
    draft: MetadataDelta,
    wanted: PartitionState,
    *,
    restarted: Collection[int] = (),
    damaged: Collection[int] = (),
    is_unclean: bool = False,
) -> PartitionState:
    """Add to the draft the nearest sound state to `wanted`, if the partition is not in it.

    `restarted` brokers have a new epoch, and those of them that are `damaged` may have lost data.
    """
    image = draft.image
    before = image.topics[wanted.topic].partitions[wanted.partition]
    state = _with_reassignment_ended(_without_absentees(image, wanted, damaged))
    complete = () if is_unclean else (*before.isr, *before.elr)
    state = _with_eligible(draft, state, complete, damaged)
    if state.leader not in state.isr:
        state = _with_new_leader(draft, state)
        if state.is_reassigning:  # The new leader may be the replica that it was waiting for.
            state = _with_eligible(draft, _with_reassignment_ended(state), state.elr, ())
    # A leader that restarted may write an offset again, and the epoch is how its readers find out.
    is_new_era = (
        state.leader != before.leader
        or state.leader in restarted
        or any(replica not in state.replicas for replica in before.replicas)
    )
    if is_new_era or state != before:
        state = state._replace(
            leader_epoch=before.leader_epoch + is_new_era,
            partition_epoch=before.partition_epoch + 1,
        )
        draft.changes.append(state)
    return state


def _without_absentees(
    image: MetadataImage, state: PartitionState, damaged: Collection[int]
) -> PartitionState:
    isr = tuple(each for each in state.isr if each not in damaged and image.is_active(state, each))
    leader = state.leader
    if not isr and leader in state.isr and leader not in damaged and image.is_online(state, leader):
        isr = (leader,)  # It is stopping, but has nobody to hand over to.
    return state if isr == state.isr else state._replace(isr=isr)


def _with_reassignment_ended(state: PartitionState) -> PartitionState:
    if not state.is_reassigning:
        return state
    target = [each for each in state.replicas if each not in state.removing]
    # Where the replicas become fewer, none is given up until all that stay are in sync.
    awaited = target if len(state.adding) < len(state.removing) else state.adding
    if all(each in state.isr for each in awaited) and any(each in state.isr for each in target):
        return with_replicas(state, target)
    return state


def with_replicas(state: PartitionState, replicas: Sequence[int]) -> PartitionState:
    """Some of those that it has, with no reassignment left."""
    return state._replace(
        replicas=tuple(replicas),
        directories=tuple(map(state.directory_of, replicas)),
        isr=tuple(each for each in state.isr if each in replicas),
        adding=(),
        removing=(),
    )


def _with_eligible(
    draft: MetadataDelta, state: PartitionState, complete: Sequence[int], damaged: Collection[int]
) -> PartitionState:
    """`complete` are the replicas that had every committed record before this change."""
    elr: tuple[int, ...] = ()
    last_known: tuple[int, ...] = ()
    if len(state.isr) < state.min_isr(draft.settings_of(state.topic)):
        outside = [each for each in state.replicas if each not in state.isr]
        elr = tuple(
            each
            for each in outside
            if each in complete and each not in damaged and not draft.image.is_lost(state, each)
        )
        known = (*complete, *state.last_known_elr)
        last_known = tuple(each for each in outside if each in known and each not in elr)
    if (elr, last_known) == (state.elr, state.last_known_elr):
        return state
    return state._replace(elr=elr, last_known_elr=last_known)


def _with_new_leader(draft: MetadataDelta, state: PartitionState) -> PartitionState:
    active = [each for each in state.replicas if draft.image.is_active(state, each)]
    if state.isr:
        return state._replace(leader=next(each for each in state.replicas if each in state.isr))
    eligible = [each for each in active if each in state.elr]
    if not eligible and len(last := contenders(draft.image, state)) == 1:
        eligible = last
    if eligible:
        return _with_eligible(draft, led_alone_by(state, eligible[0]), state.elr, ())
    if active and draft.settings_of(state.topic).unclean_leader_election_enable:
        return _led_uncleanly_by(state, active[0])
    return state._replace(leader=NO_LEADER)


def contenders(image: MetadataImage, state: PartitionState) -> list[int]:
    """Once no replica is sure to be complete, and all that may be are back: the longest leads."""
    if state.isr or state.elr:
        return []
    last = [each for each in state.last_known_elr if not image.is_lost(state, each)]
    return last if all(image.is_active(state, each) for each in last) else []


def led_alone_by(state: PartitionState, leader: int) -> PartitionState:
    return state._replace(leader=leader, isr=(leader,))


def _led_uncleanly_by(state: PartitionState, leader: int) -> PartitionState:
    """Its log is the truth from here on, whatever the others hold."""
    return led_alone_by(state, leader)._replace(elr=(), last_known_elr=())


def elect(draft: MetadataDelta, state: PartitionState, election: ElectionType) -> None:
    """At an operator's request."""
    if election is ElectionType.PREFERRED:
        _elect_preferred(draft, state)
    else:
        _elect_uncleanly(draft, state)


def _elect_preferred(draft: MetadataDelta, state: PartitionState) -> None:
    preferred = state.replicas[0]
    if state.leader == preferred:
        raise ApiError(ErrorCode.ELECTION_NOT_NEEDED, f"Broker {preferred} leads it already.")
    if preferred not in state.isr:
        message = f"The preferred leader, broker {preferred}, is not in the ISR."
        raise ApiError(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE, message)
    settle(draft, state._replace(leader=preferred))


def _elect_uncleanly(draft: MetadataDelta, state: PartitionState) -> None:
    if state.leader != NO_LEADER:
        raise ApiError(ErrorCode.ELECTION_NOT_NEEDED, f"Broker {state.leader} leads it.")
    image = draft.image
    active = [each for each in state.replicas if image.is_active(state, each)]
    active.sort(key=lambda each: each not in state.last_known_elr)
    # The last resort is an empty log in place of one whose directory is gone.
    anew = [
        image.nodes[each]
        for each in state.replicas
        if image.is_lost(state, each) and image.nodes[each].is_active
    ]
    if active:
        elected = _led_uncleanly_by(state, active[0])
    elif anew and anew[0].open_directories:
        moved = state.with_directory(anew[0].id, anew[0].open_directories[0])
        elected = _led_uncleanly_by(moved, anew[0].id)
    else:
        raise ApiError(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE, "None of its replicas is online.")
    settle(draft, elected, is_unclean=True)


def restore_preferred_leaders(draft: MetadataDelta) -> None:
    for state in draft.image.partitions():
        if state.leader != state.replicas[0] and state.replicas[0] in state.isr:
            _elect_preferred(draft, state)
