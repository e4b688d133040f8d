"""The log cleaner: selects the logs to compact, and compacts them one at a time."""

import logging
from contextlib import suppress
from weakref import WeakKeyDictionary

import trio

from wirebroker.config.views import CleanerSettings
from wirebroker.host.error_isolation import isolate_errors
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.log.compaction.cleaner_checkpoint import (
    CleanerCheckpoint,
    DirtyRange,
    exceeds_max_compaction_lag,
    find_dirty_range,
    read_cleaner_checkpoint,
)
from wirebroker.log.compaction.swap import recover_interrupted_swap
from wirebroker.log.log import Log
from wirebroker.metadata.cache import MetadataCache
from wirebroker.protocol.errors import ApiError
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_manager import ReplicaManager

logger = logging.getLogger("wirebroker.log")

_MIN_BACKOFF_MS = 10
_INITIAL_RETRY_BACKOFF_MS = 1000
_MAX_RETRY_BACKOFF_MS = 10 * 60 * 1000


class _CleaningState:
    """The cleaner's state for one log."""

    def __init__(self) -> None:
        self.checkpoint: CleanerCheckpoint | None = None  # None until its file has been read.
        self.backoff_ms = 0  # Non-zero if the last compaction failed.
        self.retry_at_ms = 0


class LogCleaner:
    def __init__(
        self,
        host: Host,
        replicas: ReplicaManager,
        log_manager: LogManager,
        metadata: MetadataCache,
        settings: CleanerSettings,
    ) -> None:
        self._metadata = metadata
        self._host = host
        self._replicas = replicas
        self._log_manager = log_manager
        self._settings = settings
        self._states: WeakKeyDictionary[Log, _CleaningState] = WeakKeyDictionary()
        self._lock = trio.Lock()

    async def run(self) -> None:
        while self._settings.log_cleaner_enable:
            await self._back_off()
            while await self._clean_dirty_logs():
                pass

    async def _back_off(self) -> None:
        settings, backoff_ms = self._settings, self._settings.log_cleaner_backoff_ms
        reconfigured = Condition(
            lambda: settings.log_cleaner_backoff_ms != backoff_ms, [self._metadata.changed]
        )
        await wait(reconfigured, max(backoff_ms, _MIN_BACKOFF_MS))

    async def _clean_dirty_logs(self) -> bool:
        """Compact eligible logs, highest dirty ratio first. Returns whether any was compacted."""
        candidates = []
        for replica in self._replicas.compacted():
            if replica.log.segments and "compact" in replica.log.settings.cleanup_policy:
                if dirty := self._find_dirty_range(replica):
                    candidates.append((dirty.dirty_ratio, replica))
                await trio.lowlevel.checkpoint()
        candidates.sort(key=lambda each: each[0], reverse=True)
        cleaned_any = False
        for _, replica in candidates:
            async with self._lock:
                # The log may have changed while it was queued.
                if dirty := self._find_dirty_range(replica):
                    with isolate_errors("compaction", replica.log.partition):
                        cleaned_any |= await self._clean(replica, dirty.offsets)
        return cleaned_any

    async def clean_now(self, replica: Partition) -> bool:
        """Compact all cleanable segments regardless of dirty ratio. Returns False on failure."""
        async with self._lock:
            log = replica.log
            self._states.setdefault(log, _CleaningState())
            dirty = find_dirty_range(
                log, CleanerCheckpoint(), replica.last_stable_offset, self._host.wall_ms(), -1
            )
            return dirty is None or await self._clean(replica, dirty.offsets)

    def _find_dirty_range(self, replica: Partition) -> DirtyRange | None:
        log, now_ms = replica.log, self._host.wall_ms()
        cleaning = self._states.setdefault(log, _CleaningState())
        is_backing_off = self._host.monotonic_ms() < cleaning.retry_at_ms
        if is_backing_off or log.is_closed or log.directory.failure:
            return None
        try:
            if exceeds_max_compaction_lag(log, log.segments[-1], now_ms):
                log.roll(now_ms)
            if cleaning.checkpoint is None:
                cleaning.checkpoint = read_cleaner_checkpoint(log)
        except OSError as error:
            self._record_failure(log, log.directory.storage_error(error))
            return None
        return find_dirty_range(log, cleaning.checkpoint, replica.last_stable_offset, now_ms)

    async def _clean(self, replica: Partition, dirty: range) -> bool:
        # Imported lazily, since most brokers never compact a log.
        from wirebroker.log.compaction.cleaner import clean
        from wirebroker.log.compaction.segment_reader import CleaningAborted

        log, state = replica.log, replica.state
        # A replica that misses a purge must refetch the whole log, so purge only with a full ISR.
        may_purge = len(state.isr) == len(state.replicas)
        cleaning = self._states[log]
        cleaning.checkpoint = None
        buffer_bytes = self._settings.log_cleaner_dedupe_buffer_size
        try:
            for task in clean(log, dirty, buffer_bytes, self._host.wall_ms(), may_purge=may_purge):
                await self._log_manager.run_locked(log, task)
        except CleaningAborted:
            pass
        except ApiError as error:
            if not log.is_closed:
                self._record_failure(log, error)
        else:
            cleaning.backoff_ms = 0
            return True
        with suppress(ApiError):  # The next compaction or startup retries.
            await self._log_manager.run_locked(log, recover_interrupted_swap(log))
        return False

    def _record_failure(self, log: Log, error: ApiError) -> None:
        cleaning = self._states[log]
        if not cleaning.backoff_ms:
            logger.error(
                "%s cannot be compacted, and will be retried with increasing backoff: %s",
                *(log.partition, error.message),
            )
        cleaning.backoff_ms = min(
            max(2 * cleaning.backoff_ms, _INITIAL_RETRY_BACKOFF_MS), _MAX_RETRY_BACKOFF_MS
        )
        cleaning.retry_at_ms = self._host.monotonic_ms() + cleaning.backoff_ms
