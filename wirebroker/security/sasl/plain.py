"""SASL/PLAIN (RFC 4616): a user name and password, checked against sasl.jaas.config."""

import hashlib
import hmac
from collections.abc import Mapping

from wirebroker.security.resources import Principal
from wirebroker.security.sasl.exchange import (
    Authentication,
    AuthenticationFailed,
    SaslContext,
    SaslExchange,
    SaslStep,
    SendToken,
    as_text,
)

MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule"


class Plain:
    def __init__(self, passwords: Mapping[str, str]) -> None:
        self._digests = {user: _digest(password) for user, password in passwords.items()}

    def __call__(self, _context: SaslContext) -> SaslExchange:
        return self._check

    async def _check(self, message: bytes) -> SaslStep:
        parts = as_text(message).split("\0")
        if len(parts) != 3:
            raise AuthenticationFailed(f"a PLAIN message has 3 parts, not {len(parts)}")
        authorization_id, user, password = parts
        # Digests have a fixed length, so timing reveals nothing about the password's length.
        is_correct = hmac.compare_digest(_digest(password), self._digests.get(user, bytes(32)))
        if not (is_correct and password):
            raise AuthenticationFailed("Invalid username or password", user)
        if authorization_id not in ("", user):
            raise AuthenticationFailed("a user cannot act as another")
        return SaslStep(b"", Authentication(Principal.user(user)))


async def log_in(converse: SendToken, user: str, password: str) -> None:
    await converse(f"\0{user}\0{password}".encode())


def _digest(password: str) -> bytes:
    return hashlib.sha256(password.encode()).digest()
