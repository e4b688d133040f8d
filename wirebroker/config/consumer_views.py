"""The consumer group settings that have an effect. `views.py` explains the naming."""

from collections.abc import Iterable
from typing import Final

from wirebroker.config.values import invalid_value
from wirebroker.config.views import GroupView, View

# Kafka takes the name of a built-in assignor, or that of its class.
_ASSIGNOR_NAMES: Final = {
    "uniform": "uniform",
    "range": "range",
    "org.apache.kafka.coordinator.group.assignor.UniformAssignor": "uniform",
    "org.apache.kafka.coordinator.group.assignor.RangeAssignor": "range",
}


class ConsumerSettings(View):
    group_consumer_assignors: tuple[str, ...]
    group_consumer_max_size: int
    group_consumer_migration_policy: str
    group_coordinator_rebalance_protocols: tuple[str, ...]
    # `group_checks.py` keeps a group's overrides within these bounds.
    group_consumer_min_assignment_interval_ms: int
    group_consumer_max_assignment_interval_ms: int
    group_consumer_min_heartbeat_interval_ms: int
    group_consumer_max_heartbeat_interval_ms: int
    group_consumer_min_session_timeout_ms: int
    group_consumer_max_session_timeout_ms: int

    @property
    def assignors(self) -> list[str]:
        """The enabled assignors. The first is the default."""
        return [_ASSIGNOR_NAMES[each] for each in self.group_consumer_assignors]

    @property
    def allows_upgrade(self) -> bool:
        return self.group_consumer_migration_policy.lower() in ("bidirectional", "upgrade")

    @property
    def allows_downgrade(self) -> bool:
        return self.group_consumer_migration_policy.lower() in ("bidirectional", "downgrade")


class ConsumerGroupSettings(GroupView):
    consumer_assignment_interval_ms: int
    consumer_heartbeat_interval_ms: int
    consumer_session_timeout_ms: int


def check_consumer_assignors(names: Iterable[str]) -> None:
    for name in names:
        if name not in _ASSIGNOR_NAMES:
            remedy = "wirebroker runs no Java class, so list only uniform and range"
            raise invalid_value("group.consumer.assignors", name, remedy)
