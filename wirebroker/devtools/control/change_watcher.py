"""Wakes a wait when the brokers change in a way that could end it.

It connects to signals that they fire anyway, so requests pay nothing while nobody waits.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from operator import attrgetter
from typing import Self

import trio

from wirebroker.coordinator.routing import partition_for
from wirebroker.host.signal import Signal
from wirebroker.metadata.image import NO_LEADER
from wirebroker.protocol.topics import OFFSETS_TOPIC
from wirebroker.replica.partition import Partition
from wirebroker.server.supervisor import BrokerSupervisor

_REMOTE_POLL_S = 0.05

Offsets = Callable[[Partition], object]
START: Offsets = attrgetter("log.start_offset")
END: Offsets = attrgetter("high_watermark", "last_stable_offset")


class ChangeWatcher:
    """Valid for one check and the wait after it, since brokers and replicas come and go.

    It always notices new metadata, and a broker that starts or stops. Add a topic before checking
    it, and no change is missed.
    """

    def __init__(self, supervisor: BrokerSupervisor) -> None:
        self._supervisor = supervisor
        self._has_changed = trio.Event()
        self._longest_wait_s = math.inf
        self._connections = ExitStack()

    def __enter__(self) -> Self:
        self.add_signal(self._supervisor.changed)
        for broker in self._supervisor.running.values():
            self.add_signal(broker.services.metadata.changed)
        return self

    def __exit__(self, *_exception: object) -> None:
        self._connections.close()

    def add_signal(self, signal: Signal) -> None:
        self._connect(signal, self._has_changed.set)

    def add_topic(self, topic: str, offsets: Offsets, partition: int | None = None) -> None:
        """Notices when those offsets move in that partition, or else in any."""
        for broker in self._supervisor.running.values():
            parts = broker.services
            known = parts.metadata.image.topics.get(topic)
            for state in known.partitions if known else ():
                if partition not in (None, state.partition) or state.leader == NO_LEADER:
                    continue
                if (
                    state.leader not in self._supervisor.resources
                ):  # Another process fires no signal here.
                    self._longest_wait_s = _REMOTE_POLL_S
                elif (replica := parts.replicas.get(topic, state.partition)) and replica.is_leader:
                    self._add_replica(replica, offsets)

    def add_group(self, group: str) -> None:
        """Its commits, members and assignments are all records in one partition."""
        for broker in self._supervisor.running.values():
            if topic := broker.services.metadata.image.topics.get(OFFSETS_TOPIC):
                self.add_topic(OFFSETS_TOPIC, END, partition_for(group, len(topic.partitions)))
                return

    async def wait(self, deadline: float) -> None:
        with trio.move_on_at(min(deadline, trio.current_time() + self._longest_wait_s)):
            await self._has_changed.wait()

    def _add_replica(self, replica: Partition, offsets: Offsets) -> None:
        before = offsets(replica)

        def compare() -> None:
            if replica.log.is_closed or offsets(replica) != before:
                self._has_changed.set()

        self._connect(replica.changed, compare)

    def _connect(self, signal: Signal, listener: Callable[[], None]) -> None:
        signal.connect(listener)
        self._connections.callback(signal.disconnect, listener)
