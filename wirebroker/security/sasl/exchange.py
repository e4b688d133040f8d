"""What every mechanism is to the rest of the broker. None of them is imported unless enabled."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol, TypeVar

from wirebroker.security.resources import Principal

T = TypeVar("T")


class AuthenticationFailed(Exception):
    """The message goes to the client and to the log, so it never holds a secret."""

    def __init__(self, message: str, user: str = "") -> None:
        super().__init__(message)
        self.user = user  # Whom the client claimed to be.


class Authentication(NamedTuple):
    principal: Principal
    expires_ms: int | None = None  # By the wall clock.


class SaslStep(NamedTuple):
    reply: bytes
    proof: Authentication | None = None  # None: the client has more to say.


class ScramCredential(NamedTuple):
    """What is kept of a SCRAM password. The password cannot be worked out from it."""

    salt: bytes
    iterations: int
    stored_key: bytes
    server_key: bytes


class SaslContext(Protocol):
    """What a mechanism may need of its broker."""

    async def run_in_thread(self, work: Callable[[], T]) -> T: ...

    async def credential(self, mechanism: str, user: str, *, waits: bool) -> ScramCredential | None:
        """If it `waits`, then until the broker has the cluster's metadata."""

    async def token(self, token_id: str) -> tuple[str, Authentication] | None:
        """The password that a live delegation token stands for, and what it proves."""


SaslExchange = Callable[[bytes], Awaitable[SaslStep]]  # Given each of a client's messages in turn.
Mechanism = Callable[[SaslContext], SaslExchange]
SendToken = Callable[[bytes], Awaitable[bytes]]  # A client's side: say this, and hear the reply.


def as_text(message: bytes) -> str:
    try:
        return message.decode()
    except UnicodeDecodeError:
        raise AuthenticationFailed("the message is not UTF-8") from None
