"""How far one connection has come in proving who it is, and until when that holds (KIP-368)."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from wirebroker.host.machine import Clock
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import api_versions, sasl_authenticate, sasl_handshake
from wirebroker.security.resources import Principal
from wirebroker.security.sasl.exchange import (
    Authentication,
    AuthenticationFailed,
    Mechanism,
    SaslContext,
    SaslExchange,
)

_LONGEST_SESSION_MS = 2**53


class EnabledMechanism(NamedTuple):
    mechanism: Mechanism
    max_session_ms: int  # Not positive: no limit.


class SaslAuthenticator:
    def __init__(
        self, offers: Mapping[str, EnabledMechanism], clock: Clock, max_message_bytes: int
    ) -> None:
        self.offers = offers
        self.principal: Principal | None = None
        self.session_ms = 0  # What the client is told. Zero: it need never log in again.
        self.failure: str | None = None  # Why the connection must close, once it has its reply.
        self.expects_bare_message = False  # After SaslHandshake v0, a frame is not a request.
        self._clock = clock
        self._max_message_bytes = max_message_bytes
        self._mechanism = ""
        self._exchange: SaslExchange | None = None
        self._expires_ms = math.inf

    def objection_to(self, api_key: int) -> str | None:
        if self._exchange:
            is_next = api_key == sasl_authenticate.Request.KEY
            return None if is_next else "it sent another request in the middle of SASL"
        if api_key == sasl_handshake.Request.KEY:
            return None
        if self.principal is None:
            is_open = api_key == api_versions.Request.KEY
            return None if is_open else "it did not log in, and this listener asks for SASL"
        if self._clock.monotonic_ms() > self._expires_ms:
            return "its SASL session has expired, and it did not log in again"
        return None

    def begin(self, mechanism: str, means: SaslContext, *, is_bare: bool) -> None:
        if self.principal and self._expires_ms == math.inf:
            raise ApiError(ErrorCode.ILLEGAL_SASL_STATE)
        if mechanism not in self.offers or (self.principal and mechanism != self._mechanism):
            offered = self._mechanism or ", ".join(self.offers)
            self.failure = f"it asks for SASL mechanism {mechanism[:50]!r}, and may use {offered}"
            raise ApiError(ErrorCode.UNSUPPORTED_SASL_MECHANISM)
        self._mechanism, self.expects_bare_message = mechanism, is_bare
        self._exchange = self.offers[mechanism].mechanism(means)

    async def answer(self, message: bytes) -> bytes:
        if self._exchange is None:
            raise ApiError(ErrorCode.ILLEGAL_SASL_STATE, "The connection has logged in already.")
        self.session_ms = 0
        try:
            if len(message) > self._max_message_bytes:  # At a second login, frames may be large.
                raise AuthenticationFailed(
                    "the message is longer than sasl.server.max.receive.size"
                )
            reply, proof = await self._exchange(message)
            if proof:
                self._accept(proof)
        except AuthenticationFailed as rejection:
            claim = f" as {rejection.user[:100]!r}" if rejection.user else ""
            self.failure = f"it failed to log in{claim} by {self._mechanism}: {rejection}"
            message_for_client = f"Authentication failed: {rejection}"
            raise ApiError(ErrorCode.SASL_AUTHENTICATION_FAILED, message_for_client) from None
        return reply

    def _accept(self, proof: Authentication) -> None:
        if self.principal not in (None, proof.principal):
            raise AuthenticationFailed("a connection cannot change its principal")
        self.principal, self._exchange, self.expects_bare_message = proof.principal, None, False
        limits_ms = [] if proof.expires_ms is None else [proof.expires_ms - self._clock.wall_ms()]
        if (max_session_ms := self.offers[self._mechanism].max_session_ms) > 0:
            limits_ms.append(max_session_ms)
        if limits_ms:
            self.session_ms = max(min(*limits_ms, _LONGEST_SESSION_MS), 1)
            self._expires_ms = self._clock.monotonic_ms() + self.session_ms
