"""`Host` on the real machine."""

import socket
import time
from collections.abc import Callable, Sequence
from random import Random
from typing import TypeVar

import trio

from wirebroker.host.disk import Disk
from wirebroker.host.network import Channel, Listener
from wirebroker.host.real import network, system
from wirebroker.host.real.disk import RealDisk

T = TypeVar("T")


class RealHost:
    is_durable = True

    def __init__(self, brokers: int = 1) -> None:
        """`brokers` is the number in this process, which share its descriptor limit equally."""
        self._brokers = brokers
        self.disk: Disk = RealDisk()
        self.random = Random()

    @property
    def name(self) -> str:
        return socket.getfqdn()

    @property
    def descriptor_limit(self) -> int:
        return system.descriptor_limit() // self._brokers

    def wall_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def monotonic_ms(self) -> int:
        return time.monotonic_ns() // 1_000_000

    async def listen(self, address: str, port: int) -> Sequence[Listener]:
        return network.listen(address, port)

    async def connect(self, address: str, port: int) -> Channel:
        return await network.connect(address, port)

    async def run_in_thread(self, work: Callable[[], T]) -> T:
        return await trio.to_thread.run_sync(work)
