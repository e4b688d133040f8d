"""The seam between a broker and its sockets. Failures are `OSError`s."""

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
    def moved_bytes(self) -> int:
        """Sent and received so far."""

    async def wait_readable(self) -> None:
        """Yields to other tasks; safe to cancel."""

    def receive_now(self, max_bytes: int) -> bytes | None:
        """None if nothing has come; empty once the other side has closed."""

    def has_peer_closed(self) -> bool:
        """Without taking any of the bytes that it sent first."""

    async def receive(self, max_bytes: int) -> bytes:
        """Empty once the other side has closed. Yields to other tasks; safe to cancel."""

    async def send(self, chunks: Sequence[Chunk]) -> None:
        """Send all of it, without yielding unless the socket is full."""

    def close(self) -> None:
        """A task that is waiting to send or receive gets an `OSError`."""


class Listener(Protocol):
    @property
    def port(self) -> int: ...

    async def accept(self) -> Channel: ...

    def close(self) -> None: ...
