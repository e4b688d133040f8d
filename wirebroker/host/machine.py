"""`Host`: every input to a broker other than requests and configs."""

from collections.abc import Awaitable, Callable, Sequence
from random import Random
from typing import Protocol, TypeVar

from wirebroker.host.disk import Disk
from wirebroker.host.network import Channel, Listener

T = TypeVar("T")


class Clock(Protocol):
    def wall_ms(self) -> int:
        """Unix time, for stored or displayed timestamps. It can jump."""

    def monotonic_ms(self) -> int:
        """Time for deadlines. It never decreases, and is not comparable across restarts."""


class RunInThread(Protocol):
    def __call__(self, work: Callable[[], T], /) -> Awaitable[T]: ...


class Host(Clock, Protocol):
    @property
    def disk(self) -> Disk: ...

    @property
    def random(self) -> Random: ...

    @property
    def name(self) -> str:
        """The host name at which other machines reach this one."""

    @property
    def descriptor_limit(self) -> int: ...

    @property
    def is_durable(self) -> bool:
        """False if the data is temporary, in which case fsync is skipped."""

    async def listen(self, address: str, port: int) -> Sequence[Listener]:
        """Listen on one port at every IP of `address`. An empty address means all interfaces."""

    async def connect(self, address: str, port: int) -> Channel: ...

    async def run_in_thread(self, work: Callable[[], T]) -> T:
        """Use only for calls that release the GIL: a busy Python thread slows every request."""
