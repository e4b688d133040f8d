"""The seam between a broker and its sockets. Failures are `OSError`s."""

from collections.abc import Sequence
from typing import Protocol

from wirebroker.host.disk import Bytes, Region

Chunk = Bytes | Region


class Channel(Protocol):
    """One TCP connection."""

    @property
    def remote_address(self) -> str: ...

    async def receive(self, max_bytes: int) -> bytes:
        """Empty once the other side has closed. Yields to other tasks; safe to cancel."""

    async def send(self, chunks: Sequence[Chunk]) -> None:
        """Send all of it, without yielding unless the socket is full."""

    def close(self) -> None: ...


class Listener(Protocol):
    @property
    def port(self) -> int: ...

    async def accept(self) -> Channel: ...

    def close(self) -> None: ...
