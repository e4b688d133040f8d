"""The controller's decisions about brokers."""

from wirebroker.cluster.draft import Draft
from wirebroker.cluster.image import NO_LEADER, Identity, Node, ProducerIdsTaken
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import id_to_text, new_id

PRODUCER_ID_BLOCK = 1000


def found_cluster(draft: Draft) -> None:
    if not draft.image.cluster_id:
        draft.changes.append(Identity(id_to_text(new_id(draft.random))))


def register(draft: Draft, node: Node) -> int:
    """Returns the broker's new epoch.

    It may have lost its unsynced tail, so whatever it leads gets a new leader epoch: that is how
    a reader learns that an offset may since have been written again.
    """
    epoch = draft.image.version + 1
    draft.changes.append(node._replace(epoch=epoch))
    for topic in draft.image.topics.values():
        for state in topic.partitions:
            if node.id in state.isr and state.leader in (node.id, NO_LEADER):
                has_log = state.directories[state.replicas.index(node.id)] in node.directories
                draft.changes.append(
                    state._replace(
                        leader=node.id if has_log else NO_LEADER,
                        leader_epoch=state.leader_epoch + 1,
                        partition_epoch=state.partition_epoch + 1,
                    )
                )
    return epoch


def allocate_producer_ids(draft: Draft, node_id: int, node_epoch: int) -> range:
    node = draft.image.nodes.get(node_id)
    if node is None or node.epoch != node_epoch:
        raise ApiError(ErrorCode.STALE_BROKER_EPOCH, f"Broker {node_id} has registered again.")
    block = range(draft.image.next_producer_id, draft.image.next_producer_id + PRODUCER_ID_BLOCK)
    draft.changes.append(ProducerIdsTaken(block.stop))
    return block
