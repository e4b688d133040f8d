"""Flushes (fsyncs) the logs of topics that set flush.messages or flush.ms."""

import trio

from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.log.checkpoint import sync_log
from wirebroker.log.log import Log
from wirebroker.protocol.errors import ApiError
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition

_RETRY_BACKOFF_S = 0.1


class LogFlusher:
    """Group commit: one fsync covers everything appended during the previous one."""

    def __init__(self, log_manager: LogManager, tasks: trio.Nursery) -> None:
        self._log_manager = log_manager
        self._tasks = tasks
        self._watched: set[Partition] = set()

    def watch(self, replica: Partition) -> None:
        if replica not in self._watched:
            self._watched.add(replica)
            self._tasks.start_soon(self._sync_until_clean, replica)

    async def _sync_until_clean(self, replica: Partition) -> None:
        log = replica.log
        while log.has_pending_sync and _is_usable(log):
            settings = log.settings

            def should_wake(settings: object = settings) -> bool:
                return log.is_sync_due or log.settings is not settings or log.is_closed

            await wait(Condition(should_wake, [replica.changed]), settings.flush_ms)
            try:
                await self._log_manager.run_locked(log, sync_log(log))
            except ApiError:
                if _is_usable(log):  # A file could not be opened; no fsync failed.
                    await trio.sleep(_RETRY_BACKOFF_S)
            replica.update_high_watermark()
        self._watched.remove(replica)


def _is_usable(log: Log) -> bool:
    return not (log.is_closed or log.directory.failure)
