"""What brokers agree through: who is alive, which of them is the controller, and its store.

There is no consensus here. One process keeps all this in memory, and several ask ZooKeeper.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from enum import Enum, auto
from typing import NamedTuple, Protocol

from wirebroker.config.views import Endpoint
from wirebroker.host.signal import Signal
from wirebroker.metadata.image import BrokerRegistration, MetadataImage, MetadataRecord


def term_of(version: int) -> int:
    """A store that counts its controllers keeps that count in the high half of each version."""
    return version >> 32


class StoreFailed(Exception):
    """The store cannot be used, and trying again would not help. The broker stops."""


class ControllerFenced(Exception):
    """Another controller may lead, or the last commit may have been kept in whole or in part."""


class MetadataStore(Protocol):
    async def load(self) -> MetadataImage:
        """A version that a broker may already hold is never given to other content."""

    async def commit(self, image: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
        """`image` is what the changes lead to. Durable on return; after `ApiError` none is kept.

        A long list may be kept only up to some point, so decisions put them in a safe order.
        """


class RegistrationRefused(Exception):
    """This broker cannot be part of the cluster. The message names the cause and the remedy."""


class LiveBroker(NamedTuple):
    """What a live broker says of itself. The registry gives `node` its epoch."""

    node: BrokerRegistration
    peer_endpoint: Endpoint  # Where other brokers reach it.
    # Its earlier epochs since which it has lost nothing that it wrote.
    intact_epochs: tuple[int, ...]
    # Each listener that is not PLAINTEXT, with its protocol. Only outside tools read it.
    protocols: tuple[tuple[str, str], ...] = ()


class SessionState(Enum):
    CONNECTED = auto()
    SUSPENDED = auto()  # Out of touch: it may have expired without knowing.
    EXPIRED = auto()


class BackendSession(Protocol):
    """One registration of one broker. Out of touch, it goes on showing what it last knew."""

    @property
    def epoch(self) -> int:
        """The broker epoch: higher than that of any session before."""

    @property
    def standing(self) -> SessionState: ...

    @property
    def members(self) -> Mapping[int, LiveBroker]: ...

    @property
    def controller_id(self) -> int | None:
        """None while the seat is empty. It empties when its holder's session ends."""

    @property
    def changed(self) -> Signal:
        """Any of the above."""

    async def campaign(self) -> MetadataStore | None:
        """Take the seat if it is empty or already this session's, and fence every earlier store.

        On a win `members` has been read afresh. None: lost, or the outcome is not known.
        """


class MetadataBackend(Protocol):
    @property
    def cluster_id(self) -> str: ...

    async def peek(self) -> MetadataImage:
        """The metadata as it is stored, for a broker that has yet to join."""

    def join(self, member: LiveBroker) -> AbstractAsyncContextManager[BackendSession]:
        """Waits for as long as the registry is away. Leaving ends the session at once."""
