"""Client quotas: which quota applies to a client, and for how long to throttle it."""

import math
from collections.abc import Mapping
from typing import Final

from wirebroker.config.security_views import QuotaSettings
from wirebroker.host.machine import Clock

USER, CLIENT_ID, IP = "user", "client-id", "ip"
PRODUCER_BYTE_RATE: Final = "producer_byte_rate"
CONSUMER_BYTE_RATE: Final = "consumer_byte_rate"
REQUEST_PERCENTAGE: Final = "request_percentage"
CONTROLLER_MUTATION_RATE: Final = "controller_mutation_rate"
CONNECTION_CREATION_RATE: Final = "connection_creation_rate"

Entity = tuple[tuple[str, str | None], ...]  # Sorted by type. A name of None is the default.

_MAX_BUCKETS = 20_000
_MAX_THROTTLE_MS = 2**31 - 1


class TokenBucket:
    """Refills at `rate`. An amount larger than the burst is delayed, but never refused forever."""

    __slots__ = ("_clock", "_filled_ms", "_level", "_oversized", "burst_s", "rate")

    def __init__(self, clock: Clock) -> None:
        self.rate = self.burst_s = 1.0
        self._clock = clock
        self._filled_ms = clock.monotonic_ms()
        self._level = math.inf
        self._oversized = 0.0  # A refused amount above the burst, up to which the bucket may fill.

    def consume(self, amount: float) -> int:
        """Take the amount, even into debt. Returns the milliseconds until the debt is repaid."""
        now_ms = self._clock.monotonic_ms()
        level = self._level + (now_ms - self._filled_ms) * self.rate / 1000
        if level > (capacity := self.rate * self.burst_s):
            level = min(level, self._oversized) if self._oversized > capacity else capacity
        self._level, self._filled_ms = level - amount, now_ms
        return 0 if level >= amount else self._ms_until(0)

    def try_consume(self, amount: float) -> int:
        """Take the amount and return 0, or return the milliseconds until it is available."""
        self.consume(0)
        wait_ms = 0 if self._level >= amount else self._ms_until(amount)
        if amount > self.rate * self.burst_s:  # Kafka never sends a batch that is this large.
            self._oversized = max(self._oversized, amount) if wait_ms else 0
        if not wait_ms:
            self._level -= amount
        return wait_ms

    def _ms_until(self, level: float) -> int:
        return math.ceil(min(max(level - self._level, 0) * 1000 / self.rate, _MAX_THROTTLE_MS))


class QuotaManager:
    """The quota limits and each client's token bucket (Kafka's ClientQuotaManager)."""

    def __init__(self, settings: QuotaSettings, clock: Clock) -> None:
        self.limits: dict[Entity, Mapping[str, float]] = {}
        self.version = 0  # Rises when a bucket that a caller has kept may be the wrong one.
        self._settings = settings
        self._clock = clock
        self._buckets: dict[tuple[str, ...], TokenBucket] = {}  # Least recently used first.

    def update_limits(self, changes: Mapping[Entity, Mapping[str, float] | None]) -> None:
        for entity, limits in changes.items():
            if limits:
                self.limits[entity] = limits
            else:
                self.limits.pop(entity, None)
        self.version += 1
        if not self.limits:
            self._buckets.clear()

    def client_bucket(self, quota: str, user: str, client_id: str) -> TokenBucket | None:
        """The bucket for the most specific entity that has this quota.

        Clients share a bucket if they agree in the parts that the entity has: user, client id or
        both.
        """
        for name in (user, None):
            for client in (client_id, None):
                if rate := self._rate(((CLIENT_ID, client), (USER, name)), quota):
                    return self._bucket(rate, quota, USER, user, client_id)
            if rate := self._rate(((USER, name),), quota):
                return self._bucket(rate, quota, USER, user)
        for client in (client_id, None):
            if rate := self._rate(((CLIENT_ID, client),), quota):
                return self._bucket(rate, quota, CLIENT_ID, client_id)
        return None

    def ip_bucket(self, address: str) -> TokenBucket | None:
        rate = self._rate(((IP, address),), CONNECTION_CREATION_RATE) or self._rate(
            ((IP, None),), CONNECTION_CREATION_RATE
        )
        return self._bucket(rate, CONNECTION_CREATION_RATE, address) if rate else None

    def _rate(self, entity: Entity, quota: str) -> float | None:
        limits = self.limits.get(entity)
        return limits.get(quota) if limits else None

    def _bucket(self, rate: float, quota: str, *owner: str) -> TokenBucket:
        settings, key = self._settings, (quota, *(name[:255] for name in owner))
        if (bucket := self._buckets.pop(key, None)) is None:
            bucket = TokenBucket(self._clock)
            self.version += 1  # So that active clients look theirs up again, and are not evicted.
        self._buckets[key] = bucket
        if len(self._buckets) > _MAX_BUCKETS:
            del self._buckets[next(iter(self._buckets))]
        bucket.rate = rate
        if quota == CONTROLLER_MUTATION_RATE:
            windows = settings.controller_quota_window_num
            bucket.burst_s = windows * settings.controller_quota_window_size_seconds
        else:  # Kafka averages a rate over all its windows except the current one.
            windows = max(settings.quota_window_num - 1, 1)
            bucket.burst_s = windows * settings.quota_window_size_seconds
        return bucket
