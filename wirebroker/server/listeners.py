"""The ports that a broker listens on, and the addresses that it tells clients of."""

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

_ACCEPT_PAUSE_S = 0.1
_TRIES_FOR_A_ROW = 100
_EVERY_INTERFACE = ("", "0.0.0.0", "::")
_WHERE = "with --port, or in `listeners` if you have set that"
_REMEDIES = {
    errno.EADDRINUSE: f"the port is in use; stop what holds it, or choose another {_WHERE}",
    errno.EACCES: f"that port needs more rights; choose one above 1023 {_WHERE}",
}


class BoundListener(NamedTuple):
    endpoint: Endpoint  # With the port that it really got.
    sockets: Sequence[Listener]

    def close(self) -> None:
        for socket in self.sockets:
            socket.close()


async def bind_row(host: Host, endpoints: Sequence[Endpoint]) -> list[BoundListener]:
    """One listener of each broker. With port 0, the first's is picked and the others follow it."""
    tries_left = _TRIES_FOR_A_ROW if endpoints[0].port == 0 else 1
    while True:
        row: list[BoundListener] = []
        try:
            for step, endpoint in enumerate(endpoints):
                port = endpoint.port or (row[0].endpoint.port + step if row else 0)
                row.append(await _bind(host, endpoint._replace(port=port)))
            return row
        except BrokerFailure as failure:
            for bound in row:
                bound.close()
            tries_left -= 1
            if not row:
                raise
            if not tries_left:
                taken = f"{len(endpoints)} consecutive ports from {row[0].endpoint.port}"
                raise BrokerFailure(f"{failure} (--brokers takes {taken})") from None


async def _bind(host: Host, endpoint: Endpoint) -> BoundListener:
    try:
        sockets = await host.listen(endpoint.host, endpoint.port)
    except (OSError, UnicodeError, OverflowError) as error:
        remedy = _REMEDIES.get(
            getattr(error, "errno", 0), f"{error}; name an address of this machine in `listeners`"
        )
        raise BrokerFailure(f"cannot listen on {address_of(endpoint)}: {remedy}") from None
    return BoundListener(endpoint._replace(port=sockets[0].port), sockets)


def locally(endpoint: Endpoint) -> Endpoint:
    """How a program on this machine reaches what listens there."""
    return endpoint._replace(host="localhost") if endpoint.host in _EVERY_INTERFACE else endpoint


def address_of(endpoint: Endpoint) -> str:
    host = f"[{endpoint.host}]" if ":" in endpoint.host else endpoint.host
    return f"{host}:{endpoint.port}"


def advertised(
    host: Host, settings: NetworkSettings, bound: Sequence[BoundListener]
) -> list[Endpoint]:
    listening = {each.endpoint.listener: each.endpoint for each in bound}
    return [
        Endpoint(name, address or host.name, port or listening[name].port)
        for name, address, port in settings.advertised_listeners or listening.values()
    ]


async def accept_forever(
    accept: Callable[[], Awaitable[T]], admit: Callable[[T], None], shortage: ExhaustionReporter
) -> None:
    """While accepting fails, new connections wait in the backlog."""
    while True:
        try:
            connection = await accept()
        except OSError as error:
            shortage.report(error)
            await trio.sleep(_ACCEPT_PAUSE_S)
        else:
            admit(connection)
