"""`Host`: every input of a broker that is not a request or a setting."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Protocol, TypeVar

from wirebroker.host.disk import Disk
from wirebroker.host.network import Channel, Listener

T = TypeVar("T")


class Clock(Protocol):
    def wall_ms(self) -> int:
        """Since 1970, for what is stored or shown. It can jump."""

    def monotonic_ms(self) -> int:
        """For deadlines. It never goes back, and means nothing after a restart."""


class Host(Clock, Protocol):
    @property
    def disk(self) -> Disk: ...

    @property
    def random(self) -> Random: ...

    @property
    def name(self) -> str:
        """How other machines reach this one."""

    @property
    def descriptor_limit(self) -> int: ...

    @property
    def is_durable(self) -> bool:
        """False where data is thrown away afterwards, and so nothing is ever synced."""

    async def listen(self, address: str, port: int) -> Sequence[Listener]:
        """On all that `address` resolves to, with one port. An empty address is every interface."""

    async def connect(self, address: str, port: int) -> Channel: ...

    async def run_in_thread(self, work: Callable[[], T]) -> T:
        """Only for calls that release the GIL: a busy Python thread slows every request."""
