"""A leader's view of its followers, which determines the ISR and the high watermark."""

from collections.abc import Mapping

from wirebroker.controller.alter_isr import ANY_EPOCH, is_eligible
from wirebroker.metadata.image import MetadataImage, PartitionState

UNKNOWN = -1
_NEVER = -(2**62)


class FollowerState:
    """A follower's replication progress, as seen from its fetches (Kafka's ReplicaState)."""

    __slots__ = (
        "broker_epoch",
        "end_offset",
        "last_caught_up_ms",
        "last_fetch_leader_end_offset",
        "last_fetch_ms",
        "start_offset",
    )

    def __init__(self, caught_up_ms: int) -> None:
        self.broker_epoch = ANY_EPOCH
        self.start_offset = self.end_offset = UNKNOWN
        self.last_caught_up_ms = caught_up_ms
        self.last_fetch_ms = _NEVER
        self.last_fetch_leader_end_offset = 0

    def update_fetch_state(self, offset: int, leader_end_offset: int, now_ms: int) -> None:
        """Record a fetch, and update the time at which the follower was last caught up.

        Under steady writes a follower never reaches the leader's log end offset, so reaching the
        log end offset as of its previous fetch also counts.
        """
        if offset >= leader_end_offset:
            self.last_caught_up_ms = now_ms
        elif offset >= self.last_fetch_leader_end_offset:
            self.last_caught_up_ms = max(self.last_caught_up_ms, self.last_fetch_ms)
        self.end_offset, self.last_fetch_leader_end_offset, self.last_fetch_ms = (
            offset,
            leader_end_offset,
            now_ms,
        )

    def record_idle_fetches(self, last_fetch_ms: int) -> None:
        """Catch up on the fetches that skipped this partition, as it was at the log end offset."""
        self.last_caught_up_ms = max(self.last_caught_up_ms, last_fetch_ms)
        self.last_fetch_ms = max(self.last_fetch_ms, last_fetch_ms)


class LeaderState:
    """The leader's state for one leader epoch."""

    def __init__(self, state: PartitionState, start_offset: int, max_lag_ms: int) -> None:
        self.state = state
        # Everything committed in earlier epochs is below it.
        self.epoch_start_offset = start_offset
        self.followers: dict[int, FollowerState] = {}
        # The ISR requested from the controller, with broker epochs. Whatever the response, it stays
        # pending until the metadata shows that it was applied or can no longer be.
        self.pending_isr: Mapping[int, int] | None = None
        self._max_lag_ms = max_lag_ms

    def update(self, image: MetadataImage, state: PartitionState, now_ms: int) -> None:
        if self.pending_isr and (
            state.partition_epoch != self.state.partition_epoch
            or not all(
                is_eligible(image, state, *member)
                for member in self.pending_isr.items()
                if member[0] != state.leader
            )
        ):
            self.pending_isr = None
        self.state = state
        self.followers = {
            each: self.followers.get(each) or FollowerState(now_ms if each in state.isr else _NEVER)
            for each in state.replicas
            if each != state.leader
        }

    def min_replicated_offset(
        self, image: MetadataImage, leader_end_offset: int, now_ms: int
    ) -> int:
        """The minimum log end offset in the ISR, to which the high watermark can advance.

        Followers that are about to join the ISR count too, or they could never catch up.
        """
        min_offset, isr, pending_isr = leader_end_offset, self.state.isr, self.pending_isr or ()
        for node_id, follower in self.followers.items():
            if follower.end_offset < min_offset and (
                node_id in isr
                or node_id in pending_isr
                or (self._is_caught_up(follower, now_ms) and self._is_eligible(image, node_id))
            ):
                min_offset = follower.end_offset
        return min_offset

    def maybe_expand_isr(self, image: MetadataImage, node_id: int, high_watermark: int) -> bool:
        """Propose to expand the ISR with a follower that has caught up. Returns True if so.

        The follower must also have reached the leader epoch's start offset, because a new leader's
        high watermark can lag the committed offset.
        """
        needed = max(high_watermark, self.epoch_start_offset)
        if self.pending_isr or node_id in self.state.isr:
            return False
        if self.followers[node_id].end_offset < needed or not self._is_eligible(image, node_id):
            return False
        self.pending_isr = {each: image.nodes[each].epoch for each in (*self.state.isr, node_id)}
        return True

    def maybe_shrink_isr(self, image: MetadataImage, leader_end_offset: int, now_ms: int) -> bool:
        """Propose to shrink the ISR to the followers within replica.lag.time.max.ms."""

        def is_in_sync(follower: FollowerState | None) -> bool:
            return (
                follower is None
                or follower.end_offset == leader_end_offset
                or self._is_caught_up(follower, now_ms)
            )

        isr = [each for each in self.state.isr if is_in_sync(self.followers.get(each))]
        if self.pending_isr or len(isr) == len(self.state.isr):
            return False
        self.pending_isr = {each: image.nodes[each].epoch for each in isr}
        return True

    def is_idle_at(self, leader_end_offset: int) -> bool:
        """Whether every follower has the whole log. None can then lag until it grows."""
        return all(each.end_offset == leader_end_offset for each in self.followers.values())

    def _is_caught_up(self, follower: FollowerState, now_ms: int) -> bool:
        return now_ms - follower.last_caught_up_ms <= self._max_lag_ms

    def _is_eligible(self, image: MetadataImage, node_id: int) -> bool:
        return is_eligible(image, self.state, node_id, self.followers[node_id].broker_epoch)
