"""What the groups of one shard have in common."""

from collections.abc import Callable, Iterator
from random import Random
from typing import TypeVar

from wirebroker.config.definitions import Resource
from wirebroker.config.settings import Settings
from wirebroker.config.views import GroupSettings, GroupView
from wirebroker.coordinator.groups.capacity import Capacity, Limits
from wirebroker.coordinator.groups.group import Group
from wirebroker.coordinator.groups.offsets import Offsets
from wirebroker.coordinator.groups.result_builder import Outbox
from wirebroker.coordinator.timers import Deadlines
from wirebroker.host.machine import Clock
from wirebroker.metadata.image import Image
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import OFFSETS_TOPIC

GroupViewT = TypeVar("GroupViewT", bound=GroupView)
GroupT = TypeVar("GroupT", bound=Group)
Alarm = Callable[[], None]


class Context:
    def __init__(self, settings: Settings, clock: Clock, random: Random, limits: Limits) -> None:
        self.broker_settings = settings
        self.groups: dict[str, Group] = {}
        # Classic groups that take over an id as soon as their first record is replayed.
        self.heirs: dict[str, Group] = {}
        self.offsets = Offsets()
        self.image = Image()
        self.is_loading = True
        self.clock = clock
        self.random = random
        self.capacity = Capacity(limits)
        self.outbox = Outbox()
        self.alarms: Deadlines[Alarm] = Deadlines()

    @property
    def settings(self) -> GroupSettings:
        return self.broker_settings.view(GroupSettings)

    @property
    def max_batch_bytes(self) -> int:
        overrides = self.image.overrides(Resource.TOPIC, OFFSETS_TOPIC)
        return self.broker_settings.for_topic(overrides).max_message_bytes

    def settings_of(self, view: type[GroupViewT], group_id: str) -> GroupViewT:
        return self.broker_settings.for_group(view, self.image.overrides(Resource.GROUP, group_id))

    def find(self, kind: type[GroupT], group_id: str) -> GroupT:
        group = self.groups.get(group_id)
        if group is None:
            raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no group {group_id!r}.")
        if not isinstance(group, kind):
            message = f"Group {group_id!r} is not a {kind.TYPE} group, but a {group.TYPE} group."
            raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, message)
        return group

    def groups_of(self, kind: type[GroupT]) -> Iterator[GroupT]:
        return (group for group in self.groups.values() if isinstance(group, kind))

    def call_in(self, delay_ms: int, alarm: Alarm) -> None:
        """An alarm that is already set is moved."""
        self.alarms.set(alarm, self.clock.monotonic_ms() + delay_ms)
