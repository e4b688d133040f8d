"""One client's connection. Its requests are served one after another, as in Kafka."""

import logging
import math
from enum import Enum, auto

import trio

from wirebroker.api.dispatch import dispatch_frame
from wirebroker.api.request_context import BrokerServices, CloseConnection, CloseConnectionQuietly
from wirebroker.config.views import NetworkSettings
from wirebroker.host.disk import FileRegion
from wirebroker.host.network import Channel, Chunk
from wirebroker.host.signal import NEVER, Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.protocol.frames import LENGTH, FrameBuffer
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.security.listener_security import ListenerSecurity
from wirebroker.security.resources import ANONYMOUS
from wirebroker.security.sasl.authenticator import SaslAuthenticator
from wirebroker.security.sasl.exchange import AuthenticationFailed
from wirebroker.server.advertised_address_check import ConnectionUsage
from wirebroker.server.descriptor_exhaustion import REMEDY, is_out_of_descriptors
from wirebroker.server.memory import OWN_BYTES, ReplyMemory, RequestMemory

logger = logging.getLogger("wirebroker.clients")

_LARGE_READ_BYTES = 1024 * 1024
_TURN_S = 0.002  # Then other connections get theirs, however much this one has queued.
_API_KEY = slice(0, 2)
_NEXT_API_KEY = slice(LENGTH.size, LENGTH.size + 2)


class _Disconnected(Exception):
    """The client has gone. A plain `OSError` could be a bug of ours, and must not be hidden."""


class WaitingFor(Enum):
    BROKER = auto()  # Its request is being worked on, or is in line for memory.
    CLIENT = auto()  # To send more, or to take its replies.
    EVENT = auto()  # A long poll, a commit, a rebalance.


class Connection:
    def __init__(
        self,
        broker: BrokerServices,
        channel: Channel,
        listener: str,
        requests: "RequestMemory[Connection]",
        replies: "ReplyMemory[Connection]",
    ) -> None:
        self.listener = listener
        self.address = channel.remote_address
        self.principal = ANONYMOUS
        self.login: SaslAuthenticator | None = None
        self.is_admitted = False  # It has passed its listener's gate.
        self.pause_ms = 0
        self.errand = ConnectionUsage()
        self.channel = channel
        self.awaiting = WaitingFor.CLIENT
        self._broker = broker
        self._now_ms = broker.host.monotonic_ms
        self._requests = requests
        self._replies = replies
        self._incoming = FrameBuffer(broker.settings.view(NetworkSettings).socket_request_max_bytes)
        self._is_counted = False
        self._has_ended = False  # All that the client will ever send has been read.
        self._has_left = False  # It sends no more, though some may be unread.
        self._is_closed = False
        self._nudged = Signal()
        self._turn_ends = 0.0
        self._serving_key = b""
        self._unsent: list[Chunk] = []
        self._unsent_bytes = 0

    async def run(self, gate: ListenerSecurity) -> None:
        try:
            try:
                await self._enter(gate)
                await self._serve_requests()
            except MalformedMessage as cause:
                message = "Closing the connection from %s: a bad request: %s"
                logger.warning(message, self.address, cause)
            except CloseConnectionQuietly:
                pass
            except (CloseConnection, AuthenticationFailed) as cause:
                where = f" (listener {self.listener})" if gate.tls or gate.offers else ""
                logger.warning("Closing the connection from %s: %s%s", self.address, cause, where)
            await self.flush()
        except _Disconnected:
            pass
        except Exception as error:
            if is_out_of_descriptors(error):  # Such as in loading a codec on its first use.
                logger.warning(
                    "Closing the connection from %s: %s; %s", self.address, error, REMEDY
                )
            else:
                logger.exception("Closing the connection from %s after a bug", self.address)

    async def _enter(self, gate: ListenerSecurity) -> None:
        if gate.tls:
            try:
                self.channel, self.principal = await gate.tls.accept(self.channel)
            except OSError:
                raise _Disconnected from None
        if gate.offers is None:
            self.is_admitted = True
        else:
            self.login = SaslAuthenticator(
                gate.offers, self._broker.host, gate.max_login_frame_bytes
            )
            self._incoming.max_frame_bytes = gate.max_login_frame_bytes
            self._incoming.limit_name = "before a login, sasl.server.max.receive.size"

    def _follow_login(self, login: SaslAuthenticator) -> None:
        if login.failure:
            raise CloseConnection(login.failure)
        if login.principal and not self.is_admitted:
            self.principal, self.is_admitted = login.principal, True
            network = self._broker.settings.view(NetworkSettings)
            self._incoming.max_frame_bytes = network.socket_request_max_bytes
            self._incoming.limit_name = "socket.request.max.bytes"

    async def _pause(self) -> None:
        """For a quota. The reply goes first, so that the client knows why it is not heard."""
        pause_ms, self.pause_ms = self.pause_ms, 0
        await self.wait(NEVER, pause_ms)

    def close(self) -> None:
        """Safe from any task. Nothing is cancelled, so a request is never left half done."""
        self._is_closed = self._has_left = True
        self.channel.close()
        self._unsent.clear()
        self._replies.release(self)
        self._requests.release(self, self._now_ms())
        self._nudged.fire()

    def end_wait_if_client_left(self) -> None:
        if self.channel.has_peer_closed():
            self._has_left = True
            self._nudged.fire()

    async def _serve_requests(self) -> None:
        while not self._is_closed:
            if self._incoming.missing_bytes() <= 0:
                await self._serve_next()
                if self._is_counted:
                    self._is_counted = False
                    self._requests.release(self, self._now_ms())
                if self.login:
                    self._follow_login(self.login)
                if self.pause_ms:
                    await self._pause()
                elif self._unsent_bytes >= OWN_BYTES:
                    await self.flush()  # A client that does not read is not read from either.
            elif self._has_ended:
                return
            else:
                await self.flush()
                await self._receive()

    async def _serve_next(self) -> None:
        self.awaiting = WaitingFor.BROKER
        await self.take_turns()
        frame = self._incoming.take()
        assert frame is not None
        self._serving_key = bytes(frame[_API_KEY])
        if not self.errand.has_arrived:
            self.errand.note(self._serving_key)
        reply = await dispatch_frame(self._broker, self, frame)
        self._unsent += reply
        self._unsent_bytes += sum(map(len, reply))

    async def take_turns(self) -> None:
        if trio.current_time() > self._turn_ends:
            await self.flush()
            await trio.lowlevel.checkpoint()
            self._turn_ends = trio.current_time() + _TURN_S

    async def _receive(self) -> None:
        incoming = self._incoming
        self.awaiting = WaitingFor.CLIENT
        await self._readable()
        missing = incoming.missing_bytes()
        # Beyond its own bytes a read ends with the frame, so no leftover can pin a large buffer.
        wanted = max(min(missing, _LARGE_READ_BYTES), OWN_BYTES - incoming.size)
        if room := self._requests.room(self, incoming.size, wanted):
            self._read(room)
            if incoming.size > OWN_BYTES:
                self._is_counted = True
                self._requests.hold(self, incoming.size, self._now_ms())
            self._turn_ends = trio.current_time() + _TURN_S
        else:
            await self._await_memory(missing)

    async def _await_memory(self, missing: int) -> None:
        self.awaiting = WaitingFor.BROKER
        self._requests.ask(self, missing, self._nudged, self._now_ms())
        if self._requests.is_asking(self):
            message = "A request from %s waits for memory: queued.max.request.bytes is used up"
            logger.warning(message, self.address)
            await wait(Condition(lambda: not self._requests.is_asking(self), [self._nudged]))

    async def _readable(self) -> None:
        try:
            await self.channel.wait_readable()
        except OSError:
            raise _Disconnected from None
        if self._is_closed:
            raise _Disconnected

    def _read(self, max_bytes: int) -> None:
        try:
            data = self.channel.receive_now(max_bytes)
        except OSError:
            raise _Disconnected from None
        if data:
            self._incoming.feed(data)
        elif data is not None:
            self._has_ended = self._has_left = True

    @property
    def room_for_records(self) -> int:
        return self._replies.room_for_records

    async def flush(self) -> None:
        if not self._unsent:
            return
        if self._is_closed:
            raise _Disconnected
        if self._unsent_bytes > OWN_BYTES:
            self._count_unsent()
        awaited, self.awaiting = self.awaiting, WaitingFor.CLIENT
        try:
            await self.channel.send(self._unsent)
        except OSError:
            raise _Disconnected from None
        self.awaiting, self._unsent, self._unsent_bytes = awaited, [], 0
        self._replies.release(self)

    def _count_unsent(self) -> None:
        copied = sum(len(chunk) for chunk in self._unsent if not isinstance(chunk, FileRegion))
        if copied > OWN_BYTES:
            self._replies.hold(self, copied, self._now_ms())
            for oldest in self._replies.excess():
                oldest.close_for_not_reading()

    def close_for_not_reading(self) -> None:
        logger.warning(
            "Closing the connection from %s: it does not read its replies, "
            "and queued.max.response.bytes is running out",
            self.address,
        )
        self.close()

    async def wait(
        self, condition: Condition, timeout_ms: float = math.inf, *, yielding: bool = False
    ) -> None:
        await self.flush()
        if timeout_ms <= 0 or condition.is_met():
            return
        is_met = condition.is_met
        over = Condition(lambda: self._has_left or is_met(), [*condition.signals, self._nudged])
        self.awaiting = WaitingFor.EVENT
        await (self._wait_yielding if yielding else wait)(over, timeout_ms)
        self.awaiting = WaitingFor.BROKER
        # To a handler, an early end looks like its time-out. One that set none expects no such end.
        if self._is_closed or (self._has_left and timeout_ms == math.inf and not is_met()):
            raise _Disconnected

    async def _wait_yielding(self, over: Condition, timeout_ms: float) -> None:
        deadline = trio.current_time() + timeout_ms / 1000
        while not self._has_left:
            next_key = self._incoming.peek(_NEXT_API_KEY.stop)[_NEXT_API_KEY]
            if len(next_key) == len(self._serving_key):
                if next_key == self._serving_key:
                    await wait(over, (deadline - trio.current_time()) * 1000)
                return
            with trio.move_on_at(deadline) as woken, over.watching(woken.cancel):
                await self._readable()
                self._read(OWN_BYTES - self._incoming.size)
            if trio.current_time() >= deadline or over.is_met():
                return
