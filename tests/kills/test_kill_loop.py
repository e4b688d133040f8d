"""kill -9, again and again, under real idempotent and transactional clients."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from random import Random

import confluent_kafka
import pytest

from compat_tests.clients.catalog import LIBRARIES
from compat_tests.clients.client import Client
from compat_tests.clients.driver import Driver
from compat_tests.harness.waiting import settled
from tests.kills.history import History, LastRead, Outcome, check
from tests.kills.workers import (
    INPUT_TOPIC,
    PARTITIONS,
    TOPIC,
    IdempotentWorker,
    Reader,
    TransactionalWorker,
    Watcher,
)
from tests.support.client import Client as RawClient

SEED = int(os.environ.get("KILL_SEED", "0"))
# So that kills land in rolls and checkpoints too, and not only in appends.
BUSY_LOG = {"log.flush.offset.checkpoint.interval.ms": 50}
SMALL_SEGMENTS = {"internal.segment.bytes": 16_384}
# librdkafka speaks the old transaction protocol, and Java that of KIP-890.
CAST = (
    (IdempotentWorker, "confluent-kafka"),
    (IdempotentWorker, "java"),
    (TransactionalWorker, "confluent-kafka"),
    (TransactionalWorker, "java"),
    (Reader, "java"),
)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "kills", [pytest.param(5, marks=pytest.mark.slow), pytest.param(50, marks=pytest.mark.full)]
)
def test_nothing_acknowledged_is_lost_doubled_or_reordered(start_broker, kills):
    broker, history = start_broker(BUSY_LOG), History()
    with RawClient(broker) as admin:
        admin.create_topic(TOPIC, len(PARTITIONS), SMALL_SEGMENTS)
        admin.create_topic(INPUT_TOPIC)
    with ExitStack() as running:
        workers = [hire(*role, broker, history, running) for role in CAST]
        groups = [worker.name for worker in workers if isinstance(worker, TransactionalWorker)]
        watcher = Watcher(broker, groups, history)
        kill_while_they_work(broker, [*workers, watcher], kills)

    with suppress(AssertionError):  # The checker says so if a transaction never ends.
        settled(lambda: all(m.last_stable == m.high_watermark for m in watcher.look()[0].values()))
    last = LastRead(read_committed(broker), *watcher.look())

    assert check(history, last)[:10] == [], f"with KILL_SEED={SEED}"
    fates = [send.transaction.outcome for send in history.sends if send.transaction]
    assert Outcome.REFUSED in fates
    print(f"{kills} kills, {len(history.sends)} records, {fates.count(Outcome.REFUSED)} aborted")


def hire(kind, library_name, broker, history, running):
    driver = Driver(next(library for library in LIBRARIES if library.name == library_name))
    running.callback(driver.close)
    name = f"{kind.__name__}-{library_name}"
    return kind(name, Client(driver, broker.bootstrap_servers), history, SEED)


def kill_while_they_work(broker, workers, kills):
    random, healed = Random(SEED), threading.Event()

    def work(worker):
        while not healed.is_set():
            worker.step(is_last=False)
        worker.step(is_last=True)

    def await_a_success_of_each():
        before = [worker.successes for worker in workers]

        def idle():
            for job in filter(lambda job: job.done(), jobs):
                job.result()
            return [
                w.name for w, count in zip(workers, before, strict=True) if w.successes == count
            ]

        settled(idle, lambda names: not names)

    with ThreadPoolExecutor(len(workers)) as threads:
        jobs = [threads.submit(work, worker) for worker in workers]
        try:
            for _ in range(kills):
                await_a_success_of_each()
                time.sleep(random.uniform(0, 0.2))
                broker.kill()
                broker.start()
            await_a_success_of_each()
        finally:
            healed.set()
    for job in jobs:
        job.result()


def read_committed(broker):
    settings = {"group.id": "last-read", "enable.partition.eof": True, "enable.auto.commit": False}
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": broker.bootstrap_servers, "isolation.level": "read_committed"}
        | settings
    )
    consumer.assign([confluent_kafka.TopicPartition(TOPIC, each, 0) for each in PARTITIONS])
    records, unfinished = {partition: {} for partition in PARTITIONS}, set(PARTITIONS)
    while unfinished:
        message = consumer.poll(30)
        assert message is not None, f"partitions {unfinished} never came to an end"
        if not message.error():
            records[message.partition()][message.offset()] = message.value()
        else:
            assert message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF
            unfinished.discard(message.partition())
    consumer.close()
    return records
