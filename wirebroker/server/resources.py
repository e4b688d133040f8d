"""The resources that a broker acquires before it registers: keys, ports and log directories."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from wirebroker.config.settings import SettingError, Settings
from wirebroker.config.views import NetworkSettings, NodeSettings, ZooKeeperSettings
from wirebroker.host.machine import Host
from wirebroker.log.directory import LogDirectory, absolute_path
from wirebroker.peers.connection import Connector
from wirebroker.security.listener_security import (
    ClientSecurity,
    ListenerSecurity,
    inter_broker_security,
    security_by_listener,
)
from wirebroker.server import listeners
from wirebroker.server.failure import BrokerFailure
from wirebroker.server.storage import lock_directories


class BrokerResources(NamedTuple):
    settings: Settings
    bound_listeners: Sequence[listeners.BoundListener]
    directories: Sequence[LogDirectory]  # All of log.dirs. Offline ones have a `failure`.
    metadata_path: str | None  # None with ZooKeeper.
    listener_security: Mapping[str, ListenerSecurity]  # By listener.
    connector: Connector


async def acquire_resources(
    host: Host, brokers: Sequence[Settings], cleanup: ExitStack
) -> list[BrokerResources]:
    try:  # These are the same for every broker in the process.
        listener_security, connector = (
            security_by_listener(brokers[0].static),
            _connector(host, brokers),
        )
    except SettingError as error:
        raise BrokerFailure(str(error)) from None
    configured = [settings.view(NetworkSettings).listeners for settings in brokers]
    # Bind ports first, so that nothing is created on disk if that fails.
    bound_by_listener = []
    for per_broker in zip(*configured, strict=True):
        bound_by_listener.append(await listeners.bind_consecutive(host, per_broker))
        for bound in bound_by_listener[-1]:
            cleanup.callback(bound.close)
    acquired = []
    for index, settings in enumerate(brokers):
        node = settings.view(NodeSettings)
        has_zookeeper = settings.view(ZooKeeperSettings).zookeeper_connect
        metadata_path = None if has_zookeeper else absolute_path(node.metadata_log_dir)
        directories = lock_directories(host, node.log_dirs, metadata_path, cleanup)
        own = [per_broker[index] for per_broker in bound_by_listener]
        acquired.append(
            BrokerResources(settings, own, directories, metadata_path, listener_security, connector)
        )
    return acquired


async def reacquire_resources(
    host: Host, previous: BrokerResources, cleanup: ExitStack
) -> BrokerResources:
    """For a restart: bind the same ports again, and reload the log directories."""
    bound = []
    for listener in previous.bound_listeners:
        bound += await listeners.bind_consecutive(host, [listener.endpoint])
        cleanup.callback(bound[-1].close)
    for directory in previous.directories:
        directory.release()
    log_dirs = previous.settings.view(NodeSettings).log_dirs
    directories = lock_directories(host, log_dirs, previous.metadata_path, cleanup)
    return previous._replace(bound_listeners=bound, directories=directories)


def _connector(host: Host, brokers: Sequence[Settings]) -> Connector:
    settings, network = brokers[0], brokers[0].view(NetworkSettings)
    if settings.view(ZooKeeperSettings).zookeeper_connect:
        return Connector(host, inter_broker_security(settings.static))
    if len(brokers) == 1:
        # A single broker makes no inter-broker connections, so it needs no credentials.
        return Connector(host, ClientSecurity())
    # They connect over localhost, but their certificate is for the advertised host name.
    advertised = network.advertised_listeners or network.listeners
    (name,) = (e.host for e in advertised if e.listener == network.inter_broker_listener_name)
    security = inter_broker_security(settings.static)
    return Connector(host, security, (name or host.name) if security.tls else None)
