"""The share group settings that have an effect. `views.py` explains the naming."""

from wirebroker.config.views import GroupView, View


class ShareSettings(View):
    group_share_max_size: int
    group_share_max_share_sessions: int
    errors_deadletterqueue_auto_create_topics_enable: bool
    errors_deadletterqueue_topic_name_prefix: str


class ShareBounds(View):
    """`group_checks.py` keeps the broker's defaults and group overrides within these bounds."""

    group_share_min_assignment_interval_ms: int
    group_share_max_assignment_interval_ms: int
    group_share_min_delivery_count_limit: int
    group_share_max_delivery_count_limit: int
    group_share_min_heartbeat_interval_ms: int
    group_share_max_heartbeat_interval_ms: int
    group_share_min_partition_max_record_locks: int
    group_share_max_partition_max_record_locks: int
    group_share_min_record_lock_duration_ms: int
    group_share_max_record_lock_duration_ms: int
    group_share_min_session_timeout_ms: int
    group_share_max_session_timeout_ms: int


class ShareStateSettings(View):
    share_coordinator_cold_partition_snapshot_interval_ms: int
    share_coordinator_snapshot_update_records_per_snapshot: int
    share_coordinator_state_topic_prune_interval_ms: int
    share_coordinator_write_timeout_ms: int


class ShareMembershipSettings(GroupView):
    share_assignment_interval_ms: int
    share_heartbeat_interval_ms: int
    share_session_timeout_ms: int


class ShareDeliverySettings(GroupView):
    share_auto_offset_reset: str
    share_delivery_count_limit: int
    share_isolation_level: str
    share_partition_max_record_locks: int
    share_record_lock_duration_ms: int
    share_renew_acknowledge_enable: bool
    errors_deadletterqueue_copy_record_enable: bool
    errors_deadletterqueue_topic_name: str
