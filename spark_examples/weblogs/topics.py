"""The pipeline's four topics: where they are, how they are made, and how one is read whole."""

import json
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ClusterMetadata,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
)
from confluent_kafka.cimpl import OFFSET_BEGINNING, NewPartitions, NewTopic

from spark_examples.preflight import SetupError, require_broker

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Longer than a transaction may stay open, since a reader has to wait for that.
PATIENCE_S = 90
_FIRST_ANSWER_S = 15
_COMPACTED = {"cleanup.policy": "compact"}

# librdkafka logs each attempt to connect. What lasts is raised, and reported then.
_client_log = logging.getLogger("librdkafka")
_client_log.setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Topics:
    bootstrap_servers: str
    name: str
    client_settings: Mapping[str, str] = field(default_factory=dict)
    connector_settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def lines(self) -> str:
        return f"{self.name}.lines"

    @property
    def positions(self) -> str:
        return f"{self.name}.positions"

    @property
    def dead_letters(self) -> str:
        return f"{self.name}.dead-letters"

    @property
    def windows(self) -> str:
        return f"{self.name}.windows"

    def for_client(self, settings: Mapping[str, object]) -> dict[str, Any]:
        where = {"bootstrap.servers": self.bootstrap_servers, "logger": _client_log}
        return {**self.client_settings, **where, **settings}

    def for_spark(self) -> dict[str, str]:
        settings = {**self.connector_settings, "bootstrap.servers": self.bootstrap_servers}
        return {f"kafka.{key}": value for key, value in settings.items()}

    def for_spark_source(self) -> dict[str, str]:
        # With the default of 500, a read costs the broker and Spark several times the CPU.
        batching = {"kafka.max.poll.records": "100000"}
        needed = {"kafka.isolation.level": "read_committed", "includeHeaders": "true"}
        return {**batching, **self.for_spark(), **needed}

    def for_offsets(self, offsets: Mapping[int, range]) -> dict[str, str]:
        """For a batch read of the lines, by partition."""
        return {
            "assign": json.dumps({self.lines: list(offsets)}),
            "startingOffsets": json.dumps({self.lines: {n: r.start for n, r in offsets.items()}}),
            "endingOffsets": json.dumps({self.lines: {n: r.stop for n, r in offsets.items()}}),
        }

    def publish(self, records: "DataFrame", topic: str) -> None:
        records.write.format("kafka").options(**self.for_spark(), topic=topic).save()

    def create(self, partitions: int = 1, replication_factor: int | None = None) -> None:
        """Make those that are missing, and give those that shippers write enough partitions."""
        cluster = self._describe()
        replicas = replication_factor or min(3, len(cluster.brokers))
        wanted: dict[str, tuple[int, dict[str, str]]] = {
            self.lines: (partitions, {}),
            self.positions: (partitions, _COMPACTED),
            self.dead_letters: (1, _COMPACTED),
            self.windows: (1, _COMPACTED),
        }
        for topic, (count, config) in wanted.items():
            if topic in cluster.topics:
                self._check_policy(topic)
            if topic not in cluster.topics:
                new = NewTopic(topic, count, replicas, config=config)
                error = self._admin.create_topics([new])[topic].exception()
            elif len(cluster.topics[topic].partitions) < count:
                grown = NewPartitions(topic, count)
                error = self._admin.create_partitions([grown])[topic].exception()
            else:
                continue
            if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise SetupError(f"cannot make the topic {topic}: {error.args[0].str()}")
            for partition in range(count):  # Kafka serves a partition a moment after making it.
                self.end_offset(topic, partition)

    def _check_policy(self, topic: str) -> None:
        """Compaction would keep one line of each file, and retention would forget positions."""
        if needed := {self.lines: "delete", self.positions: "compact"}.get(topic):
            (answer,) = self._admin.describe_configs([ConfigResource("topic", topic)]).values()
            if (policy := answer.result()["cleanup.policy"].value) != needed:
                raise SetupError(f"{topic} has cleanup.policy={policy}: set it to {needed}")

    def set_retention(self, topic: str, retention: timedelta) -> None:
        """Kafka deletes whole segments, so a segment is given a quarter of that time."""
        retention_ms = retention // timedelta(milliseconds=1)
        settings = {
            "cleanup.policy": "compact,delete",
            "retention.ms": str(retention_ms),
            "segment.ms": str(retention_ms // 4),
        }
        changes = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
            for name, value in settings.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=changes)
        self._admin.incremental_alter_configs([resource])[resource].result()

    def start_offsets(self, topic: str) -> dict[int, int]:
        """By partition. Retention moves them, and compaction does not."""
        places = {TopicPartition(topic, n) for n in range(self.partition_count(topic))}
        earliest: OffsetSpec = OffsetSpec.earliest()  # type: ignore[no-untyped-call]
        answers = self._admin.list_offsets(dict.fromkeys(places, earliest))
        return {place.partition: answer.result().offset for place, answer in answers.items()}

    def id_of(self, topic: str) -> str:
        """It differs for a topic that has been recreated."""
        (answer,) = self._admin.describe_topics(TopicCollection([topic])).values()
        return str(answer.result().topic_id)

    def partition_count(self, topic: str) -> int:
        found = self._describe().topics.get(topic)
        if found is None:
            raise SetupError(f"there is no topic {topic}: ship some logs first, or correct --name")
        return len(found.partitions)

    def end_offset(self, topic: str, partition: int) -> int:
        """Open transactions included."""
        where, deadline = TopicPartition(topic, partition), time.monotonic() + PATIENCE_S
        while True:
            # A new client each time, since one holds on to a leader that has gone.
            admin = AdminClient(self.for_client({}))
            answer = admin.list_offsets(
                {where: OffsetSpec.latest()},  # type: ignore[no-untyped-call]
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=5,
            )[where]
            if not answer.exception() or time.monotonic() > deadline:
                return int(answer.result().offset)
            time.sleep(0.1)

    def latest(self, topic: str, partition: int | None = None) -> dict[bytes, bytes]:
        """The last committed value of each key, in the order written. All are in memory."""
        values: dict[bytes, bytes] = {}
        for key, value in self.records(topic, partition):
            values.pop(key, None)
            if value is not None:
                values[key] = value
        return values

    def records(
        self, topic: str, partition: int | None = None
    ) -> Iterator[tuple[bytes, bytes | None]]:
        """The committed keys and values, one partition after another."""
        count = self.partition_count(topic)
        for each in range(count) if partition is None else [partition]:
            yield from self._read(topic, each)

    def _read(self, topic: str, partition: int) -> Iterator[tuple[bytes, bytes | None]]:
        # A read_committed consumer meets an end at the first open transaction, and committed
        # records may lie beyond that one. So it reads on, to the end that counts them all.
        end = self.end_offset(topic, partition)
        settings = {
            "group.id": f"{self.name}.readers",  # Required, though no group is joined.
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 20,
        }
        with closing(Consumer(self.for_client(settings))) as consumer:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
            while (message := consumer.poll(PATIENCE_S)) is not None:
                if not (error := message.error()):
                    yield message.key() or b"", message.value()
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                elif (message.offset() or 0) >= end:
                    return
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"{topic} could not be read"))

    @cached_property
    def _admin(self) -> AdminClient:
        require_broker(self.bootstrap_servers)
        return AdminClient(self.for_client({"error_cb": self._connection_errors.append}))

    @cached_property
    def _connection_errors(self) -> list[KafkaError]:
        return []

    def _describe(self) -> ClusterMetadata:
        admin = self._admin
        try:
            return admin.list_topics(timeout=_FIRST_ANSWER_S)
        except KafkaException as error:
            admin.poll(0)
            cause = [*self._connection_errors, error.args[0]][0]
            raise KafkaException(
                KafkaError(
                    cause.code(),
                    f"no answer from {self.bootstrap_servers}: check --bootstrap-servers and "
                    f"--client-config ({cause.str()})",
                )
            ) from error
