"""One broker's life: it claims its disks, joins the cluster, serves, and stops."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import trio

from wirebroker.api.request_context import BrokerServices, RequestInterceptor
from wirebroker.config import views
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.listeners import protocols_of
from wirebroker.config.settings import Settings
from wirebroker.config.views import Endpoint
from wirebroker.controller.backends.backend import LiveBroker, MetadataBackend
from wirebroker.controller.broker_lifecycle import BrokerLifecycle
from wirebroker.controller.periodic_tasks import PeriodicTasks
from wirebroker.host.machine import Host
from wirebroker.metadata.image import BrokerRegistration, MetadataImage
from wirebroker.protocol.errors import ApiError
from wirebroker.replica.high_watermark_checkpointer import HighWatermarkCheckpointer
from wirebroker.replica.log_cleaner import LogCleaner
from wirebroker.replica.log_loader import LogLoader
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import PartitionContext
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.server import listeners
from wirebroker.server.advertised_address_check import AdvertisedAddressCheck
from wirebroker.server.connection_manager import ConnectionManager
from wirebroker.server.descriptor_exhaustion import ExhaustionReporter
from wirebroker.server.directory_watch import LogDirMonitor
from wirebroker.server.resources import BrokerResources
from wirebroker.server.storage import claim_directories
from wirebroker.server.wiring import wire

logger = logging.getLogger("wirebroker.server")

_LINGER_S = 0.1  # For the replies that send clients to the new leaders.


class Broker(NamedTuple):
    endpoints: Sequence[Endpoint]  # Where it listens.
    parts: BrokerServices
    cleaner: LogCleaner

    async def hand_over(self) -> None:
        """A controlled shutdown. Await it before cancelling a broker that others will outlive."""
        metadata = self.parts.metadata
        has_heirs = any(
            n.is_active and n.id != metadata.node_id for n in metadata.image.nodes.values()
        )
        settings = self.parts.settings.view(views.LeadershipSettings)
        if has_heirs and settings.controlled_shutdown_enable:
            try:
                await self.parts.channel.hand_over()
                await trio.sleep(_LINGER_S)
            except ApiError as error:
                logger.warning("Stopping without handing over what it leads. %s", error.message)


async def run_broker(
    host: Host,
    premises: BrokerResources,
    registry: MetadataBackend,
    tap: RequestInterceptor | None = None,
    *,
    task_status: trio.TaskStatus[Broker] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Reports once it can serve, and stops cleanly when it is cancelled."""
    settings, bound, directories, metadata_path, _, _ = premises
    node_id = settings.view(views.NodeSettings).node_id
    replication = settings.view(views.ReplicationSettings)
    stored = await registry.peek()
    settings.follow(stored.broker_overrides(node_id))
    claim_directories(directories, metadata_path, stored, node_id)
    del stored  # Or this frame would hold it for as long as the broker runs.
    leftovers = LogLoader(node_id, directories, host)
    presence = BrokerLifecycle(node_id, registry, leftovers.intact_epochs)
    around = PartitionContext(node_id, host, replication.replica_lag_time_max_ms)
    replicas = ReplicaManager(around, settings, directories, leftovers)
    keeper = LogManager(host, replicas, settings.view(views.LogManagerSettings))
    saver = HighWatermarkCheckpointer(replicas, keeper)
    try:
        with ExitStack() as cleanup:
            async with trio.open_nursery() as tasks:
                broker = wire(
                    host, premises, presence, around, replicas, keeper, tap, tasks, cleanup
                )
                _listen(broker, premises, tasks)  # It may be the controller before it is ready.
                await _join(broker, premises, presence, tasks)
                leftovers.set_aside_unclaimed(broker.metadata.image)
                cleaner = await _start_upkeep(broker, premises, tasks)
                interval_ms = replication.replica_high_watermark_checkpoint_interval_ms
                tasks.start_soon(saver.run, interval_ms)
                broker.opened.set()
                task_status.started(Broker([each.endpoint for each in bound], broker, cleaner))
    finally:
        for each in bound:
            each.close()
        with trio.CancelScope(shield=True):
            await keeper.close_logs()
            if around.image.nodes:  # Or it has not opened its logs, and cannot speak for them.
                await saver.note_clean_stop(presence.own_epochs)


def _listen(broker: BrokerServices, premises: BrokerResources, tasks: trio.Nursery) -> None:
    strays = AdvertisedAddressCheck(
        broker.host, broker.metadata, [each.endpoint for each in premises.bound]
    )
    connections = ConnectionManager(broker, premises.gates, strays, tasks)
    tasks.start_soon(connections.sweep_forever)
    tasks.start_soon(connections.address_limits.follow_settings)
    for endpoint, sockets in premises.bound:
        admit = partial(connections.admit, listener=endpoint.listener)
        shortage = ExhaustionReporter(endpoint.listener)
        for socket in sockets:
            tasks.start_soon(listeners.accept_forever, socket.accept, admit, shortage)


async def _join(
    broker: BrokerServices,
    premises: BrokerResources,
    presence: BrokerLifecycle,
    tasks: trio.Nursery,
) -> None:
    """Returns with the first image that shows this run of the broker, and the logs opened by it."""
    settings, network = broker.settings, broker.settings.view(views.NetworkSettings)
    advertised = listeners.advertised(broker.host, network, premises.bound)
    # Brokers of one process need no route through whatever clients are told to use.
    local = [listeners.locally(each.endpoint) for each in premises.bound]
    reachable = local if premises.metadata_path else advertised
    (for_peers,) = (e for e in reachable if e.listener == network.inter_broker_listener_name)
    duties = PeriodicTasks(broker.controller, broker.peers, settings.view(views.LeadershipSettings))
    secured = tuple(
        each for each in protocols_of(settings.static).items() if each[1] != "PLAINTEXT"
    )

    def describe() -> LiveBroker:
        return LiveBroker(_describe(broker, premises, advertised), for_peers, (), secured)

    tasks.start_soon(presence.keep, describe, broker.controller, duties)
    tasks.start_soon(broker.channel.follow)
    await broker.channel.await_image()
    _report_idle_overrides(settings, broker.metadata.image)


def _describe(
    broker: BrokerServices, premises: BrokerResources, endpoints: Sequence[Endpoint]
) -> BrokerRegistration:
    node = broker.settings.view(views.NodeSettings)
    working = [directory for directory in premises.directories if not directory.failure]
    return BrokerRegistration(
        node.node_id,
        epoch=-1,
        endpoints=tuple(endpoints),
        rack=node.broker_rack,
        directories=tuple(directory.id for directory in working),
        cordoned=tuple(
            each.id for each in working if broker.alter_log_dirs.policy.is_cordoned(each)
        ),
        has_failed_directory=len(working) < len(premises.directories),
    )


async def _start_upkeep(
    broker: BrokerServices, premises: BrokerResources, tasks: trio.Nursery
) -> LogCleaner:
    host, channel, keeper = broker.host, broker.channel, broker.log_manager
    watch = LogDirMonitor(
        host.disk,
        premises.directories,
        premises.metadata_path,
        channel,
        broker.alter_log_dirs.policy,
    )
    await watch.inspect()
    cleaning = broker.settings.view(views.CleanerSettings)
    cleaner = LogCleaner(host, broker.replicas, keeper, broker.metadata, cleaning)
    for driver in (watch.run, broker.alter_log_dirs.run, keeper.run, cleaner.run):
        tasks.start_soon(driver)
    if premises.metadata_path is None:
        tasks.start_soon(broker.producer_ids.keep_stocked)
    return cleaner


def _report_idle_overrides(settings: Settings, image: MetadataImage) -> None:
    """Whoever set one may not be the one who now wonders why it does nothing."""
    for name in image.names_with_overrides(ConfigResourceType.BROKER):
        settings.report_idle(
            ConfigResourceType.BROKER, image.overrides(ConfigResourceType.BROKER, name)
        )
