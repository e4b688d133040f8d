"""Starts the group coordinator and the transaction coordinator."""

import trio

from wirebroker.config.settings import Settings
from wirebroker.config.views import GroupSettings, NetworkSettings, TransactionSettings
from wirebroker.controller.producer_ids import ProducerIdManager
from wirebroker.coordinator.groups.capacity import GroupLimits
from wirebroker.coordinator.groups.rebalances import GroupListener
from wirebroker.coordinator.groups.shard import SERDE as GROUP_FORMATS
from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.host.machine import Host
from wirebroker.metadata.cache import MetadataCache
from wirebroker.peers.peers import Peers
from wirebroker.protocol.topics import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.txn.endings import TransactionListener
from wirebroker.txn.limits import TransactionLimits
from wirebroker.txn.markers import TransactionMarkerSender
from wirebroker.txn.records import SERDE as TRANSACTION_FORMATS
from wirebroker.txn.shard import PreparedTransaction, TransactionShard


def start_group_coordinator(
    host: Host,
    settings: Settings,
    replicas: ReplicaManager,
    tasks: trio.Nursery,
    listener: GroupListener | None,
) -> CoordinatorRuntime[GroupShard]:
    view = settings.view(GroupSettings)
    return CoordinatorRuntime(
        OFFSETS_TOPIC,
        GROUP_FORMATS,
        lambda _partition, _epoch: GroupShard(settings, host, host.random, GroupLimits(), listener),
        replicas=replicas,
        clock=host,
        tasks=tasks,
        timeout_ms=view.offsets_commit_timeout_ms,
    )


def start_transaction_coordinator(
    host: Host,
    settings: Settings,
    replicas: ReplicaManager,
    metadata: MetadataCache,
    peers: Peers,
    producer_ids: ProducerIdManager,
    tasks: trio.Nursery,
    listener: TransactionListener | None,
) -> CoordinatorRuntime[TransactionShard]:
    view = settings.view(TransactionSettings)
    limits = TransactionLimits(view)

    def send_markers(transaction: PreparedTransaction) -> None:
        tasks.start_soon(marker_sender.finish, transaction, name="markers")

    def new_shard(partition: int, epoch: int) -> TransactionShard:
        return TransactionShard(
            partition,
            epoch,
            settings=view,
            limits=limits,
            clock=host,
            new_id=producer_ids.next_id,
            send_markers=send_markers,
            listener=listener,
        )

    runtime = CoordinatorRuntime(
        TRANSACTIONS_TOPIC,
        TRANSACTION_FORMATS,
        new_shard,
        replicas=replicas,
        clock=host,
        tasks=tasks,
        timeout_ms=settings.view(NetworkSettings).request_timeout_ms,
    )
    marker_sender = TransactionMarkerSender(runtime, metadata, peers, producer_ids)
    return runtime
