"""One broker's startup and shutdown (Kafka's BrokerServer)."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import trio

from wirebroker.api.request_context import NO_HOOKS, BrokerServices, Hooks
from wirebroker.config import views
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.listeners import security_protocols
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
from wirebroker.server.log_dir_monitor import LogDirMonitor
from wirebroker.server.resources import BrokerResources
from wirebroker.server.storage import format_directories
from wirebroker.server.wiring import build_services

logger = logging.getLogger("wirebroker.server")

_LINGER_S = 0.1  # Time to send the responses that redirect clients to the new leaders.


class Broker(NamedTuple):
    endpoints: Sequence[Endpoint]  # The bound listeners.
    services: BrokerServices
    cleaner: LogCleaner

    async def controlled_shutdown(self) -> None:
        """Controlled shutdown. Await it before cancelling a broker while others keep running."""
        metadata = self.services.metadata
        has_other_brokers = any(
            n.is_active and n.id != metadata.node_id for n in metadata.image.nodes.values()
        )
        settings = self.services.settings.view(views.LeadershipSettings)
        if has_other_brokers and settings.controlled_shutdown_enable:
            try:
                await self.services.channel.request_controlled_shutdown()
                await trio.sleep(_LINGER_S)
            except ApiError as error:
                logger.warning(
                    "Controlled shutdown failed; stopping without moving leadership. %s",
                    error.message,
                )


async def run_broker(
    host: Host,
    resources: BrokerResources,
    backend: MetadataBackend,
    hooks: Hooks = NO_HOOKS,
    *,
    task_status: trio.TaskStatus[Broker] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Run a broker. Reports started once it can serve, and shuts down cleanly when cancelled."""
    settings, bound, directories, metadata_path, _, _ = resources
    node_id = settings.view(views.NodeSettings).node_id
    replication = settings.view(views.ReplicationSettings)
    stored = await backend.read_image()
    settings.reconfigure(stored.broker_overrides(node_id))
    format_directories(directories, metadata_path, stored, node_id)
    del stored  # Otherwise this frame would keep the image alive while the broker runs.
    loader = LogLoader(node_id, directories, host)
    lifecycle = BrokerLifecycle(node_id, backend, loader.clean_shutdown_epochs)
    context = PartitionContext(node_id, host, replication.replica_lag_time_max_ms)
    replicas = ReplicaManager(context, settings, directories, loader)
    log_manager = LogManager(host, replicas, settings.view(views.LogManagerSettings))
    checkpointer = HighWatermarkCheckpointer(context, replicas, log_manager)
    try:
        with ExitStack() as cleanup:
            async with trio.open_nursery() as tasks:
                broker = build_services(
                    host,
                    resources,
                    lifecycle,
                    context,
                    replicas,
                    log_manager,
                    hooks,
                    tasks,
                    cleanup,
                )
                _listen(broker, resources, tasks)  # It may become controller before it is ready.
                await _register(broker, resources, lifecycle, tasks)
                loader.clean_up_stray_logs(broker.metadata.image)
                cleaner = await _start_background_tasks(broker, resources, tasks)
                interval_ms = replication.replica_high_watermark_checkpoint_interval_ms
                tasks.start_soon(checkpointer.run, interval_ms)
                broker.ready.set()
                task_status.started(Broker([each.endpoint for each in bound], broker, cleaner))
    finally:
        for each in bound:
            each.close()
        with trio.CancelScope(shield=True):
            await log_manager.close_logs()
            # Otherwise the logs were never loaded, so their state is unknown.
            if context.image.nodes:
                await checkpointer.record_clean_shutdown(lifecycle.own_epochs)


def _listen(broker: BrokerServices, resources: BrokerResources, tasks: trio.Nursery) -> None:
    address_check = AdvertisedAddressCheck(
        broker.host, broker.metadata, [each.endpoint for each in resources.bound_listeners]
    )
    connections = ConnectionManager(broker, resources.listener_security, address_check, tasks)
    tasks.start_soon(connections.sweep_forever)
    tasks.start_soon(connections.address_limits.watch_config)
    for endpoint, sockets in resources.bound_listeners:
        admit = partial(connections.accept, listener=endpoint.listener)
        reporter = ExhaustionReporter(endpoint.listener)
        for socket in sockets:
            tasks.start_soon(listeners.accept_forever, socket.accept, admit, reporter)


async def _register(
    broker: BrokerServices,
    resources: BrokerResources,
    lifecycle: BrokerLifecycle,
    tasks: trio.Nursery,
) -> None:
    """Register. Returns once the metadata has this registration and the logs are loaded."""
    settings, network = broker.settings, broker.settings.view(views.NetworkSettings)
    advertised = listeners.advertised_endpoints(broker.host, network, resources.bound_listeners)
    # Brokers in one process connect directly, not through the advertised addresses.
    local = [listeners.local_endpoint(each.endpoint) for each in resources.bound_listeners]
    reachable = local if resources.metadata_path else advertised
    (inter_broker_endpoint,) = (
        e for e in reachable if e.listener == network.inter_broker_listener_name
    )
    periodic_tasks = PeriodicTasks(
        broker.controller, broker.peers, settings.view(views.LeadershipSettings)
    )
    secured = tuple(
        each for each in security_protocols(settings.static).items() if each[1] != "PLAINTEXT"
    )

    def describe() -> LiveBroker:
        return LiveBroker(
            _registration(broker, resources, advertised), inter_broker_endpoint, (), secured
        )

    tasks.start_soon(lifecycle.run, describe, broker.controller, periodic_tasks)
    tasks.start_soon(broker.channel.poll_metadata)
    await broker.channel.await_image()
    _report_ineffective_configs(settings, broker.metadata.image)


def _registration(
    broker: BrokerServices, resources: BrokerResources, endpoints: Sequence[Endpoint]
) -> BrokerRegistration:
    node = broker.settings.view(views.NodeSettings)
    online = [directory for directory in resources.directories if not directory.failure]
    return BrokerRegistration(
        node.node_id,
        epoch=-1,
        endpoints=tuple(endpoints),
        rack=node.broker_rack,
        directories=tuple(directory.id for directory in online),
        cordoned=tuple(
            each.id for each in online if broker.alter_log_dirs.policy.is_cordoned(each)
        ),
        has_failed_directory=len(online) < len(resources.directories),
    )


async def _start_background_tasks(
    broker: BrokerServices, resources: BrokerResources, tasks: trio.Nursery
) -> LogCleaner:
    host, channel, log_manager = broker.host, broker.channel, broker.log_manager
    monitor = LogDirMonitor(
        host.disk,
        resources.directories,
        resources.metadata_path,
        channel,
        broker.alter_log_dirs.policy,
    )
    await monitor.check_directories()
    cleaner_settings = broker.settings.view(views.CleanerSettings)
    cleaner = LogCleaner(host, broker.replicas, log_manager, broker.metadata, cleaner_settings)
    for task in (monitor.run, broker.alter_log_dirs.run, log_manager.run, cleaner.run):
        tasks.start_soon(task)
    if resources.metadata_path is None:
        tasks.start_soon(broker.producer_ids.prefetch_blocks)
    return cleaner


def _report_ineffective_configs(settings: Settings, image: MetadataImage) -> None:
    """Report dynamic configs that have no effect, since someone else may have set them."""
    for name in image.names_with_overrides(ConfigResourceType.BROKER):
        settings.warn_if_no_effect(
            ConfigResourceType.BROKER, image.overrides(ConfigResourceType.BROKER, name)
        )
