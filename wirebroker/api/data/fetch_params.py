"""Fetch parameters: whether a consumer or a follower is fetching, and how far it may read."""

from wirebroker.api.request_context import RequestContext
from wirebroker.config.views import NetworkSettings, ReplicationSettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import fetch as wire
from wirebroker.replica.delayed_fetch import FetchCursor
from wirebroker.replica.partition import LOG_END, FetchIsolation, Partition
from wirebroker.replica.replica_selector import select_read_replica
from wirebroker.security.resources import CLUSTER, AclOperation

_FIRST_WITH_RACKS = 11
_DEBUGGING_CONSUMER, _FUTURE_REPLICA = -2, -3
_READ = AclOperation.READ


class FetchParams:
    __slots__ = (
        "_broker_epoch",
        "_context",
        "_isolation",
        "_needs_leader",
        "is_follower",
        "is_throttled",
        "may_replicate",
        "rack",
        "replica_id",
    )

    def __init__(self, context: RequestContext, request: wire.Request) -> None:
        state = request.replica_state
        self.replica_id = state.replica_id if state else request.replica_id
        self.is_follower = self.replica_id >= 0
        self.is_throttled = False  # For at least one partition.
        self._broker_epoch = state.replica_epoch if state else -1
        self._context = context
        self.may_replicate = self.is_follower and context.may_act_as_broker()
        self._isolation = FetchIsolation.for_consumer(request.isolation_level)
        settings = context.broker.settings
        if self.is_follower or self.replica_id == _FUTURE_REPLICA:
            listener = settings.view(NetworkSettings).inter_broker_listener_name
            if context.caller.listener != listener:
                message = f"Only on listener {listener} may one fetch as a replica."
                raise ApiError(ErrorCode.CLUSTER_AUTHORIZATION_FAILED, message)
            self._isolation = LOG_END
        knows_racks = context.version >= _FIRST_WITH_RACKS and not self.is_follower
        self._needs_leader = not knows_racks and self.replica_id != _DEBUGGING_CONSUMER
        self.rack = ""  # Set if the consumer may be sent to a replica in its rack.
        if (
            request.rack_id
            and knows_racks
            and settings.view(ReplicationSettings).replica_selector_class
        ):
            self.rack = request.rack_id

    @property
    def fetcher(self) -> object:
        """Everything about the fetcher that `authorize_read` and `cursor` depend on."""
        access: object = self.may_replicate
        if not self.is_follower and (authorizer := self._context.broker.authorizer):
            origin = self._context.origin
            access = authorizer.version, origin.principal, origin.address
        role = self.replica_id, self._broker_epoch, self._needs_leader, self.rack
        return role, self._isolation, access

    def authorize_read(self, topic: str) -> None:
        if not self.is_follower:
            self._context.check_topic_access(_READ, topic)
        elif not self.may_replicate:
            self._context.denial(AclOperation.CLUSTER_ACTION, CLUSTER)  # To log it.
            raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)

    def cursor(self, replica: Partition, requested: wire.FetchPartition) -> FetchCursor:
        if self.is_follower:
            return self._follower_cursor(replica, requested)
        if self._needs_leader:
            replica.check_leader()
        return FetchCursor(replica, requested, self._isolation, self._needs_leader)

    def _follower_cursor(self, replica: Partition, requested: wire.FetchPartition) -> FetchCursor:
        replica.check_follower(self.replica_id, self._broker_epoch, requested.current_leader_epoch)
        log, state, cursor = replica.log, replica.state, FetchCursor(replica, requested, LOG_END)
        cursor.may_have_diverged = not (
            self.replica_id in state.isr or self.replica_id in state.elr
        )
        try:
            has_diverged = cursor.diverging_epoch() is not None
        except ApiError:
            has_diverged = True  # The read reports the error.
        # The fetch offset is the follower's log end offset only if its log matches ours.
        if not has_diverged and log.start_offset <= requested.fetch_offset <= log.end_offset:
            with self._context.broker.purgatory.deferring_wakeups:
                replica.update_follower_fetch_state(
                    self.replica_id,
                    self._broker_epoch,
                    requested.fetch_offset,
                    requested.log_start_offset,
                )
        if replica.is_throttled and self.should_throttle(replica):
            self.is_throttled = cursor.withholds_records = True
        return cursor

    def should_throttle(self, replica: Partition) -> bool:
        return (
            replica.is_throttled
            and self.is_follower
            and self.replica_id not in replica.state.isr
            and self._context.broker.replication_quotas.leader.delay_ms() > 0
        )

    def record_bytes_sent(self, replica: Partition, size: int) -> None:
        if self.is_follower and replica.is_throttled:
            is_in_sync = self.replica_id in replica.state.isr
            self._context.broker.replication_quotas.leader.record(size, is_in_sync=is_in_sync)

    def preferred_read_replica(self, cursor: FetchCursor) -> int | None:
        offset = cursor.fetch_partition.fetch_offset
        return select_read_replica(self._context.image, cursor.replica, self.rack, offset)
