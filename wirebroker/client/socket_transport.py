"""The transport that reaches any Kafka over TCP."""

import re
from collections.abc import Sequence
from typing import Self

import trio

from wirebroker.client.connection import Address, Connection, Distrusted, Unreachable
from wirebroker.client.credentials import Credentials
from wirebroker.client.transport import NonRetriableError
from wirebroker.config.values import SettingError, split_list
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import metadata
from wirebroker.protocol.schema import ApiRequest, ResponseT

_ADDRESS = re.compile(r"(?:\w+://)?(?:\[([^\s\]]+)\]|([^\s:/\[\]]+)):([0-9]{1,5})")
_MAX_IDLE_CONNECTIONS = 8


def parse_addresses(text: str) -> list[Address]:
    addresses = []
    for item in [each for each in split_list(text) if each] or [text]:
        match = _ADDRESS.fullmatch(item)
        if not match or not 0 < int(match[3]) < 2**16:
            raise SettingError(f"{item!r} is not an address: write HOST:PORT, as localhost:9092.")
        addresses.append(Address(match[1] or match[2], int(match[3])))
    return addresses


class SocketTransport:
    """A connection carries one call at a time, so that none waits behind a long poll."""

    def __init__(
        self,
        bootstrap_servers: str,
        credentials: Credentials | None = None,
        connect_timeout_s: float = 5,
    ) -> None:
        self._bootstrap = parse_addresses(bootstrap_servers)
        self._credentials = credentials or Credentials()
        self._connect_timeout_s = connect_timeout_s
        self._advertised: dict[int, Address] = {}
        self._idle: dict[Address, list[Connection]] = {}  # For each address that ever answered.
        self._favourite = self._bootstrap[0]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        for address in self._idle:
            self._close_idle(address)

    async def call(self, node_id: int | None, request: ApiRequest[ResponseT]) -> ResponseT:
        if node_id is None:
            response = await self._call_any(request)
        else:
            response = await self._call_broker(node_id, request)
        if isinstance(response, metadata.Response):
            self._advertised |= {b.node_id: Address(b.host, b.port) for b in response.brokers}
        return response

    async def _call_any(self, request: ApiRequest[ResponseT]) -> ResponseT:
        """Only requests that are safe to repeat may go to any broker."""
        known = [self._favourite, *self._bootstrap, *self._advertised.values()]
        failures: list[tuple[Address, Unreachable]] = []
        for address in dict.fromkeys(known):
            self._favourite = address
            try:
                return await self._call_address(address, request)
            except Unreachable as failure:
                failures.append((address, failure))
        self._favourite = self._bootstrap[0]
        causes = "; ".join(f"{address}: {failure}" for address, failure in failures[:3])
        raise _error(f"Cannot reach {causes}.", [failure for _, failure in failures])

    async def _call_broker(self, node_id: int, request: ApiRequest[ResponseT]) -> ResponseT:
        if node_id not in self._advertised:
            await self.call(None, metadata.Request())
        if (address := self._advertised.get(node_id)) is None:
            raise _error(f"Broker {node_id} is not in the cluster.", [])
        try:
            return await self._call_address(address, request)
        except Unreachable as failure:
            message = f"Cannot reach broker {node_id} at {address}: {failure}."
            if address not in self._idle:
                message += (
                    " The bootstrap address answers, but this is where it sends clients: "
                    "advertised.listeners must name an address that they can reach."
                )
            raise _error(message, [failure]) from None

    async def _call_address(self, address: Address, request: ApiRequest[ResponseT]) -> ResponseT:
        idle = self._idle.get(address)
        connection = idle.pop() if idle else await self._connect(address)
        try:
            response = await connection.call(request)
        except BaseException as error:
            connection.close()
            if isinstance(error, Unreachable):
                self._close_idle(address)  # Whatever ails this one may well ail them.
            raise
        if len(idle := self._idle.setdefault(address, [])) < _MAX_IDLE_CONNECTIONS:
            idle.append(connection)
        else:
            connection.close()
        return response

    async def _connect(self, address: Address) -> Connection:
        with trio.move_on_after(self._connect_timeout_s):
            return await Connection.open(address, self._credentials)
        raise Unreachable("it does not answer")

    def _close_idle(self, address: Address) -> None:
        while idle := self._idle.get(address):
            idle.pop().close()


def _error(message: str, failures: Sequence[Unreachable]) -> ApiError:
    is_final = failures and all(isinstance(each, Distrusted) for each in failures)
    return (NonRetriableError if is_final else ApiError)(ErrorCode.NETWORK_EXCEPTION, message)
