"""The socket interfaces that a broker uses. Failures are raised as `OSError`."""

from collections.abc import Sequence
from ipaddress import ip_address
from typing import Protocol

from wirebroker.host.disk import Bytes, FileRegion

Chunk = Bytes | FileRegion


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class Channel(Protocol):
    """One TCP connection."""

    @property
    def remote_address(self) -> str: ...

    @property
    def transferred_bytes(self) -> int:
        """Total bytes sent and received."""

    async def wait_readable(self) -> None:
        """Yields to other tasks; safe to cancel."""

    def receive_nowait(self, max_bytes: int) -> bytes | None:
        """Read without waiting. Returns None if no data is ready, and b"" at end of stream."""

    def has_peer_closed(self) -> bool:
        """Whether the peer has closed the connection. Consumes no data."""

    async def receive(self, max_bytes: int) -> bytes:
        """Returns b"" at end of stream. Yields to other tasks; safe to cancel."""

    def send_nowait(self, chunks: Sequence[Chunk]) -> bool:
        """Send what the socket accepts now. False if some is left, which `drain` must then send."""

    async def drain(self) -> None: ...

    async def send(self, chunks: Sequence[Chunk]) -> None:
        """Send every chunk. Yields to other tasks only if the send buffer is full."""

    def close(self) -> None:
        """A task that is waiting to send or receive gets an `OSError`."""


class Listener(Protocol):
    @property
    def port(self) -> int: ...

    async def accept(self) -> Channel: ...

    def close(self) -> None: ...
