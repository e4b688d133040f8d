"""Clients' recent requests, and running totals for metrics."""

import logging
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any, NamedTuple

logger = logging.getLogger("wirebroker.requests")

RECENT_REQUESTS = 1000
REGISTRY_API = "SchemaRegistry"  # Beside the names of Kafka's APIs.
LATENCY_BOUNDS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
DROPPED = "DROPPED"  # In place of an error, where the connection was closed with no reply.
_USUAL_FIRST_JOIN = ("MEMBER_ID_REQUIRED",)
KEPT_NAMES, KEPT_CHARACTERS = 10, 249


class Exchange(NamedTuple):
    """A request and its outcome."""

    number: int
    time_ms: int  # When it ended.
    broker: int
    client_id: str
    address: str
    api: str
    version: int
    topics: tuple[str, ...]
    groups: tuple[str, ...]
    errors: tuple[str, ...]
    duration_ms: float
    fault: int | None  # The id of the fault that matched it.

    @property
    def http_request(self) -> str | None:
        """Of the schema registry, its method and path. Programs unpack the tuple, so not in it."""
        return None

    @property
    def summary(self) -> str:
        """Without its times. What the client chose is quoted, so that it stays one line."""
        words = [f"broker={self.broker}", f"client={self.client_id!r}", self.api]
        words.append(repr(self.http_request) if self.http_request else f"v{self.version}")
        for label, names in (("topics", self.topics), ("groups", self.groups)):
            words += [f"{label}={','.join(map(repr, names))}"] if names else []
        words.append(f"error={','.join(self.errors) or 'NONE'}")
        return " ".join(words + ([] if self.fault is None else [f"fault={self.fault}"]))


class RegistryExchange(Exchange):
    http_request: str | None = None

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"http_request": self.http_request}


def abbreviated(names: Sequence[str | None]) -> tuple[str, ...]:
    """The first few, distinct and truncated: a request may name any number of any length."""
    if len(names) == 1:
        return () if names[0] is None else (names[0][:KEPT_CHARACTERS],)
    distinct = (name for name in dict.fromkeys(names) if name is not None)
    return tuple(name[:KEPT_CHARACTERS] for name in islice(distinct, KEPT_NAMES))


class ApiTotals:
    def __init__(self) -> None:
        self.requests = 0
        self.errors: Counter[str] = Counter()  # Requests whose reply had each.
        self.seconds = 0.0
        # Those that took up to each bound and more than the one before; last, the rest.
        self.latencies = [0] * (len(LATENCY_BOUNDS_S) + 1)


class TopicTotals:
    def __init__(self) -> None:
        self.bytes_in = self.bytes_out = 0


class RequestLog:
    def __init__(self, *, logs_requests: bool = False) -> None:
        self._logs_requests = logs_requests
        self.recent: deque[Exchange] = deque(maxlen=RECENT_REQUESTS)
        # Kept separately, or idle consumers' fetches would soon displace them.
        self.recent_failures: deque[Exchange] = deque(maxlen=RECENT_REQUESTS)
        self.recent_hits: deque[Exchange] = deque(maxlen=RECENT_REQUESTS)  # Of any fault.
        self.count = 0
        self.by_api: dict[str, ApiTotals] = {}
        self.by_topic: dict[str, TopicTotals] = {}

    def latest(self) -> list[Exchange]:
        return list(self.recent)

    def forget_recent(self) -> None:
        for kept in self.recent, self.recent_failures, self.recent_hits:
            kept.clear()

    def record(self, exchange: Exchange) -> None:
        self.count += 1
        self.recent.append(exchange)
        if self._logs_requests:
            logger.info("%s %.2f ms", exchange.summary, exchange.duration_ms)
        if exchange.errors not in ((), _USUAL_FIRST_JOIN):
            self.recent_failures.append(exchange)
        if exchange.fault is not None:
            self.recent_hits.append(exchange)
        if (totals := self.by_api.get(exchange.api)) is None:
            totals = self.by_api[exchange.api] = ApiTotals()
        seconds = exchange.duration_ms / 1000
        totals.requests += 1
        totals.seconds += seconds
        totals.latencies[bisect_left(LATENCY_BOUNDS_S, seconds)] += 1
        for error in exchange.errors:
            totals.errors[error] += 1

    def topic_totals(self, name: str, existing: Collection[str]) -> TopicTotals:
        if name not in self.by_topic:
            if len(self.by_topic) > len(existing):  # Then some have been deleted.
                self.by_topic = {n: each for n, each in self.by_topic.items() if n in existing}
            self.by_topic[name] = TopicTotals()
        return self.by_topic[name]
