"""One client connection. Its requests are processed one at a time, in order, as in Kafka."""

import logging
import math
from enum import Enum, auto

import trio

from wirebroker.api.delayed_response import DelayedResponse
from wirebroker.api.dispatch import Dispatcher
from wirebroker.api.request_context import BrokerServices, CloseConnection, CloseConnectionQuietly
from wirebroker.config.views import NetworkSettings
from wirebroker.host.network import Channel, Chunk
from wirebroker.host.signal import NEVER, Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.replica.implicit_session import ImplicitSession
from wirebroker.replica.purgatory import DelayedOperation
from wirebroker.security.listener_security import ListenerSecurity
from wirebroker.security.resources import ANONYMOUS
from wirebroker.security.sasl.authenticator import SaslAuthenticator
from wirebroker.security.sasl.exchange import AuthenticationFailed
from wirebroker.server.advertised_address_check import ConnectionUsage
from wirebroker.server.connection_buffers import Disconnected, RequestBuffer, ResponseBuffer
from wirebroker.server.descriptor_exhaustion import REMEDY, is_out_of_descriptors
from wirebroker.server.memory import UNTRACKED_BYTES, RequestMemory, ResponseMemory

logger = logging.getLogger("wirebroker.clients")

_TIME_SLICE_MS = 2  # After this long a connection yields to others, even with requests queued.


class WaitingFor(Enum):
    BROKER = auto()  # The request is being processed, or is waiting for memory.
    CLIENT = auto()  # To send more requests, or to read its responses.
    EVENT = auto()  # A delayed operation: a long poll, a commit or a rebalance.


# Before Python 3.12, an enum's attributes are slow to read.
_BROKER, _CLIENT, _EVENT = WaitingFor.BROKER, WaitingFor.CLIENT, WaitingFor.EVENT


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
        self._response_memory = response_memory
        self._dispatcher = Dispatcher(broker, self)
        max_frame_bytes = broker.settings.view(NetworkSettings).socket_request_max_bytes
        self._requests = RequestBuffer(self, request_memory, broker.host, max_frame_bytes)
        self._responses = ResponseBuffer(self, response_memory, broker.host)
        # The current request's response and its entry in the purgatory, while it is there.
        self._delayed: tuple[DelayedResponse, DelayedOperation] | None = None
        self._failure: Exception | None = None  # From completing it in another task.
        self._is_reading = False  # The task is waiting for the socket, and `_interrupt` wakes it.
        self._interrupt = trio.CancelScope()
        self._wakeup = Signal()  # Wakes it from any other wait.
        self._has_peer_closed = False  # The client has closed its side, though data may be unread.
        self._is_closed = False
        self._slice_end_ms = 0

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
        except Disconnected:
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
                raise Disconnected from None
        if security.mechanisms is None:
            self.is_authenticated = True
        else:
            self.authenticator = SaslAuthenticator(
                security.mechanisms, self._broker.host, security.max_sasl_frame_bytes
            )
            self._requests.frames.max_frame_bytes = security.max_sasl_frame_bytes
            self._requests.frames.limit_name = "before a login, sasl.server.max.receive.size"

    def _update_authentication(self, authenticator: SaslAuthenticator) -> None:
        if authenticator.failure:
            raise CloseConnection(authenticator.failure)
        if authenticator.principal and not self.is_authenticated:
            self.principal, self.is_authenticated = authenticator.principal, True
            network = self._broker.settings.view(NetworkSettings)
            self._requests.frames.max_frame_bytes = network.socket_request_max_bytes
            self._requests.frames.limit_name = "socket.request.max.bytes"

    async def _throttle(self) -> None:
        """Pause for a quota. The response goes first, so the client sees the throttle time."""
        pause_ms, self.throttle_ms = self.throttle_ms, 0
        await self.wait(NEVER, pause_ms)

    @property
    def is_closed(self) -> bool:
        return self._has_peer_closed

    def close(self) -> None:
        """Close from any task. Nothing is cancelled, so a request is never left half processed."""
        self._is_closed = self._has_peer_closed = True
        self.channel.close()
        if self._delayed:
            self._complete_early()  # So that it counts against quotas, though nothing is sent.
        self._broker.fetch_sessions.close_implicit(self)
        self._responses.discard()
        self._requests.frames.clear()
        self._requests.release()
        self._wakeup.fire()

    def close_slow_reader(self) -> None:
        logger.warning(
            "Closing the connection from %s: it does not read its responses, "
            "and queued.max.response.bytes is running out",
            self.address,
        )
        self.close()

    def wake_if_disconnected(self) -> None:
        if not self._is_reading and self.channel.has_peer_closed():
            self._has_peer_closed = True
            self._wakeup.fire()

    async def _serve_requests(self) -> None:
        while True:
            # One scope serves many reads, since a new one would cost as much as a small request.
            with trio.CancelScope() as self._interrupt:
                return await self._serve_until_interrupted()

    async def _serve_until_interrupted(self) -> None:
        requests, responses = self._requests, self._responses
        while not self._is_closed:
            if self._delayed:
                await self._await_completion()
            elif self._failure:
                raise self._failure
            elif self.throttle_ms:
                await self._throttle()
            elif responses.size >= UNTRACKED_BYTES or responses.is_blocked:
                await self.flush()  # Backpressure: stop reading until the client reads.
            elif frame := requests.frames.next_frame():
                self.waiting_for = _BROKER
                if self._now_ms() > self._slice_end_ms:
                    await self.yield_if_due()
                if not self.usage.used_advertised_address:
                    self.usage.record_request(bytes(frame[:2]))
                response = await self._dispatcher.dispatch(frame)
                if isinstance(response, list) or self._send_nowait():
                    self._respond(response)
                else:
                    await self._delay_after_flush(response)
                del frame, response
                if self.authenticator:
                    self._update_authentication(self.authenticator)
            elif requests.is_at_eof:
                return
            elif self._send_nowait():
                self.waiting_for = _CLIENT
                await self._readable()
                if not requests.read(self.channel):
                    await self._await_memory()

    def _respond(self, response: list[Chunk] | DelayedResponse) -> None:
        if self._is_closed:
            raise Disconnected
        if isinstance(response, list):
            self._responses.add(response)
            if self._requests.holds_memory:
                self._requests.release()
        else:
            purgatory, timeout_ms = self._broker.purgatory, response.timeout_ms
            self._delayed = (
                response,
                purgatory.watch(response.condition, timeout_ms, self._complete),
            )

    async def _delay_after_flush(self, response: DelayedResponse) -> None:
        """A client that does not read its earlier responses must not have another built."""
        await self.flush()
        self._respond(response)
        if response.condition.is_met():
            self._complete_early()

    async def _await_completion(self) -> None:
        """Wait for the next request meanwhile. Then the task need not wake for the response.

        That can take long after the response has gone, so no variable here may hold it.
        """
        assert self._delayed is not None
        requests = self._requests
        self.waiting_for = _EVENT
        if not (requests.is_at_eof or requests.next_api_key()):
            await self._readable()
            requests.read_ahead(self.channel)
        elif self._has_peer_closed or (self._delayed[0].yields and self._must_yield()):
            self._complete_early()
        else:
            await wait(
                Condition(lambda: self._has_peer_closed or not self._delayed, [self._wakeup])
            )

    def _complete_early(self) -> None:
        assert self._delayed is not None
        self._broker.purgatory.remove(self._delayed[1])
        self._complete()

    def _complete(self) -> None:
        """Build the delayed response and send it. The purgatory calls this from another task."""
        assert self._delayed is not None
        (delayed, _), self._delayed = self._delayed, None
        try:
            self._respond(self._dispatcher.encode(delayed.respond()))
            if self._delayed:
                return
            if self._is_reading and self._send_nowait() and not self.throttle_ms:
                self.waiting_for = _CLIENT
                return
        except Exception as error:
            self._failure = error
        if self._is_reading:
            self._is_reading = False
            self._interrupt.cancel()
        self._wakeup.fire()

    def _must_yield(self) -> bool:
        """Whether the client has closed, or a request of another API is queued."""
        next_key = self._requests.next_api_key()
        if next_key is None:
            return self._requests.is_at_eof
        return int.from_bytes(next_key) != self._dispatcher.api_key

    async def yield_if_due(self) -> None:
        if self._now_ms() > self._slice_end_ms:
            self._broker.purgatory.complete_ready()
            await self.flush()
            await trio.lowlevel.checkpoint()
            self._slice_end_ms = self._now_ms() + _TIME_SLICE_MS

    async def _readable(self) -> None:
        self._is_reading = True
        try:
            await self.channel.wait_readable()
            if not self._is_reading:  # Interrupted as data arrived: leave the cancelled scope.
                await trio.lowlevel.checkpoint()
        except OSError:
            raise Disconnected from None
        finally:
            self._is_reading = False
        if self._is_closed:
            raise Disconnected
        self._slice_end_ms = self._now_ms() + _TIME_SLICE_MS

    async def _await_memory(self) -> None:
        self.waiting_for = _BROKER
        if not (is_granted := self._requests.reserve(self._wakeup)).is_met():
            message = "A request from %s waits for memory: queued.max.request.bytes is used up"
            logger.warning(message, self.address)
            await wait(is_granted)

    @property
    def records_budget_bytes(self) -> int:
        return self._response_memory.fetch_budget_bytes

    def implicit_session(self, partitions: int) -> ImplicitSession | None:
        return None if self._is_closed else self._broker.fetch_sessions.implicit(self, partitions)

    def _send_nowait(self) -> bool:
        if self._responses.send_nowait(self.channel):
            return True
        for oldest in self._response_memory.holders_over_limit():
            oldest.close_slow_reader()
        return False

    async def flush(self) -> None:
        while not self._send_nowait():
            previous, self.waiting_for = self.waiting_for, _CLIENT
            await self._responses.drain(self.channel)
            self.waiting_for = previous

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
        self.waiting_for = _EVENT
        await (self._wait_yielding if yielding else wait)(done, timeout_ms)
        self.waiting_for = _BROKER
        # A handler sees a disconnect as a timeout, so one without a timeout gets an exception.
        if self._is_closed or (self._has_peer_closed and timeout_ms == math.inf and not is_met()):
            raise Disconnected

    async def _wait_yielding(self, done: Condition, timeout_ms: float) -> None:
        deadline = trio.current_time() + timeout_ms / 1000
        while not (self._must_yield() or done.is_met() or trio.current_time() >= deadline):
            if self._requests.next_api_key():
                await wait(done, (deadline - trio.current_time()) * 1000)
                return
            with trio.move_on_at(deadline) as woken, done.watch(woken.cancel):
                await self._readable()
                self._requests.read_ahead(self.channel)
