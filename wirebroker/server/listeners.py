"""Listeners and advertised listeners: binding ports, and the addresses given to clients."""

import errno
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

import trio

from wirebroker.config.views import Endpoint, NetworkSettings
from wirebroker.host.machine import Host
from wirebroker.host.network import Listener
from wirebroker.server.descriptor_exhaustion import ExhaustionReporter
from wirebroker.server.failure import BrokerFailure

T = TypeVar("T")

_ACCEPT_BACKOFF_S = 0.1
_CONSECUTIVE_PORT_ATTEMPTS = 100
_WILDCARD_ADDRESSES = ("", "0.0.0.0", "::")
_PORT_HINT = "with --port, or in `listeners` if you have set that"
_REMEDIES = {
    errno.EADDRINUSE: f"the port is in use; stop what holds it, or choose another {_PORT_HINT}",
    errno.EACCES: f"that port is privileged; choose one above 1023 {_PORT_HINT}",
}


class BoundListener(NamedTuple):
    endpoint: Endpoint  # With the port that was actually bound.
    sockets: Sequence[Listener]

    def close(self) -> None:
        for socket in self.sockets:
            socket.close()


async def bind_consecutive(host: Host, endpoints: Sequence[Endpoint]) -> list[BoundListener]:
    """Bind one listener for each broker. With port 0, they get consecutive free ports."""
    tries_left = _CONSECUTIVE_PORT_ATTEMPTS if endpoints[0].port == 0 else 1
    while True:
        listeners: list[BoundListener] = []
        try:
            for index, endpoint in enumerate(endpoints):
                port = endpoint.port or (listeners[0].endpoint.port + index if listeners else 0)
                listeners.append(await _bind(host, endpoint._replace(port=port)))
            return listeners
        except BrokerFailure as failure:
            for bound in listeners:
                bound.close()
            tries_left -= 1
            if not listeners:
                raise
            if not tries_left:
                taken = f"{len(endpoints)} consecutive ports from {listeners[0].endpoint.port}"
                raise BrokerFailure(f"{failure} (--brokers takes {taken})") from None


async def _bind(host: Host, endpoint: Endpoint) -> BoundListener:
    try:
        sockets = await host.listen(endpoint.host, endpoint.port)
    except (OSError, UnicodeError, OverflowError) as error:
        remedy = _REMEDIES.get(
            getattr(error, "errno", 0), f"{error}; name an address of this machine in `listeners`"
        )
        raise BrokerFailure(f"cannot listen on {format_address(endpoint)}: {remedy}") from None
    return BoundListener(endpoint._replace(port=sockets[0].port), sockets)


def local_endpoint(endpoint: Endpoint) -> Endpoint:
    """The endpoint at which a local process reaches this listener."""
    return endpoint._replace(host="localhost") if endpoint.host in _WILDCARD_ADDRESSES else endpoint


def format_address(endpoint: Endpoint) -> str:
    host = f"[{endpoint.host}]" if ":" in endpoint.host else endpoint.host
    return f"{host}:{endpoint.port}"


def advertised_endpoints(
    host: Host, settings: NetworkSettings, bound: Sequence[BoundListener]
) -> list[Endpoint]:
    listening = {each.endpoint.listener: each.endpoint for each in bound}
    return [
        Endpoint(name, address or host.name, port or listening[name].port)
        for name, address, port in settings.advertised_listeners or listening.values()
    ]


async def accept_forever(
    accept: Callable[[], Awaitable[T]], on_accept: Callable[[T], None], reporter: ExhaustionReporter
) -> None:
    """Accept connections. While accept fails, new connections wait in the backlog."""
    while True:
        try:
            connection = await accept()
        except OSError as error:
            reporter.report(error)
            await trio.sleep(_ACCEPT_BACKOFF_S)
        else:
            on_accept(connection)
