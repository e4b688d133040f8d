"""Loads the partition directories found at startup, and cleans up stray ones."""

import logging
from collections.abc import Sequence

from wirebroker.host.machine import Clock
from wirebroker.log.checkpoint import sync_log
from wirebroker.log.directory import LogDirectory
from wirebroker.log.directory_names import default_directory_name
from wirebroker.log.log import TOPIC_ID_FILE, Log
from wirebroker.log.recovery import read_topic_id, recover
from wirebroker.log.replication_checkpoint import checkpoint_key, read_replication_checkpoint
from wirebroker.log.segment import parse_file_name
from wirebroker.log.steps import run_blocking
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.topics import TopicPartition, id_to_text

logger = logging.getLogger("wirebroker.log")

_PROGRESS_INTERVAL_MS = 2000
_PROGRESS_STEP_BYTES = 1024 * 1024


class LogLoader:
    """Blocks on disk I/O, since it runs only at startup or on a just-checkpointed log."""

    def __init__(self, node_id: int, directories: Sequence[LogDirectory], clock: Clock) -> None:
        self._node_id = node_id
        self._clock = clock
        self._directories = directories
        self._loaded: dict[TopicPartition, bytes] = {}
        self._unloaded = {
            (directory, partition): None
            for directory in directories
            for partition in directory.scan_partitions()
        }
        self._checkpoints = {
            directory: read_replication_checkpoint(directory) for directory in directories
        }
        self._total = len(self._unloaded)
        self._read_bytes = 0
        self._reported_ms = clock.monotonic_ms()

    @property
    def clean_shutdown_epochs(self) -> list[int]:
        """The previous run's broker epochs, if every directory recorded a clean shutdown."""
        first, *others = (each.intact_epochs for each in self._checkpoints.values())
        return [epoch for epoch in first if all(epoch in each for each in others)]

    def add_moved_log(self, log: Log) -> None:
        """Register the files of a log that was moved here, possibly long after startup."""
        self._unloaded[log.directory, log.partition] = None
        self._reported_ms = self._clock.monotonic_ms()

    def load(self, log: Log, image: MetadataImage) -> int:
        """Recover a new `Log` from its files, if any. Returns its checkpointed high watermark."""
        directory = log.directory
        if (directory, log.partition) not in self._unloaded:
            return 0
        del self._unloaded[directory, log.partition]
        if directory.failure:
            return 0
        try:
            is_foreign = _is_foreign(directory, log.partition)
            if is_foreign or read_topic_id(directory, log.partition) not in (log.topic_id, None):
                self._clean_up_stray(directory, log.partition, image)
                return 0
            run_blocking(recover(log, self._clock.wall_ms(), self._count_bytes))
            if log.is_sync_due:
                run_blocking(sync_log(log))  # Otherwise the high watermark would move backwards.
        except OSError as error:
            directory.fail(error)
        if log.segments and not directory.failure:
            self._loaded[log.partition] = log.topic_id
        self._log_progress()
        return self._checkpoints[directory].offsets.get(checkpoint_key(log), 0)

    def clean_up_stray_logs(self, image: MetadataImage) -> None:
        """Remove or set aside stray logs. Other files stay until a partition needs their name."""
        for directory, partition in list(self._unloaded):
            try:
                if not (directory.failure or _is_foreign(directory, partition)):
                    del self._unloaded[directory, partition]
                    self._clean_up_stray(directory, partition, image)
            except OSError as error:
                directory.fail(error)
        if self._read_bytes:
            logger.info("Checked %d bytes above the recovery points", self._read_bytes)
        self._loaded.clear()
        for directory in self._directories:
            for path in sorted(directory.future_paths):
                directory.mark_deleted(path)

    def _clean_up_stray(
        self, directory: LogDirectory, partition: TopicPartition, image: MetadataImage
    ) -> None:
        is_log = not _is_foreign(directory, partition)
        topic_id = read_topic_id(directory, partition) if is_log else None
        if topic_id and (reason := self._reason_to_delete(partition, topic_id, image)):
            logger.info("Removing %s, which %s", directory.path_of(partition), reason)
            directory.delete_partition(partition)
        else:
            _set_aside(directory, partition)

    def _reason_to_delete(
        self, partition: TopicPartition, topic_id: bytes, image: MetadataImage
    ) -> str | None:
        if self._loaded.get(partition) == topic_id:
            return "has moved"
        if id_to_text(topic_id) in image.deleted_topics.topic_ids:
            return "was deleted while this broker was down"
        is_same = image.topic_names.get(topic_id) == partition.topic
        if is_same and image.has_partition(*partition):
            is_assigned = self._node_id in image.partition(*partition).replicas
            return None if is_assigned else "was reassigned to other brokers"
        return None

    def _count_bytes(self, size: int) -> None:
        self._read_bytes += size
        if self._read_bytes % _PROGRESS_STEP_BYTES < size:
            self._log_progress()

    def _log_progress(self) -> None:
        if self._clock.monotonic_ms() - self._reported_ms >= _PROGRESS_INTERVAL_MS:
            self._reported_ms = self._clock.monotonic_ms()
            logger.info(
                "Loading logs: at partition %d of %d, with %d MB read for recovery",
                *(self._total - len(self._unloaded), self._total, self._read_bytes // 10**6),
            )


def _is_foreign(directory: LogDirectory, partition: TopicPartition) -> bool:
    """Whether the path is only named like a partition, such as a user's `photos-2024`."""
    try:
        names = directory.disk.list(directory.path_of(partition))
    except NotADirectoryError:
        return True
    except FileNotFoundError:
        return False
    return bool(names) and not any(n == TOPIC_ID_FILE or parse_file_name(n) for n in names)


def _set_aside(directory: LogDirectory, partition: TopicPartition) -> None:
    """Move a stray log to set-aside/. It is probably half deleted, but may be the only copy."""
    destination = run_blocking(directory.create_set_aside_directory(partition))
    directory.disk.rename(
        directory.path_of(partition), f"{destination}/{default_directory_name(partition)}"
    )
    logger.warning(
        "%s belongs to no topic here; moved it to %s", directory.path_of(partition), destination
    )
