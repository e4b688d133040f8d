"""The partition directories that an earlier run left, until each has found its partition."""

import logging
from collections.abc import Sequence

from wirebroker.host.machine import Clock
from wirebroker.log.checkpoint import sync_log
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import TOPIC_ID_FILE, Log
from wirebroker.log.recovery import recover, stored_topic_id
from wirebroker.log.segment import split_name
from wirebroker.log.steps import run_now
from wirebroker.protocol.topics import TopicPartition

logger = logging.getLogger("wirebroker.log")

_PROGRESS_INTERVAL_MS = 2000
_PROGRESS_STEP_BYTES = 1024 * 1024


class Leftovers:
    """Used at a start, or on a fresh checkpoint, so it waits for the disk without a thread."""

    def __init__(self, directories: Sequence[LogDirectory], clock: Clock) -> None:
        self._clock = clock
        self._directories = directories
        self._restored: dict[TopicPartition, bytes] = {}
        self._unclaimed = {
            (directory, partition): None
            for directory in directories
            for partition in directory.take_stock()
        }
        self._total = len(self._unclaimed)
        self._read_bytes = 0
        self._reported_ms = clock.monotonic_ms()

    def expect(self, log: Log) -> None:
        """For files that a move has brought, which may be long after the start."""
        self._unclaimed[log.directory, log.partition] = None
        self._reported_ms = self._clock.monotonic_ms()

    def restore(self, log: Log) -> None:
        """Fill a new log from its files, if it has any."""
        directory = log.directory
        if (directory, log.partition) not in self._unclaimed:
            return
        del self._unclaimed[directory, log.partition]
        if directory.failure:
            return
        try:
            is_foreign = _is_foreign(directory, log.partition)
            if is_foreign or stored_topic_id(directory, log.partition) not in (log.topic_id, None):
                _set_aside(directory, log.partition)
                return
            run_now(recover(log, self._clock.wall_ms(), self._count))
            if log.is_sync_due:
                run_now(sync_log(log))  # Or the high watermark would start below where it was.
        except OSError as error:
            directory.fail(error)
        if log.segments and not directory.failure:
            self._restored[log.partition] = log.topic_id
        self._report()

    def set_aside_unclaimed(self) -> None:
        """What is not a log at all stays where it is, until a partition needs its name."""
        for directory, partition in list(self._unclaimed):
            try:
                if not (directory.failure or _is_foreign(directory, partition)):
                    del self._unclaimed[directory, partition]
                    self._dispose_of(directory, partition)
            except OSError as error:
                directory.fail(error)
        if self._read_bytes:
            logger.info("Checked %d bytes that no checkpoint vouched for", self._read_bytes)
        self._restored.clear()
        for directory in self._directories:
            for path in sorted(directory.arrivals):
                directory.discard(path)

    def _dispose_of(self, directory: LogDirectory, partition: TopicPartition) -> None:
        in_service = self._restored.get(partition)
        if in_service and in_service == stored_topic_id(directory, partition):
            logger.info("Removing %s, which has moved", directory.path_of(partition))
            directory.doom(partition)
        else:
            _set_aside(directory, partition)

    def _count(self, size: int) -> None:
        self._read_bytes += size
        if self._read_bytes % _PROGRESS_STEP_BYTES < size:
            self._report()

    def _report(self) -> None:
        if self._clock.monotonic_ms() - self._reported_ms >= _PROGRESS_INTERVAL_MS:
            self._reported_ms = self._clock.monotonic_ms()
            logger.info(
                "Recovering: at partition %d of %d, with %d MB read",
                *(self._total - len(self._unclaimed), self._total, self._read_bytes // 10**6),
            )


def _is_foreign(directory: LogDirectory, partition: TopicPartition) -> bool:
    """Somebody's own `photos-2024` only looks like a partition."""
    try:
        names = directory.disk.list(directory.path_of(partition))
    except NotADirectoryError:
        return True
    except FileNotFoundError:
        return False
    return bool(names) and not any(n == TOPIC_ID_FILE or split_name(n) for n in names)


def _set_aside(directory: LogDirectory, partition: TopicPartition) -> None:
    """Most likely a deletion that a crash cut short, but it may be somebody's only copy."""
    aside = run_now(directory.make_room_aside(partition))
    directory.disk.rename(directory.path_of(partition), f"{aside}/{partition}")
    logger.warning(
        "%s belongs to no topic here; moved it to %s", directory.path_of(partition), aside
    )
