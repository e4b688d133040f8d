"""The share partition manager: a broker's share sessions and its loaded share partitions."""

from collections.abc import Callable, Collection, Sequence

import trio

from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.settings import Settings
from wirebroker.config.share_views import ShareDeliverySettings, ShareSettings
from wirebroker.host.signal import Condition
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicIdPartition
from wirebroker.share.acknowledgements import AcknowledgementBatch, check_batches
from wirebroker.share.keys import SharePartitionKey
from wirebroker.share.sessions import ShareSession, ShareSessionCache
from wirebroker.share.share_partition import (
    PendingStateWrite,
    SharePartition,
    SharePartitionContext,
)

MAX_SHARE_PARTITIONS = 20_000
_SESSION_CHECK_INTERVAL_S = 0.5


class SharePartitionManager:
    def __init__(
        self, settings: Settings, context: SharePartitionContext, tasks: trio.Nursery
    ) -> None:
        self.sessions = ShareSessionCache()
        self._settings = settings
        self._context = context
        self._tasks = tasks
        self._by_group: dict[str, dict[TopicIdPartition, SharePartition]] = {}
        self._partition_count = 0
        self._is_checking_sessions = False

    def group_settings(self, group_id: str) -> ShareDeliverySettings:
        overrides = self._context.metadata.image.overrides(ConfigResourceType.GROUP, group_id)
        return self._settings.for_group(ShareDeliverySettings, overrides)

    def on_metadata_update(self) -> None:
        for group_id, partitions in self._by_group.items():
            settings = self.group_settings(group_id)
            for partition in partitions.values():
                partition.on_metadata_update(settings)

    def on_clock_jump(self) -> None:
        for partitions in self._by_group.values():
            for partition in partitions.values():
                partition.changed.fire()

    def open(
        self,
        group_id: str,
        member_id: str,
        partition_ids: Collection[TopicIdPartition],
        is_disconnected: Callable[[], bool],
    ) -> ShareSession:
        self._close_disconnected(self.sessions.of_group(group_id))
        session = ShareSession(group_id, member_id, is_disconnected)
        max_sessions = self._settings.view(ShareSettings).group_share_max_share_sessions
        self.sessions.open(session, partition_ids, max_sessions)
        for partition in self._by_group.get(group_id, {}).values():
            partition.on_session_opened()
        if not self._is_checking_sessions:
            self._is_checking_sessions = True
            self._tasks.start_soon(self._close_disconnected_loop)
        return session

    def all_validated(self, session: ShareSession) -> Condition:
        """Met once each loaded share partition of the session is validated or closed."""
        partitions = self._by_group.get(session.group_id, {})
        pending = [
            partitions[partition_id]
            for partition_id in session.partitions
            if partition_id in partitions
        ]

        def is_met() -> bool:
            while pending and not pending[-1].needs_validation:
                pending.pop()
            return not pending

        return Condition(is_met, [partition.changed for partition in pending])

    def close(self, session: ShareSession) -> list[PendingStateWrite]:
        """Close the session, and release the records that its member has acquired."""
        if not self.sessions.is_open(session):
            return []
        self.sessions.close(session)
        partitions = self._by_group.get(session.group_id, {})
        held = (
            partitions[partition_id]
            for partition_id in session.partitions
            if partition_id in partitions
        )
        writes = [write for each in held if (write := each.release_all(session.member_id))]
        if not self.sessions.of_group(session.group_id):
            for partition in partitions.values():
                partition.close_when_saved()
        return writes

    async def _close_disconnected_loop(self) -> None:
        while list(self.sessions):
            await trio.sleep(_SESSION_CHECK_INTERVAL_S)
            self._close_disconnected(list(self.sessions))
        self._is_checking_sessions = False

    def _close_disconnected(self, sessions: Sequence[ShareSession]) -> None:
        for session in sessions:
            if session.is_disconnected():
                self.close(session)

    def get_partition(self, group_id: str, partition_id: TopicIdPartition) -> SharePartition | None:
        partition = self._by_group.get(group_id, {}).get(partition_id)
        return None if partition is None or partition.failure else partition

    def create_partition(self, group_id: str, partition_id: TopicIdPartition) -> SharePartition:
        """Create a share partition, which loads in the background."""
        topic_id, index = partition_id
        replica = self._context.replicas.leader(
            self._context.metadata.image.topic_name(topic_id), index
        )
        if not group_id:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "The group id is empty.")
        if self._partition_count >= MAX_SHARE_PARTITIONS:
            message = f"A broker serves at most {MAX_SHARE_PARTITIONS} share partitions at a time."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        key, settings = SharePartitionKey(group_id, *partition_id), self.group_settings(group_id)
        partition = SharePartition(key, replica, settings, self._context)
        self._by_group.setdefault(group_id, {})[partition_id] = partition
        self._partition_count += 1
        self._tasks.start_soon(self._serve, partition, name="share partition")
        return partition

    async def _serve(self, partition: SharePartition) -> None:
        await partition.run()
        self._partition_count -= 1
        group_id, partition_id = partition.key.group_id, partition.key[1:]
        partitions = self._by_group.get(group_id, {})
        if partitions.get(partition_id) is partition:
            del partitions[partition_id]
            if not partitions:
                del self._by_group[group_id]

    def acknowledge(
        self,
        session: ShareSession,
        partition_id: TopicIdPartition,
        batches: Sequence[AcknowledgementBatch],
        *,
        may_renew: bool,
    ) -> PendingStateWrite | None:
        image = self._context.metadata.image
        topic = image.topic_name(partition_id[0])
        check_batches(batches, may_renew=may_renew)
        image.partition(topic, partition_id[1])
        if not batches:
            return None
        partition = self.get_partition(session.group_id, partition_id)
        if partition is None:
            message = "The group has no record of that partition in flight at this broker."
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
        return partition.acknowledge(session.member_id, batches)

    @staticmethod
    def all_done(writes: Collection[PendingStateWrite]) -> Condition:
        signals = [write.partition.changed for write in writes]
        return Condition(lambda: all(write.is_done() for write in writes), signals)
