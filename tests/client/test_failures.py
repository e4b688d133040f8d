"""Lost replies, brokers that go, and several brokers."""

import shutil

import pytest

from compat_tests.clients.client import unique
from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.waiting import settled
from tests.support import three_brokers
from tests.support.witnesses import Librdkafka
from wirebroker.client.client import Client
from wirebroker.client.models import NewRecord
from wirebroker.client.socket_transport import SocketTransport
from wirebroker.protocol.errors import ApiError, ErrorCode

pytestmark = pytest.mark.trio


class LosingFirstReplies:
    """The first request of each API is carried out, and then the network fails."""

    def __init__(self, transport):
        self._transport = transport
        self.lost = set()

    async def call(self, node_id, request):
        response = await self._transport.call(node_id, request)
        if request.NAME not in self.lost:
            self.lost.add(request.NAME)
            raise ApiError(ErrorCode.NETWORK_EXCEPTION)
        return response


async def test_a_lost_reply_neither_fails_nor_repeats_anything(transport, witness):
    lossy, topic, group = LosingFirstReplies(transport), unique("lossy"), unique("lossy")
    ours = Client(lossy)

    await ours.create_topic(topic)
    positions = await ours.produce(topic, [NewRecord(b"a")])
    witness.commit(group, topic, {0: 0})

    assert (positions, witness.values(topic)) == ([(topic, 0, 0)], [b"a"])
    assert len((await ours.read(topic, 0, 0, limit=9)).records) == 1
    assert (await ours.groups([group]))[0].lag == 1
    await ours.delete_group(group)
    await ours.delete_topic(topic)
    assert {"CreateTopics", "Produce", "Fetch", "DeleteGroups", "DeleteTopics"} <= lossy.lost


async def test_a_lost_reply_does_not_hide_that_a_topic_was_there(transport, witness):
    with pytest.raises(ApiError, match="TOPIC_ALREADY_EXISTS"):
        await Client(LosingFirstReplies(transport)).create_topic(witness.new_topic())


@pytest.mark.full
async def test_a_client_outlasts_a_restart(start_broker):
    broker = start_broker({"auto.create.topics.enable": False})
    async with SocketTransport(broker.bootstrap_servers) as transport:
        ours = Client(transport)
        with pytest.raises(ApiError, match=r"auto\.create\.topics\.enable is false"):
            await ours.produce("orders", [NewRecord(b"lost")])
        await ours.create_topic("orders")
        await ours.produce("orders", [NewRecord(b"a")])
        broker.kill()
        with pytest.raises(ApiError, match=r"connection refused\. Gave up after 0\.3 s"):
            await Client(transport, timeout_s=0.3).brokers()
        broker.start()
        await ours.produce("orders", [NewRecord(b"b")])
    assert Librdkafka(broker.bootstrap_servers).values("orders") == [b"a", b"b"]


@pytest.fixture
def cluster(tmp_path):
    with Wirebroker(tmp_path, {"offsets.topic.num.partitions": 3}, brokers=3) as cluster:
        yield cluster


@pytest.mark.slow
async def test_it_finds_each_leader_and_does_without_one_that_has_gone(cluster):
    async with SocketTransport(f"{cluster.host}:{cluster.port}") as transport:
        ours, witness = Client(transport), Librdkafka(cluster.bootstrap_servers)
        topic = three_brokers.create(cluster, [[1], [2], [3]])
        await ours.produce(topic, [NewRecord(b"%d" % n, partition=n) for n in range(3)])
        for name in "abc":
            witness.commit(name, topic, {0: 0, 1: 0, 2: 1})

        assert witness.values(topic) == [b"0", b"1", b"2"]
        assert [(g.id, g.lag) for g in await ours.groups()] == [("a", 2), ("b", 2), ("c", 2)]
        assert await ours.readable(topic, {0: 1, 1: 0, 2: 1}, wait_ms=10) == [1]

        shutil.rmtree(cluster.share_of(cluster.log_dir, 3))  # Which stops that broker.
        settled(lambda: three_brokers.partitions(cluster, topic)[2].leader_id < 0)
        [described] = await ours.topics([topic])

        assert [(p.leader, p.end_offset) for p in described.partitions] == [
            (1, 1),
            (2, 1),
            (None, None),
        ]
        with pytest.raises(ApiError, match=f"{topic}-2 has no leader"):
            await Client(transport, timeout_s=0.3).read(topic, 2, 0, limit=1)
