"""Records through a real client, there and back."""

from confluent_kafka import Consumer, Producer, TopicPartition

from compat_tests.harness.waiting import PATIENCE_S


def produce(address, topic, values, client=None, key=None):
    producer = Producer({"bootstrap.servers": address, "max.in.flight": 1, **(client or {})})
    producer.list_topics(topic, PATIENCE_S)  # Or it looks the topic up at its next slow tick.
    errors = []
    for value in values:
        producer.produce(topic, value, key, 0, on_delivery=lambda error, _: errors.append(error))
    producer.flush(PATIENCE_S)
    assert errors == [None] * len(values)


def consume(address, topic, client=None):
    """All the values of partition 0."""
    settings = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    settings |= {"enable.auto.commit": False, "check.crcs": True, "fetch.error.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": address, **settings, **(client or {})})
    try:
        consumer.list_topics(topic, PATIENCE_S)
        consumer.assign([TopicPartition(topic, 0, -2)])
        values = []
        while not (message := consumer.poll(PATIENCE_S)).error():
            values.append(message.value())
        assert message.error().name() == "_PARTITION_EOF", message.error()
        return values
    finally:
        consumer.close()


def round_trip(address, client=None):
    produce(address, "greetings", [b"hello", b"again"], client)
    assert consume(address, "greetings", client) == [b"hello", b"again"]
