"""Registries, sessions and controllers' stores in the test's own process."""

import json
from contextlib import asynccontextmanager

import trio

from compat_tests.harness.waiting import PATIENCE_S
from wirebroker.config.settings import Settings
from wirebroker.config.views import Endpoint, ZooKeeperSettings
from wirebroker.controller.backends.backend import LiveBroker
from wirebroker.controller.backends.zookeeper.backend import open_backend
from wirebroker.host.real.machine import RealHost
from wirebroker.metadata.image import (
    TOPIC_RESOURCE,
    BrokerRegistration,
    DynamicConfig,
    PartitionState,
    TopicAdded,
)

SHORT_MS = 1500  # For a session that is meant to expire.
LONG_MS = 60_000  # Longer than a test's patience, so that no test passes by an expiry.


def backend_at(
    connect, timeout_ms=LONG_MS, known_cluster=None, connection_timeout_ms=PATIENCE_S * 1000
):
    settings = Settings(
        {
            "zookeeper.connect": connect,
            "zookeeper.session.timeout.ms": str(timeout_ms),
            "zookeeper.connection.timeout.ms": str(connection_timeout_ms),
        }
    )
    host = RealHost()
    return open_backend(settings.view(ZooKeeperSettings), host, host.random, known_cluster)


def member(node_id):
    endpoint = Endpoint("PLAINTEXT", "localhost", 9000 + node_id)
    return LiveBroker(
        BrokerRegistration(node_id, -1, (endpoint,), None, (f"disk-{node_id}",)), endpoint, ()
    )


@asynccontextmanager
async def joined(connect, node_id, timeout_ms=LONG_MS, **options):
    async with (
        backend_at(connect, timeout_ms, **options) as backend,
        backend.register(member(node_id)) as own,
    ):
        yield own


async def peek(connect):
    async with backend_at(connect) as backend:
        return await backend.read_image()


async def until(is_met):
    with trio.fail_after(PATIENCE_S):
        while not is_met():  # noqa: ASYNC110
            await trio.sleep(0.005)


class Term:
    """Commits as the controller does, with the image that the changes lead to."""

    def __init__(self, store, image):
        self.store, self.image = store, image

    async def commit(self, *changes):
        image = self.image.apply(changes, self.image.version + 1)
        await self.store.commit(image, changes)
        self.image = image


async def elected(session):
    with trio.fail_after(PATIENCE_S):
        while not (store := await session.try_become_controller()):  # noqa: ASYNC110
            await trio.sleep(0.01)
    return Term(store, await store.load())


def partitions(topic, indexes, replicas=(1, 2, 3)):
    directories = tuple(f"disk-{each}" for each in replicas)
    return [PartitionState(topic, n, replicas, directories, replicas, replicas[0]) for n in indexes]


def new_topic(name, count=1, settings=None, topic_id=None, **placement):
    return [
        TopicAdded(name, topic_id or name.encode().ljust(16, b"-")[:16]),
        DynamicConfig(TOPIC_RESOURCE, name, settings or {}),
        *partitions(name, range(count), **placement),
    ]


def content(image):
    return sorted(map(repr, image.snapshot()))


def document(tree, path):
    return json.loads(tree.get(path)[0])
