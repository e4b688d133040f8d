"""The streams group settings that have an effect. `views.py` explains the naming."""

from collections.abc import Iterable

from wirebroker.config.values import invalid_value
from wirebroker.config.views import GroupView, View


class StreamsSettings(View):
    group_coordinator_rebalance_protocols: tuple[str, ...]
    group_streams_max_size: int


class StreamsBounds(View):
    """`group_checks.py` keeps the broker's defaults and group overrides within these bounds."""

    group_streams_min_assignment_interval_ms: int
    group_streams_max_assignment_interval_ms: int
    group_streams_min_heartbeat_interval_ms: int
    group_streams_max_heartbeat_interval_ms: int
    group_streams_min_session_timeout_ms: int
    group_streams_max_session_timeout_ms: int
    group_streams_min_task_offset_interval_ms: int
    group_streams_max_standby_replicas: int


class StreamsGroupSettings(GroupView):
    streams_acceptable_recovery_lag: int
    streams_assignment_interval_ms: int
    streams_assignor_name: str
    streams_heartbeat_interval_ms: int
    streams_initial_rebalance_delay_ms: int
    streams_num_standby_replicas: int
    streams_rack_aware_assignment_tags: tuple[str, ...]
    streams_session_timeout_ms: int
    streams_task_offset_interval_ms: int


def check_streams_assignors(names: Iterable[str]) -> None:
    for name in names:
        if name != "sticky":
            remedy = "wirebroker runs no Java class, so list only sticky"
            raise invalid_value("group.streams.assignors", name, remedy)
