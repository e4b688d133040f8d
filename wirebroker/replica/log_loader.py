"""The partition directories that an earlier run left, until each has found its partition."""

import logging
from collections.abc import Sequence

from wirebroker.host.machine import Clock
from wirebroker.log.checkpoint import sync_log
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import TOPIC_ID_FILE, Log
from wirebroker.log.names import plain_name
from wirebroker.log.recovery import recover, stored_topic_id
from wirebroker.log.replication_checkpoint import key_of, read_watermarks
from wirebroker.log.segment import split_name
from wirebroker.log.steps import run_now
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.topics import TopicPartition, id_to_text

logger = logging.getLogger("wirebroker.log")

_PROGRESS_INTERVAL_MS = 2000
_PROGRESS_STEP_BYTES = 1024 * 1024


class LogLoader:
    """Used at a start, or on a fresh checkpoint, so it waits for the disk without a thread."""

    def __init__(self, node_id: int, directories: Sequence[LogDirectory], clock: Clock) -> None:
        self._node_id = node_id
        self._clock = clock
        self._directories = directories
        self._restored: dict[TopicPartition, bytes] = {}
        self._unclaimed = {
            (directory, partition): None
            for directory in directories
            for partition in directory.take_stock()
        }
        self._watermarks = {directory: read_watermarks(directory) for directory in directories}
        self._total = len(self._unclaimed)
        self._read_bytes = 0
        self._reported_ms = clock.monotonic_ms()

    @property
    def intact_epochs(self) -> list[int]:
        """The broker epochs of the last run, if it stopped cleanly and every directory says so."""
        first, *others = (each.intact_epochs for each in self._watermarks.values())
        return [epoch for epoch in first if all(epoch in each for each in others)]

    def expect(self, log: Log) -> None:
        """For files that a move has brought, which may be long after the start."""
        self._unclaimed[log.directory, log.partition] = None
        self._reported_ms = self._clock.monotonic_ms()

    def restore(self, log: Log, image: MetadataImage) -> int:
        """Fill a new log from its files, if it has any. Returns its saved high watermark."""
        directory = log.directory
        if (directory, log.partition) not in self._unclaimed:
            return 0
        del self._unclaimed[directory, log.partition]
        if directory.failure:
            return 0
        try:
            is_foreign = _is_foreign(directory, log.partition)
            if is_foreign or stored_topic_id(directory, log.partition) not in (log.topic_id, None):
                self._dispose_of(directory, log.partition, image)
                return 0
            run_now(recover(log, self._clock.wall_ms(), self._count))
            if log.is_sync_due:
                run_now(sync_log(log))  # Or the high watermark would start below where it was.
        except OSError as error:
            directory.fail(error)
        if log.segments and not directory.failure:
            self._restored[log.partition] = log.topic_id
        self._report()
        return self._watermarks[directory].offsets.get(key_of(log), 0)

    def set_aside_unclaimed(self, image: MetadataImage) -> None:
        """What is not a log at all stays where it is, until a partition needs its name."""
        for directory, partition in list(self._unclaimed):
            try:
                if not (directory.failure or _is_foreign(directory, partition)):
                    del self._unclaimed[directory, partition]
                    self._dispose_of(directory, partition, image)
            except OSError as error:
                directory.fail(error)
        if self._read_bytes:
            logger.info("Checked %d bytes that no checkpoint vouched for", self._read_bytes)
        self._restored.clear()
        for directory in self._directories:
            for path in sorted(directory.arrivals):
                directory.discard(path)

    def _dispose_of(
        self, directory: LogDirectory, partition: TopicPartition, image: MetadataImage
    ) -> None:
        is_log = not _is_foreign(directory, partition)
        topic_id = stored_topic_id(directory, partition) if is_log else None
        if topic_id and (reason := self._why_unneeded(partition, topic_id, image)):
            logger.info("Removing %s, which %s", directory.path_of(partition), reason)
            directory.doom(partition)
        else:
            _set_aside(directory, partition)

    def _why_unneeded(
        self, partition: TopicPartition, topic_id: bytes, image: MetadataImage
    ) -> str | None:
        if self._restored.get(partition) == topic_id:
            return "has moved"
        if id_to_text(topic_id) in image.graveyard.topic_ids:
            return "was deleted while this broker was away"
        is_same = image.topic_names.get(topic_id) == partition.topic
        if is_same and image.has_partition(*partition):
            is_ours = self._node_id in image.partition(*partition).replicas
            return None if is_ours else "has gone to other brokers"
        return None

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
    directory.disk.rename(directory.path_of(partition), f"{aside}/{plain_name(partition)}")
    logger.warning(
        "%s belongs to no topic here; moved it to %s", directory.path_of(partition), aside
    )
