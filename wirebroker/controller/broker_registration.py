"""The controller's decisions about brokers."""

from collections.abc import Collection, Mapping, Sequence

from wirebroker.controller.backends.backend import LiveBroker
from wirebroker.controller.elections import settle
from wirebroker.controller.replica_placement import ReplicaPlacer
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import (
    NO_LEADER,
    BrokerRegistration,
    BrokerUnregistered,
    MetadataImage,
    PartitionState,
    ProducerIdsAllocated,
)
from wirebroker.protocol.errors import ApiError, ErrorCode

PRODUCER_ID_BLOCK = 1000


def is_reconciled(image: MetadataImage, members: Mapping[int, LiveBroker]) -> bool:
    live = {node.id: node.epoch for node in image.nodes.values() if not node.is_fenced}
    return live == {node_id: member.node.epoch for node_id, member in members.items()}


def reconcile(draft: MetadataDelta, members: Mapping[int, LiveBroker]) -> None:
    """Fence the brokers that have gone, and register those that have come."""
    known = draft.image.nodes
    gone = [node for node in known.values() if node.id not in members and not node.is_fenced]
    come = [
        member
        for node_id, member in sorted(members.items())
        if node_id not in known or known[node_id].epoch != member.node.epoch
    ]
    damaged = [
        node.id
        for node, _, intact_epochs, _ in come
        if node.id not in known or known[node.id].epoch not in intact_epochs
    ]
    nodes = [node._replace(is_fenced=True) for node in gone] + [member.node for member in come]
    _change_nodes(draft, nodes, [member.node.id for member in come], damaged)


def _change_nodes(
    draft: MetadataDelta,
    nodes: Sequence[BrokerRegistration],
    restarted: Collection[int] = (),
    damaged: Collection[int] = (),
) -> None:
    """The nodes go last, so that the next controller makes again a commit that is cut short."""
    draft.suppose(*nodes)
    for state in draft.image.partitions():
        settle(draft, state, restarted=restarted, damaged=damaged)
    draft.changes += nodes


def unregister(draft: MetadataDelta, node_id: int) -> None:
    """Its replicas stay assigned and offline. If it ever returns, its logs are not trusted."""
    node = draft.image.nodes.get(node_id)
    if node is None:
        raise ApiError(ErrorCode.BROKER_ID_NOT_REGISTERED, f"No broker {node_id} is registered.")
    if not node.is_fenced:  # It would be registered again at once.
        message = f"Broker {node_id} is live: stop it first, or wait for its session to end."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    draft.changes.append(BrokerUnregistered(node_id))


def has_replicas_to_rehome(image: MetadataImage) -> bool:
    return any(_to_rehome(image, state) for state in image.partitions())


def rehome_lost_replicas(draft: MetadataDelta) -> None:
    """A replica whose disk was replaced is copied anew, but only while there is one to copy."""
    placer = ReplicaPlacer(draft.image)
    for state in draft.image.partitions():
        if lost := _to_rehome(draft.image, state):
            for node_id in lost:
                state = state.with_directory(node_id, placer.directory_on(node_id))
            last_known = tuple(each for each in state.last_known_elr if each not in lost)
            settle(draft, state._replace(last_known_elr=last_known))


def _to_rehome(image: MetadataImage, state: PartitionState) -> list[int]:
    if state.leader == NO_LEADER or len(state.isr) == len(state.replicas):
        return []
    return [
        each
        for each in state.replicas
        if image.is_lost(state, each) and image.nodes[each].open_directories
    ]


def current_node(draft: MetadataDelta, node_id: int, node_epoch: int) -> BrokerRegistration:
    node = draft.image.nodes.get(node_id)
    if node is None or node.epoch != node_epoch:
        raise ApiError(ErrorCode.STALE_BROKER_EPOCH, f"Broker {node_id} has registered again.")
    return node


def note_report(
    draft: MetadataDelta,
    node: BrokerRegistration,
    offline: Collection[str],
    cordoned: tuple[str, ...],
    is_stopping: bool,
) -> None:
    """An offline directory stays so, and a broker stays stopping, until it registers again."""
    working = tuple(directory for directory in node.directories if directory not in offline)
    reported = node._replace(
        directories=working,
        cordoned=cordoned,
        has_failed_directory=node.has_failed_directory or working != node.directories,
        is_stopping=node.is_stopping or is_stopping,
    )
    if reported != node:
        _change_nodes(draft, [reported])


def assign_directory(
    draft: MetadataDelta, node: BrokerRegistration, state: PartitionState, directory: str
) -> None:
    if node.id not in state.replicas:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"Broker {node.id} has no such replica.")
    if state.directory_of(node.id) == directory:
        return
    if not {state.directory_of(node.id), directory} <= set(node.directories):
        raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, "One of the two directories is offline.")
    settle(draft, state.with_directory(node.id, directory))


def allocate_producer_ids(draft: MetadataDelta, node_id: int, node_epoch: int) -> range:
    current_node(draft, node_id, node_epoch)
    block = range(draft.image.next_producer_id, draft.image.next_producer_id + PRODUCER_ID_BLOCK)
    draft.changes.append(ProducerIdsAllocated(block.stop))
    return block
