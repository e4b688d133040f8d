"""Detects a wrong advertised.listeners: a client that bootstraps but never connects again.

A client uses its bootstrap address only to discover brokers, and sends other requests to the
advertised address. If that is unreachable, the broker sees only repeated discovery requests.
"""

import logging
from collections.abc import Sequence

from wirebroker.config.views import Endpoint
from wirebroker.host.machine import Clock
from wirebroker.host.network import is_loopback
from wirebroker.metadata.cache import MetadataCache
from wirebroker.protocol.messages import (
    api_versions,
    describe_cluster,
    find_coordinator,
    init_producer_id,
    metadata,
    sasl_authenticate,
    sasl_handshake,
)

logger = logging.getLogger("wirebroker.clients")

_GRACE_PERIOD_MS = 3000
_MIN_REPEATED_REQUESTS = 3
_MAX_ADDRESSES = 1000
_DISCOVERY_APIS = frozenset(api.Request.KEY.to_bytes(2) for api in (metadata, find_coordinator))
_BOOTSTRAP_APIS = _DISCOVERY_APIS | {
    api.Request.KEY.to_bytes(2)
    for api in (api_versions, sasl_handshake, sasl_authenticate, describe_cluster, init_producer_id)
}


class ConnectionUsage:
    """The kinds of request that one connection has sent."""

    __slots__ = ("discovery_requests", "is_done", "used_advertised_address")

    def __init__(self) -> None:
        self.discovery_requests = 0  # Since the last check.
        # It sent a request that clients send only to an advertised address.
        self.used_advertised_address = False
        self.is_done = False  # The connection needs no further checks.

    def record_request(self, api_key: bytes) -> None:
        self.discovery_requests += api_key in _DISCOVERY_APIS
        self.used_advertised_address = api_key not in _BOOTSTRAP_APIS


class _ClientState:
    def __init__(self, now_ms: int) -> None:
        self.since_ms = now_ms
        self.discovery_requests = 0
        self.is_done = False  # It reached the advertised address, or was reported.


class AdvertisedAddressCheck:
    def __init__(
        self, clock: Clock, metadata: MetadataCache, listening: Sequence[Endpoint]
    ) -> None:
        self._clock = clock
        self._metadata = metadata
        self._ports = {endpoint.listener: endpoint.port for endpoint in listening}
        self._clients: dict[tuple[str, str], _ClientState] = {}

    def check_connection(
        self, address: str, listener: str, usage: ConnectionUsage, is_open: bool
    ) -> None:
        client = self._clients.get((address, listener))
        if client is None:
            if not (usage.discovery_requests or usage.used_advertised_address):
                return
            if len(self._clients) >= _MAX_ADDRESSES:
                del self._clients[next(iter(self._clients))]
            client = self._clients[address, listener] = _ClientState(self._clock.monotonic_ms())
        client.discovery_requests, usage.discovery_requests = (
            client.discovery_requests + usage.discovery_requests,
            0,
        )
        client.is_done |= usage.used_advertised_address
        # After one request, a client may just have listed topics or moved to another broker.
        is_waiting = is_open and len(self._metadata.image.nodes) == 1
        is_stuck = is_waiting or client.discovery_requests >= _MIN_REPEATED_REQUESTS
        is_late = self._clock.monotonic_ms() - client.since_ms >= _GRACE_PERIOD_MS
        if is_stuck and is_late and not client.is_done:
            client.is_done = True
            self._report(address, listener)
        usage.is_done = client.is_done

    def _report(self, address: str, listener: str) -> None:
        node = self._metadata.image.nodes.get(self._metadata.node_id)
        advertised = node.endpoint(listener) if node else None
        if advertised is None:
            return
        if is_loopback(advertised.host) and not is_loopback(address):
            problem = "which from another machine or container is the client's own"
        elif not is_loopback(advertised.host):
            problem = "and may be unable to resolve or reach that"
        elif advertised.port != self._ports[listener]:
            problem = f"while this broker listens on port {self._ports[listener]}"
        else:
            return  # The client is local, and the advertised address is correct.
        logger.warning(
            "A client at %s asked where the brokers are, and has not come back to use this one. "
            "It was sent to %s:%d, %s. If it is stuck, set advertised.listeners "
            "(KAFKA_ADVERTISED_LISTENERS) to %s://HOST:PORT as that client reaches this broker.",
            *(address, advertised.host, advertised.port, problem, listener),
        )
