"""What a broker takes hold of before it asks to join: its keys, ports and directories."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from wirebroker.config.settings import SettingError, Settings
from wirebroker.config.views import NetworkSettings, NodeSettings, ZooKeeperSettings
from wirebroker.host.machine import Host
from wirebroker.log.directory import LogDirectory, absolute
from wirebroker.peers.connector import Connector
from wirebroker.security.listener_security import (
    InterBrokerSecurity,
    ListenerSecurity,
    gates_of,
    pass_of,
)
from wirebroker.server import listeners
from wirebroker.server.failure import BrokerFailure
from wirebroker.server.storage import lock_directories


class BrokerResources(NamedTuple):
    settings: Settings
    bound: Sequence[listeners.BoundListener]
    directories: Sequence[LogDirectory]  # All of log.dirs. Those that are no use have a `failure`.
    metadata_path: str | None  # None with ZooKeeper.
    gates: Mapping[str, ListenerSecurity]  # By listener.
    dialer: Connector


async def acquire_resources(
    host: Host, brokers: Sequence[Settings], cleanup: ExitStack
) -> list[BrokerResources]:
    try:  # The brokers of a process differ in nothing that bears on these.
        gates, dialer = gates_of(brokers[0].static), _dialer(host, brokers)
    except SettingError as error:
        raise BrokerFailure(str(error)) from None
    wanted = [settings.view(NetworkSettings).listeners for settings in brokers]
    # Ports first: nothing is made on disk for a broker that could not listen.
    rows = []
    for row in zip(*wanted, strict=True):
        rows.append(await listeners.bind_row(host, row))
        for bound in rows[-1]:
            cleanup.callback(bound.close)
    taken = []
    for index, settings in enumerate(brokers):
        node = settings.view(NodeSettings)
        has_zookeeper = settings.view(ZooKeeperSettings).zookeeper_connect
        metadata_path = None if has_zookeeper else absolute(node.metadata_log_dir)
        directories = lock_directories(host, node.log_dirs, metadata_path, cleanup)
        own = [row[index] for row in rows]
        taken.append(BrokerResources(settings, own, directories, metadata_path, gates, dialer))
    return taken


async def reacquire_resources(
    host: Host, left: BrokerResources, cleanup: ExitStack
) -> BrokerResources:
    """For a broker that has stopped and starts again: the same ports, and its disk read afresh."""
    bound = []
    for earlier in left.bound:
        bound += await listeners.bind_row(host, [earlier.endpoint])
        cleanup.callback(bound[-1].close)
    for directory in left.directories:
        directory.release()
    log_dirs = left.settings.view(NodeSettings).log_dirs
    directories = lock_directories(host, log_dirs, left.metadata_path, cleanup)
    return left._replace(bound=bound, directories=directories)


def _dialer(host: Host, brokers: Sequence[Settings]) -> Connector:
    settings, network = brokers[0], brokers[0].view(NetworkSettings)
    if settings.view(ZooKeeperSettings).zookeeper_connect:
        return Connector(host, pass_of(settings.static))
    if len(brokers) == 1:
        return Connector(
            host, InterBrokerSecurity()
        )  # It calls nobody, so it needs no login of its own.
    # They call each other locally, and their certificate is for the name that clients use.
    advertised = network.advertised_listeners or network.listeners
    (name,) = (e.host for e in advertised if e.listener == network.inter_broker_listener_name)
    shown = pass_of(settings.static)
    return Connector(host, shown, (name or host.name) if shown.tls else None)
