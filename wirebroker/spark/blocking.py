"""Calls wirebroker's async clients from Spark's blocking code."""

from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import trio

from wirebroker.client.client import Client
from wirebroker.client.client_settings import ignored_settings
from wirebroker.client.credentials import credentials_of
from wirebroker.client.socket_transport import SocketTransport, parse_addresses
from wirebroker.config.values import SettingError
from wirebroker.spark.errors import SetupError

T = TypeVar("T")


def run(function: Callable[[], Awaitable[T]]) -> T:
    """In a thread of its own, since the caller's may have an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(trio.run, function).result()


class Brokers:
    """`config` has Java's client settings, with or without the `kafka.` of Spark's options."""

    def __init__(self, bootstrap_servers: str, config: Mapping[str, str] | None) -> None:
        if not isinstance(bootstrap_servers, str):
            kind = type(bootstrap_servers).__name__
            raise SetupError(
                f"Give the brokers as text, such as `kafka.bootstrap_servers`, not a {kind}."
            )
        settings = {name.removeprefix("kafka."): each for name, each in (config or {}).items()}
        try:
            parse_addresses(bootstrap_servers)
            ignored_settings(settings)
            self._credentials = credentials_of(settings)
        except SettingError as error:
            raise SetupError(str(error)) from None
        self._bootstrap_servers = bootstrap_servers

    async def call(self, function: Callable[[Client], Awaitable[T]], timeout_s: float = 10) -> T:
        async with SocketTransport(self._bootstrap_servers, self._credentials) as transport:
            return await function(Client(transport, timeout_s))
