"""The real host, with a clock that can be advanced and, optionally, a disk without fsync."""

import socket
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, cast

import trio

from wirebroker.config.views import Endpoint
from wirebroker.host.disk import Disk, File
from wirebroker.host.network import Channel, Listener
from wirebroker.host.real.machine import RealHost

T = TypeVar("T")

_MAX_THREADS = 40


class _Unsynced:
    """A disk or one of its files."""

    def __init__(self, real: Disk | File) -> None:
        self._real: Any = real

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._real, name)
        if callable(value):
            setattr(self, name, value)  # So that later appends and reads do not come through here.
        return value

    def open(self, path: str, *, create: bool = False) -> "_Unsynced":
        return _Unsynced(self._real.open(path, create=create))

    def sync(self) -> None:
        return

    def sync_directory(self, path: str) -> None:
        return

    sync_file_system = sync_directory


class ControllableHost(RealHost):
    def __init__(self, brokers: int, *, is_durable: bool) -> None:
        super().__init__(brokers)
        self.is_durable = is_durable
        if not is_durable:
            self.disk = cast(Disk, _Unsynced(self.disk))
        self.wall_shift_ms = self._monotonic_shift_ms = 0
        self._held: dict[int, socket.socket] = {}
        self._threads = ThreadPoolExecutor(_MAX_THREADS, "wirebroker")

    def advance(self, ms: int) -> None:
        self.wall_shift_ms += ms
        self._monotonic_shift_ms += ms

    def wall_ms(self) -> int:
        return time.time_ns() // 1_000_000 + self.wall_shift_ms

    def monotonic_ms(self) -> int:
        return time.monotonic_ns() // 1_000_000 + self._monotonic_shift_ms

    async def run_in_thread(self, work: Callable[[], T]) -> T:
        """In threads of its own, since trio's would outlive a test."""
        await trio.lowlevel.checkpoint_if_cancelled()
        is_done, token = trio.Event(), trio.lowlevel.current_trio_token()
        outcome = self._threads.submit(work)
        outcome.add_done_callback(lambda _: token.run_sync_soon(is_done.set))
        with trio.CancelScope(shield=True):
            await is_done.wait()
        return outcome.result()

    async def connect(self, address: str, port: int) -> Channel:
        return await super().connect(_numeric(address), port)  # A name takes a thread to look up.

    def hold_port(self, endpoint: Endpoint) -> None:
        """So that no other program is given it while its broker is stopped."""
        if sys.platform == "linux":  # Elsewhere a client would hang there, and not be refused.
            held = socket.socket(socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET)
            self._held[endpoint.port] = held
            with suppress(OSError):
                held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                held.bind((_numeric(endpoint.host), endpoint.port))

    async def listen(self, address: str, port: int) -> Sequence[Listener]:
        if held := self._held.pop(port, None):
            held.close()
        return await super().listen(address, port)

    def close(self) -> None:
        self._threads.shutdown()
        while self._held:
            self._held.popitem()[1].close()


def _numeric(address: str) -> str:
    return "127.0.0.1" if address == "localhost" else address
