"""Keeps workers busy through a series of faults, and reads what is there in the end."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import confluent_kafka

from compat_tests.clients.catalog import LIBRARIES
from compat_tests.clients.client import Client
from compat_tests.clients.driver import Driver
from compat_tests.harness.waiting import settled
from tests.kills.workers import PARTITIONS, TOPIC

SEED = int(os.environ.get("KILL_SEED", "0"))


def hire(kind, library_name, broker, history, running):
    driver = Driver(next(library for library in LIBRARIES if library.name == library_name))
    running.callback(driver.close)
    name = f"{kind.__name__}-{library_name}"
    return kind(name, Client(driver, broker.bootstrap_servers), history, SEED)


def work_through(faults, workers):
    """Calls each of `faults` in turn. Before each, and after the last, every worker succeeds."""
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
            for fault in faults:
                await_a_success_of_each()
                time.sleep(random.uniform(0, 0.2))
                fault()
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
