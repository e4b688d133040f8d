"""Sends a consumer to a replica in its own rack (KIP-392)."""

from wirebroker.metadata.image import MetadataImage
from wirebroker.replica.partition import Partition


def nearer_replica(image: MetadataImage, replica: Partition, rack: str, offset: int) -> int | None:
    """None where the consumer is as well off with this one."""
    leadership, state = replica.leadership, replica.state
    if leadership is None or image.nodes[state.leader].rack == rack:
        return None
    near = {
        node_id: (follower.end_offset, follower.caught_up_ms)
        for node_id, follower in leadership.followers.items()
        if node_id in state.isr
        and image.nodes[node_id].rack == rack
        and follower.start_offset <= offset <= follower.end_offset
    }
    return max(near, key=near.__getitem__, default=None)
