"""The SASL state of one connection, with session expiry and re-authentication (KIP-368)."""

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

_MAX_SESSION_MS = 2**53


class EnabledMechanism(NamedTuple):
    mechanism: Mechanism
    max_session_ms: int  # Not positive: no limit.


class SaslAuthenticator:
    """Authenticates one connection (Kafka's SaslServerAuthenticator)."""

    def __init__(
        self, mechanisms: Mapping[str, EnabledMechanism], clock: Clock, max_message_bytes: int
    ) -> None:
        self.mechanisms = mechanisms
        self.principal: Principal | None = None
        self.session_lifetime_ms = 0  # Sent to the client. Zero: no re-authentication is needed.
        self.failure: str | None = None  # Why the connection must close after the response.
        # After SaslHandshake v0, frames are raw SASL tokens rather than requests.
        self.expects_raw_token = False
        self._clock = clock
        self._max_message_bytes = max_message_bytes
        self._mechanism = ""
        self._exchange: SaslExchange | None = None
        self._expires_ms = math.inf

    def rejection_reason(self, api_key: int) -> str | None:
        """Why a request for this API is not allowed in the current SASL state, or None if it is."""
        if self._exchange:
            is_next = api_key == sasl_authenticate.Request.KEY
            return None if is_next else "it sent another request in the middle of SASL"
        if api_key == sasl_handshake.Request.KEY:
            return None
        if self.principal is None:
            is_allowed = api_key == api_versions.Request.KEY
            return (
                None if is_allowed else "it did not authenticate, and this listener requires SASL"
            )
        if self._clock.monotonic_ms() > self._expires_ms:
            return "its SASL session has expired, and it did not re-authenticate"
        return None

    def handshake(self, mechanism: str, context: SaslContext, *, uses_raw_tokens: bool) -> None:
        if self.principal and self._expires_ms == math.inf:
            raise ApiError(ErrorCode.ILLEGAL_SASL_STATE)
        if mechanism not in self.mechanisms or (self.principal and mechanism != self._mechanism):
            allowed = self._mechanism or ", ".join(self.mechanisms)
            self.failure = f"it asks for SASL mechanism {mechanism[:50]!r}, but may use {allowed}"
            raise ApiError(ErrorCode.UNSUPPORTED_SASL_MECHANISM)
        self._mechanism, self.expects_raw_token = mechanism, uses_raw_tokens
        self._exchange = self.mechanisms[mechanism].mechanism(context)

    async def authenticate(self, message: bytes) -> bytes:
        if self._exchange is None:
            raise ApiError(ErrorCode.ILLEGAL_SASL_STATE, "The connection is already authenticated.")
        self.session_lifetime_ms = 0
        try:
            # During re-authentication, the connection accepts large frames.
            if len(message) > self._max_message_bytes:
                raise AuthenticationFailed(
                    "the message is longer than sasl.server.max.receive.size"
                )
            reply, authentication = await self._exchange(message)
            if authentication:
                self._accept(authentication)
        except AuthenticationFailed as error:
            claim = f" as {error.user[:100]!r}" if error.user else ""
            self.failure = f"it failed to authenticate{claim} with {self._mechanism}: {error}"
            message_for_client = f"Authentication failed: {error}"
            raise ApiError(ErrorCode.SASL_AUTHENTICATION_FAILED, message_for_client) from None
        return reply

    def _accept(self, authentication: Authentication) -> None:
        if self.principal not in (None, authentication.principal):
            raise AuthenticationFailed("a connection cannot change its principal")
        self.principal, self._exchange, self.expects_raw_token = (
            authentication.principal,
            None,
            False,
        )
        limits_ms = (
            []
            if authentication.expires_ms is None
            else [authentication.expires_ms - self._clock.wall_ms()]
        )
        if (max_session_ms := self.mechanisms[self._mechanism].max_session_ms) > 0:
            limits_ms.append(max_session_ms)
        if limits_ms:
            self.session_lifetime_ms = max(min(*limits_ms, _MAX_SESSION_MS), 1)
            self._expires_ms = self._clock.monotonic_ms() + self.session_lifetime_ms
