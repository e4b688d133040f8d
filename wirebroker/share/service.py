"""Wires together a broker's share coordinator, persister and share partition manager."""

from collections.abc import Callable
from contextlib import suppress

import trio

from wirebroker.config.settings import Settings
from wirebroker.config.share_views import ShareStateSettings
from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.host.error_isolation import isolate_errors
from wirebroker.host.machine import Clock
from wirebroker.log.checkpoint import write_start_offset
from wirebroker.metadata.image import MetadataImage
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.topics import SHARE_STATE_TOPIC, TopicIdPartition
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.share.dead_letters import DeadLetterQueue, RunDecompression
from wirebroker.share.delayed_share_fetch import DelayedShareFetch
from wirebroker.share.group_offsets import ShareGroupOffsets
from wirebroker.share.persisted_state import SERDE
from wirebroker.share.persister import Persister
from wirebroker.share.sessions import ShareSession
from wirebroker.share.share_partition import SharePartitionContext
from wirebroker.share.share_partition_manager import SharePartitionManager
from wirebroker.share.state_shard import ShareCoordinatorShard, ShareStateLimits


class ShareService:
    def __init__(
        self,
        settings: Settings,
        *,
        clock: Clock,
        channel: ControllerChannel,
        peers: Peers,
        replicas: ReplicaManager,
        log_manager: LogManager,
        groups: CoordinatorRuntime[GroupShard],
        run_decompression: RunDecompression,
        tasks: trio.Nursery,
    ) -> None:
        self._replicas = replicas
        self._log_manager = log_manager
        view = settings.view(ShareStateSettings)

        def new_shard(partition: int, epoch: int) -> ShareCoordinatorShard:
            def prune(offset: int) -> None:
                tasks.start_soon(self._prune, partition, epoch, offset)

            return ShareCoordinatorShard(view, ShareStateLimits(), clock, prune)

        self.coordinator = CoordinatorRuntime(
            SHARE_STATE_TOPIC,
            SERDE,
            new_shard,
            replicas=replicas,
            clock=clock,
            tasks=tasks,
            timeout_ms=view.share_coordinator_write_timeout_ms,
        )
        persister = Persister(settings, channel, peers)
        dead_letters = DeadLetterQueue(settings, clock, channel, peers, run_decompression)
        context = SharePartitionContext(
            clock, channel.metadata, peers, replicas, persister, dead_letters
        )
        self.partition_manager = SharePartitionManager(settings, context, tasks)
        self.offsets = ShareGroupOffsets(groups, channel.metadata, peers, persister, tasks)
        self.on_metadata_update(channel.metadata.image)

    def on_metadata_update(self, image: MetadataImage) -> None:
        """Apply a new metadata image. The replica manager must apply it first."""
        self.coordinator.on_metadata_update(image)
        self.partition_manager.on_metadata_update()

    def begin_fetch(
        self, session: ShareSession, check: Callable[[TopicIdPartition], None]
    ) -> DelayedShareFetch:
        return DelayedShareFetch(self.partition_manager, session, check)

    async def _prune(self, partition: int, epoch: int, offset: int) -> None:
        """Advance the log start offset. Followers copy it, and retention deletes the segments."""
        with isolate_errors("pruning", f"{SHARE_STATE_TOPIC}-{partition}"), suppress(ApiError):
            replica = self._replicas.leader(SHARE_STATE_TOPIC, partition, epoch)
            if offset > replica.log.start_offset:
                steps = write_start_offset(replica.log, offset)
                await self._log_manager.run_locked(
                    replica.log, steps, lambda: replica.check_leader(epoch)
                )
                replica.update_high_watermark()
