"""The tree that commits leave, whole or cut short."""

import itertools

import pytest

from tests.controller.backends.zookeeper.stage import (
    backend_at,
    content,
    document,
    elected,
    joined,
    member,
    new_topic,
    partitions,
    peek,
)
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.views import Endpoint
from wirebroker.controller.backends.backend import ControllerFenced, StoreFailed
from wirebroker.controller.backends.zookeeper import write_plan
from wirebroker.metadata.image import (
    BrokerUnregistered,
    DeletedTopics,
    DynamicConfig,
    ProducerIdsAllocated,
    TopicRemoved,
)

pytestmark = [pytest.mark.slow, pytest.mark.trio]

COMPACT = {"cleanup.policy": "compact"}
MOVING = partitions("orders", [1], (4, 1, 2, 3))[0]._replace(
    isr=(1, 2), leader=2, leader_epoch=5, partition_epoch=9, elr=(3,), adding=(4,), removing=(3,)
)


def subtree(tree, path):
    below = [subtree(tree, f"{path}/{name}") for name in tree.get_children(path)]
    return {path}.union(*below)


async def test_a_broker_and_the_controller_are_in_kafkas_json(direct, tree):
    plain = member(1)
    endpoints = (*plain.node.endpoints, Endpoint("INSIDE", "::1", 9101))
    racked = plain._replace(node=plain.node._replace(rack="east", endpoints=endpoints))
    async with backend_at(direct) as backend, backend.register(racked) as session:
        await elected(session)
        broker, controller = document(tree, "/brokers/ids/1"), document(tree, "/controller")

        assert session.live_brokers == {
            1: racked._replace(node=racked.node._replace(epoch=session.epoch))
        }

    del broker["wirebroker"]
    assert broker.pop("timestamp").isdecimal()
    assert broker == {
        "version": 4,
        "host": "localhost",
        "port": 9001,
        "endpoints": ["PLAINTEXT://localhost:9001", "INSIDE://[::1]:9101"],
        "listener_security_protocol_map": {"PLAINTEXT": "PLAINTEXT", "INSIDE": "PLAINTEXT"},
        "rack": "east",
        "jmx_port": -1,
    }
    assert controller.pop("timestamp").isdecimal()
    assert controller == {"version": 1, "brokerid": 1}
    assert tree.get("/controller_epoch")[0] == b"1"
    assert document(tree, "/cluster/id") == {"version": "1", "id": backend.cluster_id}


async def test_an_unregistered_broker_leaves_no_node(direct, tree):
    async with joined(direct, 1) as session:
        term = await elected(session)
        await term.commit(member(2).node, member(20).node)
        await term.commit(BrokerUnregistered(2))

    assert tree.get_children("/wirebroker/brokers") == ["20"]
    assert list((await peek(direct)).nodes) == [20]


async def test_topics_settings_and_producer_ids_are_in_kafkas_json(direct, tree):
    async with joined(direct, 1) as session:
        term = await elected(session)
        await term.commit(
            *new_topic("orders", 2, COMPACT, bytes(15) + b"\1"), ProducerIdsAllocated(1000)
        )
        await term.commit(MOVING, ProducerIdsAllocated(2000))
        await term.commit(
            DynamicConfig(ConfigResourceType.BROKER.value, "", {"log.retention.ms": "5"})
        )

    assert document(tree, "/brokers/topics/orders") == {
        "version": 3,
        "topic_id": "AAAAAAAAAAAAAAAAAAAAAQ",
        "partitions": {"0": [1, 2, 3], "1": [4, 1, 2, 3]},
        "adding_replicas": {"1": [4]},
        "removing_replicas": {"1": [3]},
    }
    state = document(tree, "/brokers/topics/orders/partitions/1/state")
    del state["wirebroker"]
    assert state == {
        "version": 1,
        "controller_epoch": 1,
        "leader": 2,
        "leader_epoch": 5,
        "isr": [1, 2],
    }
    assert document(tree, "/config/topics/orders") == {"version": 1, "config": COMPACT}
    assert document(tree, "/config/brokers/<default>")["config"] == {"log.retention.ms": "5"}
    block = document(tree, "/latest_producer_id_block")
    assert block == {"version": 1, "broker": -1, "block_start": "1000", "block_end": "1999"}


async def test_every_kind_of_change_is_read_back(direct, tree):
    commits = [
        [
            member(1).node,
            member(10).node,
            member(2).node,
            DeletedTopics(("a",)),
            ProducerIdsAllocated(5),
        ],
        [*new_topic("orders", 2, COMPACT), *new_topic("brief"), *new_topic("again", 3, COMPACT)],
        [MOVING, *partitions("orders", [2, 3]), member(2).node._replace(is_fenced=True)],
        [TopicRemoved("brief"), DeletedTopics(("a", "b")), DynamicConfig(2, "orders", {})],
        [TopicRemoved("again"), *new_topic("again", 2, topic_id=bytes(range(16)))],
        [*new_topic("never", 2), TopicRemoved("never"), DynamicConfig(4, "1", {"a": "b"})],
        [
            DynamicConfig(4, "1", {}),
            DynamicConfig(16, "metrics", {"a": "b"}),
            DynamicConfig(32, "no", {}),
        ],
    ]
    async with joined(direct, 1) as session:
        term = await elected(session)
        for changes in commits:
            await term.commit(*changes)
            assert content(await peek(direct)) == content(term.image)

    assert sorted(tree.get_children("/brokers/topics")) == ["again", "orders"]
    assert sorted(tree.get_children("/config/topics")) == ["again", "orders"]


async def test_any_name_of_a_group_is_one_node_of_its_own(direct, tree):
    names = [
        "",
        ".",
        "..",
        "...",
        "%2E",
        "a/b",
        "../../controller",
        "<default>",
        "\0\n",
        "\U0001f600",
    ]
    names += ["\ufff0", "a b", "a+b", "é" * 16_000]
    async with joined(direct, 1) as session:
        term = await elected(session)
        await term.commit(
            *(DynamicConfig(ConfigResourceType.GROUP.value, name, {"of": name}) for name in names)
        )

    assert len(tree.get_children("/config/groups")) == len(names)
    assert content(await peek(direct)) == content(term.image)


CUT_SHORT = {
    "creation": new_topic("fresh", 2, COMPACT),
    "growth": partitions("orders", [2, 3]),
    "reassignment": [MOVING],
    "deletion": [TopicRemoved("orders")],
}


@pytest.mark.parametrize("changes", CUT_SHORT.values(), ids=list(CUT_SHORT))
async def test_a_commit_cut_short_anywhere_is_kept_whole_or_not_at_all(
    changes, proxy, proxied, direct, tree, monkeypatch
):
    async def clean_slate(term):
        await term.commit(*map(TopicRemoved, term.image.topics))
        await term.commit(*new_topic("orders", 2, COMPACT))

    def shape():
        paths = subtree(tree, "/brokers/topics") | subtree(tree, "/config/topics")
        return {path: tree.get(path)[0] for path in paths if not path.endswith("/state")}

    async with joined(proxied, 1) as session:
        term = await elected(session)
        await clean_slate(term)
        before = content(term.image), shape()
        await term.commit(*changes)
        after = content(term.image), shape()

        for writes in itertools.count(1):
            await clean_slate(term)
            with monkeypatch.context() as patched:
                patched.setattr(write_plan, "_MULTI_BYTES", 1)  # One write to a multi.
                proxy.lose_reply_to_multi(writes)
                try:
                    await term.commit(*changes)
                    break
                except ControllerFenced:
                    seen_by_a_newcomer = content(await peek(direct))
            term = await elected(session)

            assert (content(term.image), shape()) in (before, after)
            assert seen_by_a_newcomer == content(term.image)

    assert writes > 2


@pytest.mark.parametrize("data", [None, b"{", b"[]", b'{"leader": 1}'])
async def test_a_partition_state_that_is_gone_or_garbled_is_named(direct, tree, data):
    path = "/brokers/topics/orders/partitions/1/state"
    async with joined(direct, 1) as session:
        await (await elected(session)).commit(*new_topic("orders", 2))
        tree.delete(path) if data is None else tree.set(path, data)

        with pytest.raises(StoreFailed, match=f"{path} in ZooKeeper is missing or unreadable"):
            await elected(session)

    assert tree.exists("/brokers/topics/orders/partitions/0/state")


async def test_a_node_that_somebody_put_under_a_topic_does_not_save_it_from_deletion(direct, tree):
    async with joined(direct, 1) as session:
        term = await elected(session)
        await term.commit(*new_topic("orders", 2))
        tree.create("/brokers/topics/orders/partitions/1/note")

        with pytest.raises(ControllerFenced):
            await term.commit(TopicRemoved("orders"))

        assert (await elected(session)).image.topics == {}
    assert tree.get_children("/brokers/topics") == []
