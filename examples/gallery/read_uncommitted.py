"""A report lists the invoices that a transactional processor wrote. It includes aborted ones."""

from contextlib import closing

from kafka import KafkaConsumer, TopicPartition

PARTITION = TopicPartition("invoices", 0)


def buggy(servers: str) -> list[bytes]:
    # BUG: the default is read_uncommitted, although in librdkafka it is read_committed.
    return _read_all(KafkaConsumer(bootstrap_servers=servers))


def fixed(servers: str) -> list[bytes]:
    return _read_all(KafkaConsumer(bootstrap_servers=servers, isolation_level="read_committed"))


def _read_all(consumer: KafkaConsumer) -> list[bytes]:
    invoices: list[bytes] = []
    with closing(consumer):
        consumer.assign([PARTITION])
        consumer.seek_to_beginning()
        end = consumer.end_offsets([PARTITION])[PARTITION]
        while consumer.position(PARTITION) < end:
            invoices += [each.value for each in consumer.poll(timeout_ms=100).get(PARTITION, [])]
    return invoices
