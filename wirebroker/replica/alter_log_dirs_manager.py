"""Moves replicas between this broker's log directories, one at a time.

The controller's record says which copy is true. It changes only while the replica is closed and
both copies are whole, so a crash at any point leaves a whole one where the record points.
"""

import logging
import math
from collections.abc import Iterator
from typing import TypeVar

import trio

from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.log.checkpoint import needs_checkpoint, write_checkpoint
from wirebroker.log.directory import LogDirectory
from wirebroker.log.future_log import FutureLog
from wirebroker.log.steps import Steps
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.replica.directory_policy import DirectoryPolicy
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_manager import ReplicaManager

logger = logging.getLogger("wirebroker.replica")

T = TypeVar("T")

_CHUNK_BYTES = 8 * 1024 * 1024
_CAUGHT_UP_BYTES = 1024 * 1024
_TICK_S = 0.1
# After these, the controller may or may not have recorded the move.
_DOUBTS = (ErrorCode.NOT_CONTROLLER, ErrorCode.NETWORK_EXCEPTION, ErrorCode.REQUEST_TIMED_OUT)


class _Overtaken(Exception):
    """The topic was deleted, or a later request named another directory."""


class ReplicaMove:
    def __init__(self, partition: TopicPartition, topic_id: bytes, target: LogDirectory) -> None:
        self.partition = partition
        self.topic_id = topic_id
        self.target = target
        self.copy: FutureLog | None = None  # None while it waits for its turn.


class AlterLogDirsManager:
    def __init__(
        self,
        replicas: ReplicaManager,
        keeper: LogManager,
        channel: ControllerChannel,
        policy: DirectoryPolicy,
    ) -> None:
        self.policy = policy
        self._replicas = replicas
        self._keeper = keeper
        self._channel = channel
        self._moves: dict[TopicPartition, ReplicaMove] = {}
        self._requested = Signal()

    def request(self, replica: Partition, target: LogDirectory) -> None:
        """Naming the directory that it is in calls off an earlier request."""
        log, earlier = replica.log, self._moves.get(replica.log.partition)
        if earlier is None or (earlier.topic_id, earlier.target) != (log.topic_id, target):
            self._moves[log.partition] = ReplicaMove(log.partition, log.topic_id, target)
            self._requested.fire()

    def pending(self) -> Iterator[tuple[Partition, ReplicaMove]]:
        for move in self._moves.values():
            if replica := self._replica_of(move):
                yield replica, move

    def _replica_of(self, move: ReplicaMove) -> Partition | None:
        """None if there is nothing to move."""
        replica = self._replicas.get(*move.partition)
        if replica is None or replica.log.topic_id != move.topic_id:
            return None
        return None if replica.log.directory is move.target else replica

    async def run(self) -> None:
        while True:
            await wait(Condition(lambda: bool(self._moves), [self._requested]))
            move = next(iter(self._moves.values()))
            replica = self._replica_of(move)
            if replica and not replica.log.is_closed:
                await self._carry_out(move, replica)
            is_begun_anew = self._replica_of(move) not in (None, replica)
            if self._moves[move.partition] is move and not is_begun_anew:
                del self._moves[move.partition]

    async def _carry_out(self, move: ReplicaMove, replica: Partition) -> None:
        """Cancelled, it leaves everything as it is: the next start knows what to keep."""
        log, target = replica.log, move.target
        copy = move.copy = FutureLog(log, target)
        try:
            await self._catch_up(move, replica, copy)
            await self._keeper.work_on(log, _close(replica))
            await self._copy_outdated(move, replica, copy)
            await self._drive(move, replica, copy.seal())
            await self._commit(move)
        except (ApiError, _Overtaken) as error:
            if isinstance(error, ApiError) and self._replica_of(move):
                logger.error("%s stays in %s. %s", log.partition, log.directory.path, error.message)
            if self._replica_of(move) is replica:
                replica.reopen()
        else:
            if not target.failure:
                logger.info("%s has moved to %s", log.partition, target.path)
            if self._replicas.has_partition_of(log):
                return
        copy.discard()
        self._replicas.deleted.fire()

    async def _catch_up(self, move: ReplicaMove, replica: Partition, copy: FutureLog) -> None:
        """Leaves little to copy, and little to recover, while clients are kept waiting."""
        log, before = replica.log, math.inf
        while (copied := await self._copy_outdated(move, replica, copy)) > _CAUGHT_UP_BYTES:
            if copied >= before and self.policy.move_bytes_per_second is None:
                break  # The producers are as fast as the copy, and only closing will stop them.
            before = copied
        try:
            if needs_checkpoint(log):
                await self._keeper.work_on(log, write_checkpoint(log))
        except ApiError:
            log.directory.check_online()  # If it is only full, that may be why the log is leaving.
        await self._copy_outdated(move, replica, copy)

    async def _copy_outdated(self, move: ReplicaMove, replica: Partition, copy: FutureLog) -> int:
        total = 0
        for name in await self._drive(move, replica, copy.outdated()):
            is_done = False
            while not is_done:
                rate = None if replica.log.is_closed else self.policy.move_bytes_per_second
                chunk = _CHUNK_BYTES if rate is None else min(int(rate * _TICK_S) + 1, _CHUNK_BYTES)
                copied, is_done = await self._drive(move, replica, copy.advance(name, chunk))
                total += copied
                if rate is not None:
                    await self._rest_after(copied, move, replica)
        return total

    async def _rest_after(self, copied_bytes: float, move: ReplicaMove, replica: Partition) -> None:
        """In short sleeps, since the limit may be lifted or the move called off."""
        while copied_bytes > 0 and (rate := self.policy.move_bytes_per_second) is not None:
            self._check(move, replica)
            await trio.sleep(min(copied_bytes / rate, _TICK_S) if rate else _TICK_S)
            copied_bytes -= rate * _TICK_S

    async def _drive(self, move: ReplicaMove, replica: Partition, steps: Steps[T]) -> T:
        directory = replica.log.directory
        return await self._keeper.drive(steps, directory, lambda: self._check(move, replica))

    def _check(self, move: ReplicaMove, replica: Partition) -> None:
        if self._moves[move.partition] is not move or self._replica_of(move) is not replica:
            raise _Overtaken
        replica.log.directory.check_online()
        move.target.check_online()

    async def _commit(self, move: ReplicaMove) -> None:
        """`ReplicaManager` opens the copy once the image names it. Until then, write neither."""
        while True:
            try:
                await self._channel.assign(move.topic_id, move.partition.partition, move.target.id)
            except ApiError as error:
                if error.code not in _DOUBTS:
                    raise
            else:
                return
            await trio.sleep(_TICK_S)
            if self._replica_of(move) is None:
                return


def _close(replica: Partition) -> Steps[None]:
    """As a turn on the log, so that no other work is left half done."""
    yield None
    replica.update_high_watermark()
    replica.close()
