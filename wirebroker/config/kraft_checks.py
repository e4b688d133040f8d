"""A KRaft node's settings are passed over only if it is a whole cluster by itself."""

from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.values import SettingError

_REMEDY = "wirebroker has no KRaft, and forms a cluster with --brokers or ZooKeeper"


def check_kraft(broker: BrokerValues) -> None:
    """Or each node of a KRaft cluster would start, and be a cluster of its own."""
    for name in ("controller.quorum.voters", "controller.quorum.bootstrap.servers"):
        if (count := len(broker.items_of(name))) > 1:
            message = f"{name} lists {count} controllers, but {_REMEDY}: see docs/cluster.md."
            raise SettingError(message, name)
    if len(roles := broker.items_of("process.roles")) == 1:
        raise SettingError(
            f"process.roles is {roles[0]} alone, but {_REMEDY}: see docs/cluster.md, "
            "or use broker,controller for a single node.",
            "process.roles",
        )
