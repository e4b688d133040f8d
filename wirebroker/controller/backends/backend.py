"""The metadata backend interface: broker liveness, controller election and the metadata store.

There is no consensus protocol here. Brokers in one process share this state in memory, and brokers
in separate processes keep it in ZooKeeper.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from enum import Enum, auto
from typing import NamedTuple, Protocol

from wirebroker.config.views import Endpoint
from wirebroker.host.signal import Signal
from wirebroker.metadata.image import BrokerRegistration, MetadataImage, MetadataRecord


def controller_epoch_of(version: int) -> int:
    """A store that has controller epochs keeps the epoch in the high 32 bits of each version."""
    return version >> 32


class StoreFailed(Exception):
    """The store is unusable, and a retry would not help. The broker stops."""


class ControllerFenced(Exception):
    """This controller must resign.

    Another may have been elected, or the last commit may have been applied in whole or in part.
    """


class MetadataStore(Protocol):
    async def load(self) -> MetadataImage:
        """Read the image. A version that a broker may hold is never reused for other data."""

    async def commit(self, image: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
        """Store the changes, which produce `image`. Durable on return; `ApiError` stores nothing.

        A failure may leave only a prefix of a long list stored, so decisions put their records in
        an order that is safe to interrupt.
        """


class RegistrationRefused(Exception):
    """This broker cannot join the cluster. The message names the cause and the remedy."""


class LiveBroker(NamedTuple):
    """What a live broker registers. The backend assigns the broker epoch in `node`."""

    node: BrokerRegistration
    peer_endpoint: Endpoint  # Its inter-broker endpoint.
    # Its earlier broker epochs since which it has lost no data.
    intact_epochs: tuple[int, ...]
    # Each listener that is not PLAINTEXT, with its protocol. Only external tools read it.
    protocols: tuple[tuple[str, str], ...] = ()


class SessionState(Enum):
    CONNECTED = auto()
    SUSPENDED = auto()  # Disconnected: the session may have expired unnoticed.
    EXPIRED = auto()


class BackendSession(Protocol):
    """One registration of one broker. While disconnected, it reports the last known state."""

    @property
    def epoch(self) -> int:
        """The broker epoch: higher than that of any earlier session."""

    @property
    def state(self) -> SessionState: ...

    @property
    def live_brokers(self) -> Mapping[int, LiveBroker]: ...

    @property
    def controller_id(self) -> int | None:
        """None while there is no controller, as after the controller's session has ended."""

    @property
    def changed(self) -> Signal:
        """Fires when any property above changes."""

    async def try_become_controller(self) -> MetadataStore | None:
        """Become the controller, unless another session is, and fence every earlier store.

        On success `live_brokers` has just been refreshed. Returns None if the election was lost or
        its outcome is unknown.
        """


class MetadataBackend(Protocol):
    @property
    def cluster_id(self) -> str: ...

    async def read_image(self) -> MetadataImage:
        """The stored metadata, for a broker that has not registered yet."""

    def register(self, broker: LiveBroker) -> AbstractAsyncContextManager[BackendSession]:
        """Open a session, waiting while the backend is unreachable. Exiting ends it at once."""
