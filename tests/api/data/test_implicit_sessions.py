"""A connection that repeats a fetch without a session gets what a new connection would."""

import gc
from random import Random

import pytest

from compat_tests.harness.waiting import assert_becomes
from tests.api.data.test_warm_connections import AUTHORIZER, address_of
from tests.replica import directories as dirs
from tests.security.logins import acl, grant
from tests.support.batches import batch, values_in
from tests.support.client import Client
from tests.txn.producers import RawProducer
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_acls, fetch, metadata
from wirebroker.replica import fetch_session_cache
from wirebroker.replica.idle_partitions import Idle
from wirebroker.security.acls import PermissionType
from wirebroker.security.resources import AclOperation, Resource
from wirebroker.testing import Cluster

WIDTH = 12


@pytest.fixture
def cluster():
    with Cluster(1, {"t": WIDTH, "wide": 250}, AUTHORIZER) as running:
        yield running


def connect(cluster):
    return Client(address_of(cluster))


def request_for(offsets, topic="t", topic_id=bytes(16), **fields):
    asked = [
        fetch.FetchPartition(index, fetch_offset=offset, partition_max_bytes=1000)
        for index, offset in offsets.items()
    ]
    return fetch.Request(topics=[fetch.FetchTopic(topic, topic_id, asked)], **fields)


def partitions_in(response):
    return [data for topic in response.responses for data in topic.partitions]


@pytest.mark.parametrize("version", [11, 13])
@pytest.mark.parametrize("seed", range(3))
def test_after_any_change_the_response_is_that_of_a_new_connection(cluster, seed, version):
    chance, offsets = Random(seed), dict.fromkeys(range(WIDTH), 0)
    denial = acl(
        "ANONYMOUS", AclOperation.READ, Resource.topic("t"), permission=PermissionType.DENY
    )
    with connect(cluster) as admin, connect(cluster) as warm:
        topic_id, isolation, is_denied = None, 0, False
        for _ in range(120):
            index, change = chance.randrange(WIDTH), chance.randrange(14)
            if change < 3 and not is_denied:
                admin.produce("t", batch(b"x"), index)
            elif change == 3:
                offsets[chance.randrange(WIDTH + 1)] = chance.randrange(4)
            elif change == 4 and len(offsets) > 7:
                offsets.pop(index, None)
            elif change == 5:
                offsets = dict(chance.sample(list(offsets.items()), len(offsets)))
            elif change == 6:
                isolation = 1 - isolation
            elif change == 7:
                cluster.delete_records("t", index)
            elif change == 8 and chance.random() < 0.3:
                cluster.delete_topic("t")
                cluster.create_topic("t", WIDTH)
            elif change == 9 or is_denied:
                if is_denied := not is_denied:
                    grant(admin, denial)
                else:
                    admin.call(delete_acls.Request([delete_acls.DeleteAclsFilter(*denial)]))
            elif change == 10 or topic_id is None:
                topics = admin.call(metadata.Request(None)).topics
                topic_id = next(each.topic_id for each in topics if each.name == "t")
            request = request_for(
                offsets, "t", topic_id or bytes(16), isolation_level=isolation, max_bytes=150
            )
            response = warm.call(request, version)
            with connect(cluster) as fresh:
                assert response == fresh.call(request, version)
            assert len(partitions_in(response)) == len(offsets)
            for data in partitions_in(response):
                if data.records or data.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
                    offsets[data.partition_index] = max(data.high_watermark, 0)


@pytest.mark.parametrize(("topic", "width"), [("t", WIDTH), ("wide", 250)])
def test_a_wait_ends_for_an_idle_partition_but_not_for_one_that_is_left_out(cluster, topic, width):
    offsets = dict.fromkeys(range(width), 0)
    with connect(cluster) as consumer:
        consumer.call(request_for(offsets, topic), 11)
        del offsets[0]
        consumer.send(request_for(offsets, topic, min_bytes=1, max_wait_ms=600_000), 11)
        cluster.produce(topic, "left out", partition=0)
        cluster.produce(topic, "awaited", partition=5)
        read = [values_in(data.records) for data in partitions_in(consumer.receive())]
    assert read == [{0: b"awaited"} if index == 5 else {} for index in offsets]


def test_an_idle_partition_shows_a_transactions_end(cluster):
    request = request_for(dict.fromkeys(range(WIDTH), 0), isolation_level=1)
    producer = RawProducer(address_of(cluster)).started()
    with connect(cluster) as consumer:
        producer.write("t", b"aborted")
        for _ in range(2):
            data = partitions_in(consumer.call(request, 11))[0]
            assert (data.high_watermark, data.last_stable_offset, bool(data.records)) == (
                1,
                0,
                False,
            )
        assert producer.end(False) == 0
        request.min_bytes, request.max_wait_ms = 1, 600_000
        data = partitions_in(consumer.call(request, 11))[0]
    assert (data.last_stable_offset, len(data.aborted_transactions)) == (2, 1)


def test_an_idle_partition_follows_its_leader():
    request = request_for(dict.fromkeys(range(WIDTH), 0))
    with Cluster(2, {"t": WIDTH}) as cluster, connect(cluster) as warm:
        for leader, code in (1, 0), (2, ErrorCode.NOT_LEADER_OR_FOLLOWER), (1, 0):
            if cluster.leader("t") != leader:
                cluster.move_leader("t", to=leader)
            # From version 11 a follower serves consumers too.
            assert [partitions_in(warm.call(request, 10))[0].error_code for _ in "ab"] == [code] * 2


@pytest.mark.slow
def test_an_idle_partition_goes_offline_with_its_directory(start_broker, tmp_path):
    paths, overrides = dirs.three_directories(tmp_path)
    request = request_for(dict.fromkeys(range(WIDTH), 0))
    with Client(broker := start_broker(overrides)) as admin, Client(broker) as warm:
        dirs.move(admin, admin.create_topic("t", partitions=WIDTH), paths[1])
        assert [partitions_in(warm.call(request, 11))[0].error_code for _ in "ab"] == [0, 0]
        paths[1].rename(paths[1].with_name("away"))
        assert_becomes(lambda: dirs.leaders(admin, "t")[0], -1)
        assert partitions_in(warm.call(request, 11))[0].error_code == ErrorCode.KAFKA_STORAGE_ERROR


def test_an_idle_partition_is_out_of_range_as_soon_as_retention_passes_it():
    topic = {"partitions": WIDTH, "config": {"segment.bytes": 2**20}}
    with Cluster(1, {}, {"log.retention.check.interval.ms": 50}) as cluster:
        cluster.create_topic("t", **topic)
        RawProducer(address_of(cluster)).started().write("t", b"holds read_committed at 0")
        with connect(cluster) as warm, connect(cluster) as plain:
            for _ in range(20):
                plain.produce("t", batch(bytes(600_000)))
            wide = request_for(dict.fromkeys(range(WIDTH), 0), isolation_level=1)
            warm.call(wide, 11)
            cluster.alter_topic("t", config={"retention.bytes": 1})
            while not plain.fetch("t", isolation_level=1).error_code:
                pass
            assert partitions_in(warm.call(wide, 11))[0].error_code == ErrorCode.OFFSET_OUT_OF_RANGE


def test_a_closed_connection_gives_back_its_room_and_one_without_room_is_served(
    cluster, monkeypatch
):
    def idle_partitions():
        gc.collect()
        return sum(type(each) is Idle for each in gc.get_objects())

    monkeypatch.setattr(fetch_session_cache, "MAX_IMPLICIT_PARTITIONS", WIDTH)
    before = idle_partitions()
    request = request_for(dict.fromkeys(range(WIDTH), 0))
    with connect(cluster) as second:
        with connect(cluster) as first:
            assert first.call(request, 11) == second.call(request, 11)
            assert idle_partitions() == before + WIDTH
        assert_becomes(idle_partitions, before)
        second.call(request, 11)
        assert idle_partitions() == before + WIDTH
