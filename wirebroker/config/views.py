"""Typed views of the settings that have an effect, one for each part of the broker.

An attribute is Kafka's config name with `_` for each `.`. A setting that no view names has no
effect, and the broker logs that when it is given one.
"""

from typing import NamedTuple


class Endpoint(NamedTuple):
    listener: str
    host: str  # Empty for every interface.
    port: int


class View:
    """A subclass's annotations name the settings that it is filled with."""


class GroupView(View):
    """A group's effective configs: its overrides, else the broker's defaults."""


class NetworkSettings(View):
    listeners: tuple[Endpoint, ...]
    advertised_listeners: tuple[Endpoint, ...]  # Empty: the same as `listeners`.
    socket_request_max_bytes: int
    request_timeout_ms: int
    inter_broker_listener_name: str


class ConnectionSettings(View):
    connections_max_idle_ms: int  # Negative: no limit.
    max_connections: int
    max_connections_per_ip: int
    max_connections_per_ip_overrides: str
    queued_max_request_bytes: int  # Not positive: no limit.
    queued_max_response_bytes: int


class NodeSettings(View):
    cluster_id: str | None  # None: a new cluster generates one.
    node_id: int
    broker_rack: str | None
    log_dirs: tuple[str, ...]
    metadata_log_dir: str


class DirectorySettings(View):
    cordoned_log_dirs: tuple[str, ...]
    replica_alter_log_dirs_io_max_bytes_per_second: int


class ThrottleSettings(View):
    """The replication throttle rates, in bytes per second."""

    leader_replication_throttled_rate: int
    follower_replication_throttled_rate: int


class ZooKeeperSettings(View):
    cluster_id: str | None
    zookeeper_connect: str | None
    zookeeper_session_timeout_ms: int
    zookeeper_connection_timeout_ms: int | None  # None: the session timeout.


class LeadershipSettings(View):
    auto_leader_rebalance_enable: bool
    leader_imbalance_check_interval_seconds: int
    controlled_shutdown_enable: bool


class ReplicationSettings(View):
    replica_fetch_backoff_ms: int
    replica_fetch_max_bytes: int
    replica_fetch_min_bytes: int
    replica_fetch_response_max_bytes: int
    replica_fetch_wait_max_ms: int
    replica_high_watermark_checkpoint_interval_ms: int
    replica_lag_time_max_ms: int
    replica_selector_class: str | None
    replica_socket_timeout_ms: int


class ClusterSettings(View):
    auto_create_topics_enable: bool
    delete_topic_enable: bool
    num_partitions: int
    default_replication_factor: int
    lenient_replication: bool
    max_partitions: int
    max_request_partition_size_limit: int


class InternalTopicSettings(View):
    offsets_topic_num_partitions: int
    offsets_topic_replication_factor: int
    offsets_topic_segment_bytes: int
    share_coordinator_state_topic_min_isr: int
    share_coordinator_state_topic_num_partitions: int
    share_coordinator_state_topic_replication_factor: int
    share_coordinator_state_topic_segment_bytes: int
    transaction_state_log_num_partitions: int
    transaction_state_log_replication_factor: int
    transaction_state_log_min_isr: int
    transaction_state_log_segment_bytes: int


class FetchSettings(View):
    fetch_max_bytes: int
    fetch_yield_to_queued_requests: bool
    max_incremental_fetch_session_cache_slots: int


class LogManagerSettings(View):
    log_flush_offset_checkpoint_interval_ms: int
    log_retention_check_interval_ms: int
    producer_id_expiration_ms: int
    producer_id_expiration_check_interval_ms: int


class CleanerSettings(View):
    log_cleaner_enable: bool
    log_cleaner_backoff_ms: int
    log_cleaner_dedupe_buffer_size: int


class GroupSettings(View):
    group_initial_rebalance_delay_ms: int
    group_min_session_timeout_ms: int
    group_max_session_timeout_ms: int
    group_max_size: int
    offset_metadata_max_bytes: int
    offsets_commit_timeout_ms: int
    offsets_retention_minutes: int
    offsets_retention_check_interval_ms: int


class TransactionSettings(View):
    transaction_max_timeout_ms: int
    transactional_id_expiration_ms: int
    transaction_abort_timed_out_transaction_cleanup_interval_ms: int
    transaction_remove_expired_transaction_cleanup_interval_ms: int
    transaction_partition_verification_enable: bool
    add_partitions_to_txn_retry_backoff_ms: int
    add_partitions_to_txn_retry_backoff_max_ms: int
    max_transactional_ids: int
    max_partitions_in_transactions: int


class TopicSettings(View):
    """A topic's effective configs (Kafka's LogConfig): overrides, else the broker's defaults."""

    cleanup_policy: tuple[str, ...]
    compression_type: str
    compression_gzip_level: int
    compression_lz4_level: int
    compression_zstd_level: int
    confluent_key_schema_validation: bool
    confluent_key_subject_name_strategy: str
    confluent_value_schema_validation: bool
    confluent_value_subject_name_strategy: str
    delete_retention_ms: int
    errors_deadletterqueue_group_enable: bool
    flush_messages: int
    flush_ms: int
    follower_replication_throttled_replicas: tuple[str, ...]
    index_interval_bytes: int
    internal_segment_bytes: int | None
    leader_replication_throttled_replicas: tuple[str, ...]
    max_compaction_lag_ms: int
    max_message_bytes: int
    max_decompressed_message_bytes: int
    message_timestamp_type: str
    message_timestamp_before_max_ms: int
    message_timestamp_after_max_ms: int
    min_cleanable_dirty_ratio: float
    min_compaction_lag_ms: int
    min_insync_replicas: int
    retention_bytes: int
    retention_ms: int
    segment_bytes: int
    segment_index_bytes: int
    segment_jitter_ms: int
    segment_ms: int
    unclean_leader_election_enable: bool
