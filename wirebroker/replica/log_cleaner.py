"""Chooses the logs to compact, and drives their cleanings one at a time."""

import logging
from contextlib import suppress
from weakref import WeakKeyDictionary

import trio

from wirebroker.config.views import CleanerSettings
from wirebroker.host.bugs import contained
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.log.compaction.cleaner_checkpoint import (
    CleanerCheckpoint,
    DirtyRange,
    find_due,
    is_overdue,
    read_progress,
)
from wirebroker.log.compaction.swap import finish_interrupted
from wirebroker.log.log import Log
from wirebroker.metadata.cache import MetadataCache
from wirebroker.protocol.errors import ApiError
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_manager import ReplicaManager

logger = logging.getLogger("wirebroker.log")

_SHORTEST_BACKOFF_MS = 10
_FIRST_REST_MS = 1000
_LONGEST_REST_MS = 10 * 60 * 1000


class _Standing:
    """What the cleaner remembers of one log."""

    def __init__(self) -> None:
        self.progress: CleanerCheckpoint | None = None  # None until its file has been read.
        self.rest_ms = 0  # After its last cleaning, if that failed.
        self.resting_until_ms = 0


class LogCleaner:
    def __init__(
        self,
        host: Host,
        replicas: ReplicaManager,
        keeper: LogManager,
        metadata: MetadataCache,
        settings: CleanerSettings,
    ) -> None:
        self._metadata = metadata
        self._host = host
        self._replicas = replicas
        self._keeper = keeper
        self._settings = settings
        self._standings: WeakKeyDictionary[Log, _Standing] = WeakKeyDictionary()
        self._turn = trio.Lock()

    async def run(self) -> None:
        while self._settings.log_cleaner_enable:
            await self._back_off()
            while await self._clean_all_due():
                pass

    async def _back_off(self) -> None:
        settings, pause_ms = self._settings, self._settings.log_cleaner_backoff_ms
        altered = Condition(
            lambda: settings.log_cleaner_backoff_ms != pause_ms, [self._metadata.changed]
        )
        await wait(altered, max(pause_ms, _SHORTEST_BACKOFF_MS))

    async def _clean_all_due(self) -> bool:
        """The dirtiest first. Says whether any was cleaned."""
        waiting = []
        for replica in self._replicas:
            if replica.log.segments and "compact" in replica.log.settings.cleanup_policy:
                if due := self._find_due(replica):
                    waiting.append((due.dirty_ratio, replica))
                await trio.lowlevel.checkpoint()
        waiting.sort(key=lambda each: each[0], reverse=True)
        cleaned_any = False
        for _, replica in waiting:
            async with self._turn:
                if due := self._find_due(replica):  # It may have changed while it waited.
                    with contained("compaction", replica.log.partition):
                        cleaned_any |= await self._clean(replica, due.offsets)
        return cleaned_any

    async def clean_now(self, replica: Partition) -> bool:
        """All of its closed segments that may be cleaned, however clean they are. False: failed."""
        async with self._turn:
            log = replica.log
            self._standings.setdefault(log, _Standing())
            due = find_due(
                log, CleanerCheckpoint(), replica.last_stable_offset, self._host.wall_ms(), -1
            )
            return due is None or await self._clean(replica, due.offsets)

    def _find_due(self, replica: Partition) -> DirtyRange | None:
        log, now_ms = replica.log, self._host.wall_ms()
        standing = self._standings.setdefault(log, _Standing())
        is_resting = self._host.monotonic_ms() < standing.resting_until_ms
        if is_resting or log.is_closed or log.directory.failure:
            return None
        try:
            if is_overdue(log, log.segments[-1], now_ms):
                log.roll(now_ms)
            if standing.progress is None:
                standing.progress = read_progress(log)
        except OSError as error:
            self._rest(log, log.directory.refusal(error))
            return None
        return find_due(log, standing.progress, replica.last_stable_offset, now_ms)

    async def _clean(self, replica: Partition, dirty: range) -> bool:
        # Most brokers never clean a log, and so never load these.
        from wirebroker.log.compaction.cleaner import clean
        from wirebroker.log.compaction.segment_reader import CleaningAborted

        log, state = replica.log, replica.state
        # A replica that misses a purge has to copy the whole log again, so wait for it.
        may_purge = len(state.isr) == len(state.replicas)
        standing = self._standings[log]
        standing.progress = None
        buffer_bytes = self._settings.log_cleaner_dedupe_buffer_size
        try:
            for turn in clean(log, dirty, buffer_bytes, self._host.wall_ms(), may_purge=may_purge):
                await self._keeper.work_on(log, turn)
        except CleaningAborted:
            pass
        except ApiError as error:
            if not log.is_closed:
                self._rest(log, error)
        else:
            standing.rest_ms = 0
            return True
        with suppress(ApiError):  # The next cleaning, or the next start, tries again.
            await self._keeper.work_on(log, finish_interrupted(log))
        return False

    def _rest(self, log: Log, error: ApiError) -> None:
        standing = self._standings[log]
        if not standing.rest_ms:
            logger.error(
                "%s cannot be compacted, and will be tried less and less often: %s",
                *(log.partition, error.message),
            )
        standing.rest_ms = min(max(2 * standing.rest_ms, _FIRST_REST_MS), _LONGEST_REST_MS)
        standing.resting_until_ms = self._host.monotonic_ms() + standing.rest_ms
