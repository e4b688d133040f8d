"""Fetch from follower (KIP-392): selects a replica in the consumer's rack."""

from wirebroker.metadata.image import MetadataImage
from wirebroker.replica.partition import Partition


def select_read_replica(
    image: MetadataImage, replica: Partition, rack: str, offset: int
) -> int | None:
    """The preferred read replica, or None to stay here (Kafka's RackAwareReplicaSelector)."""
    leader_state, state = replica.leader_state, replica.state
    if leader_state is None or image.nodes[state.leader].rack == rack:
        return None
    candidates = {
        node_id: (follower.end_offset, follower.last_caught_up_ms)
        for node_id, follower in leader_state.followers.items()
        if node_id in state.isr
        and image.nodes[node_id].rack == rack
        and follower.start_offset <= offset <= follower.end_offset
    }
    return max(candidates, key=candidates.__getitem__, default=None)
