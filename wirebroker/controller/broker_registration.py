"""Broker registration, fencing and controlled shutdown (Kafka's ClusterControlManager)."""

from collections.abc import Collection, Mapping, Sequence

from wirebroker.controller.backends.backend import LiveBroker
from wirebroker.controller.elections import change_partition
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


def is_reconciled(image: MetadataImage, live_brokers: Mapping[int, LiveBroker]) -> bool:
    live = {node.id: node.epoch for node in image.nodes.values() if not node.is_fenced}
    return live == {node_id: broker.node.epoch for node_id, broker in live_brokers.items()}


def reconcile(delta: MetadataDelta, live_brokers: Mapping[int, LiveBroker]) -> None:
    """Fence the brokers whose sessions have ended, and register the ones with new sessions."""
    known = delta.image.nodes
    departed = [
        node for node in known.values() if node.id not in live_brokers and not node.is_fenced
    ]
    arrived = [
        broker
        for node_id, broker in sorted(live_brokers.items())
        if node_id not in known or known[node_id].epoch != broker.node.epoch
    ]
    maybe_truncated = [
        node.id
        for node, _, intact_epochs, _ in arrived
        if node.id not in known or known[node.id].epoch not in intact_epochs
    ]
    nodes = [node._replace(is_fenced=True) for node in departed] + [
        broker.node for broker in arrived
    ]
    _change_nodes(delta, nodes, [broker.node.id for broker in arrived], maybe_truncated)


def _change_nodes(
    delta: MetadataDelta,
    nodes: Sequence[BrokerRegistration],
    restarted: Collection[int] = (),
    maybe_truncated: Collection[int] = (),
) -> None:
    """Apply broker changes, and update every partition that they affect.

    The broker records go last, so that the next controller repeats an interrupted commit.
    """
    delta.apply_tentatively(*nodes)
    for state in delta.image.partitions():
        change_partition(delta, state, restarted=restarted, maybe_truncated=maybe_truncated)
    delta.changes += nodes


def unregister(delta: MetadataDelta, node_id: int) -> None:
    """Its replicas stay assigned and offline. If it returns, that counts as an unclean shutdown."""
    node = delta.image.nodes.get(node_id)
    if node is None:
        raise ApiError(ErrorCode.BROKER_ID_NOT_REGISTERED, f"No broker {node_id} is registered.")
    if not node.is_fenced:  # It would be registered again at once.
        message = f"Broker {node_id} is live: stop it first, or wait for its session to end."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    delta.changes.append(BrokerUnregistered(node_id))


def has_replicas_to_relocate(image: MetadataImage) -> bool:
    return any(_replicas_to_relocate(image, state) for state in image.under_replicated_partitions())


def relocate_lost_replicas(delta: MetadataDelta) -> None:
    """Give each replica on a replaced disk a new directory, if there is a leader to copy from."""
    placer = ReplicaPlacer(delta.image)
    for state in delta.image.under_replicated_partitions():
        if lost := _replicas_to_relocate(delta.image, state):
            for node_id in lost:
                state = state.with_directory(node_id, placer.choose_directory(node_id))
            last_known = tuple(each for each in state.last_known_elr if each not in lost)
            change_partition(delta, state._replace(last_known_elr=last_known))


def _replicas_to_relocate(image: MetadataImage, state: PartitionState) -> list[int]:
    if state.leader == NO_LEADER or len(state.isr) == len(state.replicas):
        return []
    return [
        each
        for each in state.replicas
        if image.is_directory_lost(state, each) and image.nodes[each].uncordoned_directories
    ]


def check_broker_epoch(delta: MetadataDelta, node_id: int, broker_epoch: int) -> BrokerRegistration:
    node = delta.image.nodes.get(node_id)
    if node is None or node.epoch != broker_epoch:
        raise ApiError(ErrorCode.STALE_BROKER_EPOCH, f"Broker {node_id} has registered again.")
    return node


def process_heartbeat(
    delta: MetadataDelta,
    node: BrokerRegistration,
    offline: Collection[str],
    cordoned: tuple[str, ...],
    is_stopping: bool,
) -> None:
    """Record a broker's directory states, and its request for a controlled shutdown.

    An offline directory stays offline, and a broker stays in controlled shutdown, until the broker
    registers again.
    """
    online = tuple(directory for directory in node.directories if directory not in offline)
    reported = node._replace(
        directories=online,
        cordoned=cordoned,
        has_failed_directory=node.has_failed_directory or online != node.directories,
        is_stopping=node.is_stopping or is_stopping,
    )
    if reported != node:
        _change_nodes(delta, [reported])


def assign_directory(
    delta: MetadataDelta, node: BrokerRegistration, state: PartitionState, directory: str
) -> None:
    if node.id not in state.replicas:
        raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"Broker {node.id} has no such replica.")
    if state.directory_of(node.id) == directory:
        return
    if not {state.directory_of(node.id), directory} <= set(node.directories):
        raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, "One of the two directories is offline.")
    change_partition(delta, state.with_directory(node.id, directory))


def allocate_producer_ids(delta: MetadataDelta, node_id: int, broker_epoch: int) -> range:
    check_broker_epoch(delta, node_id, broker_epoch)
    block = range(delta.image.next_producer_id, delta.image.next_producer_id + PRODUCER_ID_BLOCK)
    delta.changes.append(ProducerIdsAllocated(block.stop))
    return block
