"""The metadata through restarts, and as a broker that has fallen behind gets it."""

from random import Random

import pytest

from tests.support.batches import batch, values_in
from tests.support.client import Client
from wirebroker.config.settings import Settings
from wirebroker.controller.backends.embedded.sqlite_store import SqliteStore
from wirebroker.controller.controller import Controller
from wirebroker.host.real.machine import RealHost
from wirebroker.metadata.image import MetadataImage, TopicAdded, TopicRemoved
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import create_topics, delete_topics, metadata
from wirebroker.protocol.messages import offset_for_leader_epoch as epochs


def described(client):
    reply = client.call(metadata.Request(None))
    topics = {t.name: (t.topic_id, len(t.partitions)) for t in reply.topics}
    return reply.cluster_id, topics


def delete(client, name):
    (result,) = client.call(delete_topics.Request(topic_names=[name]), 5).responses
    assert result.error_code == ErrorCode.NONE


def test_topics_their_ids_and_their_settings_survive_a_kill(start_broker):
    broker = start_broker()
    with Client(broker) as client:
        # One name is the start of the others, and their rows must not go with its own.
        for name, partitions in (("a", 1), ("a-1", 12), ("a.b", 2)):
            client.create_topic(name, partitions, {"max.message.bytes": 100})
        delete(client, "a")
        before = described(client)
    broker.kill()

    with Client(broker.start()) as client:
        assert described(client) == before
        assert sorted(before[1]) == ["a-1", "a.b"]
        assert client.produce("a.b", batch(bytes(99))).error_code == ErrorCode.MESSAGE_TOO_LARGE


def test_a_topic_made_again_starts_empty_and_without_the_old_settings(start_broker):
    broker = start_broker()
    with Client(broker) as client:
        client.produce(client.create_topic("t", configs={"max.message.bytes": 100}), batch(b"old"))
        delete(client, "t")
        client.produce(client.create_topic("t"), batch(bytes(99)))
    broker.kill()

    with Client(broker.start()) as client:
        assert values_in(client.fetch("t").records) == {0: bytes(99)}


def test_a_restart_raises_the_leader_epoch_and_the_old_one_has_an_end(start_broker):
    broker = start_broker()
    with Client(broker) as client:
        client.produce(client.create_topic("t"), batch(b"a", b"b"))
    broker.kill()

    with Client(broker.start()) as client:
        client.produce("t", batch(b"c"))
        asked = [epochs.OffsetForLeaderPartition(0, *pair) for pair in ((1, 0), (1, 1), (0, 0))]
        reply = client.call(epochs.Request(-1, [epochs.OffsetForLeaderTopic("t", asked)]))
    ends = [(p.error_code, p.leader_epoch, p.end_offset) for p in reply.topics[0].partitions]
    assert ends == [(0, 0, 2), (0, 1, 3), (ErrorCode.FENCED_LEADER_EPOCH, -1, -1)]


def test_lenient_replication_lowers_a_factor_that_the_refusal_names_it_for(client, start_broker):
    request = create_topics.Request([create_topics.CreatableTopic("production-like", 1, 3)])
    (strict,) = client.call(request).topics
    assert strict.error_code == ErrorCode.INVALID_REPLICATION_FACTOR
    assert "lenient.replication" in strict.error_message

    with Client(start_broker({"lenient.replication": True})) as lenient:
        (made,) = lenient.call(request).topics
    assert (made.error_code, made.replication_factor) == (ErrorCode.NONE, 1)


@pytest.mark.trio
async def test_a_broker_any_distance_behind_reaches_the_controllers_image(tmp_path):
    store = SqliteStore(RealHost(), str(tmp_path / "metadata.sqlite"))
    controller = Controller(Settings({}), Random(0))
    await controller.activate(store)
    images = [controller.image]
    for number in range(50):
        added = TopicAdded(f"t{number}", number.to_bytes(16))
        change = TopicRemoved(f"t{number - 1}") if number % 3 == 2 else added
        await controller.decide(lambda delta, change=change: delta.changes.append(change))
        images.append(controller.image)
    store.close()

    updates = [controller.update_since(image.version) for image in images]
    assert {update.is_snapshot for update in updates} == {True, False}
    for image, (version, is_snapshot, changes) in zip(images, updates, strict=True):
        reached = (MetadataImage() if is_snapshot else image).apply(changes, version)
        assert (reached.version, reached.topics) == (50, controller.image.topics)
        differing = image.topics.keys() ^ reached.topics.keys()
        assert differing <= set(reached.topics_changed_since(image))
