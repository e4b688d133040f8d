"""TCP between the parties of a simulation: in order, late, stalled or reset, but never garbled."""

import errno
import heapq
import itertools
import math
from collections import deque
from functools import cache, cached_property

import trio

from wirebroker.api.dispatch import find_apis
from wirebroker.host.disk import FileRegion
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.protocol import frames

REGISTRY = "registry"
PORT = 9092
LATENCY_S = 0.001
_END, _RESET = "end", "reset"
_apis = cache(find_apis)


def address_of(party):
    return f"broker-{party}" if isinstance(party, int) else party


def _party_at(address):
    return int(address.removeprefix("broker-")) if address.startswith("broker-") else address


class Message:
    """One request, or with `is_reply` its reply. `source` is who asked, in both cases."""

    def __init__(self, sender, frame, question=None):
        self.is_reply = question is not None
        self.sender = sender
        self.frame = frame
        self.trap = None
        self._question = question or frame
        asker = sender.other if self.is_reply else sender
        self.source, self.target = asker.party, asker.other.party

    @cached_property
    def _header(self):
        return frames.RequestHeader(memoryview(self._question)[4:])

    @property
    def kind(self):
        return _apis()[self._header.api_key].request

    @cached_property
    def request(self):
        return frames.read_request(self.kind, self._header, memoryview(self._question)[4:], 10**6)

    @cached_property
    def response(self):
        return frames.read_response(self.kind.RESPONSE, self._header.version, self.frame[4:])[1]


class Trap:
    """Holds back the messages that match, and with each all that follows on its connection."""

    def __init__(self, network, matches, count):
        self.messages = []
        self._network = network
        self._matches = matches
        self._room = count
        self._changed = Signal()

    def offer(self, message):
        if self._room > 0 and self._matches(message):
            self._room -= 1
            message.trap = self
            self.messages.append(message)
            self._changed.fire()

    async def caught(self, count=1, within_s=60):
        """The last of the first `count` that it holds."""
        await wait(Condition(lambda: len(self.messages) >= count, [self._changed]), within_s * 1000)
        assert len(self.messages) >= count, "the trap has not caught what was expected"
        return self.messages[count - 1]

    def disarm(self):
        """Catch no more, but go on holding those that were caught."""
        self._room = 0

    def release(self, *messages):
        """Those named; or all of them, which also disarms it. They arrive even from the dead."""
        for message in self._take(messages):
            self._network.schedule(message.sender, 0)

    def drop(self, *messages):
        """As `release`, but they never arrive: TCP loses a message only with its connection."""
        for message in self._take(messages):
            message.sender.reset()

    def _take(self, messages):
        if not messages:
            self.disarm()
        taken = list(messages or self.messages)
        for message in taken:
            self.messages.remove(message)
            message.trap = None
        return taken


class FakeChannel:
    def __init__(self, network, host):
        self.party = host.party
        self.host = host
        self.other = None
        self.transferred_bytes = 0
        self.outgoing = deque()  # When each is due, and a `Message`, `_END` or `_RESET`.
        self.is_closed = False
        self.questions = None  # On the side that accepted: by correlation id.
        self._network = network
        self._incoming = bytearray()
        self._has_ended = self._is_reset = False
        self._readers = trio.lowlevel.ParkingLot()

    @property
    def remote_address(self):
        return address_of(self.other.party)

    async def wait_readable(self):
        if self._incoming or self._has_ended or self.is_closed:
            await trio.lowlevel.checkpoint()
        else:
            await self._readers.park()
        self._check_open()

    def receive_nowait(self, max_bytes):
        self._check_open()
        if self._is_reset:
            raise ConnectionResetError(errno.ECONNRESET, "Connection reset by peer")
        if not self._incoming:
            return b"" if self._has_ended else None
        data = bytes(self._incoming[:max_bytes])
        del self._incoming[:max_bytes]
        self.transferred_bytes += len(data)
        return data

    def has_peer_closed(self):
        return self._has_ended

    async def receive(self, max_bytes):
        await self.wait_readable()
        return self.receive_nowait(max_bytes)

    async def send(self, chunks):
        self.send_nowait(chunks)

    def send_nowait(self, chunks):
        self._check_open()
        if self._is_reset:
            raise BrokenPipeError(errno.EPIPE, "Broken pipe")
        data = b"".join(each.read() if isinstance(each, FileRegion) else each for each in chunks)
        self.transferred_bytes += len(data)
        while data:
            size = 4 + int.from_bytes(data[:4])
            frame, data = data[:size], data[size:]
            question = None if self.questions is None else self.questions.pop(frame[4:8])
            self._network.post(self, Message(self, frame, question))
        return True

    def close(self):
        if self.host.is_alive:  # Or the network decides what the other side learns, and when.
            self.shut(_END)

    def shut(self, last_word):
        if not self.is_closed:
            self.is_closed = True
            self._readers.unpark_all()
            self._network.channels.pop(self, None)
            if last_word:
                self._network.post(self, last_word)

    def reset(self):
        for end in (self, self.other):
            end.outgoing.clear()
            end.take(_RESET)

    def take(self, item):
        if isinstance(item, Message):
            if self.is_closed:
                self._network.post(self, _RESET)
            elif self.questions is not None:
                self.questions[item.frame[8:12]] = item.frame
            self._incoming += item.frame
        else:
            self._has_ended = True
            self._is_reset |= item is _RESET
        self._readers.unpark_all()

    def _check_open(self):
        self.host.check_alive()
        if self.is_closed:
            raise OSError(errno.EBADF, "The connection is closed")


class FakeListener:
    def __init__(self, network, host, port):
        self.port = port
        self.host = host
        self.backlog, self._waiting = trio.open_memory_channel(math.inf)
        self._network = network

    async def accept(self):
        return await self._waiting.receive()

    def close(self):
        if self._network.listeners.get((self.host.party, self.port)) is self:
            del self._network.listeners[self.host.party, self.port]


class Network:
    def __init__(self, random):
        self.changed = Signal()  # Who can reach whom.
        self.listeners = {}
        self.channels = {}  # The open ends, in order.
        self.on_send = None  # Is shown each `Message`.
        self._random = random
        self._cuts = set()
        self._unplugged = set()
        self._delays = {}
        self._traps = []
        self._stalled = {}
        self._due = []
        self._order = itertools.count()
        self._alarm = trio.CancelScope()

    def cut(self, one, other):
        """Nothing passes, either way, and nobody is told. After `heal` it all arrives."""
        self._cuts |= {(one, other), (other, one)}
        self.changed.fire()

    def mend(self, one, other):
        self._cuts -= {(one, other), (other, one)}
        self._resume()

    def delay(self, one, other, up_to_s):
        """Each message between the two takes a random time more."""
        self._delays[one, other] = self._delays[other, one] = up_to_s

    def reset(self, one, other=None):
        """Breaks the connections of `one`: all, or those with `other`."""
        for channel in list(self.channels):
            if channel.party == one and other in (None, channel.other.party):
                channel.reset()

    def hold(self, kind=None, *, source=None, target=None, replies=False, where=None, count=None):
        """Traps requests of that class from `source` to `target`, or else their `replies`.

        `where` is given the `Message`. What is left out matches anything.
        """

        def matches(message):
            return (
                message.is_reply == replies
                and source in (None, message.source)
                and target in (None, message.target)
                and kind in (None, message.kind)
                and (where is None or where(message))
            )

        self._traps.append(Trap(self, matches, math.inf if count is None else count))
        return self._traps[-1]

    def heal(self):
        """Ends every cut and delay, and releases every trap."""
        self._cuts.clear()
        self._delays.clear()
        while self._traps:
            self._traps.pop().release()
        self._resume()

    def can_reach(self, one, other):
        unplugged = self._unplugged
        return not ((one, other) in self._cuts or one in unplugged or other in unplugged)

    def latency_s(self, one, other):
        # Whole milliseconds, so that many events fall together and the scheduler orders them.
        extra = self._delays.get((one, other))
        return LATENCY_S + (round(self._random.random() * extra, 3) if extra else 0)

    def end_process(self, party, *, silently):
        """The kernel closes a dead process's sockets. Without power, nobody does."""
        for key in [key for key in self.listeners if key[0] == party]:
            del self.listeners[key]
        for channel in [each for each in self.channels if each.party == party]:
            channel.shut(None if silently else _END)
        if silently:
            self._unplugged.add(party)
        self.changed.fire()

    def plug_in(self, party):
        self._unplugged.discard(party)
        self._resume()

    def listen(self, host, port):
        if (host.party, port) in self.listeners:
            raise OSError(errno.EADDRINUSE, "Address already in use")
        listener = self.listeners[host.party, port] = FakeListener(self, host, port)
        return listener

    async def connect(self, host, address, port):
        target = _party_at(address)
        await trio.sleep(self.latency_s(host.party, target))
        await wait(Condition(lambda: self.can_reach(host.party, target), [self.changed]))
        host.check_alive()
        listener = self.listeners.get((target, port))
        if listener is None or not listener.host.is_alive:
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        near, far = FakeChannel(self, host), FakeChannel(self, listener.host)
        near.other, far.other, far.questions = far, near, {}
        self.channels[near] = self.channels[far] = None
        listener.backlog.send_nowait(far)
        return near

    def post(self, sender, item):
        if isinstance(item, Message):
            if self.on_send:
                self.on_send(item)
            for trap in self._traps:
                if item.trap is None:
                    trap.offer(item)
        latency_s = self.latency_s(sender.party, sender.other.party)
        sender.outgoing.append((self.schedule(sender, latency_s), item))

    def schedule(self, sender, after_s):
        due = round(trio.current_time() + after_s, 3)
        heapq.heappush(self._due, (due, next(self._order), sender))
        self._alarm.deadline = min(self._alarm.deadline, due)
        return due

    async def run(self):
        while True:
            with trio.move_on_at(self._due[0][0] if self._due else math.inf) as self._alarm:
                await trio.sleep_forever()
            now = trio.current_time() + 1e-6
            while self._due and self._due[0][0] <= now:
                self._deliver(heapq.heappop(self._due)[2], now)

    def _deliver(self, sender, now):
        queue = sender.outgoing
        if queue and not self.can_reach(sender.party, sender.other.party):
            self._stalled[sender] = None
            return
        while queue and queue[0][0] <= now and getattr(queue[0][1], "trap", None) is None:
            sender.other.take(queue.popleft()[1])

    def _resume(self):
        stalled, self._stalled = self._stalled, {}
        for sender in stalled:
            self.schedule(sender, self.latency_s(sender.party, sender.other.party))
        self.changed.fire()
