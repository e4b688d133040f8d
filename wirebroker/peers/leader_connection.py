"""A follower's own connection to a leader, for one fetch after another.

A cancel scope for each request, as in `Peers.call`, would take a fifth of a follower's time.
Here a timeout or a restart of the leader closes the connection, and that ends the request.
"""

import math
from contextlib import suppress

import trio

from wirebroker.host.machine import Clock
from wirebroker.host.signal import Watch
from wirebroker.peers.connection import Connection
from wirebroker.peers.peers import HAS_LEFT, NO_ANSWER, Peer, Peers, network_error
from wirebroker.protocol.messages import api_versions, fetch
from wirebroker.protocol.primitives import MalformedMessage

_FETCH_VERSION = fetch.Request.VERSIONS[-1]


class LeaderConnection:
    def __init__(self, peers: Peers, leader_id: int, clock: Clock) -> None:
        self._peers = peers
        self._leader_id = leader_id
        self._clock = clock
        self._open: tuple[Peer, Connection] | None = None
        self._close_reason = ""
        self._deadline = math.inf  # Of the current fetch.
        self._timer = trio.CancelScope()  # It may be set for an earlier fetch's deadline.
        self._is_hurried = self._is_waiting = False
        self._has_queued = self._has_unsent = False  # Of the request that `hurry` sends.

    async def run(self) -> None:
        """Enforce timeouts, and close the connection when the leader goes or this task ends."""
        try:
            with Watch([self._peers.changed], self._close_if_leader_left):
                while True:
                    with trio.CancelScope(deadline=self._deadline) as self._timer:
                        await trio.sleep_forever()
                    if trio.current_time() >= self._deadline:
                        self._close(NO_ANSWER)
        finally:
            self._close()

    async def fetch(self, request: fetch.Request, timeout_ms: int) -> fetch.Response:
        """Raises NETWORK_EXCEPTION. The next fetch then has a new connection."""
        self._is_hurried = self._has_queued = False
        now_ms = self._clock.monotonic_ms()
        if not self._open or now_ms >= self._open[1].usable_until_ms:
            self._close()
            self._open = await self._peers.connect(self._leader_id, timeout_ms)
        peer, connection = self._open
        if (usable_ms := connection.usable_until_ms - now_ms) < request.max_wait_ms:
            request.max_wait_ms = max(int(usable_ms), 0)  # `hurry` needs a valid SASL session.
        self._deadline = trio.current_time() + timeout_ms / 1000
        if self._deadline < self._timer.deadline:
            self._timer.deadline = self._deadline
        try:
            await connection.send(request, _FETCH_VERSION)
            self._is_waiting = True
            if self._is_hurried:
                self.hurry()
            response = await connection.receive(request, _FETCH_VERSION)
            self._is_waiting = False
            if self._has_queued:
                if self._has_unsent:
                    await connection.drain()
                await connection.receive(api_versions.Request(), 0)
        except BaseException as error:
            cause = str(error) if self._open else self._close_reason
            self._close()
            if isinstance(error, OSError | MalformedMessage):
                raise network_error(self._leader_id, cause, peer) from None
            raise
        self._deadline = math.inf
        return response

    def hurry(self) -> None:
        """Have the current fetch answered at once, by queueing another API's request behind it."""
        self._is_hurried = True
        if self._open and self._is_waiting and not self._has_queued:
            self._has_queued = True
            with suppress(OSError):  # The read reports it.
                self._has_unsent = not self._open[1].queue(api_versions.Request(), 0)

    def _close_if_leader_left(self) -> None:
        if self._open and self._peers.find(self._leader_id) != self._open[0]:
            self._close(HAS_LEFT)

    def _close(self, reason: str = "") -> None:
        if self._open:
            self._open[1].close()
        self._open, self._close_reason = None, reason
        self._deadline, self._is_waiting = math.inf, False
