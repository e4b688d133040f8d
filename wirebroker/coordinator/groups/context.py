"""Shard-wide state that every group needs: configs, metadata image, offsets and timers."""

from collections.abc import Callable, Iterator
from random import Random
from typing import TypeVar

from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.settings import Settings
from wirebroker.config.views import GroupSettings, GroupView
from wirebroker.coordinator.groups.capacity import GroupLimits, ShardCapacity
from wirebroker.coordinator.groups.group import Group
from wirebroker.coordinator.groups.offsets import OffsetManager
from wirebroker.coordinator.groups.rebalances import GroupListener, RebalanceTracker
from wirebroker.coordinator.groups.result_builder import ResultBuilder
from wirebroker.coordinator.timers import Timers
from wirebroker.host.machine import Clock
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import OFFSETS_TOPIC

GroupViewT = TypeVar("GroupViewT", bound=GroupView)
GroupT = TypeVar("GroupT", bound=Group)
TimerTask = Callable[[], None]


class GroupContext:
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        random: Random,
        limits: GroupLimits,
        listener: GroupListener | None,
    ) -> None:
        self.broker_settings = settings
        self.groups: dict[str, Group] = {}
        # Classic groups that replace a group of another type once their first record is replayed.
        self.pending_conversions: dict[str, Group] = {}
        self.offsets = OffsetManager()
        self.image = MetadataImage()
        self.is_loading = True
        self.clock = clock
        self.random = random
        self.capacity = ShardCapacity(limits)
        self.rebalances = RebalanceTracker(clock, listener)
        self.result_builder = ResultBuilder()
        self.timers: Timers[TimerTask] = Timers()

    @property
    def settings(self) -> GroupSettings:
        return self.broker_settings.view(GroupSettings)

    @property
    def max_batch_bytes(self) -> int:
        overrides = self.image.overrides(ConfigResourceType.TOPIC, OFFSETS_TOPIC)
        return self.broker_settings.for_topic(overrides).max_message_bytes

    def group_settings(self, view: type[GroupViewT], group_id: str) -> GroupViewT:
        return self.broker_settings.for_group(
            view, self.image.overrides(ConfigResourceType.GROUP, group_id)
        )

    def find(self, group_type: type[GroupT], group_id: str) -> GroupT:
        group = self.groups.get(group_id)
        if group is None:
            raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no group {group_id!r}.")
        if not isinstance(group, group_type):
            message = (
                f"Group {group_id!r} is not a {group_type.TYPE} group, but a {group.TYPE} group."
            )
            raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, message)
        return group

    def groups_of_type(self, group_type: type[GroupT]) -> Iterator[GroupT]:
        return (group for group in self.groups.values() if isinstance(group, group_type))

    def schedule(self, delay_ms: int, task: TimerTask) -> None:
        """Run `task` after the delay. A task that is already scheduled is rescheduled."""
        self.timers.set(task, self.clock.monotonic_ms() + delay_ms)
