"""The transport that reaches any Kafka over TCP."""

import errno
import os
import re
import socket
import ssl
from collections.abc import Sequence
from typing import NamedTuple, Self

import trio

from wirebroker.client.credentials import Credentials
from wirebroker.client.transport import NonRetriableError
from wirebroker.config.values import SettingError, split_list
from wirebroker.host.real.machine import RealHost
from wirebroker.peers.connection import Connection, Connector
from wirebroker.peers.pool import ConnectionPool
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import metadata
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.sasl.exchange import AuthenticationFailed

_ADDRESS = re.compile(r"(?:\w+://)?(?:\[([^\s\]]+)\]|([^\s:/\[\]]+)):([0-9]{1,5})")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class _Unreachable(Exception):
    def __init__(self, cause: str, *, is_retriable: bool = True) -> None:
        super().__init__(cause)
        self.is_retriable = is_retriable


def parse_addresses(text: str) -> list[Address]:
    addresses = []
    for item in [each for each in split_list(text) if each] or [text]:
        match = _ADDRESS.fullmatch(item)
        if not match or not 0 < int(match[3]) < 2**16:
            raise SettingError(f"{item!r} is not an address: write HOST:PORT, as localhost:9092.")
        addresses.append(Address(match[1] or match[2], int(match[3])))
    return addresses


class SocketTransport:
    """Finds brokers through the bootstrap servers, and then at their advertised addresses."""

    def __init__(
        self,
        bootstrap_servers: str,
        credentials: Credentials | None = None,
        connect_timeout_s: float = 5,
    ) -> None:
        self._bootstrap = parse_addresses(bootstrap_servers)
        self._credentials = credentials or Credentials()
        self._connect_timeout_s = connect_timeout_s
        host = RealHost()
        self._connector = Connector(host, self._credentials.security, negotiates_versions=True)
        self._pool = ConnectionPool[Address](host, self._connect)
        self._advertised: dict[int, Address] = {}
        self._has_answered: set[Address] = set()
        self._preferred = self._bootstrap[0]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        self._pool.close()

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
        known = [self._preferred, *self._bootstrap, *self._advertised.values()]
        failures: list[tuple[Address, _Unreachable]] = []
        for address in dict.fromkeys(known):
            self._preferred = address
            try:
                return await self._call_address(address, request)
            except _Unreachable as failure:
                failures.append((address, failure))
        self._preferred = self._bootstrap[0]
        causes = "; ".join(f"{address}: {failure}" for address, failure in failures[:3])
        raise _error(f"Cannot reach {causes}.", [failure for _, failure in failures])

    async def _call_broker(self, node_id: int, request: ApiRequest[ResponseT]) -> ResponseT:
        if node_id not in self._advertised:
            await self.call(None, metadata.Request())
        if (address := self._advertised.get(node_id)) is None:
            raise _error(f"Broker {node_id} is not in the cluster.", [])
        try:
            return await self._call_address(address, request)
        except _Unreachable as failure:
            message = f"Cannot reach broker {node_id} at {address}: {failure}."
            if address not in self._has_answered:
                message += (
                    " The bootstrap address answers, but this is where it sends clients: "
                    "advertised.listeners must name an address that they can reach."
                )
            raise _error(message, [failure]) from None

    async def _call_address(self, address: Address, request: ApiRequest[ResponseT]) -> ResponseT:
        try:
            response = await self._pool.call(address, request)
        except (AuthenticationFailed, MalformedMessage, OSError, UnicodeError) as error:
            raise _explain(error, has_answered=address in self._has_answered) from None
        self._has_answered.add(address)
        return response

    async def _connect(self, address: Address) -> Connection:
        with trio.move_on_after(self._connect_timeout_s):
            return await self._connector.connect(*address, self._credentials.client_id)
        raise _Unreachable("it does not answer")


def _explain(error: BaseException, *, has_answered: bool) -> _Unreachable:
    match error:
        case AuthenticationFailed():
            return _Unreachable(str(error), is_retriable=False)
        case ssl.SSLError(reason=str(reason)) if "EOF" not in reason:
            # With TLS 1.3, a refused client certificate is reported after the handshake.
            cause = reason.replace("_", " ").lower()
            return _Unreachable(f"TLS failed ({cause})", is_retriable=False)
        case ConnectionResetError() | BrokenPipeError() | ssl.SSLError():
            hint = "" if has_answered else " (does its listener fit security.protocol?)"
            return _Unreachable(f"it closed the connection{hint}")
        case socket.gaierror():
            return _Unreachable("the name does not resolve")
        case UnicodeError():
            return _Unreachable("that is not a host's name")
        case OSError(__cause__=BaseExceptionGroup(exceptions=attempts)):  # One per IP address.
            refused = (e for e in attempts if getattr(e, "errno", None) == errno.ECONNREFUSED)
            return _explain(next(refused, attempts[0]), has_answered=has_answered)
        case OSError(errno=int(number)):
            return _Unreachable(os.strerror(number).lower())
    return _Unreachable(str(error))


def _error(message: str, failures: Sequence[_Unreachable]) -> ApiError:
    is_final = failures and not any(each.is_retriable for each in failures)
    return (NonRetriableError if is_final else ApiError)(ErrorCode.NETWORK_EXCEPTION, message)
