"""A connection pool. Each request has a connection to itself, so none waits behind a long poll."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from wirebroker.host.machine import Clock
from wirebroker.peers.connection import Connection
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, ResponseT

TargetT = TypeVar("TargetT", bound=Hashable)

_MAX_IDLE_PER_TARGET = 8


class ConnectionPool(Generic[TargetT]):
    def __init__(self, clock: Clock, connect: Callable[[TargetT], Awaitable[Connection]]) -> None:
        self._clock = clock
        self._connect = connect
        self._idle: dict[TargetT, list[Connection]] = {}

    async def call(self, target: TargetT, request: ApiRequest[ResponseT]) -> ResponseT:
        connection = self._take_idle(target) or await self._connect(target)
        try:
            response = await connection.call(request)
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError | MalformedMessage):
                self.close_idle(target)  # They are likely to fail in the same way.
            raise
        if len(idle := self._idle.setdefault(target, [])) < _MAX_IDLE_PER_TARGET:
            idle.append(connection)
        else:
            connection.close()
        return response

    def close_idle(self, target: TargetT) -> None:
        for connection in self._idle.pop(target, ()):
            connection.close()

    def close(self) -> None:
        for target in list(self._idle):
            self.close_idle(target)

    def _take_idle(self, target: TargetT) -> Connection | None:
        while idle := self._idle.get(target):
            connection = idle.pop()
            is_expired = self._clock.monotonic_ms() >= connection.usable_until_ms
            if not is_expired and not connection.has_peer_closed():
                return connection
            connection.close()
        return None
