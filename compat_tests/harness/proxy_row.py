"""A lossy proxy in front of each broker of a cluster."""

import socket
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import Self

from compat_tests.harness.proxy import LossyProxy


class _ProxyInRow(LossyProxy):
    def __init__(self, listener: socket.socket, on_loss: list[Callable[[], object]]) -> None:
        super().__init__()
        self._listener.close()
        self._listener, self._on_loss = listener, on_loss
        self.port = listener.getsockname()[1]


class ProxyRow:
    """On consecutive ports from `port`, which is how a cluster deals out its advertised ones."""

    def __init__(self, count: int) -> None:
        self._on_loss: list[Callable[[], object]] = []
        self._proxies = [_ProxyInRow(each, self._on_loss) for each in listeners_in_a_row(count)]
        self._running = ExitStack()
        self.port = self._proxies[0].port

    def __enter__(self) -> Self:
        for proxy in self._proxies:
            self._running.enter_context(proxy)
        return self

    def __exit__(self, *_exception: object) -> None:
        self._running.close()

    def lead_to(self, addresses: Iterable[tuple[str, int]]) -> None:
        for proxy, address in zip(self._proxies, addresses, strict=True):
            proxy.upstream = address

    def lose_next_produce_reply(self, meanwhile: Callable[[], object]) -> None:
        """Whichever broker it comes from."""
        self._on_loss.append(meanwhile)


def listeners_in_a_row(count: int) -> list[socket.socket]:
    while True:
        with ExitStack() as held:
            row = [held.enter_context(socket.create_server(("127.0.0.1", 0)))]
            first_port = row[0].getsockname()[1]
            with suppress(OSError, OverflowError):
                for port in range(first_port + 1, first_port + count):
                    row.append(held.enter_context(socket.create_server(("127.0.0.1", port))))
                held.pop_all()
                return row
