"""The share sessions of one broker, and the share partitions that they keep in service."""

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

MAX_IN_SERVICE = 20_000
_SWEEP_S = 0.5


class SharePartitionManager:
    def __init__(
        self, settings: Settings, services: SharePartitionContext, tasks: trio.Nursery
    ) -> None:
        self.sessions = ShareSessionCache()
        self._settings = settings
        self._services = services
        self._tasks = tasks
        self._by_group: dict[str, dict[TopicIdPartition, SharePartition]] = {}
        self._in_service = 0
        self._is_sweeping = False

    def settings_of(self, group_id: str) -> ShareDeliverySettings:
        overrides = self._services.metadata.image.overrides(ConfigResourceType.GROUP, group_id)
        return self._settings.for_group(ShareDeliverySettings, overrides)

    def follow(self) -> None:
        for group_id, partitions in self._by_group.items():
            settings = self.settings_of(group_id)
            for partition in partitions.values():
                partition.follow(settings)

    def note_clock_jump(self) -> None:
        for partitions in self._by_group.values():
            for partition in partitions.values():
                partition.changed.fire()

    def open(
        self,
        group_id: str,
        member_id: str,
        places: Collection[TopicIdPartition],
        has_left: Callable[[], bool],
    ) -> ShareSession:
        self._close_abandoned(self.sessions.of_group(group_id))
        session = ShareSession(group_id, member_id, has_left)
        most = self._settings.view(ShareSettings).group_share_max_share_sessions
        self.sessions.open(session, places, most)
        for partition in self._by_group.get(group_id, {}).values():
            partition.want_anew()
        if not self._is_sweeping:
            self._is_sweeping = True
            self._tasks.start_soon(self._sweep)
        return session

    def all_checked(self, session: ShareSession) -> Condition:
        """Whether each window that it found in service is known to be current, or has ended."""
        partitions = self._by_group.get(session.group_id, {})
        doubted = [partitions[place] for place in session.partitions if place in partitions]

        def is_met() -> bool:
            while doubted and not doubted[-1].is_in_doubt:
                doubted.pop()
            return not doubted

        return Condition(is_met, [partition.changed for partition in doubted])

    def close(self, session: ShareSession) -> list[PendingStateWrite]:
        """What its member still holds is released."""
        if not self.sessions.is_open(session):
            return []
        self.sessions.close(session)
        partitions = self._by_group.get(session.group_id, {})
        held = (partitions[place] for place in session.partitions if place in partitions)
        savings = [saving for each in held if (saving := each.release_all(session.member_id))]
        if not self.sessions.of_group(session.group_id):
            for partition in partitions.values():
                partition.let_go()
        return savings

    async def _sweep(self) -> None:
        while list(self.sessions):
            await trio.sleep(_SWEEP_S)
            self._close_abandoned(list(self.sessions))
        self._is_sweeping = False

    def _close_abandoned(self, sessions: Sequence[ShareSession]) -> None:
        for session in sessions:
            if session.has_left():
                self.close(session)

    def in_service(self, group_id: str, place: TopicIdPartition) -> SharePartition | None:
        partition = self._by_group.get(group_id, {}).get(place)
        return None if partition is None or partition.failure else partition

    def take_up(self, group_id: str, place: TopicIdPartition) -> SharePartition:
        """It has yet to load."""
        topic_id, index = place
        replica = self._services.replicas.leader(
            self._services.metadata.image.topic_name(topic_id), index
        )
        if not group_id:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "No group has the empty id.")
        if self._in_service >= MAX_IN_SERVICE:
            message = f"A broker serves at most {MAX_IN_SERVICE} share partitions at a time."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        key, settings = SharePartitionKey(group_id, *place), self.settings_of(group_id)
        partition = SharePartition(key, replica, settings, self._services)
        self._by_group.setdefault(group_id, {})[place] = partition
        self._in_service += 1
        self._tasks.start_soon(self._serve, partition, name="share partition")
        return partition

    async def _serve(self, partition: SharePartition) -> None:
        await partition.run()
        self._in_service -= 1
        group_id, place = partition.key.group_id, partition.key[1:]
        partitions = self._by_group.get(group_id, {})
        if partitions.get(place) is partition:
            del partitions[place]
            if not partitions:
                del self._by_group[group_id]

    def acknowledge(
        self,
        session: ShareSession,
        place: TopicIdPartition,
        batches: Sequence[AcknowledgementBatch],
        *,
        may_renew: bool,
    ) -> PendingStateWrite | None:
        image = self._services.metadata.image
        topic = image.topic_name(place[0])
        check_batches(batches, may_renew=may_renew)
        image.partition(topic, place[1])
        if not batches:
            return None
        partition = self.in_service(session.group_id, place)
        if partition is None:
            message = "The group has no record of that partition in flight at this broker."
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
        return partition.acknowledge(session.member_id, batches)

    @staticmethod
    def all_decided(savings: Collection[PendingStateWrite]) -> Condition:
        signals = [saving.partition.changed for saving in savings]
        return Condition(lambda: all(saving.is_decided() for saving in savings), signals)
