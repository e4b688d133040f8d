"""A connection's unserved requests and unsent responses, counted against the memory limits."""

from typing import Generic, TypeVar

from wirebroker.host.disk import FileRegion
from wirebroker.host.machine import Clock
from wirebroker.host.network import Channel, Chunk
from wirebroker.host.signal import Condition, Signal
from wirebroker.protocol.frames import LENGTH_BYTES, FrameBuffer
from wirebroker.server.memory import UNTRACKED_BYTES, RequestMemory, ResponseMemory

HolderT = TypeVar("HolderT")

_LARGE_READ_BYTES = 1024 * 1024
_API_KEY_END = LENGTH_BYTES + 2


class Disconnected(Exception):
    """The client disconnected. Distinct from `OSError`, which could be a bug and must be logged."""


class RequestBuffer(Generic[HolderT]):
    def __init__(
        self, holder: HolderT, memory: RequestMemory[HolderT], clock: Clock, max_frame_bytes: int
    ) -> None:
        self.frames = FrameBuffer(max_frame_bytes)
        self.is_at_eof = False  # End of stream: all of the client's data has been read.
        self.holds_memory = False
        self._holder = holder
        self._memory = memory
        self._clock = clock

    def read(self, channel: Channel) -> bool:
        """Read what has arrived. False if there is no memory for it: `reserve` must follow."""
        frames = self.frames
        if not frames.size:
            self.read_ahead(channel)
            return True
        # A large read stops at the frame's end, so leftover bytes cannot pin a large buffer.
        wanted = max(min(frames.missing_bytes(), _LARGE_READ_BYTES), UNTRACKED_BYTES - frames.size)
        if not (readable := self._memory.readable_bytes(self._holder, frames.size, wanted)):
            return False
        self.read_ahead(channel, readable)
        if frames.size > UNTRACKED_BYTES:
            self.holds_memory = True
            self._memory.hold(self._holder, frames.size, self._clock.monotonic_ms())
        return True

    def read_ahead(self, channel: Channel, max_bytes: int = 0) -> None:
        """By default, read no more than needs no memory."""
        try:
            data = channel.receive_nowait(max_bytes or UNTRACKED_BYTES - self.frames.size)
        except OSError:
            raise Disconnected from None
        if data:
            self.frames.feed(data)
        elif data is not None:
            self.is_at_eof = True

    def next_api_key(self) -> bytes | None:
        """That of the next request, once it has arrived."""
        if self.frames.size < _API_KEY_END:
            return None
        return self.frames.peek(_API_KEY_END)[LENGTH_BYTES:]

    def reserve(self, granted: Signal) -> Condition:
        """Ask for the memory for the rest of the frame. The condition is met once it is granted."""
        memory, holder = self._memory, self._holder
        memory.reserve(holder, self.frames.missing_bytes(), granted, self._clock.monotonic_ms())
        return Condition(lambda: not memory.is_waiting(holder), [granted])

    def release(self) -> None:
        self.holds_memory = False
        self._memory.release(self._holder, self._clock.monotonic_ms())


class ResponseBuffer(Generic[HolderT]):
    """Responses to pipelined requests collect here, so that one system call sends them all."""

    def __init__(self, holder: HolderT, memory: ResponseMemory[HolderT], clock: Clock) -> None:
        self.chunks: list[Chunk] = []
        self.size = 0
        self.is_blocked = False  # The socket has not taken all that was sent.
        self._holder = holder
        self._memory = memory
        self._clock = clock

    def add(self, chunks: list[Chunk]) -> None:
        self.chunks += chunks
        for chunk in chunks:
            self.size += len(chunk)

    def send_nowait(self, channel: Channel) -> bool:
        """False if some is left, which `drain` must then send."""
        if self.is_blocked or not self.chunks:
            return not self.is_blocked
        chunks, self.chunks, self.size = self.chunks, [], 0
        try:
            if channel.send_nowait(chunks):
                return True
        except OSError:
            raise Disconnected from None
        self.is_blocked = True
        copied = sum(len(chunk) for chunk in chunks if not isinstance(chunk, FileRegion))
        if copied > UNTRACKED_BYTES:
            self._memory.hold(self._holder, copied, self._clock.monotonic_ms())
        return False

    async def drain(self, channel: Channel) -> None:
        try:
            await channel.drain()
        except OSError:
            raise Disconnected from None
        self.is_blocked = False
        self._memory.release(self._holder)

    def discard(self) -> None:
        self.chunks.clear()
        self._memory.release(self._holder)
