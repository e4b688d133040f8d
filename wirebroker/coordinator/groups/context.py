"""What the groups of one shard have in common."""

from collections.abc import Callable
from random import Random

from wirebroker.config.views import GroupSettings
from wirebroker.coordinator.deadlines import Deadlines
from wirebroker.coordinator.groups.capacity import Capacity, Limits
from wirebroker.coordinator.groups.outbox import Outbox
from wirebroker.host.machine import Clock

Alarm = Callable[[], None]


class Context:
    def __init__(
        self, settings: GroupSettings, clock: Clock, random: Random, limits: Limits
    ) -> None:
        self.settings = settings
        self.clock = clock
        self.random = random
        self.capacity = Capacity(limits)
        self.outbox = Outbox()
        self.alarms: Deadlines[Alarm] = Deadlines()

    def call_in(self, delay_ms: int, alarm: Alarm) -> None:
        """An alarm that is already set is moved."""
        self.alarms.set(alarm, self.clock.monotonic_ms() + delay_ms)
