"""Replication quotas: throttle replication so that a reassignment does not starve clients."""

import math
from functools import lru_cache

from wirebroker.config.views import ThrottleSettings
from wirebroker.host.machine import Clock

_WINDOW_S = 11  # The time span of Kafka's default quota samples.


def is_throttled_replica(throttled_replicas: tuple[str, ...], partition: int, node_id: int) -> bool:
    if not throttled_replicas:
        return False
    pairs = _parse_pairs(throttled_replicas)
    return (partition, node_id) in pairs if pairs else "*" in throttled_replicas


@lru_cache(maxsize=4)  # Called for each partition of a topic, and the list may name them all.
def _parse_pairs(entries: tuple[str, ...]) -> frozenset[tuple[int, ...]]:
    return frozenset(tuple(map(int, each.split(":"))) for each in entries if ":" in each)


class ReplicationQuota:
    """Counts the bytes of every throttled replica, but delays only those outside the ISR."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._bytes_per_second = math.inf
        self._debt_bytes = 0.0
        self._drained_ms = 0

    def set_rate(self, bytes_per_second: int) -> None:
        self._drain()
        self._bytes_per_second = bytes_per_second

    def record(self, size: int, *, is_in_sync: bool) -> None:
        self._drain()
        debt = self._debt_bytes + size
        if is_in_sync:  # In-sync replicas are never delayed, so cap the debt that they add.
            debt = max(self._debt_bytes, min(debt, self._bytes_per_second * _WINDOW_S))
        self._debt_bytes = debt

    def delay_ms(self) -> float:
        self._drain()
        rate = self._bytes_per_second
        return math.floor(1000 * self._debt_bytes / rate) if rate else math.inf

    def _drain(self) -> None:
        now_ms = self._clock.monotonic_ms()
        if self._debt_bytes and now_ms > self._drained_ms:
            drained = self._bytes_per_second * (now_ms - self._drained_ms) / 1000
            self._debt_bytes = max(self._debt_bytes - drained, 0)
        self._drained_ms = now_ms


class ReplicationQuotas:
    def __init__(self, rates: ThrottleSettings, clock: Clock) -> None:
        self.leader, self.follower = ReplicationQuota(clock), ReplicationQuota(clock)
        self._rates = rates

    def reconfigure(self) -> None:
        self.leader.set_rate(self._rates.leader_replication_throttled_rate)
        self.follower.set_rate(self._rates.follower_replication_throttled_rate)
