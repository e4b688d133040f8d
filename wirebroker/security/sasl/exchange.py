"""The interface between SASL mechanisms and the broker. A mechanism is imported only if enabled."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol, TypeVar

from wirebroker.security.resources import Principal

T = TypeVar("T")


class AuthenticationFailed(Exception):
    """The message goes to the client and to the log, so it must not contain a secret."""

    def __init__(self, message: str, user: str = "") -> None:
        super().__init__(message)
        self.user = user  # The user name that the client claimed.


class Authentication(NamedTuple):
    principal: Principal
    expires_ms: int | None = None  # Wall clock time.


class SaslStep(NamedTuple):
    reply: bytes
    authentication: Authentication | None = None  # None: the exchange continues.


class ScramCredential(NamedTuple):
    """A stored SCRAM credential. The password cannot be recovered from it."""

    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes


class SaslContext(Protocol):
    """The broker services that a mechanism may use."""

    async def run_in_thread(self, work: Callable[[], T]) -> T: ...

    async def credential(self, mechanism: str, user: str, *, waits: bool) -> ScramCredential | None:
        """A user's SCRAM credential. With `waits`, first wait for the cluster metadata."""

    async def token(self, token_id: str) -> tuple[str, Authentication] | None:
        """The password and identity of an unexpired delegation token."""


SaslExchange = Callable[[bytes], Awaitable[SaslStep]]  # Called with each client message in turn.
Mechanism = Callable[[SaslContext], SaslExchange]
SendToken = Callable[[bytes], Awaitable[bytes]]  # Client side: send a token, return the reply.


def as_text(message: bytes) -> str:
    try:
        return message.decode()
    except UnicodeDecodeError:
        raise AuthenticationFailed("the message is not UTF-8") from None
