"""Gives each replica that this broker follows to the fetcher for its leader."""

import trio

from wirebroker.config.views import ReplicationSettings
from wirebroker.host.machine import Clock
from wirebroker.log.checkpoint import write_start_offset
from wirebroker.metadata.cache import MetadataCache
from wirebroker.metadata.image import NO_LEADER
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.replica.fetch_session_handler import Key
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_fetcher import FetcherContext, ReplicaFetcher
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.replica.replication_quota import ReplicationQuota

_RETRY_PAUSE_S = 1


class ReplicaFetcherManager:
    def __init__(
        self,
        clock: Clock,
        settings: ReplicationSettings,
        metadata: MetadataCache,
        peers: Peers,
        replicas: ReplicaManager,
        keeper: LogManager,
        throttle: ReplicationQuota,
        tasks: trio.Nursery,
    ) -> None:
        self._equipment = FetcherContext(
            clock, settings, metadata, peers, replicas, keeper, throttle, self._follow_start
        )
        self._tasks = tasks
        self._fetchers: dict[int, ReplicaFetcher] = {}
        self._assigned: dict[Key, ReplicaFetcher] = {}
        self._leader_starts: dict[Partition, int] = {}

    def note_role(self, replica: Partition) -> None:
        """It is new, or has a new leader epoch, or is no longer held."""
        key, leader = (replica.log.topic_id, replica.state.partition), replica.state.leader
        if earlier := self._assigned.pop(key, None):
            earlier.remove(key)
        is_held = self._equipment.replicas.get(*replica.log.partition) is replica
        if is_held and not replica.is_leader and leader != NO_LEADER:
            if leader not in self._fetchers:
                self._fetchers[leader] = ReplicaFetcher(leader, self._equipment)
                self._tasks.start_soon(self._fetchers[leader].run)
            self._assigned[key] = self._fetchers[leader]
            self._fetchers[leader].add(key, replica)

    def _follow_start(self, replica: Partition, offset: int) -> None:
        """In a task of its own, since it takes a sync."""
        if replica not in self._leader_starts:
            self._tasks.start_soon(self._move_start, replica)
        self._leader_starts[replica] = offset

    async def _move_start(self, replica: Partition) -> None:
        log = replica.log

        def target() -> int:
            return min(self._leader_starts[replica], replica.high_watermark)

        while (offset := target()) > log.start_offset and not log.is_closed:

            def check_not_cut(offset: int = offset) -> None:
                if offset > log.end_offset:
                    raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE)

            try:
                steps = write_start_offset(log, offset)
                await self._equipment.keeper.work_on(log, steps, check_not_cut)
            except ApiError:
                await trio.sleep(_RETRY_PAUSE_S)
            replica.update_high_watermark()
        del self._leader_starts[replica]
