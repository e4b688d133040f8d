"""Short ways with real clients."""

import time
from types import SimpleNamespace

import confluent_kafka

from tests.support.client import Client


def producer_of(cluster, **settings):
    defaults = {
        "bootstrap.servers": cluster.bootstrap_servers,
        "retry.backoff.ms": 10,
        "reconnect.backoff.ms": 10,
        "linger.ms": 0,
    }
    return confluent_kafka.Producer(
        defaults | {k.replace("_", "."): v for k, v in settings.items()}
    )


def send(producer, topic, value, partition=0):
    """The name of the error, or None."""
    errors = []
    producer.produce(topic, value, partition=partition, on_delivery=lambda e, _: errors.append(e))
    assert producer.flush(30) == 0
    return errors[0] and errors[0].name()


def poll_until(is_done, *consumers):
    """The values that came meanwhile."""
    values, deadline = [], time.monotonic() + 30
    while not is_done(values):
        assert time.monotonic() < deadline, values
        for consumer in consumers:
            if (message := consumer.poll(0.01)) is not None and not message.error():
                values.append(message.value())
    return values


def raw_client(cluster, broker=1, client_id="tests"):
    host, port = cluster.bootstrap_servers.split(",")[broker - 1].split(":")
    return Client(SimpleNamespace(host=host, port=int(port)), client_id)


def values_of(cluster, topic, **keywords):
    return [record.value for record in cluster.read(topic, **keywords)]
