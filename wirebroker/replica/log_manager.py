"""The log manager: runs checkpoints, retention and deletion without blocking requests."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

import trio

from wirebroker.config.views import LogManagerSettings
from wirebroker.host.error_isolation import isolate_errors
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.log import retention
from wirebroker.log.checkpoint import needs_checkpoint, write_checkpoint
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import Log
from wirebroker.log.steps import Steps, group_commit
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_manager import ReplicaManager

logger = logging.getLogger("wirebroker.log")

T = TypeVar("T")

# Below this, rereading after a crash is cheaper than a checkpoint's fsyncs.
_MIN_CHECKPOINT_BYTES = 1024 * 1024
_CLOSING_WORKERS = 8  # File systems batch concurrent fsyncs into one commit.
# syncfs also waits for what other programs have written, so it is used only for many logs.
_MIN_GROUP_COMMIT_LOGS = 200
_MAX_GROUP_COMMIT_LOGS = 1000
_MIN_LOGS_TO_MENTION = 1000  # They take about a second to close.


class LogManager:
    def __init__(self, host: Host, replicas: ReplicaManager, settings: LogManagerSettings) -> None:
        self._host = host
        self._replicas = replicas
        self._settings = settings
        self._locks: WeakKeyDictionary[Log, trio.Lock] = WeakKeyDictionary()
        self._has_pending_deletions = True
        replicas.deleted.connect(self._on_deletion)

    async def run_locked(
        self, log: Log, steps: Steps[T], check: Callable[[], None] = lambda: None
    ) -> T:
        """Run `steps` under the log's lock. They are aborted if the log is closed meanwhile.

        `check` runs before each step, and can abort the operation by raising.
        """

        def check_open() -> None:
            log.directory.check_online()
            if log.is_closed:
                raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{log.partition} is closed.")
            check()

        async with self._locks.setdefault(log, trio.Lock()):
            return await self.run_steps(steps, log.directory, check_open)

    async def run_steps(
        self, steps: Steps[T], directory: LogDirectory, check: Callable[[], None]
    ) -> T:
        """Run `steps`, with blocking calls in a thread. I/O errors are raised as `ApiError`."""
        failure: OSError | None = None
        try:
            while True:
                check()
                step = steps.throw(failure) if failure else next(steps)
                try:
                    if step is None:
                        await trio.lowlevel.checkpoint()
                    else:
                        await self._host.run_in_thread(step)
                    failure = None
                except OSError as error:
                    failure = error
        except StopIteration as done:
            result: T = done.value
            return result
        except OSError as error:
            raise directory.storage_error(error) from None
        finally:
            steps.close()

    async def run(self) -> None:
        settings = self._settings
        async with trio.open_nursery() as tasks:
            tasks.start_soon(self._remove_deleted)
            for interval_ms, task in (
                (settings.log_flush_offset_checkpoint_interval_ms, self._checkpoint_busy_logs),
                (settings.producer_id_expiration_check_interval_ms, self._expire_producers),
                (settings.log_retention_check_interval_ms, self._enforce_retention),
            ):
                tasks.start_soon(self._repeat, interval_ms, task)

    async def expire_now(self) -> None:
        await self._for_each_log(self._expire_producers)
        await self._for_each_log(self._enforce_retention)

    async def _repeat(self, interval_ms: int, task: Callable[[Partition], Awaitable[None]]) -> None:
        while True:
            await trio.sleep(max(interval_ms, 1) / 1000)
            await self._for_each_log(task)

    async def _for_each_log(self, task: Callable[[Partition], Awaitable[None]]) -> None:
        for replica in self._replicas:
            if replica.log.segments:
                # `LogDirectory` has logged any storage error, and the next interval retries.
                with isolate_errors("maintenance", replica.log.partition), suppress(ApiError):
                    await task(replica)

    async def _checkpoint_busy_logs(self, replica: Partition) -> None:
        log = replica.log
        *closed, active = log.segments
        unsaved_bytes = active.size - (active.summary.size if active.summary else 0)
        if unsaved_bytes >= _MIN_CHECKPOINT_BYTES or not all(s.has_saved_indexes for s in closed):
            await self.run_locked(log, write_checkpoint(log))
        for segment in closed:
            segment.unload_indexes()

    async def _enforce_retention(self, replica: Partition) -> None:
        log, now_ms = replica.log, self._host.wall_ms()
        if retention.count_deletable_segments(log, replica.high_watermark, now_ms):
            steps = retention.delete_old_segments(
                log, replica.high_watermark, now_ms, replica.update_high_watermark
            )
            await self.run_locked(log, steps)

    async def _expire_producers(self, replica: Partition) -> None:
        replica.log.producers.remove_expired(
            self._host.wall_ms() - self._settings.producer_id_expiration_ms
        )
        await trio.lowlevel.checkpoint()

    def _on_deletion(self) -> None:
        self._has_pending_deletions = True

    async def _remove_deleted(self) -> None:
        while True:
            await wait(Condition(lambda: self._has_pending_deletions, [self._replicas.deleted]))
            self._has_pending_deletions = False
            for directory in self._replicas.directories:
                with suppress(ApiError):
                    await self.run_steps(
                        directory.remove_deleted(), directory, directory.check_online
                    )

    async def close_logs(self) -> None:
        """Checkpoint and close every log, so that the next startup needs no recovery."""
        if (unsaved := len(self._unsaved_logs())) >= _MIN_LOGS_TO_MENTION:
            logger.info("Flushing %d logs to disk before stopping", unsaved)
        for directory in self._replicas.directories:
            logs = [log for log in self._unsaved_logs() if log.directory is directory]
            if len(logs) >= _MIN_GROUP_COMMIT_LOGS and directory.disk.can_sync_file_system:
                await self._checkpoint_in_groups(directory, logs)
        await self._checkpoint_each(self._unsaved_logs())
        for replica in self._replicas:
            replica.close()

    def _unsaved_logs(self) -> list[Log]:
        logs = (replica.log for replica in self._replicas)
        return [log for log in logs if not log.is_closed and needs_checkpoint(log)]

    async def _checkpoint_in_groups(self, directory: LogDirectory, logs: list[Log]) -> None:
        """It takes no log's lock, since every other task has ended."""
        # Each log keeps a file open while it waits.
        size = min(max(self._host.descriptor_limit // 4, 1), _MAX_GROUP_COMMIT_LOGS)
        sync_all = partial(directory.disk.sync_file_system, directory.path)
        with suppress(ApiError):  # `LogDirectory` has logged the error.
            for first in range(0, len(logs), size):
                steps = group_commit(map(write_checkpoint, logs[first : first + size]), sync_all)
                for error in await self.run_steps(steps, directory, directory.check_online):
                    directory.storage_error(error)

    async def _checkpoint_each(self, logs: list[Log]) -> None:
        async def checkpoint_worker() -> None:
            while logs:
                log = logs.pop()
                with suppress(ApiError):
                    await self.run_locked(log, write_checkpoint(log))

        async with trio.open_nursery() as workers:
            for _ in range(_CLOSING_WORKERS):
                workers.start_soon(checkpoint_worker)
