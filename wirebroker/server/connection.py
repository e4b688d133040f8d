"""One client connection. Its requests are processed one at a time, in order, as in Kafka."""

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
from wirebroker.server.memory import UNTRACKED_BYTES, RequestMemory, ResponseMemory

logger = logging.getLogger("wirebroker.clients")

_LARGE_READ_BYTES = 1024 * 1024
_TIME_SLICE_S = 0.002  # After this long a connection yields to others, even with requests queued.
_API_KEY = slice(0, 2)
_NEXT_API_KEY = slice(LENGTH.size, LENGTH.size + 2)


class _Disconnected(Exception):
    """The client disconnected. Distinct from `OSError`, which could be a bug and must be logged."""


class WaitingFor(Enum):
    BROKER = auto()  # The request is being processed, or is waiting for memory.
    CLIENT = auto()  # To send more requests, or to read its responses.
    EVENT = auto()  # A delayed operation: a long poll, a commit or a rebalance.


class Connection:
    def __init__(
        self,
        broker: BrokerServices,
        channel: Channel,
        listener: str,
        request_memory: "RequestMemory[Connection]",
        response_memory: "ResponseMemory[Connection]",
    ) -> None:
        self.listener = listener
        self.address = channel.remote_address
        self.principal = ANONYMOUS
        self.authenticator: SaslAuthenticator | None = None
        self.is_authenticated = False  # It has completed any TLS handshake and SASL exchange.
        self.throttle_ms = 0
        self.usage = ConnectionUsage()
        self.channel = channel
        self.waiting_for = WaitingFor.CLIENT
        self._broker = broker
        self._now_ms = broker.host.monotonic_ms
        self._request_memory = request_memory
        self._response_memory = response_memory
        self._incoming = FrameBuffer(broker.settings.view(NetworkSettings).socket_request_max_bytes)
        self._holds_request_memory = False
        self._is_at_eof = False  # End of stream: all of the client's data has been read.
        self._has_peer_closed = False  # The client has closed its side, though data may be unread.
        self._is_closed = False
        self._wakeup = Signal()
        self._slice_deadline = 0.0
        self._current_api_key = b""
        self._unsent: list[Chunk] = []
        self._unsent_bytes = 0

    async def run(self, security: ListenerSecurity) -> None:
        try:
            try:
                await self._start_authentication(security)
                await self._serve_requests()
            except MalformedMessage as cause:
                message = "Closing the connection from %s: a bad request: %s"
                logger.warning(message, self.address, cause)
            except CloseConnectionQuietly:
                pass
            except (CloseConnection, AuthenticationFailed) as cause:
                where = (
                    f" (listener {self.listener})" if security.tls or security.mechanisms else ""
                )
                logger.warning("Closing the connection from %s: %s%s", self.address, cause, where)
            await self.flush()
        except _Disconnected:
            pass
        except Exception as error:
            if is_out_of_descriptors(error):  # For example, when importing a codec on first use.
                logger.warning(
                    "Closing the connection from %s: %s; %s", self.address, error, REMEDY
                )
            else:
                logger.exception(
                    "Closing the connection from %s after an unexpected error", self.address
                )

    async def _start_authentication(self, security: ListenerSecurity) -> None:
        if security.tls:
            try:
                self.channel, self.principal = await security.tls.accept(self.channel)
            except OSError:
                raise _Disconnected from None
        if security.mechanisms is None:
            self.is_authenticated = True
        else:
            self.authenticator = SaslAuthenticator(
                security.mechanisms, self._broker.host, security.max_sasl_frame_bytes
            )
            self._incoming.max_frame_bytes = security.max_sasl_frame_bytes
            self._incoming.limit_name = "before a login, sasl.server.max.receive.size"

    def _update_authentication(self, authenticator: SaslAuthenticator) -> None:
        if authenticator.failure:
            raise CloseConnection(authenticator.failure)
        if authenticator.principal and not self.is_authenticated:
            self.principal, self.is_authenticated = authenticator.principal, True
            network = self._broker.settings.view(NetworkSettings)
            self._incoming.max_frame_bytes = network.socket_request_max_bytes
            self._incoming.limit_name = "socket.request.max.bytes"

    async def _throttle(self) -> None:
        """Pause for a quota. The response goes first, so the client sees the throttle time."""
        pause_ms, self.throttle_ms = self.throttle_ms, 0
        await self.wait(NEVER, pause_ms)

    def close(self) -> None:
        """Close from any task. Nothing is cancelled, so a request is never left half processed."""
        self._is_closed = self._has_peer_closed = True
        self.channel.close()
        self._unsent.clear()
        self._response_memory.release(self)
        self._request_memory.release(self, self._now_ms())
        self._wakeup.fire()

    def wake_if_disconnected(self) -> None:
        if self.channel.has_peer_closed():
            self._has_peer_closed = True
            self._wakeup.fire()

    async def _serve_requests(self) -> None:
        while not self._is_closed:
            if self._incoming.missing_bytes() <= 0:
                await self._serve_next()
                if self._holds_request_memory:
                    self._holds_request_memory = False
                    self._request_memory.release(self, self._now_ms())
                if self.authenticator:
                    self._update_authentication(self.authenticator)
                if self.throttle_ms:
                    await self._throttle()
                elif self._unsent_bytes >= UNTRACKED_BYTES:
                    await self.flush()  # Backpressure: stop reading until the client reads.
            elif self._is_at_eof:
                return
            else:
                await self.flush()
                await self._receive()

    async def _serve_next(self) -> None:
        self.waiting_for = WaitingFor.BROKER
        await self.yield_if_due()
        frame = self._incoming.next_frame()
        assert frame is not None
        self._current_api_key = bytes(frame[_API_KEY])
        if not self.usage.used_advertised_address:
            self.usage.record_request(self._current_api_key)
        response = await dispatch_frame(self._broker, self, frame)
        self._unsent += response
        self._unsent_bytes += sum(map(len, response))

    async def yield_if_due(self) -> None:
        if trio.current_time() > self._slice_deadline:
            await self.flush()
            await trio.lowlevel.checkpoint()
            self._slice_deadline = trio.current_time() + _TIME_SLICE_S

    async def _receive(self) -> None:
        incoming = self._incoming
        self.waiting_for = WaitingFor.CLIENT
        await self._readable()
        missing = incoming.missing_bytes()
        # A large read stops at the frame's end, so leftover bytes cannot pin a large buffer.
        wanted = max(min(missing, _LARGE_READ_BYTES), UNTRACKED_BYTES - incoming.size)
        if readable := self._request_memory.readable_bytes(self, incoming.size, wanted):
            self._read(readable)
            if incoming.size > UNTRACKED_BYTES:
                self._holds_request_memory = True
                self._request_memory.hold(self, incoming.size, self._now_ms())
            self._slice_deadline = trio.current_time() + _TIME_SLICE_S
        else:
            await self._await_memory(missing)

    async def _await_memory(self, missing: int) -> None:
        self.waiting_for = WaitingFor.BROKER
        self._request_memory.reserve(self, missing, self._wakeup, self._now_ms())
        if self._request_memory.is_waiting(self):
            message = "A request from %s waits for memory: queued.max.request.bytes is used up"
            logger.warning(message, self.address)
            await wait(Condition(lambda: not self._request_memory.is_waiting(self), [self._wakeup]))

    async def _readable(self) -> None:
        try:
            await self.channel.wait_readable()
        except OSError:
            raise _Disconnected from None
        if self._is_closed:
            raise _Disconnected

    def _read(self, max_bytes: int) -> None:
        try:
            data = self.channel.receive_nowait(max_bytes)
        except OSError:
            raise _Disconnected from None
        if data:
            self._incoming.feed(data)
        elif data is not None:
            self._is_at_eof = self._has_peer_closed = True

    @property
    def records_budget_bytes(self) -> int:
        return self._response_memory.fetch_budget_bytes

    async def flush(self) -> None:
        if not self._unsent:
            return
        if self._is_closed:
            raise _Disconnected
        if self._unsent_bytes > UNTRACKED_BYTES:
            self._track_unsent()
        previous, self.waiting_for = self.waiting_for, WaitingFor.CLIENT
        try:
            await self.channel.send(self._unsent)
        except OSError:
            raise _Disconnected from None
        self.waiting_for, self._unsent, self._unsent_bytes = previous, [], 0
        self._response_memory.release(self)

    def _track_unsent(self) -> None:
        copied = sum(len(chunk) for chunk in self._unsent if not isinstance(chunk, FileRegion))
        if copied > UNTRACKED_BYTES:
            self._response_memory.hold(self, copied, self._now_ms())
            for oldest in self._response_memory.holders_over_limit():
                oldest.close_slow_reader()

    def close_slow_reader(self) -> None:
        logger.warning(
            "Closing the connection from %s: it does not read its responses, "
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
        done = Condition(
            lambda: self._has_peer_closed or is_met(), [*condition.signals, self._wakeup]
        )
        self.waiting_for = WaitingFor.EVENT
        await (self._wait_yielding if yielding else wait)(done, timeout_ms)
        self.waiting_for = WaitingFor.BROKER
        # A handler sees a disconnect as a timeout, so one without a timeout gets an exception.
        if self._is_closed or (self._has_peer_closed and timeout_ms == math.inf and not is_met()):
            raise _Disconnected

    async def _wait_yielding(self, done: Condition, timeout_ms: float) -> None:
        deadline = trio.current_time() + timeout_ms / 1000
        while not self._has_peer_closed:
            next_key = self._incoming.peek(_NEXT_API_KEY.stop)[_NEXT_API_KEY]
            if len(next_key) == len(self._current_api_key):
                if next_key == self._current_api_key:
                    await wait(done, (deadline - trio.current_time()) * 1000)
                return
            with trio.move_on_at(deadline) as woken, done.watch(woken.cancel):
                await self._readable()
                self._read(UNTRACKED_BYTES - self._incoming.size)
            if trio.current_time() >= deadline or done.is_met():
                return
