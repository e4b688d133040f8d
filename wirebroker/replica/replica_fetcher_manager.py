"""Assigns each follower replica on this broker to the replica fetcher for its leader."""

import trio

from wirebroker.config.views import ReplicationSettings
from wirebroker.host.machine import Clock
from wirebroker.log.checkpoint import write_start_offset
from wirebroker.metadata.cache import MetadataCache
from wirebroker.metadata.image import NO_LEADER
from wirebroker.peers.leader_connection import LeaderConnection
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.replica.fetch_session_handler import FetchKey
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_fetcher import FetcherContext, ReplicaFetcher
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.replica.replication_quota import ReplicationQuota

_RETRY_BACKOFF_S = 1


class ReplicaFetcherManager:
    def __init__(
        self,
        clock: Clock,
        settings: ReplicationSettings,
        metadata: MetadataCache,
        peers: Peers,
        replicas: ReplicaManager,
        log_manager: LogManager,
        quota: ReplicationQuota,
        tasks: trio.Nursery,
    ) -> None:
        self._context = FetcherContext(
            clock, settings, metadata, replicas, log_manager, quota, self._update_start_offset
        )
        self._peers = peers
        self._tasks = tasks
        self._fetchers: dict[int, ReplicaFetcher] = {}
        self._assigned: dict[FetchKey, ReplicaFetcher] = {}
        self._leader_start_offsets: dict[Partition, int] = {}

    def on_role_change(self, replica: Partition) -> None:
        """Update the fetchers for a replica that was added, removed or has a new leader epoch."""
        key, leader = (replica.log.topic_id, replica.state.partition), replica.state.leader
        if previous := self._assigned.pop(key, None):
            previous.remove(key)
        is_hosted = self._context.replicas.get(*replica.log.partition) is replica
        if is_hosted and not replica.is_leader and leader != NO_LEADER:
            if leader not in self._fetchers:
                connection = LeaderConnection(self._peers, leader, self._context.clock)
                self._fetchers[leader] = ReplicaFetcher(leader, connection, self._context)
                self._tasks.start_soon(connection.run)
                self._tasks.start_soon(self._fetchers[leader].run)
            self._assigned[key] = self._fetchers[leader]
            self._fetchers[leader].add(key, replica)

    def _update_start_offset(self, replica: Partition, offset: int) -> None:
        """Follow the leader's log start offset, in a separate task because it needs an fsync."""
        if replica not in self._leader_start_offsets:
            self._tasks.start_soon(self._advance_start_offset, replica)
        self._leader_start_offsets[replica] = offset

    async def _advance_start_offset(self, replica: Partition) -> None:
        log = replica.log

        def target() -> int:
            return min(self._leader_start_offsets[replica], replica.high_watermark)

        while (offset := target()) > log.start_offset and not log.is_closed:

            def check_not_truncated(offset: int = offset) -> None:
                if offset > log.end_offset:
                    raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)

            try:
                steps = write_start_offset(log, offset)
                await self._context.log_manager.run_locked(log, steps, check_not_truncated)
            except ApiError:
                await trio.sleep(_RETRY_BACKOFF_S)
            replica.update_high_watermark()
        del self._leader_start_offsets[replica]
