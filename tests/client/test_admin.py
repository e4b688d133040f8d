"""Topics and groups, checked against what other clients made or see."""

from contextlib import closing

import pytest
import trio

from compat_tests.clients.client import unique
from compat_tests.harness.waiting import settled
from tests.support.client import Client as RawClient
from tests.support.share_requests import resetting
from wirebroker.client.models import NewRecord
from wirebroker.client.socket_transport import parse_addresses
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import (
    delete_topics,
    describe_groups,
    fetch,
    find_coordinator,
    list_groups,
    list_offsets,
    metadata,
    offset_fetch,
    produce,
    share_group_heartbeat,
    streams_group_heartbeat,
)

pytestmark = pytest.mark.trio


async def test_a_topic_is_created_described_and_deleted(ours, witness):
    name = unique("orders")

    await ours.create_topic(name, 2, config={"retention.ms": "86400000"})

    assert (witness.partitions(name), witness.setting(name, "retention.ms")) == (2, "86400000")
    witness.write(name, b"a", b"b", partition=1)
    partitions = ((0, 1, (1,), (1,), 0, 0), (1, 1, (1,), (1,), 0, 2))
    assert [each[:3] for each in await ours.topics([name])] == [(name, False, partitions)]
    assert (name, False, partitions) in [each[:3] for each in await ours.topics()]
    assert await ours.topics([]) == []
    settings = await ours.topic_config(name)
    assert settings["retention.ms"] == ("86400000", False)
    assert settings["cleanup.policy"] == ("delete", True)
    with pytest.raises(ApiError, match="TOPIC_ALREADY_EXISTS"):
        await ours.create_topic(name)

    await ours.delete_topic(name)

    assert witness.partitions(name) == 0
    with pytest.raises(ApiError, match="There is no topic"):
        await ours.delete_topic(name)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a b"], "'a b' is invalid"),
        (["x" * 40_000], "is invalid"),
        (["refused", 2**31], "cannot have 2147483648 partitions"),
        (["refused", 1, 5], "INVALID_REPLICATION_FACTOR"),
        (["refused", 1, 1, {"retention.ms": "long"}], "retention.ms"),
    ],
)
async def test_a_refusal_names_its_cause(ours, arguments, cause):
    with pytest.raises(ApiError, match=cause):
        await ours.create_topic(*arguments)


async def test_the_brokers_are_those_that_another_client_sees(ours, witness):
    theirs = witness.admin.list_topics(timeout=30).brokers.values()
    assert await ours.brokers() == [(b.id, b.host, b.port, None, True) for b in theirs]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classic", "consumer"])
async def test_a_group_shows_its_members_and_its_lag(ours, witness, kind):
    topic, name = witness.new_topic(2), unique("billing")
    witness.write(topic, b"a", b"b", b"c", partition=0)
    witness.commit(name, topic, {0: 1})
    with closing(witness.consumer(name, group_protocol=kind, client_id="till")) as consumer:
        consumer.subscribe([topic])
        settled(lambda: consumer.poll(0.05))

        [group] = await ours.groups([name])
        assert group in await ours.groups()
        with pytest.raises(ApiError, match="it still has members"):
            await ours.delete_group(name)

    assert (group.kind, group.state, group.lag) == (kind, "Stable", 2)
    assert [m[1:] for m in group.members] == [("till", group.members[0].host, both(topic))]
    assert group.members[0].host in ("127.0.0.1", "::1", "0:0:0:0:0:0:0:1")
    assert group.offsets == ((topic, 0, 1, 3, 2), (topic, 1, None, 0, None))
    await ours.delete_group(name)
    assert name not in [g.group_id for g in witness.admin.list_consumer_groups().result().valid]
    with pytest.raises(ApiError, match="There is no group"):
        await ours.groups([name])


def both(topic):
    return (topic, 0), (topic, 1)


@pytest.fixture
def raw(bootstrap):
    """No Python client has share groups' administration, or streams groups."""
    with RawClient(parse_addresses(bootstrap)[0], "worker") as raw:
        settled(lambda: not raw.call(find_coordinator.Request("any"), 3).error_code)
        yield raw


async def until_assigned(ours, raw, heartbeat):
    while True:
        reply = raw.call(heartbeat)
        assert reply.error_code == 0, reply.error_message
        heartbeat = type(heartbeat)(heartbeat.group_id, heartbeat.member_id, reply.member_epoch)
        [group] = await ours.groups([heartbeat.group_id])
        if group.members[0].assignment:
            return group
        await trio.sleep(0.05)


@pytest.mark.slow
async def test_a_share_group_shows_its_start_offsets(ours, witness, raw):
    topic, name = witness.new_topic(2), unique("share")
    witness.write(topic, b"a", b"b", b"c", partition=0)
    settled(lambda: not raw.call(resetting(name, topic, {0: 1, 1: 0})).error_code)
    joining = share_group_heartbeat.Request(name, "member", subscribed_topic_names=[topic])

    group = await until_assigned(ours, raw, joining)

    assert (group.kind, group.members[0].client_id) == ("share", "worker")
    assert group.members[0].assignment == both(topic)
    assert group.offsets == ((topic, 0, 1, 3, 2), (topic, 1, 0, 0, 0))


@pytest.mark.slow
async def test_a_streams_groups_tasks_show_as_their_source_partitions(ours, witness, raw):
    wire, wide, narrow = streams_group_heartbeat, witness.new_topic(2), witness.new_topic(1)
    joining = wire.Request(unique("streams"), "thread", rebalance_timeout_ms=60_000)
    joining.topology = wire.Topology(0, [wire.Subtopology("0", source_topics=[wide, narrow])])
    joining.active_tasks = joining.standby_tasks = joining.warmup_tasks = []
    joining.process_id = "process"

    group = await until_assigned(ours, raw, joining)

    assert group.kind == "streams"
    assert set(group.members[0].assignment) == {*both(wide), (narrow, 0)}


async def test_it_works_at_versions_from_before_topic_ids(ours, witness, monkeypatch):
    newest = {metadata: 9, produce: 8, fetch: 11, list_offsets: 5, delete_topics: 5}
    newest |= {offset_fetch: 7, list_groups: 4, describe_groups: 5}
    for wire, version in newest.items():
        monkeypatch.setattr(wire.Request, "VERSIONS", range(version, version + 1))
    topic, name = witness.new_topic(), unique("old")
    witness.commit(name, topic, {0: 1})

    await ours.produce(topic, [NewRecord(b"a"), NewRecord(b"b")])

    assert witness.values(topic) == [b"a", b"b"]
    assert [r.value for r in (await ours.read(topic, 0, 0, limit=9)).records] == [b"a", b"b"]
    assert await ours.groups([name]) == [(name, "classic", "Empty", (), ((topic, 0, 1, 2, 1),), 1)]
    await ours.delete_topic(topic)
    assert witness.partitions(topic) == 0
