"""AlterReplicaLogDirs: moves replicas between this broker's log directories, one at a time.

The controller's directory assignment decides which copy is current. It changes only while the
replica is closed and both copies are complete, so the assigned copy is complete after any crash.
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
# After these errors, the controller may or may not have recorded the move.
_AMBIGUOUS_ERRORS = (
    ErrorCode.NOT_CONTROLLER,
    ErrorCode.NETWORK_EXCEPTION,
    ErrorCode.REQUEST_TIMED_OUT,
)


class _MoveCancelled(Exception):
    """The topic was deleted, or a later request chose another directory."""


class ReplicaMove:
    def __init__(self, partition: TopicPartition, topic_id: bytes, target: LogDirectory) -> None:
        self.partition = partition
        self.topic_id = topic_id
        self.target = target
        self.future_log: FutureLog | None = None  # None while the move is queued.


class AlterLogDirsManager:
    def __init__(
        self,
        replicas: ReplicaManager,
        log_manager: LogManager,
        channel: ControllerChannel,
        policy: DirectoryPolicy,
    ) -> None:
        self.policy = policy
        self._replicas = replicas
        self._log_manager = log_manager
        self._channel = channel
        self._moves: dict[TopicPartition, ReplicaMove] = {}
        self._requested = Signal()

    def request(self, replica: Partition, target: LogDirectory) -> None:
        """Queue a move. Requesting the replica's current directory cancels a pending move."""
        log, previous = replica.log, self._moves.get(replica.log.partition)
        if previous is None or (previous.topic_id, previous.target) != (log.topic_id, target):
            self._moves[log.partition] = ReplicaMove(log.partition, log.topic_id, target)
            self._requested.fire()

    def pending(self) -> Iterator[tuple[Partition, ReplicaMove]]:
        for move in self._moves.values():
            if replica := self._replica_of(move):
                yield replica, move

    def _replica_of(self, move: ReplicaMove) -> Partition | None:
        """The replica to move, or None if it is gone or already in the target directory."""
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
                await self._execute(move, replica)
            was_recreated = self._replica_of(move) not in (None, replica)
            if self._moves[move.partition] is move and not was_recreated:
                del self._moves[move.partition]

    async def _execute(self, move: ReplicaMove, replica: Partition) -> None:
        """Perform the move. Cancellation does no cleanup: the next startup keeps the right copy."""
        log, target = replica.log, move.target
        future_log = move.future_log = FutureLog(log, target)
        try:
            await self._catch_up(move, replica, future_log)
            await self._log_manager.run_locked(log, _close(replica))
            await self._copy_outdated(move, replica, future_log)
            await self._run_steps(move, replica, future_log.finish())
            await self._commit(move)
        except (ApiError, _MoveCancelled) as error:
            if isinstance(error, ApiError) and self._replica_of(move):
                logger.error("%s stays in %s. %s", log.partition, log.directory.path, error.message)
            if self._replica_of(move) is replica:
                replica.reopen()
        else:
            if not target.failure:
                logger.info("%s has moved to %s", log.partition, target.path)
            if self._replicas.has_partition_of(log):
                return
        future_log.discard()
        self._replicas.deleted.fire()

    async def _catch_up(self, move: ReplicaMove, replica: Partition, future_log: FutureLog) -> None:
        """Copy while the log is open, to minimize the copying and recovery while it is closed."""
        log, previously_copied = replica.log, math.inf
        while (copied := await self._copy_outdated(move, replica, future_log)) > _CAUGHT_UP_BYTES:
            if copied >= previously_copied and self.policy.move_bytes_per_second is None:
                break  # The copy cannot catch up with the producers until the log is closed.
            previously_copied = copied
        try:
            if needs_checkpoint(log):
                await self._log_manager.run_locked(log, write_checkpoint(log))
        except ApiError:
            # Continue if it is only full: that may be the reason to move.
            log.directory.check_online()
        await self._copy_outdated(move, replica, future_log)

    async def _copy_outdated(
        self, move: ReplicaMove, replica: Partition, future_log: FutureLog
    ) -> int:
        total = 0
        for name in await self._run_steps(move, replica, future_log.outdated_files()):
            is_done = False
            while not is_done:
                rate = None if replica.log.is_closed else self.policy.move_bytes_per_second
                chunk = _CHUNK_BYTES if rate is None else min(int(rate * _TICK_S) + 1, _CHUNK_BYTES)
                copied, is_done = await self._run_steps(
                    move, replica, future_log.copy_file(name, chunk)
                )
                total += copied
                if rate is not None:
                    await self._throttle(copied, move, replica)
        return total

    async def _throttle(self, copied_bytes: float, move: ReplicaMove, replica: Partition) -> None:
        """Sleep in short intervals, since the limit may be removed or the move cancelled."""
        while copied_bytes > 0 and (rate := self.policy.move_bytes_per_second) is not None:
            self._check_still_valid(move, replica)
            await trio.sleep(min(copied_bytes / rate, _TICK_S) if rate else _TICK_S)
            copied_bytes -= rate * _TICK_S

    async def _run_steps(self, move: ReplicaMove, replica: Partition, steps: Steps[T]) -> T:
        directory = replica.log.directory
        return await self._log_manager.run_steps(
            steps, directory, lambda: self._check_still_valid(move, replica)
        )

    def _check_still_valid(self, move: ReplicaMove, replica: Partition) -> None:
        if self._moves[move.partition] is not move or self._replica_of(move) is not replica:
            raise _MoveCancelled
        replica.log.directory.check_online()
        move.target.check_online()

    async def _commit(self, move: ReplicaMove) -> None:
        """Assign the new directory. Neither copy is written until `ReplicaManager` applies that."""
        while True:
            try:
                await self._channel.assign_directory(
                    move.topic_id, move.partition.partition, move.target.id
                )
            except ApiError as error:
                if error.code not in _AMBIGUOUS_ERRORS:
                    raise
            else:
                return
            await trio.sleep(_TICK_S)
            if self._replica_of(move) is None:
                return


def _close(replica: Partition) -> Steps[None]:
    """Close the replica under the log's lock, so that no other operation is interrupted."""
    yield None
    replica.update_high_watermark()
    replica.close()
