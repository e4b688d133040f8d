"""What a leader knows of its followers, and what follows for the ISR and the high watermark."""

from collections.abc import Mapping

from wirebroker.controller.alter_isr import ANY_EPOCH, is_eligible
from wirebroker.metadata.image import MetadataImage, PartitionState

UNKNOWN = -1
_NEVER = -(2**62)


class FollowerState:
    __slots__ = (
        "broker_epoch",
        "caught_up_ms",
        "end_offset",
        "fetched_ms",
        "leader_end_at_fetch",
        "start_offset",
    )

    def __init__(self, caught_up_ms: int) -> None:
        self.broker_epoch = ANY_EPOCH
        self.start_offset = self.end_offset = UNKNOWN
        self.caught_up_ms = caught_up_ms
        self.fetched_ms = _NEVER
        self.leader_end_at_fetch = 0

    def note_fetch(self, offset: int, leader_end: int, now_ms: int) -> None:
        """Under steady writes it is never at the very end, so where the end last was counts too."""
        if offset >= leader_end:
            self.caught_up_ms = now_ms
        elif offset >= self.leader_end_at_fetch:
            self.caught_up_ms = max(self.caught_up_ms, self.fetched_ms)
        self.end_offset, self.leader_end_at_fetch, self.fetched_ms = offset, leader_end, now_ms


class LeaderState:
    """It lives for one leader epoch."""

    def __init__(self, state: PartitionState, start_offset: int, max_lag_ms: int) -> None:
        self.state = state
        self.start_offset = start_offset  # All that earlier leaders committed lies below it.
        self.followers: dict[int, FollowerState] = {}
        # The ISR asked of the controller, with each broker's epoch. Whatever the reply, it is in
        # doubt until an image shows that it was made, or that it never can be.
        self.proposal: Mapping[int, int] | None = None
        self._max_lag_ms = max_lag_ms

    def follow(self, image: MetadataImage, state: PartitionState, now_ms: int) -> None:
        if self.proposal and (
            state.partition_epoch != self.state.partition_epoch
            or not all(
                is_eligible(image, state, *member)
                for member in self.proposal.items()
                if member[0] != state.leader
            )
        ):
            self.proposal = None
        self.state = state
        self.followers = {
            each: self.followers.get(each) or FollowerState(now_ms if each in state.isr else _NEVER)
            for each in state.replicas
            if each != state.leader
        }

    def held_by_all(self, image: MetadataImage, leader_end: int, now_ms: int) -> int:
        """A follower that is about to join is waited for too, or it could never draw level."""
        held, isr, proposal = leader_end, self.state.isr, self.proposal or ()
        for node_id, follower in self.followers.items():
            if follower.end_offset < held and (
                node_id in isr
                or node_id in proposal
                or (self._is_recent(follower, now_ms) and self._is_eligible(image, node_id))
            ):
                held = follower.end_offset
        return held

    def propose_adding(self, image: MetadataImage, node_id: int, high_watermark: int) -> bool:
        """A new leader's watermark may lag what was committed, hence the epoch's start."""
        needed = max(high_watermark, self.start_offset)
        if self.proposal or node_id in self.state.isr:
            return False
        if self.followers[node_id].end_offset < needed or not self._is_eligible(image, node_id):
            return False
        self.proposal = {each: image.nodes[each].epoch for each in (*self.state.isr, node_id)}
        return True

    def propose_dropping_laggards(self, image: MetadataImage, leader_end: int, now_ms: int) -> bool:
        def is_in_sync(follower: FollowerState | None) -> bool:
            return (
                follower is None
                or follower.end_offset == leader_end
                or self._is_recent(follower, now_ms)
            )

        isr = [each for each in self.state.isr if is_in_sync(self.followers.get(each))]
        if self.proposal or len(isr) == len(self.state.isr):
            return False
        self.proposal = {each: image.nodes[each].epoch for each in isr}
        return True

    def _is_recent(self, follower: FollowerState, now_ms: int) -> bool:
        return now_ms - follower.caught_up_ms <= self._max_lag_ms

    def _is_eligible(self, image: MetadataImage, node_id: int) -> bool:
        return is_eligible(image, self.state, node_id, self.followers[node_id].broker_epoch)
