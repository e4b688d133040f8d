"""What a broker takes hold of before it asks to join: its ports and its directories."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from wirebroker.config.settings import Settings
from wirebroker.config.views import NetworkSettings, NodeSettings, ZooKeeperSettings
from wirebroker.host.machine import Host
from wirebroker.log.directory import LogDirectory, absolute
from wirebroker.server import listeners
from wirebroker.server.storage import lock_directories


class Premises(NamedTuple):
    settings: Settings
    bound: Sequence[listeners.Bound]
    directories: Sequence[LogDirectory]  # All of log.dirs. Those that are no use have a `failure`.
    metadata_path: str | None  # None with ZooKeeper.


async def take_premises(
    host: Host, brokers: Sequence[Settings], cleanup: ExitStack
) -> list[Premises]:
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
        taken.append(Premises(settings, [row[index] for row in rows], directories, metadata_path))
    return taken
