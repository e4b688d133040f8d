"""Writing and reading, with other clients on the far side."""

import random

import pytest
import trio
from confluent_kafka import TopicPartition
from kafka.partitioner.default import murmur2

from compat_tests.clients.client import unique
from compat_tests.harness.waiting import settled
from wirebroker.client.models import NewRecord
from wirebroker.client.partitioner import partition_for_key
from wirebroker.protocol.errors import ApiError

pytestmark = pytest.mark.trio

HEADERS = (("trace", b"\xff"), ("trace", b""), ("é", None))
SOME_TIME = 1_900_000_000


def states(page):
    return [(each.value, each.state) for each in page.records]


async def test_keys_hash_as_kafka_pythons_do():
    for size in range(200):
        key = random.Random(size).randbytes(size % 23)
        assert partition_for_key(key, 2**31) == murmur2(key) & 0x7FFFFFFF


async def test_what_we_write_another_client_reads(ours, witness):
    records = [
        NewRecord(b"\0\xff", b"", HEADERS, timestamp=SOME_TIME * 1000),
        NewRecord(None, b"gone", timestamp=SOME_TIME * 1000 - 5),
    ]
    topic = witness.new_topic(config={"message.timestamp.after.max.ms": str(2**62)})

    positions = await ours.produce(topic, records)

    assert positions == [(topic, 0, 0), (topic, 0, 1)]
    found = [
        (m.value(), m.key(), tuple(m.headers() or ()), None, m.timestamp()[1])
        for m in witness.read(topic)
    ]
    assert found == records


async def test_positions_are_where_the_records_went_and_keys_go_where_javas_do(ours, witness):
    topic, theirs = witness.new_topic(5), witness.new_topic(5)
    keys = [b"key-%d" % n for n in range(30)]
    like_java = witness.producer(partitioner="murmur2_random", linger_ms=0)
    for key in keys:
        like_java.produce(theirs, key, key)
    witness.write(theirs, producer=like_java)

    positions = await ours.produce(topic, [NewRecord(key, key) for key in keys])

    for each in (topic, theirs):
        where = {m.key(): (topic, m.partition(), m.offset()) for m in witness.read(each)}
        assert positions == [where[key] for key in keys]


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
async def test_pages_cover_what_another_client_wrote(ours, witness, codec):
    topic, values = witness.new_topic(), [b"%d" % n * 200 for n in range(10)]
    producer = witness.producer(compression_type=codec)
    witness.write(topic, *values, producer=producer, key=b"k", headers=list(HEADERS))

    first = await ours.read(topic, 0, 1, limit=4)
    rest = await ours.read(topic, 0, first.next_offset, limit=100)

    assert (first[1:], rest[1:]) == ((5, 0, 10), (10, 0, 10))
    assert [r[2:7] for r in first.records + rest.records] == [
        (m.offset(), m.timestamp()[1], b"k", m.value(), HEADERS) for m in witness.read(topic)[1:]
    ]


@pytest.mark.parametrize("limit", [3000, 1_000_000])
async def test_records_are_split_to_fit_the_topics_limit(ours, witness, limit):
    topic = witness.new_topic(config={"max.message.bytes": str(limit)})
    values = [random.Random(n).randbytes(limit // 4) for n in range(12)]

    await ours.produce(topic, [NewRecord(value) for value in values])

    assert witness.values(topic) == values
    assert [r.value for r in (await ours.read(topic, 0, 0, limit=99)).records] == values


async def test_a_record_that_cannot_fit_says_so_and_how_far_it_got(ours, witness):
    topic = witness.new_topic(config={"max.message.bytes": "1000"})

    with pytest.raises(ApiError, match=r"max\.message\.bytes\. 1 of 3 records were written"):
        await ours.produce(topic, [NewRecord(b"a"), NewRecord(bytes(2000)), NewRecord(b"c")])

    await ours.produce(topic, [NewRecord(b"d")])
    assert witness.values(topic) == [b"a", b"d"]


async def test_tasks_can_share_a_client(ours, witness):
    topic, values = witness.new_topic(), [b"%d" % n for n in range(10)]
    for _ in range(2):
        async with trio.open_nursery() as nursery:
            for value in values:
                nursery.start_soon(ours.produce, topic, [NewRecord(value)])
    assert sorted(witness.values(topic)) == sorted(values * 2)


async def test_writing_creates_a_topic_and_reading_does_not(ours, witness):
    topic = unique("new")
    with pytest.raises(ApiError, match=f"There is no topic '{topic}'"):
        await ours.read(topic, 0, 0, limit=1)
    assert witness.partitions(topic) == 0

    await ours.produce(topic, [NewRecord(b"a")])

    assert witness.values(topic) == [b"a"]


async def test_a_place_that_does_not_exist_is_named(ours, witness):
    topic = witness.new_topic(2)
    with pytest.raises(ApiError, match="no partition 2: it has 0 to 1"):
        await ours.produce(topic, [NewRecord(b"a"), NewRecord(b"b", partition=2)])
    with pytest.raises(ApiError, match="no offset 7: it ends at 0"):
        await ours.read(topic, 0, 7, limit=1)
    assert witness.values(topic) == []


async def test_reading_from_before_the_start_begins_at_the_start(ours, witness):
    topic = witness.new_topic()
    witness.write(topic, b"a", b"b", b"c")
    [deletion] = witness.admin.delete_records([TopicPartition(topic, 0, 2)]).values()
    deletion.result()

    page = await ours.read(topic, 0, 0, limit=9)

    assert (states(page), page[1:]) == ([(b"c", "committed")], (3, 2, 3))


@pytest.mark.parametrize("committed", [True, False])
async def test_a_waiting_read_returns_when_a_record_comes(ours, witness, committed):
    topic = witness.new_topic()
    async with trio.open_nursery() as nursery:

        async def write_soon():
            await trio.sleep(0.05)
            await ours.produce(topic, [NewRecord(b"late")])

        nursery.start_soon(write_soon)
        page = await ours.read(topic, 0, 0, limit=9, committed=committed, wait_ms=60_000)
    assert states(page) == [(b"late", "committed")]


@pytest.mark.slow
async def test_each_record_shows_what_became_of_its_transaction(ours, witness):
    topic, name = witness.new_topic(), unique("slow")
    quick, slow = witness.transactional(), witness.transactional(name)

    def transact(producer, value, end=None):
        producer.begin_transaction()
        witness.write(topic, value, producer=producer)
        if end:
            end()

    async def until_end_is(offset):
        await ours.read(topic, 0, offset - 1, limit=1, committed=False, wait_ms=30_000)

    filler = bytes(900_000)  # So that a marker lies beyond the fetch that has its record.
    transact(quick, b"undone", quick.abort_transaction)
    transact(quick, b"done", quick.commit_transaction)
    await until_end_is(4)
    transact(slow, b"pending")
    transact(quick, b"undone behind it")
    witness.write(topic, filler, filler)
    quick.abort_transaction()
    transact(quick, b"done behind it", quick.commit_transaction)
    await until_end_is(11)

    stable = await ours.read(topic, 0, 0, limit=99)
    everything = await ours.read(topic, 0, 0, limit=99, committed=False)
    [listed] = [each for each in await ours.transactions() if (topic, 0) in each.partitions]

    assert (states(stable), stable[1:]) == ([(b"done", "committed")], (4, 0, 4))
    assert [each for each in states(everything) if each[0] != filler] == [
        (b"undone", "aborted"),
        (b"done", "committed"),
        (b"pending", "open"),
        (b"undone behind it", "aborted"),
        (b"done behind it", "committed"),
    ]
    assert everything[1:] == (11, 0, 11)
    assert (listed.id, listed.state, listed.timeout_ms) == (name, "Ongoing", 60_000)
    slow.commit_transaction()
    theirs = settled(lambda: witness.values(topic), lambda values: b"pending" in values)
    assert [r.value for r in (await ours.read(topic, 0, 0, limit=99)).records] == theirs
