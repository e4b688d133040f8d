"""Derives the settings of each broker in a process from one shared set."""

import os
import re
from collections.abc import Mapping
from itertools import pairwise

from wirebroker.config.providers import resolve_for_broker
from wirebroker.config.settings import Settings
from wirebroker.config.values import SettingError, non_empty_items
from wirebroker.config.views import NetworkSettings, NodeSettings, ZooKeeperSettings

MAX_BROKERS = 16
_KAFKA_REPLICATION_FACTOR = 3
_LAST_PORT = 65535


def directory_name(node_id: int) -> str:
    return f"broker-{node_id}"


def settings_of_brokers(given: Mapping[str, str], count: int) -> list[Settings]:
    given = resolve_for_broker(given, os.environ)
    shared = Settings(given)
    if shared.view(ZooKeeperSettings).zookeeper_connect:
        if count > 1:
            raise SettingError(
                "--brokers runs a cluster without ZooKeeper: remove zookeeper.connect, "
                "or start each broker as a process of its own."
            )
        return [Settings(_internal_topics(_KAFKA_REPLICATION_FACTOR) | dict(given))]
    if count == 1:
        return [shared]
    if "node.id" in shared.static.originals:
        raise SettingError(f"--brokers numbers them 1 to {count}: remove node.id or broker.id.")
    _check_port_ranges(shared.view(NetworkSettings), count)
    common = _internal_topics(min(count, _KAFKA_REPLICATION_FACTOR)) | dict(given)
    return [Settings(common | _own_settings(shared, index)) for index in range(count)]


def replication_warnings(settings: Settings, count: int) -> list[str]:
    """Startup warnings about replication factors above the broker count.

    Kafka also starts with such settings, and then fails to create the topics.
    """
    values = settings.current
    if values["zookeeper.connect"] or values["lenient.replication"]:
        return []
    return [
        f"{name} is {values[name]}, but the broker count is {count}, so creating such a topic "
        "will fail: lower it, add --brokers, or set lenient.replication=true."
        for name in ("default.replication.factor", *_internal_topics(count))
        if name.endswith(".factor") and values.get_int(name) > count
    ]


def _check_port_ranges(network: NetworkSettings, count: int) -> None:
    needs = f"--brokers {count} takes {count} consecutive ports"
    for endpoint in (*network.listeners, *network.advertised_listeners):
        if endpoint.port + count - 1 > _LAST_PORT:
            raise SettingError(
                f"{needs}, and from {endpoint.port} they would exceed {_LAST_PORT}: "
                f"start at {_LAST_PORT - count + 1} or lower."
            )
    listeners = sorted((each.host, each.port) for each in network.listeners if each.port)
    for (host, port), (next_host, next_port) in pairwise(listeners):
        if host == next_host and next_port - port < count:
            raise SettingError(
                f"{needs} for each listener, so those from {port} and from {next_port} would "
                f"overlap: in `listeners`, set them at least {count} apart."
            )


def _internal_topics(replicas: int) -> dict[str, str]:
    return {
        "offsets.topic.replication.factor": str(replicas),
        "share.coordinator.state.topic.replication.factor": str(replicas),
        "share.coordinator.state.topic.min.isr": str(max(replicas - 1, 1)),
        "transaction.state.log.replication.factor": str(replicas),
        "transaction.state.log.min.isr": str(max(replicas - 1, 1)),
    }


def _own_settings(shared: Settings, index: int) -> dict[str, str]:
    node, node_id = shared.view(NodeSettings), index + 1

    def own_directory(entry: str) -> str:
        return entry if entry == "*" else f"{entry}/{directory_name(node_id)}"

    own = {
        "node.id": str(node_id),
        "log.dirs": ",".join(map(own_directory, node.log_dirs)),
        "metadata.log.dir": node.metadata_log_dir,
    }
    if cordoned := shared.static.get_list("cordoned.log.dirs"):
        own["cordoned.log.dirs"] = ",".join(map(own_directory, cordoned))
    for name in ("listeners", "advertised.listeners"):
        if entries := shared.static.get_list(name):
            own[name] = ",".join(_with_port_offset(entry, index) for entry in entries)
    if racks := non_empty_items(node.broker_rack or ""):
        own["broker.rack"] = racks[index % len(racks)]
    return own


def _with_port_offset(listener: str, step: int) -> str:
    """Port 0 is kept, since the system picks a port when it is bound."""
    return re.sub(r"\d+$", lambda port: str(int(port[0]) and int(port[0]) + step), listener)
