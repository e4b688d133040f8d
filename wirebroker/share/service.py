"""The parts of share groups, put together."""

from collections.abc import Callable
from contextlib import suppress

import trio

from wirebroker.config.settings import Settings
from wirebroker.config.share_views import ShareStateSettings
from wirebroker.controller.controller_channel import ControllerLink
from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.coordinator.runtime import Runtime
from wirebroker.host.bugs import contained
from wirebroker.host.machine import Clock
from wirebroker.log.checkpoint import write_start_offset
from wirebroker.metadata.image import Image
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.topics import SHARE_STATE_TOPIC, Place
from wirebroker.replica.log_manager import LogKeeper
from wirebroker.replica.replica_manager import Replicas
from wirebroker.share.dead_letters import DeadLetters, Unpack
from wirebroker.share.delayed_share_fetch import Fetching
from wirebroker.share.group_offsets import GroupOffsets
from wirebroker.share.persisted_state import FORMATS
from wirebroker.share.persister import Persister
from wirebroker.share.sessions import Session
from wirebroker.share.share_partition import Services
from wirebroker.share.share_partition_manager import Deliveries
from wirebroker.share.state_shard import Limits, StateShard


class ShareRoom:
    def __init__(
        self,
        settings: Settings,
        *,
        clock: Clock,
        link: ControllerLink,
        peers: Peers,
        replicas: Replicas,
        keeper: LogKeeper,
        groups: Runtime[GroupShard],
        unpack: Unpack,
        tasks: trio.Nursery,
    ) -> None:
        self._replicas = replicas
        self._keeper = keeper
        view = settings.view(ShareStateSettings)

        def new_shard(partition: int, epoch: int) -> StateShard:
            def prune(offset: int) -> None:
                tasks.start_soon(self._prune, partition, epoch, offset)

            return StateShard(view, Limits(), clock, prune)

        self.states = Runtime(
            SHARE_STATE_TOPIC,
            FORMATS,
            new_shard,
            replicas=replicas,
            clock=clock,
            tasks=tasks,
            timeout_ms=view.share_coordinator_write_timeout_ms,
        )
        persister = Persister(settings, link, peers)
        dead_letters = DeadLetters(settings, clock, link, peers, unpack)
        services = Services(clock, link, peers, replicas, persister, dead_letters)
        self.deliveries = Deliveries(settings, services, tasks)
        self.offsets = GroupOffsets(groups, link, peers, persister, tasks)
        self.follow(link.image)

    def follow(self, image: Image) -> None:
        """Call it after the replicas have followed the same image."""
        self.states.follow(image)
        self.deliveries.follow()

    def begin_fetch(self, session: Session, check: Callable[[Place], None]) -> Fetching:
        return Fetching(self.deliveries, session, check)

    async def _prune(self, partition: int, epoch: int, offset: int) -> None:
        """Retention removes the segments below a log's start, and followers copy that start."""
        with contained("pruning", f"{SHARE_STATE_TOPIC}-{partition}"), suppress(ApiError):
            replica = self._replicas.leader(SHARE_STATE_TOPIC, partition, epoch)
            if offset > replica.log.start_offset:
                steps = write_start_offset(replica.log, offset)
                await self._keeper.work_on(replica.log, steps, lambda: replica.check_leader(epoch))
                replica.settle()
