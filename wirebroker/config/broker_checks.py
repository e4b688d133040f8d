"""Validation of a broker's settings as a whole, beyond each one's type and range."""

import re
from typing import Final

from wirebroker.config import definitions
from wirebroker.config.acl_views import check_acl_settings
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.consumer_views import check_consumer_assignors
from wirebroker.config.group_checks import check_group_values
from wirebroker.config.internal_topics import check_internal_topics
from wirebroker.config.listeners import check_listeners
from wirebroker.config.security_checks import check_security
from wirebroker.config.streams_views import check_streams_assignors
from wirebroker.config.values import SettingError, invalid_value, non_empty_items, parse

# Ignoring these would leave an operator relying on a protection that does not exist.
_UNSAFE_TO_IGNORE: Final = {
    "create.topic.policy.class.name": "cannot run a Java policy",
    "alter.config.policy.class.name": "cannot run a Java policy",
    "client.quota.callback.class": "runs no Java class",
}

_PROTOCOLS: Final = "group.coordinator.rebalance.protocols"
_RACK_AWARE_SELECTOR: Final = "org.apache.kafka.common.replica.RackAwareReplicaSelector"

# The first of each pair may not exceed the second.
_ORDERED: Final = (
    ("group.min.session.timeout.ms", "group.max.session.timeout.ms"),
    ("log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"),
    ("replica.fetch.wait.max.ms", "replica.socket.timeout.ms"),
    ("replica.fetch.wait.max.ms", "replica.lag.time.max.ms"),
)


def check_broker(broker: BrokerValues) -> None:
    _check_nothing_unsafe(broker)
    check_kraft(broker)
    check_listeners(broker)
    check_acl_settings(broker)
    check_security(broker)
    check_streams_assignors(broker.get_list("group.streams.assignors"))
    if broker["node.id"] != broker["broker.id"]:
        raise SettingError("node.id and broker.id are synonyms but differ: remove broker.id.")
    for name, text in broker.originals.items():
        base = definitions.base_name(name)
        if base != name and base in definitions.BROKER:
            parse(definitions.BROKER[base]._replace(name=name), text)
    for lesser, greater in _ORDERED:
        _check_order(broker, lesser, greater)
    if broker.get_int("queued.max.request.bytes") > 0:
        _check_order(broker, "socket.request.max.bytes", "queued.max.request.bytes")
    _check_log_times(broker)
    check_internal_topics(broker)
    _check_connection_limits(broker)
    for_groups = {name: broker[name] for (name,) in definitions.GROUP_SYNONYMS.values()}
    check_group_values(broker, for_groups)
    check_consumer_assignors(broker.get_list("group.consumer.assignors"))
    if "classic" not in (protocols := broker.get_list(_PROTOCOLS)):
        raise invalid_value(
            _PROTOCOLS, ",".join(protocols), "add classic, which cannot be turned off"
        )
    for directory in broker.get_list("cordoned.log.dirs"):
        if directory not in ("*", *broker.log_dirs()):
            raise invalid_value(
                "cordoned.log.dirs", directory, "list only entries of log.dirs, or *"
            )


def _check_nothing_unsafe(broker: BrokerValues) -> None:
    for name, reason in _UNSAFE_TO_IGNORE.items():
        if broker.originals.get(name, "").strip():
            raise SettingError(f"{name} is set, but wirebroker {reason}: remove the setting.")
    selector = broker["replica.selector.class"]
    if selector and selector != _RACK_AWARE_SELECTOR:
        remedy = f"wirebroker runs no Java class, and implements only {_RACK_AWARE_SELECTOR}"
        raise invalid_value("replica.selector.class", str(selector), remedy)
    if broker["remote.log.storage.system.enable"]:
        raise SettingError(
            "remote.log.storage.system.enable is true, but wirebroker has no tiered storage: "
            "remove the setting."
        )


def _check_order(broker: BrokerValues, lesser: str, greater: str) -> None:
    if broker.get_int(lesser) > broker.get_int(greater):
        raise SettingError(
            f"{lesser} ({broker[lesser]}) is more than {greater} ({broker[greater]}): "
            "lower the first or raise the second."
        )


def _check_log_times(broker: BrokerValues) -> None:
    """These settings have no range of their own, so check them as the topic configs they back."""
    for name in ("segment.ms", "segment.jitter.ms", "flush.ms", "retention.ms"):
        synonym = next(
            each for each in definitions.TOPIC_SYNONYMS[name] if broker[each] is not None
        )
        inherited = broker.topic_default(name)
        parse(definitions.TOPIC[name]._replace(name=synonym), str(inherited))
        if name == "retention.ms" and inherited == 0:
            raise invalid_value(synonym, "0", "use at least 1, or -1 to keep records forever")


def _check_connection_limits(broker: BrokerValues) -> None:
    name = "max.connections.per.ip.overrides"
    exceptions = non_empty_items(str(broker[name]))
    for pair in exceptions:
        if not re.fullmatch(r"[\w%.:-]+\s*:\s*\d{1,10}", pair, re.ASCII):
            raise invalid_value(name, pair, "use a list of host:count pairs")
    if broker["max.connections.per.ip"] == 0 and not exceptions:
        raise invalid_value(
            "max.connections.per.ip", "0", f"use at least 1, or allow hosts in {name}"
        )


_NO_KRAFT = "wirebroker has no KRaft, and forms a cluster with --brokers or ZooKeeper"


def check_kraft(broker: BrokerValues) -> None:
    """Refuse multi-node KRaft settings, or each node would start as a separate cluster."""
    for name in ("controller.quorum.voters", "controller.quorum.bootstrap.servers"):
        if (count := len(broker.get_list(name))) > 1:
            message = (
                f"{name} lists {count} controllers, but {_NO_KRAFT}: see docs/operate/cluster.md."
            )
            raise SettingError(message, name)
    if len(roles := broker.get_list("process.roles")) == 1:
        raise SettingError(
            f"process.roles is {roles[0]} alone, but {_NO_KRAFT}: see docs/operate/cluster.md, "
            "or use broker,controller for a single node.",
            "process.roles",
        )
