"""The controller's decisions about brokers."""

from collections.abc import Collection, Iterator

from wirebroker.cluster.draft import Draft
from wirebroker.cluster.image import NO_LEADER, Identity, Node, PartitionState, ProducerIdsTaken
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
    for state in _in_sync_on(draft, node):
        if state.directory_of(node.id) not in node.directories:
            _withdraw(draft, node, state)
        elif state.leader in (node.id, NO_LEADER):
            draft.changes.append(_led_by(node.id, state))
    return epoch


def current_node(draft: Draft, node_id: int, node_epoch: int) -> Node:
    node = draft.image.nodes.get(node_id)
    if node is None or node.epoch != node_epoch:
        raise ApiError(ErrorCode.STALE_BROKER_EPOCH, f"Broker {node_id} has registered again.")
    return node


def note_directories(
    draft: Draft, node: Node, offline: Collection[str], cordoned: tuple[str, ...]
) -> None:
    """A directory that is offline stays so until its broker registers again."""
    working = tuple(directory for directory in node.directories if directory not in offline)
    if (working, cordoned) != (node.directories, node.cordoned):
        draft.changes.append(node._replace(directories=working, cordoned=cordoned))
    if working != node.directories:
        for state in _in_sync_on(draft, node):
            if state.directory_of(node.id) not in working:
                _withdraw(draft, node, state)


def assign_directory(draft: Draft, node: Node, state: PartitionState, directory: str) -> None:
    if node.id not in state.replicas:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"Broker {node.id} has no such replica.")
    if state.directory_of(node.id) == directory:
        return
    if not {state.directory_of(node.id), directory} <= set(node.directories):
        raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, "One of the two directories is offline.")
    directories = tuple(
        directory if each == node.id else state.directory_of(each) for each in state.replicas
    )
    epoch = state.partition_epoch + 1
    draft.changes.append(state._replace(directories=directories, partition_epoch=epoch))


def _in_sync_on(draft: Draft, node: Node) -> Iterator[PartitionState]:
    for topic in draft.image.topics.values():
        yield from (state for state in topic.partitions if node.id in state.isr)


def _withdraw(draft: Draft, node: Node, state: PartitionState) -> None:
    """The last replica in sync stays listed, since no other may lead when it is back."""
    others = tuple(each for each in state.isr if each != node.id)
    if state.leader == node.id:
        offline = draft.image.offline_replicas(state)
        heir = next((each for each in others if each not in offline), NO_LEADER)
        draft.changes.append(_led_by(heir, state._replace(isr=others or state.isr)))
    elif others:
        draft.changes.append(state._replace(isr=others, partition_epoch=state.partition_epoch + 1))


def _led_by(leader: int, state: PartitionState) -> PartitionState:
    return state._replace(
        leader=leader,
        leader_epoch=state.leader_epoch + 1,
        partition_epoch=state.partition_epoch + 1,
    )


def allocate_producer_ids(draft: Draft, node_id: int, node_epoch: int) -> range:
    current_node(draft, node_id, node_epoch)
    block = range(draft.image.next_producer_id, draft.image.next_producer_id + PRODUCER_ID_BLOCK)
    draft.changes.append(ProducerIdsTaken(block.stop))
    return block
