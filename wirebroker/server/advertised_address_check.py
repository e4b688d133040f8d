"""Notices a client that asks where the brokers are, and then never gets there.

A client uses its bootstrap address only to ask. For all else it goes to the advertised address,
and if that is wrong, the broker hears no more than the question again.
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

_PATIENCE_MS = 3000
_INSISTENT_QUESTIONS = 3
_MAX_ADDRESSES = 1000
_QUESTIONS = frozenset(api.Request.KEY.to_bytes(2) for api in (metadata, find_coordinator))
_FOR_ANY_BROKER = _QUESTIONS | {
    api.Request.KEY.to_bytes(2)
    for api in (api_versions, sasl_handshake, sasl_authenticate, describe_cluster, init_producer_id)
}


class ConnectionUsage:
    """What one connection has been used for."""

    __slots__ = ("has_arrived", "is_settled", "questions")

    def __init__(self) -> None:
        self.questions = 0  # Since it was last looked at.
        self.has_arrived = False  # It has sent what clients send only to an advertised address.
        self.is_settled = False  # There is no more to learn from it.

    def note(self, api_key: bytes) -> None:
        self.questions += api_key in _QUESTIONS
        self.has_arrived = api_key not in _FOR_ANY_BROKER


class _Visitor:
    def __init__(self, now_ms: int) -> None:
        self.since_ms = now_ms
        self.questions = 0
        self.is_settled = False  # It has arrived, or has been reported.


class AdvertisedAddressCheck:
    def __init__(
        self, clock: Clock, metadata: MetadataCache, listening: Sequence[Endpoint]
    ) -> None:
        self._clock = clock
        self._metadata = metadata
        self._ports = {endpoint.listener: endpoint.port for endpoint in listening}
        self._visitors: dict[tuple[str, str], _Visitor] = {}

    def look(self, address: str, listener: str, errand: ConnectionUsage, is_open: bool) -> None:
        visitor = self._visitors.get((address, listener))
        if visitor is None:
            if not (errand.questions or errand.has_arrived):
                return
            if len(self._visitors) >= _MAX_ADDRESSES:
                del self._visitors[next(iter(self._visitors))]
            visitor = self._visitors[address, listener] = _Visitor(self._clock.monotonic_ms())
        visitor.questions, errand.questions = visitor.questions + errand.questions, 0
        visitor.is_settled |= errand.has_arrived
        # One that asked once may only have wanted a list, or have gone on to another broker.
        is_waiting = is_open and len(self._metadata.image.nodes) == 1
        is_stuck = is_waiting or visitor.questions >= _INSISTENT_QUESTIONS
        is_late = self._clock.monotonic_ms() - visitor.since_ms >= _PATIENCE_MS
        if is_stuck and is_late and not visitor.is_settled:
            visitor.is_settled = True
            self._report(address, listener)
        errand.is_settled = visitor.is_settled

    def _report(self, address: str, listener: str) -> None:
        node = self._metadata.image.nodes.get(self._metadata.node_id)
        told = node.endpoint(listener) if node else None
        if told is None:
            return
        if is_loopback(told.host) and not is_loopback(address):
            trouble = "which from another machine or container is the client's own"
        elif not is_loopback(told.host):
            trouble = "and may be unable to resolve or reach that"
        elif told.port != self._ports[listener]:
            trouble = f"while this broker listens on port {self._ports[listener]}"
        else:
            return  # It is on this machine, and has been told the truth.
        logger.warning(
            "A client at %s asked where the brokers are, and has not come back to use this one. "
            "It was sent to %s:%d, %s. If it is stuck, set advertised.listeners "
            "(KAFKA_ADVERTISED_LISTENERS) to %s://HOST:PORT as that client reaches this broker.",
            *(address, told.host, told.port, trouble, listener),
        )
