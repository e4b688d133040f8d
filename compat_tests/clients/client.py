"""One client library, pointed at one broker."""

import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import Self, TypeVar

from compat_tests.clients.driver import Driver
from compat_tests.clients.errors import ClientError
from compat_tests.clients.handles import (
    EARLIEST,
    LATEST,
    Admin,
    Consumer,
    Handle,
    Producer,
    isolation,
)
from compat_tests.clients.records import Record
from compat_tests.harness.waiting import settled

HandleT = TypeVar("HandleT", bound=Handle)

# The libraries' own pauses are up to seconds long, and tests would be made of little else.
_PACE = {"backoff_ms": 20, "fetch_wait_ms": 50, "heartbeat_ms": 100}

# Longer than a test's patience, so that no test of leaving can pass by a time-out.
_SESSION_TIMEOUT_MS = 60_000


def unique(label: str) -> str:
    """A name that no other test, and no earlier run on the same broker, has used."""
    return f"{label}-{uuid.uuid4().hex[:12]}"


class Client:
    """Opens producers and consumers, and closes those still open when its `with` block ends."""

    def __init__(self, driver: Driver, bootstrap: str) -> None:
        self._driver = driver
        self._bootstrap = bootstrap.split(",")[-1]  # A driver takes one, and finds the others.
        self._opened = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._opened.close()

    @cached_property
    def admin(self) -> Admin:
        return self._open(Admin)

    def producer(
        self,
        *,
        acks: int = -1,
        compression: str = "none",
        idempotent: bool = False,
        transactional_id: str | None = None,
        transaction_timeout_ms: int = 60_000,
        consumer: Consumer | None = None,
    ) -> Producer:
        """`consumer` is the one whose offsets go into this producer's transactions."""
        return self._open(
            Producer,
            acks=acks,
            compression=compression,
            idempotent=idempotent or transactional_id is not None,
            transactional_id=transactional_id,
            transaction_timeout_ms=transaction_timeout_ms,
            consumer=consumer and consumer.number,
        )

    def consumer(
        self,
        topic: str,
        *,
        partition: int = 0,
        offset: int = EARLIEST,
        read_committed: bool = False,
        group: str | None = None,
        cooperative: bool = False,
        instance_id: str | None = None,
        session_timeout_ms: int = _SESSION_TIMEOUT_MS,
        transactional_id: str | None = None,
    ) -> Consumer:
        """A member of `group`, or with no group a reader of `partition` from `offset`.

        `transactional_id` is that of the producer to be paired with it, which franz-go must know.
        """
        return self._open(
            Consumer,
            topic=topic,
            partition=partition,
            offset=offset,
            isolation=isolation(read_committed),
            group=group,
            cooperative=cooperative,
            instance_id=instance_id,
            session_timeout_ms=session_timeout_ms,
            transactional_id=transactional_id,
        )

    def read(self, topic: str, count: int, **settings: object) -> list[Record]:
        consumer = self.consumer(topic, **settings)
        records = consumer.take(count)
        consumer.close()
        return records

    def _open(self, kind: type[HandleT], **settings: object) -> HandleT:
        name = kind.__name__.lower()
        identity = {"bootstrap": self._bootstrap, "client_id": unique(name)}
        handle = kind(self._driver, name, {**identity, **_PACE, **settings})
        self._opened.callback(handle.close)
        return handle


class Witness(Client):
    """Sets the scene for the library under test, and checks on it independently."""

    def new_topic(self, partitions: int = 1, configs: Mapping[str, str] | None = None) -> str:
        topic = unique("topic")
        self.admin.create_topic(topic, partitions, configs)
        self.await_topic(topic, partitions)
        return topic

    def renew_admin(self) -> None:
        """librdkafka's admin client holds on to leaders and coordinators that have changed."""
        self.admin.close()
        del self.admin

    def await_topic(self, topic: str, partitions: int = 1) -> None:
        """Kafka says that a partition exists a moment before it serves it."""

        def refusal() -> ClientError | None:
            try:
                for partition in range(partitions):
                    self.admin.offset_at(topic, LATEST, partition=partition)
            except ClientError as error:
                self.renew_admin()
                return error
            return None

        settled(refusal, lambda error: error is None)

    def write(self, topic: str, records: list[Record], **settings: object) -> None:
        producer = self.producer(**settings)
        producer.send(topic, records)
        producer.close()

    def read(self, topic: str, count: int, **settings: object) -> list[Record]:
        # librdkafka takes half a second to look up EARLIEST, and falls back on it if 0 is gone.
        return super().read(topic, count, **{"offset": 0, **settings})

    def topic_with(self, records: list[Record], partitions: int = 1) -> str:
        topic = self.new_topic(partitions)
        self.write(topic, records)
        return topic

    def group_that_read(self, topic: str, count: int) -> str:
        """A group, now empty, that has read the topic's `count` records and committed."""
        group = unique("group")
        member = self.consumer(topic, group=group)
        member.take(count)
        member.commit()
        member.close()
        return group
