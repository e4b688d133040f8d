"""A real `Log` on a `FakeDisk`, opened the way a broker opens it."""

from random import Random

from wirebroker.config.settings import Settings
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import Log
from wirebroker.log.open_files import OpenFileCache
from wirebroker.log.steps import run_blocking
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import Batch, read_header
from wirebroker.replica.log_loader import LogLoader

DATA_DIR = "/data"
PARTITION = TopicPartition("events", 0)
LOG_PATH = f"{DATA_DIR}/{PARTITION}"
TOPIC_ID = bytes(range(16))

_SETTINGS = Settings({})


class StoppedClock:
    def __init__(self, now_ms=0):
        self.now_ms = now_ms

    def wall_ms(self):
        return self.now_ms

    monotonic_ms = wall_ms


def open_directory(disk, open_files=8):
    directory = LogDirectory(disk, OpenFileCache(disk, open_files), DATA_DIR, Random(disk.life))
    run_blocking(directory.ensure_formatted("cluster", 1))
    return directory


def open_log(disk, configs=None, *, topic_id=TOPIC_ID, clock=None, directory=None):
    """Recovered from whatever is there. Call `disk.restart()` before opening it again.

    `configs` are topic settings under Kafka's names. An I/O error that stops recovery is left in
    `log.directory.failure`.
    """
    directory = directory or open_directory(disk)
    settings = _SETTINGS.for_topic({name: str(value) for name, value in (configs or {}).items()})
    log = Log(directory, PARTITION, topic_id, settings)
    LogLoader(1, [directory], clock or StoppedClock()).load(log, MetadataImage())
    return log


def as_batch(data):
    """From the bytes that `tests.support.batches.batch` builds."""
    return Batch(read_header(data), memoryview(data))


def stored_bytes(log):
    """Every batch from the log's start, for `tests.support.batches` to read."""
    return b"".join(batch.data for batch in log.batches(log.start_offset))


def first_found(candidates):
    """The end of a search by time."""
    return next(filter(None, (candidate.search() for candidate in candidates)), None)
