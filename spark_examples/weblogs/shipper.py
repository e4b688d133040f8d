"""Ships lines to a partition. Each transaction holds lines and the positions just after them."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from threading import Event
from typing import TypeAlias

from confluent_kafka import KafkaError, KafkaException, Producer

from spark_examples.preflight import SetupError
from spark_examples.weblogs.contract import LINE_NUMBER_HEADER, W3C_FIELDS_HEADER
from spark_examples.weblogs.formats.w3c import field_names
from spark_examples.weblogs.logfile import Line, LogFile
from spark_examples.weblogs.positions import Position, PositionStore
from spark_examples.weblogs.scanner import Scanner
from spark_examples.weblogs.topics import Topics

log = logging.getLogger(__name__)

_POLL_S = 0.5
_PROGRESS_S = 5
_TRANSACTION_TIMEOUT_S = 60
_ATTEMPTS = 3
_FENCED = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED)

_Headers: TypeAlias = list[tuple[str, str | bytes | None]] | None


class Shipper:
    """The one writer of its partition, in the lines topic and in the positions topic."""

    def __init__(
        self, topics: Topics, patterns: Sequence[str], partition: int, lines_per_commit: int
    ) -> None:
        self._topics = topics
        self._patterns = patterns
        self._partition = partition
        self._lines_per_commit = lines_per_commit
        self._failures = 0
        self._reported_at = time.monotonic()
        self.shipped = 0
        self.unreadable: set[Path] = set()

    def run(self, stop: Event, *, follow: bool) -> None:
        count = self._topics.partition_count(self._topics.positions)
        if self._partition >= count:
            raise SetupError(
                f"{self._topics.lines} has no partition {self._partition}: "
                f"run `topics --partitions {self._partition + 1}` first"
            )
        while not stop.is_set():
            try:
                self._ship_from_committed_positions(stop, follow)
                return
            except KafkaException as error:
                cause = error.args[0]
                if cause.code() in _FENCED:
                    raise SetupError(
                        f"another shipper has taken partition {self._partition}, or this one "
                        f"stalled for {_TRANSACTION_TIMEOUT_S} s: give each its own --partition"
                    ) from error
                self._failures += 1
                if self._failures >= _ATTEMPTS and not follow:
                    raise
                log.warning("%s; resuming from the last commit", cause.str())
                stop.wait(min(self._failures, 30))

    def _ship_from_committed_positions(self, stop: Event, follow: bool) -> None:
        """A start and a recovery are the same, so a commit with an unknown outcome does no harm."""
        settings = {
            "transactional.id": f"{self._topics.name}.shipper-{self._partition}",
            "transaction.timeout.ms": _TRANSACTION_TIMEOUT_S * 1000,
            "compression.type": "lz4",
            "linger.ms": 50,
        }
        producer = Producer(self._topics.for_client(settings))
        # This ends the last shipper's open transaction. Only then are the positions final.
        producer.init_transactions(_TRANSACTION_TIMEOUT_S)
        store = PositionStore(self._topics.latest(self._topics.positions, self._partition))
        producer.list_topics(self._topics.lines, 10)  # Or its first lines wait a second for this.
        scanner = Scanner(self._patterns, store, is_following=follow, on_unreadable=self._warn)
        while not stop.is_set():
            lines = scanner.scan()
            while not stop.is_set() and self._commit_some(producer, lines, store):
                pass
            if not scanner.has_more:
                if not follow:
                    return
                producer.poll(0)
                stop.wait(_POLL_S)

    def _commit_some(self, producer: Producer, lines: Iterator[Line], store: PositionStore) -> bool:
        first = next(lines, None)
        if first is None and not store.unsaved:
            return False
        producer.begin_transaction()
        tails: dict[LogFile, bytes] = {}
        sizes: dict[LogFile, list[int]] = defaultdict(list)
        topic = self._topics.lines
        for batch in ([first] if first else [], islice(lines, self._lines_per_commit - 1)):
            for text, size, tail, file in batch:
                (sent := sizes[file]).append(size)
                headers = _headers(text, file.position, file.position.lines + len(sent))
                self._send(producer, topic, file.label, text, headers)
                tails[file] = tail
        for file, tail in tails.items():
            position = file.advance(sizes[file], tail)
            store.unsaved[position.key] = position.encode()
        for key, value in store.unsaved.items():
            self._send(producer, self._topics.positions, key, value)
        producer.commit_transaction(_TRANSACTION_TIMEOUT_S)
        store.unsaved.clear()
        self._failures = 0
        self._count(sum(map(len, sizes.values())))
        return True

    def _send(
        self, producer: Producer, topic: str, key: bytes, value: bytes, headers: _Headers = None
    ) -> None:
        while True:
            try:
                return producer.produce(topic, value, key, self._partition, headers=headers)
            except BufferError:
                producer.poll(0.05)

    def _count(self, lines: int) -> None:
        self.shipped += lines
        if time.monotonic() - self._reported_at > _PROGRESS_S:
            self._reported_at = time.monotonic()
            log.info("shipped %s lines so far", f"{self.shipped:,}")

    def _warn(self, path: Path, cause: str) -> None:
        self.unreadable.add(path)
        log.warning("cannot read %s: %s", path, cause)


def _headers(text: bytes, position: Position, number: int) -> _Headers:
    """Spark sees each line alone, so each carries the #Fields line above it."""
    if b"#" in text and (names := field_names(text)):
        position.w3c_fields = names
    if position.w3c_fields:
        return [(LINE_NUMBER_HEADER, str(number)), (W3C_FIELDS_HEADER, position.w3c_fields)]
    return [(LINE_NUMBER_HEADER, str(number))]
