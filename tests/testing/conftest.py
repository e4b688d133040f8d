"""Clusters in this process, and real clients of them."""

import logging
from contextlib import ExitStack

import confluent_kafka
import pytest

from wirebroker.testing import Cluster


@pytest.fixture(autouse=True)
def no_bugs(caplog):
    yield
    assert not [r for r in caplog.get_records("call") if r.exc_info and r.levelno >= logging.ERROR]


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(cleanup):
    return lambda *arguments, **keywords: cleanup.enter_context(Cluster(*arguments, **keywords))


@pytest.fixture
def consumer_of(cleanup):
    def make(cluster, **settings):
        defaults = {
            "bootstrap.servers": cluster.bootstrap_servers,
            "group.id": "readers",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 50,
            "fetch.error.backoff.ms": 10,
        }
        given = {name.replace("_", "."): value for name, value in settings.items()}
        consumer = confluent_kafka.Consumer(defaults | given)
        cleanup.callback(consumer.close)
        return consumer

    return make
